"""Finding the mistakes under which the model reproduces the code's numbers.

The trials are taken in order, plainest first. At the first one that is not reproduced, the search
tries one, two and then three changes, among those that leave the earlier trials intact.
"""

from collections.abc import Iterable, Iterator
from itertools import combinations

import numpy as np

from .conventions import ANY_ORDER, Mistake, conventions
from .faults import faults
from .fitting import Fitter
from .replay import Guess, OutOfSteps, Replay

Move = tuple[Mistake, Guess]
"""A change, and the guess that it leads to."""

_SMALL = 12  # observations in a trial that is cheap to replay


class Search:
    def __init__(self, replay: Replay) -> None:
        self.replay, self.fitter = replay, Fitter(replay)
        self.catalogue = [
            mistake
            for mistake in (*conventions(replay.task), *faults(replay.task))
            if mistake.value != getattr(replay.rules, mistake.field)
        ]

    def explain(self) -> Guess | None:
        """Mistakes that reproduce every trial, with none to spare, or None."""
        try:
            found = self._extend({})
        except OutOfSteps:
            return None
        if found is None:
            return None
        left, self.replay.budget = self.replay.budget, np.inf
        for mistake in list(found):
            rest = {other: c for other, c in found.items() if other is not mistake}
            found = rest if self.replay.first_miss(rest) is None else found
        self.replay.budget = left
        return found

    def _extend(self, guess: Guess) -> Guess | None:
        t = self.replay.first_miss(guess)
        if t is None:
            return guess
        for repaired in self._repairs(guess, t):
            if (found := self._extend(repaired)) is not None:
                return found
        return None

    def _repairs(self, guess: Guess, t: int) -> Iterator[Guess]:
        """Changes to the guess that reproduce trial t too, simplest first, with none to spare."""
        replay = self.replay
        found: list[Guess] = []
        for option in self._options(guess, t):
            if any(_codes(old) == _codes(option) or old.keys() <= option.keys() for old in found):
                continue
            new = self.fitter.fit(option, t + 1)
            if new is not None and replay.verdict(new, t) and self._intact(new, range(t)):
                found.append(new)
                yield new

    def _options(self, guess: Guess, t: int) -> Iterator[Guess]:
        ordered = sorted(self.catalogue, key=lambda move: _simplicity(_changed(guess, [move])))
        moves = []
        for move, new in self._harmless(guess, ordered, t):
            moves.append((move, new))
            yield new
        distinct = list(self._distinct(guess, moves, t))
        for size in (2, 3):
            groups = combinations(distinct, size)
            options = [_changed(guess, g) for g in groups if len({m.field for m in g}) == size]
            yield from sorted(options, key=_simplicity)

    def _harmless(self, guess: Guess, moves: list[Mistake], t: int) -> Iterator[Move]:
        """The moves that leave the cheap trials before t intact."""
        replay = self.replay
        small = max(_SMALL, replay.trials[0].case.sizes[3])
        earlier = [s for s in range(t) if replay.trials[s].case.sizes[3] <= small]
        for move in moves:
            changed = _changed(guess, [move])
            if replay.key(changed, t) == replay.key(guess, t):
                continue
            if not move.fitted and self._intact(changed, earlier):
                yield move, changed
            elif (new := self.fitter.fit(changed, t)) is not None and self._intact(new, earlier):
                yield move, new

    def _distinct(self, guess: Guess, moves: list[Move], t: int) -> Iterator[Mistake]:
        """One move for each effect on trial t."""
        before, seen = self.replay.output(guess, t), set()
        for move, new in moves:
            after = self.replay.output(new, t)
            if move.value is ANY_ORDER:
                yield move
            elif after is None or (move.fitted and not self.fitter.affects(new, move, t)):
                continue
            elif move.fitted or before is None or not np.allclose(after, before, 1e-13, 0):
                mark = move.field, move.fitted, move.code, after.astype(np.float32).tobytes()
                if mark not in seen and self._intact(new, range(t)):
                    seen.add(mark)
                    yield move

    def _intact(self, guess: Guess, among: Iterable[int]) -> bool:
        return self.replay.first_miss(guess, among) is None


def _codes(guess: Guess) -> set[str]:
    return {mistake.code for mistake in guess}


def _simplicity(guess: Guess) -> tuple[int, int]:
    return len(guess), sum(mistake.fitted for mistake in guess)


def _changed(guess: Guess, moves: Iterable[Mistake]) -> Guess:
    """Each move replaces the mistake in its field. If it is that mistake, it takes it out."""
    moves = list(moves)
    fields = {move.field for move in moves}
    kept = {mistake: c for mistake, c in guess.items() if mistake.field not in fields}
    return kept | {move: 1.0 for move in moves if move not in guess}
