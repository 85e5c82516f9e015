"""The errors of a batch, and the two terms of each part's gradient."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...aliases import Array
from .cells import Batch, Cells
from .links import MODELS, TOTALS, Errors
from .method import ITEM_BIAS, MEAN, USER_BIAS, P, Q, other, side_of
from .simulation import Simulation

Amount = Array | float
"""One number, or one for each row."""


class Divisor(NamedTuple):
    """What a term may be divided by."""

    text: str
    of: Callable[[Batch, int], Amount]


DIVISORS = {
    "N": Divisor("N", lambda batch, side: batch.N),
    "epoch": Divisor("(the epoch's number of observations)", lambda batch, side: batch.epoch.N),
    "rows": Divisor("(m for P, n for Q)", lambda batch, side: batch.case.sizes[side]),
    "partners": Divisor("(n for P, m for Q)", lambda batch, side: batch.case.sizes[other(side)]),
    "m": Divisor("m", lambda batch, side: batch.case.sizes.m),
    "n": Divisor("n", lambda batch, side: batch.case.sizes.n),
    "m*n": Divisor("(m·n)", lambda batch, side: batch.case.sizes.m * batch.case.sizes.n),
    "k": Divisor("k", lambda batch, side: batch.case.sizes.k),
    "N*k": Divisor("(N·k)", lambda batch, side: batch.N * batch.case.sizes.k),
    "rows*k": Divisor(
        "(m·k for P, n·k for Q)", lambda batch, side: batch.case.sizes[side] * batch.case.sizes.k
    ),
    "weights": Divisor("Σw", lambda batch, side: batch.cells.weights.sum() or 1),
    "count": Divisor(
        "(the row's number of observations)",
        lambda batch, side: batch.counts[side].clip(1)[:, None],
    ),
}


class Counting(NamedTuple):
    """How often a step counts each row's penalty, given how often it visits each cell."""

    text: str
    of: Callable[[Batch, int, Array], Array]


COUNTINGS = {
    "batch": Counting(
        "on every row once", lambda batch, side, visits: np.ones(batch.case.sizes[side])
    ),
    "observation": Counting(
        "at each of a row's observations", lambda batch, side, visits: batch.sums(side, visits)
    ),
    "row": Counting(
        "at each visit, divided by the row's number of observations",
        lambda batch, side, visits: batch.sums(side, visits) / batch.epoch.counts[side].clip(1),
    ),
    "visited": Counting(
        "once on each row that has an observation in the step",
        lambda batch, side, visits: np.sign(batch.sums(side, visits)),
    ),
    "weighted": Counting(
        "at each observation, times its weight",
        lambda batch, side, visits: batch.sums(side, visits * batch.cells.weights),
    ),
    "decoupled": Counting(
        "as the optimizer's weight decay, outside the gradient",
        lambda batch, side, visits: np.zeros(batch.case.sizes[side]),
    ),
}


def errors_of(run: Simulation, batch: Batch, width: int | None = None) -> Errors:
    """The errors of the batch's cells, from the first `width` factors or from all."""
    method, cells = run.method, batch.cells
    parts = run.before_the_pass if method.stale_errors else run.parts
    if method.tail and "dot" in method.tail.terms:
        width = method.tail.kept(run.case.sizes.k)
    p, q = parts[P][cells.users, :width], parts[Q][cells.items, :width]
    if method.dropout:
        p = p * run.kept(cells)[:, :width]
    dot = np.vecdot(p, q)
    offset: Amount = run.mean + (parts[MEAN][0, 0] if MEAN in parts else 0.0)
    if run.biased and method.biases == "added":
        offset = offset + (method.offsets or own_biases)(parts, cells)
    if run.noise:
        size = np.abs(cells.values) + np.vecdot(np.abs(p), np.abs(q)) + abs(run.mean)
        size += 2 * abs(run.centre)  # the code still has it, in the rating and in the prediction
        size += own_biases({n: np.abs(x) for n, x in parts.items()}, cells) if run.biased else 0
        dot = run.noise.on_sum(dot, size + np.abs(offset), p.shape[1])
    scores = dot * cells.predicted, offset * cells.predicted
    if method.errors:  # it sees the prediction as the code forms it, with the mean
        centre = run.centre * cells.counted
        return method.errors(cells.values + centre, scores[0], scores[1] + centre, cells.weights)
    return MODELS[method.model].errors(cells.values, *scores, cells.weights, *method.model_settings)


def own_biases(parts: dict[int, Array], cells: Cells) -> Array:
    """What the biases add to each prediction."""
    return parts[USER_BIAS][cells.users, 0] + parts[ITEM_BIAS][cells.items, 0]


