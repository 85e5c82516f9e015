"""Fitting the factors on the data term and on the penalty."""

from collections.abc import Iterator
from fractions import Fraction
from typing import Any

import numpy as np

from .case import flat
from .conventions import Mistake
from .replay import Guess, Replay


class Fitter:
    """Each number is fitted on the first trial that it affects, and judged by all the others."""

    def __init__(self, replay: Replay) -> None:
        self.replay = replay
        self._known: dict[Any, dict[str, float] | None] = {}

    def fit(self, guess: Guess, end: int) -> Guess | None:
        """The guess with numbers that suit the trials before `end`, or None if there are none."""
        guess = dict.fromkeys(guess, 1.0)
        anchors = {m: self._anchor(guess, m, end) for m in guess if m.fitted}
        free = [mistake for mistake, t in anchors.items() if t is not None]
        if not free:
            return guess
        trials = sorted({t for t in anchors.values() if t is not None})
        key = tuple(self.replay.key(guess, t) for t in trials)
        if key not in self._known:
            found = self._solve(guess, free, trials)
            self._known[key] = None if found is None else {m.field: found[m] for m in free}
        numbers = self._known[key]
        return None if numbers is None else {m: numbers.get(m.field, 1.0) for m in guess}

    def affects(self, guess: Guess, mistake: Mistake, t: int) -> bool:
        """Whether the mistake's number has any effect on trial t."""
        if self.replay.trials[t].failure:
            return False
        once, twice = (self.replay.output(guess | {mistake: c}, t) for c in (1.0, 2.0))
        return once is not None and twice is not None and not np.array_equal(once, twice)

    def _anchor(self, guess: Guess, mistake: Mistake, end: int) -> int | None:
        return next((t for t in range(end) if self.affects(guess, mistake, t)), None)

    def _solve(self, guess: Guess, free: list[Mistake], trials: list[int]) -> Guess | None:
        def suits(numbers: Guess) -> bool:
            return all(self.replay.verdict(numbers, t) for t in trials)

        guess = self._least_squares(guess, free, trials)
        if not suits(guess) or any(suits(guess | {m: guess[m] / 3}) for m in free):
            return None  # wrong, or too small to be told from 0
        for mistake in free:
            options = (guess | {mistake: c} for c in _simpler(guess[mistake]))
            guess = next(filter(suits, options), guess)
        return guess

    def _least_squares(self, guess: Guess, free: list[Mistake], trials: list[int]) -> Guess:
        """Gauss-Newton over positive numbers, since signs are mistakes of their own."""
        actual = flat(tuple(flat(self.replay.trials[t].actual or ()) for t in trials))

        def errors(numbers: Any) -> Any:
            changed = guess | dict(zip(free, numbers.tolist(), strict=True))
            outputs: Any = [self.replay.output(changed, t) for t in trials]
            return (
                actual * np.nan if any(x is None for x in outputs) else np.hstack(outputs) - actual
            )

        c = np.ones(len(free))
        off = errors(c)
        for _ in range(16):
            slopes = np.array([(errors(c + h) - off) / h.sum() for h in np.diag(c * 1e-6)])
            if not np.isfinite(slopes).all():
                break
            target = np.maximum(c - np.linalg.lstsq(slopes.T, off)[0], c / 8)
            new = errors(target)
            if not new @ new < 0.98 * (off @ off):
                break
            c, off = target, new
        return guess | dict(zip(free, c.tolist(), strict=True))


def _simpler(c: float) -> Iterator[float]:
    """Numbers near c, shortest first."""
    for most in (1, 2, 4):
        ratio = Fraction(max(c, 1 / c)).limit_denominator(most)
        yield float(ratio if c > 1 else 1 / ratio)
    for digits in range(1, 16):
        yield float(f"{c:.{digits}g}")
