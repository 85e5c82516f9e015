"""Which oracle function some code computes, when the user has not said."""

from collections.abc import Mapping

import numpy as np

from ..examiner import Examiner
from ..inputs.recipes import ladder
from ..keywords import KEYWORDS
from ..oracles import ALS_SWEEP, GRADIENTS, LOSS, PREDICT, RESIDUAL, SGD_EPOCH, Oracle
from ..task import Task, is_trainer, task_for
from .adaptive import constant_step
from .batches import is_as_it_was, is_unmoved
from .calling import runs, way_to_call
from .replay import Replay
from .rounding import by_its_results
from .search import Search

_BUDGET = 1200  # steps of the model for each candidate
_TRIALS = 4


def recognised(examiner: Examiner, keywords: Mapping[str, object]) -> Task:
    """The task whose first trials are best explained. Any steps start out as an `sgd_epoch`."""
    takes = examiner.subject.takes
    suitable = [
        oracle
        for oracle in _candidates(takes, keywords)
        if all(name in KEYWORDS and KEYWORDS[name].suits(oracle) for name in keywords)
    ]
    tasks = [
        task_for(oracle, takes, keywords) for oracle in suitable or _candidates(takes, keywords)
    ]
    tasks = [examiner.subject.prepared(task) for task in tasks]
    if "lr" in examiner.subject.ignored:  # asking for a rate suggests steps, if nothing else tells
        tasks.sort(key=lambda task: not task.oracle.steps)
    if examiner.subject.takes != takes:  # it ignores one of them, so it may be of another kind
        return recognised(examiner, keywords)
    if len(tasks) == 1:
        return tasks[0]
    # Only a result of the right shape counts. Other arrays or layouts are tried if there is none.
    pairs = [(task, task) for task in tasks if runs(examiner, task)]
    if not pairs:
        for task in tasks:
            if way := way_to_call(examiner, task):
                pairs.append((task, task.declaring(way.declaring(()))))
    pairs = pairs or [(task, task) for task in tasks]
    return pairs[0][0] if len(pairs) == 1 else _best(examiner, pairs)


def _candidates(takes: tuple[str, ...], keywords: Mapping[str, object]) -> list[Oracle]:
    """Of two that fit equally well, the first wins."""
    if "lr" in takes or "lr" in keywords:
        return [SGD_EPOCH]
    if {"R", "values"}.isdisjoint(takes):
        return [PREDICT]
    if is_trainer(takes) or "epochs" in takes:
        return [ALS_SWEEP, SGD_EPOCH]
    return [LOSS, RESIDUAL, GRADIENTS, ALS_SWEEP, SGD_EPOCH]


def _best(examiner: Examiner, pairs: list[tuple[Task, Task]]) -> Task:
    """Of tasks and the ways in which they run, the first flawless one, or else the best."""
    fits = []
    for task, running in pairs:
        fits.append(_fit(examiner, running))
        if fits[-1] == (True, _TRIALS, 0):
            return task
    return pairs[fits.index(max(fits))][0]


def _fit(examiner: Examiner, task: Task) -> tuple[bool, int, int]:
    """Whether there are any results, and how many trials how few mistakes reproduce."""
    trials, rng = [], np.random.default_rng(examiner.seed)
    for recipe in ladder(task):
        trials += [one for one in examiner.trials(task, [recipe], rng) if not one.outcome.failure]
        if len(trials) == _TRIALS:
            break
    if task.oracle.updates and not task.draws_start and all(map(is_as_it_was, trials)):
        return False, 0, 0  # it just returns a number
    if constant_step(task, trials):
        return True, len(trials), -1
    if narrower := by_its_results(task, trials, fewest=4):
        task = task.declaring({"precision": narrower})
        trials = [one for one in (examiner.trial(task, old.case) for old in trials) if one]
    if all(trial.ok for trial in trials):  # at a rate of 0, that only says that nothing moves
        is_still = task.oracle.steps and task.method.lr == 0
        return bool(trials), 0 if is_still else len(trials), 0
    search = Search(replay := Replay(task, trials, _BUDGET))
    guess = search.best if (found := search.explain({}, rarest=4)) is None else found
    replay.budget = np.inf
    telling = [t for t, one in enumerate(trials) if not (task.oracle.steps and is_unmoved(one))]
    reproduced = sum(replay.reproduces(guess, t) for t in telling)
    return bool(trials), reproduced, -len(guess) if reproduced else 0
