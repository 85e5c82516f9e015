"""The observations row by row, as the compiled loops read them. The ratings remember them."""

import numpy as np

from ...aliases import Array
from ...data.ratings import Ratings, adopt, remembered
from . import sorting
from .build import specialised

WORTH_GROUPING = 2**18
"""With fewer ratings, the rows tend to stay in the cache in any order."""

_Grouped = tuple[Array, Array, Array, Array]


def grouped(ratings: Ratings, side: str, dtype: np.dtype[np.floating]) -> _Grouped:
    """Where each row of that side starts, and the partners, ratings and weights, row by row."""

    def group() -> _Grouped:
        if side == "users":
            own, other, height = ratings.users, ratings.items, ratings.shape[0]
        else:
            own, other, height = ratings.items, ratings.users, ratings.shape[1]
        weights = ratings.values[:0] if ratings.weights is None else ratings.weights
        starts, size = np.zeros(height + 1, np.int64), len(ratings)
        out = np.empty(size, np.uint32), np.empty(size, dtype), np.empty(len(weights), dtype)
        specialised(sorting).by_row(own, (other, ratings.values, weights), starts, out)
        return starts, *out

    return remembered(ratings, f"ratings by {side}", dtype, group)


def user_by_user(ratings: Ratings) -> Ratings:
    """The same ratings with each user's together, unless they are few or mostly lie so already."""

    def regroup() -> Ratings | None:
        repeats = np.count_nonzero(ratings.users[1:] == ratings.users[:-1])
        if len(ratings) < WORTH_GROUPING or repeats > len(ratings) / 2:
            return None
        starts, items, values, weights = grouped(ratings, "users", ratings.values.dtype)
        users = np.arange(ratings.shape[0], dtype=np.int32).repeat(np.diff(starts))
        kept = None if ratings.weights is None else weights
        return adopt(users, items.view(np.int32), values, ratings.shape, kept)

    return remembered(ratings, "user by user", None, regroup) or ratings
