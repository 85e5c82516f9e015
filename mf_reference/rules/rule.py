"""The protocol that every update rule follows."""

from __future__ import annotations

import copy
import dataclasses
import inspect
from abc import ABC, abstractmethod
from collections.abc import Hashable
from functools import lru_cache, partial
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np

from ..aliases import Device
from ..data.ratings import Ratings, remembered
from ..engines.counting import counts
from ..engines.penalty import penalty_of
from ..engines.registry import choose_engine
from ..interface import Engine
from ..objective import SGD_PENALTIES, Factors, Objective, PerPart, per_part
from ..oracle import residual
from ..validation import number
from .defaults import VISIT_L2, busiest, counted, for_noise, row_l2, spread, two_digits
from .noise import noise_of
from .schedules import Schedule, require_schedule, scheduled

State: TypeAlias = Any
"""Whatever a rule keeps from one epoch to the next. Only the rule looks inside."""

_LIBRARIES = {"numpy": "NumPy", "numba": "Numba", "torch": "torch"}
_MANY = 100_000  # ratings


class Job(NamedTuple):
    """What one run is to train, and where.

    Parameters
    ----------
    ratings
        (rating − mean) / unit, so a rule never deals with the mean or the ratings' scale.
    factors
        Where to start, in the same unit and in the dtype to compute in. They are the run's own.
    epochs
        The most epochs that it will get.
    rng
        The run's random numbers.
    engine, device, threads
        Where to compute, as for `fit`.
    epochs_given
        Whether the user chose `epochs`.
    """

    ratings: Ratings
    factors: Factors
    epochs: int
    rng: np.random.Generator
    engine: str = "auto"
    device: Device = "cpu"
    threads: int = 1
    epochs_given: bool = False


