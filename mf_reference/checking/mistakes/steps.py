"""Mistakes in how an update is organised: its order, batches, rates, epochs and solver."""

from collections.abc import Hashable, Iterator
from functools import partial
from itertools import permutations, product

from ..case import Case
from ..model.cells import ORDERS
from ..model.clipping import CLIPS, LATE_PENALTY
from ..model.descent import LOOPS, UPDATES
from ..model.schedules import ANY_SCHEDULE, ENDINGS, SCHEDULES, TIMES, rate_at
from ..model.solving import SOLVERS
from ..task import Task
from .mistake import Mistake, fault, has_several, variant
from .scales import is_penalised

_USUAL_LIMITS = {"norm": (1, 5, 10)}  # a fit finds one only while it clips

DROPS_LAST = variant(
    "dropped-tail",
    "A last batch that is short is left out, as a DataLoader can be told to.",
    "Keep that batch.",
    {"drop_last": True},
)


def has_epochs(case: Case) -> bool:
    return case.epochs > 1


def may_stop(case: Case) -> bool:
    return case.epochs > 1 or case.is_resumed


def updates(task: Task) -> Iterator[Mistake]:
    usual = f"Compute {UPDATES[task.method.update].text}."
    for name, update in UPDATES.items():
        fix = usual
        if task.method.update == "simultaneous":
            fix = "Compute both steps from one error, before writing either."
        if task.method.update == "simultaneous" and name.endswith("sequential"):
            fix += (
                " A row saved as p = P[u] or P[u, :][:] is a view, which changes with P: use "
                "P[u].copy()."
            )
        rarity = {"sequential": 1, "alternating": 1}.get(name, 2)
        if task.biased or "biases" not in name:
            computes = f"It computes {update.text}."
            yield variant("update-order", computes, fix, {"update": name}, rarity=rarity)


def batch_of(size: int | str) -> Mistake:
    """Batches of that size, or of "all"."""
    computes = f"It steps once for every {size} observations."
    fix = "Step after each observation, or in batches of the declared size."
    if size == "all":
        computes = "It takes one step for all the observations together, as batch_step does."
    rarity = 1 if size in (1, "all") else 2
    return variant(
        "batch-size",
        computes,
        fix,
        {"batch_size": size},
        rarity=rarity,
        shows=has_several,
        is_implied=True,
    )


def batches(task: Task) -> Iterator[Mistake]:
    if "batch_size" not in task.takes:
        yield batch_of("all")
        yield from map(batch_of, range(1, 5))
    fix = f"Visit them {'in the order given' if task.listed else 'row by row'}."
    fix = "Visit them in the declared order." if task.method.order else fix
    order = partial(variant, "visit-order", shows=has_several)
    for name in (None, *ORDERS):
        computes = f"The observations are visited in the order {name or 'given'!r}."
        yield order(computes, fix, {"order": name}, rarity=1 if name in (None, "by_user") else 2)
    computes = "The observations are visited in some other order, as after a shuffle."
    yield order(computes, f"{fix} Shuffle in the caller.", {"order": "any"}, rarity=1)
    computes = "The observations are drawn at random with replacement, as many as there are."
    yield order(computes, fix, {"order": "sampled"}, rarity=3)
    if task.draws_start:
        computes = "An epoch is a single step, on an observation that is drawn at random."
        yield order(computes, "Visit every observation in each.", {"order": "one drawn"}, rarity=3)
    computes = "The errors are computed once an epoch, so its later steps use old ones."
    fix = "Compute each error just before its step, or take one step for all of them."
    yield fault("stale-state", computes, fix, {"stale_errors": True}, shows=has_several)


