"""Code that remembers: what repeating a call shows."""

from itertools import pairwise

import numpy as np

from .case import Answer, flat, largest
from .subject import Subject, Trial, judged
from .tolerance import ratios


def accumulates(subject: Subject, known: Answer) -> bool:
    """Whether repeating one call moves the result by equal steps."""
    trials = [subject.trial(known) for _ in range(2)]
    if not differ(*trials):
        return False
    trials += [subject.trial(known) for _ in range(2)]
    if any(trial.failure for trial in trials):
        return False
    for part, allowed in enumerate(known.allowed):
        results = [(trial.actual or ())[part] for trial in trials]
        steps = np.array([after - before for before, after in pairwise(results)])
        room = 2 * allowed + 4 * subject.task.precision.u * largest(tuple(results))
        equal = np.abs(steps - steps[0]) <= 2 * room + 1e-4 * largest((steps,))
        if equal.all() and (np.abs(steps) > 2 * room).all(0).any():
            return True
    return False


def differ(first: Trial, second: Trial) -> bool:
    """Whether two results for one case are further apart than rounding explains."""
    if first.actual is None or second.actual is None or first.failure:
        return False
    return bool(
        (ratios(flat(second.actual), flat(first.actual), 2 * flat(first.allowed)) > 1).any()
    )


def without_state(subject: Subject, known: Answer) -> Trial:
    """What an accumulator gains between two equal calls is what a clean call would give."""
    first, second = subject.trial(known), subject.trial(known)
    if first.actual is None or second.actual is None:
        return second
    start = known.case.factors if subject.task.updates else (0.0,) * len(first.actual)
    clean = tuple(x + b - a for x, a, b in zip(start, first.actual, second.actual, strict=True))
    lost = subject.task.precision.error(largest(second.actual), known.case.sizes[3])
    return judged(known._replace(allowed=tuple(2 * x + lost for x in known.allowed)), clean)
