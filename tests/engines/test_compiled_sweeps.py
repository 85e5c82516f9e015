"""Numba's kernels for the whole loss and for ALS, at ranks and lengths that span several tiles."""

from unittest.mock import Mock, patch

import numpy as np
import pytest

import mf_reference as mf
from mf_reference.engines.registry import load
from mf_reference.engines.vectorised.als import Sweeps
from mf_reference.engines.vectorised.arrays import Arrays
from mf_reference.engines.vectorised.dense import DenseErrors
from mf_reference.interface import Setup
from mf_reference.objective import Objective

ENGINES = ("numba", "numpy")
team = pytest.importorskip("mf_reference.engines.compiled.team")


def problem(rank, biases, weighted):
    """Users with 0 to 79 ratings: fewer than the rank and more, in one chunk and in three."""
    rng = np.random.default_rng(rank)
    users = rng.permutation(np.repeat(np.arange(80), np.arange(80)))
    items, values = rng.integers(0, 90, len(users)), rng.uniform(0, 5, len(users))
    weights = rng.uniform(0, 2, len(users)) if weighted else None
    shapes = [(80, rank), (91, rank), 80, 91][: 4 if biases else 2]
    factors = tuple(rng.normal(0, 0.3, shape).astype(np.float32) for shape in shapes)
    return mf.Ratings(users, items, values, (80, 91), weights), factors


def loaded(operation, ratings, factors, threads=1):
    factors = tuple(part.astype(float) for part in factors)
    return load("numba", operation, Setup(ratings, factors, Objective(2.5, 3.0), threads=threads))


@pytest.mark.parametrize(
    ("rank", "biases", "weighted", "dtype"),
    [(17, False, False, "float64"), (23, True, True, "float64"), (32, True, False, "float32")],
)
def test_it_equals_autograd_without_falling_back(rank, biases, weighted, dtype):
    pytest.importorskip("torch")
    ratings, factors = problem(rank, biases, weighted)
    for l2 in (3.0, (3.0, 2.0, 1.0, 0.5)[: len(factors)]):
        for oracle in (mf.gradients, mf.als_sweep):
            with patch.object(Sweeps, "solve", side_effect=AssertionError):
                ours = oracle(ratings, factors, l2=l2, mean=2.5, dtype=dtype, engine="numba")
            theirs = oracle(ratings, factors, l2=l2, mean=2.5, engine="autograd")
            for part, expected in zip(ours, theirs, strict=True):
                room = 300 * np.finfo(dtype).eps * abs(expected).max()
                np.testing.assert_allclose(part, expected, rtol=0, atol=room)


@pytest.mark.parametrize("form", ["NaN gaps", "integers in columns", "weights"])
@pytest.mark.parametrize("share", [0.2, 0.8])
def test_a_dense_matrix_takes_compiled_loops_however_full_it_is(form, share, monkeypatch):
    monkeypatch.setattr(Arrays, "block", 200)  # so that there are several blocks of rows
    _, factors = problem(23, True, False)
    rng = np.random.default_rng(0)
    R, M = rng.integers(0, 6, (80, 91)), rng.random((80, 91)) < share
    M[10:20], M[5], M[-1, -1] = False, True, True
    keywords = {"l2": 3.0, "mean": 2.5}
    if form == "integers in columns":
        R, keywords["mask"] = np.asfortranarray(R, np.int8), np.asfortranarray(M)
    else:
        R = np.where(M, R, np.nan)
    if form == "weights":
        keywords["weights"] = R / 3
    for oracle, extra in [(mf.gradients, {}), (mf.batch_step, {"lr": 0.1, "update": "sequential"})]:
        with patch.object(DenseErrors, "pull", side_effect=AssertionError):
            ours = oracle(R, factors, engine="numba", **keywords, **extra)
        mf.assert_close(ours, oracle, R, factors, **keywords, **extra)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("shape", [(1, 1), (3, 130), (64, 128), (129, 65)])
