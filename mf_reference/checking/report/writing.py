"""From an explanation to a verdict and its report."""

from ..diagnosis.explaining import Explanation
from ..diagnosis.shrinking import shrunk
from ..examiner import Examiner
from ..keywords import COMPUTING, KEYWORDS
from ..mistakes.mistake import applied, is_sound
from ..task import Task
from ..trials import Trial
from ..visibility import blind_spots, require_visible
from . import findings, notes
from .counterexample import as_code
from .coverage import covered
from .formula import formula
from .report import Finding, Report, Verdict

_PLUMBING = ("arrays", "dtype", "device", "missing")


def report_on(examiner: Examiner, task: Task, found: Explanation, is_named: bool) -> Report:
    """`is_named` says whether the user named the oracle, or left it to be worked out."""
    subject, pinned, trials = examiner.subject, found.task, found.examination.trials
    first = (found.first or found.examination).trials
    shown = {one: numbers for one, numbers in found.guess.items() if is_named or not one.is_implied}
    causes = [findings.STALE] if found.is_stale else []
    causes += findings.overwrites([*first, *trials])
    causes += findings.ignored(subject, pinned) + findings.symmetric_start(task, trials)
    is_faulty = bool(causes) or not is_sound(found.guess)
    causes += findings.named(shown)
    nothing_ran = len(found.failures) == len(trials)
    if found.failures:
        causes.append(findings.raises(found.failures, nothing_ran, subject, pinned))
        # Code that never ran, or a trainer with needs of its own, may yet be right.
        is_faulty |= not nothing_ran and not task.draws_start
    if found.remainder:
        causes.append(findings.unexplained(found.remainder, subject, pinned, trials))
    verdict = _verdict(is_faulty, bool(found.failures or found.remainder), causes)

    caveats, passing, matches = list(notes.caveats(subject, pinned, trials)), None, None
    if verdict in ("correct", "variant"):
        require_visible(pinned, trials)
        caveats += blind_spots(pinned, trials)
        passing = {n: pinned.keywords[n] for n in KEYWORDS if pinned.keywords.get(n) is not None}
        plumbing = _PLUMBING if is_named and not task.draws_start else ()
        matches = {n: x for n, x in passing.items() if n not in plumbing or n not in task.keywords}
    example = None if verdict == "correct" else _example(examiner, task, found, first, is_faulty)
    worsts = [trial.worst for trial in trials if trial.worst]
    counted = trials if verdict == "correct" else first
    faults = {
        one: numbers for one, numbers in found.guess.items() if one.keywords is None or one.fields
    }
    return Report(
        verdict=verdict,
        subject=subject.name,
        oracle=pinned.oracle.name,
        dtype=pinned.dtype,
        declared={name: value for name, value in task.keywords.items() if name in COMPUTING},
        formula="" if nothing_ran else formula(pinned, applied(pinned.method, faults), is_faulty),
        cases=len(counted),
        failed=sum(not trial.ok for trial in counted),
        covered=covered(pinned, found.examination),
        worst=example[1].worst if example else max(worsts, default=None),
        findings=causes,
        caveats=caveats,
        notes=list(notes.weaknesses(examiner, pinned, trials)),
        matches=matches,
        passing=passing,
        counterexample=example and as_code(subject, *example),
    )


def _verdict(is_faulty: bool, is_open: bool, causes: list[Finding]) -> Verdict:
    if is_faulty:
        return "faulty"
    if is_open:
        return "unexplained"
    return "variant" if causes else "correct"


def _example(
    examiner: Examiner, task: Task, found: Explanation, first: list[Trial], is_faulty: bool
) -> tuple[Task, Trial] | None:
    """The smallest input that shows what most needs the user's attention, and its task."""
    if found.remainder:
        return found.task, found.remainder.trial
    task, trials = (
        (found.task, found.examination.trials) if is_faulty or found.failures else (task, first)
    )
    wrong = [trial for trial in trials if not trial.ok] if not found.failures else found.failures
    if not wrong or task.oracle is not found.task.oracle:
        overwriting = [trial for trial in trials if trial.outcome.overwritten]
        return (task, overwriting[0]._replace(worst=None)) if overwriting else None
    kind = _kind(wrong[0])
    return task, shrunk(
        examiner, task, wrong[0], lambda trial: not trial.ok and _kind(trial) == kind
    )


def _kind(trial: Trial) -> list[str]:
    """How it fails, if not by its numbers: such as ["raises", "IndexError"]."""
    return (trial.outcome.failure or "").split()[:2]
