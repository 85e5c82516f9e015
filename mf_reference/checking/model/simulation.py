"""One run of the model: a method at work on a case."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...aliases import Array
from ..case import Case, Result
from ..tolerance.precision import Precision
from .cells import Batch, Cells, seen
from .method import ITEM_BIAS, ITEMS, MEAN, USER_BIAS, USERS, Method, P, Q

Order = tuple[int, ...]

OWN_MEANS = {
    "ratings": "the mean of the ratings",
    "users": "the mean of that user's ratings",
    "items": "the mean of that item's ratings",
    "cells": "the mean of all m·n cells, with 0 in the missing ones",
    "running": "the mean of the ratings that it has met so far",
    "learnt": "learnt like a bias, without a penalty",
    "learnt with a penalty": "learnt like a bias, with a penalty at each step",
    "learnt on average": "learnt like a bias, but from a batch's mean error and not their sum",
    "learnt from the ratings' mean": "learnt like a bias, from the mean of the ratings",
}


class Chance(NamedTuple):
    """What a run leaves to chance. By default it is nothing."""

    orders: tuple[Order, ...] = ()
    """Each pass's order."""
    epochs: int | None = None
    """The epoch at which it stops early."""
    rates: tuple[float, ...] = ()
    """The factor on the rate in each epoch after the first."""


_NOTHING = Chance()


class Jitter:
    """Random errors as large as rounding can be, which show how far a result is determined."""

    def __init__(self, precision: Precision, rng: np.random.Generator) -> None:
        self.precision, self.rng = precision, rng

    def on_sum(self, value: Array, size: Array, terms: Array | float) -> Array:
        """`value`, disturbed as a sum of that many terms whose magnitudes add up to `size`."""
        return value + self.precision.error(size, terms) * self._signs(np.shape(value))

    def on_stored(self, value: Array) -> Array:
        """`value`, disturbed as by being rounded twice."""
        error = 2 * self.precision.u * np.abs(value) + self.precision.tiny
        return value + error * self._signs(np.shape(value))

    def on_stepped(self, value: Array) -> Array:
        """`value`, stored and scaled by a rounded 1 − ηλ, which errs the same way at each step."""
        return self.on_stored(value) * (1 - self.precision.u / 2)

    def _signs(self, shape: tuple[int, ...]) -> Array:
        draws = self.rng.uniform(-0.5, 0.5, shape)
        return draws + np.copysign(0.5, draws)


class Simulation:
    """The parts as they stand, each as a matrix with a row for each user or item."""

    def __init__(
        self, case: Case, method: Method, chance: Chance = _NOTHING, noise: Jitter | None = None
    ) -> None:
        self.case = case if chance.epochs is None else case._replace(epochs=chance.epochs)
        self.asked_for = case.epochs
        self.method, self.chance, self.noise = method, chance, noise
        self.parts = {part: x.reshape(len(x), -1) for part, x in enumerate(case.factors)}
        self.lr = case.lr if method.lr is None else method.lr
        self.l2 = case.l2 if method.l2 is None else method.l2
        self.mean = case.mean if method.mean is None else 0.0
        if not isinstance(method.mean, str | None):
            self.mean = method.mean
        self.centre = 0.0
        """The one number that has been taken from every rating, if any."""
        self.passes_made = 0
        self.first = self.epoch(0)
        if str(method.mean).startswith("learnt"):
            start = case.ratings.values.mean() if "from" in str(method.mean) else case.intercept
            self.parts[MEAN] = np.array([[start]])
        self.before_the_pass = dict(self.parts)

    @property
    def biased(self) -> bool:
        return USER_BIAS in self.parts

    def epoch(self, number: int) -> Batch:
        """The cells of that pass over the ratings, less any mean that the code takes from them."""
        orders = self.chance.orders
        order = orders[number % len(orders)] if orders else None
        whole = Batch(seen(self.case, self.method, order), self.case)
        if self.method.mean in ("ratings", "users", "items", "cells"):
            whole.cells = self._centred(whole)
        return whole

    def kept(self, cells: Cells) -> Array:
        """What dropout multiplies each cell's k terms by. Without a record it has kept them all."""
        record, masks = self.case.kept or {}, np.ones((len(cells.users), self.case.sizes.k))
        for place, pair in enumerate(zip(cells.users.tolist(), cells.items.tolist(), strict=True)):
            if self.passes_made < len(visits := record.get(pair, [])):
                masks[place] = visits[self.passes_made]
        return masks / np.prod(1 - np.array(self.method.dropout))

    def result(self, parts: dict[int, Array]) -> Result:
        """Matrices for the parts, in the shapes that the factors have."""
        return tuple(parts[part].reshape(x.shape) for part, x in enumerate(self.case.factors))

    def rate_for(self, part: int) -> float:
        if self.method.bias_lr is not None and part not in (P, Q):
            return self.method.bias_lr
        return self.lr * self.factor_for(self.method.lr_factor, part)

    def factor_for(self, factors: Sequence[float], part: int) -> float:
        """A part's entry in a tuple of four. A learnt mean goes with the biases."""
        return factors[ITEM_BIAS if part == MEAN else part]

    def _centred(self, whole: Batch) -> Cells:
        cells, (m, n, _, N) = whole.cells, self.case.sizes
        if self.method.mean in ("users", "items"):
            side = USERS if self.method.mean == "users" else ITEMS
            means = whole.sums(side, cells.values) / whole.counts[side].clip(1)
            centre = means[cells.rows(side)]
        elif self.method.mean == "cells":
            centre = cells.values.sum() / (m * n)
        else:
            draws = self.method.order in ("sampled", "one drawn")
            of_all = self.method.mean_of_all or draws or self.method.tail
            values = self.case.ratings.values if of_all else cells.values
            values = values[values != 0] if self.method.mean_of_all else values
            centre = values.sum() / max(len(values), 1)
        if self.noise:
            size = np.abs(cells.values).max(initial=0)
            centre = self.noise.on_sum(centre, size, N)
        self.centre = float(centre) if np.ndim(centre) == 0 else 0.0
        return cells._replace(values=cells.values - centre * cells.counted)
