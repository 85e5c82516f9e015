"""The ratings that the benchmarks run on."""

from argparse import Namespace
from functools import lru_cache

import mf_reference as mf

SHAPES = {
    "100K": (943, 1682, 10**5),
    "1M": (6040, 3706, 10**6),
    "10M": (70_000, 10_700, 10**7),
    "100M": (480_000, 17_800, 10**8),
}
FILES = {
    "movielens": "ml-latest-small/ratings.csv",
    "movietweetings": "movietweetings-100k/ratings.dat",
}


@lru_cache(maxsize=1)
def synthetic(name: str, small: bool) -> mf.Ratings:
    return mf.make_ratings(*((150, 100, 6000) if small else SHAPES[name]))


def load(name: str, args: Namespace) -> mf.Ratings | None:
    """Those ratings, or None if their file is absent."""
    if name in SHAPES:
        return synthetic(name, args.small)
    path = args.real / FILES[name]
    return mf.read_ratings(path) if path.exists() else None


def standardised_split(ratings: mf.Ratings) -> tuple[mf.Ratings, mf.Ratings]:
    """Train and test, with mean 0 and spread 1, so that one set of rates suits all the data."""
    values = (ratings.values - ratings.values.mean()) / ratings.values.std()
    return mf.Ratings(ratings.users, ratings.items, values, ratings.shape).split(0.1)
