"""Forms of the optimizers' formulas other than those of `mf_reference.optimizers`.

Each takes the settings of the optimizer that it alters.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ...aliases import Array
from ...optimizers import nesterov

Root = Callable[[Array, float], Array]
"""From a mean or sum of squares and ε to what the step is divided by."""


class Variation(NamedTuple):
    """One change to a formula, and for each optimizer that can have it, the changed function."""

    text: str
    functions: dict[str, Callable[..., tuple[Array, ...]]]
    looks_ahead: bool = False
    """Whether the function moves the point of the gradient, which is x − ηβv, in place of x."""


def _plus_eps(square: Array, eps: float) -> Array:
    return np.sqrt(square) + eps


def _averaged(x: Array, g: Array, lr: float, v: Array, beta: float) -> tuple[Array, Array]:
    v = beta * v + (1 - beta) * g
    return x - lr * v, v


def _dampened(x: Array, g: Array, lr: float, v: Array, beta: float) -> tuple[Array, Array]:
    return _averaged(x, g, lr, v if v.any() else g, beta)


def _adagrad(
    root: Root, x: Array, g: Array, lr: float, total: Array, eps: float, pool: str = ""
) -> tuple[Array, Array]:
    squares = getattr(g * g, pool)(axis=1, keepdims=True) if pool else g * g
    total = total + squares
    return x - lr * g / root(total, eps), total


def _rmsprop(
    root: Root, x: Array, g: Array, lr: float, square: Array, beta: float, eps: float
) -> tuple[Array, Array]:
    square = beta * square + (1 - beta) * g * g
    return x - lr * g / root(square, eps), square


def _adam(
    root: Root,
    x: Array,
    g: Array,
    lr: float,
    t: Array,
    mean: Array,
    square: Array,
    beta1: float,
    beta2: float,
    eps: float,
    weight_decay: float = 0.0,
    corrects: tuple[bool, bool] = (True, True),
    keeps_corrected: bool = False,
    eps_after: bool = False,
) -> tuple[Array, Array, Array]:
    mean = beta1 * mean + (1 - beta1) * g
    square = beta2 * square + (1 - beta2) * g * g
    first = mean / (1 - beta1**t) if corrects[0] else mean
    second = square / (1 - beta2**t) if corrects[1] else square
    step = first / np.sqrt(second) + eps if eps_after else first / root(second, eps)
    x = x - lr * weight_decay * x - lr * step
    return (x, first, second) if keeps_corrected else (x, mean, square)


def _with_root(text: str, root: Root) -> Variation:
    functions = {"adagrad": partial(_adagrad, root), "rmsprop": partial(_rmsprop, root)}
    return Variation(text, functions | _adams(root))


def _adams(root: Root = _plus_eps, **changes: Any) -> dict[str, Callable[..., tuple[Array, ...]]]:
    return dict.fromkeys(("adam", "adamw", "sparse_adam"), partial(_adam, root, **changes))


def _inside(square: Array, eps: float) -> Array:
    return np.sqrt(square + eps)


def _by_row(text: str, root: Root, pool: str) -> Variation:
    return Variation(text, {"adagrad": partial(_adagrad, root, pool=pool)})


FORMS = {
    "averaged": Variation("the velocity is v = βv + (1 − β)g", {"momentum": _averaged}),
    "dampened": Variation(
        "the velocity is v = βv + (1 − β)g, and starts as the first g", {"momentum": _dampened}
    ),
    "look-ahead": Variation(
        "the gradient is taken at x − ηβv, and then x moves by −ηv as under plain momentum",
        {"nesterov": nesterov},
        looks_ahead=True,
    ),
    "eps inside": _with_root("ε is inside the root, as in √(v + ε)", _inside),
    "row mean": _by_row("each row keeps one sum, of the mean of its g²", _plus_eps, "mean"),
    "row sum": _by_row("each row keeps one sum, of all its g²", _plus_eps, "sum"),
    "row mean, eps inside": _by_row(
        "each row keeps one sum, which starts at ε and adds the mean of its g²", _inside, "mean"
    ),
    "row sum, eps inside": _by_row(
        "each row keeps one sum, which starts at ε and adds all its g²", _inside, "sum"
    ),
    "no root": _with_root("the step is divided by v + ε, with no root", lambda v, eps: v + eps),
    "eps after": Variation("ε is added after the division, as in m/√v + ε", _adams(eps_after=True)),
    "first uncorrected": Variation(
        "the mean of g is not corrected for its start at 0", _adams(corrects=(False, True))
    ),
    "second uncorrected": Variation(
        "the mean of g² is not corrected for its start at 0", _adams(corrects=(True, False))
    ),
    "corrected twice": Variation(
        "the corrected means are stored as the state, and so are corrected again at each step",
        _adams(keeps_corrected=True),
    ),
}
