"""Optimizers: elementwise arithmetic that runs on NumPy arrays, tensors and Numba scalars.

An optimizer is a function of a parameter `x`, its gradient `g` and the rate `lr`. After those:

- `t`, if named, counts the steps that this row has taken, this one included;
- every other parameter without a default is state, which starts at 0;
- a parameter with a default is a setting, which `functools.partial` changes.

It returns the new `x`, followed by the new state.

>>> momentum(np.ones(2), np.array([1.0, -2.0]), 0.1, velocity=np.zeros(2))
(array([0.9, 1.2]), array([ 1., -2.]))
"""

import inspect
import sys
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .validation import choice, number


def plain(x: Any, g: Any, lr: float) -> Any:
    """Gradient descent."""
    return x - lr * g


def momentum(x: Any, g: Any, lr: float, velocity: Any, beta: float = 0.9) -> Any:
    """Heavy-ball momentum, as `torch.optim.SGD(momentum=beta)`."""
    velocity = beta * velocity + g
    return x - lr * velocity, velocity


def adagrad(x: Any, g: Any, lr: float, total: Any, eps: float = 1e-10) -> Any:
    """Divide by the root of all squared gradients so far, as `torch.optim.Adagrad`."""
    total = total + g * g
    return x - lr * g / (total**0.5 + eps), total


def rmsprop(x: Any, g: Any, lr: float, square: Any, beta: float = 0.99, eps: float = 1e-8) -> Any:
    """Divide by the root of a running mean square, as `torch.optim.RMSprop(alpha=beta)`."""
    square = beta * square + (1.0 - beta) * g * g
    return x - lr * g / (square**0.5 + eps), square


def adam(
    x: Any,
    g: Any,
    lr: float,
    t: Any,
    mean: Any,
    square: Any,
    beta1: float = 0.9,
    beta2: float = 0.999,
    eps: float = 1e-8,
) -> Any:
    """Running means of g and g², corrected for their start at 0, as `torch.optim.Adam`."""
    mean = beta1 * mean + (1.0 - beta1) * g
    square = beta2 * square + (1.0 - beta2) * g * g
    size = square**0.5 * (1.0 - beta2**t) ** -0.5 + eps
    return x - lr / (1.0 - beta1**t) * mean / size, mean, square


BUILT_IN: dict[str, Callable[..., Any]] = {
    function.__name__: function for function in (plain, momentum, adagrad, rmsprop, adam)
}


class Optimizer(NamedTuple):
    """An optimizer function and what its signature asks the engine to keep."""

    function: Callable[..., Any]
    counts_steps: bool
    slots: int
    settings: dict[str, Any]

    @classmethod
    def of(cls, optimizer: str | Callable[..., Any]) -> "Optimizer":
        """Read a built-in's name, a function, or a `functools.partial` of a function."""
        if not callable(optimizer):
            optimizer = BUILT_IN[choice("optimizer", optimizer, BUILT_IN)]
        parameters = list(inspect.signature(optimizer).parameters.values())
        required = [p.name for p in parameters if p.default is p.empty]
        bound = isinstance(optimizer, partial) and len(optimizer.args)
        by_position = all("POSITIONAL_O" in p.kind.name for p in parameters if p.name in required)
        if len(required) < 3 or "t" in required[4:] or bound or not by_position:
            raise ValueError(
                f"optimizer takes ({', '.join(required)}), but it must take x, g and lr, then t if "
                "it counts steps, then its state, and then settings with defaults, set by keyword."
            )
        settings = {
            p.name: number(f"the optimizer's {p.name}", p.default, signed=True)
            for p in parameters[len(required) :]
        }
        counts_steps = required[3:4] == ["t"]
        function = optimizer.func if isinstance(optimizer, partial) else optimizer
        return cls(function, counts_steps, len(required) - 3 - counts_steps, settings)

    def __call__(self, x: Any, g: Any, lr: float, state: list[Any]) -> tuple[Any, ...]:
        """The new x and the new state. The step count, if there is one, is the first state."""
        clock = [state[0] + 1] if self.counts_steps else []
        result = self.function(x, g, lr, *clock, *state[len(clock) :], **self.settings)
        result = result if isinstance(result, tuple) else (result,)
        if len(result) != 1 + self.slots:
            raise ValueError(
                f"optimizer returned {len(result)} value(s), but it must return {1 + self.slots}: "
                "the new x, then each of its state parameters."
            )
        return result[0], *clock, *result[1:]

    def operands(self) -> str:
        """What it is written for: "arrays", or else "scalars" (as `if g > 0` is) or "tensors"."""
        forms: dict[str, Callable[..., Any]] = {"arrays": np.array}
        forms["scalars"] = lambda array: array[0, 0]
        if torch := sys.modules.get("torch"):
            forms["tensors"] = torch.tensor
        failures = []
        for name, form in forms.items():
            try:
                results = [self._tried(form, others) for others in (0.25, 0.25, 1e6)]
            except Exception as error:
                failures.append(error)
            else:
                if name != "scalars":
                    _require_elementwise(results)
                return name
        first = failures[0]
        raise ValueError(f"The optimizer failed: {type(first).__name__}: {first}") from first

    def _tried(self, form: Callable[..., Any], others: float) -> list[Any]:
        """The new x and state, for 2×2 operands whose first entry of x is always the same."""
        block, clock = np.array([[0.5, others], [others, others]]), [np.ones((2, 1))]
        x, g, *state = map(form, [block] * 2 + clock * self.counts_steps + [block] * self.slots)
        with np.errstate(all="ignore"):
            x, *state = self(x, g, 0.1, state)
        return [x, *state[self.counts_steps :]]


def _require_elementwise(results: list[list[Any]]) -> None:
    """Refuse a sum or a norm, which each engine would take over different entries."""
    if all(np.shape(part) == (2, 2) for part in results[0]):
        first, again, changed = ([float(part[0, 0]) for part in result] for result in results)
        if np.allclose(first, changed, equal_nan=True) or first != again:
            return  # or it is random, which hides the answer
    raise ValueError(
        "optimizer must return x and its state entry by entry, in the shape of x, with no sum "
        "or norm over entries. For a step that needs one, pass a function as the whole rule."
    )


PLAIN = Optimizer(plain, False, 0, {})
