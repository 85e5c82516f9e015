"""Finding the factors in whatever a trainer returns.

The first runs have m, n and k all different, so shapes tell the parts apart. Of several arrays with
one shape, the factor is the one that training changes, and that is not named as scratch.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from inspect import getmembers_static, isdatadescriptor
from numbers import Real
from types import FunctionType, ModuleType
from typing import NamedTuple

import numpy as np

from ...aliases import Array
from ...calling.libraries import to_numpy
from ...calling.results import Unusable
from ...objective import Factors
from ..case import Sizes

Route = tuple[object, ...]
"""The attributes, keys and positions that lead from a model to something in it."""

_DEEPEST, _WIDEST = 7, 64
_SCRATCH = re.compile(
    r"grad|momentum|veloc|_inc$|cache|old|prev|last|best|delta|optim|accum|count|mean|loss|err|rmse"
    r"|^[dgmv]_?(p|q|u|v|w|h|b_?[ui]?)$|^(p|q|u|v|b_?[ui])_[mvg]$"
)
_MEAN = re.compile(r"bias|offset|intercept|mean|mu$|^[bw]_?0?$|global")
_BIAS = re.compile(r"bias|offset|intercept|^b|(^|_)b(_|$)|^$")
_BACKWARDS = re.compile(r"(2|to_?)(raw|id|user|item|movie)s?$|inv|rev|inner2")


class Place(NamedTuple):
    """Where one part is, and how it is held."""

    route: Route
    transposed: bool = False
    rows: slice = slice(None)
    """Without a spare row, as there is when ids count from 1."""

    def read(self, model: object) -> Array:
        array = _as_numbers(_followed(model, self.route))
        if array is None:
            raise Unusable(f"returns a model without numbers at {spelled(self.route)}")
        return np.atleast_1d(array.T if self.transposed else array)[self.rows]


class Holdings(NamedTuple):
    """Where a trainer keeps P, Q and any biases, a mean that it learns, and its own numbering."""

    parts: tuple[Place | None, ...]
    mean: Place | None
    numberings: tuple[Route | None, Route | None]
    dtype: str

    def tables(self, model: object) -> list[object]:
        """The very objects in which a model holds P and Q."""
        return [_followed(model, place.route) for place in self.parts[:2] if place]

    def factors(self, model: object, sizes: Sizes) -> Factors:
        """The factors in a model. If it has only one of the biases, the other is 0."""
        m, n, k, _ = sizes
        found = []
        for part, (place, shape) in enumerate(
            zip(self.parts, [(m, k), (n, k), (m,), (n,)], strict=False)
        ):
            array = np.zeros(shape) if place is None else place.read(model)
            if array.size != np.prod(shape) or (
                array.ndim == 2 == len(shape) and array.shape != shape
            ):
                where = spelled(place.route) if place else ""
                raise Unusable(f"returns shape {array.shape} at {where} instead of {shape}")
            array, route = array.reshape(shape), self.numberings[part % 2]
            found.append(array if route is None else array[_rows_of_ids(model, route)])
        return tuple(found)


def find_holdings(short: object, long: object, sizes: Sizes) -> Holdings:
    """From the models of a short run and of a longer one, without a penalty."""
    before, after = dict(_arrays(short)), dict(_arrays(long))
    trained = {
        route
        for route, array in after.items()
        if route in before and not np.array_equal(array, before[route], equal_nan=True)
    }
    ranked = sorted(after, key=lambda route: (route not in trained, _is_scratch(route), len(route)))

    def first(rows: int, columns: int | None, among: Sequence[Route]) -> Place | None:
        places = (_placed(route, before.get(route), after[route], rows, columns) for route in among)
        return next(filter(None, places), None)

    m, n, k, _ = sizes
    P, Q = first(m, k, ranked), first(n, k, ranked)
    if P is None or Q is None:
        shapes = [f"{spelled(route)} {array.shape}" for route, array in after.items() if array.ndim]
        raise ValueError(
            f"The factors cannot be found in the {type(long).__name__} that the trainer returns. "
            f"For {m} users, {n} items and rank {k}, it holds no {m}×{k} and {n}×{k} arrays, but "
            f"{', '.join(shapes[:8]) or 'no array at all'}. Return (P, Q), or "
            "(P, Q, user_bias, item_bias)."
        )
    apart = [route for route in ranked if route[:-1] not in (P.route, Q.route)]  # not their rows
    plain = [route for route in apart if not _is_scratch(route)]
    likely = [r for r in plain if r in trained or ("bias" in _name(r) and after[r].any())]
    if not trained:  # as when the ratings do not fill a batch. Then only the names can tell.
        likely = [route for route in plain if _BIAS.search(_name(route))]
    biases = [first(m, None, likely), first(n, None, likely)]
    if not all(biases):  # a lone vector that training changes may be any statistic
        biases = [one if one and _BIAS.search(_name(one.route)) else None for one in biases]
    means = [r for r in ranked if r in trained and after[r].size == 1 and _MEAN.search(_name(r))]
    means = [route for route in means if not re.search("loss|err|rmse|optim", spelled(route))]
    dtype = str(getattr(_followed(long, P.route), "dtype", "")).removeprefix("torch.")
    return Holdings(
        parts=(P, Q, *biases) if any(biases) else (P, Q),
        mean=Place(means[0]) if means else None,
        numberings=(_numbering(long, m), _numbering(long, n)),
        dtype=dtype if dtype in ("float32", "float16", "bfloat16") else "float64",
    )


def spelled(route: Route) -> str:
    """A route as code, short of torch's own containers."""
    steps = (f".{step}" if isinstance(step, str) else f"[{step!r}]" for step in route)
    return re.sub(r"\._(modules|parameters|buffers)", "", "model" + "".join(steps))


