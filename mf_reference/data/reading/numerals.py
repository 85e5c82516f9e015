"""Numbers as people write them."""

import re
from collections.abc import Iterable
from contextlib import suppress
from math import nan
from unicodedata import normalize

from ..columns import shown

_MISSING = {"", *"?-–—.", "na", "n/a", "#n/a", "<na>", "nan", "-nan", "none", "null", "\\n"}
_NUMERALS = {
    mark: re.compile(
        rf"[+-]?(?=[{mark}]?\d)(\d*|[1-9]\d?\d?([{group} '’]\d\d\d)+)([{mark}]\d*)?(e[+-]?\d+)?"
    )
    for mark, group in (".,", ",.")
}


def readings(cell: str) -> dict[str, float]:
    """The cell's value under each decimal mark that makes it a number.

    >>> readings("3,5"), readings("1,250"), readings("good")
    ({',': 3.5}, {'.': 1250.0, ',': 1.25}, {})
    """
    text = normalize("NFKC", cell) if "".join(filter(str.isdigit, cell)).isdecimal() else ""
    text = text.strip().lower().replace("−", "-")
    return {
        mark: float(re.sub(rf"[^\de{mark}+-]", "", text).replace(",", "."))
        for mark, numeral in _NUMERALS.items()
        if numeral.fullmatch(text)
    }


def is_missing(cell: str) -> bool:
    """Whether the cell is blank, or one of the usual ways to say so."""
    return cell.strip().lower() in _MISSING


def is_word(cell: str) -> bool:
    """Whether the cell holds something other than a number."""
    return not is_missing(cell) and not readings(cell)


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The decimal mark that these cells show, unless they show neither or both."""
    marks = {mark for found in map(readings, set(cells)) if len(found) == 1 for mark in found}
    return marks.pop() if len(marks) == 1 else None


def value(cell: str, decimal: str | None, points_are_decimal: bool) -> float:
    """The cell's number, or NaN if it is missing."""
    if points_are_decimal and "_" not in cell:
        with suppress(ValueError):
            return float(cell)
    if is_missing(cell):
        return nan
    found = readings(cell)
    if len(set(found.values())) == 1:
        return found.popitem()[1]
    if not found:
        raise ValueError(f"{shown(cell)} is not a number. Correct it, or leave the cell empty.")
    if mark := decimal or ("." if points_are_decimal and "." in cell else None):
        return found[mark]
    raise ValueError(
        f'{shown(cell)} could be {found["."]:g} or {found[","]:g}. Pass decimal="." or decimal=",".'
    )
