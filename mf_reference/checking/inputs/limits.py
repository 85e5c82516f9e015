"""Limits on the inputs that sound code may have."""

from collections.abc import Callable, Collection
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


def _has_unrated_row(case: Case) -> bool:
    ratings = case.ratings
    return (len(np.unique(ratings.users)), len(np.unique(ratings.items))) != ratings.shape


def _has_lone_rating(case: Case) -> bool:
    m, n, _, N = case.sizes
    return min(m, n, N) < 2 or (case.batch_size > 1 and N % case.batch_size == 1)


LIMITS = {
    "several": Limit("two or more users, items and ratings at a time", _has_lone_rating, True),
    "ten or more": Limit("ten ratings or more", lambda case: case.sizes.N < 10, True),
    "rank above 1": Limit("a rank above 1", lambda case: case.sizes.k == 1, True),
    "low rank": Limit(
        "a rank that is at most the numbers of users and of items",
        lambda case: case.sizes.k > min(case.ratings.shape),
        True,
    ),
    "penalised": Limit("a penalty above 0", lambda case: case.l2 == 0, True),
    "complete": Limit("a matrix without missing cells", lambda case: case.has_gaps),
    "whole": Limit("whole-number ratings", lambda case: (case.ratings.values % 1).any()),
    "positive": Limit("ratings above 0", lambda case: (case.ratings.values <= 0).any()),
    "nonzero": Limit("ratings other than 0", lambda case: (case.ratings.values == 0).any()),
    "nonnegative": Limit("ratings of 0 or more", lambda case: (case.ratings.values < 0).any()),
    "positive mean": Limit(
        "ratings whose mean is not negative", lambda case: case.ratings.values.sum() < 0
    ),
    "rated": Limit("a rating for every user and every item", _has_unrated_row),
    "distinct": Limit(
        "each (user, item) pair at most once",
        lambda case: len(np.unique(pair_keys(case.ratings))) < case.sizes.N,
    ),
}


def is_within(limits: Collection[str], case: Case) -> bool:
    return not any(LIMITS[name].broken_by(case) for name in limits)
