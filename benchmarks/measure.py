"""Clocks, memory, and the limits of this machine."""

import ctypes
import gc
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np

from mf_reference.machine import torch_device

NOT_MEASURED = "not measured"


def devices(chosen: str) -> list[str]:
    """The CPU and one more, so that a run without a GPU still says what it did not measure."""
    return ["cpu", "cuda" if chosen == "cpu" else chosen]


def unavailable(module: str, device: str = "cpu", chosen: str | None = None) -> str:
    """Why something cannot be measured, or "" if it can."""
    if find_spec(module) is None:
        return f"{NOT_MEASURED}: no {module}"
    if device != "cpu":
        try:
            torch_device(device, "This benchmark")
        except ValueError:
            return NOT_MEASURED
    return NOT_MEASURED if device not in ("cpu", chosen or device) else ""


def once(work: Callable[[], Any]) -> tuple[float, Any]:
    """One call's seconds, with any GPU's queue drained before and after, and its result."""
    _drain()
    start = perf_counter()
    result = work()
    _drain()
    return perf_counter() - start, result


def best(work: Callable[[], Any], budget: float = 0.5) -> float:
    """The shortest of at least two calls, repeated for `budget` seconds."""
    times = [once(work)[0], once(work)[0]]
    began = perf_counter()
    while perf_counter() - began + times[0] + times[1] < budget:
        times.append(once(work)[0])
    return min(times)


@contextmanager
def peak_memory(device: str = "cpu") -> Iterator[Callable[[], Any]]:
    """Yields a function that gives the most megabytes in use so far, beyond those at the start."""
    gc.collect()
    if device.startswith("cuda"):
        cuda = sys.modules["torch"].cuda
        cuda.reset_peak_memory_stats()
        held = cuda.memory_allocated()
        yield lambda: (cuda.max_memory_allocated() - held) / 1e6
        return
    before = None
    with suppress(OSError, AttributeError, TypeError):  # only Linux can reset its high-water mark
        ctypes.CDLL(None).malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")
        before = resident("VmRSS")
    yield lambda: NOT_MEASURED if before is None else max(resident("VmHWM") - before, 0.0)


def resident(field: str) -> float:
    """Megabytes, from Linux's account of this process."""
    return int(Path("/proc/self/status").read_text().split(f"{field}:")[1].split()[0]) * 1024 / 1e6


@cache
def product_rate(dtype: str, device: str) -> float:
    """Floating-point operations a second in a large square matrix product."""
    n = 1024 if device == "cpu" else 4096
    A, B = _on(device, np.ones((n, n), dtype)), _on(device, np.ones((n, n), dtype))
    return 2 * n**3 / best(lambda: A @ B, 0.2)


@cache
def bandwidth(size: int, device: str) -> float:
    """Bytes read and written a second, scaling `size` bytes in place: so from the same cache."""
    size = max(size, 2**20 if device == "cpu" else 2**28)
    x = _on(device, np.ones(size // 8))
    return 2 * size / best(lambda: x.__imul__(-1.0), 0.1)


def _on(device: str, array: Any) -> Any:
    return array if device == "cpu" else sys.modules["torch"].from_numpy(array).to(device)


def _drain() -> None:
    torch = sys.modules.get("torch")
    if torch and torch.cuda.is_initialized():
        torch.cuda.synchronize()
