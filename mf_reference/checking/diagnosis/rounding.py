"""Evidence that code has fewer bits than its dtype. A small error alone is none."""

from collections.abc import Sequence

import numpy as np

from ...aliases import Array
from ..case import Case, flat, largest
from ..inputs.drawing import with_all_numbers
from ..subjects.subject import Subject
from ..task import Task
from ..tolerance.precision import PRECISIONS
from ..trials import Trial, differs_from


def by_its_results(task: Task, trials: Sequence[Trial], fewest: int = 16) -> str | None:
    """The narrowest dtype that holds every result exactly, if they are varied enough to tell.

    A trainer makes its own arrays, so it is enough that its factors fit, or that its biases do.
    """
    results = [x.outcome.result for x in trials if x.outcome.result and not x.outcome.failure]
    groups = [slice(2), slice(2, 4)] if task.draws_start and task.biased else []
    for parts in [slice(None), *groups]:
        numbers = np.concatenate([np.zeros(1), *(flat(result[parts]) for result in results)])
        if name := _holding(task, np.unique(numbers), fewest):
            return name
    return None


def _holding(task: Task, numbers: Array, fewest: int) -> str | None:
    holding = [
        name for name in _narrower(task) if np.array_equal(PRECISIONS[name].round(numbers), numbers)
    ]
    if not holding or len(numbers) < fewest:
        return None
    # Numbers that are all much shorter still, such as whole ones, were not made so by that dtype.
    shorter = PRECISIONS[holding[-1]]._replace(bits=PRECISIONS[holding[-1]].bits - 3)
    return None if np.array_equal(shorter.round(numbers), numbers) else holding[-1]


def by_its_roughness(subject: Subject, task: Task, trial: Trial) -> str | None:
    """The dtype whose rounding shows when the inputs move in small, equal steps.

    Any formula, right or wrong, is smooth along such a line: its third differences are tiny, and
    fall 27 times when the steps are a third as long. Those of rounding stay near its unit roundoff.
    """
    result, allowed = trial.outcome.result, flat(trial.answer.allowed)
    if result is None or trial.outcome.failure:
        return None
    if differs_from(trial, subject.run(task, trial.case)):
        return None  # it is random, which is rough too
    size = largest(*result) or 1.0

    def roughness(step: float) -> float:
        line = [subject.run(task, _moved(task, trial.case, step * n)).result for n in range(1, 9)]
        if any(result is None for result in line):
            return np.inf
        return largest(np.diff([flat(result or ()) for result in line], 3, axis=0)) / size

    for name in _narrower(task):
        u = PRECISIONS[name].u
        if max(u / 24, 4 * largest(allowed) / size) < (rough := roughness(1.5 * u)) < 24 * u:
            return name if roughness(u / 2) > rough / 5 else None
    return None


def _narrower(task: Task) -> list[str]:
    """Widest first."""
    usable = [name for name in PRECISIONS if not (task.oracle.solves and name == "bfloat16")]
    return [name for name in usable if PRECISIONS[name].bits < task.rounding.bits - 3]


def _moved(task: Task, case: Case, share: float) -> Case:
    """The case with each of its numbers larger by about that share."""
    rng = np.random.default_rng(0)

    def along(x: Array) -> Array:
        return task.rounding.round(x * (1 + share * rng.uniform(0.6, 1.4, np.shape(x))))

    return with_all_numbers(task, case, along)
