"""The ratings that `fit` and `compare` are given, and the shares that they hold out."""

import os
from numbers import Real
from typing import Any

import numpy as np

from ..arguments import rounded
from ..data.columns import named_roles
from ..data.dense import Dense
from ..data.inputs import as_data
from ..data.ratings import Ratings, observations
from ..validation import number


def require_ratings(name: str, ratings: Any) -> Ratings:
    """Any form of R as a `Ratings` of floats, with something in it to learn from or to score."""
    if isinstance(ratings, str | os.PathLike):
        raise ValueError(f"{name} is a path. Read it first, with read_ratings.")
    if isinstance(ratings, tuple):
        raise ValueError(f"{name} is a tuple. Pass Ratings(users, items, values), or an array.")
    if hasattr(ratings, "columns"):
        if named_roles(list(getattr(ratings, "column_names", ratings.columns))) < 3:
            raise ValueError(
                f"{name} is a table. Pass Ratings.from_frame({name}, user=, item=, rating=) if it "
                f"lists ratings, or Ratings.from_dense({name}) if it is a matrix of users by items."
            )
        ratings = Ratings.from_frame(ratings)
    data = as_data(ratings)
    if isinstance(data, Dense) and _lists_ratings(data):
        raise ValueError(
            f"{name} has shape {data.shape} and looks like rows of user, item and rating. Pass "
            f"Ratings.from_frame(dict(zip(['user', 'item', 'rating'], np.transpose({name})))), or "
            f"Ratings.from_dense({name}) if it is a matrix of users by items."
        )
    ratings = observations(data)
    if len(ratings) == 0 or (ratings.weights is not None and not ratings.weights.any()):
        raise ValueError(f"{name} has no ratings, or none with a weight above 0.")
    return rounded(ratings)


def hold_out(train: Ratings, name: str, held: Any, rng: Any) -> tuple[Ratings, Ratings]:
    """The ratings to train on and those to score. `held` is the latter, or their share."""
    if held is None:
        raise ValueError(f"{name} is None, but it must be ratings, or a share to hold out.")
    if not isinstance(held, Real):
        return train, require_ratings(name, held)
    if not 0 < number(name, held) < 1:
        raise ValueError(f"{name} is {held}, but a share lies between 0 and 1.")
    train, part = train.split(float(held), rng=rng)
    if not len(train) or not len(part):
        raise ValueError(
            f"{name} is {held}, which leaves {len(train)} ratings to train on and {len(part)} "
            "to score. Bring more ratings, or change the share."
        )
    return require_ratings(f"train, less {name},", train), require_ratings(name, part)


def _lists_ratings(data: Dense) -> bool:
    """Whether a narrow matrix without gaps starts with two columns of ids, and then ratings."""
    rows, columns = data.shape
    if columns not in (3, 4) or rows < 10 or not data.M.all():
        return False
    ids, values = data.R[:, :2].astype(float), data.R[:, 2].astype(float)
    return bool((ids == np.floor(abs(ids))).all() and ids.max() > 3 * abs(values).max() > 0)
