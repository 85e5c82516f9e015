"""One way to differ from the oracle, and a guess at which of them some code has."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, TypeAlias

from ..case import Case
from ..keywords import COMPUTING, merged
from ..model.method import Method

Numbers = tuple[float, ...]
Values: TypeAlias = Mapping[str, object] | Callable[..., Mapping[str, object]]
"""Values by name, or a function from a mistake's fitted numbers to them."""


def always(case: Case) -> bool:
    return True


def never(case: Case) -> bool:
    return False


@dataclass(frozen=True, eq=False)
class Mistake:
    """A deviation, with what to tell the user. In the texts, {0} is its first fitted number."""

    code: str
    slot: str
    """Code has at most one mistake of a slot."""
    computes: str
    fix: str
    keywords: Values | None = None
    """For a sound variant, the keywords that declare it. A fault has none."""
    fields: Values | None = None
    """The fields of `Method` that it sets, beyond those that its keywords do."""
    start: Numbers = ()
    """Where the fit of each of its numbers begins. They stay above 0 unless `signed`."""
    signed: bool = False
    rarity: int = 2
    """From 1, for what most code does, to 4. Rarer mistakes are tried later."""
    shows: Callable[[Case], Hashable] = always
    """False where it can have no effect. Equal values other than True mean equal effects."""
    breaks: Callable[[Case], object] = never
    """The inputs on which such code may raise or give NaN."""
    wipes_out: Callable[[Case], bool] = never
    """Where it leaves nothing of a term. Code that lacks the term altogether does the same."""
    after: str | None = None
    """A slot without which it has no effect."""
    is_implied: bool = False
    """Whether it is no finding but just a fact, when the user has not named an oracle."""

    def declaring(self, numbers: Numbers) -> dict[str, object]:
        return _evaluated(self.keywords, numbers)

    def is_declared(self, method: Method) -> bool:
        changes = {} if self.start else _changes(self, ())
        return bool(changes) and all(getattr(method, name) == changes[name] for name in changes)

    def worded(self, text: str, numbers: Numbers) -> str:
        for place, number in enumerate(numbers):
            text = text.replace(f"{{{place}}}", f"{number:.12g}")
        return text.replace(" 1·", " ")


Guess: TypeAlias = dict[Mistake, Numbers]
"""Mistakes, each with its fitted numbers."""


def variant(code: str, computes: str, fix: str, keywords: Values, **details: Any) -> Mistake:
    """A sound deviation. Its slot is its first keyword, unless `details` says otherwise."""
    first = next(iter(_evaluated(keywords, details.get("start", ()))))
    return Mistake(code, details.pop("slot", first), computes, fix, keywords, **details)


def fault(code: str, computes: str, fix: str, fields: Values, **details: Any) -> Mistake:
    """A wrong deviation. Its slot is its first field, unless `details` says otherwise."""
    first = next(iter(_evaluated(fields, details.get("start", ()))))
    return Mistake(code, details.pop("slot", first), computes, fix, None, fields, **details)


def applied(method: Method, guess: Guess) -> Method:
    """The method with the guess's mistakes."""
    changes: dict[str, Any] = {}
    settings = dict(method.settings)
    for mistake in sorted(guess, key=_precedence):
        changes |= _changes(mistake, guess[mistake])
        more = changes.pop("settings", None)
        settings = {} if more == () else settings | dict(more or ())
    return method._replace(**changes, settings=tuple(settings.items()))


def keywords_of(guess: Guess) -> dict[str, object]:
    """The keywords that declare the sound mistakes of a guess."""
    ordered = sorted(guess, key=_precedence)
    return merged(*(mistake.declaring(guess[mistake]) for mistake in ordered))


def without(guess: Guess, mistake: Mistake) -> Guess:
    return {one: numbers for one, numbers in guess.items() if one is not mistake}


def is_sound(guess: Guess) -> bool:
    return all(mistake.keywords is not None for mistake in guess)


def is_plain(guess: Guess) -> bool:
    """Whether it has no fault, and no number that a person would hardly have chosen."""
    return is_round(guess) and is_sound(guess)


def is_round(guess: Guess) -> bool:
    numbers = [number for some in guess.values() for number in some]
    return all(x in (float(f"{x:.1g}"), 0.25, 0.95, 0.99, 0.999) for x in numbers)


def _precedence(mistake: Mistake) -> bool:
    """An optimizer may set how the penalty counts too, and then prevails."""
    return mistake.slot == "optimizer"


def _evaluated(values: Values | None, numbers: Numbers) -> dict[str, object]:
    return dict(values(*numbers) if callable(values) else values or {})


@lru_cache(maxsize=4096)
def _changes(mistake: Mistake, numbers: Numbers) -> dict[str, object]:
    declared = {
        name: Method._field_defaults[name] if value is None else COMPUTING[name].read(name, value)
        for name, value in mistake.declaring(numbers).items()
        if name in COMPUTING
    }
    return declared | _evaluated(mistake.fields, numbers)


def has_several(case: Case) -> bool:
    return len(case.ratings) > 1


def is_not_square(case: Case) -> bool:
    return case.sizes.m != case.sizes.n
