"""A partial answer: the mistakes that hold up although some trials stay unexplained."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...objective import PARTS
from ..case import Case, flat, largest
from ..examiner import Examiner
from ..inputs.recipes import PLAIN_RUNGS, ladder
from ..mistakes.mistake import Guess, Mistake, applied, keywords_of, without
from ..model.stepper import is_adaptive
from ..oracles import BATCH_STEP, SGD_EPOCH
from ..task import Task, task_for
from ..trials import Trial, differs_from
from .batches import LONGEST, is_unmoved
from .pruning import doubtful, is_of_scales, plainest, sound_instead
from .replay import Replay
from .search import Search
from .shrinking import shrunk

_BUDGET = 2500  # steps of the model for what lies beyond the first unexplained trial


class Remainder(NamedTuple):
    """What is known of the difference that no mistake explains."""

    trial: Trial
    """The smallest that shows it."""
    first: Case
    """The plainest of the check's own inputs that shows it."""
    parts: tuple[str, ...]
    """The parts that differ on that input, if there are others that do not."""
    clues: list[str]
    confirmed: list[str]
    """The kinds of input on which the findings reproduce every number."""


def partial_answer(
    examiner: Examiner, search: Search, guess: Guess, misses: Sequence[Trial]
) -> tuple[Guess, Remainder | None]:
    """What fresh trials confirm of the guess."""
    replay, task = search.replay, search.replay.task
    pinned = task.declaring(keywords_of(guess))
    fresh = Replay(
        task, examiner.trials(pinned, ladder(pinned), np.random.default_rng([examiner.seed, 2]))
    )
    doubted = doubtful(search, guess)
    doubted += [one for one in guess if _is_limit(one) and not _completes(replay, guess, one)]
    if is_adaptive(applied(task.method, guess)):  # it hides the scales that sound code could have
        doubted += [one for one in guess if is_of_scales(one)]
    guess = _confirmed(fresh, {one: guess[one] for one in guess if one not in doubted})
    if (sound := sound_instead(search, fresh, guess)) is not None:
        guess = _confirmed(fresh, sound)
    rivals = {mistake: list(_rivals(search, fresh, guess, mistake)) for mistake in guess}
    guess = {one: guess[one] for one in guess if all(x.code == one.code for x in rivals[one])}

    def differs(trial: Trial) -> bool:
        if trial.case.sizes.N > LONGEST:
            return not trial.ok
        one = Replay(task, [trial])
        return not trial.outcome.failure and bool(one.missed(guess, 0))

    wrong = [t for t in range(len(replay.trials)) if replay.missed(guess, t)]
    first = replay.trials[wrong[0]] if wrong else misses[0] if misses else None
    if first is None:
        return guess, None
    pinned = task.declaring(keywords_of(guess))
    smallest = shrunk(examiner, pinned, first, differs)
    off = sorted(replay.missed(guess, wrong[0])) if wrong else []
    parts = tuple(PARTS[part] for part in off) if len(off) < len(first.answer.expected) else ()
    names = {trial.case.name for trial in replay.trials} - {
        replay.trials[t].case.name for t in wrong
    }
    right = [one.case.name for t, one in enumerate(replay.trials) if replay.reproduces(guess, t)]
    confirmed = [name for name in dict.fromkeys(right) if name in names and name]
    clues = []
    if _is_per_observation(replay):
        clues.append("It steps after each observation, as sgd_epoch does. Leave the oracle out.")
    clues += list(_clues(examiner, task, pinned, guess, smallest))
    guess = {_or_its_rivals(one, rivals[one]): numbers for one, numbers in guess.items()}
    return guess, Remainder(smallest, first.case, parts, clues, confirmed)


def _or_its_rivals(mistake: Mistake, rivals: list[Mistake]) -> Mistake:
    """The mistake, in words that claim no more than the trials have shown."""
    if not rivals:
        return mistake
    texts = dict.fromkeys(one.computes for one in (mistake, *rivals))
    listed = " ".join(f"({place}) {text}" for place, text in enumerate(texts, 1))
    return replace(mistake, computes=f"The inputs that are explained fit each of these. {listed}")


def beyond_the_unexplained(search: Search, guess: Guess) -> Guess:
    """Go on through the trials, waiving each part that no common mistake repairs."""
    replay, left = search.replay, float(_BUDGET)
    unexplained: list[tuple[set[str], frozenset[int]]] = []
    while (t := replay.first_miss(guess)) is not None:
        features, missed = _features(replay.trials[t].case), replay.missed(guess, t)
        # What shows on a plainer input is taken to show on this one too.
        known = frozenset().union(*(parts for had, parts in unexplained if had <= features))
        if missed & known:  # and by a second epoch it has reached the other parts
            replay.waived[t] = missed | known if "epochs" in features else known
            continue
        replay.budget = left
        found = search.explain(guess, rarest=2) if unexplained and left > 0 else None
        better = search.best if found is None else found
        left, replay.budget = replay.budget, np.inf
        if unexplained and better != guess and replay.missed(better, t) < missed:
            guess = better
        else:
            unexplained.append((features, missed))
            replay.waived[t] = missed | known
    guess, replay.waived = plainest(search, guess), {}
    return guess


def _is_per_observation(replay: Replay) -> bool:
    """Whether code that was checked as a `batch_step` is better explained as an `sgd_epoch`."""
    task = replay.task
    if task.oracle is not BATCH_STEP:
        return False
    other = task_for(SGD_EPOCH, task.takes, {**task.keywords, "penalty": None}, task.biased)
    small = [one for one in replay.trials if one.case.sizes.N <= 3 and one.outcome.result]
    if len(small) <= 8:
        return False
    found = Search(Replay(other, small, _BUDGET)).explain({}, rarest=2)
    return found is not None and all(mistake.slot != "batch_size" for mistake in found)


