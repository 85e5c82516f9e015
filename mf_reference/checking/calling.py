"""The inputs that a function asks for by name, and an adapter for one that has other names."""

from inspect import Parameter, signature
from numbers import Real
from typing import Any

NAMES = (
    *("R", "M", "P", "Q", "lr", "l2", "users", "items", "values", "weights"),
    *("user_bias", "item_bias", "mean", "batch_size"),
)

# What other names usually mean. It is only suggested, since alpha is a rate or a penalty.
_USUAL = {
    "R": "r x a y ratings matrix",
    "M": "m mask",
    "P": "p u w user_factors",
    "Q": "q v h item_factors",
    "lr": "alpha eta gamma rate learning_rate step_size",
    "l2": "beta lam lamda lambda_ lmbda reg regularization weight_decay",
    "user_bias": "bu b_u",
    "item_bias": "bi b_i",
    "mean": "mu global_mean",
    "P.shape[1]": "k rank n_factors num_factors",
    "1": "steps epochs n_epochs num_epochs iterations n_iter",
}
_MEANINGS = {name: meaning for meaning, names in _USUAL.items() for name in names.split()}


def parameters(function: Any) -> tuple[str, ...]:
    """The inputs that `function` asks for by name."""
    if not callable(function):
        raise ValueError(f"The first argument is {function!r}, but it must be your function.")
    named = _named(function)
    if unknown := [one.name for one in named if one.name not in NAMES and one.default is one.empty]:
        raise ValueError(misnamed(f"The function requires {', '.join(unknown)}", function))
    return tuple(one.name for one in named if one.name in NAMES)


def own_settings(function: Any) -> dict[str, Any]:
    """The function's numbers that a check leaves at their defaults."""
    others = (one for one in _named(function) if one.name not in NAMES)
    return {one.name: one.default for one in others if isinstance(one.default, Real)}


def require_one_pass(function: Any) -> None:
    """Refuse a whole training run, which would take long only to differ."""
    for name, default in own_settings(function).items():
        if _MEANINGS.get(name.lower()) == "1" and default > 1:
            problem = f"The function has {name}={default}, but the oracle makes one pass."
            raise ValueError(f"{problem} {wrapping(function)}")


def misnamed(problem: str, function: Any) -> str:
    """The message for a function whose parameters do not fit. A program has no `function`."""
    names = f"{problem}, but inputs are passed by these names: {', '.join(NAMES)}."
    return f"{names} {wrapping(function)}" if function else names


def wrapping(function: Any) -> str:
    """A sentence with an adapter: for this function, if its names say enough."""
    given = {
        one.name: one.name if one.name in NAMES else _MEANINGS.get(one.name.lower(), "...")
        for one in _named(function)
        if one.default is one.empty or one.name in NAMES or one.name.lower() in _MEANINGS
    }
    if not {"P", "Q"} <= set(given.values()):
        return "Wrap it, as in lambda R, M, P, Q, lr, l2: yours(R, M, P, Q, alpha=lr, beta=l2)"
    takes = ", ".join(name for name in NAMES if name in given.values())
    call = ", ".join(f"{key}={x}" for key, x in given.items())
    return f"Wrap it, as in lambda {takes}: {called(function)}({call})"


def called(function: Any) -> str:
    """The function's name, for use in code."""
    name = getattr(function, "__name__", "")
    return name if name.isidentifier() else "yours"


def _named(function: Any) -> list[Parameter]:
    try:
        asked = signature(function).parameters.values()
    except ValueError:
        return []
    return [one for one in asked if one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD)]