def test_tiles_that_overhang_a_matrix_change_no_row(shape, dtype):
    rng = np.random.default_rng(1)
    M = rng.random(shape) < 0.8
    M[0, 0] = True
    R = np.where(M, rng.normal(size=shape), np.inf)
    factors, direction = ([rng.normal(size=(rows, 5)) for rows in shape] for _ in range(2))
    keywords = {"mask": M, "l2": 0.5, "dtype": dtype}
    ours = mf.gradients(R, factors, engine="numba", **keywords)
    mf.assert_close(ours, mf.gradients, R, factors, **keywords)
    curved = (mf.hessian_product(R, factors, direction, engine=e, **keywords) for e in ENGINES)
    for part, same in zip(*curved, strict=True):
        np.testing.assert_allclose(part, same, rtol=0, atol=1e4 * np.finfo(dtype).eps)


@pytest.mark.parametrize("optimizer", ["momentum", "adam", "sparse_adam"])
@pytest.mark.parametrize("lr", [0.01, (0.01, 0.02, 0.03, 0.04)])
def test_compiled_steps_carry_their_state_from_call_to_call(optimizer, lr):
    ratings, start = problem(23, True, False)
    keywords = {"lr": lr, "l2": 0.1, "update": "alternating", "optimizer": optimizer, "lazy": True}
    results = []
    for engine in ENGINES:
        factors, state = start, None
        for _ in range(3):
            factors, state = mf.batch_step(
                ratings, factors, state=state, return_state=True, engine=engine, **keywords
            )
        results.append(np.concatenate([x.ravel() for xs in (factors, *state.values()) for x in xs]))
    np.testing.assert_allclose(*results, rtol=1e-9, atol=1e-11)


@pytest.mark.parametrize("weighted", [False, True])
def test_ratings_regrouped_by_user_give_the_same_gradient_at_every_call(weighted, monkeypatch):
    monkeypatch.setattr("mf_reference.engines.compiled.grouping.WORTH_GROUPING", 1)
    ratings, factors = problem(23, True, weighted)
    ratings = ratings[np.random.default_rng(0).permutation(len(ratings))]
    first, second = (mf.gradients(ratings, factors, mean=2.5, engine="numba") for _ in range(2))
    _, regrouped = ratings._plans["user by user"]
    assert np.array_equal(regrouped.users, np.sort(ratings.users))
    np.testing.assert_equal(first, second)
    mf.assert_close(first, mf.gradients, ratings, factors, mean=2.5)


def test_repeated_hessian_products_regroup_the_ratings_once(monkeypatch):
    from mf_reference.engines.compiled import grouping

    ratings, factors = problem(23, True, True)
    ratings = ratings[np.random.default_rng(0).permutation(len(ratings))]
    counted = Mock(wraps=grouping.grouped)
    monkeypatch.setattr(grouping, "grouped", counted)
    monkeypatch.setattr(grouping, "WORTH_GROUPING", 1)
    expected = mf.hessian_product(ratings, factors, factors)
    for _ in range(2):
        ours = mf.hessian_product(ratings, factors, factors, engine="numba")
        for part, same in zip(ours, expected, strict=True):
            np.testing.assert_allclose(part, same, rtol=1e-9, atol=1e-11)
    assert counted.call_count == 1


def test_enough_conjugate_gradient_steps_make_an_exact_sweep():
    ratings, factors = problem(23, True, True)
    engine = loaded("cg_sweep", ratings, factors)
    engine.cg_sweep(200)
    exact = mf.als_sweep(ratings, factors, l2=3, mean=2.5)
    for part, expected in zip(engine.factors(), exact, strict=True):
        np.testing.assert_allclose(part, expected, rtol=0, atol=1e-11)


@pytest.mark.parametrize(("operation", "arguments"), [("als_sweep", ()), ("cg_sweep", (3,))])
def test_threads_change_no_bit_and_no_sweep_waits_for_the_compiler(operation, arguments):
    from numba.core.event import install_recorder

    results = []
    for threads in (1, 3):
        with patch.object(team, "WORTH_A_THREAD", 1):
            engine = loaded(operation, *problem(17, False, False), threads)
            engine.prepare(operation)
            assert engine.sweeps.team.size == threads
        with install_recorder("numba:compile") as recorder:
            getattr(engine, operation)(*arguments)
        assert not recorder.buffer
        results.append(engine.factors())
    np.testing.assert_equal(*results)
