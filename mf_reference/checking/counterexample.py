"""The smallest failing input that can be found, as code."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from ..objective import PARTS
from .calling import called
from .case import Case, inputs, oracle_call
from .subject import Subject, Trial
from .suite import answers
from .task import Task

_CALLS = 150
_RATINGS = 100_000  # in all those calls, beyond twice the failing case's own
_MOST_NUMBERS = 5000


def shrink(subject: Subject, trial: Trial) -> Trial:
    """A smaller and plainer case that fails in the same way, if there is one that can be shown."""
    shrunk = _shrunk(subject, trial)
    return shrunk if _is_printable(subject.task, shrunk.case) else trial


def _shrunk(subject: Subject, trial: Trial) -> Trial:
    calls, ratings = _CALLS, _RATINGS + 2 * trial.case.sizes[3]
    while True:
        for case in _simpler(subject.task, trial.case):
            calls, ratings = calls - 1, ratings - case.sizes[3]
            if min(calls, ratings) < 0:
                return trial
            tried = [subject.trial(known) for known in answers(subject.task, [case])]
            if tried and not tried[0].ok and _kind(tried[0]) == _kind(trial):
                trial = tried[0]
                break
        else:
            return trial


def _is_printable(task: Task, case: Case) -> bool:
    return sum(np.size(x) for x in inputs(task, case).values()) <= _MOST_NUMBERS


def as_code(subject: Subject, case: Case) -> str:
    """Python that builds the inputs and the oracle's answer. It runs as it stands."""
    task, given = subject.task, inputs(subject.task, case)
    if not _is_printable(task, case):
        return "# Too large to print: {:,}×{:,} at rank {:,}, with {:,} ratings.".format(
            *case.sizes
        )
    lines = ["import numpy as np, mf_reference as mf"]
    if subject.library != "numpy":
        lines[0] += ", torch" if subject.library == "torch" else ", jax.numpy as jnp"
    elif task.dtype == "bfloat16":
        lines[0] += ", ml_dtypes"
    lines += [f"{name} = {_literal(subject, x)}" for name, x in given.items()]
    lines.append(f"expected = mf.{task.oracle}({', '.join(_oracle_arguments(task, case))})")
    if subject.is_python:
        name = called(subject.function)
        lines.append(f"# actual = {name}({', '.join(f'{key}={key}' for key in given)})")
    return "\n".join(lines)


def _kind(trial: Trial) -> Any:
    return trial.failure and trial.failure.split()[:2]


def _simpler(task: Task, case: Case) -> Iterator[Case]:
    *sizes, N = case.sizes
    for axis, size in enumerate(sizes):
        yield from (_cropped(case, axis, span) for span in _spans(size))
    yield from (case.keeping(span) for span in _spans(N))
    for bits in (2, 4):
        plain = case.rounded(partial(_shortened, bits), task)
        if not np.array_equal(_numbers(plain), _numbers(case), equal_nan=True):
            yield plain
    if case.l2 and task.l2 is None and task.oracle != "als_sweep":
        yield case._replace(l2=0.0)


def _numbers(case: Case) -> Any:
    numbers: Any = (
        case.values,
        case.weights,
        *case.factors,
        case.lr,
        case.l2,
        case.mean,
        case.fill,
    )
    return np.concatenate(numbers, axis=None)


def _shortened(bits: int, x: Any) -> Any:
    fraction, exponent = np.frexp(x)
    return np.ldexp(np.rint(fraction * 2**bits), exponent - bits)


def _spans(size: int) -> Iterator[slice]:
    ends = dict.fromkeys((1, size // 2, size - size // 4, size - 1))
    for end in (end for end in ends if 0 < end < size):
        yield from (slice(0, end), slice(size - end, size))


def _cropped(case: Case, axis: int, span: slice) -> Case:
    """The case with only a span of its users, items or factors (axis 0, 1 or 2)."""
    if axis == 2:
        return case._replace(factors=tuple(x[:, span] if x.ndim == 2 else x for x in case.factors))
    factors = tuple(x[span] if part % 2 == axis else x for part, x in enumerate(case.factors))
    name = ("users", "items")[axis]
    rows = getattr(case, name)
    case = case._replace(factors=factors, **{name: rows - span.start})
    return case.keeping((rows >= span.start) & (rows < span.stop))


def _literal(subject: Subject, x: Any) -> str:
    if not np.ndim(x):
        return repr(x)
    numbers = repr(x.tolist()).replace("nan", "np.nan")
    dtype = subject.task.dtype if x.dtype.kind == "f" else "int64"
    if subject.library == "torch":
        device = "" if str(subject.device) == "cpu" else f", device={str(subject.device)!r}"
        return f"torch.tensor({numbers}, dtype=torch.{dtype}{device})"
    implied = dtype == "float64" or (dtype == "int64" and x.size)
    kind = "" if implied else f", {dtype.replace('int64', 'int32')!r}"
    return f"{'np' if subject.library == 'numpy' else 'jnp'}.array({numbers}{kind})"


def _oracle_arguments(task: Task, case: Case) -> Iterator[str]:
    factors = f"({', '.join(PARTS[: len(case.factors)])})"
    keywords = oracle_call(task, case)[1]
    if task.oracle == "predict":
        yield from [factors, *(["users", "items"] if task.listed else [])]
    elif task.listed:
        values = "values" if "values" in task.takes else "R[users, items]"
        weights = ", weights" + "[users, items]" * ("values" not in task.takes)
        yield f"mf.Ratings(users, items, {values}, {case.sizes[:2]}{weights * task.weighted})"
        yield factors
    else:
        yield from ("R", factors)
        yield from ["mask=M"] if "M" in task.takes else ["mask=R != 0"] * (task.missing == 0)
    defaults = {"l2": 0, "mean": 0, "batch_size": 1, "scale": "half", "update": "simultaneous"}
    defaults["penalty"] = "observation" if task.oracle == "sgd_epoch" else "row"
    for key, value in keywords.items():
        if key in task.takes:
            yield f"{key}={key}"
        elif key == "order":
            yield from [] if value is None else [f"order={value.tolist()}"]
        elif value != defaults.get(key):
            yield f"{key}={value!r}"
