"""What each of the engines' shortcuts earns: the same call with it and without it."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from typing import Any
from unittest.mock import patch

import numpy as np

import mf_reference as mf
from mf_reference.engines.vectorised.table import FactorTable
from mf_reference.optimizers import _power, adam

from .bench import Bench, ours
from .contenders import fit
from .datasets import Dataset, start
from .measure import Figures, best
from .oracle import LR, checked_and_timed

Call = partial[Any]


def tricks(bench: Bench) -> None:
    shuffled = Dataset("100K shuffled", bench.args.real, bench.args.small)
    in_order = shuffled._replace(name="100K sorted")
    short_rows = shuffled._replace(name="MovieTweetings")
    large = shuffled._replace(name="1M shuffled")
    largest = shuffled._replace(name="10M shuffled")
    races: dict[str, tuple[str, Dataset, Callable[[mf.Ratings], Figures]]] = {
        "SGD on a sorted file, in waves": ("numba", in_order, _compiled_waves),
        "single visits without a batch's sums": ("numba", shuffled, _single_visits),
        "compiled gradients": ("numba", shuffled, partial(_compiled, mf.gradients)),
        "compiled exact ALS": ("numba", shuffled, partial(_compiled, mf.als_sweep)),
        "no copy of the factors between scores": ("numba", short_rows, _no_copies),
        "βᵗ as a power of 2": ("numba", short_rows, _quick_power),
        "a compiled step of full-batch Adam": ("numba", short_rows, _compiled_step),
        "shuffled ratings regrouped by user": ("numba", large, _regrouped),
        "a block's rows in bands": ("numba", largest, _bands),
        "ratings put into blocks by a compiled loop": ("numba", largest, _compiled_take),
        "the items' sums by SciPy": ("numpy", large, _scattered),
        "a wave of one as a 2×2 product": ("numpy", shuffled, _pair_step),
        "plain batches added straight to the table": ("numpy", shuffled, _plain_batches),
    }
    for trick, (engine, dataset, race) in races.items():
        bench.run({"engine": engine, "shortcut": trick}, ours(engine), partial(_on, dataset, race))


def _on(dataset: Dataset, race: Callable[[mf.Ratings], Figures]) -> Figures:
    return race(dataset.load())


def _epoch(ratings: mf.Ratings, **keywords: Any) -> Call:
    return partial(mf.sgd_epoch, ratings, start(ratings.shape, 16), lr=LR, l2=0.02, **keywords)


def _both(call: Call, special: Callable[[], Any], general: Callable[[], Any]) -> Figures:
    seconds, without = (checked_and_timed(work, call)["seconds"] for work in (special, general))
    return {"seconds": seconds, "without": without}


def _under(change: AbstractContextManager[Any], call: Call) -> Any:
    with change:
        return call()


def _compiled_waves(ratings: mf.Ratings) -> Figures:
    in_waves, as_stored = _epoch(ratings, engine="numba"), _epoch(ratings[:], engine="numba")
    # The ratings remember how the first call laid them out.
    _under(patch("mf_reference.engines.compiled.neighbours_sharing_a_row", lambda _: 0), as_stored)
    return _both(_epoch(ratings), in_waves, as_stored)


def _single_visits(ratings: mf.Ratings) -> Figures:
    # The penalty "batch" takes the general path, and for lazy batches of one is the usual penalty.
    single = _epoch(ratings, engine="numba")
    return _both(_epoch(ratings), single, partial(single, penalty="batch", lazy=True))


def _compiled(oracle: Callable[..., Any], ratings: mf.Ratings) -> Figures:
    call = partial(oracle, ratings, start(ratings.shape, 16), l2=5.0)
    return {"without": best(call)} | checked_and_timed(partial(call, engine="numba"), call)


def _no_copies(ratings: mf.Ratings) -> Figures:
    train = partial(fit(ratings, 16, mf.SGD(LR, 0.02, order="given"), engine="numba"), 20)
    always = patch("mf_reference.training.loop._UNSAVED_SECONDS", 0)
    return {"seconds": best(train), "without": best(partial(_under, always, train))}


def _quick_power(ratings: mf.Ratings) -> Figures:
    from mf_reference.engines.compiled import scalars

    def own_adam(x: Any, g: Any, lr: float, t: Any, mean: Any, square: Any) -> Any:
        return adam(x, g, lr, t, mean, square)  # As a new function, this is compiled afresh.

    on_numpy = _epoch(ratings, optimizer="adam", batch_size=1024, lazy=True)
    quick = partial(on_numpy, engine="numba")
    slow = partial(quick, optimizer=own_adam)
    others = [pair for pair in scalars._STAND_INS if pair[0] is not _power]
    _under(patch.object(scalars, "_STAND_INS", others), slow)
    return _both(on_numpy, quick, slow)


def _compiled_step(ratings: mf.Ratings) -> Figures:
    rule = mf.FullBatch(LR, 5.0, optimizer="adam")
    train = partial(fit(ratings, 16, rule, engine="numba"), 20)
    never = patch("mf_reference.engines.compiled.on_table.CompiledTable.move", FactorTable.move)
    return {"seconds": best(train), "without": best(partial(_under, never, train))}


def _regrouped(ratings: mf.Ratings) -> Figures:
    on_numpy = partial(mf.gradients, ratings, start(ratings.shape, 16), l2=5.0)
    call = partial(on_numpy, engine="numba")
    never = patch("mf_reference.engines.compiled.errors.user_by_user", lambda given: given)
    return _both(on_numpy, call, partial(_under, never, call))


def _bands(ratings: mf.Ratings) -> Figures:
    def epoch_seconds() -> float:
        rule = mf.SGD(LR, 0.02, order="blocks")
        options: dict[str, Any] = {"dtype": "float32", "engine": "numba", "threads": 1}
        run = mf.fit(ratings, rule, rank=100, epochs=2, eval_every=0, progress=False, **options)
        return run.history[-1].seconds / 2

    with patch("mf_reference.engines.orders._MOST_BAND_BITS", 0):
        without = epoch_seconds()
    return {"seconds": epoch_seconds(), "without": without}


def _compiled_take(ratings: mf.Ratings) -> Figures:
    from mf_reference.engines.compiled import sorting, specialised

    records = np.ones(len(ratings), "u4, u4, f4")
    places, out = np.random.default_rng(0).permutation(len(ratings)), records.copy()
    take = partial(specialised(sorting).take, records, places, out)
    return {"seconds": best(take), "without": best(partial(records.take, places, 0, out, "clip"))}


def _scattered(ratings: mf.Ratings) -> Figures:
    call = partial(mf.gradients, ratings, start(ratings.shape, 16), l2=5.0)
    never = patch("mf_reference.engines.vectorised.scattered.pays", lambda arrays, ratings: False)
    return _both(call, call, partial(_under, never, call))


def _pair_step(ratings: mf.Ratings) -> Figures:
    head = ratings[:5000]
    serial = _epoch(mf.Ratings(0 * head.users, head.items, head.values, head.shape))
    without = patch("mf_reference.engines.vectorised.sgd._PairStep", lambda table, decay: None)
    return _both(serial, serial, partial(_under, without, serial))


def _plain_batches(ratings: mf.Ratings) -> Figures:
    # An optimizer of the user's own takes the general path.
    plain = _epoch(ratings, batch_size=256)
    return _both(plain, plain, partial(plain, optimizer=lambda x, g, lr: x - lr * g, lazy=True))
