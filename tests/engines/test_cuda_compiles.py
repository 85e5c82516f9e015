"""The SGD kernel compiles for an H100, with the arguments that the engine gives it, and no card."""

import math
import re
from contextlib import nullcontext
from functools import partial
from types import SimpleNamespace
from unittest.mock import MagicMock

import numpy as np
import pytest

import mf_reference as mf
from mf_reference.interface import Setup
from mf_reference.objective import Objective
from mf_reference.optimizers import BUILT_IN, Optimizer

pytest.importorskip("numba_cuda")
cuda = pytest.importorskip("numba.cuda")
if cuda.config.ENABLE_CUDASIM:
    pytest.skip("the simulator compiles nothing", allow_module_level=True)

from mf_reference.engines.cuda import runs  # noqa: E402

H100 = (9, 0)


class HostArray(np.ndarray):
    def copy_to_device(self, array):
        self[...] = array


@pytest.fixture
def ptx_of(monkeypatch):
    """Run an epoch with the card's memory on the host, and with a launch that only compiles."""
    compiled = []

    def launch(kernel, X, *others):
        types = tuple(map(kernel.typeof_pyval, (np.asarray(X), *others)))
        bounds = kernel.targetoptions["launch_bounds"]
        compiled.append(cuda.compile_ptx(kernel.py_func, types, cc=H100, launch_bounds=bounds)[0])

    host = MagicMock(gpus=[nullcontext()], to_device=np.asarray)
    host.device_array = lambda shape, dtype: np.empty(shape, dtype).view(HostArray)
    host.current_context().get_memory_info().free = 80e9
    monkeypatch.setattr(runs, "cuda", host)
    monkeypatch.setattr(runs, "cuda_card", lambda name: 0)
    device = SimpleNamespace(compute_capability=H100)
    monkeypatch.setattr(cuda.dispatcher, "get_current_device", lambda: device)
    monkeypatch.setattr(
        cuda.dispatcher.CUDADispatcher, "__getitem__", lambda kernel, grid: partial(launch, kernel)
    )

    def ptx_of(optimizer="plain", dtype="float32", weights=None, rank=32, parts=4, **objective):
        ratings = mf.Ratings([0, 1], [1, 1], [3, 4], weights=weights)
        factors = tuple(np.ones(size, dtype) for size in [(2, rank), (2, rank), 2, 2][:parts])
        objective = Objective(**{"penalty": "observation"} | objective)
        setup = Setup(ratings, factors, objective, Optimizer.of(optimizer), lazy=True)
        runs.CardRuns(setup).sgd_epoch(0.1)
        return compiled.pop()

    return ptx_of


def barriers(ptx):
    return len(re.findall(r"\bbar(?:rier)?\.sync\b", ptx))


def test_plain_float32_is_one_function_of_float32_arithmetic_with_two_barriers(ptx_of):
    ptx = ptx_of()
    assert ".target sm_90" in ptx
    assert re.search(r"\.maxntid 1024\b", ptx)
    assert barriers(ptx) == 2
    assert "st.shared" in ptx
    assert not re.search(r"\bcall\b|\.f64|\.local", ptx)


@pytest.mark.parametrize("name", [name for name in BUILT_IN if name != "plain"])
def test_each_built_in_optimizer(ptx_of, name):
    dtype = "float32" if "adam" in name else "float64"
    assert barriers(ptx_of(name, dtype)) == 2


def test_the_other_conventions(ptx_of):
    assert barriers(ptx_of("adam", "float64", [1, 2], update="alternating", penalty="row")) == 4
    assert barriers(ptx_of(update="sequential", rank=0)) == 2
    assert barriers(ptx_of(rank=0, parts=2)) == 2


def halved(x):
    return x / 2


def with_numpy(x, g, lr, t, total, *, limit=0.5):
    total = total + np.square(g) + np.abs(g) * np.exp(-t) + np.power(g, 2)
    step = np.clip(g, -limit, limit) / np.sqrt(total + 1) + np.where(g > 0, np.sign(x), halved(x))
    return x - lr * np.maximum(step, -1), total


def with_a_branch(x, g, lr):
    return (x - lr if g > 0 else x + lr,)


def with_modules(x, g, lr):
    return x - lr * math.tanh(g) / mf.optimizers.sqrt(1 + g * g)


@pytest.mark.parametrize("optimizer", [with_numpy, with_a_branch, with_modules])
def test_a_users_optimizer(ptx_of, optimizer):
    assert barriers(ptx_of(optimizer)) == 2


def test_an_optimizer_that_compiles_only_for_the_cpu_is_refused(ptx_of):
    def rooted(x, g, lr):
        return x - lr * np.cbrt(g)

    with pytest.raises(ValueError, match=r"cannot compile the optimizer rooted for CUDA.*'torch'"):
        ptx_of(rooted)
