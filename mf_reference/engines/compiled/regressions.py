"""Each row's ridge regression on its partners, as a template like `kernels`.

A row's best x minimises ‖r − Yx‖² + Σ ridge·x², as in `vectorised.als`. A kernel solves for the
rows `first`, `first + every` and so on. No row depends on another, so threads may share them out.
"""

from typing import NamedTuple

import numpy as np

from ...aliases import Array
from .kernels import Row
from .lines import AHEAD, REAL, WIDTH, add_gram, clear, clear_row, factorise, fetch, row_of, solve
from .simd import add_scaled, copy, dot

EPS = 0.0  # REAL's machine epsilon.
WEIGHTED = False
CHUNK = 32  # How many partners are added to the normal equations at a time.


class SideOfSweep(NamedTuple):
    """One side's regressions. Row i has the observations from starts[i] to starts[i + 1]."""

    k: int
    starts: Array
    partners: Array
    values: Array
    weights: Array
    """Empty unless WEIGHTED."""
    factors: Array
    """Those of the other side."""
    offsets: Array
    """For each row of the other side, what its ratings are reduced by: the mean and its bias."""
    ridges: Array
    """For each row, one column, or one for each unknown."""
    X: Array
    """The unknowns."""


def exactly(side: SideOfSweep, first: int, every: int, room: Array) -> bool:
    """Solve by the normal equations. It stops and returns False at a row that it cannot trust.

    `room` has 2 + 2·WIDTH + CHUNK rows.
    """
    b, z, A, Y = row_of(room, 0), row_of(room, 1), room[2 : 2 + WIDTH], room[2 + WIDTH :]
    for row in range(first, len(side.X), every):
        x, count = row_of(side.X, row), side.starts[row + 1] - side.starts[row]
        clear_row(x)
        if count == 0:
            continue
        # With fewer equations than unknowns, the dual system is the smaller one.
        is_dual = count < side.k and side.ridges.shape[1] == 1
        size = count if is_dual else side.k
        clear(A, size, size)
        clear_row(b)
        if is_dual:
            _dual_equations(side, row, A, b)
        else:
            _normal_equations(side, row, A, b, Y)

        # The smallest eigenvalue must not be too far below the diagonal. It is at least the ridge.
        needed, is_safe = 0.0, True
        for f in range(size):
            A[f, f] += _ridge(side, row, f)
            needed = max(needed, np.sqrt(EPS) * A[f, f])
            is_safe &= _ridge(side, row, f) > np.sqrt(EPS) * A[f, f]
        factorise(A, size)
        solve(A, size, b, z if is_dual else x)
        if is_dual:
            _from_dual(side, row, z, x)
        if not is_safe and not _is_well_conditioned(A, size, needed, b, z):
            return False
    return True


def by_conjugate_gradients(
    side: SideOfSweep, first: int, every: int, room: Array, steps: int
) -> None:
    """Improve each row by so many steps, as `vectorised.conjugate` does. `room` has 3 rows."""
    gradient, direction, bent = row_of(room, 0), row_of(room, 1), row_of(room, 2)
    for row in range(first, len(side.X), every):
        x = row_of(side.X, row)
        if side.starts[row] == side.starts[row + 1]:
            clear_row(x)
            continue
        _gradient(side, row, x, gradient, True)
        clear_row(direction)
        add_scaled(direction, -1, gradient, WIDTH)
        size = dot(gradient, gradient, WIDTH)
        rounding = size * (100 * EPS) ** 2  # Steps beyond this would follow noise.
        for _ in range(steps):
            _gradient(side, row, direction, bent, False)
            curvature = dot(direction, bent, WIDTH)
            if size <= rounding or curvature <= 0:
                break
            add_scaled(x, size / curvature, direction, WIDTH)
            add_scaled(gradient, size / curvature, bent, WIDTH)
            earlier, size = size, dot(gradient, gradient, WIDTH)
            for f in range(WIDTH):
                direction[f] = size / earlier * direction[f] - gradient[f]


def _gradient(side: SideOfSweep, row: int, x: Row, out: Row, with_ratings: bool) -> None:
    """Yᵀ(Yx − r) + ridge·x, or the same for r = 0."""
    for f in range(side.k):
        out[f] = _ridge(side, row, f) * x[f]
    at, total = copy(x, WIDTH), copy(out, WIDTH)  # Such copies can stay in registers.
    for t in range(side.starts[row], side.starts[row + 1]):
        y = row_of(side.factors, side.partners[t])
        excess = dot(y, at, WIDTH)
        if with_ratings:
            _fetch_partner(side, t)
            excess -= _target(side, t)
        add_scaled(total, side.weights[t] * excess if WEIGHTED else excess, y, WIDTH)
    for f in range(side.k):
        out[f] = total[f]


def _normal_equations(side: SideOfSweep, row: int, A: Array, b: Row, Y: Array) -> None:
    """Add YᵀY to A and Yᵀr to b."""
    stop = side.starts[row + 1]
    for start in range(side.starts[row], stop, CHUNK):
        count = min(CHUNK, stop - start)
        clear(Y, count, WIDTH)
        for n in range(count):
            t = start + n
            _fetch_partner(side, t)
            add_scaled(row_of(Y, n), _root(side, t), row_of(side.factors, side.partners[t]), WIDTH)
            add_scaled(b, _root(side, t) * _target(side, t), row_of(Y, n), WIDTH)
        add_gram(A, Y, count, side.k)


def _dual_equations(side: SideOfSweep, row: int, A: Array, b: Row) -> None:
    """Put YYᵀ in A, and r in b."""
    start = side.starts[row]
    for t in range(start, side.starts[row + 1]):
        _fetch_partner(side, t)
        root, y = _root(side, t), row_of(side.factors, side.partners[t])
        for s in range(start, t + 1):
            product = dot(y, row_of(side.factors, side.partners[s]), WIDTH)
            row_of(A, s - start)[t - start] = root * _root(side, s) * product
        b[t - start] = root * _target(side, t)


def _from_dual(side: SideOfSweep, row: int, z: Row, x: Row) -> None:
    """Add Yᵀz to x."""
    start = side.starts[row]
    for t in range(start, side.starts[row + 1]):
        y = row_of(side.factors, side.partners[t])
        add_scaled(x, _root(side, t) * z[t - start], y, WIDTH)


def _is_well_conditioned(U: Array, size: int, needed: float, b: Row, z: Row) -> bool:
    """Solving for an arbitrary vector stretches it by about 1 over the smallest eigenvalue."""
    for f in range(size):
        b[f] = np.sin((f + 1.0) ** 2)
    solve(U, size, b, z)
    is_small = True
    for f in range(size):
        is_small &= abs(z[f]) * needed < 1
    return is_small


def _ridge(side: SideOfSweep, row: int, f: int) -> float:
    return side.ridges[row, min(f, side.ridges.shape[1] - 1)]


def _target(side: SideOfSweep, t: int) -> float:
    return side.values[t] - side.offsets[side.partners[t]]


def _root(side: SideOfSweep, t: int) -> float:
    return np.sqrt(side.weights[t]) if WEIGHTED else REAL(1)


def _fetch_partner(side: SideOfSweep, t: int) -> None:
    fetch(side.factors, side.partners[min(t + AHEAD, len(side.partners) - 1)])
