"""The loss over all observations, its derivatives, and a step down its gradient."""

from functools import cached_property

import numpy as np

from ...data.dense import Dense
from ...data.ratings import Ratings
from ...objective import Objective
from ..penalty import penalty_of
from . import scattered
from .arrays import Tensor
from .dense import DenseErrors
from .sparse import SparseErrors
from .table import BOTH, Coefficient, FactorTable, phases
from .tiled import TiledErrors


class WholeLoss:
    """L = (gain/2)·Σ w·e² + Σ (decay/2)·X², as a function of the table X."""

    def __init__(self, table: FactorTable, data: Dense | Ratings, objective: Objective) -> None:
        self.table, self.objective = table, objective
        self.errors: DenseErrors | SparseErrors
        if isinstance(data, Dense):
            self.errors = DenseErrors(table.arrays, data, float(objective.mean))
        else:
            kind = TiledErrors if table.arrays.in_tiles else SparseErrors
            if scattered.pays(table.arrays, data):
                kind = scattered.ScatteredErrors
            self.errors = kind(table.arrays, data, float(objective.mean))
        self.gain = objective.gain(self.errors.size() if objective.averages else 1)
        self.decay = table.spread(objective.l2)
        if objective.penalty == "observation":
            self.decay = self.decay * table.arrays.floats(self.errors.counts()[:, None])

    def value(self) -> float:
        loss = self.gain / 2 * float(self.squares())
        if self.objective.l2:
            factors = self.table.unpacked(self.table.X)
            loss += penalty_of(factors, self.objective, self.errors.counts)
        return loss

    def squares(self) -> Tensor:
        return self.errors.squares(*self.table.halves(self.table.X))

    def gradient(self, sides: slice = BOTH, errors_at: Tensor | None = None) -> Tensor:
        """decay·X − gain·[EQ; EᵀP], with E taken at the table or at an earlier copy of it."""
        P, Q = self.table.halves(self.table.X)
        earlier_P, earlier_Q = (P, Q) if errors_at is None else self.table.halves(errors_at)
        pull = self.errors.pull(earlier_P, earlier_Q, sides, P, Q)
        if self.gain != 1:
            pull *= self.gain
        G = self.decay * self.table.X
        G -= pull
        return G

    def hessian_product(self, D: Tensor) -> Tensor:
        """The gradient's derivative along D = [U; V]: decay·D − gain·[EV + E′Q; EᵀU + E′ᵀP].

        E′ = −M⊙(UQᵀ + PVᵀ) is the error of the factors [U, P] and [Q, V] against ratings of 0.
        """
        P, Q = self.table.halves(self.table.X)
        U, V = self.table.halves(D)
        beside = self.table.arrays.xp.hstack
        pull = self.errors.pull(P, Q, BOTH, U, V)
        pull += self._errors_of_zeros.pull(beside((U, P)), beside((Q, V)), BOTH, P, Q)
        return self.decay * D - self.gain * pull

    def step(self, lr: Coefficient, lazy: bool) -> None:
        """Move every row or, if lazy, those that have observations."""
        if lazy and self._idle_rows is not None:
            return self._step_around(self._idle_rows, lr)
        start = self.table.X + 0 if self.objective.update == "sequential" else None
        for sides, fresh in phases(self.objective.update):
            self.table.step(sides, self.gradient(sides, None if fresh else start), lr)

    def _step_around(self, idle: Tensor, lr: Coefficient) -> None:
        """Step, and then put those rows back, with all their state but a clock that rows share."""
        table = self.table
        own_state = table.state[1:] if table.optimizer.traits.shared_clock else table.state
        before = [(array, array[idle]) for array in (table.X, *own_state)]
        self.step(lr, lazy=False)
        for array, rows in before:
            array[idle] = rows

    @cached_property
    def _idle_rows(self) -> Tensor | None:
        idle = np.flatnonzero(self.errors.counts() == 0)
        return self.table.arrays.indices(idle) if len(idle) else None

    @cached_property
    def _errors_of_zeros(self) -> DenseErrors | SparseErrors:
        return self.errors.of_zeros()
