"""Mistakes in the weight and the sign of the data term and of the penalty."""

from collections.abc import Callable, Hashable, Iterator
from functools import partial
from itertools import product

import numpy as np

from ...aliases import Array
from ...objective import SCALES
from ..case import Case
from ..model.cells import Batch, Cells
from ..model.descent import SHRINKS
from ..model.links import Errors
from ..model.method import ITEMS, USERS, side_of
from ..model.simulation import Simulation
from ..model.terms import COUNTINGS, DIVISORS, gain
from ..task import Task
from .mistake import Mistake, fault, variant

LOSSES = {"half": "½Σe²", "sum": "Σe²", "mean": "Σe²/N", "half_mean": "Σe²/2N"}
PULLS = {"half": "e·q", "sum": "2e·q", "mean": "2e·q/N", "half_mean": "e·q/N"}
_BY_SIDE = ("rows", "partners", "count", "rows*k")  # then P and Q are no longer divided alike


def is_penalised(task: Task) -> Callable[[Case], bool]:
    """Whether a case can have a penalty. One that the code has built in is on every case."""
    return lambda case: case.l2 != 0 or "l2" not in task.takes


def _told_apart(divisor: str | None, case: Case) -> Hashable:
    """On a single cell, every divisor but the weights is 1 or k."""
    m, n, _, N = case.sizes
    if m == n == N == 1 and divisor != "weights":
        return "data term", str(divisor).endswith("k")
    return True


def data_scales(task: Task) -> Iterator[Mistake]:
    scale = task.method.scale
    fix = f"Use {LOSSES[scale]}, whose pull on p is {PULLS[scale]}."
    plain = {name: None for name in ("data_factor", "data_per", "loss") if name in task.keywords}
    for other in SCALES:
        computes = f"The data term is {LOSSES[other]}, whose pull on p is {PULLS[other]}."
        rarity = 3 if task.oracle.solves and other == "sum" else 1  # λ/2 is the likelier story
        yield variant("data-scale", computes, fix, {"scale": other} | plain, rarity=rarity)
    if task.oracle.solves:  # only the ratio of the two terms shows, so λ takes the blame
        return
    half = {} if scale == "half" else {"scale": "half"}
    for name in (None, *DIVISORS):
        over = f"/{DIVISORS[name].text}" if name else ""
        computes = f"The data term is {{0}}·½Σe²{over}, whose pull on p is {{0}}·e·q{over}."
        per = {"data_per": name} if name else {}
        values = partial(lambda per, c: half | {"data_factor": c} | per, per)
        # Steps that are scaled for each side still descend one loss, but such gradients are wrong.
        make = variant if task.oracle.steps or name not in _BY_SIDE else fault
        if name != "count" or task.oracle.differentiates:
            details = {"slot": "scale", "start": (1,), "shows": partial(_told_apart, name)}
            yield make(
                "data-scale",
                computes,
                fix,
                values,
                rarity=2 if name in (None, "m*n") else 3,
                **details,
            )