class Rule(ABC):
    """An update rule: its settings, and what one epoch does.

    A rule never changes. What it must remember between epochs is its state, which `start` makes
    afresh for each run. A subclass needs only `epoch`, and may replace any other method.

    The parameters of its constructor are its settings, kept as attributes of the same names. Those
    below have a meaning to `fit` and `compare`, and a rule takes whichever of them it has use for.

    Parameters
    ----------
    lr, l2
        The rate and the penalty. Left as None, `defaults` chooses them and `compare` tunes them.
    lr_decay
        The rate is multiplied by this after each epoch.
    schedule
        A further factor on the rate in epoch t of T: "constant", "linear" (1 − (t − 1)/T), "cosine"
        (half a wave from 1 toward 0), "inverse" (1/t), "inverse_sqrt" (1/√t), or a function of t.
    unit
        The rule trains on (rating − mean) / unit. It is 1 if `lr` or `l2` is given, so that they
        mean what they mean to the oracle. Otherwise it follows the ratings' spread.
    scale, penalty
        The conventions in which its loss is reported, as for `mf.loss`.

    Examples
    --------
    >>> import mf_reference as mf
    >>> class HeavyBall(mf.Rule):
    ...     def __init__(self, lr=None, l2=None, beta=0.8):
    ...         self.lr, self.l2, self.beta = lr, l2, beta
    ...
    ...     def start(self, job):
    ...         return job.factors, [0 * part for part in job.factors]
    ...
    ...     def epoch(self, job, state, number):
    ...         factors, velocity = state
    ...         gradients = mf.gradients(job.ratings, factors, l2=self.l2)
    ...         velocity = [self.beta * v + g for v, g in zip(velocity, gradients)]
    ...         return [x - self.lr * v for x, v in zip(factors, velocity)], velocity
    ...
    ...     def factors(self, state):
    ...         return state[0]
    >>> mf.fit(mf.make_ratings(60, 40, 1200), HeavyBall(lr=0.005, l2=4)).rule
    HeavyBall(lr=0.005, l2=4)
    """

    lr: PerPart | None = None
    l2: PerPart | None = None
    lr_decay: float = 1.0
    schedule: Schedule = "constant"
    unit: float | None = None
    scale: str = "half"
    penalty: str = "row"

    default_epochs = 40
    default_init = "random"
    tolerance: float | None = None
    """It has converged once an epoch moves the predictions by less than this share of the RMSE."""
    engines: tuple[str, ...] = ("numpy",)

    # Training.

    def defaults(self, train: Ratings, mean: float, rank: int) -> Self:
        """The rule with its `unit`, `l2` and `lr` all set. Fitting it again gives the same run.

        Parameters
        ----------
        train
            The training ratings, in their own units.
        mean
            What will be taken off them: their mean, or 0 for a model without biases.
        rank
            The model's. An unset `l2` follows the noise that a model of this rank leaves.
        """
        sigma, unset = spread(train, mean), self.open_settings()
        unit = self.unit
        if unit is None:
            all_open = unset and self.lr is None and self.l2 is None
            unit = self.default_unit(train, sigma) if all_open else 1.0
        chosen = {"unit": float(unit)}
        if "l2" in unset:
            # Without biases, shrinking pulls toward a rating of 0 and not toward the mean: do less.
            about = mean or float(counted(train).values.mean())
            centred = min(spread(train, about) / sigma, 1)
            noise = for_noise(*noise_of(train, rank))
            chosen["l2"] = two_digits(self.default_l2(train) * noise * centred**2 * sigma / unit)
        if "lr" in unset:
            chosen["lr"] = two_digits(self.default_lr(train, sigma / unit))
        return self.replace(**chosen)

    def start(self, job: Job) -> State:
        """The state before the first epoch: here, the factors. Its time is off the clock.

        Parameters
        ----------
        job
            The run's `ratings`, starting `factors` and `rng`, and the most `epochs` that it gets.
        """
        return job.factors

    @abstractmethod
    def epoch(self, job: Job, state: State, number: int) -> State:
        """The state after one more epoch, or None if it was changed in place.

        Parameters
        ----------
        job
            As `start` had it.
        state
            From `start`, or from the epoch before.
        number
            Which epoch this is, from 1.
        """

    def factors(self, state: State) -> Factors:
        """The factors in a state, shaped like the job's: its `.factors`, or else the state itself.

        Parameters
        ----------
        state
            The latest state.
        """
        return state.factors if hasattr(state, "factors") else state

    def converged(self, job: Job, state: State, before: Factors, after: Factors) -> bool:
        """Whether the fit should stop here. By default it needs a `tolerance` and no set `epochs`.

        Parameters
        ----------
        job, state
            As the latest epoch left them.
        before, after
            The factors on either side of that epoch, to be read only.
        """
        if self.tolerance is None or job.epochs_given or callable(self.schedule):
            return False
        tolerance = self.tolerance
        if self.lr is not None:  # A timid rate moves little, however far there is to go.
            usual = self.default_lr(job.ratings, spread(job.ratings, 0.0))
            lowest = min(self.lr) if isinstance(self.lr, tuple) else self.lr
            tolerance *= min(float(lowest) / usual, 1)
        return _has_stopped_moving(job.ratings, before, after, tolerance)

    def rate(self, job: Job, number: int) -> PerPart:
        """`lr` as `lr_decay` and `schedule` make it in one epoch.

        Parameters
        ----------
        job, number
            As `epoch` has them.
        """
        factor = self.lr_decay ** (number - 1) * scheduled(self.schedule, number, job.epochs)
        return times(self.lr or 0.0, factor)

    # What the defaults are made of.

    def default_unit(self, train: Ratings, sigma: float) -> float:
        """The unit for ratings whose spread is `sigma`, if both rate and penalty are left to us.

        Parameters
        ----------
        train
            The training ratings.
        sigma
            Their spread, in their own units.
        """
        return sigma

    def default_l2(self, train: Ratings) -> float:
        """The penalty for ratings whose spread is 1, and whose noise is that of film ratings.

        Parameters
        ----------
        train
            The training ratings.
        """
        if self.penalty == "observation":
            return VISIT_L2 * self.strength(train)
        share = self.batch(train) / len(train) if self.penalty == "batch" else 1
        return row_l2(train) * share * self.strength(train)

    def default_lr(self, train: Ratings, sigma: float) -> float:
        """The rate for ratings whose spread is `sigma`: one that suits plain full-batch descent.

        Parameters
        ----------
        train
            The training ratings.
        sigma
            Their spread, in the rule's `unit`.
        """
        lr = 1 / (busiest(train, len(train)) + row_l2(train))
        return lr / self.strength(train) / max(sigma, 1)

    def batch(self, train: Ratings) -> int:
        """How many observations a step takes.

        Parameters
        ----------
        train
            The training ratings.
        """
        return len(train)

    def strength(self, train: Ratings) -> float:
        """How hard an average observation pulls, against the default conventions and no weights.

        Parameters
        ----------
        train
            The training ratings.
        """
        weight = 1.0 if train.weights is None else float(train.weights.mean())
        return weight * self.objective().gain(self.batch(train))

    # What is reported.

    def objective(self) -> Objective:
        """The oracle's keywords for this rule."""
        return Objective(l2=self.l2 or 0.0, scale=self.scale, penalty=self.penalty)

    def loss(self, job: Job, state: State, factors: Factors, squares: float) -> float:
        """The loss for the history, in the job's unit.

        Parameters
        ----------
        job, state
            As the latest epoch left them.
        factors
            The factors in that state.
        squares
            Σ w·e² for those factors.
        """
        objective = self.objective()
        loss = objective.gain(len(job.ratings)) / 2 * squares
        if self.l2:
            loss += penalty_of(factors, objective, partial(counts, job.ratings))
        return loss

    def loss_key(self) -> Hashable:
        """Equal for two rules if their losses can be compared."""
        return (self.scale, self.l2, self.penalty, self.unit) if self.l2 else self.scale

    def learnt(self, state: State) -> dict[str, float]:
        """Numbers that the rule has found out for itself, which become `Run.learnt`.

        Parameters
        ----------
        state
            The latest state.
        """
        return {}

    # Where it runs.

    def choose_engine(self, engine: str, device: Device, seconds: float = 0.0) -> str:
        """The engine for a job that would take NumPy `seconds`, or an error if there is none.

        Parameters
        ----------
        engine, device
            What the user asked for, as for `fit`.
        seconds
            A rough time for the whole job on NumPy, which "auto" weighs against compiling.
        """
        wanted = "numpy" if engine == "auto" else engine
        if str(device) != "cpu" and engine == "auto":
            wanted = "torch"
        if wanted not in self.engines:
            able = " and ".join(_LIBRARIES[name] for name in self.engines)
            raise ValueError(
                f"engine is {engine!r} and device is {device!r}, but {self} runs on {able} only. "
                "Leave them out."
            )
        return choose_engine(wanted, "loss", device=device)

    def engine(self, state: State) -> Engine | None:
        """The engine that holds the factors, if one does. They are then read from it.

        Parameters
        ----------
        state
            The latest state.
        """
        return state if isinstance(state, Engine) else None

    def memory(self, train: Ratings, rank: int, dtype: np.dtype) -> int:
        """About how many bytes a run needs beyond the ratings and `fit`'s copies of the factors.

        Parameters
        ----------
        train
            The training ratings.
        rank, dtype
            The model's.
        """
        return 0

    # The settings.

    def __post_init__(self) -> None:
        """Check the settings. A dataclass calls this, and so does `replace`."""
        for name in ("lr", "l2"):
            if getattr(self, name) is not None:
                checked = per_part(name, getattr(self, name))
                if isinstance(checked, tuple):
                    object.__setattr__(self, name, checked)
                elif dataclasses.is_dataclass(self):
                    object.__setattr__(self, name, float(checked))
        if self.unit is not None and number("unit", self.unit) == 0:
            raise ValueError("unit is 0, but the ratings are divided by it.")
        require_schedule(self.schedule, self.lr_decay)
        self.objective().checked(SGD_PENALTIES)

    def settings(self) -> dict[str, object]:
        """Each setting's value, by name."""
        return {name: getattr(self, name) for name in declared_settings(self)}

    def open_settings(self) -> tuple[str, ...]:
        """Which of the rate and the penalty the rule has, and its author has left unset."""
        settings = self.settings()
        return tuple(name for name in ("lr", "l2") if name in settings and settings[name] is None)

    def replace(self, **changes: object) -> Self:
        """A copy with those settings changed.

        Parameters
        ----------
        **changes
            New values for any of its settings, or for `unit`.
        """
        self.require_settings(*changes)
        twin = copy.copy(self)
        for name, value in changes.items():
            object.__setattr__(twin, name, value)
        twin.__post_init__()
        return twin

    def held_code(self) -> list[object]:
        """The functions and objects that it calls on, which `compare` checks for lasting state."""
        return [value for value in self.settings().values() if callable(value)]

    def require_settings(self, *names: str) -> None:
        """Refuse a name that is not one of its settings.

        Parameters
        ----------
        *names
            The names to check. "unit" is always allowed.
        """
        known = self.settings()
        for name in names:
            if name not in known and name != "unit":
                listed = ", ".join(known) or "none"
                raise ValueError(f"The rule {self} has no {name}. Its settings: {listed}.")

    def __str__(self) -> str:
        return call_text(type(self).__name__, changed_settings(self))

    def __repr__(self) -> str:
        return str(self)


