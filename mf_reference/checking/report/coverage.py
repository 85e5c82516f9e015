"""Exactly what the inputs of a check included."""

from collections.abc import Sequence

from ..case import Case, Sizes
from ..examiner import Examination
from ..inputs.limits import LIMITS
from ..inputs.recipes import LENGTHS, PLAIN_RUNGS
from ..task import Task


def listed(words: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def described(case: Case) -> str:
    """A case in a few words."""
    return case.name or _sized(case.sizes)


def covered(task: Task, examination: Examination) -> str:
    cases = [trial.case for trial in examination.trials]
    features = [
        name
        for name in dict.fromkeys(case.name for case in cases)
        if name not in ("", *PLAIN_RUNGS[:3])
    ]
    features += ["biases"] if task.biased else []
    sentences = [", ".join(features) or "only the plainest inputs"]
    if task.runs_epochs and cases:
        sentences.append(f"The longest run has {max(case.epochs for case in cases)} epochs")
    sizes = [case.sizes for case in cases if not case.name or "your data" in case.name]
    large = [one for one in sizes if _is_large(one)]
    if long := [one for one in sizes if not _is_large(one)]:
        most, ranks = max(max(one.m, one.n) for one in long), max(one.k for one in long)
        sentences.append(f"Thin inputs have up to {most} users or items, and up to rank {ranks}")
    sentences.append(f"Large inputs: {'; '.join(map(_sized, large)) or 'none'}")
    if examination.skipped:
        skipped = "; ".join(map(_sized, examination.skipped))
        sentences.append(f"Left out, since they would take too long: {skipped}")
    absent = {
        "l2": task.oracle.has_loss and task.method.l2 == 0,
        "weights": task.oracle.has_loss and not task.weighted,
        "biases": not task.biased,
    }
    if lacking := [name for name in absent if absent[name]]:
        sentences.append(f"Checked without {', '.join(lacking)}")
    if limits := [
        LIMITS[name].text for name in LIMITS if name in task.limits - {"distinct"} | {*task.inputs}
    ]:
        sentences.append(f"Every input had {listed(limits)}")
    return ". ".join(sentences)


def _is_large(sizes: Sizes) -> bool:
    return min(sizes.m, sizes.n) > 7 or max(sizes) > max(LENGTHS)


def _sized(sizes: Sizes) -> str:
    return f"{sizes.m:,}×{sizes.n:,} at rank {sizes.k} with {sizes.N:,} ratings"
