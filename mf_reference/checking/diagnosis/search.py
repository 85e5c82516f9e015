"""Finding the mistakes under which the open model reproduces the code's numbers.

The trials are taken in order, plainest first. At the first one that a guess does not reproduce,
the search tries changes to the guess that leave the earlier trials intact: the commonest first, and
up to four at a time. Each change that gets further is a new guess, and the furthest go first.
"""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product

import numpy as np

from ..case import flat
from ..mistakes import catalogue
from ..mistakes.mistake import Guess, Mistake, is_plain, is_round, is_sound
from ..mistakes.observations import RUNGS
from .fitting import Free, Scope, affects, fitted, is_promising
from .replay import OutOfSteps, Replay

_RAREST = 8  # the most that the rarities of one repair's changes add up to
_MOST_CHANGES = 4
_LONG = 200  # observations
_BEHIND = 2.5  # what it costs a guess, in rarity, not to be the furthest


@dataclass(frozen=True, eq=False)
class Move:
    """One change to a guess: a mistake takes its slot, or the slot is emptied."""

    slot: str
    mistake: Mistake | None
    numbers: tuple[float, ...] = ()
    free: tuple[Free, ...] = ()
    """Its numbers that are still to be fitted."""
    is_silent: bool = False
    """Whether, by itself, it changes nothing on the trial at hand."""
    refines: bool = False
    """Whether it takes the place of numbers that were fitted, which makes it likelier."""

    @property
    def rarity(self) -> int:
        return max(self.mistake.rarity - self.refines, 1) if self.mistake else 1

    @cached_property
    def cost(self) -> int:
        """Its rarity among other moves, where each number to fit multiplies the work."""
        return self.rarity + min(len(self.free), 2)


def moved(guess: Guess, moves: Sequence[Move]) -> Guess:
    slots = {move.slot for move in moves}
    kept = {mistake: numbers for mistake, numbers in guess.items() if mistake.slot not in slots}
    return kept | {move.mistake: move.numbers for move in moves if move.mistake}


def rarity_of(guess: Guess) -> float:
    return sum(mistake.rarity + len(mistake.start) / 4 for mistake in guess)