def penalty_scales(task: Task) -> Iterator[Mistake]:
    fix = "The penalty is (λ/2)‖p‖², whose gradient is λp."
    if "l2" not in task.takes:
        computes = "It has a penalty of its own, with λ = {0}."
        own = partial(variant, "penalty-scale", computes, fix, lambda c: {"l2": c}, is_implied=True)
        yield own(start=(task.method.l2 or 0.05,), rarity=1)
        yield own(start=(1e-5,))  # a weight decay, which an adaptive step can enlarge
    sound = partial(variant, "penalty-scale", slot="l2_factor", shows=is_penalised(task))
    absent = {"anything": (0, 0, 0, 0), "Q": (1, 0, 1, 1), "P": (0, 1, 1, 1)}
    absent |= {"P or Q": (0, 0, 1, 1)} if task.biased else {}
    if task.method.l2 != 0:
        for text, factors in absent.items():
            computes = f"There is no penalty on {text}: λ = 0 there."
            advice, fields = f"Penalise every part. {fix}", {"l2_factor": factors}
            yield fault("penalty-scale", computes, advice, fields, shows=is_penalised(task))
    computes = "The penalty is {0}·(λ/2)‖p‖², whose gradient is {0}·λp."
    if "l2" in task.takes:
        advice = f"{fix} To keep your convention, hand your code l2 / {{0}}."
        # Most code has λ‖p‖², and under an adaptive step a fit often misses that 2.
        yield sound(computes.format(2), advice.format(2), {"l2_factor": 2}, rarity=1)
        yield sound(computes, advice, lambda c: {"l2_factor": c}, start=(1,), rarity=1)
    if task.biased:
        computes += " The biases have none."
        if "l2" in task.takes:
            yield sound(computes.format(2), fix, {"l2_factor": (2, 2, 0, 0)}, rarity=1)
        yield sound(computes, fix, lambda c: {"l2_factor": (c, c, 0, 0)}, start=(1,), rarity=1)
    if task.biased and task.draws_start:
        computes = "The biases have a penalty of their own, with λ = {0}."
        own_l2 = partial(variant, "penalty-scale", computes, "Give them l2 too.")
        usual = 5.0 if task.oracle.solves else 0.1
        yield own_l2(lambda c: {"bias_l2": c}, start=(usual,), rarity=1)
    for name, divisor in DIVISORS.items():
        computes, rarity = f"The penalty is divided by {divisor.text}.", 1 if name == "N" else 2
        computes += " For a bias, k is 1." if task.biased and name.endswith("k") else ""
        yield sound(computes, fix, {"l2_per": name}, slot="l2_per", rarity=rarity)
    computes = "The penalty's gradient is {0}·λp for P and {1}·λq for Q."
    yield sound(
        computes,
        fix,
        lambda p, q: {"l2_factor": (p, q, p, q)[: 2 + 2 * task.biased]},
        start=(1, 1),
        rarity=3,
    )
    if task.biased:
        computes = "The penalty's gradient is {0}·λp for the factors and {1}·λb for the biases."
        yield sound(computes, fix, lambda f, b: {"l2_factor": (f, f, b, b)}, start=(2, 0.5))
        computes = (
            "λ is multiplied by {0} for P, {1} for Q, {2} for user_bias and {3} for item_bias."
        )
        yield sound(computes, fix, lambda *each: {"l2_factor": each}, start=(1,) * 4, rarity=3)


def penalty_counts(task: Task) -> Iterator[Mistake]:
    def text(name: str) -> str:
        return COUNTINGS[str(task.oracle.modelled(task.method._replace(penalty=name)).penalty)].text

    fix, shows = f"Apply it {text(str(task.method.penalty))}.", is_penalised(task)
    names = (
        {"observation": 1, "row": 2, "batch": 1}
        if task.oracle.batches
        else {"row": 1, "observation": 1}
    )
    for name, rarity in (names | {"visited": 2, "weighted": 3}).items():
        when = " at each batch, as weight decay does" if name == "batch" else ""
        computes = f"The penalty λp is applied {text(name)}{when}."
        yield variant("penalty-count", computes, fix, {"penalty": name}, rarity=rarity, shows=shows)
    if task.oracle.solves and task.biased:
        for name in names:
            computes = f"The penalty on the biases is applied {text(name)}."
            keywords = {"bias_penalty": name}
            yield variant("penalty-count", computes, fix, keywords, rarity=1, shows=shows)
    if task.oracle.steps:
        for name in list(SHRINKS)[1:]:
            computes = f"The penalty is applied {SHRINKS[name]}."
            advice = "Take it within the step: η(e·q − λp)."
            yield variant(
                "penalty-count", computes, advice, {"shrink": name}, rarity=3, shows=shows
            )

    def one_side(
        side: int, run: Simulation, batch: Batch, part: int, visits: Array, _: object
    ) -> Array:
        name = "observation" if side_of(part) == side else "batch"
        return COUNTINGS[name].of(batch, side_of(part), visits)

    def whole(
        cells: bool, run: Simulation, batch: Batch, part: int, visits: Array, _: object
    ) -> Array:
        m, n = batch.case.ratings.shape
        return np.full(len(run.parts[part]), m * n if cells else batch.N)

    def last_user(run: Simulation, batch: Batch, part: int, visits: Array, _: object) -> Array:
        counts = batch.sums(USERS, visits)
        if side_of(part) == USERS:
            return counts
        return np.full(len(run.parts[part]), counts[batch.cells.users.max(initial=0)])

    if task.oracle.solves:
        computes = "Every item's penalty is multiplied by the last user's number of ratings."
        advice = "Count each item's own ratings. The users' loop has left its variable behind."
        yield fault("penalty-count", computes, advice, {"penalty": last_user}, shows=shows)
    for computes, rho in {
        "P's penalty is applied at each observation, but Q's once.": partial(one_side, USERS),
        "Q's penalty is applied at each observation, but P's once.": partial(one_side, ITEMS),
        "The whole penalty, of every row, is added at each observation.": partial(whole, False),
        "The whole penalty, of every row, is added at each of the m·n cells.": partial(whole, True),
    }.items():
        yield fault("penalty-count", computes, fix, {"penalty": rho}, rarity=3, shows=shows)


