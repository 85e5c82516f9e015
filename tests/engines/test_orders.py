"""Shuffles and blocks: what they visit, and that engines and threads do not change the result."""

from collections import Counter
from contextvars import copy_context
from itertools import islice

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mf_reference as mf
from mf_reference.engines.orders import Blocks, Shuffles, known_shuffles, shuffled
from mf_reference.strategies import problems

TRAIN, TEST = mf.make_ratings(300, 200, 15_000, rank=3, noise=0.4).split(0.2)


@pytest.mark.parametrize("size", [0, 1, 2, 255, 256, 257, 2**15, 2**15 + 1, 100_000])
def test_a_shuffle_is_a_permutation(size):
    assert np.array_equal(np.sort(shuffled(size, np.random.default_rng(0))), np.arange(size))


def test_each_permutation_is_as_likely_as_another():
    rng = np.random.default_rng(0)
    counts = Counter(tuple(shuffled(4, rng).tolist()) for _ in range(24 * 200))
    assert len(counts) == 24
    assert sum((count - 200) ** 2 / 200 for count in counts.values()) < 49.7  # χ²(23) at 0.999


def test_a_long_shuffle_favours_no_place():
    order = shuffled(100_000, np.random.default_rng(0))
    for a, b in ((np.arange(len(order)), order), (order[1:], order[:-1])):
        counts = np.bincount(a // 10_000 * 10 + b // 10_000)
        assert ((counts - 1000) ** 2 / 1000).sum() < 126.1  # χ²(81) at 0.999


@pytest.mark.parametrize("room", [0, 2, 5])
def test_known_shuffles_are_those_that_the_seed_gives(room, monkeypatch):
    def orders(seed):
        shuffles = Shuffles(50, np.random.default_rng(seed))
        return [shuffles.draw() for _ in range(5)]

    monkeypatch.setattr("mf_reference.engines.orders._MOST_KNOWN_BYTES", room * 50 * 8)
    sharing = copy_context()
    sharing.run(known_shuffles.set, {})
    first, again, other = (sharing.run(orders, seed) for seed in (0, 0, 1))
    np.testing.assert_equal([first, again, other], [orders(0), orders(0), orders(1)])
    assert sum(a is b for a, b in zip(first, again, strict=True)) == room


def assert_conflict_free(ratings, seed):
    rng = np.random.default_rng(seed)
    blocks = Blocks(ratings, rng)
    strata = blocks.draw_strata()
    assert np.array_equal(np.sort(blocks.draw()), np.arange(len(ratings)))
    for spans in strata:
        for rows in (ratings.users, ratings.items):
            held = np.concatenate([np.unique(rows[blocks.arrangement[a:b]]) for a, b in spans])
            assert len(held) == len(np.unique(held))
    return blocks


@given(problems(layouts=["ratings"], keywords=[], min_size=1, max_size=40), st.integers(0, 99))
def test_blocks_visit_everything_once_and_a_stratum_shares_no_row(problem, seed):
    assert_conflict_free(problem.R, seed)


def test_the_same_on_a_finer_grid_with_one_user_who_has_half_of_the_ratings():
    rng, size = np.random.default_rng(0), 600_000
    users = rng.integers(0, 20_000, size) * (rng.random(size) < 0.5)
    ratings = mf.Ratings(users, rng.integers(0, 5000, size), np.zeros(size))
    assert assert_conflict_free(ratings, 0).groups == 16


@pytest.mark.parametrize("longer", ["users", "items"])
def test_a_block_takes_the_rows_of_the_longer_side_a_few_at_a_time(longer):
    rng, size = np.random.default_rng(0), 600_000
    many, few = rng.integers(0, 30_000, size), rng.integers(0, 2000, size)
    cells = (many, few) if longer == "users" else (few, many)
    blocks = assert_conflict_free(mf.Ratings(*cells, np.zeros(size)), 0)
    start, stop = blocks.draw_strata()[0, 0]
    rows = many[blocks.arrangement[start:stop]]
    for row in np.unique(rows):
        assert np.ptp(np.flatnonzero(rows == row)) < len(rows) / 8


RULES = [
    mf.SGD(0.02, 0.05, order="blocks"),
    mf.SGD(0.02, 0.05, order="blocks", batch_size=16, lr_decay=0.5),
    mf.SGD(0.02, 0.05, order="blocks", lr_decay=0.5),
    mf.SGD(0.02, 0.05, order="shuffle", lr_decay=0.5),
    mf.SGD(0.02, 0.05, order="given"),
]


@pytest.mark.parametrize("rule", RULES, ids=repr)
@pytest.mark.parametrize("engine", ["numpy", "numba", "torch"])
def test_fit_is_the_sequential_loop_over_the_rules_orders(rule, engine):
    pytest.importorskip(engine)
    before, run = (mf.fit(TRAIN, rule, rank=3, epochs=n, engine=engine, rng=3) for n in (0, 3))
    factors, keywords = (
        before.factors,
        {"l2": 0.05, "mean": run.mean, "batch_size": rule.batch_size},
    )
    orders = list(islice(rule.orders(TRAIN, rng=3), 3))
    assert np.array_equal(orders[0], orders[1]) == (rule.order == "given")
    for n, order in enumerate(orders):
        factors = mf.sgd_epoch(TRAIN, factors, lr=0.02 * rule.lr_decay**n, order=order, **keywords)
    for actual, expected in zip(run.factors, factors, strict=True):
        np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-12)
    rmse = np.mean(mf.residual(TRAIN, factors, mean=run.mean) ** 2) ** 0.5
    assert run.history[-1].train_rmse == pytest.approx(rmse, rel=1e-12)


@pytest.mark.parametrize(
    ("rule", "dtype"),
    [
        (mf.SGD(order="blocks"), "float64"),
        (mf.SGD(order="blocks", optimizer="adam", penalty="row"), "float32"),
        (mf.SGD(order="shuffle"), "float64"),
    ],
    ids=str,
)
def test_the_number_of_threads_changes_no_bit(rule, dtype, monkeypatch):
    team = pytest.importorskip("mf_reference.engines.compiled.team")
    monkeypatch.setattr(team, "WORTH_A_THREAD", 1)
    monkeypatch.setattr(team, "PIECE", 1000)
    keywords = {"rank": 3, "epochs": 4, "dtype": dtype, "engine": "numba"}
    runs = [mf.fit(TRAIN[:], rule, threads=n, **keywords) for n in (1, 2, 3, 20, 10**9)]
    assert len({b"".join(part.tobytes() for part in run.factors) for run in runs}) == 1
    (rmse,) = {run.history[-1].train_rmse for run in runs}
    assert rmse == pytest.approx(runs[0].score(TRAIN, clip=False).rmse, rel=1e-5)


def test_blocks_converge_as_well_as_a_shuffle_even_on_sorted_ratings():
    pytest.importorskip("numba")
    train = TRAIN[np.lexsort((TRAIN.values, TRAIN.users))]

    def curves(order):
        keywords = {"rank": 3, "epochs": 30, "eval_every": 10, "test": TEST, "engine": "numba"}
        runs = (mf.fit(train, mf.SGD(order=order), rng=seed, **keywords) for seed in range(4))
        return np.mean([[e.test_rmse for e in run.history[9::10]] for run in runs], 0)

    shuffle = curves("shuffle")
    assert (curves("blocks") < 1.005 * shuffle).all()
    assert (curves("given") > 1.005 * shuffle).any()  # so a poor order would show
