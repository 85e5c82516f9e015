"""What holds with no tolerance at all, in rational arithmetic."""

from fractions import Fraction

import numpy as np
from cross_checks import assert_identical
from hypothesis import given
from hypothesis import strategies as st

import mf_reference as mf
from mf_reference.objective import PENALTIES
from mf_reference.strategies import problems

EXACT = {"engine": "loops", "dtype": Fraction}
SMALL = {"max_size": 4, "max_rank": 3, "dtype": "float32"}
rational = np.vectorize(lambda x: Fraction(float(x)), otypes=[object])


@given(problems(mf.gradients, **SMALL), st.fractions(Fraction(1, 1000), 10, max_denominator=1000))
def test_the_gradient_equals_central_differences(problem, h):
    """The loss is quadratic in each coordinate, so any step h gives the derivative."""
    R, factors, keywords = problem
    factors = tuple(map(rational, factors))
    for part, gradient in zip(factors, mf.gradients(R, factors, **keywords, **EXACT), strict=True):
        for at in np.ndindex(part.shape):
            part[at] += h
            above = mf.loss(R, factors, **keywords, **EXACT)
            part[at] -= 2 * h
            below = mf.loss(R, factors, **keywords, **EXACT)
            part[at] += h
            assert isinstance(gradient[at], Fraction)
            assert gradient[at] == (above - below) / (2 * h)


@given(problems(mf.gradients, **SMALL), st.sampled_from(["simultaneous", "alternating"]))
def test_a_step_goes_down_the_gradient(problem, update):
    R, factors, keywords = problem
    lr, expected = Fraction(1, 7), [rational(part) for part in factors]
    for sides in [(0, 1)] if update == "simultaneous" else [(0,), (1,)]:
        for n, gradient in enumerate(mf.gradients(R, expected, **keywords, **EXACT)):
            if n % 2 in sides:
                expected[n] = expected[n] - lr * gradient
    actual = mf.batch_step(R, factors, lr=lr, update=update, **keywords, **EXACT)
    assert_identical(actual, tuple(expected))


@given(problems(mf.batch_step, min_size=1, **SMALL), st.sampled_from(PENALTIES))
def test_an_epoch_of_one_batch_is_a_full_batch_step(problem, penalty):
    R, factors, keywords = problem
    keywords = keywords | EXACT | {"penalty": penalty}
    step = mf.batch_step(R, factors, **keywords)
    keywords["penalty"] = "batch" if penalty == "row" else penalty
    epoch = mf.sgd_epoch(R, factors, batch_size=100, **keywords)
    observed = mf.loss(R, factors, mask=keywords.get("mask"), mean=1000) > 0
    assert_identical(epoch, step if observed else tuple(map(rational, factors)))


@given(problems(mf.als_sweep, max_size=3, max_rank=2, dtype="float32"))
def test_each_half_of_a_sweep_leaves_its_gradient_at_zero(problem):
    R, factors, keywords = problem
    after = mf.als_sweep(R, factors, **keywords, **EXACT)
    halfway = [rational(old) if n % 2 else after[n] for n, old in enumerate(factors)]
    for side, solved in enumerate([halfway, after]):
        assert not any(g.any() for g in mf.gradients(R, solved, **keywords, **EXACT)[side::2])
