"""The loss's penalty, which the fast engines add and a training run reports each epoch."""

from collections.abc import Callable

import numpy as np

from ..aliases import Array
from ..objective import Factors, Objective, for_each_part


def penalty_of(factors: Factors, objective: Objective, count: Callable[[], Array]) -> float:
    """Σ (λ/2)·ρ·‖row‖² over every part's rows, summed in float64 and with no copy of them.

    `count` gives each user's and then each item's number of observations, if ρ needs them.
    """
    m = len(factors[0])
    rho = count() if objective.penalty == "observation" else np.ones(m + len(factors[1]))
    by_part = rho[:m], rho[m:], rho[:m], rho[m:]
    total = 0.0
    for part, l2, visits in zip(factors, for_each_part(objective.l2), by_part, strict=False):
        rows = part if part.ndim == 2 else part[:, None]
        squares = np.einsum("ij,ij->i", rows, rows, dtype=np.float64)
        total += float(l2) / 2 * float((visits * squares).sum())
    return total
