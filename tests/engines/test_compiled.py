"""The "numba" engine against the literal loops, and when it does and does not compile."""

import json
import os
import subprocess
import sys
from functools import partial
from itertools import product

import numpy as np
import pytest

import mf_reference as mf
from mf_reference.checking.tolerance import allowed, worst
from mf_reference.engines.orders import orders_for
from mf_reference.engines.registry import load
from mf_reference.interface import Setup
from mf_reference.objective import SCALES, SGD_PENALTIES, UPDATES, Objective
from mf_reference.optimizers import Optimizer

pytest.importorskip("numba")
WINDOW = pytest.importorskip("mf_reference.engines.compiled.sorting").WINDOW

# With a bias, or without, these fall on and beside each vector width from 2 to 32.
RANKS = (0, 1, 2, 3, 4, 7, 8, 9, 15, 16, 17, 31, 32, 33, 47, 64, 100)
DTYPES = ("float64", "float32")


def configurations(rounds):
    """Each path through the kernels in each dtype, with ranks, biases and weights dealt out."""
    paths = list(product(DTYPES, SGD_PENALTIES, UPDATES, (False, True))) * rounds
    rng = np.random.default_rng(0)
    extras = (RANKS, (False, True), (False, True))
    dealt = (rng.permutation(np.resize(values, len(paths))).tolist() for values in extras)
    return [(*path, *rest) for path, *rest in zip(paths, *dealt, strict=True)]


def problem(rank, biases, weighted, dtype):
    """30 observations with repeated pairs, a rating and a weight of 0, and an empty row a side."""
    rng = np.random.default_rng(rank)

    def draw(low, high, *shape):
        return rng.uniform(low, high, shape).astype(dtype)

    values, weights = draw(-2, 5, 30), draw(0.25, 2, 30)
    values[0] = weights[1] = 0
    cells = rng.integers(1, 7, 30), rng.integers(0, 4, 30)
    size = max(rank, 1) ** -0.5
    factors = draw(-size, size, 7, rank), draw(-size, size, 5, rank), draw(-1, 1, 7), draw(-1, 1, 5)
    return mf.Ratings(*cells, values, (7, 5), weights if weighted else None), factors[
        : 2 + 2 * biases
    ]


def assert_equals_loops(R, factors, dtype="float64", **keywords):
    actual = mf.sgd_epoch(R, factors, dtype=dtype, engine="numba", **keywords)
    assert {part.dtype.name for part in actual} == {dtype}
    expected = mf.sgd_epoch(R, factors, engine="loops", **keywords)
    entry = worst(actual, expected, allowed(mf.sgd_epoch, R, factors, dtype=dtype, **keywords))
    assert entry.ratio <= 1, (entry, keywords)


@pytest.mark.parametrize(
    ("dtype", "penalty", "update", "batched", "rank", "biases", "weighted"),
    configurations(rounds=12 if os.environ.get("HYPOTHESIS_PROFILE") == "thorough" else 1),
)
def test_it_equals_the_loops(dtype, penalty, update, batched, rank, biases, weighted, capfd):
    R, factors = problem(rank, biases, weighted, dtype)
    keywords = {"lr": 2**-7, "l2": 0.375, "mean": 0.75, "penalty": penalty, "update": update}
    rng = np.random.default_rng(0)
    # Scales and batch sizes need no kernel of their own. Whether there is an order does.
    for scale, size in zip(SCALES, (2, 100, 7, 4) if batched else (1,) * 4, strict=True):
        order = rng.integers(0, 30, 33) if rank % 3 else None
        assert_equals_loops(
            R, factors, dtype, scale=scale, batch_size=size, order=order, **keywords
        )
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("size", [1, 4])
def test_awkward_orders_and_inputs(size):
    R, factors = problem(3, True, False, "float64")
    frozen = np.random.default_rng(0).permutation(30)
    factors = tuple(np.asfortranarray(part) for part in factors)
    for array in (frozen, *factors):
        array.flags.writeable = False
    for order in (frozen, frozen[::-2], frozen.astype("uint8"), [29], []):
        assert_equals_loops(R, factors, lr=0.01, l2=0.1, order=order, batch_size=size)
    assert_equals_loops(R[:0], factors, lr=0.01, l2=0.1, batch_size=size)
    for mean in (0, 1):  # what the ratings remember of one call must not leak into the next
        assert_equals_loops(R, factors, lr=0.01, mean=mean, batch_size=size)


@pytest.mark.parametrize("optimizer", ["plain", "adam", "sparse_adam"])
def test_waves_change_no_bit_of_an_epoch_on_a_sorted_file(optimizer):
    ratings = mf.make_ratings(400, 300, WINDOW + 5000)
    ratings = ratings[np.lexsort((ratings.items, ratings.users))]
    rng = np.random.default_rng(0)
    factors = tuple(rng.normal(0, 0.3, shape) for shape in [(400, 3), (300, 3), 400, 300])
    keywords = {"lr": 0.01, "l2": 0.1, "optimizer": optimizer, "lazy": True, "engine": "numba"}
    one_by_one = mf.sgd_epoch(ratings, factors, order=np.arange(len(ratings)), **keywords)
    np.testing.assert_equal(mf.sgd_epoch(ratings, factors, **keywords), one_by_one)

    setup = Setup(ratings, factors, Objective(penalty="observation"))
    users = load("numba", "sgd_epoch", setup).records["user"]
    assert np.mean(users[1:] == users[:-1]) < 0.5


