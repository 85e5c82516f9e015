"""Counting and grouping observations by row."""

import numpy as np

from ..aliases import Array
from ..data.ratings import Ratings, adopt, remembered


def counts(ratings: Ratings) -> Array:
    """How many observations each user, and then each item, has."""

    def count() -> Array:
        total = np.zeros(sum(ratings.shape), np.intp)
        np.add.at(total, ratings.users, 1)
        np.add.at(total[ratings.shape[0] :], ratings.items, 1)
        return total

    return remembered(ratings, "counts", None, count)


def with_values(ratings: Ratings, values: Array) -> Ratings:
    """The same observations with other values. They need not be counted again."""
    twin = adopt(ratings.users, ratings.items, values, ratings.shape, ratings.weights)
    remembered(twin, "counts", None, lambda: counts(ratings))
    return twin


def counts_by_side(ratings: Ratings) -> list[Array]:
    """The users' counts and the items' counts."""
    return np.split(counts(ratings), [ratings.shape[0]])


def neighbours_sharing_a_row(ratings: Ratings) -> int:
    """How many observations have the same user as the one before them, or the same item."""
    users, items = ratings.users, ratings.items
    return int(np.count_nonzero((users[1:] == users[:-1]) | (items[1:] == items[:-1])))


def stable_order(keys: Array) -> Array:
    """The stable argsort of keys from 0 to 2³¹, several times faster than NumPy's own."""
    if keys.max(initial=0) < 2**16:
        return np.argsort(keys.astype(np.uint16), kind="stable")  # NumPy uses a radix sort here.
    # With its position in its low 32 bits, each key is unique, so any sort is stable.
    packed = (keys.astype(np.int64) << 32) | np.arange(len(keys))
    packed.sort()
    packed &= 2**32 - 1
    return packed


def batch_ends(size: int, batch_size: int) -> Array:
    """Where each batch of `size` observations ends. The last may be short."""
    step = min(batch_size, size + 1)  # A larger batch size need not fit NumPy's integers.
    return np.minimum(np.arange(0, size, step) + step, size)
