"""The three products of a dense R's gradient, fused, as a template like `passes`.

R is cut into square panels. A panel's errors are computed, masked and used while they are in the
cache, and no product first copies its operands, as one by BLAS does.

Each product is made of square tiles, one cache line wide. At R's edges a tile may overhang. It
then reads, or adds zeros to, the rows after a matrix, so each must have SIDE more rows in memory.
"""

from typing import NamedTuple

from ...aliases import Array
from .kernels import Row
from .lines import PER_LINE, REAL, WIDTH, row_of
from .simd import add_tile, pointer, prefetch_shared

SIDE = 48  # Of a panel. It is a multiple of PER_LINE.
WEIGHTED = False


class DenseRows(NamedTuple):
    """Some rows of R, of its mask as bytes, and of its weights, which are empty unless WEIGHTED."""

    R: Array
    M: Array
    weights: Array
    mean: float


def pull(
    cells: DenseRows,
    k: int,
    factors: tuple[Array, Array],
    toward: tuple[Array, Array],
    sums: tuple[Array, Array],
    wanted: tuple[bool, bool],
    E: Array,
) -> None:
    """Add EV to the users' sums and EᵀU to the items', where those are `wanted`.

    `factors` is P, of which k columns count, and the transposes of each SIDE rows of Q. `E` is room
    for one panel's errors.
    """
    (P, strips), (U, V), (on_users, on_items) = factors, toward, sums
    for_users, for_items = wanted
    m, n = cells.R.shape
    for top in range(0, m, SIDE):
        tall = min(SIDE, m - top)
        for left in range(0, n, SIDE):
            wide = min(SIDE, n - left)
            _clear(pointer(E, 0), 0, SIDE * SIDE)
            for i in range(0, tall, PER_LINE):
                for j in range(0, wide, PER_LINE):
                    _fetch(cells, top + i, left + j)
                    p, q = row_of(P, top + i), pointer(strips, left * WIDTH + j)
                    add_tile(pointer(E, i * SIDE + j), 1, p, q, k, (SIDE, WIDTH, 1, SIDE))

            for i in range(tall):
                _into_errors(pointer(E, i * SIDE), cells, (top + i) * n + left, wide)
                _clear(pointer(E, i * SIDE), wide, SIDE)
            _clear(pointer(E, 0), tall * SIDE, SIDE * SIDE)

            if for_users:
                _add_product(row_of(on_users, top), E, (SIDE, 1), tall, wide, row_of(V, left))
            if for_items:
                _add_product(row_of(on_items, left), E, (1, SIDE), wide, tall, row_of(U, top))


def _into_errors(row: Row, cells: DenseRows, first: int, count: int) -> None:
    """Turn the products for so many cells into their weighted errors, with 0 at missing cells."""
    R, M, weights = pointer(cells.R, first), pointer(cells.M, first), pointer(cells.weights, first)
    for j in range(count):
        e = REAL(R[j] - cells.mean) - row[j]
        if WEIGHTED:
            e *= REAL(weights[j])
        row[j] = e if M[j] else REAL(0)


def _add_product(C: Row, A: Array, steps: tuple[int, int], rows: int, count: int, B: Row) -> None:
    """C += AB. A has so many rows and `count` columns, and `steps` lead to the next of each."""
    down, along = steps
    for i in range(0, rows, PER_LINE):
        for f in range(0, WIDTH, PER_LINE):
            c, a, b = pointer(C, i * WIDTH + f), pointer(A, i * down), pointer(B, f)
            add_tile(c, 1, a, b, count, (WIDTH, down, along, WIDTH))


def _clear(numbers: Row, start: int, stop: int) -> None:
    for f in range(start, stop):
        numbers[f] = 0


def _fetch(cells: DenseRows, top: int, left: int) -> None:
    """Ask memory for a tile's cells, which are needed once the whole panel has its products."""
    for i in range(top, top + PER_LINE):
        cell = i * cells.R.shape[1] + left
        prefetch_shared(pointer(cells.R, cell))
        prefetch_shared(pointer(cells.M, cell))
