"""Ids such as 9.78E+12, which a program took for numbers and wrote with too few digits.

Not every id with an exponent has lost digits: R writes 100000 as 1e+05, and `np.savetxt` writes
7 as 7.000000000000000000e+00.
"""

import re

from ...aliases import Array
from ..columns import shown

_WITH_EXPONENT = re.compile(r"-?\d([.,]\d+e\+?|e\+)\d{1,3}", re.IGNORECASE)
_FEWEST_DIGITS = 6  # as "%g" keeps


def find_rounded(ids: Array) -> int | None:
    """The position of a rounded id among a column's distinct ids."""
    if ids.dtype != object:
        return None
    names = ids.tolist()
    suspects = [at for at, name in enumerate(names) if _WITH_EXPONENT.fullmatch(name)]
    if not suspects:
        return None
    # The longest number in the column shows how many digits its writer keeps.
    kept = max(_FEWEST_DIGITS, *map(_digits, names))
    for at in suspects:
        name = names[at]
        size = abs(float(name.replace(",", ".")))
        # A spreadsheet writes "E+", and rounds each cell by that cell's own format.
        by_spreadsheet = "E+" in name and size >= 10 ** _digits(name)
        by_float = size >= 2**53
        if by_spreadsheet or by_float or size > 10**kept:
            return at
    return None


def why_rounded(role: str, name: str) -> str:
    """The message for such an id."""
    return (
        f"the {role} id {shown(name)} is a number that has lost its last digits, so different "
        f"{role}s may have become one. Export the ids from their source again, as text."
    )


def _digits(name: str) -> int:
    """How many digits a number shows before any exponent. A word has none."""
    number = re.fullmatch(r"-?0*(\d+)(?:[.,](\d+))?(?:[eE]\+?\d+)?", name[:100])
    return len(number[1] + (number[2] or "")) if number else 0
