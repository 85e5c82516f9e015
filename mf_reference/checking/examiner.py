"""Running the code on the inputs of a check, stage by stage."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from ..calling.results import Unusable
from ..data.inputs import RatingsLike
from .case import Case, Sizes, flat
from .inputs import recipes
from .inputs.drawing import draw, for_its_start
from .inputs.limits import is_within
from .inputs.own_data import own_case
from .inputs.recipes import Recipe
from .model.cells import RANDOM_ORDERS
from .subjects import pace
from .subjects.remembering import without_memory
from .subjects.subject import Outcome, Subject
from .task import Task
from .trials import Trial, answer_for, is_sharp, is_the_oracles, is_well_posed, judged

_LINES = 1_500_000  # of Python, for all the large inputs of a check
_MODEL_STEPS = 400  # in one run of the open model, where the oracle does not have the method
_OWN_DATA_STEPS = 2000
_LOWEST_RUNGS = 6


class OwnData(NamedTuple):
    """The user's ratings, and the rank to check them at."""

    ratings: RatingsLike
    rank: int


class Examination(NamedTuple):
    """The trials of a check, and the sizes of the large inputs that were left out as too slow."""

    trials: list[Trial]
    skipped: list[Sizes]


class Examiner:
    """Runs one subject under any task. Equal seeds give equal inputs."""

    def __init__(self, subject: Subject, seed: int, data: OwnData | None = None) -> None:
        self.subject, self.seed, self.data = subject, seed, data
        self.piling: list[bool] = []
        """The parts in which the code keeps its gradient between calls, which is then undone."""
        self._pace: pace.Pace | None = None
        self._quadratic: bool | None = None

    def examine(
        self,
        task: Task,
        passes: Callable[[Trial], bool] = lambda trial: trial.ok,
        in_full: bool = True,
        every_length: bool = False,
        is_enough: Callable[[list[Trial]], bool] = lambda trials: False,
    ) -> Examination:
        """Each stage of inputs runs only if all before it pass.

        Code that is known to be faulty is not examined `in_full`: it gets other numbers than the
        first time, and no large inputs. Where trials are slow, a quarter of the thin inputs will
        do, unless `every_length` is asked for. It ends after the first rungs if those are enough.
        """
        rng, skipped = np.random.default_rng([self.seed, in_full]), list[Sizes]()
        has_time = in_full and is_the_oracles(task) and not task.draws_start
        every = 1 if has_time or every_length else 4
        ladder = recipes.ladder(task)
        lowest = self.trials(task, ladder[:_LOWEST_RUNGS], rng)
        if is_enough(lowest):
            return Examination(lowest, skipped)
        stages = [
            lambda: lowest + self.trials(task, ladder[_LOWEST_RUNGS:], rng),
            lambda: self.trials(
                task, self._modelled(task, recipes.lengths(task, every), skipped), rng
            ),
            lambda: self.trials(task, self._affordable(task, skipped), rng),
            lambda: [self.own_trial(task, self.data)] if self.data else [],
        ]
        trials: list[Trial] = []
        for stage in stages if in_full else stages[:2]:
            trials += (found := stage())
            if not all(map(passes, found)):
                break
        return Examination(trials, skipped)

    def trials(self, task: Task, wanted: Iterable[Recipe], rng: np.random.Generator) -> list[Trial]:
        """A trial for each recipe whose case is within the task's limits and can judge."""
        found = (self.trial(task, draw(task, recipe, rng), recipe) for recipe in wanted)
        return [trial for trial in found if trial]

    def trial(self, task: Task, case: Case, recipe: Recipe | None = None) -> Trial | None:
        """Run one case. With its recipe, it may first be changed to suit a trainer's start."""
        if not is_within(task.limits, case) or not is_well_posed(task, case):
            return None
        if any(self.piling) and case.batch_size < case.sizes.N:
            return None
        suits_start = task.draws_start and recipe is not None
        if suits_start and self.subject.head_start > 1 and task.method.lr is None:
            case = case._replace(lr=case.lr / 8)  # lest it settle or run away
        try:
            case = drawn = self.subject.started(task, case)
            if suits_start and recipe:
                case = for_its_start(task, recipe, drawn)
            if not is_within(task.limits, case):
                return None
            if case.ratings is not drawn.ratings or case.lr != drawn.lr:
                case = self.subject.started(task, case)
        except Unusable as error:
            answer = answer_for(task, case)
            return answer and judged(case, answer, Outcome(None, str(error)))
        trial = self._judged(task, case)
        if trial and not trial.ok and task.method.order in RANDOM_ORDERS and trial.outcome.result:
            return self._unless_raced(task, trial)
        return trial

    def own_trial(self, task: Task, data: OwnData) -> Trial:
        """The trial on the user's ratings, at the largest rate that keeps an update judgeable."""
        size = task.method.batch_size if task.oracle.batches else "all"
        most = None
        if not is_the_oracles(task) and isinstance(size, int | None):
            most = _OWN_DATA_STEPS * (size or 1)
        rng = np.random.default_rng(self.seed)
        recipe, case = own_case(task, data.ratings, data.rank, rng, most)
        for gentler in (1, 8, 64) if task.method.lr is None else (1,):
            trial = self.trial(task, case._replace(lr=case.lr / gentler), recipe)
            if trial and is_sharp(task, trial.case, trial.answer):
                return trial
        raise ValueError(
            f"On this data, rounding or overflow in {task.dtype} could explain any result of "
            f"{task.oracle.name}. Pass fewer or smaller ratings, or check in a wider dtype."
        )

    def is_quick(self, task: Task, sizes: Sizes) -> bool:
        """Whether a few calls of that size are within what a diagnosis may take."""
        return self._measured(task).lines(sizes, batches=1) <= 4 * _LINES

    def _judged(self, task: Task, case: Case) -> Trial | None:
        if any(self.piling):
            case, outcome, lost = without_memory(self.subject, task, case, self.piling)
        else:
            outcome, lost = self.subject.run(task, case), 0.0
            case = case._replace(kept=outcome.kept)
        answer = answer_for(task, case, None if outcome.failure else outcome.result)
        if answer is None:
            return None
        if lost:
            answer = answer._replace(allowed=tuple(2 * room + lost for room in answer.allowed))
        return judged(case, answer, outcome)._replace(is_difference=bool(lost))

    def _unless_raced(self, task: Task, trial: Trial) -> Trial:
        """Lock-free threads now and then lose a write. Then two more runs differ, and pass."""
        first = flat(trial.outcome.result or ())
        for _ in range(2):
            again = self._judged(task, trial.case)
            if not (again and again.ok) or np.array_equal(first, flat(again.outcome.result or ())):
                return trial
        return again or trial

    def _modelled(self, task: Task, wanted: list[Recipe], skipped: list[Sizes]) -> Iterator[Recipe]:
        """The recipes that the open model has time for, if the answers must come from it."""
        for recipe in wanted:
            m, n, k, N = sizes = Sizes(recipe.m, recipe.n, recipe.k, recipe.size)
            size = task.method.batch_size or recipe.batch_size or 1
            steps = N / size if isinstance(size, int) and task.oracle.batches else 1
            work = (m + n) * task.oracle.solves + steps * (1 + (m + n) * k / 4000) + N * k / 2000
            if is_the_oracles(task) or recipe.name or work * task.method.passes <= _MODEL_STEPS:
                yield recipe
            else:
                skipped.append(sizes)

    def _affordable(self, task: Task, skipped: list[Sizes]) -> Iterator[Recipe]:
        """The large recipes that the code has time for."""
        left, size = float(_LINES), task.method.batch_size
        for recipe in self._modelled(task, recipes.large(task), skipped):
            sizes = Sizes(recipe.m, recipe.n, recipe.k, recipe.size)
            batches = -(-sizes.N // size) if isinstance(size, int) and size > 1 else 1
            lines = self._measured(task).lines(sizes, batches)
            is_long = max(sizes.m, sizes.n) > 1000 or sizes.N > 5000
            if lines <= left and not (is_long and self._is_quadratic(task)):
                left -= lines
                yield recipe
            else:
                skipped.append(sizes)

    def _measured(self, task: Task) -> pace.Pace:
        if self._pace is None and self.subject.function is not None:
            run = partial(self.subject.run, task)
            self._pace = pace.measured(_probes(task, pace.PROBES), run, task.arrays)
        return self._pace or pace.Pace()

    def _is_quadratic(self, task: Task) -> bool:
        if self._quadratic is None:
            run, cases = partial(self.subject.run, task), _probes(task, pace.LONG_PROBES)
            self._quadratic = self.subject.function is not None and pace.is_quadratic(cases, run)
        return self._quadratic


def _probes(task: Task, wanted: list[Recipe]) -> list[Case]:
    """Cases that are run but not judged, so that a shuffle does not matter."""
    in_order = task._replace(method=task.method._replace(order=None))
    rng = np.random.default_rng(0)
    return [draw(task, one._replace(batch_size=1), rng) for one in recipes.suited(in_order, wanted)]
