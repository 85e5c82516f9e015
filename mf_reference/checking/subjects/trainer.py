"""A whole trainer: it draws its own start, and returns its factors or a model that holds them.

Nothing in it is patched. The global generators are seeded before each call, and a call that cannot
move the factors shows where they start.
"""

from collections.abc import Callable
from contextlib import nullcontext, suppress
from itertools import product

import numpy as np

from ...aliases import Array
from ...calling.results import Unusable
from ...data.ratings import adopt, pair_keys
from ..case import Case, flat, largest
from ..inputs.drawing import draw
from ..inputs.recipes import Recipe
from ..model.method import Method
from ..task import Task, task_for
from .dropout import DropoutLog
from .function import PythonSubject, changed
from .holdings import Holdings, find_holdings
from .seeding import seed_everything
from .silence import silenced
from .subject import Outcome, described, given
from .watching import watching

_SEED = 7
_STILL = 2.0**-80  # a rate too small to move any factor, for code that refuses 0
_FEWEST = 10  # epochs, for code that fails on fewer, as by logging at every (epochs // 10)th
_FIRST = Recipe("", 5, 7, 3, 23)

Reveal = Callable[[Case], Case]
"""From a case to one whose result is the first one's start."""


class Trainer(PythonSubject):
    """`prepared` must be called first."""

    holdings: Holdings

    def __init__(self, function: Callable[..., object]) -> None:
        super().__init__(function)
        if "rank" not in self.takes or {"epochs", "lr"}.isdisjoint(self.takes):
            raise ValueError(
                "The code takes neither P and Q, nor the rank and epochs of a whole trainer. Wrap "
                "it, as in def train(R, rank, lr, l2, epochs): ..., and return the model."
            )
        self.needs_zeros = False
        """Whether it cannot take NaN in the missing cells of R."""
        self._reveal: Reveal | None = None
        self._fewest = 1  # epochs that it can run
        self._starts: dict[tuple[int, ...], Case] | None = None  # if the shape alone decides them

    def prepared(self, task: Task) -> Task:
        if self._reveal is None:
            self.caller(task, "float64")
            case = self._locate(task)
            self._look_for_dropout(task, case._replace(epochs=self._fewest))
            self._drop_what_it_ignores(task, case)
            self._reveal = self._way_to_the_start(task._replace(takes=self.takes), case)
        return task_for(task.oracle, self.takes, task.keywords, len(self.holdings.parts) == 4)

    def started(self, task: Task, case: Case) -> Case:
        assert self._reveal is not None
        case, shape = _by_first_appearance(case), case.sizes[:3]
        if self._starts is not None and shape in self._starts:
            start = self._starts[shape]
        else:
            self.on_call()
            try:
                start = self._start(task, self._reveal(case))
            except (Exception, SystemExit) as error:
                raise Unusable(error if isinstance(error, Unusable) else described(error)) from None
            if self._starts is not None:
                self._starts[shape] = start
        is_resumed = self.head_start > 0
        return case._replace(
            factors=start.factors, intercept=start.intercept, is_resumed=is_resumed
        )

    def call(self, task: Task, case: Case) -> Outcome:
        longer, log = case._replace(epochs=case.epochs + self.head_start), DropoutLog()
        with watching(log) if self.dropout else nullcontext():
            model, overwritten = self._train(task, longer)
        kept = log.kept(self.holdings.tables(model), case.sizes.k, self.head_start)
        return Outcome(self.holdings.factors(model, case.sizes), None, overwritten, kept=kept)

    def _train(self, task: Task, case: Case) -> tuple[object, tuple[str, ...]]:
        """The model, and the inputs that were overwritten."""
        sizes = {"rank": case.sizes.k, "shape": case.ratings.shape}
        inputs = given(task, case, **sizes, seed=_SEED, rng=np.random.default_rng(_SEED))
        caller = self.caller(task, "float64" if task.arrays == "numpy" else task.dtype)
        seed_everything(_SEED)
        with silenced():
            call = caller.call({**inputs, **self.ignored})
        return call.result, changed(inputs, call, may_step=True) if caller.library.mutable else ()

    def _start(self, task: Task, still: Case) -> Case:
        """The case with the factors of a run in place of its own."""
        model, mean = self._train(task, still)[0], self.holdings.mean
        factors = self.holdings.factors(model, still.sizes)
        if not np.isfinite(flat(factors)).all():
            raise Unusable("returns NaN or infinity")
        return still._replace(factors=factors, intercept=mean.read(model).item() if mean else 0.0)

    def _locate(self, task: Task) -> Case:
        """Find the factors on the first input that the trainer can take, and return that input."""
        plain = task._replace(method=Method(l2=task.method.l2), biased=False)
        gaps, whole = (
            _by_first_appearance(draw(plain, recipe, np.random.default_rng(0)))
            for recipe in (_FIRST, _FIRST._replace(N=None))
        )
        gaps, whole = (case._replace(lr=2.0**-6) for case in (gaps, whole))
        failures: list[str] = []
        zeros = [gaps._replace(fill=0.0)] if "R" in task.takes and np.isnan(gaps.fill) else []
        cases = [whole] if "complete" in task.limits else [gaps, *zeros, whole]
        for fewest, case in product((1, _FEWEST) if "epochs" in task.takes else (1,), cases):
            try:
                short = self._train(task, case._replace(epochs=fewest))[0]
                long = self._train(task, case._replace(epochs=fewest + 1, lr=2 * case.lr))[0]
            except (Exception, SystemExit) as error:
                failures.append(described(error))
                continue
            self.holdings = find_holdings(short, long, case.sizes)
            if np.isfinite(flat(self.holdings.factors(long, case.sizes))).all():
                self.needs_zeros = any(case is one for one in zeros)
                self._fewest = fewest
                if fewest > 1:
                    self.caveats += (
                        f"With one epoch it {failures[0].rstrip('.')}. So it was checked on the "
                        f"epochs that follow the first {fewest}.",
                    )
                self.learns_mean = bool(self.holdings.mean)
                return case
            failures.append("returns NaN or infinity")
        raise ValueError(
            "On 5 users, 7 items and rank 3, with ratings from 3 to 5 and one or two epochs, the "
            f"trainer {failures[0]}."
        )

    def _look_for_dropout(self, task: Task, case: Case) -> None:
        with suppress(Exception), watching(log := DropoutLog()):  # the trials will report a failure
            model = self._train(task, case)[0]
            if log.kept(self.holdings.tables(model), case.sizes.k):
                self.dropout = tuple(log.chances)
            elif log.chances:
                self.advice = "Dropout makes each step random. Check it with p=0."

    def _way_to_the_start(self, task: Task, case: Case) -> Reveal:
        """No epochs, or else a rate that moves nothing. Failing both, the shortest run's end."""
        ways: list[Reveal] = []
        if "epochs" in task.takes:
            ways.append(lambda case: case._replace(epochs=0))
        if "lr" in task.takes:
            ways.append(lambda case: case._replace(epochs=1, lr=_STILL))
        for way in ways if self._fewest == 1 else ():
            try:
                start, again = (self._start(task, way(case)) for _ in range(2))
                other = self._start(task, way(_other_ratings(case)))
                faster = self._start(task, way(case._replace(lr=2 * case.lr, l2=2 * case.l2)))
            except (Exception, SystemExit):
                continue
            self._require_repeatable(start, again)
            if _same(start, faster) and flat(start.factors[:2]).any():
                self._starts = (
                    {} if _same(start, other) and not any(self.holdings.numberings) else None
                )
                return way
        self.head_start = self._fewest
        first = case._replace(epochs=self._fewest)
        self._require_repeatable(self._start(task, first), self._start(task, first))
        return lambda case: case._replace(epochs=self._fewest)

    def _drop_what_it_ignores(self, task: Task, case: Case) -> None:
        """Code that ignores a setting may have its own, which is then looked for."""

        def is_idle(name: str, *values: float) -> bool:
            try:
                runs = [self._start(task, case._replace(**{name: x})) for x in values]  # type: ignore[arg-type]
            except (Exception, SystemExit):
                return False  # the trials will report it
            return all(_same(runs[0], run) for run in runs[1:])

        # Code that stops early, or keeps its best epoch, still differs when it runs none.
        tried: dict[str, tuple[float, ...]] = {"epochs": (0, 1, 5), "lr": (case.lr, 2 * case.lr)}
        tried["batch_size"] = 1, 5
        if task.method.l2 is None:  # Adam's first step shows only a penalty that turns its sign
            tried["l2"] = case.l2 / 2**20, case.l2 * 2**20
        idle = [name for name in tried if name in self.takes and is_idle(name, *tried[name])]
        can_be_stilled = any(name in self.takes and name not in idle for name in ("epochs", "lr"))
        if idle and can_be_stilled:
            self.ignored = {name: getattr(case, name) for name in idle}
            self.takes = tuple(name for name in self.takes if name not in idle)
        elif "epochs" in idle and "lr" not in idle:
            raise ValueError(
                "The trainer ignores epochs: it returns the same factors after 1 as after 5. Look "
                "for a loop with a fixed bound, or an argument that is not passed on."
            )

    def _require_repeatable(self, start: Case, again: Case) -> None:
        if not _same(start, again):
            advice = "Take seed, and hand it" if "seed" not in self.takes else "Hand seed"
            raise ValueError(
                "The trainer's runs cannot be repeated: two equal calls start from different "
                "factors, though the global generators of random, NumPy and torch were seeded. "
                f"{advice} to the generator that draws the start, as in "
                "np.random.default_rng(seed) or random_state=seed."
            )


