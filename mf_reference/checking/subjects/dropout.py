"""Which terms of p·q a torch trainer's dropout has kept, so that the model can replay its run."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...aliases import Array
from ..case import Kept


@dataclass
class _Step:
    """What has been seen since the last backward pass."""

    rows: dict[int, Array] = field(default_factory=dict)
    """The rows that were last looked up in each table, by the table's `id`."""
    masks: list[Array] = field(default_factory=list)


class DropoutLog:
    """An onlooker for `watching`."""

    def __init__(self) -> None:
        self.chances: list[float] = []
        """The probability of each dropout in the last step."""
        self._steps = [_Step()]

    def __call__(self, name: str, arguments: dict[int | str, Any], result: Any) -> None:
        step = self._steps[-1]
        if name == "backward":
            self._steps.append(_Step())
        elif not getattr(result, "requires_grad", False):  # as in a validation
            return
        elif name == "dropout" and arguments.get("training") and arguments.get("p"):
            self.chances = [*self.chances[: len(step.masks)], arguments["p"]]
            step.masks.append((result != 0).numpy(force=True))
        elif name in ("embedding", "__getitem__"):
            table, rows = (arguments[n] for n in ((1, 0) if name == "embedding" else (0, 1)))
            if hasattr(rows, "numpy"):
                step.rows[id(table)] = rows.numpy(force=True).ravel()

    def kept(self, tables: list[object], rank: int, skipped: int = 0) -> Kept | None:
        """For the tables P and Q, after the `skipped` epochs.

        It is None unless all the dropout is on the factors of a batch.
        """
        found: Kept = defaultdict(list)
        for step in self._steps[:-1]:
            users, items = (step.rows.get(id(table)) for table in tables)
            if users is None or items is None or len(users) != len(items) or not step.masks:
                return None
            if any(mask.size != len(users) * rank for mask in step.masks):
                return None
            masks = np.all([mask.reshape(-1, rank) for mask in step.masks], axis=0)
            for user, item, mask in zip(users.tolist(), items.tolist(), masks, strict=True):
                found[user, item].append(mask)
        return {pair: visits[skipped:] for pair, visits in found.items()}
