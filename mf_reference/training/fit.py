"""`fit`: from a user's arguments to a job, and from a job that diverges to one that does not."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from time import perf_counter

import numpy as np

from ..aliases import Device, DType, Seed
from ..arguments import as_dtype
from ..data.ratings import Ratings, remembered
from ..engines.counting import with_values
from ..machine import cores, require_memory
from ..objective import PerPart
from ..rules import Job, Rule, as_rule, default_rule
from ..rules.defaults import spread
from ..rules.rule import times
from ..rules.streams import streams
from ..terminal import Show
from ..validation import choice, count
from .clipping import Clip
from .inputs import HeldOut, RatingsOrFrame, hold_out
from .loop import Diverged, Watch, rescaled, train_epochs, within
from .measures import Measures, Metrics
from .run import Run, rows_of
from .start import Init, form_of, limits_for, starting_model, training_ratings
from .truth import TruthLike

ENGINES = ("auto", "numpy", "numba", "torch")

_RETRIES = 24  # each at a third of the rate before
_BOLDEST = 30  # the first retry is at most this many times the default rate


def fit(
    train: RatingsOrFrame,
    rule: object = None,
    *,
    rank: int | None = None,
    epochs: int | None = None,
    test: HeldOut = None,
    validation: HeldOut = None,
    patience: int = 5,
    biases: bool | None = None,
    init: Init = None,
    clip: Clip = None,
    truth: TruthLike = None,
    metrics: Metrics | None = None,
    dtype: DType = None,
    engine: str = "auto",
    device: Device = "cpu",
    threads: int | None = None,
    eval_every: int = 1,
    progress: bool | Show | None = None,
    retry: bool = True,
    rng: Seed = 0,
) -> Run:
    """Train a model, r̂ᵢⱼ = mean + bᵢ + cⱼ + pᵢ·qⱼ. An interrupt returns the epochs finished so far.

    Parameters
    ----------
    train
        A `Ratings`, which may have weights, a data frame, a SciPy sparse matrix, or a matrix with
        NaN gaps.
    rule
        A `Rule` such as `ALS()` or `SGD()`, or a function. The default is `VariationalALS()`.
        On `engine="numba"`, which lacks that, it is `ALS()`, and on a GPU there `SGD()`.
    rank
        The number of factors: 16, or that of `init`.
    epochs
        How many to train for. By default, until the rule has converged or reached its own limit.
    test
        Ratings, or a share of `train` to hold out, to score. They never affect the model.
    validation
        The same, for early stopping. The model of the epoch with their best RMSE is returned.
    patience
        How many evaluations without a better validation RMSE end the training.
    biases
        Whether to fit biases around the training mean: yes, unless `init` has none.
    init
        "random", "spectral" (a truncated SVD of the ratings), factors to start from, or an earlier
        `Run`, which is matched by id and keeps its mean. Read `train` with `like=` to keep the
        users and items that it lacks. The default is the rule's, which for most is "random".
    clip
        What to clip predictions to: (low, high), True for the training range, or False. By default
        only ratings from a bounded scale, such as stars, are clipped. `Run.clip` has the outcome.
    truth
        The whole matrix X, as its factors, a `Run` or an array. `Run.metrics["recovery_error"]` is
        then ‖X̂ − X‖ / ‖X‖ for each epoch. It never affects the model.
    metrics
        Functions by name, whose values go to `Run.metrics`. Each takes the `Run` so far, or the
        true and the predicted test ratings as scikit-learn's do, or by name any of run, factors,
        P, Q, user_bias, item_bias, mean, test, users, items, values, weights and predictions.
    dtype
        "float64" or "float32".
    engine
        "numpy", "numba", "torch", or "auto": Numba where it is installed and pays off, and torch
        for a `device` other than the CPU or an optimizer written for tensors. On "torch", a
        function gets tensors.
    device
        A torch device.
    threads
        For SGD on Numba, to share blocks or shuffle ahead: all cores. It changes no result.
    eval_every
        Score every so many epochs, and at the end. With 0, only at the end. Between scores, an
        interrupt of SGD on Numba may also drop the epochs of its last 0.2 seconds.
    progress
        Whether to show a bar on standard error: yes, if that is a terminal.
    retry
        After a divergence, train again at lower rates to find one that works.
    rng
        A seed or a Generator, which fixes the start, the orders and the splits.

    Raises
    ------
    Diverged
        If a rate that you chose blows up. It names one that works.

    Examples
    --------
    >>> import mf_reference as mf
    >>> train, test = mf.make_ratings(200, 100, 8000).split(0.2)
    >>> run = mf.fit(train, test=test)
    >>> run.test.rmse < 0.9 * test.values.std()
    np.True_
    """
    began, random = perf_counter(), streams(rng)
    ratings = training_ratings(train, init=init, truth=truth)
    test_ratings = validation_ratings = None
    if test is not None:
        ratings, test_ratings = hold_out(ratings, "test", test, rng)
    if validation is not None:
        ratings, validation_ratings = hold_out(ratings, "validation", validation, random.start)
    form, real = form_of(ratings, rank, biases, init), as_dtype(dtype)
    asked = default_rule(engine, device) if rule is None else as_rule(rule)
    asked.choose_engine(choice("engine", engine, ENGINES), device)
    length = asked.default_epochs if epochs is None else count("epochs", epochs, 0)
    threads = cores() if threads is None else count("threads", threads)
    patience, every = count("patience", patience), count("eval_every", eval_every, 0)
    if validation is not None and every == 0:
        raise ValueError("eval_every is 0, but early stopping needs scores. Make it 1 or more.")

    _require_memory(ratings, asked, form.rank, real)
    init = asked.default_init if init is None else init
    model = starting_model(ratings, form, init, real, random.start)
    model = replace(model, clip=limits_for(ratings, clip, init))
    measures = Measures.of(truth, metrics, ratings)
    watch = Watch(test_ratings, validation_ratings, measures, patience, every, progress, began)
    _try_scoring(model, watch)

    filled = with_defaults(asked, ratings, model.mean, form.rank)
    unit = filled.unit or 1.0
    job = Job(
        _in_units(ratings, model.mean, unit),
        rescaled(model.factors, 1 / unit),
        length,
        random.epochs,
        engine,
        device,
        threads,
        epochs_given=epochs is not None,
    )
    try:
        return train_epochs(filled, job, model, watch)
    except Diverged as error:
        calmer = _calmer(filled, job, model, watch) if retry else None
        if calmer and asked.lr is None:
            return calmer
        proven = calmer.rule.lr if calmer and calmer.stopped != "interrupted" else None
        raise Diverged(filled, error.epoch, proven) from None


def with_defaults(rule: Rule, train: Ratings, mean: float, rank: int) -> Rule:
    """The rule with nothing left open, even if its own `defaults` gives no thought to the unit."""
    filled = rule.defaults(train, mean, rank)
    if not isinstance(filled, Rule):
        raise ValueError(f"The defaults method of {rule} returns {filled!r}, not a rule.")
    return filled.replace(unit=1.0) if filled.unit is None else filled


def _try_scoring(model: Run, watch: Watch) -> None:
    """Meet, before the long work, whatever would go wrong in scoring."""
    if watch.test is not None:
        rows_of(model, watch.test, "test")
    if watch.validation is not None:
        rows_of(model, watch.validation, "validation", paired=True)
    if watch.measures.metrics:
        watch.further(model)


def _calmer(rule: Rule, job: Job, model: Run, watch: Watch) -> Run | None:
    """The same run at the first lower rate that ends better than it starts."""
    if not rule.lr or "lr" not in rule.settings():
        return None
    boldest = _BOLDEST * rule.default_lr(job.ratings, spread(job.ratings, 0.0))
    lr = rule.lr
    for _ in range(_RETRIES):
        lr = _lowered(lr, boldest)
        with suppress(Diverged):
            run = train_epochs(rule.replace(lr=lr), job, model, watch)
            if run.stopped == "interrupted":
                return run
            kept, last = run.history[run.epoch - 1], run.history[-1]
            worst = max(kept.train_rmse or 0, last.train_rmse or 0)
            if within(1, job, worst / run.rule.unit):
                return run
    return None


def _lowered(lr: PerPart, boldest: float) -> PerPart:
    """A third of the rate, or less, to one digit. Rates for each part keep about their ratios."""
    largest = float(max(lr) if isinstance(lr, tuple) else lr)
    lower = times(lr, min(1 / 3, boldest / largest))
    if isinstance(lower, tuple):
        return tuple(float(f"{part:.1g}") for part in lower)
    return float(f"{lower:.1g}")


def _require_memory(train: Ratings, rule: Rule, rank: int, dtype: np.dtype) -> None:
    m, n = train.shape
    bytes_an_entry = 5 * dtype.itemsize + 32  # scoring holds four more copies, in float64
    what = f"A model of rank {rank:,} for {m:,} users and {n:,} items"
    way_out = (
        "Lower the rank or, if these are ids and not indices, number them with Ratings.from_frame."
    )
    size = (m + n) * (rank + 2) * bytes_an_entry
    require_memory(size, what, way_out)
    require_memory(size + rule.memory(train, rank, dtype), f"{what}, trained by {rule},", way_out)


def _in_units(train: Ratings, mean: float, unit: float) -> Ratings:
    """(rating − mean) / unit, remembered so that the engines' plans for it are too."""

    def convert() -> Ratings:
        values = train.values - mean
        values /= unit
        return with_values(train, values)

    return train if (mean, unit) == (0, 1) else remembered(train, "in units", (mean, unit), convert)