def _features(case: Case) -> set[str]:
    m, n, _, N = case.sizes
    has = {
        "l2": case.l2,
        "epochs": case.epochs > 1,
        "users": m > 1,
        "items": n > 1,
        "gaps": m * n > N,
    }
    return {name for name in has if has[name]} | ({case.name} - set(PLAIN_RUNGS))


def _is_limit(mistake: Mistake) -> bool:
    """Whether it says what the code does on inputs that fresh trials then leave out."""
    return "inputs" in mistake.declaring(mistake.start) and mistake.code != "limited-inputs"


def _completes(replay: Replay, guess: Guess, mistake: Mistake) -> bool:
    """Whether some trial is reproduced with this mistake, and not without."""
    rest = without(guess, mistake)
    trials = range(len(replay.trials))
    return any(replay.missed(rest, t) and replay.reproduces(guess, t) for t in trials)


def _confirmed(fresh: Replay, guess: Guess) -> Guess:
    """The mistakes without which fresh trials that now agree would not. A fault needs more."""
    kept = {}
    # Without missing cells, many ways to count the ratings come to the same.
    gaps = [t for t, one in enumerate(fresh.trials) if one.case.name == "a missing cell"]
    with_gaps = not any(fresh.missed(guess, t) for t in gaps)
    for mistake, numbers in guess.items():
        rest = without(guess, mistake)
        shown = some = whole = 0
        for t, trial in enumerate(fresh.trials):
            if fresh.ratios(guess, t) is None or is_unmoved(trial):  # much could leave nothing
                continue
            shown += fresh.ratios(guess, t) != fresh.ratios(rest, t)
            if fresh.missed(rest, t) - fresh.missed(guess, t):
                some += 1
                whole += fresh.reproduces(guess, t) and min(trial.case.ratings.shape) > 1
        is_common = mistake.keywords is not None and mistake.rarity < 3
        needs_gaps = mistake.rarity >= 3 or mistake.slot == "l2_per"
        holds = some >= max(2, shown / 4) and (whole >= 3 or is_common)
        holds = holds and (with_gaps or not needs_gaps)
        if holds or _is_limit(mistake):
            kept[mistake] = numbers
    return kept if kept == guess else _confirmed(fresh, kept)  # one may have propped up another


def _rivals(search: Search, fresh: Replay, guess: Guess, mistake: Mistake) -> Iterator[Mistake]:
    """Other mistakes that reproduce as much of the fresh trials. A fault's may be of any slot."""
    rest = without(guess, mistake)
    told = [t for t in range(len(fresh.trials)) if fresh.ratios(guess, t) is not None]
    told.sort(key=lambda t: fresh.missed(rest, t) <= fresh.missed(guess, t))  # most telling first
    taken, is_fault = {one.slot for one in rest}, mistake.keywords is None
    for rival in search.catalogue:
        fits_in = rival.slot == mistake.slot or (is_fault and rival.slot not in taken)
        if not fits_in or rival.start or rival.computes == mistake.computes:
            continue
        option = rest | {rival: ()}
        as_good = (
            fresh.ratios(option, t) and fresh.missed(option, t) <= fresh.missed(guess, t)
            for t in told
        )
        if "inputs" not in rival.declaring(()) and all(as_good):
            yield rival


def _clues(
    examiner: Examiner, task: Task, pinned: Task, guess: Guess, trial: Trial
) -> Iterator[str]:
    """How the difference changes when the rate, the penalty or the ratings do."""

    def difference(case: Case) -> float | None:
        other = examiner.trial(pinned, case)
        if other is None or other.outcome.failure or other.case.sizes.N > LONGEST:
            return None
        replay = Replay(task, [other])
        output = replay.output(guess, 0)
        if output is None or replay.reproduces(guess, 0):
            return output and 0.0
        return largest(flat(output.result) - flat(other.outcome.result or ()))

    case = trial.case
    if pinned.method.order != "any" and differs_from(trial, examiner.subject.run(pinned, case)):
        yield "The same call twice gives different results."
        return
    if not (whole := difference(case)):
        return
    if "l2" in task.takes and task.oracle.has_loss and not task.oracle.solves:
        if case.l2 and difference(case._replace(l2=0.0)) == 0:
            yield "It goes with λ: without a penalty there is no difference."
        else:
            yield "It does not come from λ: it is there without a penalty too."
    if "lr" in task.takes and task.oracle.steps:
        quarter, eighth = (difference(case._replace(lr=case.lr / times)) for times in (4, 8))
        power = np.log2(quarter / eighth) if quarter and eighth else None
        if power is not None and abs(power - round(power)) < 0.2 and 0 <= round(power) <= 2:
            yield (
                "It does not shrink with η, so it is no part of a step.",
                "It is proportional to η, so it is in the direction of a step.",
                "It is proportional to η², as when one step sees the result of another.",
            )[round(power)]
    if task.oracle.reads_ratings:
        doubled = difference(case.with_values(2 * case.ratings.values))
        if doubled is not None and abs(doubled / whole - 1) < 0.01:
            yield "It does not go with the error: other ratings leave it as it is."
        elif doubled and doubled > 1.3 * whole:
            yield f"It goes with the error: twice the ratings multiply it by {doubled / whole:.2g}."
