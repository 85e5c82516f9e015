"""The parameters as one table, P stacked on Q, with an optimizer's state beside it.

Biases are two more columns, [b, P, 1] against [1, Q, c], so that a prediction is still one dot
product and the formulas need not know of them. The columns of ones are constants, which every
update must put back.
"""

from typing import TypeAlias

import numpy as np

from ...objective import Factors, PerPart, for_each_part
from ...optimizers import PLAIN, Optimizer, OptimizerState
from .arrays import Arrays, Tensor

USERS, ITEMS, BOTH = slice(0, 1), slice(1, 2), slice(0, 2)
"""Sides, as slices of anything that lists the users' part and then the items'."""

Coefficient: TypeAlias = "float | Tensor"
"""A rate or a penalty: one number for the whole table, or a row for each of the table's rows."""

_CONSTANT_COLUMNS = [-1, 0]


def phases(update: str) -> list[tuple[slice, bool]]:
    """The sides that a step moves in turn, and whether each sees an error computed afresh."""
    if update == "simultaneous":
        return [(BOTH, True)]
    return [(USERS, True), (ITEMS, update == "alternating")]


class FactorTable:
    """A copy of the factors, `X`, that the engine updates in place."""

    def __init__(
        self,
        arrays: Arrays,
        factors: Factors,
        optimizer: Optimizer = PLAIN,
        state: OptimizerState | None = None,
    ) -> None:
        self.arrays, self.optimizer = arrays, optimizer
        self.m = len(factors[0])
        self.biased = len(factors) == 4
        self.X = self.packed(factors, constant=1)
        self.state = [self._loaded(name, state) for name in optimizer.state_names]
        """Laid out as X is, except that the step count has one column."""

    def packed(self, parts: Factors, constant: float) -> Tensor:
        """Anything shaped like the factors as a table, with `constant` in the constant columns."""
        P, Q, *biases = parts
        X = np.empty((len(P) + len(Q), P.shape[1] + len(biases)), self.arrays.dtype)
        if not self.biased:
            return self.arrays.floats(np.concatenate((P, Q), out=X))
        users, items = self.halves(X)
        users[:, 0], users[:, 1:-1], users[:, -1] = biases[0], P, constant
        items[:, 0], items[:, 1:-1], items[:, -1] = constant, Q, biases[1]
        return self.arrays.floats(X)

    def unpacked(self, X: Tensor) -> Factors:
        """Anything laid out as the table is, as new NumPy arrays that are shaped like factors."""
        users, items = self.halves(self.arrays.numpy(X))
        if not self.biased:
            return users.copy(), items.copy()
        return users[:, 1:-1].copy(), items[:, 1:-1].copy(), users[:, 0].copy(), items[:, -1].copy()

    def named_state(self) -> OptimizerState:
        named = {}
        for name, array in zip(self.optimizer.state_names, self.state, strict=True):
            parts = self.unpacked(self.arrays.xp.broadcast_to(array, self.X.shape))
            named[name] = tuple(part.astype(np.int64) for part in parts) if name == "t" else parts
        return named

    def _loaded(self, name: str, state: OptimizerState | None) -> Tensor:
        if state is None:
            return self.arrays.zeros(len(self.X), 1 if name == "t" else self.X.shape[1])
        array = self.packed(state[name], constant=0)
        if name != "t":
            return array
        clock = self.arrays.zeros(len(array), 1)
        if array.shape[1]:  # A row's count stands in all its columns but the constant one.
            clock[: self.m, 0], clock[self.m :, 0] = array[: self.m, 0], array[self.m :, -1]
        return clock

    def spread(self, value: PerPart) -> Coefficient:
        """One number as it is, or a number for each part as a table."""
        if not isinstance(value, tuple):
            return float(value)
        for_P, for_Q, for_user_bias, for_item_bias = map(float, for_each_part(value))
        table = self.arrays.zeros(*self.X.shape)
        users, items = self.halves(table)
        users[...], items[...] = for_P, for_Q
        if self.biased:
            users[:, 0], items[:, -1] = for_user_bias, for_item_bias
        return table

    def at(self, coefficient: Coefficient, rows: Tensor) -> Coefficient:
        """A coefficient for just those rows."""
        if isinstance(coefficient, float):
            return coefficient
        return self.arrays.take(coefficient, rows)

    def halves(self, X: Tensor) -> tuple[Tensor, Tensor]:
        """The users' and the items' rows of anything laid out as the table is."""
        return X[: self.m], X[self.m :]

    def pin(self, parts: Tensor, sides: slice, value: float) -> None:
        """Set the constant columns in `parts`, which holds the rows of each of `sides`."""
        if self.biased:
            for part, column in zip(parts, _CONSTANT_COLUMNS[sides], strict=True):
                part[:, column] = value

    def step(self, sides: slice, G: Tensor, lr: Coefficient) -> None:
        """Let the optimizer move every row of those sides. G is laid out as the table is."""
        first = self.m if sides == ITEMS else 0
        stop = self.m if sides == USERS else len(self.X)
        self.move(slice(first, stop), G, lr)
        if self.biased:
            self.pin(self.halves(self.X)[sides], sides, 1)

    def move(self, rows: slice, G: Tensor, lr: Coefficient) -> None:
        """The same for those rows of the table, with their constant columns."""
        x, state = self.X, self.state
        if rows != slice(0, len(x)):  # On a GPU, even a view costs an operation.
            x, G, state = x[rows], G[rows], [array[rows] for array in state]
            lr = lr if isinstance(lr, float) else lr[rows]
        new_x, new_state = self.optimizer.step(x, G, lr, state)
        # An optimizer may return one of its arguments as other state, as in `return new, x`. That
        # is a view of what is about to be overwritten, so it is copied first.
        for n, new in enumerate(new_state):
            if any(new is view for view in (x, *state)):
                new_state[n] = new + 0
        x[...] = new_x
        for n, new in enumerate(new_state):
            state[n][...] = new

    def step_rows(
        self,
        sides: slice,
        rows: Tensor,
        V: Tensor,
        G: Tensor,
        lr: Coefficient,
        earlier: Tensor | None = None,
    ) -> None:
        """Let the optimizer move V = X[rows]. A repeated row needs the same G each time.

        If all rows share one clock, `earlier` is the number of batches since `count_batches` last
        set it, and this step leaves it as it is.
        """
        take, put = self.arrays.take, self.arrays.put
        state = [take(array, rows) for array in self.state]
        if earlier is not None:
            state[0] += earlier
        new_V, new_state = self.optimizer.step(V, G, self.at(lr, rows), state)
        self.pin(new_V, sides, 1)
        put(self.X, rows, new_V)
        first = 0 if earlier is None else 1
        for array, new in zip(self.state[first:], new_state[first:], strict=True):
            put(array, rows, new)

    def count_batches(self, batches: int) -> None:
        """Advance the clock that all rows share."""
        self.state[0] += batches