@dataclass
class Lead:
    """A guess, the first trial that contradicts it, and the repairs that have been tried there."""

    search: "Search"
    guess: Guess
    t: int
    handicap: int = 0
    """The rarity of the changes that got some parts of this same trial right."""
    tried: float = 0
    """The rarity that repairs have reached. Groups come half a step after single changes."""
    found: set[tuple[frozenset[str], frozenset[int]]] = field(default_factory=set)
    """The codes of each repair so far, and the parts that it misses. One of a kind will do."""
    uneven: set[frozenset[str]] = field(default_factory=set)
    """The codes of repairs with odd numbers, which one of their kind with round ones may better."""
    repaired: list[set[Mistake]] = field(default_factory=list)
    """The repairs that miss no part."""

    @cached_property
    def missed(self) -> frozenset[int]:
        return self.search.replay.missed(self.guess, self.t)

    @cached_property
    def is_plain(self) -> bool:
        return is_plain(self.guess)

    @property
    def next_up(self) -> float:
        return self.tried + (0.5 if self.tried > 1 else 1)

    def repairs(self) -> Iterator[Guess]:
        """Guesses that do better on this trial, by the next rarest changes."""
        self.tried = self.next_up
        rarity = int(self.tried)
        # A long trial is slow to replay, so there the short ones before it weed the moves out.
        is_long = self.search.replay.trials[self.t].case.sizes.N > _LONG
        pool = self._harmless(rarity) if is_long else self._moves
        singles = ([move] for move in pool if move.rarity == rarity)
        for moves in singles if rarity == self.tried else self._together(rarity):
            if (option := self._repaired(moves)) is not None:
                yield option

    def _together(self, rarity: int) -> Iterator[list[Move]]:
        """The groups of changes whose rarities add up to `rarity`."""
        for size in range(min(rarity, _MOST_CHANGES), 1, -1):  # several common ones go first
            pool = [move for most in range(1, rarity - size + 2) for move in self._harmless(most)]
            groups = _groups(sorted(pool, key=lambda move: move.cost), size, rarity)
            yield from filter(_can_matter, groups)
        if rarity == 2:
            yield from self._offsetting()

    def _offsetting(self) -> Iterator[list[Move]]:
        """Pairs of changes that may each spoil an earlier trial, and together not."""
        common = [move for move in self._moves if move.cost == 1]
        yield from _groups(common, 2, 2)
        # Adagrad by hand has Adam's ε, and not torch's own.
        optimizers = [move for move in self._moves if move.slot == "optimizer" and not move.free]
        yield from map(list, product(optimizers, (move for move in common if move.slot == "eps")))
        scales = [move for move in common if move.slot == "scale"]
        countings = [move for move in common if move.slot == "penalty"]
        divisors = [move for move in self._moves if move.slot == "l2_per" and move.cost > 1]
        yield from map(list, product(scales + countings, divisors))
        # An adaptive optimizer sees little but the ratio of the two terms. The first rank is 2.
        fitted_ones = [*self.guess, *self.search.catalogue]
        factor = next((one for one in fitted_ones if one.slot == "l2_factor" and one.start), None)
        if factor is None:
            return
        for move, times in product(scales + divisors, (2, 1 / 2)):
            numbers = tuple(times * number for number in self.guess.get(factor, factor.start))
            yield [move, Move(factor.slot, factor, numbers)]
        # The slope of λ·P.square().mean() has a 2 and a k, which cancel at that first rank.
        doubled = [move for move in common if move.slot == "l2_factor"]
        yield from map(list, product(doubled, divisors))

    @cached_property
    def _moves(self) -> list[Move]:
        """Every change that could show on this trial."""
        replay, slots = self.search.replay, {mistake.slot for mistake in self.guess}
        moves = [Move(mistake.slot, None) for mistake in self.guess]
        fitted_slots = {mistake.slot for mistake in self.guess if mistake.start}
        effects: set[Hashable] = set()
        for mistake in self.search.catalogue:
            effect = replay.effect(mistake, self.t)
            is_new = mistake not in self.guess or mistake.start  # numbers can be fitted again
            # Two that show alike here and on the trials before are one and the same, so far.
            history = effect if effect is mistake else self._history(mistake)
            if is_new and (effect or mistake.slot in slots) and history not in effects:
                effects.add(history)
                free = tuple((mistake, place) for place in range(len(mistake.start)))
                numbers = self.guess.get(mistake, mistake.start)
                refines = bool(free) and mistake.slot in fitted_slots
                moves.append(Move(mistake.slot, mistake, numbers, free, refines=refines))
        return moves

    def _history(self, mistake: Mistake) -> Hashable:
        effect = self.search.replay.effect
        earlier = (effect(mistake, s) for s in range(self.t + 1)) if effect(mistake, self.t) else ()
        return mistake.slot, *earlier

    @cached_property
    def _harmless_by_rarity(self) -> dict[int, list[Move]]:
        return {}

    def _harmless(self, rarity: int) -> list[Move]:
        """The moves of that rarity that leave the earlier trials intact, one for each effect."""
        if rarity not in self._harmless_by_rarity:
            replay, seen, found = self.search.replay, set(), []
            before = replay.output(self.guess, self.t)
            for move in self._moves:
                if move.rarity != rarity or (settled := self._settled(move)) is None:
                    continue
                after = replay.output(moved(self.guess, [settled]), self.t)
                if after is None:
                    continue
                numbers = flat(after.result)
                silent = before is not None and np.allclose(numbers, flat(before.result), 1e-14, 0)
                silent = silent and not settled.free
                mark = move.slot, bool(settled.free), numbers.astype(np.float32).tobytes()
                wakes = move.mistake is not None and (rarity == 1 or move.mistake.after)
                if wakes if silent else mark not in seen:
                    seen.add(mark)
                    found.append(replace(settled, is_silent=silent))
            self._harmless_by_rarity[rarity] = found
        return self._harmless_by_rarity[rarity]

    def _settled(self, move: Move) -> Move | None:
        """The move with the numbers that the earlier trials fix, if it leaves those intact."""
        replay, option = self.search.replay, moved(self.guess, [move])
        anchors = {free: self._anchor(option, free) for free in move.free}
        if fixed := [free for free, s in anchors.items() if s is not None]:
            scope = {s: self._wanted(s) for s in anchors.values() if s is not None}
            if (found := fitted(replay, option, fixed, scope)) is None:
                return None
            option = found
        if replay.first_miss(option, range(self.t)) is not None:
            return None
        free = tuple(one for one in move.free if one not in fixed)
        numbers = option.get(move.mistake, ()) if move.mistake else ()
        return replace(move, numbers=numbers, free=free)

    def _anchor(self, option: Guess, free: Free) -> int | None:
        """The first earlier trial that a number affects, of those that can tell."""
        replay = self.search.replay
        telling = (s for s in range(self.t) if replay.ratios(self.guess, s) is not None)
        return next((s for s in telling if affects(replay, option, free, s)), None)

    def _wanted(self, s: int) -> frozenset[int]:
        replay = self.search.replay
        parts = frozenset(range(len(replay.trials[s].answer.expected)))
        return parts - replay.waived.get(s, frozenset())

    def _repaired(self, moves: Sequence[Move]) -> Guess | None:
        replay, t = self.search.replay, self.t
        option: Guess | None = moved(self.guess, moves)
        assert option is not None
        codes = frozenset(mistake.code for mistake in option)
        is_settled = (codes, frozenset()) in self.found and codes not in self.uneven
        if is_settled or lacks_its_slot(option, replay) or _excuses(option):
            return None
        if any(plainer < option.keys() for plainer in self.repaired):  # its own lead gets there
            return None
        if free := [one for move in moves for one in move.free]:
            option = self._with_numbers(option, free, alone=len(moves) == 1)
        if option is None or not self._gains(option, t):
            return None
        is_odd = sum(move.rarity for move in moves) > 2 and not is_sound(moved({}, moves))
        if is_odd and replay.missed(option, t):  # some rare fault always fits one part or another
            return None
        mark = codes, replay.missed(option, t)
        is_rounder = not mark[1] and codes in self.uneven and is_round(option)
        if len(moves) > 1 and mark[1] and any(missed <= mark[1] for _, missed in self.found):
            return None  # fewer changes did as much
        is_new = mark not in self.found or is_rounder
        if not is_new or replay.first_miss(option, range(t)) is not None:
            return None
        self.found.add(mark)
        if not replay.missed(option, t):
            self.repaired.append(set(option))
            self.uneven.discard(codes)
            if is_round(self.guess) and not is_round(option):
                self.uneven.add(codes)
        return option

    def _with_numbers(self, option: Guess, free: list[Free], alone: bool) -> Guess | None:
        replay, t = self.search.replay, self.t
        free = [one for one in free if affects(replay, option, one, t)]
        if not free:  # its first numbers may do as they are, where only a sign shows
            return option
        same = [s for s in (t, t + 1) if s == t or self._is_twin(s)]
        right = self._wanted(t) - self.missed
        targets = [self._wanted(t)]
        if alone and len(self.missed) > 1 and len(free) == 1:
            targets += [right | {part} for part in sorted(self.missed)[:2]]
        for parts in targets:
            if not is_promising(replay, option, free, {t: parts}):
                continue
            anchors = (self._anchor(option, one) for one in free)
            earlier: Scope = {s: self._wanted(s) for s in anchors if s is not None}
            found = fitted(replay, option, free, earlier | dict.fromkeys(same, parts))
            if found is not None:
                return found
        return None

    def _is_twin(self, s: int) -> bool:
        """Whether trial s is the trial at hand with other numbers."""
        trials = self.search.replay.trials
        if s >= len(trials) or trials[s].outcome.failure:
            return False
        first, second = (
            (case.name, case.ratings.shape, case.sizes.N, case.epochs, bool(case.l2))
            for case in (trials[self.t].case, trials[s].case)
        )
        return first == second

    def _gains(self, option: Guess, t: int) -> bool:
        """Whether more of the trial's parts are reproduced, or the code is not meant for it."""
        replay = self.search.replay
        if replay.ratios(option, t) is None:
            limits = [one.slot.removeprefix("only ") for one in option if one not in self.guess]
            return any(RUNGS.get(name) == replay.trials[t].case.name for name in limits)
        return replay.missed(option, t) < self.missed


