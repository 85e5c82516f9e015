"""A last row such as "0 0 0", which tells a program to stop reading and is no rating."""

from ..numerals import readings
from ..tables import Listing

_CODES = {0, -1, -9, -99, *(sign * (10**digits - 1) for digits in range(3, 10) for sign in (1, -1))}


def ends_with_terminator(listing: Listing) -> bool:
    """Whether the last row is made of codes, and either its ids or its rating fit no other row."""
    users, items, values = listing.users, listing.items, listing.values
    if not len(values):
        return False
    user, item, value = (readings(cell).get(".") for cell in listing.cells(-1))
    if user != item or not {user, value} <= _CODES:
        return False
    same_user, same_item = users == users[-1], items == items[-1]
    others = ~(same_user & same_item & (values == value))  # each of several joined files has one
    scale = values[others]
    has_new_ids = len(scale) >= 2 and not (same_user | same_item)[others].any()
    is_off_scale = len(scale) >= 5 and not scale.min() <= value <= scale.max()
    return has_new_ids or is_off_scale