def _placed(
    route: Route, before: Array | None, after: Array, rows: int, columns: int | None
) -> Place | None:
    """The place of a part with that many rows, and columns unless it is a bias, if this is one."""
    for transposed in (False, True):
        array = after.T if transposed else after
        widths = [(columns,)] if columns else [(), (1,)]
        if array.shape[1:] not in widths or array.ndim == 0:
            continue
        if len(array) == rows:
            return Place(route, transposed)
        if len(array) == rows + 1 and before is not None and before.shape == after.shape:
            first_is_spare = np.array_equal((before.T if transposed else before)[0], array[0])
            return Place(route, transposed, slice(1, None) if first_is_spare else slice(-1))
    return None


def _numbering(model: object, size: int) -> Route | None:
    """A dict between the ids and the rows, if the model has an order of its own for them."""
    ids, found = list(range(size)), []
    for route, value in _contents(model):
        with suppress(TypeError, ValueError, RuntimeError):
            is_dict = isinstance(value, Mapping) and sorted(value) == ids == sorted(value.values())
            if is_dict and isinstance(value, Mapping) and any(value[one] != one for one in ids):
                found.append(route)
    return min(found, key=lambda route: bool(_BACKWARDS.search(_name(route))), default=None)


def _rows_of_ids(model: object, route: Route) -> Array:
    numbering = _followed(model, route)
    assert isinstance(numbering, Mapping)
    rows = np.array([numbering[one] for one in range(len(numbering))])
    return np.argsort(rows) if _BACKWARDS.search(_name(route)) else rows


def _name(route: Route) -> str:
    """The last word of a route that says anything."""
    words = [step for step in route if isinstance(step, str)]
    telling = [word for word in words if word not in ("weight", "data", "_parameters", "_modules")]
    return telling[-1].lower().strip("_") if telling else ""


def _is_scratch(route: Route) -> bool:
    return any(isinstance(step, str) and _SCRATCH.search(step.lower().strip("_")) for step in route)


def _arrays(model: object) -> Iterator[tuple[Route, Array]]:
    for route, value in _contents(model):
        if (array := _as_numbers(value)) is not None:
            yield route, array


def _contents(model: object) -> Iterator[tuple[Route, object]]:
    """Everything that can be reached from the model, nearest first."""
    level: list[tuple[Route, object]] = [((), model)]
    met = {id(model): model}
    for _ in range(_DEEPEST):
        yield from level
        below = []
        for route, value in level:
            for step, child in _children(value).items():
                if isinstance(child, Real) or id(child) not in met:
                    met[id(child)] = child
                    below.append(((*route, step), child))
        level = below


def _children(value: object) -> Mapping[object, object]:
    if hasattr(value, "dtype") or hasattr(value, "to_numpy"):
        return {}
    if isinstance(value, Mapping):
        return value if len(value) <= _WIDEST else {}
    if isinstance(value, list | tuple):
        return dict(enumerate(value[:_WIDEST]))
    if isinstance(value, str | bytes | Real | type | ModuleType | FunctionType | None):
        return {}
    # An extension type, or one with slots, keeps its attributes outside a __dict__.
    fields = getmembers_static(type(value), isdatadescriptor)
    names = [name for name, kind in fields if not isinstance(kind, property) and name[:2] != "__"]
    found: dict[object, object] = {}
    for name in names:
        with suppress(Exception):
            found[name] = getattr(value, name)
    return found | getattr(value, "__dict__", {})


def _followed(model: object, route: Route) -> object:
    for step in route:
        try:
            indexed = isinstance(model, Mapping | list | tuple)
            model = model[step] if indexed else getattr(model, str(step))  # type: ignore[index]
        except (LookupError, AttributeError):
            raise Unusable(f"returns a model that lacks {spelled(route)}") from None
    return model


def _as_numbers(value: object) -> Array | None:
    """An array, a table, nested lists or a dict of rows by id, as float64. Otherwise None."""
    convert: Callable[[], object] | None = getattr(value, "toarray", None)
    with suppress(TypeError, ValueError, RuntimeError, AttributeError):
        if isinstance(value, Mapping):
            value = [value[key] for key in sorted(value, key=int)]
        if convert or hasattr(value, "shape") or isinstance(value, list | Real):
            return to_numpy(convert() if convert else value)
    return None