def _has_stopped_moving(ratings: Ratings, before: Factors, after: Factors, share: float) -> bool:
    """Whether the predictions have moved by less than that share of the errors, or by rounding."""
    # A look at the factors spares most epochs the two passes over the ratings.
    step = sum(np.linalg.norm(new - old) for old, new in zip(before, after, strict=True))
    if step > 10 * share * sum(np.linalg.norm(part) for part in after):
        return False
    ratings = counted(ratings)
    if len(ratings) > _MANY:  # A look at a sample of them spares most of the rest.
        sample = remembered(ratings, "sample", None, lambda: ratings[::13])
        if not _moved_less(sample, before, after, 1.2 * share):
            return False
    return _moved_less(ratings, before, after, share)


def _moved_less(ratings: Ratings, before: Factors, after: Factors, share: float) -> bool:
    errors = residual(ratings, after)
    moved = errors - residual(ratings, before)
    rounding = 1e4 * np.finfo(after[0].dtype).eps * np.linalg.norm(ratings.values)
    return bool(np.linalg.norm(moved) < share * (np.linalg.norm(errors) + rounding))


def declared_settings(rule: object) -> dict[str, object]:
    """Each setting's default. They are dataclass fields, or what the constructor keeps."""
    declared: dict[str, object] = {}
    if dataclasses.is_dataclass(rule):
        declared = {field.name: field.default for field in dataclasses.fields(rule) if field.init}
    kind: type = type(rule)
    for parameter in _constructor_parameters(kind):
        if hasattr(rule, parameter.name):
            declared[parameter.name] = parameter.default
    return declared