class Search:
    """`best` is the guess that has got furthest."""

    def __init__(self, replay: Replay, among: list[Mistake] | None = None) -> None:
        self.replay, self.catalogue = replay, among or catalogue(replay.task)
        self.best: Guess = {}

    def explain(self, start: Guess, rarest: int = _RAREST, patience: float = 0) -> Guess | None:
        """Mistakes that reproduce every trial, or None if there are none within the budget.

        Whenever plain conventions get further, the budget is topped up to `patience`.
        """
        self.best, leads = start, []
        try:
            if (t := self.replay.first_miss(start)) is None:
                return start
            leads.append(Lead(self, start, t))
            known = {frozenset(start.items())}
            while open_leads := [lead for lead in leads if lead.tried <= rarest]:
                furthest = max(lead.t for lead in leads)
                furthest_plain = max((lead.t for lead in leads if lead.is_plain), default=0)
                lead = min(open_leads, key=lambda lead: _priority(lead, furthest, furthest_plain))
                for option in lead.repairs():
                    if (t := self.replay.first_miss(option)) is None:
                        return option
                    if frozenset(option.items()) not in known:
                        known.add(frozenset(option.items()))
                        handicap = lead.handicap + int(lead.tried) if t == lead.t else 0
                        leads.append(Lead(self, option, t, min(handicap, 2)))
                        self.best = max(leads, key=_progress).guess
                        if t > furthest_plain and leads[-1].is_plain:
                            self.replay.budget = max(self.replay.budget, patience)
        except OutOfSteps:
            pass
        return None


