"""The oracle's public functions against listings that compute the same, in float64."""

from collections.abc import Callable
from functools import lru_cache, partial
from itertools import product
from typing import Any

import numpy as np

import mf_reference as mf

from . import by_hand
from .bench import Bench, Case, Contender, ours
from .by_hand import L2, Work
from .datasets import Dataset, start
from .measure import Figures, best, once

LR = 0.005
DENSE_SIZES = [(30, 40, 4), (300, 400, 32), (1000, 1000, 32), (6040, 3706, 32)]
DENSE_WORK = [("gradients", None, 0.3), ("gradients", None, 0.7), ("step", LR, 0.7)]
"""Each with its rate and the observed share of the cells. Numba has a way for few and for many."""
SPARSE_DATA = ["MovieLens", "1M sorted", "1M shuffled"]

Listing = Callable[..., Work]
DIFFERENTIATORS: dict[Contender, list[Listing]] = {
    Contender("autograd", "torch"): [by_hand.eager],
    Contender("torch.compile", "torch"): [
        partial(by_hand.torch_compile, bits=bits) for bits in (None, 256, 1)
    ],
    Contender("jax.jit", "jax"): [by_hand.jax_jit],
}
"""Each peer's settings, of which the fastest counts."""


def dense(bench: Bench) -> None:
    peers = DIFFERENTIATORS | {Contender("plain NumPy", "numpy"): [by_hand.plain_numpy]}
    sizes = DENSE_SIZES[:1] if bench.args.small else DENSE_SIZES
    for (work, lr, share), size in product(DENSE_WORK, sizes):
        shape = f"{size[0]}×{size[1]}"
        case: Case = {"work": work, "observed": f"{share:.0%}", "size": shape, "k": size[2]}
        for engine in ("numba", "numpy"):
            bench.run(case, ours(engine), partial(_dense, size, share, lr, engine))
        for contender, listings in peers.items():
            race = partial(_dense, size, share, lr)
            bench.run(case, contender, partial(_fastest, race, listings))
        bench.run(case, Contender("three products", "numpy", "floor"), partial(_products, size))


def sparse(bench: Bench) -> None:
    for name in SPARSE_DATA:
        dataset = Dataset(name, bench.args.real, bench.args.small)
        case: Case = {"data": name, "k": 32}
        for engine in ("numba", "numpy"):
            bench.run(case, ours(engine), partial(_our_sparse, dataset, engine))
        for contender, listings in DIFFERENTIATORS.items():
            bench.run(case, contender, partial(_fastest, partial(_their_sparse, dataset), listings))


def checked_and_timed(work: Work, call: partial[Any]) -> Figures:
    """The best time of work that gives the result of that call of the oracle, but for rounding."""
    cold, result = once(work)
    mf.assert_close(tuple(map(np.asarray, result)), call.func, *call.args, **call.keywords)
    seconds = best(work)
    return {"seconds": seconds, "compile": max(cold - seconds, 0.0)}


def _fastest(race: Callable[[Listing], Figures], listings: list[Listing]) -> Figures:
    """The best time of any of the listings, beside what the first takes to compile."""
    found = [race(listing) for listing in listings]
    return found[0] | {"seconds": min(figures["seconds"] for figures in found)}


@lru_cache(maxsize=1)
def _matrices(m: int, n: int, share: float) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    return rng.normal(size=(m, n)), rng.random((m, n)) < share


def _dense(
    size: tuple[int, int, int], share: float, lr: float | None, by: str | Listing
) -> Figures:
    """The time of one of our engines, given by name, or of a listing."""
    m, n, k = size
    (R, M), factors = _matrices(m, n, share), start((m, n), k)
    oracle = partial(mf.gradients) if lr is None else partial(mf.batch_step, lr=lr)
    call = partial(oracle, R, factors, mask=M, l2=L2)
    if isinstance(by, str):
        return checked_and_timed(partial(call, engine=by), call)
    return checked_and_timed(by(by_hand.dense_loss, (R, M), factors, lr), call)


def _products(size: tuple[int, int, int]) -> Figures:
    m, n, k = size
    (P, Q), E = start((m, n), k), np.empty((m, n))
    return {"seconds": best(lambda: (np.matmul(P, Q.T, out=E), E @ Q, P.T @ E))}


def _our_sparse(dataset: Dataset, engine: str) -> Figures:
    ratings = dataset.load()
    factors = start(ratings.shape, 32)
    call = partial(mf.gradients, ratings, factors, l2=L2)
    figures = checked_and_timed(partial(call, engine=engine), call)
    # A slice is a new object, for which the engine has no plan yet.
    first = best(lambda: mf.gradients(ratings[:], factors, l2=L2, engine=engine))
    return figures | {"first": first}


def _their_sparse(dataset: Dataset, listing: Listing) -> Figures:
    ratings = dataset.load()
    factors, columns = start(ratings.shape, 32), (ratings.users, ratings.items, ratings.values)
    work = listing(by_hand.sparse_loss, columns, factors, None)
    return checked_and_timed(work, partial(mf.gradients, ratings, factors, l2=L2))