@pytest.mark.parametrize("real", [np.float64, np.float32])
@pytest.mark.parametrize("beta", [0, 0.1, 0.9, 0.999, 0.99999])
def test_the_compiled_power_is_within_rounding_of_the_exact_one(beta, real):
    from mf_reference.engines.compiled.scalars import _quick_power

    for t in (1, 2, 3, 10, 77, 1000, 10**6):
        exact = float(real(beta)) ** t
        assert abs(_quick_power(real(beta), real(t)) - exact) <= np.finfo(real).eps / 2


def test_a_random_optimizer_draws_afresh_for_each_entry():
    def noisy(x, g, lr):
        return x + np.random.random()

    zeros = np.zeros((1, 32)), np.zeros((1, 32))
    P, Q = mf.sgd_epoch([[1.0]], zeros, lr=0.1, optimizer=noisy, lazy=True, engine="numba")
    assert len(np.unique([P, Q])) == 64


def python(code, **environment):
    command = [sys.executable, "-c", f"import json, sys, mf_reference as mf\n{code}"]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)


CACHED = """
import numpy as np
from numba.core.event import install_recorder

train = mf.make_ratings(30, 20, 200)
report = []
for rank, optimizer in [(2, "adagrad"), (3, "adagrad"), (2, "momentum")][::{step}]:
    rule = mf.SGD(optimizer=optimizer)
    with install_recorder("numba:compile") as recorder:
        run = mf.fit(train, rule, rank=rank, epochs=2, engine="numba")
    twin = mf.fit(train, rule, rank=rank, epochs=2, engine="numpy")
    same = all(np.allclose(a, b, 0, 1e-12) for a, b in zip(run.factors, twin.factors))
    report.append([same, bool(recorder.buffer)])
print(json.dumps(report))
"""


def test_a_second_process_finds_each_kernel_on_disk(tmp_path):
    cache = {"NUMBA_CACHE_DIR": str(tmp_path)}
    assert python(CACHED.format(step=1), **cache) == [[True, True]] * 3
    assert python(CACHED.format(step=-1), **cache) == [[True, False]] * 3


ONE_KERNEL = """
import warnings
from numba.core.event import install_recorder
from mf_reference.engines import registry

registry.COMPILING_SECONDS = 0
{before}
with warnings.catch_warnings(record=True) as said, install_recorder("numba:compile") as recorder:
    run = mf.fit(mf.make_ratings(30, 20, 200), mf.SGD(), rank=2, epochs=2)
print(json.dumps([run.engine, bool(recorder.buffer), [str(one.message) for one in said]]))
"""


def test_a_damaged_cache_is_replaced(tmp_path):
    run = partial(python, ONE_KERNEL.format(before=""), NUMBA_CACHE_DIR=str(tmp_path))
    run()
    for damaged in ("*visit*.nbi", "*squares*.nbc"):
        (path,) = tmp_path.rglob(damaged)
        path.write_bytes(path.read_bytes()[:40])
    assert run() == ["numba", True, []]
    assert run() == ["numba", False, []]


FULL_DISK = """
import resource, signal
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
"""
NO_FOLDER = """
from numba.core import caching
def refuse(locator):
    raise PermissionError
caching._CacheLocator.ensure_cache_path = refuse
"""


@pytest.mark.skipif(sys.platform == "win32", reason="it has no limit on the size of files")
@pytest.mark.parametrize("trouble", [FULL_DISK, NO_FOLDER], ids=["full", "unwritable"])
def test_an_unusable_cache_is_named_once_and_numba_still_runs(trouble, tmp_path):
    code = ONE_KERNEL.format(before=f"sys.dont_write_bytecode = True\n{trouble}")
    engine, _, (warning,) = python(code, NUMBA_CACHE_DIR=str(tmp_path))
    assert engine == "numba"
    assert "NUMBA_CACHE_DIR" in warning and "optimizer" not in warning


def test_a_small_job_does_not_import_numba():
    code = """
run = mf.fit(mf.make_ratings(100, 80, 2000), mf.SGD())
print(json.dumps([run.engine, "numba" in sys.modules]))"""
    assert python(code) == ["numpy", False]


def test_a_large_job_uses_numba_unless_it_is_absent(monkeypatch):
    train = mf.make_ratings(300, 300, 30_000)
    keywords = {"epochs": 1000, "validation": 0.2, "patience": 1, "rank": 3}
    assert mf.fit(train, mf.SGD(0.1, 0), **keywords).engine == "numba"
    monkeypatch.setitem(sys.modules, "numba", None)
    assert mf.fit(train, mf.SGD(0.1, 0), **keywords).engine == "numpy"
    with pytest.raises(ImportError, match="pip install numba"):
        mf.fit(train, mf.SGD(), engine="numba")


@pytest.mark.parametrize(
    ("order", "size"), [("shuffle", 1), ("given", 1), ("blocks", 1), ("shuffle", 8)]
)
def test_no_epoch_waits_for_the_compiler(order, size, monkeypatch):
    from numba.core.event import install_recorder

    monkeypatch.setattr("mf_reference.engines.compiled.team.WORTH_A_THREAD", 1)
    R, factors = problem(1, True, False, "float64")
    never_seen = Optimizer.of(lambda x, g, lr: x - lr * g)
    visits = orders_for(order, R, np.random.default_rng(0))
    setup = Setup(R, factors, Objective(), never_seen, None, True, size, visits, threads=2)
    engine = load("numba", "sgd_epoch", setup)
    with install_recorder("numba:compile") as preparing:
        engine.prepare("sgd_epoch")
    with install_recorder("numba:compile") as training:
        engine.sgd_epoch(0.01)
    assert preparing.buffer and not training.buffer
