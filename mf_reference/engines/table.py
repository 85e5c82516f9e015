"""The parameters as one table, P stacked on Q, with an optimizer's state beside it.

Biases are two more columns, [b, P, 1] against [1, Q, c], so that a prediction is still one dot
product and no kernel has to know of them.
"""

import numpy as np

from ..objective import Factors
from ..optimizers import PLAIN, Optimizer
from .arrays import Arrays, Tensor

USERS, ITEMS, BOTH = slice(0, 1), slice(1, 2), slice(0, 2)
"""Sides, as slices of anything that lists the users' part and then the items'."""

_CONSTANT_COLUMNS = [-1, 0]


def phases(update: str) -> list[tuple[slice, bool]]:
    """The sides that a step moves in turn, and whether each sees an error computed afresh."""
    if update == "simultaneous":
        return [(BOTH, True)]
    return [(USERS, True), (ITEMS, update == "alternating")]


class Table:
    """A copy of the factors that engines update in place."""

    def __init__(self, arrays: Arrays, factors: Factors, optimizer: Optimizer = PLAIN) -> None:
        P, Q, *biases = factors
        self.arrays, self.optimizer = arrays, optimizer
        self.m, self.biased = len(P), bool(biases)
        X = np.empty((len(P) + len(Q), P.shape[1] + len(biases)), arrays.dtype)
        np.concatenate((P, Q), out=X[:, 1:-1] if biases else X)
        if biases:
            X[: self.m, 0], X[self.m :, -1] = biases
            self.pin(self.halves(X), BOTH, 1)
        self.X = arrays.floats(X)
        widths = [1] * optimizer.counts_steps + [X.shape[1]] * optimizer.slots
        self.state = [arrays.zeros(len(X), width) for width in widths]

    def halves(self, X: Tensor) -> tuple[Tensor, Tensor]:
        """The users' and the items' rows of anything laid out as the table is."""
        return X[: self.m], X[self.m :]

    def span(self, sides: slice) -> slice:
        """The table's rows for those sides."""
        return slice(self.m if sides.start else 0, self.m if sides.stop == 1 else None)

    def pin(self, parts: Tensor, sides: slice, value: float) -> None:
        """Set the constant columns in `parts`, which holds the rows of each of `sides`."""
        if self.biased:
            for part, column in zip(parts, _CONSTANT_COLUMNS[sides], strict=True):
                part[:, column] = value

    def step(self, sides: slice, G: Tensor, lr: float) -> None:
        """Let the optimizer move every row of those sides. G is laid out as the table is."""
        rows = self.span(sides)
        x, *state = (array[rows] for array in (self.X, *self.state))
        olds = x, *state
        news = [  # an argument that comes back as other state is copied before it is overwritten
            new + 0 if any(new is old for old in olds[:n]) else new
            for n, new in enumerate(self.optimizer(x, G[rows], lr, state))
        ]
        for old, new in zip(olds, news, strict=True):
            old[...] = new
        if self.biased:
            self.pin(self.halves(self.X)[sides], sides, 1)

    def step_rows(self, sides: slice, rows: Tensor, V: Tensor, G: Tensor, lr: float) -> None:
        """Let the optimizer move V = X[rows]. A repeated row needs the same G each time."""
        new = self.optimizer(V, G, lr, [self.arrays.take(array, rows) for array in self.state])
        self.pin(new[0], sides, 1)
        for array, values in zip((self.X, *self.state), new, strict=True):
            self.arrays.put(array, rows, values)

    def factors(self, X: Tensor | None = None) -> Factors:
        """The table, or a gradient laid out like it, as NumPy arrays in the factors' structure."""
        P, Q = self.halves(self.arrays.numpy(self.X if X is None else X))
        parts = (P[:, 1:-1], Q[:, 1:-1], P[:, 0], Q[:, -1]) if self.biased else (P, Q)
        return tuple([part.copy() for part in parts])
