"""Limits on the inputs that sound code may have."""

from collections.abc import Callable, Collection
from functools import partial
from typing import NamedTuple

import numpy as np

from ...data.ratings import pair_keys
from ..case import Case


class Limit(NamedTuple):
    """What the code needs, and whether a case lacks that."""

    text: str
    broken_by: Callable[[Case], object]
    trainers_only: bool = False
    """A function of the factors that fails on such an input is faulty."""
    is_loose: bool = False
    """Whether code with this limit may get by on some inputs outside it."""


def _has_fewer(count: int, case: Case) -> bool:
    return len(case.ratings) < count


def _has_unrated_row(case: Case) -> bool:
    ratings = case.ratings
    return (len(np.unique(ratings.users)), len(np.unique(ratings.items))) != ratings.shape


def _has_lone_rating(case: Case) -> bool:
    m, n, _, N = case.sizes
    return min(m, n, N) < 2 or (case.batch_size > 1 and N % case.batch_size == 1)


FEWEST = {f"{count} or more": count for count in range(2, 21)}
"""The limits on the number of ratings."""

LIMITS = {
    "several": Limit(
        "two or more users, items and ratings at a time", _has_lone_rating, True, True
    ),
    "rank above 1": Limit("a rank above 1", lambda case: case.sizes.k == 1, True, True),
    "low rank": Limit(
        "a rank that is at most the numbers of users and of items",
        lambda case: case.sizes.k > min(case.ratings.shape),
        True,
        True,
    ),
    "penalised": Limit("a penalty above 0", lambda case: case.l2 == 0, True, True),
    "from 1": Limit(
        "ratings on a scale that starts near 1", lambda case: (case.ratings.values < 1).any(), True
    ),
    "complete": Limit("a matrix without missing cells", lambda case: case.has_gaps),
    "whole": Limit("whole-number ratings", lambda case: (case.ratings.values % 1).any()),
    "positive": Limit("ratings above 0", lambda case: (case.ratings.values <= 0).any()),
    "nonzero": Limit("ratings other than 0", lambda case: (case.ratings.values == 0).any()),
    "nonnegative": Limit("ratings of 0 or more", lambda case: (case.ratings.values < 0).any()),
    "positive mean": Limit(
        "ratings whose mean is not negative", lambda case: case.ratings.values.sum() < 0
    ),
    "one positive": Limit(
        "at least one rating above 0", lambda case: (case.ratings.values <= 0).all(), True
    ),
    "rated": Limit("a rating for every user and every item", _has_unrated_row),
    "distinct": Limit(
        "each (user, item) pair at most once",
        lambda case: len(np.unique(pair_keys(case.ratings))) < case.sizes.N,
    ),
    "up to 5": Limit(
        "ratings on a scale that ends near 5", lambda case: (case.ratings.values > 5).any(), True
    ),
    **{
        name: Limit(f"{count} ratings or more", partial(_has_fewer, count), True)
        for name, count in FEWEST.items()
    },
}


def is_within(limits: Collection[str], case: Case) -> bool:
    return not any(LIMITS[name].broken_by(case) for name in limits)