def signs(task: Task) -> Iterator[Mistake]:
    computes, fix = "The result is negated.", "Negate it. The error is e = r − r̂."
    if task.oracle.steps:
        computes, fix = "It steps uphill: p′ = p − η(e·q − λp).", "Step by +η(e·q − λp)."
    elif task.oracle.differentiates:
        computes = "It returns the descent direction e·q − λp."
        fix = "Negate it: the gradient is λp − e·q."
    if not task.oracle.solves:
        yield fault("sign", computes, fix, {"negated": True}, slot="sign")
    if task.oracle.has_loss:
        computes = "The data term has the wrong sign, as with e = r̂ − r. The penalty's is right."
        fix = "With e = r − r̂, the gradient is λp − e·q."
        yield fault("sign", computes, fix, {"data_sign": -1}, slot="sign")


def penalty_faults(task: Task) -> Iterator[Mistake]:
    wrong = partial(fault, shows=is_penalised(task))

    def root(
        axis: int | None, part: int, parts: dict[int, Array], rho: Array, _: Cells
    ) -> list[Array]:
        x = parts[part]
        squares = x**2 * (rho if axis is None else 1)
        norms = np.sqrt(squares.sum(axis, keepdims=True)).clip(1e-300)
        return [rho * x * x / norms / 2, rho * x / norms / 2]

    def summed(part: int, parts: dict[int, Array], rho: Array, _: Cells) -> list[Array]:
        slope = rho * parts[part].sum(axis=1, keepdims=True) * np.ones(parts[part].shape)
        return [slope * parts[part] / 2, slope]

    if not task.oracle.solves:
        computes = "The penalty is on (Σp)², the square of a row's sum, as in (P.T @ P).sum()."
        yield wrong("squared-sum", computes, "Use (P**2).sum().", {"norm": summed}, rarity=3)
        for norm, axis in {"‖P‖": None, "Σ‖p‖": 1}.items():
            computes = f"The penalty is on {norm}, a norm that is not squared."
            yield wrong(
                "penalty-unsquared",
                computes,
                "Use (P**2).sum().",
                {"norm": partial(root, axis)},
                breaks=_has_zero_row,
            )
    computes = "The penalty is −(λ/2)‖p‖², which pushes p away from 0."
    yield wrong("penalty-sign", computes, "Flip it: the step is η(e·q − λp).", {"penalty_sign": -1})
    if task.oracle.steps:
        computes = "After its step a row is multiplied by 1 + ηλ, which pushes it away from 0."
        fields = {"penalty_sign": -1, "shrink": "after the step"}
        yield wrong("penalty-sign", computes, "Multiply by 1 − ηλ.", fields)
        computes, fix = "p′ = p + η·e·q − λp.", "Put the penalty under the rate: η(e·q − λp)."
        yield wrong("penalty-outside-lr", computes, fix, {"outside_lr": True})
        computes = (
            "λ multiplies the data term's gradient, and there is no penalty: p′ = p + ηλ·e·q."
        )
        fields = {"l2_factor": (0, 0, 0, 0), "l2_on_data": True}
        yield fault("penalty-scale", computes, "Step by η(e·q − λp).", fields)

    def under_error(
        scaled: bool,
        shared: bool,
        run: Simulation,
        batch: Batch,
        part: int,
        visits: Array,
        errors: Errors,
    ) -> Array:
        side = side_of(part)
        rho = batch.sums(side, visits * errors.on_factors)
        rho = rho * np.ravel(gain(run, batch, side)) if scaled else rho
        return rho / batch.epoch.counts[side].clip(1) if shared else rho

    computes, fix = "The step is η·e(q − λp).", "Move the bracket: η(e·q − λp)."
    if task.oracle.differentiates:
        for scaled, shared in product((False, True), repeat=2):
            fields = {"penalty": partial(under_error, scaled, shared)}
            yield wrong("penalty-times-error", computes, fix, fields, rarity=2 + shared)


def _has_zero_row(case: Case) -> bool:
    return not all(part.all() for part in case.factors)
