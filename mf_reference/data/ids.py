"""Original ids: numbering them, looking them up and storing them.

Ids are held as int64 when all are whole numbers, and otherwise as an object array of `str`, so that
one long id does not widen the others. Two ids are the same when their text is: 1, 1.0 and "1" are
one id, and "01" is another. But a number has lost its spelling, so where one side holds numbers
and the other text, 1 also finds "01" or "1.0".
"""

import json
import re
from collections import Counter, defaultdict
from decimal import Decimal
from itertools import count, repeat
from unicodedata import normalize

import numpy as np
from numpy.typing import ArrayLike

from ..aliases import Array
from .vectors import unwrapped


def as_ids(name: str, given: ArrayLike) -> Array:
    """`given` as a new vector of ids. None, NaN and empty text are refused."""
    ids = _vector(name, given)
    if ids.ndim != 1:
        raise ValueError(f"{name} has shape {ids.shape}, but ids must be 1-dimensional.")
    if ids.dtype == object and not ids.all():
        raise ValueError(f"{name}[{np.argmin(ids != '')}] is missing, but each row needs an id.")
    return ids


def from_one(size: int) -> Array:
    """The ids "1", "2" and so on."""
    return np.fromiter(map(str, range(1, size + 1)), object, size)


def is_null(cell: object) -> bool:
    """Whether a cell is None, or some library's NaN, NA or NaT."""
    if isinstance(cell, float | np.floating | Decimal | np.datetime64 | np.timedelta64):
        return bool(cell != cell)
    return cell is None or type(cell).__name__ in ("NAType", "NaTType")


def tidy(name: str) -> str:
    """An id from a file less what is invisible: padding, and the form of accents and spaces."""
    if not name.isascii():
        name = normalize("NFC", name).replace("\xa0", " ").replace("\u200b", "")
    return name.strip()


def number(ids: Array) -> tuple[Array, Array]:
    """Number ids by first appearance. Returns `index, distinct`, with `distinct[index] == ids`."""
    if ids.dtype == object:
        seen: dict[str, int] = defaultdict(count().__next__)
        index = np.fromiter(map(seen.__getitem__, ids.tolist()), np.int32, len(ids))
        return index, np.fromiter(seen, object, len(seen))
    # Give each distinct id a slot in a table. Ids that lie close together need no sort for that.
    size = len(ids)
    close = size > 0 and int(ids.max()) - int(ids.min()) < 2 * size
    slots = ids - ids.min() if close else np.unique(ids, return_inverse=True)[1]
    first_row_of_slot = np.full(slots.max(initial=0) + 1, size)
    np.minimum.at(first_row_of_slot, slots, np.arange(size))
    first_rows = np.sort(first_row_of_slot[first_row_of_slot < size])
    number_of_slot = np.empty(len(first_row_of_slot), np.int32)
    number_of_slot[slots[first_rows]] = np.arange(len(first_rows))
    return number_of_slot[slots], ids[first_rows]


def lookup(known_ids: object, wanted: object) -> Array:
    """The index of each wanted id in `known_ids`, or -1 for an unseen one, in `wanted`'s shape.

    >>> lookup(["7", "1", "007"], [1, "007", "8"])
    array([ 1,  2, -1])
    """
    known, wanted = _vector("known_ids", known_ids), _vector("ids", wanted)
    index, distinct = number(wanted.ravel())
    numbers_wanted, numbers_known = distinct.dtype != object, known.dtype != object
    if numbers_wanted != numbers_known:
        known, distinct = texts(known), texts(distinct)
    places = dict(zip(known.tolist(), count()))
    found = np.fromiter(map(places.get, distinct.tolist(), repeat(-1)), np.intp, len(distinct))
    unseen = found < 0
    if distinct.dtype == object and unseen.any():
        # Try again under the other spellings that the module's docstring allows.
        if numbers_wanted:
            plain = list(map(_plain_number, known.tolist()))
            spellings = Counter(plain)
            places = {name: at for at, name in enumerate(plain) if spellings[name] == 1}
        respell = _plain_number if numbers_known else tidy
        found[unseen] = [places.get(respell(name), -1) for name in distinct[unseen]]
    return found[index].reshape(wanted.shape)