def rates(task: Task) -> Iterator[Mistake]:
    if task.method.lr == 0 and "lr" not in task.keywords:
        computes = "It has a rate of its own, η = {0}."
        yield variant(
            "rate",
            computes,
            "Take lr.",
            lambda c: {"lr": c},
            start=(0.01,),
            rarity=1,
            is_implied=True,
        )
    rate = partial(variant, "rate", fix="Step every part at the rate that is given.")
    computes = "Q steps at {0} times the rate of P."
    size = 2 + 2 * task.biased
    yield rate(
        computes, keywords=lambda c: {"lr_factor": (1, c, 1, c)[:size]}, start=(1,), rarity=3
    )
    if task.biased:
        computes = "The biases step at {0} times the rate of the factors."
        yield rate(computes, keywords=lambda c: {"lr_factor": (1, 1, c, c)}, start=(1,))
        computes = "The rate is multiplied by {0} for Q, {1} for user_bias and {2} for item_bias."
        yield rate(computes, keywords=lambda *c: {"lr_factor": (1, *c)}, start=(1, 1, 1), rarity=3)
        still = {"The biases are": (0, 0), "user_bias is": (0, 1), "item_bias is": (1, 0)}
        if task.draws_start:
            computes = "The biases have a rate of their own, η = {0}."
            yield rate(computes, keywords=lambda c: {"bias_lr": c}, start=(0.01,))
            for parts, factors in still.items():
                yield rate(f"{parts} not trained.", keywords={"lr_factor": (1, 1, *factors)})
    fix = "Step every part and keep the result. Unlike +=, P + step changes nothing."
    for part, shares in {"P": (0, 1, 1, 1), "Q": (1, 0, 1, 1)}.items():
        yield fault("rate", f"{part} is never changed.", fix, {"lr_factor": shares})
    computes = "Every part steps at {0} times the rate."
    yield rate(computes, keywords=lambda c: {"lr_factor": c}, start=(1,), rarity=3)


def clipping(task: Task) -> Iterator[Mistake]:
    def declared(name: str, is_late: bool, limit: float) -> dict[str, object]:
        return {"clip": name, "clip_at": limit} | ({"clips_penalty": False} if is_late else {})

    def effect(name: str, limit: float, case: Case) -> Hashable:
        return is_penalised(task)(case) or (name, limit)

    for name, is_late in product(CLIPS, (False, True)):
        computes = f"Before a step, {CLIPS[name].replace(':g', '')}."
        computes += f" {LATE_PENALTY}" if is_late else ""
        for limit in _USUAL_LIMITS.get(name, ()):
            keywords, shows = declared(name, is_late, limit), partial(effect, name, limit)
            yield variant("clipping", computes.format(limit), "Do not clip.", keywords, shows=shows)
        fitted = partial(declared, name, is_late)
        yield variant(
            "clipping", computes, "Do not clip.", fitted, start=(0.25,), rarity=3 + is_late
        )


def schedules(task: Task) -> Iterator[Mistake]:
    def declared(name: str, time: str | int, decay: float) -> dict[str, object]:
        clock = {} if time == "epoch" else {"decay_by": time}
        return {"schedule": name, "lr_decay": decay} | clock

    def shows(time: str | int, case: Case) -> bool:
        if isinstance(time, int):
            return case.epochs > time
        return time != "step of an epoch" or has_several(case)

    if not task.runs_epochs:
        return
    rate = partial(variant, "rate", fix="Keep the rate constant.")
    times = TIMES if task.oracle.batches else ["epoch"]
    kinds: list[tuple[str | int, str]] = list(product(times, SCHEDULES))
    kinds += [(epochs, "exponential") for epochs in (2, 3, 4, 5, 10)]  # as torch's StepLR has
    for time, name in kinds:
        is_common = name == "exponential" and time in ("epoch", 5, 10)
        yield rate(
            rate_at(time, SCHEDULES[name].text.replace(":g", "")),
            keywords=partial(declared, name, time),
            start=(0.9,) if name.startswith("exponential") else (1.0,),
            rarity=2 if is_common else 3,
            shows=partial(shows, time),
        )
    for name, ending in ENDINGS.items():
        yield rate(rate_at("epoch", ending.text), keywords={"schedule": name}, shows=has_epochs)
    yield rate(f"{ANY_SCHEDULE}.", keywords={"schedule": "any"}, rarity=3, shows=has_epochs)


