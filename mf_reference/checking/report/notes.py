"""What is worth saying about code although it does not fail the check."""

from collections.abc import Iterator, Sequence
from numbers import Real

import numpy as np

from ...calling.adapters import parameters
from ..case import Case, flat
from ..examiner import Examiner
from ..inputs.drawing import draw
from ..inputs.recipes import EMPTY
from ..subjects.function import FactorFunction
from ..subjects.subject import Subject
from ..task import Task
from ..trials import Trial, differs_from
from .coverage import described, listed


def caveats(subject: Subject, task: Task, trials: Sequence[Trial]) -> Iterator[str]:
    """What a reader might otherwise take to have been checked."""
    yield from subject.caveats
    if "batch_size" in subject.ignored and not task.oracle.batches:
        yield "Any batch_size gives the same factors, so it takes no mini-batches."
    declared = parameters(subject.function) if subject.function else []
    own = [one for one in declared if one.name not in subject.takes]
    numbers = [
        one for one in own if isinstance(one.default, Real) and not isinstance(one.default, bool)
    ]
    if numbers:
        settings = listed([f"{one.name}={one.default}" for one in numbers])
        yield (
            f"Never varied, and so not checked: {settings}. To have a penalty or a rate checked, "
            "name it l2 or lr."
        )
    if bad := [trial for trial in trials if not np.isfinite(trial.outcome.losses).all()]:
        yield f"The loss that it returns is not finite with {described(bad[0].case)}."


def weaknesses(examiner: Examiner, task: Task, trials: Sequence[Trial]) -> Iterator[str]:
    """Most compare the code with itself, so that its other mistakes do not matter."""
    subject = examiner.subject
    usable = [
        trial for trial in trials if not trial.outcome.failure and 1 < trial.case.sizes.N < 300
    ]
    if not usable or any(examiner.piling) or task.draws_start:
        return
    last, again = usable[-1], subject.run(task, usable[-1].case)
    results = [flat(outcome.result or ()) for outcome in (last.outcome, again) if outcome.result]
    if not np.array_equal(results[0], results[-1]) and not differs_from(last, again):
        yield "Repeated calls differ, but only by rounding, as with atomic additions."
    gappy = next((trial for trial in usable if trial.case.has_gaps), None)
    if gappy and subject.function and {"R", "M"} <= set(task.takes):
        leaked = subject.run(task, gappy.case._replace(fill=np.nan))
        if leaked.failure and leaked.result:
            yield (
                "NaN under the mask leaks into the result, since 0·NaN is NaN. If R may hold NaN, "
                "select with where(M, R − PQᵀ, 0), before any squaring."
            )
    if isinstance(subject, FactorFunction) and _truncates(subject, task, usable[0]):
        yield "Ratings of an integer type get a truncated result. Convert them to floats."
    if all(trial.ok for trial in usable) and (problem := _without_observations(examiner, task)):
        yield f"With no observations at all it {problem.rstrip('.')}."


def empty_case(task: Task) -> Case | None:
    """No observations. Then 1/N has no meaning, and code may or may not count one empty batch."""
    method = task.method
    undefined = (
        "mean" in method.scale or method.penalty == "batch" or method.data_per or method.l2_per
    )
    if undefined or method.loss != "squares" or method.optimizer != "plain":
        return None
    return draw(task, EMPTY, np.random.default_rng(0))


def _without_observations(examiner: Examiner, task: Task) -> str | None:
    case = empty_case(task)
    trial = case and examiner.trial(task, case)
    return None if not trial or trial.ok else trial.outcome.failure or "differs from the oracle"


def _truncates(subject: FactorFunction, task: Task, trial: Trial) -> bool:
    if trial.case.has_gaps or (trial.case.ratings.values % 1).any() or "factors" in task.takes:
        return False
    whole = trial.case.with_values(trial.case.ratings.values.astype(np.int64))
    typed = subject.run(task, whole._replace(fill=0))
    return differs_from(trial, typed) and not differs_from(trial, subject.run(task, trial.case))
