"""Rates that change as training goes on."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...aliases import Array
from .method import Method


class Decay(NamedTuple):
    """The factor on the rate at time t, counted from 0, given one number, such as `lr_decay`."""

    text: str
    of: Callable[[int, float], float]


SCHEDULES = {
    "exponential": Decay("η·{0:g}^t", lambda t, decay: decay**t),
    "exponential from 1": Decay("η·{0:g}^(t + 1)", lambda t, decay: decay ** (t + 1)),
    "inverse": Decay("η/(1 + {0:g}·t)", lambda t, decay: 1 / (1 + decay * t)),
    "inverse root": Decay("η/√(1 + {0:g}·t)", lambda t, decay: (1 + decay * t) ** -0.5),
}
ENDINGS = {
    "cosine": Decay("η·(1 + cos(πt/epochs))/2", lambda t, end: (1 + np.cos(np.pi * t / end)) / 2),
    "linear": Decay("η·(1 − t/epochs)", lambda t, end: 1 - t / end),
}
"""Schedules whose number is that of the epochs."""
TIMES = {
    "epoch": "In epoch t",
    "step": "At step t",
    "step of an epoch": "At step t of each epoch",
}
"""What a schedule's t counts, unless it is stretches of several epochs."""

ANY_SCHEDULE = "After the first epoch, each has a rate of its own, as when that follows the loss"
"""For schedule="any". Those rates are left to chance, and `likeliest_rates` finds them."""

_FASTEST = 4.0  # times the first epoch's rate
_NUDGE = 1e-7


def schedule_text(method: Method) -> str:
    if method.schedule == "any":
        return f"{ANY_SCHEDULE}."
    rate = (SCHEDULES | ENDINGS)[str(method.schedule)].text.format(method.lr_decay)
    return rate_at(method.decay_by, rate)


def rate_at(time: str | int, rate: str) -> str:
    when = TIMES[time] if isinstance(time, str) else f"In stretch t of {time} epochs"
    return f"{when}, counted from 0, the rate is {rate}."


def changes_within_epochs(method: Method) -> bool:
    return method.decay_by in ("step", "step of an epoch")


def likeliest_rates(errors: Callable[[Array], Array], count: int, enough: float) -> Array:
    """That many factors on the rate, such that `errors` are least, or no larger than `enough`."""
    best, least = np.ones(count), np.inf
    for start in (1.0, 0.5, 0.0, 0.25, 0.75, 1.5):
        rates, off = _descended(errors, start ** np.arange(1, count + 1), enough)
        if off < least:
            best, least = rates, off
        if least <= enough or count == 1:
            break
    return best


def _descended(
    errors: Callable[[Array], Array], rates: Array, enough: float
) -> tuple[Array, float]:
    """The rates after Gauss-Newton steps, for as long as they help, and their errors' length."""
    off = errors(rates)
    while (length := float(np.linalg.norm(off))) > enough and np.isfinite(length):
        nudged = rates + _NUDGE * np.eye(len(rates))
        slopes = np.nan_to_num([(errors(other) - off) / _NUDGE for other in nudged]).T
        move = -np.linalg.lstsq(slopes, off)[0]
        for share in (1, 1 / 4, 1 / 16):
            target = (rates + share * move).clip(0, _FASTEST)
            new = errors(target)
            if np.linalg.norm(new) < (1 - share / 4) * length:
                break
        else:
            break
        rates, off = target, new
    return rates, length
