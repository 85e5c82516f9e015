"""The observations as the code sees them: which ones, with which ratings, in which order."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...aliases import Array
from ...calling.inputs import matrix
from ..case import Case
from .method import ITEMS, USERS, Method

ORDERS: dict[str, Callable[[Array, Array], Array]] = {
    "by_user": lambda users, items: np.argsort(users, kind="stable"),
    "by_item": lambda users, items: np.argsort(items, kind="stable"),
    "row_major": lambda users, items: np.lexsort((items, users)),
    "column_major": lambda users, items: np.lexsort((users, items)),
    "reversed": lambda users, items: np.arange(len(users))[::-1],
}
RANDOM_ORDERS = {
    "any": "in any order",
    "sampled": "drawn with replacement",
    "one drawn": "of which an epoch draws one",
}
"""A pass has each observation once, as many drawn at random, or only one."""

RESCALINGS: dict[str, Callable[[Array], Array]] = {
    "by the largest": lambda r: r / np.abs(r).max(),
    "to 0 and 1": lambda r: (r - r.min()) / (r.max() - r.min()),
    "to z-scores": lambda r: (r - r.mean()) / r.std(),
    "from 1 and the largest": lambda r: (r - 1) / (r.max() - 1),
    "from 1 and 5": lambda r: (r - 1) / 4,
}


class Cells(NamedTuple):
    """Observations, and perhaps missing cells that the code takes for observations."""

    users: Array
    items: Array
    values: Array
    weights: Array
    predicted: Array
    """0 where the prediction is left out of the error."""
    counted: Array
    """0 where the cell does not count towards N or the penalty."""
    places: Array
    """Where each stands in the list of observations, or in the flattened matrix."""

    def rows(self, side: int) -> Array:
        return self.users if side == USERS else self.items

    def take(self, which: Array | slice) -> "Cells":
        return Cells(*[column[which] for column in self])

    def as_observed(self) -> "Cells":
        """The same cells, with the missing ones treated like the others."""
        ones = np.ones(len(self.users))
        return self._replace(predicted=ones, counted=ones)


class Batch:
    """The cells of one step, among all those of its epoch."""

    def __init__(self, cells: Cells, case: Case, epoch: "Batch | None" = None) -> None:
        self.cells, self.case, self.epoch = cells, case, epoch or self

    @cached_property
    def N(self) -> float:
        return max(self.cells.counted.sum(), 1)

    @cached_property
    def counts(self) -> list[Array]:
        """For each side, how many observations each row has."""
        return [self.sums(side, self.cells.counted) for side in (USERS, ITEMS)]

    def sums(self, side: int, amounts: Array) -> Array:
        """For each row of a side, the total of its cells' `amounts`."""
        return np.bincount(self.cells.rows(side), amounts, self.case.ratings.shape[side])


def seen(case: Case, method: Method, order: Sequence[int] | None = None) -> Cells:
    """The cells that such code uses, in its own order, or in `order` if its own is random."""
    cells = every = observed(case)
    if method.mask or (method.zeros and not case.listed) or method.model == "confidence":
        every = all_cells(case)
    if method.model == "confidence":  # a 1 where there is a rating, and a 0 with weight 1 elsewhere
        (alpha,), rated = method.model_settings, every.counted * np.nan_to_num(every.values)
        cells = every.as_observed()._replace(values=1.0 * (rated > 0), weights=1 + alpha * rated)
    for hook in (method.mask, method.pairs):
        cells = hook(cells, every, case) if hook else cells
    cells = _visited(cells, case, method, order)
    if method.zeros:
        cells = method.zeros(cells, _visited(every, case, method, order), case)
    if method.weights:
        cells = method.weights(cells, every, case)
    if isinstance(method.rescale, str) and len(cells.values):
        return cells._replace(values=RESCALINGS[method.rescale](cells.values))
    is_factor = isinstance(method.rescale, float)
    return cells._replace(values=cells.values * method.rescale) if is_factor else cells


def observed(case: Case) -> Cells:
    """The observations as they are given."""
    ratings, ones = case.ratings, np.ones(len(case.ratings))
    users, items = ratings.users.astype(np.intp), ratings.items.astype(np.intp)
    weights = ones if ratings.weights is None else ratings.weights
    places = np.arange(len(users)) if case.listed else users * ratings.shape[1] + items
    return Cells(users, items, ratings.values, weights, ones, ones, places)


def all_cells(case: Case) -> Cells:
    """Every cell of the matrix, row by row, with what the code is given there."""
    ratings, (m, n) = case.ratings, case.ratings.shape
    weights = 1.0 if ratings.weights is None else ratings.weights
    R = matrix(ratings, ratings.values, case.fill).ravel()
    W = matrix(ratings, weights, case.missing_weight).ravel()
    M = matrix(ratings, 1.0, 0.0).ravel()
    users, items = np.divmod(np.arange(m * n), n)
    return Cells(users, items, R, W, M, M, np.arange(m * n))


def declared_order(method: Method, users: Array, items: Array) -> Array | None:
    """The indices that the method's order gives, or None if that is as given or random."""
    if method.order is None or method.order in RANDOM_ORDERS:
        return None
    arrange = ORDERS[method.order] if isinstance(method.order, str) else method.order
    return np.asarray(arrange(users.astype(np.int64), items.astype(np.int64)), np.intp)


def _visited(cells: Cells, case: Case, method: Method, order: Sequence[int] | None) -> Cells:
    size = len(cells.users)
    if order is not None:  # the code may see fewer cells than there are observations, or more
        indices = [place for place in order if place < size]
        indices += [] if method.order == "one drawn" else range(len(order), size)
        cells = cells.take(np.array(indices, np.intp))
    elif (declared := declared_order(method, cells.users, cells.items)) is not None:
        cells = cells.take(declared)
    if method.tail is None or method.tail.axis == "k":
        return cells
    axis, kept, terms = method.tail
    places = {"m": cells.users, "n": cells.items, "N": np.arange(size) - size + case.sizes.N}
    inside = places[axis] < kept(getattr(case.sizes, axis))
    if "errors" in terms:
        return cells._replace(weights=cells.weights * inside)
    return cells.take(inside) if "cells" in terms else cells
