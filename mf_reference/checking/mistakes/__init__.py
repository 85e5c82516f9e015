"""The catalogue: every known way in which code differs from the oracle, sound or not.

To add one, yield a `variant` or a `fault` from the group where it belongs. The search finds out on
which inputs it shows. Of two that give the same numbers, the less rare wins, and then the first.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from ..keywords import COMPUTING
from ..task import Task
from . import indexing, models, observations, optimizers, scales, steps
from .mistake import Mistake, variant

_ALWAYS_SET = (
    "lr",
    "l2",
    "batch_size",
    "scale",
    "penalty",
    "update",
    "order",
    "optimizer",
    "sides",
)


class Group(NamedTuple):
    """Mistakes of one kind, and the field of `Oracle` that an oracle needs to have them."""

    mistakes: Callable[[Task], Iterator[Mistake]]
    needs: str = ""


GROUPS = [
    Group(scales.data_scales, "has_loss"),
    Group(scales.penalty_scales, "has_loss"),
    Group(scales.penalty_counts, "has_loss"),
    Group(steps.updates, "steps"),
    Group(steps.batches, "batches"),
    Group(steps.rates, "steps"),
    Group(steps.schedules, "steps"),
    Group(steps.clipping, "steps"),
    Group(steps.loops, "updates"),
    Group(steps.sweeps, "solves"),
    Group(optimizers.optimizers, "steps"),
    Group(optimizers.faults, "steps"),
    Group(models.means),
    Group(models.other_models, "has_loss"),
    Group(models.errors),
    Group(scales.signs),
    Group(observations.zeros, "reads_ratings"),
    Group(observations.masks, "reads_ratings"),
    Group(observations.weights, "has_loss"),
    Group(observations.repeated_pairs, "reads_ratings"),
    Group(scales.penalty_faults, "has_loss"),
    Group(indexing.lost_repeats, "differentiates"),
    Group(indexing.operands, "differentiates"),
    Group(indexing.penalised_rows, "has_loss"),
    Group(indexing.biases),
    Group(indexing.broadcasts),
    Group(indexing.tails),
    Group(observations.limits, "reads_ratings"),
]


def catalogue(task: Task) -> list[Mistake]:
    """The mistakes that code with this task could make, other than what it has declared."""
    groups = [group for group in GROUPS if not group.needs or getattr(task.oracle, group.needs)]
    found = [mistake for group in groups for mistake in group.mistakes(task)]
    found += _undeclared(task, [*found, models.dropout_of(task.method.dropout)])
    return [mistake for mistake in found if not mistake.is_declared(task.method)]


def _undeclared(task: Task, others: list[Mistake]) -> list[Mistake]:
    """For each keyword that was declared, code that does without it after all."""
    found = {}
    for other in others:
        for name in other.declaring(other.start):
            is_declared = name in task.keywords and name in COMPUTING
            if (
                is_declared
                and name not in found
                and name not in _ALWAYS_SET
                and name not in task.takes
            ):
                computes = f"It does not have the declared {name}={task.keywords[name]!r}."
                fix = "Change the code, or leave that keyword out."
                found[name] = variant(
                    other.code, computes, fix, {name: None}, slot=other.slot, rarity=1
                )
    return list(found.values())
