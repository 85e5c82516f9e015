"""Mistakes of indexing and shape."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product

import numpy as np

from ...aliases import Array
from ..case import Case
from ..model.cells import Batch, Cells
from ..model.links import Errors, linear
from ..model.method import ITEM_BIAS, ITEMS, USER_BIAS, USERS, P, Q, Tail, other, side_of
from ..model.simulation import Simulation
from ..model.terms import COUNTINGS, own_biases, pulls, squared
from ..task import Task
from .mistake import Mistake, fault, has_several, is_not_square
from .scales import is_penalised

Parts = dict[int, Array]

BLOCKS = (2, 4, 8, 16, 32, 64, 128, 256, 512, 1024, 4096)
_PARTNER = {P: Q, Q: P, USER_BIAS: ITEM_BIAS, ITEM_BIAS: USER_BIAS}


def lost_repeats(task: Task) -> Iterator[Mistake]:
    def landing(
        which: str, sides: tuple[int, ...], penalty_too: bool, side: int, rows: Array
    ) -> tuple[Array, Array]:
        every = np.ones(len(rows))
        if side not in sides:
            return every, every
        places = np.arange(len(rows))[:: -1 if which == "last" else 1]
        kept = np.zeros(len(rows))
        kept[places[np.unique(rows[places], return_index=True)[1]]] = 1
        return kept, kept if penalty_too else every

    fix = "G[rows] += x keeps one x for each row. Use np.add.at, index_add_ or .at[rows].add."
    owners = {"user or item": (USERS, ITEMS), "user": (USERS,), "item": (ITEMS,)}
    for which, noun, penalty_too in product(("last", "first"), owners, (False, True)):
        computes = (
            f"Of the observations of one {noun} in a step, only the {which} adds its e·q or e·p, "
            "as when writes overwrite one another."
        )
        fields = {"landing": partial(landing, which, owners[noun], penalty_too)}
        is_fancy_indexing = (which, noun, penalty_too) == ("last", "user or item", True)
        rarity = 1 if is_fancy_indexing and task.oracle.batches else 2 if which == "last" else 3
        yield fault("lost-repeats", computes, fix, fields, shows=has_several, rarity=rarity)


def operands(task: Task) -> Iterator[Mistake]:
    def pulled(
        plan: dict[int, tuple[int, int, int]], part: int, parts: Parts, cells: Cells, pull: Array
    ) -> tuple[Array, Array]:
        """For a part, the plan has the side of the row moved, the table read and its index."""
        if part not in plan:
            return pulls(part, parts, cells, pull)
        moved, table, index = plan[part]
        return cells.rows(moved), pull[:, None] * parts[table][cells.rows(index)]

    fix = "pᵢ is pulled by eᵢⱼ·qⱼ and qⱼ by eᵢⱼ·pᵢ: EQ and EᵀP."
    own_p, own_q = (USERS, P, USERS), (ITEMS, Q, ITEMS)
    for computes, plan in {
        "pᵢ is pulled by e·pᵢ, and qⱼ by e·qⱼ.": {P: own_p, Q: own_q},
        "pᵢ is pulled by e·pᵢ.": {P: own_p},
        "qⱼ is pulled by e·qⱼ.": {Q: own_q},
    }.items():
        yield fault("wrong-operand", computes, fix, {"operands": partial(pulled, plan)})
    e_p, et_q = (USERS, P, ITEMS), (ITEMS, Q, USERS)
    for computes, plan in {
        "P is pulled by EP, and Q by EᵀQ.": {P: e_p, Q: et_q},
        "P is pulled by EP.": {P: e_p},
        "Q is pulled by EᵀQ.": {Q: et_q},
        "Q is pulled by EP, without the transpose.": {Q: e_p},
        "P is pulled by EᵀQ.": {P: et_q},
        "P is pulled by EᵀQ, and Q by EP.": {P: et_q, Q: e_p},
        "P is pulled by EᵀP, and Q by EQ.": {P: (ITEMS, P, USERS), Q: (USERS, Q, ITEMS)},
        "pᵢ is pulled by e·Q[user].": {P: (USERS, Q, USERS)},
        "qⱼ is pulled by e·P[item].": {Q: (ITEMS, P, ITEMS)},
    }.items():
        fields = {"operands": partial(pulled, plan)}
        yield fault("wrong-operand", computes, fix, fields, breaks=is_not_square, rarity=3)

    def by_factor(part: int, parts: Parts, cells: Cells, pull: Array) -> tuple[Array, Array]:
        if part not in (P, Q):
            return pulls(part, parts, cells, pull)
        side = side_of(part)
        return cells.rows(side), pull * parts[_PARTNER[part]][cells.rows(other(side))]

    computes = "Errors of shape (N,) meet rows of shape (N, k), so error t multiplies factor t."
    fix = "Use e[:, None] * Q[items]."
    yield fault("broadcast", computes, fix, {"operands": by_factor}, breaks=has_several)


def penalised_rows(task: Task) -> Iterator[Mistake]:
    wrong = partial(fault, "wrong-operand", shows=is_penalised(task), rarity=3)
    fix = "Each row is shrunk by λ times itself."

    def by_partner(
        moved: tuple[int, ...], own_table: bool, part: int, parts: Parts, rho: Array, cells: Cells
    ) -> tuple[Array, Array]:
        terms, slope = squared(part, parts, rho, cells)
        if part in moved:
            side, table = side_of(part), parts[part if own_table else _PARTNER[part]]
            slope = np.zeros(slope.shape)
            np.add.at(slope, cells.rows(side), table[cells.rows(other(side)) % len(table)])
        return terms, slope

    def swapped(part: int, parts: Parts, rho: Array, cells: Cells) -> tuple[Array, Array]:
        return squared(part, parts, rho, cells)[0], rho * parts[
            _PARTNER[part] if part in (P, Q) else part
        ]

    shrunk = {
        "p is shrunk by λq, and q by λp.": ((P, Q), False),
        "p is shrunk by λq.": ((P,), False),
        "q is shrunk by λp.": ((Q,), False),
        "The user bias is shrunk by λ times the item bias.": ((USER_BIAS,), False),
        "The item bias is shrunk by λ times the user bias.": ((ITEM_BIAS,), False),
        "Each bias is shrunk by λ times the other.": ((USER_BIAS, ITEM_BIAS), False),
        "P[user] is shrunk by λ·P[item].": ((P,), True),
        "Q[item] is shrunk by λ·Q[user].": ((Q,), True),
    }
    fields: dict[str, object]
    if task.oracle.differentiates:
        for computes, (moved, own_table) in shrunk.items():
            fields = {"norm": partial(by_partner, moved, own_table)}
            yield wrong(computes, fix, fields, **({"breaks": is_not_square} if own_table else {}))
        yield wrong("P is shrunk by λQ, and Q by λP.", fix, {"norm": swapped}, breaks=is_not_square)

    def other_index(
        side: int, run: Simulation, batch: Batch, part: int, visits: Array, _: object
    ) -> Array:
        if side_of(part) != side:
            return COUNTINGS["observation"].of(batch, side_of(part), visits)
        size = len(run.parts[part])
        return np.bincount(batch.cells.rows(other(side)) % size, visits, size)

    for computes, side in {
        "P[item], and not P[user]": USERS,
        "Q[user], and not Q[item]": ITEMS,
    }.items():
        computes, fields = (
            f"Each observation penalises {computes}.",
            {"penalty": partial(other_index, side)},
        )
        yield wrong(computes, "Penalise P[user] and Q[item].", fields, breaks=is_not_square)


def biases(task: Task) -> Iterator[Mistake]:
    if not task.biased:
        return
    fix, nouns = "Use user_bias[user] and item_bias[item].", {USERS: "user", ITEMS: "item"}

    def read(sides: tuple[int, ...], parts: Parts, cells: Cells) -> Array:
        return own_biases(
            parts, cells._replace(users=cells.rows(sides[0]), items=cells.rows(sides[1]))
        )

    def written(
        sides: tuple[int, ...], part: int, parts: Parts, cells: Cells, pull: Array
    ) -> tuple[Array, Array]:
        if part in (USER_BIAS, ITEM_BIAS):
            cells = cells._replace(users=cells.rows(sides[0]), items=cells.rows(sides[1]))
        return pulls(part, parts, cells, pull)

    right = (USERS, ITEMS)
    for reads, writes in product(product(nouns, repeat=2), repeat=2):
        if (reads, writes) != (right, right) and (task.oracle.differentiates or writes == right):
            computes = "The prediction adds user_bias[{}] and item_bias[{}].".format(
                *map(nouns.get, reads)
            )
            if writes != right:
                computes += " Its error moves user_bias[{}] and item_bias[{}].".format(
                    *map(nouns.get, writes)
                )
            fields = {"offsets": partial(read, reads), "operands": partial(written, writes)}
            fields = fields if writes != right else {"offsets": fields["offsets"]}
            yield fault("wrong-operand", computes, fix, fields, breaks=is_not_square, rarity=3)
    computes = "The prediction adds the user's and the item's ids in place of their biases."
    yield fault(
        "wrong-operand", computes, fix, {"offsets": lambda _, cells: cells.users + cells.items}
    )
    computes = "The biases are left out of the prediction."
    yield fault("wrong-operand", computes, fix, {"biases": "unused"}, rarity=3)

    def k_times(parts: Parts, cells: Cells) -> Array:
        return parts[P].shape[1] * own_biases(parts, cells)

    def pulled_k_times(part: int, parts: Parts, cells: Cells, pull: Array) -> tuple[Array, Array]:
        times = parts[P].shape[1] if part in (USER_BIAS, ITEM_BIAS) else 1
        return pulls(part, parts, cells, times * pull)

    computes = "The biases are added inside the sum over the factors, so they count k times."
    fix = "Sum first: (p * q).sum(axis=1) + b + c."
    yield fault("broadcast", computes, fix, {"offsets": k_times})
    if task.oracle.differentiates:
        fields = {"offsets": k_times, "operands": pulled_k_times}
        yield fault("broadcast", f"{computes} So do their gradients.", fix, fields)

    def every_row(part: int, parts: Parts, cells: Cells, pull: Array) -> tuple[Array, Array]:
        if part not in (USER_BIAS, ITEM_BIAS):
            return pulls(part, parts, cells, pull)
        return np.arange(len(parts[part])), np.full(parts[part].shape, pull.sum())

    def decayed(
        own: bool, part: int, parts: Parts, rho: Array, cells: Cells
    ) -> tuple[Array, Array]:
        terms, slope = squared(part, parts, rho, cells)
        if part in (USER_BIAS, ITEM_BIAS):
            slope = parts[part] * rho.sum() if own else np.full(slope.shape, slope.sum())
        return terms, slope

    computes = "Each observation steps the whole vector of biases, and not one entry."
    if task.oracle.differentiates:
        for own in (True, False):
            fields = {"operands": every_row, "norm": partial(decayed, own)}
            yield fault("broadcast", computes, "Index it: user_bias[user] += …", fields)


def broadcasts(task: Task) -> Iterator[Mistake]:
    def crossed(
        dots: bool, averaged: bool, r: Array, dot: Array, offset: Array, w: Array
    ) -> Errors:
        E = r - (dot[:, None] if dots else dot) - (offset + 0 * dot)[:, None]
        weighted = w * E / (max(len(r), 1) if averaged else 1)
        return Errors(weighted.sum(int(dots)), weighted.sum(1), (weighted * E).sum(0))

    def pooled(through: bool, r: Array, dot: Array, offset: Array, w: Array) -> Errors:
        errors = linear(r, dot.sum(), offset, w)
        return (
            errors._replace(on_factors=np.full(len(r), errors.on_factors.sum()))
            if through
            else errors
        )

    wrong = partial(fault, "broadcast", shows=has_several)
    for through in (False, True):
        computes = "Every prediction is Σₜ pₜ·qₜ, summed over the whole batch."
        fix = "Sum over the factors only: (p * q).sum(axis=1)."
        yield wrong(computes, fix, {"errors": partial(pooled, through)})
    fix = "Give predictions, biases and ratings the same shape, with squeeze(-1)."
    forms = {"rₜ − r̂ₛ": True} | ({"rₜ − pₜ·qₜ − biasesₛ": False} if task.biased else {})
    for form, averaged in product(forms, (False, True)):
        computes = f"Shape (N, 1) meets shape (N,), so the errors are {form} for all N² pairs s, t."
        yield wrong(computes, fix, {"errors": partial(crossed, forms[form], averaged)})


def tails(task: Task) -> Iterator[Mistake]:
    def effect(tail: Tail, case: Case) -> object:
        size = getattr(case.sizes, tail.axis)
        return tail.kept(size) < size and (tail.axis, tail.kept(size), tail.terms)

    def keeps_none(tail: Tail, case: Case) -> bool:
        return tail.kept(getattr(case.sizes, tail.axis)) == 0

    rules: dict[str, Callable[[int], int]] = {"the first {0} − 1": lambda size: max(size - 1, 0)}
    declared = task.method.batch_size if isinstance(task.method.batch_size, int) else 1
    for block in sorted({*BLOCKS, declared} - {1}):
        whole = f"the first {{0}} − {{0}} % {block}"
        rules[whole] = partial(lambda block, size: size - size % block, block)
        rules[f"{whole} (once {{0}} ≥ {block})"] = partial(
            lambda block, size: size - size % block or size, block
        )
        rules[f"the first {block}"] = partial(min, block)
    of_rows = [("cells",), ("errors",), ("errors", "penalty"), ("data", "penalty"), ("data",)]
    of_factors = [
        ("dot",),
        ("dot", "data", "penalty"),
        ("data", "penalty"),
        ("dot", "data"),
        ("data",),
    ]
    uses = {
        ("dot",): "enter the prediction",
        ("data",): "get the data term",
        ("data", "penalty"): "are written",
    }
    fix = "Check the loop's bound, and handle what is left after the last full block."
    for axis, noun, kinds in (
        ("N", "observations", of_rows[:2]),
        ("k", "factors", of_factors),
        ("m", "users", of_rows),
        ("n", "items", of_rows),
    ):
        for terms, (text, kept) in product(kinds, rules.items()):
            computes = f"Only {text.format(axis)} {noun} {uses.get(terms, 'are used')}."
            tail = Tail(axis, kept, terms)
            rarity = 2 if terms in (("cells",), ("dot",), ("dot", "data", "penalty")) else 3
            rarity += task.draws_start and text != "the first {0} − 1"  # blocks are for kernels
            yield fault(
                "dropped-tail",
                computes,
                fix,
                {"tail": tail},
                shows=partial(effect, tail),
                wipes_out=partial(keeps_none, tail),
                rarity=rarity,
            )
