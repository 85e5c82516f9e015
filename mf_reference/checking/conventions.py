"""The catalogue's conventions: ways of being self-consistent but different.

A `Mistake` sets one field of the model's `Rules`. To add one, yield it here, in `faults` or in
`indexing`. The search finds out which oracles and inputs show it. Of two alike, the first wins.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..objective import SCALES, Objective
from .case import Case
from .model import Batch, Rules
from .task import ORDERS, Task


@dataclass(frozen=True, eq=False)
class Mistake:
    """One deviation, with what to tell the user."""

    code: str
    field: str
    value: Any
    computes: str
    fix: str
    keywords: dict[str, Any] | None = None  # the keywords under which this is no mistake
    fitted: bool = False  # `value` is multiplied by a number {c}, which is fitted
    per_case: bool = False  # `value` is a function from the case to the value
    breaks: Callable[[Case], bool] = lambda case: False  # inputs on which such code may fail


ANY_ORDER = object()

_LOSSES = {"half": "½Σe²", "sum": "Σe²", "mean": "Σe²/N", "half_mean": "Σe²/2N"}
_PULLS = {"half": "e·q", "sum": "2e·q", "mean": "2e·q/N", "half_mean": "e·q/N"}
_GAINS = {s: lambda batch, side, s=s: Objective(scale=s).gain(batch.N) for s in SCALES}

_DIVISORS: dict[str, Callable[[Batch, int], Any]] = {
    "": lambda batch, side: 1,
    "/N": lambda batch, side: batch.N,
    "/(the epoch's number of observations)": lambda batch, side: batch.epoch.N,
    "/(m for P, n for Q)": lambda batch, side: batch.sizes[side],
    "/(n for P, m for Q)": lambda batch, side: batch.sizes[1 - side],
    "/m": lambda batch, side: batch.sizes[0],
    "/n": lambda batch, side: batch.sizes[1],
    "/(m·n)": lambda batch, side: batch.sizes[0] * batch.sizes[1],
    "/k": lambda batch, side: batch.sizes[2],
    "/(N·k)": lambda batch, side: batch.N * batch.sizes[2],
    "/(m·k for P, n·k for Q)": lambda batch, side: batch.sizes[side] * batch.sizes[2],
    "/Σw": lambda batch, side: batch.cells.weights.sum() or 1,
}

_COUNTS = {
    "on every row once": lambda batch, side, visits, e: np.ones(batch.sizes[side]),
    "at each of a row's observations": lambda batch, side, visits, e: batch.sums(side, visits),
    "at each visit, divided by the row's number of observations": lambda batch, side, visits, e: (
        batch.sums(side, visits) / batch.epoch.counts[side].clip(1)
    ),
    "once on each row that has an observation in the step": lambda batch, side, visits, e: np.sign(
        batch.sums(side, visits)
    ),
    "at each observation, times its weight": lambda batch, side, visits, e: batch.sums(
        side, visits * batch.cells.weights
    ),
}

_USERS, _ITEMS, _ALL = (0, 2), (1, 3), (0, 1, 2, 3)
_PHASES = {
    "simultaneous": ((_ALL, True),),
    "sequential": ((_USERS, True), (_ITEMS, False)),
    "alternating": ((_USERS, True), (_ITEMS, True)),
    "items sequential": ((_ITEMS, True), (_USERS, False)),
    "items alternating": ((_ITEMS, True), (_USERS, True)),
    "biases first": (((2, 3), True), ((0, 1), True)),
}
_STEPS = {
    "simultaneous": "p′ = p + η(e·q − λp) and q′ = q + η(e·p − λq), both from the old values",
    "sequential": "q′ = q + η(e·p′ − λq), from the new p′ and the old error",
    "alternating": "q′ = q + η(e′·p′ − λq), from the new p′ and the error e′ = r − p′·q",
    "items sequential": "p′ = p + η(e·q′ − λp), from the new q′ and the old error",
    "items alternating": "p′ = p + η(e′·q′ − λp), from the new q′ and the error e′ = r − p·q′",
    "biases first": "the biases first, and then p and q from the error with the new biases",
}


def declared(task: Task) -> Rules:
    """The rules of correct code."""
    update = "alternating" if task.oracle == "als_sweep" else task.update
    count = _COUNTS[_penalties(task)[task.penalty]]
    return Rules(_GAINS[task.scale], count, _PHASES[update], task.order)


def conventions(task: Task) -> Iterator[Mistake]:
    for group in (_data_scales, _penalty_scales, _penalty_counts, _updates, _orders, _signs):
        yield from group(task)


def _penalties(task: Task) -> dict[str, str]:
    every, each, shared, *_ = _COUNTS
    if task.oracle == "sgd_epoch":
        return {"observation": each, "row": shared, "batch": every}
    return {"row": every, "observation": each}


def no_observations(case: Case) -> bool:
    """The input that some conventions leave undefined."""
    return len(case.users) == 0


def _over(divisor: Callable[[Batch, int], Any]) -> Callable[[Batch, int], Any]:
    return lambda batch, side: 1 / divisor(batch, side)


def _data_scales(task: Task) -> Iterator[Mistake]:
    asked = f"{_LOSSES[task.scale]}, whose pull on p is {_PULLS[task.scale]}"
    for scale in SCALES:
        computes = f"The data term is {_LOSSES[scale]}, whose pull on p is {_PULLS[scale]}."
        breaks = {"breaks": no_observations} if "N" in _LOSSES[scale] else {}
        details: Any = {"keywords": {"scale": scale}, **breaks}
        yield Mistake("data-scale", "gain", _GAINS[scale], computes, f"Use {asked}.", **details)
    if task.oracle == "als_sweep":  # only the ratio of the two terms shows, so λ takes the blame
        return
    by_row = {
        "/(the row's number of observations)": lambda batch, side: batch.counts[side].clip(1)[
            batch.cells[side]
        ]
    }
    for text, divisor in (_DIVISORS | by_row).items():
        computes = f"The data term is {{c}}·½Σe²{text}, whose pull on p is {{c}}·e·q{text}."
        details = {"fitted": True} | ({"breaks": no_observations} if text else {})
        yield Mistake("data-scale", "gain", _over(divisor), computes, f"Use {asked}.", **details)


def _penalty_scales(task: Task) -> Iterator[Mistake]:
    fix = "The penalty is (λ/2)‖p‖², whose gradient is λp."
    absent = {"anything": (), "the biases": (0, 1), "Q": (0, 2), "P": (1, 3), "P or Q": (2, 3)}
    for text, parts in absent.items():
        computes = f"There is no penalty on {text}: λ = 0 there."
        yield Mistake("penalty-scale", "penalised", parts, computes, f"Penalise every part. {fix}")
    for text, divisor in _DIVISORS.items():
        computes = f"The penalty is {{c}}·(λ/2)‖p‖²{text}, whose gradient is {{c}}·λp{text}."
        advice = fix if text else f"{fix} To keep your convention, hand your code l2 / {{c}}."
        details: Any = {"fitted": True} | ({"breaks": no_observations} if text else {})
        yield Mistake("penalty-scale", "share", _over(divisor), computes, advice, **details)


def _penalty_counts(task: Task) -> Iterator[Mistake]:
    names = {text: name for name, text in _penalties(task).items()}
    each = " at each batch, as weight decay does" if task.oracle == "sgd_epoch" else ""
    fix = f"Apply it {_penalties(task)[task.penalty]}."
    for text in names | _COUNTS:
        computes = f"The penalty λp is applied {text}{each * text.endswith('once')}."
        keywords = {"penalty": names[text]} if text in names else None
        details: Any = {"breaks": no_observations} if names.get(text) == "batch" else {}
        yield Mistake("penalty-count", "rho", _COUNTS[text], computes, fix, keywords, **details)
    computes = "A row without observations is not penalised: p′ = p."
    yield Mistake("penalty-count", "skips_empty", True, computes, "Set such rows to 0.")


def _updates(task: Task) -> Iterator[Mistake]:
    if task.oracle == "als_sweep":
        fix = "Solve for P first, and then for Q with that new P."
        for name, computes in (
            ("items alternating", "Q′ = solve(P) comes first, and then P′ = solve(Q′)."),
            ("simultaneous", "Q′ = solve(P) uses the old P."),
        ):
            yield Mistake("update-order", "phases", _PHASES[name], computes, fix)
        return
    fix = f"Compute {_STEPS[task.update]}."
    if task.update == "simultaneous":
        fix = (
            "Compute both steps before writing either. A row saved as p = P[u] or P[u, :][:] is a "
            "view, which changes with P: use P[u].copy()."
        )
    for name, phases in _PHASES.items():
        keywords = None if " " in name else {"update": name}
        yield Mistake(
            "update-order", "phases", phases, f"It computes {_STEPS[name]}.", fix, keywords
        )


def _orders(task: Task) -> Iterator[Mistake]:
    if task.oracle != "sgd_epoch":
        return
    fix = f"Visit them {'in the order given' if task.listed else 'row by row'}."
    fix = "Visit them in the declared order." if task.order else fix
    for name in (None, *ORDERS):
        computes = f"The observations are visited in the order {name or 'given'!r}."
        yield Mistake("visit-order", "order", name, computes, fix, {"order": name})
    computes = "The observations are visited in some other order, as after a shuffle."
    yield Mistake("visit-order", "order", ANY_ORDER, computes, f"{fix} Shuffle in the caller.")


def _signs(task: Task) -> Iterator[Mistake]:
    computes, fix = "The result is negated.", "Negate it. The error is e = r − r̂."
    if task.oracle == "gradients":
        computes = "It returns the descent direction e·q − λp."
        fix = "Negate it: the gradient is λp − e·q."
    elif task.updates:
        computes, fix = "It steps uphill: p′ = p − η(e·q − λp).", "Step by +η(e·q − λp)."
    yield Mistake("sign", "signs", (-1, -1), computes, fix)
    computes = "The data term has the wrong sign, as with e = r̂ − r. The penalty's sign is right."
    yield Mistake("sign", "signs", (-1, 1), computes, "With e = r − r̂, the gradient is λp − e·q.")