def _priority(lead: Lead, furthest: int, furthest_plain: int) -> tuple[float, ...]:
    cost = lead.next_up + lead.handicap / 2
    if lead.t < furthest:  # what has got ahead may only be mimicking a plain convention
        cost += 0.5 if lead.is_plain and lead.t == furthest_plain else _BEHIND
    return cost, -lead.t, len(lead.missed), not lead.is_plain, rarity_of(lead.guess)


def _progress(lead: Lead) -> tuple[float, ...]:
    return lead.t, -len(lead.missed), lead.is_plain, -rarity_of(lead.guess)


def _groups(pool: list[Move], size: int, rarity: int) -> Iterator[list[Move]]:
    """Each set of `size` moves in different slots whose costs add up to `rarity`."""
    if size == 1:
        yield from ([move] for move in pool if move.cost == rarity)
        return
    for place, first in enumerate(pool):
        if first.cost * size > rarity:  # the pool goes from common to rare
            return
        others = [move for move in pool[place + 1 :] if move.slot != first.slot]
        for rest in _groups(others, size - 1, rarity - first.cost):
            yield [first, *rest]


def _can_matter(moves: Sequence[Move]) -> bool:
    """A move that is silent by itself needs other batches, a rate, or the slot that it follows."""
    slots = {move.slot for move in moves}
    for move in moves:
        after = move.mistake and move.mistake.after
        is_woken = not slots.isdisjoint(["batch_size", "order", "lr", after])
        if move.is_silent and not is_woken and not (after and move.rarity == 1):
            return False
    return not all(move.is_silent for move in moves)


def lacks_its_slot(option: Guess, replay: Replay) -> bool:
    """Whether a detail of an optimizer comes without any optimizer."""
    has_optimizer = replay.task.method.optimizer != "plain" or any(
        one.slot == "optimizer" for one in option
    )
    return not has_optimizer and any(one.after for one in option)


def _excuses(option: Guess) -> bool:
    """Whether a limit rules out the very ratings by which a fault of skipping them would show."""
    skips = any(one.slot == "zeros" and one.keywords is None for one in option)
    return skips and any(one.slot in ("only nonzero", "only nonnegative") for one in option)