def extend(known_ids: Array, distinct: Array) -> tuple[Array, Array]:
    """The index of each distinct id once the unseen ones follow `known_ids`, and all those ids."""
    places = lookup(known_ids, distinct).astype(np.int32)
    unseen = distinct[places < 0]
    places[places < 0] = np.arange(len(unseen)) + len(known_ids)
    if len(unseen) and known_ids.dtype != unseen.dtype:
        known_ids, unseen = texts(known_ids), texts(unseen)
    return places, np.concatenate([known_ids, unseen.astype(known_ids.dtype)])


def pack(ids: Array) -> Array:
    """Ids as an array that `np.savez` stores without pickle: int64, or the bytes of a JSON list.

    >>> unpack(pack(as_ids("ids", ["007", "Amélie"])))
    array(['007', 'Amélie'], dtype=object)
    """
    if ids.dtype != object:
        return ids
    return np.frombuffer(json.dumps(ids.tolist()).encode(), np.uint8)


def unpack(packed: Array) -> Array:
    """The ids that `pack` stored. Anything else raises ValueError."""
    if packed.dtype != np.uint8:
        return as_ids("ids", packed)
    try:
        return as_ids("ids", json.loads(packed.tobytes()))
    except RecursionError:
        raise ValueError("The ids are nested lists, but they must be one flat list.") from None


def _plain_number(name: str) -> str:
    """A whole number's text without zeros before it or a point after. Other text is only tidied."""
    name = tidy(name)
    if name.isdecimal():
        return name.lstrip("0") or "0"
    if re.fullmatch(r"\d{1,15}\.0+|\d\.\d+e\+(0\d|1[0-4])", name):  # exact in float64
        return _text(float(name))
    return name


def _vector(name: str, given: object) -> Array:
    """A new array of int64 or of text, in which a missing id is empty."""
    given = unwrapped(given)
    ids = np.asarray(given) if hasattr(given, "dtype") else np.asarray(given, object)
    kinds = set(map(type, ids.ravel().tolist())) if ids.dtype == object else set()
    if kinds == {str}:
        return ids.copy()
    if kinds & {list, set, dict, np.ndarray}:
        raise ValueError(f"{name} holds lists, but an id is one value. Give each its own row.")
    if ids.dtype.kind == "f":
        _refuse_rounded(name, ids)
        whole = np.isfinite(ids).all() and (ids == np.floor(ids)).all()
    elif any(issubclass(kind, float | np.floating) for kind in kinds):
        floats = [one for one in ids.flat if isinstance(one, float | np.floating)]
        _refuse_rounded(name, np.array(floats))
        whole = False
    elif kinds and all(issubclass(kind, int | np.integer) for kind in kinds):
        whole = ids.min() >= -(2**63) and ids.max() < 2**63
    else:
        whole = ids.dtype.kind == "i" or (ids.dtype.kind == "u" and ids.max(initial=0) < 2**63)
    return ids.astype(np.int64) if whole else texts(ids)


def _refuse_rounded(name: str, ids: Array) -> None:
    """Refuse floats so large that neighbouring ids have become one."""
    exact = 2.0 ** (np.finfo(ids.dtype).nmant + 1)
    if (rounded := abs(ids) >= exact).any():
        raise ValueError(
            f"{name} holds {float(ids[rounded][0]):.0f} as a {ids.dtype}, which cannot tell "
            f"ids from {exact:,.0f} on apart. Load the ids as integers or as text."
        )


def texts(ids: Array) -> Array:
    """Each id as text, and empty where it is missing."""
    # `tolist` would turn times in nanoseconds into integers.
    cells = ids.flat if ids.dtype.kind == "M" else ids.ravel().tolist()
    return np.fromiter(map(_text, cells), object, ids.size).reshape(ids.shape)


def _text(one: object) -> str:
    if type(one) is int or type(one) is str:
        return str(one)
    if is_null(one):
        return ""
    if isinstance(one, float | np.floating | Decimal) and float(one).is_integer():
        return str(int(one)) if one == int(one) else str(one)
    if isinstance(one, bytes):
        return one.decode(errors="backslashreplace")
    if isinstance(one, np.datetime64):  # spelt as Python's, whatever unit the library chose
        coarse = one.astype("M8[us]")
        return str(coarse.item() if coarse == one and one.dtype != "M8[D]" else one)
    return str(one)
