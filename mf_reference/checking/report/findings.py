"""The wording of findings."""

from collections.abc import Sequence

import numpy as np

from ...objective import PARTS
from ..diagnosis.remainder import Remainder
from ..keywords import merged
from ..mistakes.mistake import Guess
from ..subjects.subject import Subject
from ..task import Task
from ..trials import Trial
from .coverage import described, listed
from .report import Finding

STALE = Finding(
    "stale-state",
    "The same call twice gives different results: each call uses g₁ + … + gₜ, the sum of the "
    "gradients of all calls so far.",
    "Zero the accumulator or .grad at the start of every call.",
)


def named(guess: Guess) -> list[Finding]:
    """One finding for each code."""
    found: dict[str, Finding] = {}
    for mistake, numbers in guess.items():
        computes, fix = (mistake.worded(text, numbers) for text in (mistake.computes, mistake.fix))
        keywords = None if mistake.keywords is None else mistake.declaring(numbers)
        if old := found.get(mistake.code):
            computes = f"{old.computes} {computes}"
            fix = old.fix if fix in old.fix else f"{old.fix} {fix}"
            keywords = merged(old.keywords, keywords) if old.keywords and keywords else None
        found[mistake.code] = Finding(mistake.code, computes, fix, keywords)
    return list(found.values())


def overwrites(trials: Sequence[Trial]) -> list[Finding]:
    names = list(dict.fromkeys(name for trial in trials for name in trial.outcome.overwritten))
    if not names:
        return []
    computes = (
        f"It overwrites {listed(names)}, which it should only read. A second call would differ."
    )
    fix = "Work on a copy: E = R − PQᵀ makes a new array, and R −= PQᵀ does not."
    return [Finding("overwrites-input", computes, fix)]


def symmetric_start(task: Task, trials: Sequence[Trial]) -> list[Finding]:
    """A trainer whose k factors start alike. Training them one at a time would part them."""
    if not task.draws_start:
        return []
    wide = [one for one in trials if one.case.sizes.k > 1 and one.case.sizes.N < 10]
    ends = [(one.case.factors, one.outcome.result) for one in wide if not one.outcome.failure]
    parts = [part for pair in ends for factors in pair for part in (factors or ())[:2]]
    if not parts or not all(np.allclose(x, x[:, :1], atol=0) for x in parts):
        return []
    computes = "Its k factors start equal, and so they stay: the fit has rank 1 whatever k is."
    return [Finding("symmetric-start", computes, "Draw the start at random.")]


def ignored(subject: Subject, task: Task) -> list[Finding]:
    """A solver has no use for a rate, and one step for all may use batch_size just for chunks."""
    matters = {"lr": task.oracle.steps, "batch_size": task.oracle.batches}
    found, fix = [], "Look for a constant in its place, or an argument that is not passed on."
    for name in subject.ignored:
        computes = f"It ignores {name}: any value gives the same factors."
        if name == "l2" and not task.method.l2:
            found.append(Finding("penalty-scale", f"There is no penalty. {computes}", fix))
        elif matters.get(name, True):
            found.append(Finding("ignored-argument", computes, fix))
    return found


def raises(failed: Sequence[Trial], everywhere: bool, subject: Subject, task: Task) -> Finding:
    failure = (failed[0].outcome.failure or "").rstrip(".")
    more = f" (and {len(failed) - 1} more of the inputs)" if len(failed) > 1 else ""
    if not everywhere:
        computes = f"With {described(failed[0].case)}{more} it {failure}."
        return Finding("raises", computes, "That input is valid, so handle it.")
    fix = "P is m×k and Q is n×k, and results have the same shapes."
    if subject.function is None:
        fix = "The protocol is described in docs/checking-programs.md."
    elif failure.startswith("raises"):
        fix = (
            f"It was given {task.arrays} arrays in {task.dtype}, with P m×k and Q n×k. Ask for "
            "others as in arrays='torch', dtype='float32'."
        )
    return Finding("raises", f"On every input it {failure}.", fix)


def unexplained(
    remainder: Remainder, subject: Subject, task: Task, trials: Sequence[Trial]
) -> Finding:
    """What can be said without a cause."""
    clues = ["No set of known mistakes reproduces all these numbers."]
    if remainder.confirmed:
        clues.append(f"The formula above is confirmed with {listed(remainder.confirmed)}.")
    clues.append(f"It first differs with {described(remainder.first)}.")
    if remainder.parts:
        clues.append(f"There it differs only in {listed(remainder.parts)}.")
    fix = subject.advice or "Step through the smallest failing input."
    ran = [trial for trial in trials if trial.outcome.result and not trial.outcome.failure]
    parts = PARTS[: len(remainder.first.factors)] if task.oracle.updates else ()
    if still := [
        name for part, name in enumerate(parts) if all(_is_still(one, part) for one in ran)
    ]:
        clues.append(f"It leaves {listed(still)} unchanged.")
        fix = "Step every part and return it. Unlike +=, P = P + step makes a new array."
    else:
        clues += remainder.clues
    return Finding("unexplained", " ".join(clues), fix)


def _is_still(trial: Trial, part: int) -> bool:
    return np.array_equal((trial.outcome.result or ())[part], trial.case.factors[part])
