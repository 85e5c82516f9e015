"""What the inputs of a check could not have shown. A pass claims nothing about that."""

from collections.abc import Iterator, Sequence

import numpy as np

from ..objective import PARTS
from .model.method import Method
from .model.replaying import chances, replay
from .task import Task
from .trials import Trial, is_sharp


def require_visible(task: Task, trials: Sequence[Trial]) -> None:
    """Refuse to pass code whose step, penalty or optimizer is lost in the rounding."""
    method, dtype = task.method, task.precision or task.dtype
    way_out = "Let the function take lr and l2 and leave them to the check, or use a wider dtype."
    if sum(is_sharp(task, trial.case, trial.answer) for trial in trials) < max(len(trials) / 3, 3):
        raise ValueError(
            f"With these settings, rounding in {dtype} could hide the whole step, so nothing can "
            f"be checked. {way_out}"
        )
    if task.oracle.has_loss and method.l2 != 0:
        hidden = _hidden(task, trials, method._replace(l2=0.0))
        if hidden & {0, 1}:
            raise ValueError(
                f"With these settings, rounding in {dtype} hides the penalty, so a wrong one would "
                f"pass. {way_out}"
            )
    if method.optimizer != "plain":
        plain = method._replace(optimizer="plain", form=None)
        if _hidden(task, trials, plain) >= {0, 1}:
            raise ValueError(
                "One step from zero state is the same with this optimizer as without it. Let the "
                "function take epochs, or a dict named state, so that it can be run for several."
            )


def blind_spots(task: Task, trials: Sequence[Trial]) -> Iterator[str]:
    """What else was out of sight, as sentences for the report."""
    method = task.method
    if task.oracle.steps:
        other = "sequential" if method.update == "simultaneous" else "simultaneous"
        if _hidden(task, trials, method._replace(update=other)) >= {0, 1}:
            yield "Whether Q steps from the old P or from the new one made no visible difference."
    if task.oracle.has_loss and task.biased and method.l2 != 0:
        hidden = _hidden(task, trials, method._replace(l2=0.0))
        trained = [part for part in hidden if method.l2_factor[part] and method.lr_factor[part]]
        if trained and method.biases == "added":
            yield f"The penalty on {' and '.join(PARTS[part] for part in trained)} was not visible."
    if method.optimizer != "plain" and not task.runs_epochs and not task.oracle.batches:
        yield "Only the optimizer's first step was seen. To check its state, take epochs or state."


def _hidden(task: Task, trials: Sequence[Trial], rival: Method) -> set[int]:
    """The parts in which code with the rival method would have passed every small trial."""
    model, rival = task.oracle.model, task.oracle.modelled(rival)
    parts = len(trials[0].answer.expected)
    hidden = set(range(max(parts, 2)))
    most = 70 + 2 * min(trial.case.sizes.N for trial in trials)  # code may need a whole batch
    for case, answer, outcome, *_ in trials:
        if not hidden or max(case.sizes.N, case.sizes.m + case.sizes.n) > most:
            continue
        results = [
            replay(model, case, rival, one) for one in chances(model, case, rival, outcome.result)
        ]
        for part in list(hidden):
            expected, allowed = answer.expected[part % parts], answer.allowed[part % parts]
            gaps = [np.abs(x[part % parts] - expected) > 2 * allowed for x in results if x]
            if results and all(gap.any() for gap in gaps):  # a rival that cannot run shows too
                hidden.remove(part)
    return hidden
