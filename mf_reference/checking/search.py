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
        """Changes to the guess that reproduce trial t too, simplest first."""
        moves = list(self._moves(guess, t))
        for size in (1, 2, 3):
            options = [
                _changed(guess, chosen)
                for chosen in combinations(moves, size)
                if len({mistake.field for mistake in chosen}) == size
            ]
            for option in sorted(options, key=lambda one: (len(one), sum(m.fitted for m in one))):
                self.replay.budget -= 1
                new = self.fitter.fit(option, t + 1)
                if new is None or not self.replay.verdict(new, t):
                    continue
                if self.replay.first_miss(new, range(t)) is None:
                    yield new

    def _moves(self, guess: Guess, t: int) -> Iterator[Mistake]:
        """The distinct changes that show on trial t, but not on the trials before it."""
        replay = self.replay
        earlier = [s for s in range(t) if replay.trials[s].case.sizes[3] <= _SMALL]
        before, seen = replay.output(guess, t), set()
        for mistake in self.catalogue:
            changed = _changed(guess, [mistake])
            if replay.key(changed, t) == replay.key(guess, t):
                continue
            suits = not mistake.fitted and replay.first_miss(changed, earlier) is None
            new = changed if suits else self.fitter.fit(changed, t)
            if new is None or replay.first_miss(new, earlier) is not None:
                continue
            after = replay.output(new, t)
            if mistake.value is ANY_ORDER:
                yield mistake
            elif after is None or (mistake.fitted and not self.fitter.affects(new, mistake, t)):
                continue
            elif mistake.fitted or before is None or not np.allclose(after, before, 1e-13, 0):
                mark = mistake.field, mistake.fitted, mistake.code, after.astype("f").tobytes()
                if mark not in seen and replay.first_miss(new, range(t)) is None:
                    seen.add(mark)
                    yield mistake


def _changed(guess: Guess, moves: Iterable[Mistake]) -> Guess:
    """Each move replaces the mistake in its field. If it is that mistake, it takes it out."""
    moves = list(moves)
    fields = {move.field for move in moves}
    kept = {mistake: c for mistake, c in guess.items() if mistake.field not in fields}
    return kept | {move: 1.0 for move in moves if move not in guess}
