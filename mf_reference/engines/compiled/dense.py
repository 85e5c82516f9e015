"""The data term over a dense R, by the compiled loops of `passes` or of `panels`."""

from collections.abc import Iterator

import numpy as np

from ...aliases import Array
from ..vectorised.dense import DenseErrors
from ..vectorised.sparse import Listed
from ..vectorised.table import ITEMS, USERS
from . import panels, sorting
from .build import for_rows_like, specialised
from .errors import pull_of
from .layout import aligned, zero_lines
from .panels import SIDE, DenseRows

MOST_OBSERVED = 1 / 3
"""Above this share of the cells, matrix products over all of them beat a loop over those."""


class CompiledDenseErrors(DenseErrors):
    """A loop over the observed cells if they are few, and else fused products over all cells."""

    def pull(self, P: Array, Q: Array, sides: slice, U: Array, V: Array) -> Array:
        if self.size() < MOST_OBSERVED * self.M.size:
            return pull_of(self._observed(), self.mean, P, Q, U, V)
        (m, k), n = P.shape, len(Q)
        X = _stacked(P, Q, k)
        toward = X if U is P and V is Q else _stacked(U, V, k)
        G = zero_lines(len(X), k, X.dtype)
        E, strips = aligned(SIDE * SIDE, X.dtype), _in_strips(X[m:], n)
        kernel = for_rows_like(X, panels, WEIGHTED=self.W is not None).pull
        wanted = sides != ITEMS, sides != USERS
        for top, cells in self._blocks_of_cells(SIDE):
            factors, sums = (X[top:], strips), (G[top:], G[m:])
            kernel(cells, k, factors, (toward[top:], toward[m:]), sums, wanted, E)
        return G[: m + n, : U.shape[1]]

    def _observed(self) -> Iterator[Listed]:
        """The observed cells, for one block of rows after another."""
        for top, (R, M, W, _) in self._blocks_of_cells(1):
            users, items = np.empty((2, M.size), np.int32)
            values = np.empty(M.size)
            count = specialised(sorting).observed(M, R, top, users, items, values)
            weights = None if self.W is None else W[M.view(bool)]
            yield Listed(users[:count], items[:count], values[:count], weights)

    def _blocks_of_cells(self, unit: int) -> Iterator[tuple[int, DenseRows]]:
        """Each block's first row, which is a multiple of `unit`, and its cells in float64."""
        m, n = self.M.shape
        height = unit * (2 * self.arrays.block // (unit * n + 1) + 1)
        for top in range(0, m, height):
            rows = slice(top, top + height)
            R, M = np.ascontiguousarray(self.R[rows], float), np.ascontiguousarray(self.M[rows])
            W = R[:0] if self.W is None else np.ascontiguousarray(self.W[rows], float)
            yield top, DenseRows(R, M.view(np.uint8), W, self.mean)


def _stacked(P: Array, Q: Array, width: int) -> Array:
    """P on Q, in whole cache lines, above the spare rows that `panels` needs."""
    X = zero_lines(len(P) + len(Q) + SIDE, width, P.dtype)
    np.concatenate((P, Q), out=X[:-SIDE, : P.shape[1]])
    return X


def _in_strips(Q: Array, n: int) -> Array:
    """The transposes of each SIDE of Q's first n rows. The last takes in some spare rows."""
    count, width = -(-n // SIDE), Q.shape[1]
    blocks = Q[: count * SIDE].reshape(count, SIDE, width)
    strips = aligned(blocks.size, Q.dtype).reshape(count, width, SIDE)
    strips[...] = blocks.transpose(0, 2, 1)
    return strips
