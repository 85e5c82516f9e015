"""The loss's penalty, which the fast engines add and a training run reports each epoch."""

from collections.abc import Callable

import numpy as np

from ..aliases import Array
from ..objective import Factors, Objective, for_each_part


def penalty_of(factors: Factors, objective: Objective, count: Callable[[], Array]) -> float:
    """Σ (λ/2)·ρ·‖row‖² over every part's rows, summed in float64 and with no copy of them.

    `count` gives each user's and then each item's number of observations, if ρ needs them.
    """
    counts = np.split(count(), [len(factors[0])]) if objective.penalty == "observation" else None
    total = 0.0
    for n, (part, l2) in enumerate(zip(factors, for_each_part(objective.l2), strict=False)):
        if not l2:
            continue
        rows = part if part.ndim == 2 else part[:, None]
        squares = np.einsum("ij,ij->i", rows, rows, dtype=np.float64)
        if counts:
            visits = counts[n % 2]  # The parts belong to the users and to the items in turn.
            squares[visits == 0] = 0  # Such a row costs nothing, even if its square overflows.
            squares *= visits
        total += float(l2) / 2 * float(squares.sum())
    return total
