"""A user's subclass or class is a rule like any other, and no run inherits from another."""

import pickle
import threading
from dataclasses import dataclass
from functools import partial

import numpy as np
import pytest
from training_kit import SMALL, TEST, TRAIN, assert_close, assert_same, needs, start

import mf_reference as mf
from mf_reference.rules import BUILT_IN


class Momentum:
    """The protocol without the base class."""

    def __init__(self, lr=None, l2=None, beta=0.9):
        self.lr, self.l2, self.beta = lr, l2, beta

    def start(self, job):
        return job.factors, [np.zeros_like(part) for part in job.factors]

    def epoch(self, job, state, number):
        factors, velocity = state
        gradients = mf.gradients(job.ratings, factors, l2=self.l2)
        for part, speed, gradient in zip(factors, velocity, gradients, strict=True):
            speed[...] = self.beta * speed + gradient
            part -= self.lr * speed

    def factors(self, state):
        return state[0]


class Inherited(Momentum, mf.Rule):
    pass


@dataclass(frozen=True)
class Plain(mf.Rule):
    lr: float | None = None
    l2: float | None = None

    def epoch(self, job, state, number):
        return mf.batch_step(job.ratings, state, lr=self.lr, l2=self.l2)


class Twice(mf.FullBatch):
    def epoch(self, job, state, number):
        for _ in range(2):
            super().epoch(job, state, number)


each_class = pytest.mark.parametrize("kind", [Momentum, Inherited, Plain, Twice])


