"""Alternating least squares: each row's system Ax = b, and the ways in which code solves it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...aliases import Array
from .method import ITEM_BIAS, USER_BIAS, P, Q, other, side_of
from .simulation import Simulation
from .terms import gain, strength

UNKNOWNS = {
    "users": (P, USER_BIAS),
    "items": (Q, ITEM_BIAS),
    "P": (P,),
    "Q": (Q,),
    "user_bias": (USER_BIAS,),
    "item_bias": (ITEM_BIAS,),
}
"""What each entry of `sides` solves for."""


def _conjugate_gradients(A: Array, b: Array, x: Array, steps: int) -> Array:
    rest = direction = b - A @ x
    for _ in range(min(steps, len(x))):
        bent, size = A @ direction, rest @ rest
        if size <= 1e-30 * (b @ b + x @ x):
            break
        length = size / (direction @ bent)
        x, rest = x + length * direction, rest - length * bent
        direction = rest + (rest @ rest) / size * direction
    return x


def _coordinates(A: Array, b: Array, x: Array, steps: int) -> Array:
    x = x.copy()
    for f in [*range(len(x))] * steps:
        x[f] += (b[f] - A[f] @ x) / A[f, f]
    return x


def _multiplicative(A: Array, b: Array, x: Array, steps: int) -> Array:
    for _ in range(steps):
        x = x * b / (A @ x)
    return x


class Solver(NamedTuple):
    """From A, b, the old row and a number of steps to the new row."""

    text: str
    solve: Callable[[Array, Array, Array, int], Array]


SOLVERS = {
    "exact": Solver("exactly", lambda A, b, x, steps: np.linalg.solve(A, b)),
    "cg": Solver("by {0} step(s) of conjugate gradients from the old row", _conjugate_gradients),
    "coordinates": Solver("one factor at a time, in {0} round(s) from the old row", _coordinates),
    "multiplicative": Solver("by NMF's multiplicative update x·b/(Ax)", _multiplicative),
}


def sweep(run: Simulation) -> None:
    """Train a run's parts by solving for each of the method's `sides` in turn."""
    for turn in range(run.case.epochs * run.method.passes):
        before, sides = dict(run.parts), run.method.sides
        for name in [sides[turn % len(sides)]] if run.method.half_sweeps else sides:
            if unknown := [part for part in UNKNOWNS[name] if part in run.parts]:
                _solve(run, unknown, before if run.method.from_old else run.parts)


def _solve(run: Simulation, unknown: list[int], parts: dict[int, Array]) -> None:
    """Solve for these parts of one side, with all the others as in `parts`."""
    method, batch, side = run.method, run.first, side_of(unknown[0])
    cells, own, partners = batch.cells, batch.cells.rows(side), batch.cells.rows(other(side))
    slopes = {part: np.ones((len(own), 1)) for part in parts}  # ∂prediction/∂row
    slopes[(P, Q)[side]] = parts[(Q, P)[side]][partners]
    target = cells.values - run.mean
    for part in parts.keys() - {*unknown, (Q, P)[side]}:
        target = target - np.vecdot(slopes[part], parts[part][cells.rows(side_of(part))])
    if method.raw_targets and unknown[0] in (P, Q):
        target = cells.values + run.centre
    Y, old = (np.hstack([table[part] for part in unknown]) for table in (slopes, parts))
    weights = cells.weights * gain(run, batch, side)
    ridges = np.hstack(
        [np.multiply(*strength(run, batch, part, None)) + 0 * parts[part] for part in unknown]
    )
    new = old.copy() if method.skips_unrated else np.zeros(old.shape)
    A_before = b_before = 0.0
    for row in np.unique(own) if method.solver == "exact" else range(len(old)):
        at = own == row
        gram = A_before + (Y[at].T * (weights * cells.predicted)[at]) @ Y[at]
        A, b = gram + np.diag(ridges[row]), b_before + Y[at].T @ (weights * target)[at]
        A_before, b_before = gram * method.carried[0], b * method.carried[1]
        if run.noise:
            size = np.abs(Y[at]).T @ np.abs(weights * (np.abs(cells.values) + np.abs(target)))[at]
            b = run.noise.on_sum(b, size + np.abs(A) @ np.abs(old[row]), at.sum() + len(b))
            A = run.noise.on_sum(A, np.sqrt(np.outer(A.diagonal(), A.diagonal())), at.sum())
        new[row] = SOLVERS[method.solver].solve(A, b, old[row], method.solver_steps)
    ends = np.cumsum([parts[part].shape[1] for part in unknown])
    for part, x in zip(unknown, np.split(new, ends[:-1], axis=1), strict=True):
        run.parts[part] = x.clip(0) if method.nonnegative and part in (P, Q) else x
