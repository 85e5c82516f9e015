"""Matrices as `passes` and `regressions` see them, and the Cholesky solver. It is a template too.

Every matrix has rows of WIDTH numbers, padded with zeros to whole cache lines of PER_LINE. Of a
symmetric one, only the square tiles on and above the diagonal are kept up.
"""

import numpy as np

from ...aliases import Array
from .kernels import Row
from .simd import add_scaled, add_tile, dot, pointer, prefetch_shared

REAL: type = float
WIDTH = PER_LINE = 0
AHEAD = 8  # How many observations early a row is asked for.


def row_of(X: Array, index: int) -> Row:
    return pointer(X, index * WIDTH)


def fetch(X: Array, index: int) -> None:
    """Ask memory for a row that is needed soon."""
    for f in range(0, WIDTH, PER_LINE):
        prefetch_shared(_at(X, index, f))


def clear_row(row: Row) -> None:
    for f in range(WIDTH):
        row[f] = 0


def clear(X: Array, height: int, width: int) -> None:
    """X[:height, :width] = 0, to the end of a line."""
    for i in range(height):
        for left in range(0, width, PER_LINE):
            line = _at(X, i, left)
            for f in range(PER_LINE):
                line[f] = 0


def add_gram(A: Array, Y: Array, count: int, size: int) -> None:
    """A += YᵀY, for the first `count` rows and `size` columns of Y."""
    for top in range(0, size, PER_LINE):
        _add_band(A, 1, Y, count, top, size)


def factorise(A: Array, size: int) -> None:
    """Overwrite A with the upper triangular U for which A = UᵀU. If there is none, with NaN."""
    for top in range(0, size, PER_LINE):
        _add_band(A, -1, A, top, top, size)  # This takes away what the rows above account for.
        bottom = min(top + PER_LINE, size)
        for i in range(top, bottom):
            scale = REAL(1) / np.sqrt(A[i, i])
            for left in range(top, size, PER_LINE):
                line = _at(A, i, left)
                for f in range(PER_LINE):
                    line[f] *= scale
                for below in range(i + 1, bottom):
                    add_scaled(_at(A, below, left), -A[i, below], line, PER_LINE)


def solve(U: Array, size: int, b: Row, x: Row) -> None:
    """The x for which UᵀUx = b. It uses up b."""
    clear_row(x)
    for i in range(size):
        x[i] = b[i] / U[i, i]
        for left in range(i - i % PER_LINE, size, PER_LINE):
            add_scaled(pointer(b, left), -x[i], _at(U, i, left), PER_LINE)
    for i in range(size - 1, -1, -1):
        rest, row, next_line = x[i], _at(U, i, 0), i - i % PER_LINE + PER_LINE
        for left in range(next_line, size, PER_LINE):
            rest -= dot(pointer(row, left), pointer(x, left), PER_LINE)
        for f in range(min(next_line, size) - 1, i, -1):
            rest -= row[f] * x[f]
        x[i] = rest / row[i]


def _add_band(A: Array, sign: int, Y: Array, count: int, top: int, size: int) -> None:
    """A += sign·YᵀY, in the one row of tiles that starts at A[top, top]."""
    steps = WIDTH, 1, WIDTH, WIDTH  # The first factor is read transposed.
    for left in range(top, size, PER_LINE):
        add_tile(_at(A, top, left), sign, _at(Y, 0, top), _at(Y, 0, left), count, steps)


def _at(X: Array, row: int, column: int) -> Row:
    return pointer(X, row * WIDTH + column)
