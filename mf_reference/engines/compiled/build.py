"""Compiling a template of kernels for one set of constants."""

import hashlib
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from types import FunctionType, ModuleType, SimpleNamespace
from typing import Any

from numba import njit

from ... import optimizers
from ...aliases import Array
from . import disk, lines, scalars, simd
from .scalars import OPTIONS


def build(
    template: ModuleType, optimizer: optimizers.Optimizer, real: type, **constants: object
) -> SimpleNamespace:
    """A template that calls an optimizer, for that one."""
    step = scalars.compiled(optimizer, real)
    built_in_name = optimizer.name if optimizer.is_built_in else None
    return specialised(template, name=built_in_name, OPTIMIZER=step, REAL=real, **constants)


def for_rows_like(X: Array, template: ModuleType, **constants: object) -> SimpleNamespace:
    """A template that is built on `lines`, for matrices with the dtype and the width of X."""
    shape = {"REAL": X.dtype.type, "WIDTH": X.shape[1], "PER_LINE": simd.LINE // X.itemsize}
    return specialised(template, lines, **shape, **constants)


@lru_cache(maxsize=256)
def specialised(
    template: ModuleType, *helpers: ModuleType, name: str | None = "", **constants: object
) -> SimpleNamespace:
    """The template's functions with those constants, each compiled at its first call.

    `helpers` are the other templates that it calls. A constant that is a function cannot be
    recognised by a later process, so `name` stands for it. With None, nothing is kept on disk.
    """
    # The tag names the machine code's symbols and its file, so it covers all that goes into it.
    files = [module.__file__ for module in (template, *helpers, scalars, simd, optimizers)]
    sources = [Path(str(file)).read_bytes() for file in (*files, __file__)]
    known = constants | {"OPTIMIZER": id(constants["OPTIMIZER"]) if name is None else name}
    tag = hashlib.sha256(repr((known, sources)).encode()).hexdigest()[:16]

    # Numba takes a global for a constant. So each build is a copy of the modules with its own.
    namespace: dict[str, Any] = {}
    for module in (*helpers, template):
        namespace |= module.__dict__
    namespace |= constants
    homes = [module.__name__ for module in (template, *helpers)]
    for key, function in namespace.items():
        if isinstance(function, FunctionType) and function.__module__ in homes:
            twin = FunctionType(function.__code__, namespace)
            twin.__qualname__ = f"{key}_{tag}"
            is_kernel = function.__module__ == template.__name__ and not key.startswith("_")
            namespace[key] = _kernel(twin, name is not None) if is_kernel else _helper(twin)
    return SimpleNamespace(**namespace)


def _kernel(function: FunctionType, on_disk: bool) -> Callable[..., Any]:
    kernel = njit(function, **OPTIONS)
    if on_disk:
        disk.keep(kernel)
    return kernel


def _helper(function: FunctionType) -> Callable[..., Any]:
    return njit(function, forceinline=True, no_cpython_wrapper=True, _nrt=False, **OPTIONS)
