"""Synthetic ratings."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mf_reference as mf
from mf_reference.data.ratings import pair_keys


@given(st.integers(1, 90), st.integers(1, 90), st.floats(0, 1), st.integers(0, 99))
def test_exactly_count_distinct_pairs_at_any_density(m, n, density, seed):
    count = round(density * m * n)
    made = mf.make_ratings(m, n, count, rng=seed)
    ratings = mf.Ratings(made.users, made.items, made.values, (m, n))
    assert len(made) == len(set(pair_keys(ratings))) == count and made.shape == (m, n)
    assert count < m or len(set(made.users)) == m


def test_the_seed_decides():
    first, again, other = (mf.make_ratings(30, 20, 99, rng=seed).values for seed in (1, 1, 2))
    assert first.tolist() == again.tolist() != other.tolist()


def test_values_are_low_rank_plus_noise():
    def matrix(noise):
        ratings = mf.make_ratings(200, 100, 20_000, rank=3, noise=noise)
        return ratings.values[np.argsort(pair_keys(ratings))].reshape(200, 100)

    assert np.linalg.matrix_rank(matrix(0)) == 3 + 2  # and the two biases
    assert (matrix(0.5) - matrix(0)).std() == pytest.approx(0.5, rel=0.03)


def test_it_resembles_movielens_1m():
    ratings = mf.make_ratings(6040, 3706, 10**6)
    assert len(np.unique(pair_keys(ratings))) == 10**6
    assert 3.4 < ratings.values.mean() < 3.7 and 1 < ratings.values.std() < 1.2
    for index in ratings.users, ratings.items:
        counts = np.bincount(index)
        assert counts.max() > 10 * np.median(counts)
        assert abs(np.corrcoef(index[1:], index[:-1])[0, 1]) < 0.01


def test_refusals():
    with pytest.raises(ValueError, match="only 12 distinct pairs"):
        mf.make_ratings(3, 4, 13)
    with pytest.raises(MemoryError, match="GB"):
        mf.make_ratings(10**8, 10**8, 10**15)
    with pytest.raises(ValueError, match="noise is -1"):
        mf.make_ratings(noise=-1)


@pytest.mark.parametrize(
    ("m", "n", "oversampling", "seeds"),
    [(200, 200, 3, [16]), (40, 40, 1, range(20)), (300, 5, 1.1, range(5)), (2, 90, 1, range(5))],
)
def test_the_cells_of_a_rank_1_problem_determine_it(m, n, oversampling, seeds):
    pytest.importorskip("scipy")
    for seed in seeds:
        ratings, (P, Q) = mf.make_completion(m, n, 1, oversampling=oversampling, rng=seed)
        users, items, values = ratings.users, ratings.items, ratings.values
        assert len(set(zip(users, items, strict=True))) == round(oversampling * (m + n - 1))
        p, q = np.full(m, np.nan), np.full(n, np.nan)
        p[0] = 1
        for _ in range(m):  # each cell passes a known factor on, from its row or from its column
            known = ~np.isnan(p[users])
            q[items[known]] = values[known] / p[users[known]]
            known = ~np.isnan(q[items])
            p[users[known]] = values[known] / q[items[known]]
        np.testing.assert_allclose(np.outer(p, q), P @ Q.T, rtol=1e-9)
