"""Code that remembers: what repeating a call shows."""

from collections.abc import Sequence

import numpy as np

from .case import Answer, flat, largest
from .subject import Subject, Trial, judged
from .tolerance import ratios


def accumulating(subject: Subject, known: Answer) -> list[bool]:
    """For each part of the result, whether repeating one call moves it by equal steps."""
    trials = [subject.trial(known) for _ in range(2)]
    trials += [subject.trial(known) for _ in range(2 * differ(*trials))]
    if len(trials) == 2 or any(trial.failure for trial in trials):
        return [False] * len(known.allowed)
    moved, steady = [], []
    for part, allowed in enumerate(known.allowed):
        results = tuple((trial.actual or ())[part] for trial in trials)
        steps = np.diff(results, axis=0)
        room = 4 * allowed + 8 * subject.task.precision.u * largest(results)
        moved.append(bool((np.abs(steps) > room).all(0).any()))
        steady.append((np.abs(steps - steps[0]) <= room + 1e-4 * largest((steps,))).all())
    return moved if np.logical_and(moved, steady).any() else [False] * len(moved)


def differ(first: Trial, second: Trial) -> bool:
    """Whether two results for one case are further apart than rounding explains."""
    if first.actual is None or second.actual is None or first.failure:
        return False
    return bool(
        (ratios(flat(second.actual), flat(first.actual), 2 * flat(first.allowed)) > 1).any()
    )


def without_state(subject: Subject, known: Answer, which: Sequence[bool]) -> Trial:
    """What an accumulator gains between two equal calls is what a clean call would give."""
    first, second = subject.trial(known), subject.trial(known)
    if first.actual is None or second.actual is None:
        return second
    start = known.case.factors if subject.task.updates else (0.0,) * len(first.actual)
    parts = zip(start, first.actual, second.actual, strict=True)
    clean = tuple(x + b - a if stale else b for (x, a, b), stale in zip(parts, which, strict=True))
    if subject.task.updates:
        moves = zip(start, first.actual, which, strict=True)
        drift = tuple((a - x) * stale for x, a, stale in moves)
        known = known._replace(case=known.case._replace(drift=drift))
    lost = subject.task.precision.error(largest(second.actual), known.case.sizes[3])
    return judged(known._replace(allowed=tuple(2 * x + lost for x in known.allowed)), clean)
