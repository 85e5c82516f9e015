"""Which column of a table holds the user, the item, the rating and the weight."""

import re
from collections.abc import Hashable, Mapping, Sequence
from numbers import Integral
from typing import TypeAlias

Column: TypeAlias = Hashable
"""A column's name, or its position from 0."""

NEEDED = ("user", "item", "rating")

# For each role, patterns for a name without case and punctuation, the most telling first.
_ID = "(id|ids|idx|index|no|number|key|code)"
_PEOPLE = "user|customer|cust|reviewer|member|reader|person|visitor|viewer|rater|client|account"
_THINGS = "item|movie|film|book|product|prod|song|track|artist|anime|game|business|recipe|joke"
_NAMES = {
    "user": (f"users?{_ID}?|uid", f"({_PEOPLE}){_ID}", f"({_PEOPLE})(s|name)?|u"),
    "item": (
        f"items?{_ID}?|iid",
        f"({_THINGS}){_ID}|isbn|(parent)?asin|sku",
        f"({_THINGS})(s|name|title)?",
    ),
    "rating": (
        "(user|my)?ratings?",
        f"(user|my|review|star|{_THINGS})(rating|score)",
        "scores?|stars?|overall",
        "values?|votes?|grade|rate|label",
    ),
    "weight": ("sampleweights?",),
    "amount": (".*(weight|count|play|listen|view|click|amount|quantity|price)s?",),
}
_NO_NAME = r"|unnamed\d*"
_ROW_NUMBERS = rf"{_NO_NAME}|index|(index)?level\d+|id|row(id|n[or]|num|number|index)?"
_TIME_WORDS = "ts|dt|at|when|unix|epoch|utc|created|updated|year|month|week|day|time|timestamp|date"


def choose(names: Sequence[Hashable], options: Mapping[str, Column]) -> dict[str, int]:
    """The position of each role's column: by option, else by name, else by being all that is left.

    >>> choose(["when", "Stars", "movieId", "who"], {"user": "who"})
    {'user': 3, 'item': 2, 'rating': 1}
    """
    chosen = by_option(names, options)
    for role in NEEDED:
        if role not in chosen:
            chosen |= _by_name(role, names, chosen)
    chosen |= _by_elimination(names, chosen)
    if options.get("weight") is None:
        chosen |= _by_name("weight", names, chosen)
        if "weight" not in chosen:
            _refuse_plain_weight(names, chosen)
    return chosen


def by_option(names: Sequence[Hashable], options: Mapping[str, Column]) -> dict[str, int]:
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


def guessed_id(
    names: Sequence[Hashable], chosen: dict[str, int], options: Mapping[str, Column]
) -> str | None:
    """The role "user" or "item", if it got its column only because no other was left."""
    for role in "user", "item":
        if options[role] is None and not names_a(names[chosen[role]], role):
            return role
    return None


def row_labels(names: Sequence[Hashable], chosen: dict[str, int]) -> list[int]:
    """The positions of the unused columns that their names mark as row numbers."""
    found = []
    for at, name in enumerate(map(_plain, names)):
        is_margin = at > 0 and re.fullmatch(_NO_NAME, name)  # as notes beside a table are
        if re.fullmatch(_ROW_NUMBERS, name) and not is_margin and at not in chosen.values():
            found.append(at)
    return found


def named_roles(names: Sequence[Hashable]) -> int:
    """How many of user, item and rating these names stand for."""
    return sum(bool(_matching(role, names)) for role in NEEDED)


def names_a(name: Hashable, role: str) -> bool:
    """Whether this is one of the names that the role's column goes by."""
    return bool(_matching(role, [name]))


def listed(names: Sequence[object]) -> str:
    """The first few names, for a message."""
    text = ", ".join(map(shown, names[:12]))
    return f"{text}, …" if len(names) > 12 else text


def shown(value: object) -> str:
    """A value as a message quotes it: escaped, and cut if long."""
    if isinstance(value, str) and len(value) > 40:
        value = value[:40] + "…"
    return repr(value)


def _by_name(role: str, names: Sequence[Hashable], chosen: dict[str, int]) -> dict[str, int]:
    free_names = ["" if at in chosen.values() else name for at, name in enumerate(names)]
    found = _matching(role, free_names)
    if len(found) > 1:
        raise ValueError(
            f"Any of the columns {listed([names[at] for at in found])} could be the {role}. "
            f"Pass {role}= with one's name or position."
        )
    return {role: found[0]} if found else {}


def _by_elimination(names: Sequence[Hashable], chosen: dict[str, int]) -> dict[str, int]:
    """Give the roles that no name stands for the columns that are left, if they can be no other."""
    lacking = [role for role in NEEDED if role not in chosen]
    if not lacking:
        return {}
    free = [at for at in range(len(names)) if at not in chosen.values()]
    left = [at for at in free if not _is_bookkeeping(names[at])]
    if len(left) == len(lacking):
        # Row numbers followed by several unknown names are as likely to be a matrix.
        maybe_matrix = 0 in free and 0 not in left and len(lacking) > 1
        id_for_rating = "rating" in lacking and _plain(names[left[-1]]).endswith("id")
        if not maybe_matrix and not id_for_rating:
            return dict(zip(lacking, left, strict=True))
    raise ValueError(
        f"None of the columns ({listed(names)}) is named as the {' or the '.join(lacking)}. "
        f"Pass {', '.join(f'{role}=' for role in lacking)} with a column's name or position."
    )


def _refuse_plain_weight(names: Sequence[Hashable], chosen: dict[str, int]) -> None:
    for at, name in enumerate(names):
        if _plain(name) in ("weight", "weights") and at not in chosen.values():
            raise ValueError(
                f"The column {shown(name)} could say how much each rating counts, or how heavy "
                f'something is. Pass weight="{name}" to weigh the ratings by it, or weight=False '
                "to ignore it."
            )


def _is_bookkeeping(name: Hashable) -> bool:
    """Whether a name stands for row numbers or times, as "id", "ratedAt" and "unix_ts" do."""
    if re.fullmatch(rf"{_ROW_NUMBERS}|.*(time|timestamp|date|edat)s?", _plain(name)):
        return True
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+", str(name)[:200])
    if {"per", "id"} & {word.lower() for word in words}:  # as in "plays_per_day" and "day_id"
        return False
    return any(re.fullmatch(_TIME_WORDS, word.lower()) for word in words)


def _matching(role: str, names: Sequence[Hashable]) -> list[int]:
    plain = [_plain(name) for name in names]
    for pattern in _NAMES[role]:
        if found := [at for at, name in enumerate(plain) if re.fullmatch(pattern, name)]:
            return found
    return []


def _plain(name: Hashable) -> str:
    """A name in lower case, without punctuation or a remark such as "(1-5)" or ":float"."""
    return re.sub(r"(?<=.)[(\[:].*|[\W_]", "", str(name)[:200].lower())
