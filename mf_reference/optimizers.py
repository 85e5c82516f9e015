"""Optimizers: elementwise arithmetic that runs on NumPy arrays, tensors and Numba scalars.

An optimizer is a function of a parameter `x`, its gradient `g` and the rate `lr`. After those:

- `t`, if named, counts the steps that this row has taken, this one included;
- every other parameter without a default is state, which starts at 0;
- a parameter with a default is a setting, which `functools.partial` changes.

It returns the new `x`, followed by the new state.

>>> import numpy as np
>>> momentum(np.ones(2), np.array([1.0, -2.0]), 0.1, velocity=np.zeros(2))
(array([0.9, 1.2]), array([ 1., -2.]))
"""

import inspect
from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple, TypeAlias, TypeVar

from .aliases import Number
from .objective import Factors
from .validation import choice, number

Operand: TypeAlias = Any
"""An array, a tensor or one number, as the engine has it."""

OptimizerFunction: TypeAlias = Callable[..., Any]

OptimizerState: TypeAlias = dict[str, Factors]
"""For `t` and each state parameter of an optimizer, arrays that are shaped like the factors."""


class Traits(NamedTuple):
    """What the signature of a built-in optimizer cannot say."""

    lazy: bool = False
    """Whether, unless told otherwise, it leaves alone the rows that a batch does not visit."""
    shared_clock: bool = False
    """Whether `t` also counts the batches in which a row was left alone."""
    squares: str | None = None
    """The state that adds up squares, and so cannot be negative."""
    usual_lr: tuple[float, float] | None = None
    """If its steps ignore the gradient's size: a good rate for single observations, and a limit."""
    boost: float = 1.0
    """Otherwise, how many times further than plain descent a steady gradient takes it."""


BUILT_IN: dict[str, OptimizerFunction] = {}
_TRAITS: dict[str, Traits] = {}
_Function = TypeVar("_Function", bound=OptimizerFunction)


def _built_in(traits: Traits) -> Callable[[_Function], _Function]:
    """Make a function available by its name."""

    def register(function: _Function) -> _Function:
        BUILT_IN[function.__name__] = function
        _TRAITS[function.__name__] = traits
        return function

    return register


def sqrt(x: Operand) -> Operand:
    """√x, in the one spelling that arrays, tensors and numbers share.

    Parameters
    ----------
    x
        What to take the root of, entry by entry.

    Examples
    --------
    >>> sqrt(2.25)
    1.5
    """
    return x**0.5


def _power(beta: float, t: Operand) -> Operand:
    """βᵗ. The compiled engine puts in a quicker form, which holds only for β ≥ 0 and t ≥ 1."""
    return beta**t


@_built_in(Traits(lazy=True))
def plain(x: Operand, g: Operand, lr: float) -> Operand:
    """Gradient descent, as `torch.optim.SGD`.

    Parameters
    ----------
    x, g, lr
        The parameter, its gradient and the rate.

    Examples
    --------
    >>> plain(1.0, 2.0, 0.25)
    0.5
    """
    return x - lr * g


@_built_in(Traits(boost=10))
def momentum(
    x: Operand, g: Operand, lr: float, velocity: Operand, beta: float = 0.9
) -> tuple[Operand, Operand]:
    """Heavy-ball momentum, as `torch.optim.SGD(momentum=beta)`.

    Parameters
    ----------
    x, g, lr
        The parameter, its gradient and the rate.
    velocity
        State: the fading sum of the gradients so far.
    beta
        The share of the velocity that a step keeps.

    Examples
    --------
    >>> momentum(1.0, 2.0, 0.25, velocity=4.0, beta=0.5)
    (0.0, 4.0)
    """
    velocity = beta * velocity + g
    return x - lr * velocity, velocity


@_built_in(Traits(boost=10))
def nesterov(
    x: Operand, g: Operand, lr: float, velocity: Operand, beta: float = 0.9
) -> tuple[Operand, Operand]:
    """Momentum that looks one step ahead, as `torch.optim.SGD(momentum=beta, nesterov=True)`.

    Parameters
    ----------
    x, g, lr
        The parameter, its gradient and the rate.
    velocity
        State: the fading sum of the gradients so far.
    beta
        The share of the velocity that a step keeps.

    Examples
    --------
    >>> nesterov(1.0, 2.0, 0.25, velocity=0.0, beta=0.5)
    (0.25, 2.0)
    """
    velocity = beta * velocity + g
    return x - lr * (g + beta * velocity), velocity