def loops(task: Task) -> Iterator[Mistake]:
    fix = "Make an epoch one pass, which trains every part."
    if task.oracle.steps:
        for name, loop in LOOPS.items():
            code, rarity = ("epochs", 2) if name.startswith("an epoch") else ("update-order", 3)
            if code == "update-order" or task.runs_epochs:
                yield variant(code, f"{loop.text}.", fix, {"loop": name}, rarity=rarity)
    is_fixed = task.draws_start and not task.runs_epochs  # then it has some number of its own
    for count in (2, 3, 4, 5, 10):
        computes = (
            f"Each {'call' if is_fixed else 'epoch that it is asked for'} makes {count} passes."
        )
        yield variant("epochs", computes, fix, {"passes": count}, rarity=1 if is_fixed else 3)
    computes = "On some inputs it stops before the last epoch, or rejects the steps from there on."
    fix = "Run every epoch."
    yield variant("epochs", computes, fix, {"early_stop": True}, shows=may_stop)


def sweeps(task: Task) -> Iterator[Mistake]:
    fix = "Solve for P first, and then for Q with that new P."
    orders: dict[tuple[str, ...], int] = {("users", "items"): 1, ("items", "users"): 1}
    if task.biased:
        fix += " Solve for a bias together with its row."
        orders |= dict.fromkeys(permutations(("P", "user_bias", "Q", "item_bias")), 2)
    if task.biased and task.draws_start:
        orders |= {("P", "Q"): 1, ("Q", "P"): 2}
    for sides, rarity in orders.items():
        computes = f"It solves for {', then '.join(sides)}."
        computes += " The biases stay as they start." if set(sides) == {"P", "Q"} else ""
        yield variant("update-order", computes, fix, {"sides": sides}, rarity=rarity)
    if task.runs_epochs:
        computes = "An epoch solves for one side only, and the next epoch for the other."
        yield variant("epochs", computes, "Solve for both in each.", {"half_sweeps": True})
    yield fault("update-order", "Q′ = solve(P) uses the old P.", fix, {"from_old": True})
    if task.biased:
        computes = "P and Q are fitted to the ratings as given, with no mean or biases taken off."
        advice = "Fit them to r − μ − b − c, which is what the prediction leaves to p·q."
        yield fault("wrong-operand", computes, advice, {"raw_targets": True}, rarity=1)
    steps = {"cg": (1, 2, 3, 4, 5, 6, 8, 10, 20), "coordinates": (1, 2, 3, 5, 10)}
    for name, counts in steps.items():
        for count in counts:
            computes = f"Each row is solved for {SOLVERS[name].text.format(count)}."
            keywords, fix = (
                {"solver": name, "solver_steps": count},
                "Solve each row's system exactly.",
            )
            yield variant("inexact-solver", computes, fix, keywords, rarity=2 if count <= 3 else 3)
    computes = f"This is another model, NMF: each row is changed {SOLVERS['multiplicative'].text}."
    yield variant("other-model", computes, "", {"solver": "multiplicative"})
    computes, fix = "A row without observations is not penalised: p′ = p.", "Set such rows to 0."
    fields = {"skips_unrated": True}
    yield variant(
        "penalty-count",
        computes,
        fix,
        {"inputs": ("rated",)},
        slot="rated",
        fields=fields,
        rarity=1,
    )
    fix = "Start A and b from 0 for each row."
    for sums, carried in {"A and b": (True, True), "A": (True, False), "b": (False, True)}.items():
        computes = f"In Ax = b, {sums} still hold the sums of the rows before."
        yield fault("stale-state", computes, fix, {"carried": carried}, shows=has_several)
