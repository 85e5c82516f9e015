"""The ratings in a pandas, Polars or Arrow table, or in a dict of columns."""

from collections.abc import Hashable, Mapping
from contextlib import suppress
from datetime import date, time, timedelta
from typing import TYPE_CHECKING, Any, Protocol, SupportsFloat, cast

import numpy as np
from numpy.typing import ArrayLike

from ..aliases import Array
from ..validation import is_real, numbers, refuse_first
from . import ids, numerals
from .columns import NEEDED, Column, choose, guessed_id, named_roles, names_a, row_labels, shown
from .doubts.endings import ends_with_terminator
from .doubts.labels import could_be_ids
from .doubts.markers import refuse_markers
from .doubts.order import refuse_disorder
from .doubts.rounded import find_rounded, why_rounded
from .doubts.sizes import find_size_line
from .doubts.times import refuse_times
from .numerals import Markers, MissingLike, as_markers
from .tables import SAMPLE, Listing
from .vectors import unwrapped

if TYPE_CHECKING:
    import pandas as pd


class Frame(Protocol):
    """A pandas, Polars or Arrow table, or a dict of columns: it gives a column for a name."""

    def __getitem__(self, name: Any, /) -> Any: ...


def read_frame(frame: Frame, options: Mapping[str, Column], missing: MissingLike) -> Listing:
    """See `Ratings.from_frame`."""
    markers = as_markers(missing)
    name, column = _chosen_columns(frame, options)
    label = {role: f"frame[{name[role]!r}]" for role in name}

    users = ids.as_ids(label["user"], column["user"])
    items = ids.as_ids(label["item"], column["item"])
    values = _floats(label["rating"], column["rating"], markers)
    weights = _floats(label["weight"], column["weight"], Markers()) if "weight" in name else None
    lengths = [len(one) for one in (users, items, values, weights) if one is not None]
    if len(set(lengths)) > 1:
        raise ValueError(f"The columns have the lengths {lengths}. Make them equal.")
    if np.isinf(values).any():
        refuse_first(label["rating"], values, np.isinf(values), "a rating must be finite.")
    rated = ~np.isnan(values)
    if weights is not None:
        if (bad := rated & ~(np.isfinite(weights) & (weights >= 0))).any():
            refuse_first(label["weight"], weights, bad, "a weight is finite and not negative.")
        weights = weights[rated]
    users, items, values = users[rated], items[rated], values[rated]

    if options["rating"] is None and named_roles(list(name.values())) < 2:
        _refuse_disorder(users, items, values)
    users, user_ids = ids.number(users)
    items, item_ids = ids.number(items)
    listing = Listing(users, items, values, user_ids, item_ids, weights, len(rated) - len(values))
    for role, index, distinct in ("user", users, user_ids), ("item", items, item_ids):
        if (at := find_rounded(distinct)) is not None:
            row = np.flatnonzero(rated)[np.argmax(index == at)]
            raise ValueError(f"In {label[role]}[{row}], {why_rounded(role, distinct[at])}")
    if options["rating"] is None:
        refuse_times(values, name["rating"])
        _refuse_odd_rows(listing, rated, name["rating"])
    refuse_markers(listing, markers)
    return listing


def labels_of(matrix: Any) -> tuple[Array | None, Array | None]:
    """The user ids and item ids that label a matrix, if it is a pandas frame."""
    if not hasattr(matrix, "columns"):
        return None, None
    _refuse_id_columns(matrix)
    if not hasattr(matrix, "iloc"):
        return None, None
    if list(matrix.index[-1:]) == list(matrix.columns[-1:]) == ["All"]:
        raise ValueError("R's last row and column, 'All', are a pivot table's margins. Drop them.")
    return _labels("R.index", matrix.index), _labels("R.columns", matrix.columns)


def _labels(name: str, index: "pd.Index") -> Array | None:
    """A pandas index as ids, unless it is the default numbering or does not tell rows apart."""
    if index.nlevels > 1 and index.droplevel(-1).nunique() == 1:  # a pivot's ("rating", item)
        index = index.get_level_values(-1)
    is_default = index.name is None and getattr(index, "step", None) == 1 and index.start == 0
    if is_default or index.nlevels > 1 or not index.is_unique or index.hasnans:
        return None
    return ids.as_ids(name, index)


def _refuse_id_columns(matrix: object) -> None:
    """Refuse a table that is given as a matrix, but has a column of ids or row numbers."""
    names = _names(matrix)
    # Arrow turns the index of a pandas frame into columns, and notes which they are.
    from_pandas = getattr(getattr(matrix, "schema", None), "pandas_metadata", None) or {}
    suspects = [name for name in from_pandas.get("index_columns", []) if name in names]
    if names and (names_a(names[0], "user") or names[0] in ("index", "Unnamed: 0")):
        suspects.append(names[0])
    if len(names) <= 8 and named_roles(names) == 3:
        suspects += [name for name in names if names_a(name, "user")]
    if suspects:
        raise ValueError(
            f"R's column {shown(suspects[0])} holds ids and not ratings. Drop it or make it "
            "the index. If each row is one rating, use Ratings.from_frame."
        )


