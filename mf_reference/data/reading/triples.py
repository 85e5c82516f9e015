"""Files with one observation a row."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

import numpy as np
import pyarrow as pa

from ...aliases import Array
from ..columns import NEEDED, Column, by_option, choose, guessed_id, named_roles, row_labels, shown
from ..doubts.labels import ENOUGH_LABELS, could_be_ids
from ..doubts.order import refuse_disorder
from ..doubts.rounded import find_rounded, why_rounded
from ..doubts.times import refuse_times
from ..ids import number, tidy
from ..numerals import Markers, is_word
from ..tables import Listing, cells_of, is_summary
from .header import Heading, find_heading, refuse_odd_rows
from .sheet import Sheet, counted, is_comment
from .splitting import is_filled
from .text import LineError, require_room

_OR_MATRIX = ' If each row is a user and each column an item, pass layout="matrix".'


def read(
    sheet: Sheet, header: bool | None, options: Mapping[str, Column], markers: Markers
) -> Listing:
    """The ratings, from the columns that the options, the header or their order gives."""
    asked = {name.lower() for name in options.values() if isinstance(name, str)}
    heading = find_heading(sheet, header, asked)
    names, rows, start = heading
    width = len(names or rows[0])
    if width < 3:
        raise LineError(
            start - 1 if names else start,
            f"the row has {counted(names or rows[0])}, but a user, an item and a rating take "
            f"three. Pass sep= if they are there.{_OR_MATRIX}",
        )
    try:
        chosen = choose(names, options) if names else _by_position(rows, options)
        _refuse_words(cells_of(rows, chosen["rating"]), markers)
        if options["rating"] is None and named_roles(names) < 2:
            refuse_disorder(rows, chosen, named=bool(names))
    except ValueError as error:
        advice = sheet.advice() + _OR_MATRIX if named_roles(names) < 3 else ""
        raise ValueError(f"{error}{advice}") from None
    numeric = [chosen[role] for role in ("rating", "weight") if role in chosen]
    sheet.settle_decimal_mark(cell for at in numeric for cell in cells_of(rows, at))

    guessed = guessed_id(names, chosen, options) if names else None
    batches = _batches(sheet, heading, chosen, guessed)
    listing, lines = collect(sheet, batches, markers, "" if names else _OR_MATRIX)
    refuse_odd_rows(listing, lines, heading, header)
    if options["rating"] is None:
        refuse_times(listing.values, names[chosen["rating"]] if names else None)
    return listing


def collect(
    sheet: Sheet,
    batches: Iterable[tuple[dict[str, pa.Array], Array]],
    markers: Markers,
    advice: str = "",
) -> tuple[Listing, Array]:
    """The ratings and their lines, from batches that give each role's cells and the rows' lines."""
    parts = defaultdict(list)
    total = unrated = id_bytes = 0
    for cells, lines in batches:
        values = sheet.numbers(cells["rating"], lines, markers)
        rated = ~np.isnan(values)
        filled = {role: is_filled(cells[role]) for role in ("user", "item")}
        unrated += int(np.sum(~rated & (filled["user"] | filled["item"])))
        for role in "user", "item":
            if (bad := rated & ~filled[role]).any():
                why = f"the rating {values[bad][0]:g} has no {role}. Fill it in, or remove the row."
                raise LineError(lines[bad][0], why + sheet.advice() + advice)
            parts[role].append(cells[role].filter(rated))
            id_bytes += cells[role].nbytes
        if "weight" in cells:
            weights = sheet.numbers(cells["weight"], lines, Markers())
            if (bad := rated & ~(weights >= 0)).any():
                why = f"the weight is {weights[bad][0]:g}, but it must be 0 or more."
                raise LineError(lines[bad][0], why)
            parts["weight"].append(weights[rated])
        parts["rating"].append(values[rated])
        parts["line"].append(lines[rated].astype(np.uint32))
        total += int(rated.sum())
        require_room(total, id_bytes)
    if not total:
        why = f" Every rating is blank.{sheet.advice()}" if unrated else ""
        raise ValueError(f"It holds no ratings.{why}")

    users, user_ids = _numbered(parts.pop("user"))
    items, item_ids = _numbered(parts.pop("item"))
    lines = np.concatenate(parts.pop("line"))
    for role, index, ids in ("user", users, user_ids), ("item", items, item_ids):
        if (rounded := find_rounded(ids)) is not None:
            raise LineError(lines[np.argmax(index == rounded)], why_rounded(role, ids[rounded]))
    if name := _summary(users, user_ids) or _summary(items, item_ids):
        raise LineError(lines[-1], f"{shown(name)} is a summary row. Remove it.")
    values = np.concatenate(parts.pop("rating"))
    all_weights = np.concatenate(parts["weight"]) if parts["weight"] else None
    return Listing(users, items, values, user_ids, item_ids, all_weights, unrated), lines


def _batches(
    sheet: Sheet, heading: Heading, chosen: dict[str, int], guessed: str | None
) -> Iterator[tuple[dict[str, pa.Array], Array]]:
    """Each role's cells and the rows' lines. `guessed` is a role that no name or option gave."""
    names, sample, start = heading
    least, used = max(chosen["user"], chosen["item"]) + 1, max(chosen.values()) + 1
    # A cut in the last cell that is used shows only if the other rows have more cells after it.
    others = [row for row in sample[:-1] if not is_comment(row)]
    cut_shows = bool(others) and all(any(row[used:]) for row in others)
    labels: dict[int, list[str]] = {at: [] for at in row_labels(names, chosen) if guessed}
    for rows in sheet.batches(start, len(names or sample[0]), least):
        if cut_shows:
            sheet.refuse_cut(rows, used)
        for at, cells in labels.items():
            cells += rows.columns(at)[: ENOUGH_LABELS - len(cells)].to_pylist()
        yield {role: rows.columns(at) for role, at in chosen.items()}, rows.lines
    for at, cells in labels.items():
        if guessed and could_be_ids(np.array(cells, object)):
            guess = chosen[guessed]
            raise ValueError(
                f"The {guessed} could be {shown(names[guess])}, or column {at}, whose cells repeat "
                f"as row numbers do not. Pass {guessed}={guess} or {guessed}={at}."
            )


def _refuse_words(ratings: list[str], markers: Markers) -> None:
    """Refuse a column in which the first ratings are all words: it is not one cell's fault."""
    if len(ratings) >= 5 and all(is_word(cell) and not markers.has_word(cell) for cell in ratings):
        raise ValueError(
            f"The column taken for the ratings holds text, such as {shown(ratings[0])}. Pass "
            "rating= with a column of numbers, or convert this one."
        )


