"""Making a guess that fits as plain as the evidence allows, and no more definite."""

from collections.abc import Iterable, Iterator
from itertools import islice, permutations

import numpy as np

from ..case import flat
from ..mistakes.mistake import Guess, Mistake, is_plain, is_sound, keywords_of, never, without
from ..model.cells import RANDOM_ORDERS
from .replay import Replay
from .search import Move, Search, lacks_its_slot, moved, rarity_of

_SIBLINGS = 12  # the most mistakes of one kind that are all tried
_BUDGET = 2500  # steps of the model in the search for sound conventions
_SCALES = ("scale", "l2_factor", "l2_per", "bias_l2")  # slots that can make up for one another
_DECISIVE = 4  # times what rounding explains


def plainest(search: Search, guess: Guess) -> Guess:
    """The guess with no mistake to spare, and a sound or commoner one wherever that fits too."""
    scales = {one: numbers for one, numbers in guess.items() if one.slot in _SCALES}
    if len(scales) >= 3 and not is_plain(scales):
        guess = _searched_again(search, guess, list(scales))
    if vague := list(filter(_fits_any_rate, guess)):
        guess = _searched_again(search, guess, vague)
    for mistake in sorted(guess, key=lambda one: -one.rarity):
        rest = without(guess, mistake)
        if _says_as_much(search, rest, guess):
            guess = rest
    for mistake in list(guess):
        guess = _with_plainer(search, guess, mistake)
    if not is_sound(guess):
        for first, second in permutations(guess, 2):
            if first in guess and second in guess:
                guess = _with_one_for_two(search, guess, first, second)
    return guess


def _searched_again(search: Search, guess: Guess, loose: list[Mistake]) -> Guess:
    """The guess without mistakes that were taken while the rest was unknown, if others will do."""
    rest = {one: numbers for one, numbers in guess.items() if one not in loose}
    among = [one for one in search.catalogue if not _fits_any_rate(one)]
    left, search.replay.budget = search.replay.budget, _BUDGET
    found = Search(search.replay, among).explain(rest, rarest=2)
    search.replay.budget = left
    is_plainer = found is not None and rarity_of(found) < rarity_of(guess)
    return found if found and is_plainer and _says_as_much(search, found, guess) else guess


def _fits_any_rate(mistake: Mistake) -> bool:
    return mistake.declaring(mistake.start).get("schedule") == "any"


def _with_plainer(search: Search, guess: Guess, mistake: Mistake) -> Guess:
    """The guess with the plainest mistake that does the work of this one."""
    plainer = (one for one in search.catalogue if _rank(one) < _rank(mistake) and not one.start)
    telling = list(islice(_telling(search, guess, mistake), 1))
    for rival in sorted(plainer, key=_rank):
        fits_in = rival.slot == mistake.slot or all(one.slot != rival.slot for one in guess)
        if fits_in and rival.code != "limited-inputs":
            option = moved(without(guess, mistake), [Move(rival.slot, rival)])
            if lacks_its_slot(option, search.replay):
                continue
            if _says_as_much(search, option, guess, telling):
                return option
    return guess


def _with_one_for_two(search: Search, guess: Guess, first: Mistake, second: Mistake) -> Guess:
    """The guess with a sibling of `first` in place of both, if one does the work of the two."""
    siblings = [x for x in search.catalogue if (x.slot, x.code) == (first.slot, first.code)]
    if len(siblings) > _SIBLINGS:
        return guess
    for sibling in (one for one in siblings if not one.start):
        option = moved(without(guess, second), [Move(sibling.slot, sibling)])
        if _says_as_much(search, option, guess, islice(_telling(search, guess, second), 1)):
            return option
    return guess


def is_of_scales(mistake: Mistake) -> bool:
    """Whether it is a fault that sound scales of the two terms can add up to."""
    return mistake.keywords is None and mistake.code in ("data-scale", "penalty-count")


def sound_instead(search: Search, among: Replay, guess: Guess) -> Guess | None:
    """Sound conventions that reproduce the same trials as a guess with faults, if there are any."""
    if is_sound(guess):
        return None
    trials = [one for t, one in enumerate(among.trials) if among.reproduces(guess, t)]
    sound = [
        one for one in search.catalogue if one.keywords and "inputs" not in one.declaring(one.start)
    ]
    rest = {one: numbers for one, numbers in guess.items() if one.keywords is not None}
    found = Search(Replay(among.task, trials, _BUDGET), sound).explain(rest, rarest=3)
    added = {one: numbers for one, numbers in (found or {}).items() if one not in rest}
    return found if is_plain(added) else None


def doubtful(search: Search, guess: Guess) -> list[Mistake]:
    """The mistakes that are barely above rounding, or that another cause would fit as well."""
    return [mistake for mistake in guess if _is_doubtful(search, guess, mistake)]


def _is_doubtful(search: Search, guess: Guess, mistake: Mistake) -> bool:
    replay, rest = search.replay, without(guess, mistake)
    if mistake.slot == "batch_size" and keywords_of(guess).get("order") in RANDOM_ORDERS:
        return False  # it was measured, and with a shuffle other sizes cannot be replayed
    if mistake.wipes_out is not never:
        telling = _telling(search, guess, mistake)
        if all(mistake.wipes_out(replay.trials[t].case) for t in telling):
            return True
    is_narrow = replay.task.rounding.bits < 16
    ratios = (max(replay.ratios(rest, t) or [0]) for t in range(len(replay.trials)))
    if not any(ratio >= _DECISIVE for ratio in ratios):
        return mistake.code != "limited-inputs"
    return is_narrow and _has_rival(search, guess, mistake)


def _has_rival(search: Search, guess: Guess, mistake: Mistake) -> bool:
    """Whether a mistake with another code, and other numbers, is within rounding too."""
    replay, rest = search.replay, without(guess, mistake)
    telling = list(_telling(search, guess, mistake))
    for rival in search.catalogue:
        if rival.code not in (mistake.code, "limited-inputs") and not rival.start:
            option = moved(rest, [Move(rival.slot, rival)])
            if _says_as_much(search, option, guess, telling):
                outputs = [(replay.output(option, t), replay.output(guess, t)) for t in telling]
                if not all(
                    a and b and np.allclose(flat(a.result), flat(b.result)) for a, b in outputs
                ):
                    return True
    return False


def _rank(mistake: Mistake) -> tuple[bool, float]:
    """A shuffle is common, but a fixed order that fits as well says more."""
    is_shuffle = mistake.slot == "order" and mistake.declaring(())["order"] == "any"
    return mistake.keywords is None, 2.5 if is_shuffle else mistake.rarity + len(mistake.start)


def _telling(search: Search, guess: Guess, mistake: Mistake) -> Iterator[int]:
    """The trials that contradict the guess once this mistake is taken out."""
    rest, replay = without(guess, mistake), search.replay
    for t in range(len(replay.trials)):
        if replay.missed(rest, t) - replay.missed(guess, t):
            yield t


def _says_as_much(search: Search, option: Guess, guess: Guess, first: Iterable[int] = ()) -> bool:
    """Whether the option reproduces all that the guess does. The trials in `first` go first."""
    replay = search.replay
    for t in [*first, *range(len(replay.trials))]:
        if replay.missed(option, t) or (
            replay.reproduces(guess, t) and not replay.reproduces(option, t)
        ):
            return False
    return True