def _names(frame: Any) -> list[Hashable]:
    """The names of the columns."""
    if hasattr(type(frame), "collect"):
        raise ValueError(f"frame is a {type(frame).__name__}. Pass a table that is in memory.")
    if hasattr(type(frame), "column_names"):
        return list(frame.column_names)
    if hasattr(frame, "columns"):
        return list(frame.columns)
    if hasattr(frame, "keys"):
        return list(frame.keys())
    raise ValueError(f"frame is a {type(frame).__name__}. Pass a data frame or a dict.")


def _chosen_columns(
    frame: Any, options: Mapping[str, Column]
) -> tuple[dict[str, Hashable], dict[str, ArrayLike]]:
    """The name and the cells of each role's column, which may be a level of a pandas index."""
    if hasattr(type(frame), "to_frame"):  # a pandas Series, with the ids in its index
        frame = frame.to_frame()
    own = _names(frame)
    levels = getattr(getattr(frame, "index", None), "names", [])
    levels = [level for level in levels if level is not None and level not in own]
    names = own + [
        level
        for level in levels
        if level in options.values() or named_roles([*own, level]) > named_roles(own)
    ]
    chosen = choose(names, options)
    if role := guessed_id(names, chosen, options):
        _refuse_rivals(frame, names, chosen, role)
    cells = {role: _column(frame, names, at) for role, at in chosen.items()}
    return {role: names[at] for role, at in chosen.items()}, cells


def _column(frame: Any, names: list[Hashable], at: int) -> ArrayLike:
    """The cells under one of the names: first the frame's own, and then levels of its index."""
    if at >= len(_names(frame)):
        return unwrapped(frame.index.get_level_values(names[at]))
    if hasattr(type(frame), "iloc"):  # by position, since names may repeat
        return unwrapped(frame.iloc[:, at])
    if hasattr(type(frame), "itercolumns"):
        return unwrapped(frame.column(at))
    return unwrapped(frame[names[at]])


def _refuse_rivals(frame: Any, names: list[Hashable], chosen: dict[str, int], role: str) -> None:
    """Refuse a guess at the role's column, if the labels of the rows could be those ids too."""
    guess = shown(names[chosen[role]])
    rivals = [
        names[at] for at in row_labels(names, chosen) if could_be_ids(_column(frame, names, at))
    ]
    for at, level in enumerate(getattr(getattr(frame, "index", None), "names", [])):
        labels = frame.index.get_level_values(at)
        if level in names or labels.is_unique:
            continue
        if level is not None:
            rivals.append(level)
        elif could_be_ids(labels):
            raise ValueError(
                f"The column {guess} or the unnamed index could be the {role}. Pass "
                f"{role}={guess}, or name the index {role!r} with rename_axis."
            )
    if rivals:
        raise ValueError(
            f"Any of {guess}, {shown(rivals[0])} could be the {role}. Pass {role}= with one's name."
        )


def _refuse_odd_rows(listing: Listing, rated: Array, rating: Hashable) -> None:
    """Refuse a row that could give the table's sizes or mark its end."""
    at, other_reading = find_size_line(listing), "the numbers of users, items and ratings"
    if ends_with_terminator(listing):
        at, other_reading = -1, "a mark for the end"
    if at is not None:
        raise ValueError(
            f"Row {np.flatnonzero(rated)[at]} of the frame ({', '.join(listing.cells(at))}) could "
            f"be a rating, or {other_reading}. Drop it, or pass rating={rating!r} if it is "
            "a rating."
        )


def _floats(label: str, column: ArrayLike, markers: Markers) -> Array:
    """A column as float64, with NaN for each null and each marker."""
    if not hasattr(column, "dtype"):
        column = np.asarray(column, object)
    if isinstance(column, np.ndarray) and column.ndim == 1 and column.dtype.kind not in "fiub":
        texts = [cell for cell in column[:SAMPLE] if isinstance(cell, str)]
        decimal = numerals.decimal_mark(texts)
        cells = [_number(label, at, cell, markers, decimal) for at, cell in enumerate(column)]
        column = np.array(cells, np.float64)
    return markers.blank_out(numbers(label, column, 1)).astype(np.float64)


def _number(label: str, at: int, cell: object, markers: Markers, decimal: str | None) -> float:
    if type(cell) is float or type(cell) is int:
        return cell
    if ids.is_null(cell):
        return np.nan
    if is_real(cell):
        return float(cast(SupportsFloat, cell))
    if isinstance(cell, date | time | timedelta | np.datetime64 | np.timedelta64):
        raise ValueError(
            f"{label}[{at}] is the time {cell}, but it must be a number. Choose another column, "
            "or convert this one."
        )
    if isinstance(cell, str):
        cell = str(cell)  # NumPy's strings would show their type in the message
        if markers.has_word(cell):
            return np.nan
        with suppress(ValueError):
            return numerals.value(cell, decimal, points_are_decimal=decimal != ",")
    raise ValueError(
        f"{label}[{at}] is {shown(cell)}, but it must be a number. Convert it, or pass it as "
        "missing= if it stands for no rating."
    )


def _refuse_disorder(users: Array, items: Array, values: Array) -> None:
    first = slice(SAMPLE)
    rows = zip(users[first], items[first], values[first], strict=True)
    chosen = {role: at for at, role in enumerate(NEEDED)}
    refuse_disorder([list(map(str, row)) for row in rows], chosen, named=True)
