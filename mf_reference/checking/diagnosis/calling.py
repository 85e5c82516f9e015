"""Code that fails on some inputs or on all: how it wants to be called, and what it is meant for."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ..examiner import Examiner
from ..inputs.drawing import draw
from ..inputs.limits import FEWEST, LIMITS
from ..inputs.recipes import Recipe, ladder
from ..mistakes.mistake import Mistake, variant
from ..mistakes.observations import limit
from ..subjects.layouts import LAYOUTS
from ..task import Task
from ..trials import Trial

_UNEVEN = [Recipe("", 5, 4, 3), Recipe("", 4, 5, 2)]
_EVEN = [Recipe("", 3, 3, 3)]

ZEROS_MARK_GAPS = variant(
    "zero-as-missing",
    "It takes 0, and not NaN, for the missing cells of R.",
    "0 is a rating, so use ~isnan(R) or M.",
    {"missing": 0},
    is_implied=True,
)
NAN_IN_GAPS = replace(
    limit("complete"),
    code="mask-ignored",
    computes="It needs a matrix without missing cells: they are fitted, or masked as 0·NaN = NaN.",
    fix="Use E = where(isnan(R), 0, R − PQᵀ).",
)


def runs(examiner: Examiner, task: Task, recipes: Sequence[Recipe] = _UNEVEN) -> bool:
    """Whether the code gives results of the right shape, by default where m, n and k all differ."""
    rng = np.random.default_rng(0)
    cases = (draw(task, recipe, rng) for recipe in recipes)
    return task.draws_start or all(examiner.subject.run(task, case).result for case in cases)


def way_to_call(examiner: Examiner, task: Task) -> Mistake | None:
    """Other arrays or another layout, if the code runs with those and not as it is called now."""
    if examiner.subject.function is None or runs(examiner, task):
        return None
    ways = list(_layouts(task))
    # Code that runs on some shapes does take these arrays. JAX would only hide its bad indices.
    if not runs(examiner, task, _EVEN):
        ways += _libraries(task)
    return next((way for way in ways if runs(examiner, task.declaring(way.declaring(())))), None)


def _layouts(task: Task) -> Iterator[Mistake]:
    fix = "The oracle has (P, Q), with P m×k and Q n×k."
    if task.layout is None:
        for name, layout in LAYOUTS.items():
            yield variant("layout", f"It {layout.text}.", fix, {"layout": name})


def _libraries(task: Task) -> Iterator[Mistake]:
    if "arrays" in task.keywords:
        return
    dtypes = [task.dtype] if "dtype" in task.keywords else ["float64", "float32"]
    imported = [library for library in ("torch", "jax") if library in sys.modules]
    for library in imported:
        for dtype in dtypes:
            keywords = {"arrays": library} | ({"dtype": dtype} if dtype != task.dtype else {})
            computes = f"It takes {library}'s arrays, in {dtype}."
            yield variant("arrays", computes, "", keywords, is_implied=True)


def limits_of(task: Task, trials: Sequence[Trial]) -> list[Mistake]:
    """Limits that account for trials on which the code raises or gives NaN."""
    left, found = [trial for trial in trials if trial.outcome.failure], []
    if len(left) == len(trials):
        return []
    for name, one in LIMITS.items():
        is_open = name not in (*task.limits, *FEWEST) and (
            task.draws_start or not one.trainers_only
        )
        covered = [trial for trial in left if one.broken_by(trial.case)]
        if not covered or not is_open or (name == "complete" and "M" in task.takes):
            continue
        outside = [trial for trial in trials if one.broken_by(trial.case)]
        if one.is_loose:
            fits = 5 * len(covered) >= len(outside) and _is_plainest(covered, outside)
        else:
            fits = all(trial.outcome.failure for trial in outside)
        if fits:
            found.append((_limit(task, name, covered[0]), covered))
            left = [trial for trial in left if not one.broken_by(trial.case)]

    def stands_apart(covered: list[Trial]) -> bool:
        """Whether a trainer has failed on several of these in a way that is theirs alone."""
        is_alike = set(map(_place, covered)) & set(map(_place, left))
        return task.draws_start and len(covered) > 1 and not is_alike

    # If other failures remain, their cause may well be behind these too.
    return [
        one for one, covered in found if not left or one is NAN_IN_GAPS or stands_apart(covered)
    ]


def too_few(examiner: Examiner, task: Task, trials: Sequence[Trial]) -> list[Mistake]:
    """The limit of a trainer that fails on the first input, and not once it has more ratings."""
    if not (task.draws_start and trials and trials[0].outcome.failure) or task.limits & {*FEWEST}:
        return []
    for name in FEWEST:
        longer = task.declaring({"inputs": (name,)})
        again = examiner.trials(longer, ladder(longer)[:1], np.random.default_rng(examiner.seed))
        if again and not again[0].outcome.failure:
            is_lone = name == "2 or more"  # which `limits_of` finds, as "several"
            return [] if is_lone else [_limit(task, name, trials[0])]
    return []


def _place(trial: Trial) -> str:
    """A failure without its details: "raises ValueError at mine.py:12", or just "returns"."""
    failure = trial.outcome.failure or ""
    return failure.partition(": " if failure.startswith("raises") else " ")[0]


def _is_plainest(covered: Sequence[Trial], outside: Sequence[Trial]) -> bool:
    """Whether the failures include the first input outside a limit, which has no other oddity."""
    return any(trial is outside[0] for trial in covered)


def _limit(task: Task, name: str, trial: Trial) -> Mistake:
    symptom = (trial.outcome.failure or "").rstrip(".")
    if name != "complete" or trial.outcome.result is None or not np.isnan(trial.case.fill):
        return limit(name, symptom)
    return NAN_IN_GAPS
