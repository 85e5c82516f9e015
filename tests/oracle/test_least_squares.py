"""`als_sweep`: one side at a time, a penalty for each part, and nearly singular systems."""

from fractions import Fraction

import numpy as np
import pytest
from cross_checks import engine
from hypothesis import given
from hypothesis import strategies as st

import mf_reference as mf
from mf_reference.strategies import problems

each_engine = pytest.mark.parametrize("name", ["numpy", "numba", "torch", "autograd", "loops"])
SIDES = ["users", "items", ("items", "users"), ["users", "items", "users"]]


def assert_near(actual, exact, within):
    for ours, theirs in zip(actual, exact, strict=True):
        theirs = np.asarray(theirs, float)
        np.testing.assert_allclose(ours, theirs, 0, within * max(abs(theirs).max(initial=0), 1))


@pytest.mark.parametrize("name", ["numpy", "numba", "torch", "autograd"])
@given(problems(mf.als_sweep, max_size=4, max_rank=2), st.integers(0, 2**32))
def test_sides_and_a_penalty_for_each_part_against_rational_arithmetic(name, problem, seed):
    R, factors, keywords = problem
    rng = np.random.default_rng(seed)
    l2 = tuple(rng.choice([0.25, 0.5, 2.0, 3.0], len(factors)))
    keywords = keywords | {"l2": l2, "sides": SIDES[seed % 4]}
    exact = mf.als_sweep(R, factors, engine="loops", dtype=Fraction, **keywords)
    assert_near(mf.als_sweep(R, factors, **engine(name), **keywords), exact, 1e-11)


@given(problems(mf.als_sweep, max_size=4, max_rank=2), st.sampled_from(["users", "items"]))
def test_the_side_solved_for_has_no_gradient_and_the_other_stays(problem, side):
    R, factors, keywords = problem
    keywords = keywords | {"l2": (0.5, 2, 0, 1)[: len(factors)], "engine": "loops"}
    solved = mf.als_sweep(R, factors, sides=side, dtype=Fraction, **keywords)
    for n, gradient in enumerate(mf.gradients(R, solved, **keywords)):
        if ("users", "items")[n % 2] == side:
            assert not gradient.any()
        else:
            assert np.array_equal(solved[n], factors[n])


@pytest.mark.parametrize("name", ["numpy", "numba", "torch", "autograd"])
@given(problems(mf.gradients), st.integers(0, 2**32))
def test_the_loss_and_its_derivatives_with_a_penalty_for_each_part(name, problem, seed):
    R, factors, keywords = problem
    keywords = keywords | {"l2": tuple(np.random.default_rng(seed).random(len(factors)))}
    for oracle in (
        lambda **more: [mf.loss(R, factors, **more)],
        lambda **more: mf.gradients(R, factors, **more),
        lambda **more: mf.hessian_product(R, factors, [x + 1 for x in factors], **more),
    ):
        exact = oracle(engine="loops", dtype=Fraction, **keywords)
        assert_near(oracle(**engine(name), **keywords), exact, 1e-13)


@pytest.mark.parametrize("sides", ["both", (), ("users", "P"), None, 0])
def test_other_sides_are_refused(sides):
    with pytest.raises(ValueError, match=r"sides.* must be one of 'users', 'items'"):
        mf.als_sweep([[1.0]], ([[1.0]], [[1.0]]), sides=sides)


@pytest.mark.parametrize("name", ["numpy", "numba", "torch", "autograd"])
@pytest.mark.parametrize(("dtype", "within"), [("float32", 1e-3), ("float64", 1e-7)])
@pytest.mark.parametrize("l2", [0, 1e-30, 1e-18, 1e-15, 1e-13, 1e-10, 1e-8, 1e-6, 1e-5, 1e-3])
@pytest.mark.parametrize(("n", "k"), [(3, 2), (3, 5), (40, 4)])
def test_dependent_factors_with_next_to_no_penalty(name, dtype, within, l2, n, k):
    """The items' factors are multiples of one vector, so only the penalty settles a user's."""
    rng = np.random.default_rng(n + k)
    R = rng.integers(1, 6, (4, n)).astype(float)
    R[0, 1] = np.nan
    factors = np.ones((4, k)), np.outer(rng.integers(1, 9, n), rng.integers(1, 9, k)) / 8
    exact = mf.als_sweep(R, factors, l2=l2, sides="users", engine="loops")
    actual = mf.als_sweep(R, factors, l2=l2, sides="users", dtype=dtype, **engine(name))
    assert_near(actual, exact, within)


@each_engine
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("l2", [0, 1e-20, 1e-8])
def test_a_whole_sweep_from_equal_factors(name, dtype, l2):
    R, factors = np.array([[3.0, 5, 4], [2, 4, 1]]), (np.ones((2, 2)), np.ones((3, 2)))
    exact = mf.als_sweep(R, factors, l2=l2, engine="loops")
    assert_near(mf.als_sweep(R, factors, l2=l2, dtype=dtype, **engine(name)), exact, 1e-5)


@pytest.mark.parametrize("name", ["numpy", "torch"])
@pytest.mark.parametrize(("dtype", "gap"), [("float32", 2.0**-11), ("float64", 2.0**-28)])
def test_factors_that_are_only_nearly_dependent_are_told_apart(name, dtype, gap):
    """The normal equations would square the gap, and lose it to rounding."""
    Q = np.array([[1, 1], [1, 1 + gap], [1, 1 - gap]])
    R = (Q @ [3, -2])[None]
    P, _ = mf.als_sweep(R, (np.zeros((1, 2)), Q), sides="users", dtype=dtype, **engine(name))
    np.testing.assert_allclose(P, [[3, -2]], rtol=8 * np.finfo(dtype).eps / gap)


@each_engine
def test_an_unpenalised_bias_beside_a_constant_factor(name):
    factors = np.zeros((1, 1)), np.ones((3, 1)), np.zeros(1), np.zeros(3)
    keywords = {"l2": (0.01, 0, 0, 0), "sides": "users", **engine(name)}
    P, _, b, _ = mf.als_sweep([[3.0, 5, 4]], factors, **keywords)
    assert (P.item(), b.item()) == pytest.approx((0, 4), abs=1e-11)


@pytest.mark.parametrize("name", ["numpy", "torch"])
def test_a_singular_row_spoils_no_other_row_of_its_bucket(name):
    rng = np.random.default_rng(0)
    Q = np.vstack((np.ones((3, 2)), rng.normal(size=(3, 2))))
    ratings = mf.Ratings([0, 0, 0, 1, 1, 1], range(6), [3, 5, 4, 2, 4, 1])
    P, _ = mf.als_sweep(ratings, (np.ones((2, 2)), Q), sides="users", **engine(name))
    np.testing.assert_allclose(P, [[2, 2], np.linalg.lstsq(Q[3:], [2, 4, 1])[0]], rtol=1e-13)


@pytest.mark.parametrize("name", ["numpy", "numba", "torch", "loops"])
def test_an_unpenalised_row_costs_nothing_even_if_its_square_overflows(name):
    lopsided = [[2.0**600]], [[2.0**-600]]
    assert mf.loss([[3.0]], lopsided, l2=(0, 1), **engine(name)) == 2
    idle = [[1.0], [2.0**600]], [[2.0]]
    assert mf.loss([[3.0], [np.nan]], idle, l2=1, penalty="observation", **engine(name)) == 3