@lru_cache(maxsize=64)
def _constructor_parameters(kind: type) -> tuple[inspect.Parameter, ...]:
    return tuple(inspect.signature(kind).parameters.values())


def changed_settings(rule: object) -> dict[str, object]:
    """The settings that differ from their defaults."""
    changed = {}
    for name, default in declared_settings(rule).items():
        value = getattr(rule, name)
        is_plain = isinstance(value, int | float | str | None)
        if value is not default and not (is_plain and value == default):
            changed[name] = value
    return changed


def call_text(name: str, keywords: dict[str, object]) -> str:
    """A call as it would be typed, with functions shown by their names.

    >>> call_text("SGD", {"lr": 0.5, "optimizer": partial(max, default=1)})
    'SGD(lr=0.5, optimizer=max(default=1))'
    """
    listed = ", ".join(f"{key}={setting_text(value)}" for key, value in keywords.items())
    return f"{name}({listed})"


def setting_text(value: object) -> str:
    """A setting as it would be typed."""
    if isinstance(value, partial):
        return call_text(setting_text(value.func), value.keywords)
    if isinstance(value, np.generic):
        return repr(value.item())
    return getattr(value, "__name__", type(value).__name__) if callable(value) else repr(value)


def times(setting: PerPart, factor: float) -> PerPart:
    """A rate or a penalty, whether one number or one for each part, multiplied by `factor`."""
    if isinstance(setting, tuple):
        return tuple(part * factor for part in setting)
    return setting * factor
