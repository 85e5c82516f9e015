"""What the training tests share."""

import numpy as np
import pytest

import mf_reference as mf

TRAIN, TEST = mf.make_ratings(60, 40, 1200, rank=2, noise=0.3).split(0.2)
SMALL = mf.make_ratings(9, 7, 30)
RULES = [mf.ALS(), mf.SGD(), mf.SGD(batch_size=32), mf.FullBatch()]

each_rule = pytest.mark.parametrize("rule", RULES, ids=repr)


def needs(engine):
    """The engine's name. Skips the test if it is not installed."""
    pytest.importorskip(engine)
    return engine


def start(ratings, rank=3, biases=True):
    rng = np.random.default_rng(7)
    P, Q = (rng.normal(0, 0.3, (rows, rank)) for rows in ratings.shape)
    b, c = (rng.normal(0, 0.3, rows) for rows in ratings.shape)
    return (P, Q, b, c) if biases else (P, Q)


def changed(ratings, values=None, weights=None):
    values = ratings.values if values is None else values
    return mf.Ratings(ratings.users, ratings.items, values, ratings.shape, weights)


def named(ratings, keep=slice(None)):
    """The same ratings as if read from a file of their own, which numbers its ids afresh."""
    part = ratings[keep]
    users, items = [f"u{i}" for i in part.users], [f"é{j}" for j in part.items]
    return mf.Ratings.from_frame({"user": users, "item": items, "rating": part.values})


def rmse_of_mean(train, test):
    return np.sqrt(np.mean((test.values - train.values.mean()) ** 2))


def assert_close(actual, expected, within=1e-12):
    assert len(actual) == len(expected)
    for ours, theirs in zip(actual, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=within, atol=within, equal_nan=False)


def assert_same(actual, expected):
    for ours, theirs in zip(actual, expected, strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)
