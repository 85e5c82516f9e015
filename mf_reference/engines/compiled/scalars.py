"""An optimizer written for arrays, with the functions that it calls, as Numba code on scalars."""

import inspect
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from types import CellType, FunctionType, ModuleType
from typing import Any, TypeAlias

import numpy as np
from numba import from_dtype, njit, types

from ...optimizers import Optimizer, _power, sqrt

StandIns: TypeAlias = Sequence[tuple[object, object]]
"""Pairs of something that an optimizer may read, and what its compiled twin reads instead."""

# Fusing a multiply with an add is the one liberty taken: NaN and inf keep their meaning.
OPTIONS = {"fastmath": {"contract"}, "error_model": "numpy", "nogil": True}

_inlined = njit(forceinline=True, **OPTIONS)
_DEEPEST = 8  # Helpers may call helpers. A recursive one is left for Numba to refuse.


def compiled(optimizer: Optimizer, real: type = np.float64) -> Callable[..., Any]:
    """The optimizer's function for Numba, or a `ValueError` if that cannot compile it."""
    function = getattr(optimizer.function, "py_func", optimizer.function)
    try:
        if not isinstance(function, FunctionType):
            raise TypeError("Numba takes functions, and not other objects that can be called.")
        if optimizer.is_built_in:
            return _built_in(function, real)
        operands = 3 + len(optimizer.state_names) + len(optimizer.settings)
        # Numba freezes the outside values that a function reads, so a change needs new code.
        return _users_own(function, operands, repr(_outside(function)))
    except Exception as error:  # Numba's refusals share no class.
        raise ValueError(
            f"Numba cannot compile the optimizer {optimizer.name}. Use a function of arithmetic "
            "and NumPy's elementwise functions, or pass engine='numpy'."
        ) from error


def compiles(optimizer: Optimizer) -> bool:
    try:
        compiled(optimizer)
    except ValueError:
        return False
    return True


@lru_cache
def _built_in(function: FunctionType, real: type) -> Callable[..., Any]:
    """Its variables are declared `real`, since Numba widens whatever meets a literal such as 1."""
    return _for_numba(function, variables=from_dtype(np.dtype(real)))


@lru_cache
def _users_own(function: FunctionType, operands: int, outside: str) -> Callable[..., Any]:
    """Compiled on its own first, so that only its own faults are put down to it."""
    dispatcher = _for_numba(function)
    dispatcher.compile((types.float64,) * operands)
    returned = dispatcher.nopython_signatures[0].return_type
    results = returned if isinstance(returned, types.BaseTuple) else [returned]
    if not all(isinstance(result, types.Number | types.Boolean) for result in results):
        raise TypeError(f"Given numbers, it returns {returned}.")
    return dispatcher


def _for_numba(function: FunctionType, variables: types.Type | None = None) -> Any:
    def jit(twin: FunctionType) -> Any:
        declared = dict.fromkeys(twin.__code__.co_varnames, variables) if variables else {}
        return njit(twin, locals=declared, forceinline=True, **OPTIONS)

    return twin_of(function, jit, _STAND_INS)


def twin_of(
    value: Any,
    jit: Callable[[FunctionType], Any],
    stand_ins: StandIns,
    depth: int = 0,
    names: Sequence[str] = (),
) -> Any:
    """What compiled code that uses those names should see in place of a value.

    A function gets a twin made by `jit`, and a module one that holds twins.
    """
    for original, stand_in in stand_ins:
        if value is original:
            return stand_in
    inner = partial(twin_of, jit=jit, stand_ins=stand_ins, depth=depth + 1)
    if attributes := _attributes(value, names, depth):
        module = ModuleType(value.__name__)
        twins = {name: inner(x, names=names) for name, x in attributes.items()}
        module.__dict__.update(value.__dict__ | twins)
        return module
    if not _is_helper(value, depth):
        return value
    inner = partial(inner, names=value.__code__.co_names)
    seen = {name: inner(x) for name, x in inspect.getclosurevars(value).globals.items()}
    cells = tuple(CellType(inner(x.cell_contents)) for x in value.__closure__ or ())
    return jit(
        FunctionType(value.__code__, value.__globals__ | seen, None, value.__defaults__, cells)
    )


def _outside(value: object, depth: int = 0, names: Sequence[str] = ()) -> object:
    """A function with the values that it reads from outside itself, and those its helpers read."""
    if attributes := _attributes(value, names, depth):
        return {name: _outside(x, depth + 1, names) for name, x in attributes.items()}
    if not _is_helper(value, depth):
        return value
    assert isinstance(value, FunctionType)
    found, code = inspect.getclosurevars(value), value.__code__
    read = {**found.globals, **found.nonlocals}
    return value, code, {name: _outside(x, depth + 1, code.co_names) for name, x in read.items()}


def _attributes(value: object, names: Sequence[str], depth: int) -> dict[str, object]:
    """If the value is a module, what it holds under those names."""
    if not isinstance(value, ModuleType) or depth >= _DEEPEST:
        return {}
    return {name: value.__dict__[name] for name in names if name in value.__dict__}


def _is_helper(value: object, depth: int) -> bool:
    is_python = isinstance(value, FunctionType) and not str(value.__module__).startswith("numpy")
    return is_python and depth < _DEEPEST


# Numba's own `where` and `clip` are for arrays, so an optimizer sees a NumPy that has these.


def where(condition: bool, x: float, y: float) -> float:
    return x if condition else y


def clip(a: float, a_min: float | None, a_max: float | None) -> float:
    raised = a if a_min is None else np.maximum(a, a_min)
    return raised if a_max is None else np.minimum(raised, a_max)


def quick_power(beta: float, t: float) -> float:
    """Each row has its own t, so `beta**t` would be much of Adam's time.

    The product's rounding adds an error in proportion to |x|·2ˣ, where x is that product. This is
    under one unit in the last place of 1, and next to nothing while 1 − βᵗ is small.
    """
    return np.exp2(t * np.log2(beta))


_where, _clip, _quick_power = _inlined(where), _inlined(clip), _inlined(quick_power)
_NUMPY = ModuleType("numpy")
_NUMPY.__dict__.update(np.__dict__, where=_where, clip=_clip)
_STAND_INS = [
    (np, _NUMPY),
    (np.where, _where),
    (np.clip, _clip),
    (sqrt, np.sqrt),
    (_power, _quick_power),
]