def _same(first: Case, second: Case) -> bool:
    gaps = flat(first.factors) - flat(second.factors)
    return largest(np.append(gaps, first.intercept - second.intercept)) <= 1e-18


def _other_ratings(case: Case) -> Case:
    """A case of the same shape: other ratings, in another order, and one fewer where it has gaps.

    The order matters to code that draws each row when it first meets it.
    """
    case = case.with_values(case.ratings.values[::-1] - 1)
    kept = np.arange(case.sizes.N)
    if case.has_gaps:
        spare = _is_spare(case.ratings.users) & _is_spare(case.ratings.items)
        kept = np.delete(kept, np.flatnonzero(spare)[-1])
    return _by_first_appearance(case._replace(ratings=case.ratings[kept[::-1]]))


def _is_spare(rows: Array) -> Array:
    """Which observations are not the first of their row."""
    return ~np.isin(np.arange(len(rows)), np.unique(rows, return_index=True)[1])


def _by_first_appearance(case: Case) -> Case:
    """Numbered so that code which sorts the ids, and code which counts them off, both keep them."""
    ratings = case.ratings
    users, items = (_counted_off(rows) for rows in (ratings.users, ratings.items))
    ratings = adopt(users, items, ratings.values, ratings.shape, ratings.weights)
    if not case.listed:
        ratings = ratings[np.argsort(pair_keys(ratings), kind="stable")]
    return case._replace(ratings=ratings)


def _counted_off(rows: Array) -> Array:
    _, firsts, places = np.unique(rows, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(firsts))[places].astype(np.int32)