@pytest.mark.parametrize(
    ("own", "built_in", "epochs"),
    [
        (Momentum(0.002, 2), mf.FullBatch(0.002, 2, optimizer="momentum"), 3),
        (Inherited(0.002, 2), mf.FullBatch(0.002, 2, optimizer="momentum"), 3),
        (Plain(), mf.FullBatch(), 3),
        (Twice(), mf.FullBatch(), 6),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_users_rule_equals_the_one_that_it_spells_out(own, built_in, epochs):
    first = start(TRAIN)
    run = mf.fit(TRAIN, own, epochs=3, init=first, test=TEST)
    expected = mf.fit(TRAIN, built_in, epochs=epochs, init=first, test=TEST)
    assert_close(run.factors, expected.factors)
    assert_close(run.history[-1][2:4], expected.history[-1][2:4])
    assert_same(first, start(TRAIN))
    again = pickle.loads(pickle.dumps(run.rule))
    assert_same(mf.fit(TRAIN, again, epochs=3, init=first).factors, run.factors)


@each_class
def test_it_is_tuned_and_swept(kind):
    rule = kind()
    result = mf.compare(TRAIN, [rule], rank=2, epochs=5, seeds=1, trials=6)[0]
    assert (result.name, result.tuned, rule.lr) == (kind.__name__, ("lr", "l2"), None)
    assert len({trial.validation_rmse for trial in result.trials}) > 3
    assert mf.sweep(TRAIN, rule, lr=[1e-3, 50], epochs=5).diverged.tolist() == [False, True]


@each_class
def test_its_divergence_names_a_rate_that_works(kind):
    with pytest.raises(mf.Diverged, match=rf"{kind.__name__}\(lr=5") as caught:
        mf.fit(TRAIN, kind(5, 1), epochs=10)
    assert mf.fit(TRAIN, kind(caught.value.lr, 1), epochs=10).epoch == 10


@pytest.mark.parametrize("base", [mf.Rule, object])
def test_a_rule_may_choose_its_defaults_learn_and_converge(base):
    class Halving(base):
        default_epochs, default_init = 30, "spectral"

        def __init__(self, share=None):
            self.share = share

        def defaults(self, train, mean, rank):
            return Halving(0.5)

        def epoch(self, job, state, number):
            return [self.share * part for part in state]

        def converged(self, job, state, before, after):
            assert_same([0.5 * before[0]], [after[0]])
            return abs(after[0]).max() < abs(job.factors[0]).max() / 10

        def learnt(self, state):
            return {"size": abs(state[0]).max()}

    run = mf.fit(TRAIN, Halving(), rank=2, eval_every=0)
    assert (run.stopped, run.epoch, str(run.rule)) == ("converged", 4, "Halving(share=0.5)")
    assert run.history[-1].loss > 0 and run.learnt == {"size": abs(run.factors[0]).max()}
    assert_same(run.factors[:1], [mf.fit(TRAIN, rank=2, epochs=0, init="spectral").factors[0] / 16])
    found = mf.compare(TRAIN, [Halving(), mf.ALS(1)], rank=2, epochs=9, seeds=1)
    assert [row[found.table()[0].index("epochs")] for row in found.table()[1:]] == ["4", "9"]
    assert "spectral for Halving" in found.caption()


@pytest.mark.parametrize("engine", ["numpy", "numba"])
def test_convergence_is_judged_on_the_factors_around_each_epoch(engine):
    seen = []

    class Watched(mf.SGD):
        def converged(self, job, state, before, after):
            seen.append((before[0].copy(), after[0].copy()))
            return False

    mf.fit(TRAIN, Watched(0.05, 0.0), epochs=30, validation=TEST, engine=needs(engine))
    assert_same([before for before, _ in seen[1:]], [after for _, after in seen[:-1]])


def test_a_state_without_factors_is_named():
    class Lost(mf.Rule):
        def epoch(self, job, state, number):
            return {"P": 1}

    with pytest.raises(ValueError, match=r"Lost.* returns a dict.*factors\(state\)"):
        mf.fit(SMALL, Lost())
    with pytest.raises(ValueError, match="NumPy only"):
        mf.fit(SMALL, Lost(), engine="torch")


def test_a_rule_that_cannot_fit_in_memory_is_refused():
    class Greedy(Plain):
        def memory(self, train, rank, dtype):
            return 2**60

    with pytest.raises(MemoryError, match="trained by Greedy"):
        mf.fit(SMALL, Greedy())


@pytest.mark.parametrize("kind", BUILT_IN)
def test_every_built_in_rule_follows_the_protocol(kind):
    run = mf.fit(SMALL, kind(), rank=2, epochs=2)
    assert isinstance(run.rule, mf.Rule) and not run.rule.open_settings()
    assert eval(repr(run.rule), {kind.__name__: kind}) == run.rule


def test_a_rate_and_a_penalty_for_each_part():
    lr, l2, first = (0.01, 0.02, 0.03, 0.04), (0.4, 0.3, 0.2, 0.1), start(TRAIN)
    run = mf.fit(TRAIN, mf.SGD(lr, l2, order="given"), init=first, epochs=1)
    assert_close(run.factors, mf.sgd_epoch(TRAIN, first, lr=lr, l2=l2, mean=run.mean))
    assert "0.01/0.02/0.03/0.04" in str(mf.compare(TRAIN, [run.rule], epochs=1, engine="numpy"))
    with pytest.raises(mf.Diverged) as caught:
        mf.fit(TRAIN, mf.FullBatch((1, 1, 2, 2), 1), epochs=9)
    assert mf.fit(TRAIN, mf.FullBatch(caught.value.lr, 1), epochs=9).epoch == 9
    with pytest.raises(ValueError, match="lr has length 2"):
        mf.fit(TRAIN, mf.SGD(lr[:2]))


def slowing(R, factors, lr, memory):
    memory["steps"] = memory.get("steps", 0) + 1
    return mf.batch_step(R, factors, lr=lr / memory["steps"], l2=1)


def by_epoch(R, factors, lr, epoch):
    return mf.batch_step(R, factors, lr=lr / epoch, l2=1)


def by_default(R, factors, lr, memory={}):  # noqa: B006
    return slowing(R, factors, lr, memory)


class Counting:
    def __init__(self):
        self.memory = {}

    def __call__(self, R, factors, lr):
        return slowing(R, factors, lr, self.memory)

    def step(self, R, factors, lr):
        return self(R, factors, lr)


KEEPERS = {
    "object": Counting,
    "method": lambda: Counting().step,
    "partial": lambda: partial(slowing, memory={}),
    "default": lambda: by_default,
    "state": lambda: lambda R, factors, lr, state: slowing(R, factors, lr, state),
}


@pytest.mark.parametrize("make", KEEPERS.values(), ids=KEEPERS)
def test_no_run_inherits_from_another(make):
    rule = make()
    ours, expected = mf.compare(TRAIN, [rule, by_epoch], rank=2, epochs=3, seeds=2, trials=5)
    assert (ours.trials, ours.test_rmse) == (expected.trials, expected.test_rmse)
    for _ in range(2):
        assert_same(*(mf.fit(TRAIN, one, epochs=3).factors for one in (rule, by_epoch)))


def test_state_that_no_copy_reaches_is_refused():
    velocity = {}

    class Shared:
        memory = {}  # noqa: RUF012

        def epoch(self, job, state, number):
            return slowing(job.ratings, state, 0.01, self.memory)

    def closure(R, factors, lr):
        return slowing(R, factors, lr, velocity)

    for rule, name in (closure, "velocity"), (Shared(), "memory"):
        with pytest.raises(ValueError, match=f"keeps '{name}' from one run to the next"):
            mf.compare(TRAIN, [rule], rank=2)
        with pytest.raises(ValueError, match="from one run to the next"):
            mf.sweep(TRAIN, rule, rank=[1, 2])


def leaky_rules():
    """Rules whose rate falls with a count of all the epochs so far, by where they keep it."""

    def step(R, factors, count):
        return mf.batch_step(R, factors, lr=0.01 / count)

    def tick():
        calls.append(1)
        return len(calls)

    def tick_in_a_default(seen=[]):  # noqa: B006
        seen.append(1)
        return len(seen)

    class Settings:
        epochs = 0

    def in_a_class(R, factors):
        Settings.epochs += 1
        return step(R, factors, Settings.epochs)

    class Base:
        inherited = []  # noqa: RUF012

    class Child(Base):
        def __call__(self, R, factors):
            self.inherited.append(1)
            return step(R, factors, len(self.inherited))

    class Clock:
        now = 0

        def tick(self):
            self.now += 1
            return self.now

    calls, clock, counts = [], Clock(), (n for n in range(1, 1000))
    return [
        ("calls", lambda R, factors: step(R, factors, tick())),
        ("seen", lambda R, factors: step(R, factors, tick_in_a_default())),
        ("epochs", in_a_class),
        ("inherited", Child()),
        ("clock", lambda R, factors: step(R, factors, clock.tick())),
        ("counts", lambda R, factors: step(R, factors, next(counts))),
    ]


@pytest.mark.parametrize(("name", "rule"), leaky_rules())
def test_state_is_found_wherever_the_rule_reaches_it(name, rule):
    with pytest.raises(ValueError, match=f"keeps '{name}' from one run to the next"):
        mf.compare(TRAIN, [rule], rank=2, epochs=2)


def test_state_that_shows_only_after_many_epochs_is_refused():
    calls = []

    def in_stages(R, factors):
        calls.append(1)
        return mf.batch_step(R, factors, lr=0.01 * 0.1 ** (len(calls) // 10))

    with pytest.raises(ValueError, match="keeps 'calls'"):
        mf.compare(TRAIN, [in_stages], rank=2, epochs=8)
    calls.clear()
    with pytest.raises(ValueError, match="keeps 'calls'"):
        mf.sweep(TRAIN, in_stages, rank=[1, 2], epochs=8)


def test_a_log_or_random_numbers_of_its_own_are_no_leak():
    log, noise = [], np.random.default_rng(0)

    def logging(P, Q):
        log.append(P.sum())

    def noisy(P, Q):
        P += 0.01 * noise.normal(size=P.shape)

    assert not any(result.diverged for result in mf.compare(TRAIN, [logging, noisy], epochs=2))
    assert log


def test_an_object_that_cannot_be_copied_is_refused():
    rule = Counting()
    rule.lock = threading.Lock()
    with pytest.raises(ValueError, match="cannot be copied"):
        mf.fit(SMALL, rule)
