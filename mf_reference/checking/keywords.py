"""The keywords that declare what code computes, and the values that each can take."""

from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import NamedTuple

from ..calling.libraries import LIBRARIES
from ..objective import SCALES
from ..optimizers import BUILT_IN, Optimizer
from ..validation import choice, count, number
from .inputs.limits import LIMITS
from .model.cells import ORDERS, RANDOM_ORDERS, RESCALINGS
from .model.clipping import CLIPS
from .model.descent import LOOPS, SHRINKS, UPDATES
from .model.forms import FORMS
from .model.links import MODELS, TOTALS
from .model.schedules import ENDINGS, SCHEDULES, TIMES
from .model.simulation import OWN_MEANS
from .model.solving import SOLVERS, UNKNOWNS
from .model.terms import COUNTINGS, DIVISORS
from .oracles import Oracle
from .subjects.layouts import LAYOUTS
from .tolerance.precision import dtype_name

Reader = Callable[[str, object], object]
"""From a keyword and the value given for it to the value as a `Task` or its `Method` holds it."""


class Keyword(NamedTuple):
    """How to read a keyword's value, and what an oracle must do to take it."""

    read: Reader
    needs: str = ""
    """A field of `Oracle`, or nothing."""

    def suits(self, oracle: Oracle) -> bool:
        return not self.needs or bool(getattr(oracle, self.needs))


def _one_of(options: Collection[str]) -> Reader:
    return partial(choice, options=options)


def _amount(name: str, value: object) -> float:
    return float(number(name, value))


def _signed(name: str, value: object) -> float:
    return float(number(name, value, signed=True))


def _chance(name: str, value: object) -> float:
    if (chance := _amount(name, value)) >= 1:
        raise ValueError(f"{name} is {value!r}, but a probability of dropping must be below 1.")
    return chance


def _flag(name: str, value: object) -> bool:
    if not isinstance(value, bool):
        raise ValueError(f"{name} is {value!r}, but it must be True or False.")
    return value


def _word_or(options: Collection[str], otherwise: Reader) -> Reader:
    def read(name: str, value: object) -> object:
        return choice(name, value, options) if isinstance(value, str) else otherwise(name, value)

    return read


def _as_tuple(value: object) -> tuple[object, ...]:
    return tuple(value) if isinstance(value, tuple | list | set | frozenset) else (value,)


def _several(read: Reader) -> Reader:
    def read_each(name: str, value: object) -> tuple[object, ...]:
        return tuple(read(name, one) for one in _as_tuple(value))

    return read_each


def _per_part(name: str, value: object) -> tuple[float, ...]:
    if not isinstance(value, tuple | list):
        return (_amount(name, value),) * 4
    if len(value) not in (2, 4):
        raise ValueError(
            f"{name} has {len(value)} entries, but it must have one for P and one for Q, and "
            "perhaps one for user_bias and one for item_bias."
        )
    return (*(_amount(name, one) for one in value), 1.0, 1.0)[:4]


def _order(name: str, value: object) -> object:
    names = [*ORDERS, *RANDOM_ORDERS]
    if not callable(value) and not (isinstance(value, str) and value in names):
        raise ValueError(
            f"A check has many inputs, so order must be one of {', '.join(map(repr, names))}, "
            "or a function from (users, items) to indices."
        )
    return value


def _optimizer(name: str, value: object) -> object:
    Optimizer.of(value)
    return value


def _settings(name: str, value: object) -> tuple[tuple[str, float], ...]:
    if not isinstance(value, Mapping):
        raise ValueError(f"{name} is {value!r}, but it must be a dict such as {{'beta1': 0.8}}.")
    return tuple((key, _signed(f"{name}[{key!r}]", one)) for key, one in value.items())


def _missing(name: str, value: object) -> int | None:
    if not (isinstance(value, int | float) and (value == 0 or value != value)):
        raise ValueError(f"missing is {value!r}, but it must be 0, or None for NaN.")
    return 0 if value == 0 else None


CALLING = {
    "arrays": Keyword(_one_of(LIBRARIES)),
    "dtype": Keyword(lambda name, value: dtype_name(value)),
    "device": Keyword(lambda name, value: value),
    "missing": Keyword(_missing),
    "layout": Keyword(_one_of(LAYOUTS)),
    "inputs": Keyword(_several(_one_of(LIMITS))),
    "precision": Keyword(lambda name, value: dtype_name(value)),
    "accuracy": Keyword(_amount, "solves"),
}
"""Fields of `Task`: what the code is given, and how closely it is held to the result."""

