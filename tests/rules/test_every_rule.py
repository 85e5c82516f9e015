"""What holds across the rules: penalties from the noise, stopping, schedules and refusals."""

import math
from functools import partial

import numpy as np
import pytest

import mf_reference as mf
from mf_reference.rules import BUILT_IN, Function
from mf_reference.rules.noise import _sample, noise_of

TRAIN = mf.make_ratings(60, 40, 1200, rank=2, noise=0.3)
RULES = [*(kind() for kind in BUILT_IN), mf.ALS(solver="cg")]


def step(R, factors, lr, l2):
    return mf.batch_step(R, factors, lr=lr, l2=l2)


def recovery(ratings, truth, rule, **keywords):
    run = mf.fit(ratings, rule, truth=truth, eval_every=0, **keywords)
    return run.metrics["recovery_error"][-1]


@pytest.mark.parametrize(
    "rule",
    [*(rule for rule in RULES if rule.open_settings()), pytest.param(step, id="a function")],
    ids=str,
)
def test_an_unset_l2_follows_the_noise(rule):
    chosen = []
    for noise in 0, 0.05, 0.5:
        ratings, _ = mf.make_completion(50, 40, 2, oversampling=6, noise=noise)
        chosen.append(mf.fit(ratings, rule, rank=2, epochs=0).rule.l2)
    assert 0 == chosen[0] < chosen[1] < chosen[2] / 10


@pytest.mark.parametrize("wide", [False, True])
def test_a_sample_of_plentiful_ratings_shows_their_noise(monkeypatch, wide):
    monkeypatch.setattr("mf_reference.rules.noise._SAMPLE", 2000)
    ratings, _ = mf.make_completion(*(600, 40)[:: -1 if wide else 1], 2, density=0.5, noise=0.2)
    assert len(_sample(ratings, 2)) < len(ratings) / 4
    assert noise_of(ratings, 2).share == pytest.approx(0.2, rel=0.1)


@pytest.mark.parametrize(
    "rule", [mf.ALS(), mf.ALS(solver="cg"), mf.CCD(), mf.GaussNewton(), mf.ScaledGD()], ids=str
)
def test_without_noise_they_stop_at_the_answer(rule):
    ratings, truth = mf.make_completion(60, 50, 2, condition=3, density=0.5)
    run = mf.fit(ratings, rule, rank=2, biases=False, truth=truth, eval_every=0)
    assert run.stopped == "converged" and run.metrics["recovery_error"][-1] < 1e-12


@pytest.mark.parametrize(
    "rule",
    [mf.ALS(1), mf.CCD(1), mf.GaussNewton(1), mf.SGD(lr_decay=0.5), mf.VariationalALS()],
    ids=str,
)
def test_a_fit_stops_when_more_would_not_help_unless_it_is_given_epochs(rule):
    run = mf.fit(TRAIN, rule, rank=2, eval_every=0)
    longer = mf.fit(TRAIN, rule, rank=2, eval_every=0, epochs=run.epoch + 30)
    assert (run.stopped, longer.stopped, longer.epoch) == ("converged", "finished", run.epoch + 30)
    assert run.history[-1].loss == pytest.approx(longer.history[-1].loss, rel=2e-3)


@pytest.mark.parametrize(
    "rule", [mf.SGD(1e-9, 0.1), mf.SGD(0.01, 0.1, schedule=lambda epoch: float(epoch > 3))]
)
def test_a_timid_rate_is_not_taken_for_convergence(rule):
    assert mf.fit(TRAIN, rule, rank=2, eval_every=0).stopped == "finished"


@pytest.mark.parametrize(
    "kind", [partial(mf.SGD, order="given"), mf.FullBatch, mf.ScaledGD, partial(Function, step)]
)
@pytest.mark.parametrize(
    ("settings", "factors"),
    [
        ({"lr_decay": 0.5}, [1, 0.5, 0.25]),
        ({"schedule": "linear"}, [1, 2 / 3, 1 / 3]),
        ({"schedule": "cosine"}, [1, 0.75, 0.25]),
        ({"schedule": "inverse"}, [1, 1 / 2, 1 / 3]),
        ({"schedule": "inverse_sqrt"}, [1, 2**-0.5, 3**-0.5]),
        ({"schedule": lambda epoch: epoch / 2, "lr_decay": 0.1}, [0.5, 0.1, 0.015]),
    ],
)
def test_a_schedule_sets_each_epochs_rate(kind, settings, factors):
    expected = start = mf.fit(TRAIN, rank=2, epochs=0)
    for factor in factors:
        expected = mf.fit(TRAIN, kind(0.01 * factor, 0.1), init=expected, epochs=1)
    run = mf.fit(TRAIN, kind(0.01, 0.1, **settings), init=start, epochs=3)
    for ours, theirs in zip(run.factors, expected.factors, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-13)


