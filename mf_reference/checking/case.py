"""One input to the code under test, and the form that every result takes."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..aliases import Array
from ..data.ratings import Ratings, adopt
from ..objective import Factors

Result = tuple[Array, ...]
"""The parts of any oracle's result, in float64. A loss, a residual or a prediction is one part."""

Kept = dict[tuple[int, int], list[Array]]
"""For a user and an item, which of their k factors dropout has kept at each visit."""


class Sizes(NamedTuple):
    """The numbers of users, items, factors and observations."""

    m: int
    n: int
    k: int
    N: int


class Case(NamedTuple):
    """Everything that one call is given. The checked dtype holds each of its arrays exactly."""

    name: str
    ratings: Ratings
    factors: Factors
    lr: float
    l2: float
    mean: float
    batch_size: int
    epochs: int
    listed: bool
    """Whether the code sees a list of observations, or else a matrix."""
    fill: float
    """What a matrix R holds in its missing cells."""
    missing_weight: float
    """What a matrix of weights holds there."""
    intercept: float = 0.0
    """Where a mean that a trainer learns begins."""
    is_resumed: bool = False
    """Whether a trainer has run epochs before this start, and so may have stopped already."""
    drift: Factors | None = None
    """How far a gradient that is left over from earlier calls moves each part."""
    kept: Kept | None = None
    """What dropout was seen to do, once the code has run."""

    @property
    def sizes(self) -> Sizes:
        return Sizes(*self.ratings.shape, self.factors[0].shape[1], len(self.ratings))

    @property
    def has_gaps(self) -> bool:
        m, n, _, N = self.sizes
        return m * n > N

    def with_values(self, values: Array) -> "Case":
        """This case with other ratings in the same cells."""
        old = self.ratings
        return self._replace(ratings=adopt(old.users, old.items, values, old.shape, old.weights))

    def mapped(self, change: Callable[[Array], Array]) -> "Case":
        """This case with `change` applied to its ratings, weights and factors."""
        old = self.ratings
        weights = None if old.weights is None else change(old.weights)
        ratings = adopt(old.users, old.items, change(old.values), old.shape, weights)
        return self._replace(ratings=ratings, factors=tuple(map(change, self.factors)))


def flat(result: Result) -> Array:
    """All the entries of a result, as one vector."""
    return np.concatenate(result, axis=None)


def largest(*arrays: Array) -> float:
    """The largest magnitude in the arrays, or NaN if they hold one."""
    return float(np.abs(flat(arrays)).max(initial=0))
