"""Compiling the kernels for one set of constants, with the machine code kept on disk."""

import hashlib
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from types import FunctionType, SimpleNamespace
from typing import Any

from numba import njit

from ... import optimizers
from . import kernels, scalars, simd

# Fusing a multiply with an add is the one liberty taken: NaN and inf keep their meaning.
_OPTIONS = {"fastmath": {"contract"}, "error_model": "numpy", "nogil": True}


def build(optimizer: Any, real: type, **constants: Any) -> Any:
    """The functions of `kernels` for numbers of type `real`, each compiled at its first call."""
    optimizer = getattr(optimizer, "py_func", optimizer)
    if not isinstance(optimizer, FunctionType):
        raise ValueError(f"Numba cannot compile {optimizer}. Pass a function, or engine='numpy'.")
    # Numba freezes the outside values that a function reads, so a change to one is a new kernel.
    return _build(optimizer, real, repr(scalars.outside(optimizer)), **constants)


@lru_cache(maxsize=256)
def _build(optimizer: FunctionType, real: type, outside: str, **constants: Any) -> Any:
    built_in = optimizer in optimizers.BUILT_IN.values()
    files = kernels.__file__, scalars.__file__, simd.__file__, optimizers.__file__, __file__
    sources = [Path(str(file)).read_bytes() for file in files]
    identity = optimizer.__name__ if built_in else id(optimizer)
    everything = repr((identity, real, outside, constants, sources))
    tag = hashlib.sha256(everything.encode()).hexdigest()[:16]

    rule = scalars.compiled(optimizer, real, njit(forceinline=True, **_OPTIONS))
    namespace = vars(kernels) | constants | {"OPTIMIZER": rule}
    for name, function in vars(kernels).items():
        if getattr(function, "__globals__", None) is vars(kernels):
            clone = FunctionType(function.__code__, namespace)
            clone.__qualname__ = f"{name}_{tag}"  # which names its symbols and its cache file
            namespace[name] = _jit(clone, built_in)
    return SimpleNamespace(**namespace)


def _jit(function: FunctionType, keep: bool) -> Any:
    if function.__name__ == "_slope":  # its result is on the stack, so it must not be a call
        return njit(function, inline="always")
    if function.__name__.startswith("_"):
        return njit(function, forceinline=True, no_cpython_wrapper=True, _nrt=False, **_OPTIONS)
    with suppress(RuntimeError):  # there is nowhere to write a cache
        return njit(function, cache=keep, **_OPTIONS)
    return njit(function, **_OPTIONS)
