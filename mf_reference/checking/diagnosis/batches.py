"""The size of the code's batches, from how many observations it takes in one step."""

from collections.abc import Callable, Sequence

import numpy as np

from ..case import Sizes, flat
from ..examiner import Examiner
from ..inputs.drawing import draw
from ..inputs.recipes import OFF_THEIR_MEAN, Recipe, ladder, suited
from ..mistakes.mistake import Guess
from ..task import Task
from ..trials import Trial
from .replay import Replay

LONGEST = 10_100
"""The most observations in a trial that the model replays."""

_SEARCHED = 4  # the largest batch that the search finds by itself
_SIZES = (9, 65, 600, 4200)


def batch_size(
    examiner: Examiner, task: Task, pinned: Task, guess: Guess
) -> tuple[int | None, list[Trial]]:
    """The most observations on which the guess holds as one step, or None if it holds on any.

    Also the trial with one more. It may differ for another reason than a second batch.
    """
    rng, tried = np.random.default_rng(examiner.seed), dict[int, list[Trial]]()

    def is_one_step(N: int) -> bool:
        m, n = (1, N) if "complete" in pinned.limits else (2, N - 1)
        recipe = Recipe("a long batch", m, n, 2, N, penalised=False, values=OFF_THEIR_MEAN)
        trials = tried[N] = examiner.trials(pinned, suited(pinned, [recipe]), rng)
        replay = Replay(task, trials)
        return (
            not any(trial.outcome.failure for trial in trials) and replay.first_miss(guess) is None
        )

    longest = Sizes(2, LONGEST, 2, LONGEST)
    bounds = (*_SIZES, LONGEST) if examiner.is_quick(pinned, longest) else _SIZES
    size = _last_true(is_one_step, _SEARCHED, bounds)
    return size, [] if size is None else tried[size + 1]


def within_a_batch(task: Task, trials: list[Trial]) -> list[Trial]:
    """The trials that can be searched on before the size of a trainer's batches is measured.

    Those of a little more than a batch would defeat it, as too many orders could have given them.
    """
    if not (task.draws_start and task.oracle.batches) or "batch_size" in task.keywords:
        return trials
    most = min(trial.case.sizes.N for trial in trials) + _SEARCHED - 1
    is_enough = any(not trial.ok and most >= trial.case.sizes.N for trial in trials)
    return [trial for trial in trials if most >= trial.case.sizes.N] if is_enough else trials


def stretched(examiner: Examiner, task: Task) -> list[Trial]:
    """A ladder of whole blocks, for a kernel that does nothing at all on less than a block."""
    rng = np.random.default_rng(examiner.seed)

    def responds(m: int, n: int, k: int) -> bool:
        case = draw(task, Recipe("", m, n, k), rng)
        both = [examiner.trial(task, x) for x in (case, case.with_values(2 * case.ratings.values))]
        results = [flat(one.outcome.result) for one in both if one and one.outcome.result]
        return len(results) < 2 or not np.array_equal(results[0], results[1])

    if task.draws_start or not task.oracle.reads_ratings or responds(1, 1, 2):
        return []
    declared = task.method.batch_size if isinstance(task.method.batch_size, int) else 2
    for block in sorted({2, 4, 8, 16, 32, 64, 128, min(declared, 512)}):
        for m, n, k in ((1, 1, block), (block, 1, 1), (1, block, 1)):
            if responds(m, n, 2 * k):
                wide = [
                    r._replace(m=r.m * m, n=r.n * n, k=r.k * k * min(k, 2), N=r.size * m * n)
                    for r in ladder(task)
                ]
                return examiner.trials(
                    task, [r for r in wide if r.size <= 1100 and not r.features], rng
                )
    return []


def smallest_batch(examiner: Examiner, task: Task, trials: Sequence[Trial]) -> int | None:
    """For code that leaves out a short batch, the fewest observations on which it does anything."""
    rng = np.random.default_rng(examiner.seed)

    def ignores(N: int) -> bool:
        case = draw(task, Recipe("", 2, max(N - 1, 2), 2, N, penalised=False), rng)
        trial = examiner.trial(task, case)
        return trial is not None and is_unmoved(trial)

    if not all(
        is_unmoved(trial) for trial in trials if trial.case.sizes.N == 1 and trial.outcome.result
    ):
        return None
    most = _last_true(ignores, 1) if sum(map(is_unmoved, trials)) > 3 else None
    return None if most is None else most + 1


def needs_a_full_batch(trials: Sequence[Trial]) -> bool:
    """Whether code that is given its batch size does nothing on fewer observations than that."""
    ran = [trial for trial in trials if trial.outcome.result]
    short = [one for one in ran if one.case.batch_size > one.case.sizes.N]
    return len(short) > 3 and all(map(is_unmoved, short)) and not all(map(is_unmoved, ran))


def is_unmoved(trial: Trial) -> bool:
    """Whether the result is just the factors as they were, or all zeros."""
    result = trial.outcome.result
    return result is not None and (not flat(result).any() or is_as_it_was(trial))


def is_as_it_was(trial: Trial) -> bool:
    """Whether the result is just the factors as they were."""
    result = trial.outcome.result
    return result is not None and all(map(np.array_equal, result, trial.case.factors))


def _last_true(
    holds: Callable[[int], bool], low: int, bounds: Sequence[int] = _SIZES
) -> int | None:
    """The largest number for which something holds that holds for `low` and all below it."""
    for high in bounds:
        if not holds(high):
            break
        low = high
    else:
        return None
    while high - low > 1:
        middle = _roundest(low, high)
        low, high = (middle, high) if holds(middle) else (low, middle)
        if low == middle and high - low > 1:  # a round number is likely to be the very size
            low, high = (low + 1, high) if holds(low + 1) else (low, low + 1)
    return low


def _roundest(low: int, high: int) -> int:
    """A power of two between the two if there is one, and otherwise the middle."""
    powers = [2**n for n in range(14) if low < 2**n < high]
    return powers[len(powers) // 2] if powers else (low + high) // 2