@_built_in(Traits(lazy=True, squares="total", usual_lr=(0.08, 0.3)))
def adagrad(
    x: Operand, g: Operand, lr: float, total: Operand, eps: float = 1e-10
) -> tuple[Operand, Operand]:
    """Divide by the root of all squared gradients so far, as `torch.optim.Adagrad`.

    Parameters
    ----------
    x, g, lr
        The parameter, its gradient and the rate.
    total
        State: the sum of g² so far.
    eps
        Added to the root, so that it is never 0.

    Examples
    --------
    >>> adagrad(1.0, 3.0, 0.5, total=16.0, eps=0.0)
    (0.7, 25.0)
    """
    total = total + g * g
    return x - lr * g / (sqrt(total) + eps), total


@_built_in(Traits(squares="square", usual_lr=(0.002, 0.005)))
def rmsprop(
    x: Operand, g: Operand, lr: float, square: Operand, beta: float = 0.99, eps: float = 1e-8
) -> tuple[Operand, Operand]:
    """Divide by the root of a running mean square, as `torch.optim.RMSprop(alpha=beta)`.

    Parameters
    ----------
    x, g, lr
        The parameter, its gradient and the rate.
    square
        State: the running mean of g².
    beta
        The share of that mean that a step keeps.
    eps
        Added to the root, so that it is never 0.

    Examples
    --------
    >>> rmsprop(1.0, 2.0, 0.25, square=0.0, beta=0.75, eps=0.0)
    (0.5, 1.0)
    """
    square = beta * square + (1.0 - beta) * g * g
    return x - lr * g / (sqrt(square) + eps), square


@_built_in(Traits(squares="square", usual_lr=(0.002, 0.03)))
def adam(
    x: Operand,
    g: Operand,
    lr: float,
    t: Operand,
    mean: Operand,
    square: Operand,
    beta1: float = 0.9,
    beta2: float = 0.999,
    eps: float = 1e-8,
) -> tuple[Operand, Operand, Operand]:
    """Running means of g and g², corrected for their start at 0, as `torch.optim.Adam`.

    Parameters
    ----------
    x, g, lr
        The parameter, its gradient and the rate.
    t
        The number of this step, from 1.
    mean, square
        State: the running means of g and of g².
    beta1, beta2
        The share of each mean that a step keeps.
    eps
        Added to the corrected root, so that it is never 0.

    Examples
    --------
    >>> adam(1.0, 2.0, 0.25, 1, mean=0.0, square=0.0, beta1=0.5, beta2=0.75, eps=0.0)
    (0.75, 1.0, 1.0)
    """
    mean = beta1 * mean + (1.0 - beta1) * g
    square = beta2 * square + (1.0 - beta2) * g * g
    rate = lr / (1.0 - _power(beta1, t))
    correction = 1.0 / sqrt(1.0 - _power(beta2, t))
    return x - rate * mean / (correction * sqrt(square) + eps), mean, square


@_built_in(Traits(squares="square", usual_lr=(0.002, 0.03)))
def adamw(
    x: Operand,
    g: Operand,
    lr: float,
    t: Operand,
    mean: Operand,
    square: Operand,
    beta1: float = 0.9,
    beta2: float = 0.999,
    eps: float = 1e-8,
    weight_decay: float = 0.01,
) -> tuple[Operand, Operand, Operand]:
    """Shrink x, and then take Adam's step, as `torch.optim.AdamW`.

    Parameters
    ----------
    x, g, lr, t, mean, square, beta1, beta2, eps
        As for `adam`.
    weight_decay
        x loses lr·weight_decay of itself. Unlike `l2`, this does not pass through the means.

    Examples
    --------
    >>> adamw(1.0, 0.0, 0.25, 1, mean=0.0, square=0.0, weight_decay=2.0)
    (0.5, 0.0, 0.0)
    """
    shrunk = x - lr * weight_decay * x
    return adam(shrunk, g, lr, t, mean, square, beta1, beta2, eps)


