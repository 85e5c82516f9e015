"""Which column of a table holds the user, the item, the rating and the weight."""

import re
from collections.abc import Sequence
from numbers import Integral
from typing import Any

# For each role, patterns for a name without case and punctuation, the most telling first.
_ID = "(id|ids|idx|index|no|number|key|code)"
_PEOPLE = "user|customer|cust|reviewer|member|reader|person|visitor|viewer|rater|client|account"
_THINGS = "item|movie|film|book|product|prod|song|track|artist|anime|game|business|recipe|joke"
_NAMES = {
    "user": (f"users?{_ID}?|uid", f"({_PEOPLE}){_ID}", f"({_PEOPLE})(s|name)?|u"),
    "item": (f"items?{_ID}?|iid", f"({_THINGS}){_ID}|isbn|asin|sku", f"({_THINGS})(s|name|title)?"),
    "rating": ("ratings?", f"(user|review|star|{_THINGS})(rating|score)", "scores?|stars?|overall",
               "values?|votes?|grade|rate|label"),
    "weight": ("(sample)?weights?",),
}  # fmt: skip
_BOOKKEEPING = r"|unnamed\d+|index|id|row(id|no|number)?|ts|year|.*(time|timestamp|date|edat)"
NEEDED = ("user", "item", "rating")


def named_roles(names: Sequence[Any]) -> int:
    """How many of user, item and rating these names stand for."""
    return sum(bool(_matching(role, names)) for role in NEEDED)


def choose(names: Sequence[Any], options: dict[str, Any]) -> dict[str, int]:
    """The position of each role's column: by option, else by name, else by being all that is left.

    >>> choose(["when", "Stars", "movieId", "who"], {"user": "who"})
    {'user': 3, 'item': 2, 'rating': 1}
    """
    chosen = by_option(names, options)
    for role in NEEDED:
        if role not in chosen:
            _by_name(role, names, chosen)
    lacking = [role for role in NEEDED if role not in chosen]
    left = [
        at
        for at, name in enumerate(names)
        if at not in chosen.values() and not re.fullmatch(_BOOKKEEPING, _plain(name))
    ]
    if _are_plainly(
        lacking, [names[at] for at in left], indexed=0 not in [*left, *chosen.values()]
    ):
        chosen.update(zip(lacking, left, strict=True))
    elif lacking:
        raise ValueError(
            f"None of the columns ({listed(names)}) is named as the {' or the '.join(lacking)}. "
            f"Pass {', '.join(f'{role}=' for role in lacking)} with a column's name or position."
        )
    if options.get("weight") is None:
        _by_name("weight", names, chosen)
    return chosen


def by_option(names: Sequence[Any], options: dict[str, Any]) -> dict[str, int]:
    """The positions of the columns that options give by name, or by position from 0."""
    chosen: dict[str, int] = {}
    for role, wanted in options.items():
        if wanted is None or (role == "weight" and wanted is False):
            continue
        found = [at for at, name in enumerate(names) if name == wanted]
        if not found and isinstance(wanted, str):
            found = [at for at, name in enumerate(names) if str(name).lower() == wanted.lower()]
        if not found and isinstance(wanted, Integral | str) and str(wanted).isdecimal():
            found = [int(wanted)] if int(wanted) < len(names) else []
        if len(found) != 1:
            raise ValueError(
                f"{role} is {wanted!r}, but it must name one of the columns ({listed(names)}) "
                f"or be a position from 0 to {len(names) - 1}."
            )
        if found[0] in chosen.values():
            raise ValueError(f"{role} is {wanted!r}, but that column is taken. Give each its own.")
        chosen[role] = found[0]
    return chosen


def listed(names: Sequence[Any]) -> str:
    """The first few names, for a message."""
    return ", ".join(map(shown, names[:12])) + (", …" if len(names) > 12 else "")


def shown(value: Any) -> str:
    """A value as a message quotes it: escaped, and cut if long."""
    return repr(value[:40] + "…" if isinstance(value, str) and len(value) > 40 else value)


def _are_plainly(roles: list[str], names: list[Any], indexed: bool) -> bool:
    """Whether the columns that are left can only be these roles.

    An id is no rating, and an index followed by several unknown names may be a matrix.
    """
    if len(names) != len(roles) or (indexed and len(roles) > 1):
        return False
    return "rating" not in roles or not _plain(names[-1]).endswith("id")


def _by_name(role: str, names: Sequence[Any], chosen: dict[str, int]) -> None:
    found = _matching(role, ["" if at in chosen.values() else n for at, n in enumerate(names)])
    if len(found) > 1:
        raise ValueError(
            f"Any of the columns {listed([names[at] for at in found])} could be the {role}. "
            f"Pass {role}= with one's name or position."
        )
    if found:
        chosen[role] = found[0]


def _matching(role: str, names: Sequence[Any]) -> list[int]:
    plain = [_plain(name) for name in names]
    for pattern in _NAMES[role]:
        if found := [at for at, name in enumerate(plain) if re.fullmatch(pattern, name)]:
            return found
    return []


def _plain(name: Any) -> str:
    """A name in lower case, without punctuation or a remark such as "(1-5)" or ":float"."""
    return re.sub(r"(?<=.)[(\[:].*|[\W_]", "", str(name)[:200].lower())