def _numbered(cells: list[pa.Array]) -> tuple[Array, Array]:
    """Each cell's number by first appearance, and the ids. Several spellings may be one id."""
    spellings = pa.chunked_array(cells).dictionary_encode().chunks
    names = [tidy(name) for name in spellings[-1].dictionary.to_pylist()]
    numbers, ids = number(np.array(names, object))
    return np.concatenate([numbers[np.asarray(part.indices)] for part in spellings]), ids


def _by_position(rows: list[list[str]], options: Mapping[str, Column]) -> dict[str, int]:
    """Without names the order is user, item, rating."""
    width = len(rows[0])
    chosen = by_option([str(at) for at in range(width)], options)
    lacking = [role for role in NEEDED if role not in chosen]
    free = [at for at in range(width) if at not in chosen.values()]
    if width > 4 and not any(any(row[1::2]) for row in rows):  # each separator is doubled
        free = [at for at in free if at % 2 == 0]
    if len(free) < len(lacking):
        raise ValueError(f"Its {width} columns leave none for the {lacking[-1]}.")
    return chosen | dict(zip(lacking, free, strict=False))


def _summary(index: Array, ids: Array) -> str | None:
    """The last row's id, if it is a word such as "Total" and on no other row."""
    name = ids[index[-1]]
    if is_summary(name) and np.count_nonzero(index == index[-1]) == 1:
        return name
    return None
