"""Replaying the trials on the open model, to see whether a guess reproduces them."""

from collections.abc import Hashable, Iterable
from typing import NamedTuple

import numpy as np

from ..case import Result, flat, largest
from ..inputs.limits import is_within
from ..mistakes.mistake import Guess, Mistake, applied, keywords_of
from ..model.descent import batch_size_of, passes
from ..model.method import Method
from ..model.replaying import allowance, chances, distance, replay
from ..model.simulation import Chance
from ..model.stepper import is_adaptive
from ..task import Task
from ..tolerance import ratios
from ..trials import Trial, is_vague, with_accuracy

Ratios = tuple[float, ...]
"""For each part, its worst error as a share of what rounding explains."""

_RUNS_TO_FIT = 5  # a rate that is left to chance. Several take that times their number squared.
_APART = 100  # how many times as far off any other order must be, for one to count as known


class OutOfSteps(Exception):
    """The model has used its budget."""


class Output(NamedTuple):
    """The model's result, for the chance that brings it nearest to the code's."""

    result: Result
    method: Method
    chance: Chance


class Replay:
    """The budget counts the model's steps, so that no outcome depends on the machine's speed."""

    def __init__(self, task: Task, trials: Iterable[Trial], budget: float = np.inf) -> None:
        self.task, self.trials, self.budget = task, list(trials), budget
        self.waived: dict[int, frozenset[int]] = {}
        """For a trial, the parts that no guess is asked to reproduce."""
        self._outputs: dict[Hashable, Output | None] = {}
        self._ratios: dict[Hashable, Ratios | None] = {}
        self._chances: dict[Hashable, list[Chance]] = {}  # the shuffle that a trial proved to have
        self._rooms: dict[Hashable, float] = {}
        self._effects: dict[tuple[Mistake, int], Hashable] = {}

    def missed(self, guess: Guess, t: int) -> frozenset[int]:
        """The parts of trial t that contradict the guess."""
        found = self.ratios(guess, t) or ()
        parts = frozenset(part for part, ratio in enumerate(found) if ratio > 1)
        return parts - self.waived.get(t, frozenset())

    def first_miss(self, guess: Guess, among: Iterable[int] | None = None) -> int | None:
        """The first trial that contradicts the guess."""
        among = range(len(self.trials)) if among is None else among
        return next((t for t in among if self.missed(guess, t)), None)

    def reproduces(self, guess: Guess, t: int) -> bool:
        """Whether trial t can tell, and all of it agrees with the guess."""
        return max(self.ratios(guess, t) or [np.inf]) <= 1

    def ratios(self, guess: Guess, t: int) -> Ratios | None:
        """How far trial t is from the guess, or None if it cannot tell."""
        key = self.key(guess, t)
        if key not in self._ratios:
            self._ratios[key] = self._judged(guess, t)
        return self._ratios[key]

    def output(self, guess: Guess, t: int) -> Output | None:
        """None if such code cannot run on this case, or chance leaves too much open."""
        key = self.key(guess, t)
        if key not in self._outputs:
            self._outputs[key] = self._nearest(self._showing(guess, t), t)
        return self._outputs[key]

    def effect(self, mistake: Mistake, t: int) -> Hashable:
        """False if the mistake cannot show on trial t. Equal for two that show there alike."""
        if (mistake, t) not in self._effects:
            shown = mistake.shows(self.trials[t].case)
            self._effects[mistake, t] = mistake if shown is True else shown
        return self._effects[mistake, t]

    def key(self, guess: Guess, t: int) -> Hashable:
        """Equal for guesses that mean the same on trial t."""
        effects = ((self.effect(mistake, t), numbers) for mistake, numbers in guess.items())
        return t, frozenset(pair for pair in effects if pair[0])

    def _showing(self, guess: Guess, t: int) -> Guess:
        return {mistake: guess[mistake] for mistake in guess if self.effect(mistake, t)}

    def _nearest(self, guess: Guess, t: int) -> Output | None:
        trial = self.trials[t]
        case, actual, oracle = trial.case, trial.outcome.result, self.task.oracle
        method = oracle.modelled(applied(self.task.method, guess))
        found: list[tuple[float, Output]] = []  # each with its distance, as a share of the result
        size = largest(*actual or ()) or 1
        kind = t, method.order, method.batch_size, method.loop, method.passes, method.early_stop
        known = None if method.schedule == "any" else self._chances.get(kind)
        for chance in known or chances(oracle.model, case, method, actual):
            self._spend(trial, method, _RUNS_TO_FIT * (len(chance.rates) ** 2) + 1)
            if (result := replay(oracle.model, case, method, chance)) is None:
                return None
            gap = distance(result, actual) / size if actual else np.inf
            found.append((gap, Output(result, method, chance)))
            if gap <= 4 * self.task.rounding.u:
                break
        if not found:
            return None
        (gap, nearest), *others = sorted(found, key=lambda pair: pair[0])
        is_one_by_one = batch_size_of(case, method) == 1 and not nearest.chance.rates
        if is_one_by_one and self._stands_out(gap, others[0][0] if others else 0.0):
            self._chances[kind] = [nearest.chance]
        return nearest

    def _stands_out(self, gap: float, next_gap: float) -> bool:
        """Whether the nearest result is the code's, or nearly and far more so than the next."""
        u = self.task.rounding.u
        is_near = gap <= 4 * u or (gap <= u**0.5 and next_gap > _APART * gap)
        return is_near and self.task.rounding.bits > 16

    def _spend(self, trial: Trial, method: Method, runs: int = 1) -> None:
        case, oracle = trial.case, self.task.oracle
        m, n, k, N = case.sizes
        N = m * n if method.mask or (method.zeros and not case.listed) else N
        batches = -(-N // (batch_size_of(case, method) or max(N, 1))) if oracle.steps else 1
        steps = (1 + (m + n) / 3 if oracle.solves else batches) * len(passes(case, method))
        work = 0.5 + steps * (1 + (m + n) * k / 4000) + N * (20 + k) / 2000
        self.budget -= runs * work * (1.5 if self.task.biased else 1)
        if self.budget < 0:
            raise OutOfSteps

    def _judged(self, guess: Guess, t: int) -> Ratios | None:
        trial, showing = self.trials[t], self._showing(guess, t)
        actual = trial.outcome.result
        meant_for = keywords_of({one: () for one in showing if one.code == "limited-inputs"})
        if actual is None or not is_within(meant_for.get("inputs", ()), trial.case):  # type: ignore[arg-type]
            return None
        if (output := self.output(guess, t)) is None:
            return None
        if trial.outcome.failure:  # NaN or infinity, which only an overflow reproduces
            return (0.0,) * len(actual) if self._is_blown(trial, output.result) else None
        if self._is_blown(trial, output.result) and self._is_blown(trial, actual):
            return None
        return self._against_rounding(trial, output, actual)

    def _against_rounding(self, trial: Trial, output: Output, actual: Result) -> Ratios | None:
        task, (expected, allowed), result = self.task, trial.answer, output.result
        if (np.abs(flat(result) - flat(expected)) <= flat(allowed) / 8).all():
            return _worst(actual, expected, allowed)  # the trial's own verdict
        # Noise is slow to run, so spare it where every part is plainly right or plainly wrong.
        size = largest(*actual, *(trial.case.factors if task.oracle.updates else ()))
        plain = _worst(actual, result, tuple(room / 2 for room in allowed))
        far = max(task.rounding.u**0.5, 30 * task.accuracy) * size
        if isinstance(output.method.mean, str) and is_adaptive(output.method):
            far = max(far, 10 * self._usual_room(trial, output))
        gaps = [largest(a - b) for a, b in zip(actual, result, strict=True)]
        is_clear = all(ratio <= 1 or gap > far for ratio, gap in zip(plain, gaps, strict=True))
        if is_clear and task.rounding.bits > 16 and not trial.is_difference:
            return plain
        room = self._room(trial, output, actual)
        if is_vague(task, output.method, trial.case, result, room):
            hopeless = not largest(*room) * 8 > max(gaps) and np.isfinite(largest(*room))
            return plain if hopeless or not np.isfinite(max(gaps)) else None
        if trial.is_difference:
            room = tuple(map(np.add, room, allowed))
        return _worst(actual, result, with_accuracy(task, room, result))

    def _room(self, trial: Trial, output: Output, actual: Result) -> Result:
        self._spend(trial, output.method, runs=3)
        result, method, chance = output
        model, rounding = self.task.oracle.model, self.task.rounding
        return allowance(model, trial.case, method, chance, result, rounding, actual)

    def _usual_room(self, trial: Trial, output: Output) -> float:
        """An own mean can leave an error near rounding, which an adaptive step then enlarges."""
        key = id(trial), output.method.mean
        if key not in self._rooms:
            self._rooms[key] = largest(*self._room(trial, output, output.result))
        return self._rooms[key]

    def _is_blown(self, trial: Trial, result: Result) -> bool:
        """Once a run of steps has run away, rounding decides its digits."""
        limit, case = self.task.rounding.largest / 64, trial.case
        if self.task.oracle.steps and (case.batch_size < case.sizes.N or case.epochs > 1):
            limit = min(limit, 30 * largest(*case.factors, *trial.answer.expected))
        return not largest(*result) < limit


def _worst(actual: Result, expected: Result, allowed: Result) -> Ratios:
    parts = zip(actual, expected, allowed, strict=True)
    return tuple(float(ratios(*part).max(initial=0)) for part in parts)