COMPUTING = {
    "lr": Keyword(_amount, "steps"),
    "l2": Keyword(_amount, "has_loss"),
    "bias_lr": Keyword(_amount, "steps"),
    "bias_l2": Keyword(_amount, "has_loss"),
    "mean": Keyword(_word_or(OWN_MEANS, _signed)),
    "batch_size": Keyword(_word_or(["all"], count), "batches"),
    "scale": Keyword(_one_of(SCALES), "has_loss"),
    "loss": Keyword(_one_of(TOTALS), "has_loss"),
    "data_factor": Keyword(_amount, "has_loss"),
    "data_per": Keyword(_one_of(DIVISORS), "has_loss"),
    "penalty": Keyword(_one_of(COUNTINGS), "has_loss"),
    "bias_penalty": Keyword(_one_of(["row", "observation"]), "solves"),
    "l2_factor": Keyword(_per_part, "has_loss"),
    "l2_per": Keyword(_one_of(DIVISORS), "has_loss"),
    "shrink": Keyword(_one_of(SHRINKS), "steps"),
    "lr_factor": Keyword(_per_part, "steps"),
    "update": Keyword(_one_of(UPDATES), "steps"),
    "loop": Keyword(_one_of(LOOPS), "steps"),
    "passes": Keyword(count, "updates"),
    "early_stop": Keyword(_flag, "updates"),
    "schedule": Keyword(_one_of([*SCHEDULES, *ENDINGS, "any"]), "steps"),
    "lr_decay": Keyword(_amount, "steps"),
    "decay_by": Keyword(_word_or(TIMES, count), "steps"),
    "order": Keyword(_order, "batches"),
    "drop_last": Keyword(_flag, "batches"),
    "optimizer": Keyword(_word_or(BUILT_IN, _optimizer), "steps"),
    "settings": Keyword(_settings, "steps"),
    "form": Keyword(_one_of(FORMS), "steps"),
    "lazy": Keyword(_flag, "steps"),
    "clock": Keyword(_one_of(["row", "step"]), "steps"),
    "clip": Keyword(_one_of(CLIPS), "steps"),
    "clip_at": Keyword(_amount, "steps"),
    "clips_penalty": Keyword(_flag, "steps"),
    "sides": Keyword(_several(_one_of(UNKNOWNS)), "solves"),
    "half_sweeps": Keyword(_flag, "solves"),
    "solver": Keyword(_one_of(SOLVERS), "solves"),
    "solver_steps": Keyword(count, "solves"),
    "rescale": Keyword(_word_or(RESCALINGS, _amount), "reads_ratings"),
    "biases": Keyword(_one_of(["added", "unused"])),
    "dropout": Keyword(_several(_chance), "steps"),
    "nonnegative": Keyword(_flag, "updates"),
    "model": Keyword(_one_of(MODELS), "has_loss"),
    "model_settings": Keyword(_several(_signed), "has_loss"),
}
"""Fields of `Method`."""

KEYWORDS = CALLING | COMPUTING


def read_keywords(oracle: Oracle, given: Mapping[str, object]) -> dict[str, object]:
    """The validated values. A keyword that is None is left out, and so keeps its default."""
    taken = [name for name, keyword in KEYWORDS.items() if keyword.suits(oracle)]
    for name in given:
        if name not in taken:
            raise ValueError(
                f"A check against {oracle.name} takes no {name}=. Pass ratings and weights of your "
                f"own in data=. Its keywords are {', '.join(taken)}."
            )
    return {name: KEYWORDS[name].read(name, x) for name, x in given.items() if x is not None}


def merged(*dicts: Mapping[str, object]) -> dict[str, object]:
    """Keywords one after another. Later values win, but `inputs` and `settings` add up."""
    result: dict[str, object] = {}
    for name, value in (item for one in dicts for item in one.items()):
        old = result.get(name)
        if name == "settings" and isinstance(old, Mapping) and isinstance(value, Mapping):
            value = {**old, **value}
        elif name == "inputs" and old:
            value = tuple(dict.fromkeys(_as_tuple(old) + _as_tuple(value)))
        result[name] = value
    return result
