"""A user's own optimizer, in `fit` on every engine."""

import math
from fractions import Fraction
from functools import partial
from types import ModuleType

import numpy as np
import pytest

import mf_reference as mf
from mf_reference.engines import registry
from mf_reference.optimizers import adam, momentum

SMALL = mf.make_ratings(9, 7, 30)

each_engine = pytest.mark.parametrize("engine", ["numpy", "numba", "torch"])


def needs(engine):
    """The engine's name. Skips the test if it is not installed."""
    pytest.importorskip(engine)
    return engine


def start(ratings):
    rng, (m, n) = np.random.default_rng(7), ratings.shape
    return tuple(rng.normal(0, 0.3, shape) for shape in [(m, 3), (n, 3), m, n])


def assert_close(actual, expected, within=1e-12):
    for ours, theirs in zip(actual, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=within, atol=within, equal_nan=False)


def batches_of(rule, epochs, seed=0):
    orders, size = rule.orders(SMALL, rng=seed), getattr(rule, "batch_size", len(SMALL))
    visits = [next(orders) for _ in range(epochs)]
    return [order[at : at + size] for order in visits for at in range(0, len(order), size)]


def by_rows(optimizer, counts_steps, slots, batches, lr, l2):
    """Each row has an optimizer of its own, which steps only when a batch holds that row."""
    P, Q, b, c = start(SMALL)
    sides, states, steps = [np.c_[P, b], np.c_[Q, c]], {}, {}
    for batch in batches:
        gradients = {}
        for i, j, r in zip(
            SMALL.users[batch], SMALL.items[batch], SMALL.values[batch], strict=True
        ):
            p, q = sides[0][i], sides[1][j]
            e = r - SMALL.values.mean() - p[-1] - q[-1] - p[:-1] @ q[:-1]
            for row, own, other in (((0, i), p, q), ((1, j), q, p)):
                gradients[row] = gradients.get(row, 0) + l2 * own - e * np.r_[other[:-1], 1]
        for row, g in gradients.items():
            steps[row] = steps.get(row, 0) + 1
            state = states.get(row, np.zeros((slots, len(g))))
            x = sides[row[0]][row[1]].copy()
            new = np.atleast_2d(optimizer(x, g, lr, *[steps[row]] * counts_steps, *state))
            sides[row[0]][row[1]], states[row] = new[0], new[1:]
    return sides[0][:, :-1], sides[1][:, :-1], sides[0][:, -1], sides[1][:, -1]


def fading(x, g, lr, t):
    return x - lr / np.sqrt(t) * g


def lion(x, g, lr, average, beta=0.9, *, slower=0.99):
    step = np.sign(beta * average + (1 - beta) * g)
    return x - lr * step, slower * average + (1 - slower) * g


def heavy_ball(x, g, lr, before, earlier):
    """It returns its own arguments as state."""
    return x - lr * g + 0.01 * (before - earlier), x, before


def in_place(x, g, lr, velocity):
    velocity *= 0.5
    velocity += g
    x -= lr * velocity
    return x, velocity


def damped(by):
    return lambda x, g, lr: x - lr * g / (1 + by * abs(g))


def listed(x, g, lr):
    """Numba has no `Fraction`."""
    return x - float(Fraction(lr)) * g


class Scaled:
    def __call__(self, x, g, lr):
        return x - 0.5 * lr * g


def softened(g, by=2.0):
    return g / (by + abs(g))


def cautious(x, g, lr, average):
    average = 0.9 * average + softened(np.clip(g, -0.5, 0.5))
    return x - lr * np.where(average * g > 0, np.clip(average, None, 0.3), 0.0), average


def by_full_names(x, g, lr, velocity):
    return mf.optimizers.momentum(x, g / mf.optimizers.sqrt(1 + g * g), lr, velocity)


OWN = {
    "where, clip and a helper": (cautious, False, 1),
    "t": (fading, True, 0),
    "keyword-only setting": (partial(lion, slower=0.8), False, 1),
    "arguments as state": (heavy_ball, False, 2),
    "in place": (in_place, False, 1),
    "closure": (damped(0.5), False, 0),
    "t, state and settings": (partial(adam, beta2=0.9), True, 2),
    "functions of a module": (by_full_names, False, 1),
}


@each_engine
@pytest.mark.parametrize(("kind", "size"), [*zip(OWN, [1, *[1, 5] * 3, 1], strict=True), ("t", 5)])
@pytest.mark.filterwarnings("ignore:__array_wrap__")  # torch's, on a NumPy function of a tensor
def test_a_batch_steps_just_the_rows_that_it_touches(kind, size, engine):
    rule = mf.SGD(0.02, 0.1, batch_size=size, optimizer=OWN[kind][0])
    run = mf.fit(SMALL, rule, epochs=2, init=start(SMALL), engine=needs(engine))
    assert run.engine == engine
    assert_close(run.factors, by_rows(*OWN[kind], batches_of(rule, 2), 0.02, 0.1))


@pytest.mark.parametrize("engine", ["numpy", "torch"])
@pytest.mark.parametrize("kind", OWN)
@pytest.mark.filterwarnings("ignore:__array_wrap__")
def test_own_optimizers_in_full_batch(kind, engine):
    rule = mf.FullBatch(0.02, 0.1, penalty="observation", optimizer=OWN[kind][0])
    run = mf.fit(SMALL, rule, epochs=4, init=start(SMALL), engine=needs(engine))
    assert_close(run.factors, by_rows(*OWN[kind], [slice(None)] * 4, 0.02, 0.1))


BOOST = 1.0


def boost(g):
    return BOOST * g