def gain(run: Simulation, batch: Batch, side: int, errors: Errors | None = None) -> Amount:
    """2s: the factor on the data term's gradient."""
    method = run.method
    factor = method.data_factor * method.data_sign * (2 if method.scale in ("sum", "mean") else 1)
    if method.scale in ("mean", "half_mean"):
        factor /= batch.N
    if method.l2_on_data:
        factor *= run.l2
    if method.loss != "squares" and errors:
        factor *= TOTALS[method.loss].of(errors, batch.N)[1]
    return factor / DIVISORS[method.data_per].of(batch, side) if method.data_per else factor


def data_gradient(run: Simulation, batch: Batch, part: int, errors: Errors, share: Amount) -> Array:
    """The data term's gradient for one part. Each cell's pull counts `share` times."""
    pull = share * (errors.on_factors if part in (P, Q) else errors.on_biases)
    rows, amounts = (run.method.operands or pulls)(part, run.parts, batch.cells, pull)
    if run.method.dropout and part in (P, Q):
        amounts = amounts * run.kept(batch.cells)
    G = np.zeros(run.parts[part].shape)
    np.subtract.at(G, rows, amounts)
    if run.noise:
        size, terms = np.zeros(G.shape), np.bincount(rows, minlength=len(G))[:, None]
        np.add.at(size, rows, np.abs(amounts))
        G = np.where(terms, run.noise.on_sum(G, size, terms), 0.0)
    if part == MEAN and run.method.mean == "learnt on average":
        G /= batch.N
    return _cut(run, part, G * gain(run, batch, side_of(part), errors), "data")


def pulls(part: int, parts: dict[int, Array], cells: Cells, pull: Array) -> tuple[Array, Array]:
    """The row that each cell pulls on, and that pull."""
    if part == P:
        return cells.users, pull[:, None] * parts[Q][cells.items]
    if part == Q:
        return cells.items, pull[:, None] * parts[P][cells.users]
    return cells.rows(side_of(part)) * (part != MEAN), pull[:, None]


def strength(
    run: Simulation, batch: Batch, part: int, errors: Errors | None, share: Amount = 1.0
) -> tuple[Amount, Array]:
    """λ and ρ for one part: the penalty's weight, and how often each row's counts."""
    method, side = run.method, side_of(part)
    l2: Amount = run.l2 * run.factor_for(method.l2_factor, part)
    if method.bias_l2 is not None and part not in (P, Q):
        l2 = method.bias_l2
    l2 *= method.penalty_sign
    if part == MEAN:
        return l2, np.array([[float("penalty" in str(method.mean))]])
    if method.l2_per:
        l2 = l2 / DIVISORS[method.l2_per].of(batch, side)
        if method.l2_per.endswith("k") and part not in (P, Q):  # a bias has one column, and not k
            l2 = l2 * run.case.sizes.k
    visits = batch.cells.counted * share
    counting = method.penalty if part in (P, Q) else method.bias_penalty or method.penalty
    if isinstance(counting, str):
        rho = COUNTINGS[counting].of(batch, side, visits)
    else:
        rho = counting(run, batch, part, visits, errors)
    return l2 / run.lr if method.outside_lr else l2, rho[:, None]


def penalty(
    run: Simulation, batch: Batch, part: int, errors: Errors, share: Amount = 1.0
) -> tuple[Array, Array]:
    """The terms of one part's penalty, and their gradient."""
    l2, rho = strength(run, batch, part, errors, share)
    terms, slope = (run.method.norm or squared)(part, run.parts, rho, batch.cells)
    if run.noise:
        slope = np.where(rho, run.noise.on_sum(slope, np.abs(slope), np.abs(rho)), 0.0)
    return _cut(run, part, l2 * terms, "penalty"), _cut(run, part, l2 * slope, "penalty")


def squared(part: int, parts: dict[int, Array], rho: Array, cells: Cells) -> tuple[Array, Array]:
    """The terms of ½ρ‖x‖², and their gradient."""
    slope = rho * parts[part]
    return slope * parts[part] / 2, slope


def gradient(
    run: Simulation, batch: Batch, part: int, errors: Errors, only: Amount = 1.0
) -> tuple[Array, Amount]:
    """The data term's gradient and the penalty's, from the cells that `only` marks or from all."""
    pulled = penalised = only
    if run.method.landing and part != MEAN:
        side = side_of(part)
        pulled, penalised = (only * x for x in run.method.landing(side, batch.cells.rows(side)))
    data = data_gradient(run, batch, part, errors, pulled)
    slope = penalty(run, batch, part, errors, penalised)[1] if run.l2 or run.method.bias_l2 else 0.0
    return (-data, -slope) if run.method.negated else (data, slope)


def _cut(run: Simulation, part: int, x: Array, term: str) -> Array:
    """`x` without the rows or columns that a dropped tail leaves out of that term."""
    tail = run.method.tail
    if tail and term in tail.terms:
        kept = tail.kept(getattr(run.case.sizes, tail.axis))
        if tail.axis == "mn"[side_of(part)]:
            x[kept:] = 0
        elif tail.axis == "k" and part in (P, Q):
            x[:, kept:] = 0
    return x
