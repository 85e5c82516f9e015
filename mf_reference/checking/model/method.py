"""What a piece of code computes, as one value for each choice that implementations make."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

from ...aliases import Array
from ...optimizers import OptimizerFunction

P, Q, USER_BIAS, ITEM_BIAS, MEAN = range(5)
"""The parts that can be trained. The last is a mean that is learnt like a bias."""

USERS, ITEMS = 0, 1
"""The two sides."""

Hook: TypeAlias = Callable[..., Any]
"""Takes the place of one piece of the model. The field that holds it says which."""

PerPart: TypeAlias = tuple[float, float, float, float]
SAME: PerPart = (1.0, 1.0, 1.0, 1.0)


def side_of(part: int) -> int:
    """Whether a part has a row for each user or for each item. A learnt mean moves with users."""
    return ITEMS if part in (Q, ITEM_BIAS) else USERS


def other(side: int) -> int:
    return USERS if side == ITEMS else ITEMS


class Tail(NamedTuple):
    """Only the first `kept(size)` users, items, factors or observations take part in `terms`."""

    axis: str
    """One of "m", "n", "k" and "N"."""
    kept: Callable[[int], int]
    terms: tuple[str, ...]
    """Some of "cells", "errors", "dot", "data" and "penalty"."""


class Method(NamedTuple):
    """The fields down to `model_settings` are `check`'s keywords. Those after it are faults."""

    lr: float | None = None
    """A rate that the code has built in. If None it uses the one that it is given, as for l2."""
    l2: float | None = None
    bias_lr: float | None = None
    """A rate that it has built in for the biases alone. `bias_l2` is such a penalty."""
    bias_l2: float | None = None
    mean: float | str | None = None
    batch_size: int | str | None = None
    scale: str = "half"
    loss: str = "squares"
    data_factor: float = 1.0
    data_per: str | None = None
    penalty: str | Hook = "row"
    bias_penalty: str | None = None
    """How often the biases' penalty counts, if not as the factors' does."""
    l2_factor: PerPart = SAME
    l2_per: str | None = None
    shrink: str = "with the step"
    lr_factor: PerPart = SAME
    update: str = "simultaneous"
    loop: str = "by epoch"
    passes: int = 1
    early_stop: bool = False
    schedule: str | None = None
    lr_decay: float = 1.0
    decay_by: str | int = "epoch"
    order: str | Callable[[Array, Array], Array] | None = None
    drop_last: bool = False
    optimizer: str | OptimizerFunction = "plain"
    settings: tuple[tuple[str, float], ...] = ()
    form: str | None = None
    lazy: bool | None = None
    clock: str | None = None
    clip: str | None = None
    clip_at: float = 1.0
    clips_penalty: bool = True
    sides: tuple[str, ...] = ("users", "items")
    half_sweeps: bool = False
    solver: str = "exact"
    solver_steps: int = 1
    rescale: str | float | None = None
    biases: str = "added"
    dropout: tuple[float, ...] = ()
    nonnegative: bool = False
    model: str = "linear"
    model_settings: tuple[float, ...] = ()

    mask: Hook | None = None
    """From the observed cells and all cells to the cells that are used. So are the next three."""
    pairs: Hook | None = None
    zeros: Hook | None = None
    weights: Hook | None = None
    mean_of_all: bool = False
    """Whether a mean of its own counts all ratings but 0, whichever it leaves out."""
    tail: Tail | None = None
    offsets: Hook | None = None
    """In place of `terms.own_biases`."""
    errors: Hook | None = None
    """In place of `links.linear`."""
    operands: Hook | None = None
    """In place of `terms.pulls`."""
    landing: Hook | None = None
    """For a side and its rows: which observations' pulls count, and which of their penalties."""
    norm: Hook | None = None
    """In place of `terms.squared`."""
    data_sign: int = 1
    penalty_sign: int = 1
    negated: bool = False
    outside_lr: bool = False
    l2_on_data: bool = False
    """Whether λ multiplies the data term, in place of a penalty."""
    carried: tuple[bool, bool] = (False, False)
    """Whether the data term's gradient, and the penalty's, pile up over the steps or the rows."""
    timing: Hook | None = None
    """From the right t and the `Stepper` to the t that the optimizer is given."""
    reset: tuple[str, bool] | None = None
    """After which "step" or "epoch" the optimizer's state is lost, and whether t is too."""
    shared: tuple[bool, bool] = (False, False)
    """Whether the two sides share one optimizer state, and whether all of a side's rows do."""
    unmerged: str | None = None
    """How the observations of one row reach the optimizer one by one: "in turn" or "at once"."""
    from_old: bool = False
    """Whether a sweep solves for each side with the other's values from before the sweep."""
    raw_targets: bool = False
    """Whether a sweep solves for P and Q as if there were no mean and no biases."""
    stale_errors: bool = False
    """Whether every step of a pass uses the errors from before the pass."""
    skips_unrated: bool = False