@_built_in(Traits(lazy=True, shared_clock=True, squares="square", usual_lr=(0.002, 0.03)))
def sparse_adam(
    x: Operand,
    g: Operand,
    lr: float,
    t: Operand,
    mean: Operand,
    square: Operand,
    beta1: float = 0.9,
    beta2: float = 0.999,
    eps: float = 1e-8,
) -> tuple[Operand, Operand, Operand]:
    """Adam for the rows that a batch visits, as `torch.optim.SparseAdam`.

    Parameters
    ----------
    x, g, lr, mean, square, beta1, beta2
        As for `adam`.
    t
        The number of this batch, from 1, however few of the batches visited this row.
    eps
        Added to the root before the correction, where `adam` adds it afterwards.

    Examples
    --------
    >>> sparse_adam(1.0, 2.0, 0.25, 1, mean=0.0, square=0.0, beta1=0.5, beta2=0.75, eps=1.0)
    (0.875, 1.0, 1.0)
    """
    mean = beta1 * mean + (1.0 - beta1) * g
    square = beta2 * square + (1.0 - beta2) * g * g
    rate = lr * sqrt(1.0 - _power(beta2, t)) / (1.0 - _power(beta1, t))
    return x - rate * mean / (sqrt(square) + eps), mean, square


class Optimizer(NamedTuple):
    """An optimizer function, and what its signature asks an engine to keep."""

    name: str
    function: OptimizerFunction
    is_built_in: bool
    traits: Traits
    state_names: tuple[str, ...]
    """Its state parameters in their order, after "t" if it counts steps."""
    settings: dict[str, Number]

    @staticmethod
    def of(optimizer: object) -> "Optimizer":
        """Read a built-in's name, a function, or a `functools.partial` of a function."""
        if isinstance(optimizer, Optimizer):
            return optimizer
        if callable(optimizer):
            return _from_signature(optimizer)
        return _named(choice("optimizer", optimizer, BUILT_IN))

    @property
    def counts_steps(self) -> bool:
        return "t" in self.state_names

    @property
    def slots(self) -> int:
        """How many numbers it keeps for each entry of the factors."""
        return len(self.state_names) - int(self.counts_steps)

    def step(
        self, x: Operand, g: Operand, lr: Operand, state: list[Operand]
    ) -> tuple[Operand, list[Operand]]:
        """The new x and the new state, which is listed as `state_names` is."""
        clock = [state[0] + 1] if self.counts_steps else []
        result = self.function(x, g, lr, *clock, *state[len(clock) :], **self.settings)
        new_x, *new_state = result if isinstance(result, tuple) else (result,)
        if len(clock) + len(new_state) != len(state):
            raise ValueError(
                f"optimizer returned {1 + len(new_state)} value(s), but it must return "
                f"{1 + self.slots}: the new x, then each of its state parameters."
            )
        return new_x, clock + new_state


@cache
def _named(name: str) -> Optimizer:
    return _from_signature(BUILT_IN[name])


def _from_signature(function: OptimizerFunction) -> Optimizer:
    unbound = function.func if isinstance(function, partial) else function
    name = getattr(unbound, "__name__", type(unbound).__name__)
    is_built_in = BUILT_IN.get(name) is unbound
    if is_built_in and isinstance(function, partial):
        _require_settings(_named(name), function.keywords)
    parameters = list(inspect.signature(function).parameters.values())
    required = [one for one in parameters if one.default is one.empty]
    names = [one.name for one in required]
    by_position = all(one.kind <= one.POSITIONAL_OR_KEYWORD for one in required)
    bound_by_position = isinstance(function, partial) and len(function.args) > 0
    if len(names) < 3 or "t" in names[4:] or bound_by_position or not by_position:
        raise ValueError(
            f"optimizer takes ({', '.join(names)}), but it must take x, g and lr, then t if "
            "it counts steps, then its state, and then settings with defaults, set by keyword."
        )
    settings = {
        one.name: number(f"the optimizer's {one.name}", one.default, signed=True)
        for one in parameters[len(required) :]
    }
    traits = _TRAITS[name] if is_built_in else Traits()
    return Optimizer(name, unbound, is_built_in, traits, tuple(names[3:]), settings)


def _require_settings(usual: Optimizer, given: dict[str, object]) -> None:
    """Refuse a setting that a built-in optimizer lacks, or one that would make it give NaN."""
    for name, value in given.items():
        if name not in usual.settings:
            listed = ", ".join(usual.settings) or "none"
            raise ValueError(
                f"optimizer sets {name}, but the settings of {usual.name} are: {listed}."
            )
        if usual.traits.squares:
            checked = number(f"the optimizer's {name}", value)
            if name.startswith("beta") and checked >= 1:
                raise ValueError(f"the optimizer's {name} is {value}, but it must be below 1.")


PLAIN = _named("plain")
