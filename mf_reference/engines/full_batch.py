"""The loss over all observations, its gradient, and a step down that gradient."""

from ..data.dense import Dense
from ..data.ratings import Ratings
from ..objective import Objective
from .arrays import Tensor
from .dense import DenseErrors
from .sparse import SparseErrors
from .table import BOTH, Table, phases


class Loss:
    """The loss as a function of a table."""

    def __init__(self, table: Table, data: Dense | Ratings, objective: Objective) -> None:
        self.table, self.update, arrays = table, objective.update, table.arrays
        self.errors: DenseErrors | SparseErrors
        if isinstance(data, Dense):
            self.errors = DenseErrors(arrays, data, objective.mean)
        else:
            self.errors = SparseErrors(arrays, data, objective.mean)
        self.gain = objective.gain(self.errors.size() if objective.averages else 1)
        self.decay = objective.l2  # λρ
        if objective.penalty == "observation":
            self.decay = arrays.floats(objective.l2 * self.errors.counts()[:, None])

    def value(self) -> Tensor:
        squares = self.errors.squares(*self.table.halves(self.table.X))
        return self.gain / 2 * squares + self.penalty()

    def penalty(self) -> Tensor:
        squares = self.decay * self.table.X * self.table.X
        self.table.pin(self.table.halves(squares), BOTH, 0)
        return squares.sum() / 2

    def gradient(self, sides: slice = BOTH, errors_at: Tensor | None = None) -> Tensor:
        """λρX − 2s·[EQ; EᵀP], with E taken at the table or at an earlier state of it."""
        X = self.table.X
        P, Q = self.table.halves(X if errors_at is None else errors_at)
        pull = self.errors.pull(P, Q, sides, toward=P if errors_at is None else X[: len(P)])
        if self.gain != 1:
            pull *= self.gain
        return self.decay * X - pull

    def step(self, lr: float) -> None:
        before = self.table.X + 0 if self.update == "sequential" else None
        for sides, fresh in phases(self.update):
            self.table.step(sides, self.gradient(sides, None if fresh else before), lr)
