"""From ratings and scores to errors. All that assumes a squared error is in this file."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...aliases import Array


class Errors(NamedTuple):
    """For each cell, what pulls on its factors and on its biases, and twice its loss."""

    on_factors: Array
    on_biases: Array
    squares: Array


def linear(r: Array, dot: Array, offset: Array, w: Array) -> Errors:
    """The squared error of the score itself: p·q, plus the mean and the biases in `offset`."""
    e = r - dot - offset
    pull = w * e
    return Errors(pull, pull, pull * e)


def sigmoid(r: Array, dot: Array, offset: Array, w: Array, low: float, high: float) -> Errors:
    """The squared error of a score that is squeezed between `low` and `high`."""
    share = 1 / (1 + np.exp(-dot - offset))
    e = r - low - (high - low) * share
    pull = w * e * (high - low) * share * (1 - share)
    return Errors(pull, pull, w * e * e)


def logistic(r: Array, dot: Array, offset: Array, w: Array) -> Errors:
    """The cross-entropy between the rating and the sigmoid of the score."""
    score = dot + offset
    pull = w * (r - 1 / (1 + np.exp(-score)))
    return Errors(pull, pull, 2 * w * (np.logaddexp(0, score) - r * score))


def absolute(r: Array, dot: Array, offset: Array, w: Array) -> Errors:
    """The error's size, where the others have half its square."""
    e = r - dot - offset
    pull = w * np.sign(e)
    return Errors(pull, pull, 2 * pull * e)


def huber(r: Array, dot: Array, offset: Array, w: Array, delta: float) -> Errors:
    """Half the square up to `delta`, and a straight line beyond. It is the error, clipped."""
    e = r - dot - offset
    clipped = e.clip(-delta, delta)
    return Errors(w * clipped, w * clipped, w * clipped * (2 * e - clipped))


class Link(NamedTuple):
    """A model's errors, and its formula for the e that pulls on the factors."""

    errors: Callable[..., Errors]
    formula: str
    settings: int = 0
    """How many numbers it takes in `model_settings`."""


MODELS = {
    "linear": Link(linear, "r − {score}"),
    "sigmoid": Link(
        sigmoid, "(r − g(x))·g′(x), where x = {score} and g = {0:g} + ({1:g} − {0:g})·σ", 2
    ),
    "logistic": Link(logistic, "r − σ({score})"),
    "absolute": Link(absolute, "sign(r − {score})"),
    "huber": Link(huber, "r − {score}, clipped to ±{0:g}", 1),
    "confidence": Link(
        lambda r, dot, offset, w, alpha: linear(r, dot, offset, w),
        "(1 + {0:g}·r)·([r > 0] − {score}), with r = 0 in the missing cells",
        1,
    ),
}


def dropout_text(chances: tuple[float, ...]) -> str:
    listed = " and then ".join(f"{chance:g}" for chance in chances)
    return f"Dropout leaves out each term of p·q with probability {listed}, and enlarges the rest."


class Total(NamedTuple):
    """What stands for Σe² in the loss. `of` gives it, and its slope with respect to Σe²."""

    text: str
    of: Callable[[Errors, float], tuple[float, float]]


def _root(total: float, times: float) -> tuple[float, float]:
    return (times * total) ** 0.5, (times / total) ** 0.5 / 2


TOTALS = {
    "squares": Total("Σe²", lambda errors, N: (errors.squares.sum(), 1.0)),
    "rmse": Total("√(Σe²/N)", lambda errors, N: _root(errors.squares.sum(), 1 / N)),
    "norm": Total("√Σe²", lambda errors, N: _root(errors.squares.sum(), 1.0)),
}
