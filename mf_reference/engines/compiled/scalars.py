"""An optimizer written for arrays, with the functions that it calls, as Numba code on scalars."""

import inspect
from collections.abc import Callable
from types import CellType, FunctionType, ModuleType
from typing import Any

import numpy as np

_DEEPEST = 8  # functions that call functions; a recursive one is left for Numba to refuse


def compiled(function: FunctionType, real: type, jit: Callable[..., Any]) -> Any:
    """`jit(function)`, computing in `real` as NumPy would."""
    numpy = ModuleType("numpy")
    stand_ins = {"where": jit(_where), "clip": jit(_clip)}  # Numba's own are for arrays
    vars(numpy).update(stand_ins, __getattr__=lambda name: getattr(np, name))
    swaps = {id(np): numpy} | {id(getattr(np, name)): own for name, own in stand_ins.items()}

    def convert(value: Any, depth: int) -> Any:
        if not _is_helper(value, depth):
            return swaps.get(id(value), value)
        # NumPy keeps `0.5 * x` in the dtype of x, where Numba would widen it to float64.
        literals = tuple(real(c) if type(c) is float else c for c in value.__code__.co_consts)
        used = inspect.getclosurevars(value).globals
        names = value.__globals__ | {name: convert(x, depth + 1) for name, x in used.items()}
        cells = [CellType(convert(c.cell_contents, depth + 1)) for c in value.__closure__ or ()]
        code = value.__code__.replace(co_consts=literals)
        if depth == 0:  # Numba leaves a keyword-only parameter undefined when a *tuple supplies it
            arguments = code.co_argcount + code.co_kwonlyargcount
            code = code.replace(co_argcount=arguments, co_kwonlyargcount=0)
        defaults = value.__defaults__ if depth else None
        return jit(FunctionType(code, names, None, defaults, tuple(cells)))

    return convert(function, 0)


def outside(value: Any, depth: int = 0) -> Any:
    """The values that a function reads from outside itself, and those that its helpers read."""
    if not _is_helper(value, depth):
        return value
    found = inspect.getclosurevars(value)
    read = {name: outside(x, depth + 1) for name, x in {**found.globals, **found.nonlocals}.items()}
    return (value, value.__code__, read) if depth else read


def _is_helper(value: Any, depth: int) -> bool:
    ours = isinstance(value, FunctionType) and not str(value.__module__).startswith("numpy")
    return ours and depth < _DEEPEST


def _where(condition: Any, x: Any, y: Any) -> Any:
    return x if condition else y


def _clip(a: Any, a_min: Any, a_max: Any) -> Any:
    raised = a if a_min is None else np.maximum(a, a_min)
    return raised if a_max is None else np.minimum(raised, a_max)