def test_a_functions_own_schedule_is_left_to_it():
    seen = []

    def own(factors, lr, schedule="mine"):
        seen.append((lr, schedule))

    mf.fit(TRAIN, Function(own, lr=0.1).replace(schedule="other"), epochs=2)
    assert seen == [(0.1, "other")] * 2


def test_a_functions_state_is_new_for_each_run():
    seen = []

    def counting(factors, state):
        state["calls"] = state.get("calls", 0) + 1
        seen.append(state["calls"])

    for _ in range(2):
        mf.fit(TRAIN, counting, epochs=3)
    assert seen == [1, 2, 3, 1, 2, 3]


def test_scaled_gd_is_as_fast_at_any_condition_and_plain_descent_is_not():
    scaled, plain = [], []
    for condition in 1, 10:
        ratings, truth = mf.make_completion(200, 200, 2, condition=condition, density=0.8)
        error = partial(recovery, ratings, truth, rank=2, biases=False, init="spectral", epochs=60)
        scaled.append(error(mf.ScaledGD(0.5, 0)))
        plain.append(error(mf.FullBatch(0.5 / (0.8 * np.linalg.norm(truth[0], 2) ** 2), 0)))
    assert max(*scaled, plain[0]) < 1e-8 and plain[1] > 1e-4


@pytest.mark.parametrize("seed", range(3))
def test_gauss_newton_recovers_scarce_data_that_als_cannot(seed):
    problem = mf.make_completion(300, 350, 5, condition=10, oversampling=1.5, rng=seed)
    assert recovery(*problem, mf.GaussNewton(), rank=5, biases=False) < 1e-10
    assert recovery(*problem, mf.ALS(0.01), rank=5, biases=False, epochs=40) > 0.01


@pytest.mark.parametrize("rule", RULES, ids=str)
def test_float32_gives_the_same_model(rule):
    single, double = (mf.fit(TRAIN, rule, rank=2, epochs=5, dtype=x) for x in ("float32", None))
    assert {part.dtype.name for part in single.factors} == {"float32"}
    assert single.history[-1].loss == pytest.approx(double.history[-1].loss, rel=1e-3)


@pytest.mark.parametrize(
    ("rule", "engine", "able"),
    [
        (mf.CCD(), "numba", "NumPy"),
        (mf.GaussNewton(), "torch", "NumPy"),
        (mf.VariationalALS(), "numba", "NumPy and torch"),
    ],
    ids=str,
)
def test_an_engine_that_cannot_run_a_rule_is_refused(rule, engine, able):
    with pytest.raises(ValueError, match=f"engine is '{engine}'.*runs on {able} only"):
        mf.fit(TRAIN, rule, engine=engine)


def test_blocks_that_cannot_fit_are_refused_before_the_work(monkeypatch):
    monkeypatch.setattr("mf_reference.machine.memory", lambda: 10**9)
    with pytest.raises(MemoryError, match=r"trained by GaussNewton\(\).*Lower the rank"):
        mf.fit(TRAIN, mf.GaussNewton(), rank=2000)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: mf.ALS(solver="lu"), "solver is 'lu'"),
        (lambda: mf.CCD(steps=0), "steps is 0"),
        (lambda: mf.GaussNewton(ridge_epochs=-1), "ridge_epochs is -1"),
        (lambda: mf.FullBatch(schedule="cos"), "schedule is 'cos'"),
        (lambda: mf.ScaledGD(lr_decay=2), "lr_decay is 2"),
        (lambda: mf.fit(TRAIN, mf.SGD(schedule=lambda epoch: math.nan)), "epoch 1 is nan"),
        (lambda: mf.fit(TRAIN, mf.CCD(l2=(1, 2))), "none for user_bias"),
    ],
)
def test_bad_settings_are_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_ccd_on_biases_alone_is_als_even_in_several_parts():
    ratings = mf.make_ratings(400, 300, 40_000)
    ours, theirs = (mf.fit(ratings, rule, rank=0, epochs=2) for rule in (mf.CCD(2), mf.ALS(2)))
    for part, expected in zip(ours.factors, theirs.factors, strict=True):
        np.testing.assert_allclose(part, expected, atol=1e-12)


@pytest.mark.parametrize("engine", ["numba", "torch"])
def test_scaled_descent_is_the_same_on_each_engine(engine):
    pytest.importorskip(engine)
    made = mf.make_ratings(30, 20, 300)
    ratings = mf.Ratings(made.users, made.items, made.values, weights=np.arange(300) % 3)
    rule = mf.ScaledGD(lr=0.2, l2=(1, 2, 3, 4))
    ours, plain = (mf.fit(ratings, rule, rank=3, epochs=4, engine=e) for e in (engine, "numpy"))
    assert ours.engine == engine
    for actual, expected in zip(ours.factors, plain.factors, strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-12)
