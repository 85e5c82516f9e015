"""Where a list of ratings begins: below its titles, its comments, its header or its sizes."""

import re
from typing import NamedTuple

from ...aliases import Array
from ..columns import named_roles
from ..doubts.endings import ends_with_terminator
from ..doubts.sizes import find_size_line, starts_with_sizes
from ..numerals import is_word, readings
from ..tables import Listing, cells_of
from .sheet import Row, Sheet, is_comment
from .text import LineError


class Heading(NamedTuple):
    """The names of the columns if there are any, the sample's rows below, and their first line."""

    names: list[str]
    rows: list[list[str]]
    start: int


def find_heading(sheet: Sheet, header: bool | None, asked: set[str]) -> Heading:
    """Find the heading. `asked` holds the names that options give, in lower case."""
    if header is not False and (heading := _with_known_names(sheet, asked)):
        return heading
    rows = without_titles(sheet)
    if not rows:
        raise ValueError("It holds no ratings.")
    first, below = rows[0], [row.cells for row in rows[1:]]
    if header is None:
        header = _is_header(sheet, first, below)
    if not header:
        return Heading([], [first.cells, *below], first.line)
    is_asked_for = any(is_word(cell) and cell.lower() in asked for cell in first.cells)
    if below and _is_mostly_numbers(first.cells) and not is_asked_for:
        return Heading([], below, first.next_line)  # sizes or column numbers name nothing
    return Heading(first.cells, below, first.next_line)


def without_titles(sheet: Sheet) -> list[Row]:
    """The sample from its first row that is neither a comment nor a lone title."""
    rows = sheet.sample
    for at, (cells, _, _) in enumerate(rows):
        has_letters = not re.fullmatch(r"[\d\W]*", cells[0])
        is_title = has_letters and is_word(cells[0]) and not any(cells[1:])
        has_tagged_id = re.match(r"[#%]\w", cells[0]) and len(cells) == len(rows[-1].cells)
        is_remark = is_comment(cells) and not has_tagged_id
        if not is_title and not is_remark:
            return rows[at:]
    return rows


def counts_columns(cells: list[str]) -> bool:
    """Whether a row is the header that pandas gives to columns without names."""
    return cells == [str(at) for at in range(len(cells))]


def refuse_odd_rows(listing: Listing, lines: Array, heading: Heading, header: bool | None) -> None:
    """Refuse a row that could give the numbers of users, items and ratings, or mark their end.

    `header=` says that all rows below the heading are ratings, unless it served to skip a first
    row of sizes: files that were joined have more.
    """
    skipped_sizes = header and not heading.names
    if header is not None and not skipped_sizes:
        return
    is_bare = header is None and not heading.names
    at = 0 if is_bare and starts_with_sizes(listing) else find_size_line(listing)
    other_reading = "the numbers of users, items and ratings"
    if ends_with_terminator(listing):
        at, other_reading = -1, "a mark for the end"
    if at is None:
        return
    if is_bare and at == 0:
        way_out = "Pass header=True to skip it, or header=False if it is a rating."
    elif skipped_sizes:
        way_out = "Remove each such row, the first too. If it is a rating, then pass header=False."
    else:
        way_out = f"Remove each such row, or pass header={not is_bare} if it is a rating."
    why = f"could be a rating, or {other_reading}."
    raise LineError(lines[at], f"{', '.join(listing.cells(at))} {why} {way_out}")


def _with_known_names(sheet: Sheet, asked: set[str]) -> Heading | None:
    """The first row that names two roles, unless rows of data come before it."""
    widest_data = 0
    for at, row in enumerate(sheet.sample):
        names = row.cells
        if sheet.sep == " " and names[0] in ("#", "%"):
            names = names[1:]
        filled = [name for name in names if name]
        if any(map(readings, names)):
            if not is_comment(names):
                widest_data = max(widest_data, len(filled))
            continue
        known = named_roles(names) + sum(name.lower() in asked for name in names)
        if known < 2 or len(set(filled)) < 3 or widest_data >= len(filled):
            continue
        below = [later.cells for later in sheet.sample[at + 1 :]]
        if is_comment(row.cells) and below and len(below[0]) != len(names):
            continue
        if _has_row_names(sheet, names, below):
            names = ["", *names]
        return Heading(names, below, row.next_line)
    return None


def _is_header(sheet: Sheet, first: Row, below: list[list[str]]) -> bool:
    """Whether a first row without known names is a header. If that is in doubt, it raises."""
    cells = first.cells
    if cells == ["0", "1", "2"]:
        raise LineError(
            first.line,
            "0, 1, 2 could be a rating, or the column numbers that pandas writes. "
            "Pass header=True or header=False.",
        )
    longer = [any(row[len(cells) :]) for row in below if not is_comment(row)]
    if longer and all(longer) and _is_mostly_numbers(cells):
        why = "the row is shorter than those below. If it gives their sizes, pass header=True."
        raise LineError(first.line, why + sheet.advice())
    if len(cells) > 3 and counts_columns(cells):
        return True
    if any(cell in cells_of(below, at) for at, cell in enumerate(cells[:2])):
        return False  # ids recur, and names do not
    only_words = all(map(is_word, cells[1:3])) and not any(map(readings, cells))
    return only_words or named_roles(cells[:2]) == 2


def _is_mostly_numbers(cells: list[str]) -> bool:
    numbers = [cell for cell in cells if readings(cell)]
    words = [cell for cell in cells if is_word(cell)]
    return len(numbers) > len(words)


def _has_row_names(sheet: Sheet, names: list[str], rows: list[list[str]]) -> bool:
    """R's `write.table` starts each row with its name in quotes, and gives that column none."""
    wider = all(len(row) == len(names) + 1 for row in rows)
    distinct = len(set(cells_of(rows, 0))) == len(rows)
    return sheet.sep == " " and sheet.head.startswith('"') and wider and distinct
