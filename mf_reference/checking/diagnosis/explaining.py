"""Searching and confirming in turns, until a guess holds on inputs that played no part in it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ..case import largest
from ..examiner import Examination, Examiner
from ..inputs.limits import is_within
from ..inputs.recipes import suited, two_batches
from ..mistakes.mistake import (
    Guess,
    Mistake,
    applied,
    is_plain,
    is_sound,
    keywords_of,
    never,
    variant,
)
from ..mistakes.steps import DROPS_LAST, batch_of
from ..model.stepper import is_adaptive
from ..oracles import BATCH_STEP
from ..subjects.remembering import piling_parts
from ..task import Task, task_for
from ..tolerance.precision import PRECISIONS
from ..trials import Trial
from . import adaptive, batches, calling, rounding
from .pruning import doubtful, is_of_scales, plainest, sound_instead
from .remainder import Remainder, beyond_the_unexplained, partial_answer
from .replay import Replay
from .search import Move, Search, moved

BUDGET = 14_000  # steps of the model for a diagnosis, unless it is making headway
_PATIENCE = 9_000  # what it has left again whenever it does
_ROUNDS = 7
_OF_BATCHES = ("batch_size", "order", "penalty")  # slots that mean otherwise in a batch_step
_LOOSEST = 1e-2  # the accuracy that an inexact solver is granted


class Explanation(NamedTuple):
    """What the code does, as far as that was found."""

    guess: Guess
    task: Task
    """The task with every sound mistake declared."""
    examination: Examination
    """The last trials, under that task."""
    failures: list[Trial]
    """Those on which it raises or gives NaN, for no known reason."""
    remainder: Remainder | None
    is_stale: bool
    first: Examination | None = None
    """The trials as the task was first given."""


class Restart(Exception):
    """The code must be called in another way, or held to another precision."""

    def __init__(self, *premises: Mistake) -> None:
        self.premises = premises


class OneBatch(Exception):
    """The code is better described as a `batch_step`, with this guess."""

    def __init__(self, guess: Guess) -> None:
        self.guess = guess


def explain(
    examiner: Examiner, task: Task, premises: Sequence[Mistake] = (), may_switch: bool = False
) -> Explanation:
    """Examine the code, and find out why any trials fail.

    `premises` are mistakes that change the trials themselves, and not just the model. With
    `may_switch`, an `sgd_epoch` that turns out to be one batch is judged as a `batch_step`.
    """
    assumed: Guess = dict.fromkeys(premises, ())
    start: Guess = {}
    first = None
    while True:
        current = task.declaring(keywords_of(assumed))
        examination = examiner.examine(current, is_enough=partial(_needs_other_trials, current))
        first = first or examination
        try:
            found = _Attempt(examiner, current, may_switch).run(examination, start)
        except Restart as restart:
            slots = {one.slot for one in restart.premises}
            assumed = {one: () for one in assumed if one.slot not in slots}
            assumed |= dict.fromkeys(restart.premises, ())
        except OneBatch as switch:
            task, first = task_for(BATCH_STEP, task.takes, task.keywords, task.biased), None
            start = {one: x for one, x in switch.guess.items() if one.slot not in _OF_BATCHES}
        else:
            if found.remainder and "one rating" not in found.remainder.confirmed:
                unfounded = "batch_size", "drop_last"  # nothing is left to bear them out
                assumed = {one: () for one in assumed if one.slot not in unfounded}
            fits_zeros = any(one.code == "mask-ignored" for one in found.guess)
            if not (calling.ZEROS_MARK_GAPS in assumed and fits_zeros and "M" not in task.takes):
                return found._replace(guess=assumed | found.guess, first=first)
            # It has no idea of a missing cell, and with NaN in one it says so.
            del assumed[calling.ZEROS_MARK_GAPS]
            assumed[calling.NAN_IN_GAPS] = ()


def _needs_other_trials(task: Task, trials: list[Trial]) -> bool:
    """Whether a trainer already shows a narrower dtype or an adaptive step. Its calls are slow."""
    if not task.draws_start or any(trial.ok or trial.outcome.failure for trial in trials):
        return False
    return bool(rounding.by_its_results(task, trials) or adaptive.constant_step(task, trials))


class _Attempt:
    """One search, under one way of calling the code."""

    def __init__(self, examiner: Examiner, task: Task, may_switch: bool) -> None:
        self.examiner, self.task, self.subject = examiner, task, examiner.subject
        self.replay, self.may_switch = Replay(task, [], BUDGET), may_switch
        self.search = Search(self.replay)

    def run(self, examination: Examination, guess: Guess) -> Explanation:
        task, trials = self.task, examination.trials
        if all(trial.ok for trial in trials) and not self._is_stale(trials):
            return Explanation({}, task, examination, [], None, False)
        self._require_premises(trials)
        if not any(trial.outcome.result and not trial.outcome.failure for trial in trials):
            return Explanation({}, task, examination, trials, None, False)
        if self._is_stale(trials):
            trials = self.examiner.examine(task).trials
        if step := adaptive.constant_step(task, trials):
            trials = adaptive.trials_for_it(self.examiner, task)
            self._require_limits(trials)
        self._add(batches.stretched(self.examiner, task) + batches.within_a_batch(task, trials))
        if step and not guess:
            guess = self._adam(step)
        if self.subject.learns_mean and task.oracle.steps and task.method.mean == 0:
            learnt = Move("mean", self._known("mean", "learnt"))
            guess = guess if any(one.slot == "mean" for one in guess) else moved(guess, [learnt])
        if all(batches.is_unmoved(one) for one in self.replay.trials if not one.outcome.failure):
            return self._in_part({}, [])  # many mistakes could leave nothing, and none is shown
        misses: list[Trial] = []
        for _ in range(_ROUNDS):
            self._require_precision(guess)
            found = self.search.explain(guess, patience=_PATIENCE)
            if found is None:
                guess = self._going_on(self.search.best)
                if self.replay.first_miss(guess) is not None:
                    break
                found, self.replay.budget = guess, _PATIENCE
            left, self.replay.budget = self.replay.budget, np.inf
            guess = self._with_batch_size(found)
            if self.replay.first_miss(guess) is not None:
                self.replay.budget = left
                continue
            if any(map(is_of_scales, guess)):
                guess = sound_instead(self.search, self.replay, guess) or guess
            guess = plainest(self.search, guess)
            examination, misses = self._confirmed(guess)
            if not misses and not doubtful(self.search, guess):
                return self._explanation(guess, examination, None)
            if not misses or not self._add(misses[:6]):
                return self._in_part(guess, misses)
            self.replay.budget = max(left, _PATIENCE) if is_plain(guess) else left
        return self._in_part(guess, misses)

    def _going_on(self, best: Guess) -> Guess:
        """Past the trial that has stopped the search. What later ones show may explain it too."""
        self._require_precision(best)
        self._require_accuracy(best)
        guess = beyond_the_unexplained(self.search, best)
        if guess.keys() - best.keys():
            self.replay.budget = _PATIENCE / 2
            guess = self.search.explain(guess, rarest=2, patience=_PATIENCE / 2) or guess
        self.replay.budget = np.inf
        return guess

    def _adam(self, step: float) -> Guess:
        """The likeliest adaptive optimizer, whose first step is as long as its rate."""
        own_rates = (one for one in self.search.catalogue if one.slot == "lr")
        rate = {one: (float(f"{step:.2g}"),) for one in own_rates}
        guess = {self._known("optimizer", "adam"): (), **rate}
        # Where such a step hides the scale of the loss, it is likely to be that of torch's losses.
        if "scale" not in self.task.keywords and not self.replay.missed(guess, 0):
            guess[self._known("scale", "sum")] = ()
        return guess

    def _known(self, keyword: str, value: str) -> Mistake:
        """The first mistake that this keyword declares."""
        known = self.search.catalogue
        return next(one for one in known if one.declaring(one.start).get(keyword) == value)

    def _add(self, trials: Sequence[Trial]) -> bool:
        """Let the search see these trials, unless they are too long to replay."""
        short = [one for one in trials if one.case.sizes.N <= batches.LONGEST]
        self.replay.trials += short
        return bool(short)

    def _is_stale(self, trials: Sequence[Trial]) -> bool:
        if not self.examiner.piling and not self.task.draws_start and trials:
            trial = next((one for one in trials if one.case.l2), trials[0])
            self.examiner.piling = piling_parts(
                self.subject, self.task, trial.case, trial.answer.allowed
            )
        return any(self.examiner.piling)

    def _require_premises(self, trials: Sequence[Trial]) -> None:
        task = self.task
        raised = any(trial.outcome.result is None for trial in trials)
        if raised and (way := calling.way_to_call(self.examiner, task)):
            raise Restart(way)
        self._require_limits(trials)
        if task.oracle.batches and not task.method.drop_last:
            if "batch_size" in task.takes and batches.needs_a_full_batch(trials):
                raise Restart(DROPS_LAST)
            if task.draws_start and (size := batches.smallest_batch(self.examiner, task, trials)):
                raise Restart(batch_of(size), DROPS_LAST)
        if narrower := rounding.by_its_results(task, trials):
            raise Restart(replace(imprecise(task, narrower), is_implied=True))

    def _require_limits(self, trials: Sequence[Trial]) -> None:
        task = self.task
        if self.subject.given_up:
            return
        # Too few ratings come first, since they would make other limits seem to hold.
        limits = calling.too_few(self.examiner, task, trials) or calling.limits_of(task, trials)
        if limits:
            may_take_zeros = "R" in task.takes and "missing" not in task.keywords
            if may_take_zeros and any(one.slot == "only complete" for one in limits):
                raise Restart(calling.ZEROS_MARK_GAPS)
            raise Restart(*limits)

    def _require_precision(self, guess: Guess) -> None:
        left, self.replay.budget = self.replay.budget, np.inf
        t = self.replay.first_miss(guess)
        self.replay.budget = left
        # An adaptive step enlarges float32's own rounding to that of a half type.
        is_rough = self.task.rounding.bits <= 24 and is_adaptive(applied(self.task.method, guess))
        if t is None or any(self.examiner.piling) or is_rough:
            return
        if narrower := rounding.by_its_roughness(self.subject, self.task, self.replay.trials[t]):
            raise Restart(imprecise(self.task, narrower))

    def _require_accuracy(self, guess: Guess) -> None:
        """A solver that stops at a tolerance is off by a little, in no way that can be replayed."""
        self.replay.budget = np.inf
        t = self.replay.first_miss(guess) if self.task.oracle.solves else None
        output = None if t is None else self.replay.output(guess, t)
        if t is None or output is None or self.task.rounding.bits < 16:
            return
        actual = self.replay.trials[t].outcome.result or ()
        gap = max(largest(a - b) for a, b in zip(actual, output.result, strict=True)) / largest(
            *actual
        )
        if (
            0 < gap <= _LOOSEST / 10
            and (accuracy := 10.0 ** int(np.ceil(np.log10(gap)) + 1)) > self.task.accuracy
        ):
            computes = f"Each row is solved for to within {accuracy:g} of the factors' size."
            fix = "Solve each row's system exactly."
            raise Restart(variant("inexact-solver", computes, fix, {"accuracy": accuracy}))

    def _pinned(self, guess: Guess) -> Task:
        return self.task.declaring(keywords_of(guess))

    def _with_batch_size(self, guess: Guess) -> Guess:
        if (
            all(one.slot != "batch_size" for one in guess)
            or applied(self.task.method, guess).batch_size != "all"
        ):
            return guess
        size, beyond = batches.batch_size(self.examiner, self.task, self._pinned(guess), guess)
        in_any_order = self.replay.first_miss(moved(guess, [Move("order", None)])) is None
        if size is None and self.may_switch and in_any_order:
            raise OneBatch(guess)
        if size is None:
            return guess
        guess = moved(guess, [Move("batch_size", batch_of(size))])
        pinned, rng = self._pinned(guess), np.random.default_rng(self.examiner.seed)
        self._add(self.examiner.trials(pinned, suited(pinned, two_batches(size)), rng) + beyond)
        # Long trials are slow to search on, and a shuffle is what they most often bring to light.
        if pinned.method.order is None and self.replay.first_miss(guess) is not None:
            return moved(guess, [Move("order", self._known("order", "any"))])
        return guess

    def _confirmed(self, guess: Guess) -> tuple[Examination, list[Trial]]:
        """New trials with the sound mistakes declared, and those that contradict the guess."""
        pinned, replay = self._pinned(guess), Replay(self.task, [])

        def agrees(trial: Trial) -> bool:
            if trial.outcome.failure or is_sound(guess):
                return trial.ok or bool(trial.outcome.failure)
            if trial.case.sizes.N > batches.LONGEST:
                return True
            replay.trials.append(trial)
            return not replay.missed(guess, len(replay.trials) - 1)

        # For sound code this is the very check that the report will print.
        tails = [mistake for mistake in guess if mistake.wipes_out is not never]
        examination = self.examiner.examine(pinned, agrees, is_sound(guess), bool(tails))
        for tail in tails:  # only an input that is longer than its block shows it for what it is
            longer = [one for one in examination.trials if not tail.wipes_out(one.case)]
            self._add([one for one in longer if tail.shows(one.case)][:2])
        if not self.subject.given_up and (limits := calling.limits_of(pinned, examination.trials)):
            raise Restart(*limits)
        return examination, [trial for trial in examination.trials if not agrees(trial)]

    def _in_part(self, guess: Guess, misses: list[Trial]) -> Explanation:
        self.replay.budget = np.inf
        guess, remainder = partial_answer(self.examiner, self.search, guess, misses)
        return self._explanation(guess, Examination(self.replay.trials, []), remainder)

    def _explanation(
        self, guess: Guess, examination: Examination, remainder: Remainder | None
    ) -> Explanation:
        replay = Replay(self.task, [one for one in examination.trials if one.outcome.failure])
        failures = []
        for t, trial in enumerate(replay.trials):
            case, ran = trial.case, trial.outcome.result is not None
            several_steps = self.task.oracle.steps and (
                case.batch_size < case.sizes.N or case.epochs > 1
            )
            may_diverge = ran and several_steps and (remainder is not None or not is_sound(guess))
            expected = guess and ran and case.sizes.N <= 300 and replay.reproduces(guess, t)
            expected = expected or not is_within(self._pinned(guess).limits, case)
            if not (may_diverge or expected or any(mistake.breaks(case) for mistake in guess)):
                failures.append(trial)
        return Explanation(
            guess, self._pinned(guess), examination, failures, remainder, any(self.examiner.piling)
        )


def imprecise(task: Task, dtype: str) -> Mistake:
    """Code that works in a narrower dtype. A trainer's dtype says nothing but that."""
    like = "TF32 or float16" if dtype == "float16" else dtype
    computes = (
        f"The results have about {PRECISIONS[dtype].bits} good bits, as in {like}, where "
        f"{task.dtype} has {PRECISIONS[task.dtype].bits}."
    )
    fix = "Look for a narrower buffer, cast or constant, and for TF32 in matrix products."
    keywords = {"dtype" if task.draws_start else "precision": dtype}
    return variant("precision", computes, fix, keywords, slot="precision")