def boosted(x, g, lr):
    return x - lr * boost(g)


config = ModuleType("config")


def configured(x, g, lr):
    return x - lr * config.BOOST * g


@pytest.mark.parametrize(
    ("optimizer", "home"),
    [(boosted, globals()), (configured, config.__dict__)],
    ids=["its own module", "another module"],
)
def test_numba_sees_a_global_that_has_changed(optimizer, home, monkeypatch):
    rule = mf.SGD(0.02, 0.1, optimizer=optimizer)
    for value in (1.0, 0.5):
        monkeypatch.setitem(home, "BOOST", value)
        runs = [mf.fit(SMALL, rule, epochs=1, engine=needs(name)) for name in ("numba", "numpy")]
        assert_close(runs[0].factors, runs[1].factors)


@pytest.mark.parametrize("optimizer", [listed, Scaled()], ids=["function", "object"])
def test_what_numba_cannot_compile_runs_on_numpy(optimizer, monkeypatch):
    rule = mf.SGD(0.02, 0.1, order="blocks", optimizer=optimizer)
    with pytest.raises(ValueError, match=r"cannot compile.*engine='numpy'"):
        mf.fit(SMALL, rule, engine=needs("numba"))
    monkeypatch.setattr(registry, "COMPILING_SECONDS", 0)
    run = mf.fit(SMALL, rule, epochs=2)
    assert run.engine == "numpy"
    assert_close(run.factors, mf.fit(SMALL, rule, epochs=2, engine="numpy").factors, within=0)


@each_engine
@pytest.mark.parametrize(
    "optimizer",
    [lambda x, g, lr, v: x - lr * (g + v), lambda x, g, lr: (x - lr * g, g, g)],
    ids=["too few", "too many"],
)
def test_the_wrong_number_of_results_is_refused(optimizer, engine):
    with pytest.raises(ValueError, match="the new x, then each of its state"):
        mf.fit(SMALL, mf.SGD(optimizer=optimizer), engine=needs(engine))


@pytest.mark.parametrize(
    "optimizer",
    [
        lambda x, g, lr: x - lr * g / (1 + np.sum(g * g)),
        lambda x, g, lr: x - lr * g / np.maximum(np.linalg.norm(g, axis=-1, keepdims=True), 5),
        lambda x, g, lr, v: (x - lr * g, 1.0),
        lambda x, g, lr: None,
    ],
    ids=["sum", "clipped norm", "one number as state", "nothing"],
)
def test_an_optimizer_that_is_not_elementwise_is_refused(optimizer):
    with pytest.raises(ValueError, match="entry by entry"):
        mf.fit(SMALL, mf.SGD(optimizer=optimizer))


def test_a_keyword_only_setting_reaches_the_compiled_kernel():
    def scaled(x, g, lr, unused=0.0, *, by=1.0):
        return x - by * lr * g

    rules = mf.SGD(0.04, 0.1, optimizer=partial(scaled, by=0.5)), mf.SGD(0.02, 0.1)
    assert_close(*(mf.fit(SMALL, rule, epochs=2, engine=needs("numba")).factors for rule in rules))


def test_an_optimizer_may_be_random_or_for_tensors_only():
    def fitted(optimizer, **keywords):
        return mf.fit(SMALL, mf.SGD(optimizer=optimizer), epochs=2, **keywords).factors

    noise, plain = np.random.default_rng(0).normal, fitted("plain")
    assert_close(fitted(lambda x, g, lr: x - lr * g + noise(0, 1e-9, x.shape)), plain, 1e-6)
    assert_close(fitted(lambda x, g, lr: x.sub(g, alpha=lr), engine=needs("torch")), plain)


@pytest.mark.parametrize(
    ("optimizer", "engine"),
    [
        (lambda x, g, lr: x - lr * (math.fabs(g) if g > 0 else g), "numba"),
        (lambda x, g, lr: x.sub(g, alpha=lr), "torch"),
    ],
)
def test_an_optimizer_for_one_engine_gets_that_engine(optimizer, engine):
    rule, engine = mf.SGD(optimizer=optimizer), needs(engine)
    run = mf.fit(SMALL, rule, epochs=2)
    assert run.engine == engine
    assert_close(run.factors, mf.fit(SMALL, mf.SGD(), epochs=2).factors)
    found = mf.compare(SMALL, [rule, mf.ALS()], epochs=1, seeds=1, trials=0)
    assert [result.engine for result in found] == [engine, needs("numba")]
    with pytest.raises(ValueError, match=f"only .*engine='{engine}'"):
        mf.fit(SMALL, rule, engine="numpy")


def test_an_optimizer_that_fails_is_reported():
    with pytest.raises(ValueError, match="The optimizer failed: AttributeError"):
        mf.fit(SMALL, mf.SGD(optimizer=lambda x, g, lr: x - lr * np.sgn(g)))


@pytest.mark.parametrize(
    ("optimizer", "message"),
    [
        ("adamax", "one of 'plain'"),
        (None, "one of 'plain'"),
        (lambda x, g: x, "must take x, g and lr"),
        (lambda x, g, lr, v, t: x, "must take x, g and lr"),
        (lambda x, g, lr, *state: x, "must take x, g and lr"),
        (lambda x, g, lr, *, v: x, "must take x, g and lr"),
        (partial(momentum, 1), "must take x, g and lr"),
        (partial(momentum, beta="high"), "beta is 'high'"),
    ],
)
def test_a_bad_optimizer_is_refused_with_the_rule(optimizer, message):
    with pytest.raises(ValueError, match=message):
        mf.SGD(optimizer=optimizer)
