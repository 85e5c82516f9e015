"""`check` and `diagnose`."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from itertools import count
from os import PathLike
from time import monotonic
from typing import Any

import numpy as np

from ..aliases import Device, DType, FilePath, Seed
from ..data.inputs import RatingsLike
from ..terminal import Show, progress
from .diagnosis.calling import ZEROS_MARK_GAPS
from .diagnosis.explaining import explain
from .diagnosis.recognising import recognised
from .examiner import Examiner, OwnData
from .mistakes.models import dropout_of
from .oracles import ORACLES, oracle_for
from .report.report import Mismatch, Report
from .report.writing import report_on
from .subjects.choosing import require_inputs, subject_for
from .subjects.seeding import generators_restored
from .subjects.subject import Subject
from .subjects.trainer import Trainer
from .task import task_for

_QUIET_SECONDS = 3.0  # before progress is shown, and between its lines


def check(
    function: Callable[..., object],
    oracle: Callable[..., object] | str | None = None,
    **options: Any,
) -> Report:
    """`diagnose`, raising `Mismatch` unless the verdict is "correct".

    Parameters
    ----------
    function, oracle, options
        As for `diagnose`.

    Examples
    --------
    >>> import mf_reference as mf
    >>> def loss(R, M, P, Q):
    ...     return ((M * (R - P @ Q.T)) ** 2).sum()
    >>> mf.check(loss, mf.loss, scale="sum").ok
    True
    """
    __tracebackhide__ = True  # pytest then points at the caller
    report = diagnose(function, oracle, **options)
    if not report.ok:
        raise Mismatch(report)
    return report


def diagnose(
    function: Callable[..., object],
    oracle: Callable[..., object] | str | None = None,
    *,
    arrays: str | None = None,
    dtype: DType = None,
    device: Device | None = None,
    missing: float | None = None,
    data: RatingsLike | FilePath | None = None,
    rank: int | None = None,
    rng: Seed = 0,
    **keywords: object,
) -> Report:
    """Work out what `function` computes, and whether that is right.

    Parameters
    ----------
    function
        A whole trainer, which takes the ratings, rank, lr, l2 and epochs and returns its model. Or
        a function of the factors P and Q, which returns what the oracle returns or updates them in
        place. It gets copies of the inputs that it asks for by name: see docs/checking.md.
    oracle
        The function that it should agree with, such as `mf.gradients`. If there is none, that is
        worked out, and so are the batch size, the arrays, the dtype and the missing cells' mark.
    arrays
        What the function is given: "numpy", "torch" or "jax".
    dtype
        "float64", "float32", "float16" or "bfloat16". It decides the tolerance.
    device
        Where torch's or JAX's arrays are: the CPU by default.
    missing
        0 if 0 marks the missing cells of R. Otherwise M does, or without M, NaN.
    data, rank
        Your own ratings or their file, checked as well, with that many factors (by default 8).
    rng
        The seed of the inputs.
    keywords
        What you declare of the function, such as scale="sum" or optimizer="adam". lr, l2, mean and
        batch_size fix numbers that would otherwise vary.

    Examples
    --------
    >>> import mf_reference as mf
    >>> def gradients(R, M, P, Q):
    ...     E = M * (R - P @ Q.T)
    ...     return -2 * E @ Q, -2 * E.T @ P
    >>> report = mf.diagnose(gradients)
    >>> report.verdict, report.oracle, report.matches
    ('variant', 'gradients', {'scale': 'sum'})
    """
    if any(function is one.function for one in ORACLES.values()):
        raise ValueError(f"Pass your own function first, and mf.{function.__name__} second.")
    calling = {"arrays": arrays, "dtype": dtype, "device": device, "missing": missing}
    keywords = {name: value for name, value in calling.items() if value is not None} | keywords
    return judge(subject_for(function), oracle, keywords, own_data(data, rank), rng)


def judge(
    subject: Subject,
    oracle: Callable[..., object] | str | None,
    keywords: Mapping[str, object],
    data: OwnData | None,
    rng: Seed,
) -> Report:
    """`diagnose`, for any kind of subject."""
    examiner = Examiner(subject, seed_from(rng), data)
    with generators_restored(), _progress_of(subject), np.errstate(all="ignore"):
        if oracle is None:
            require_inputs(subject, None, keywords)
            task = recognised(examiner, keywords)
        else:
            task = task_for(oracle_for(oracle), subject.takes, keywords)
            require_inputs(subject, task.oracle, keywords)
            task = subject.prepared(task)
        premises = [ZEROS_MARK_GAPS] if isinstance(subject, Trainer) and subject.needs_zeros else []
        if subject.dropout and subject.dropout != task.method.dropout and task.oracle.steps:
            premises.append(dropout_of(subject.dropout))
        may_switch = oracle is None and {"batch_size", "order"}.isdisjoint(keywords)
        found = explain(examiner, task, premises, may_switch)
        return report_on(examiner, task, found, is_named=oracle is not None)


def own_data(data: RatingsLike | FilePath | None, rank: int | None) -> OwnData | None:
    if data is None:
        if rank is not None:
            raise ValueError("rank= goes with data=. Without data, the check tries many ranks.")
        return None
    if isinstance(data, str | PathLike):
        from ..data.reading import read_ratings

        data = read_ratings(data)
    return OwnData(data, 8 if rank is None else rank)


def seed_from(rng: Seed) -> int:
    """A number that stands for `rng`, so that every stage of a check can start from it."""
    return int(np.random.default_rng(rng).integers(2**63))


@contextmanager
def _progress_of(subject: Subject) -> Iterator[None]:
    """Once the check has taken a while, say now and then how many calls it has made."""
    calls, due = count(1), monotonic() + _QUIET_SECONDS
    show: Show | None = None
    with ExitStack() as stack:

        def on_call() -> None:
            nonlocal due, show
            done = next(calls)
            if monotonic() >= due:
                due = monotonic() + _QUIET_SECONDS
                show = show or stack.enter_context(progress())
                show(f"Checking {subject.name}: {done} calls so far")

        subject.on_call = on_call
        yield
