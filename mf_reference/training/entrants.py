"""A rule on one fold of a comparison: its engine, its tuning trials and its timed runs."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import ExitStack
from math import inf

from ..engines.orders import known_shuffles
from ..machine import cores
from ..rules import BUILT_IN, Rule
from ..terminal import Show
from .attempts import Attempt
from .fit import ENGINES
from .history import RECOVERY
from .results import Curve, Probe
from .study import Split, Study
from .tuning import Tuner

# Recovery errors below these differ only by rounding.
_EXACT = {"float64": 1e-12, "float32": 1e-5}

_SHORT = 10**9  # Ratings times rank times epochs: a trial of a few seconds at most.


class Entrant:
    """One rule on one split. A faulty rule raises here, before the long work."""

    def __init__(self, study: Study, split: Split, tuner: Tuner, epochs: int) -> None:
        self.study, self.split, self.tuner, self.epochs = study, split, tuner, epochs
        self.probes: list[Probe] = []
        self.curves: list[Curve] = []
        engine, device = study.keywords["engine"], study.keywords["device"]
        try:
            self._place(engine, device)
        except Exception as error:  # a rule that the engine cannot run gets NumPy
            try:
                self._place("numpy", "cpu")
            except Exception:
                raise error from None
        self.untuned = self._attempt(tuner.rule, study.seeds[0])

    @property
    def has_short_compiled_trials(self) -> bool:
        """Whether its trials can run side by side on threads.

        Numba's kernels release the interpreter's lock. A user's own code may not expect threads,
        and long trials would multiply the memory and keep an interrupt waiting.
        """
        rule, keywords = self.tuner.rule, self.study.keywords
        is_ours = type(rule) in BUILT_IN and not any(map(callable, rule.settings().values()))
        is_compiled = self.engine == "numba" and str(self.place["device"]) == "cpu"
        work = len(self.split.train) * keywords["rank"] * self.epochs
        return is_ours and is_compiled and not keywords["metrics"] and work <= _SHORT

    def trial(self, rule: Rule) -> Attempt:
        """A tuning run. It never sees the test ratings, and takes no measure but the goal's."""
        measure, metrics = self.study.goal.measure, self.study.keywords["metrics"] or {}
        attempt = self._attempt(rule, self.study.seeds[0]).changed(
            test=self.split.validation,
            metrics={measure: metrics[measure]} if measure in metrics else None,
        )
        return attempt if measure == RECOVERY else attempt.changed(truth=None, eval_every=0)

    def record(self, curves: list[Curve]) -> None:
        """Tell the tuner how its latest proposals did."""
        self.tuner.record([self._cost(curve) for curve in curves])
        for curve in curves:
            rmse, value = curve.final("test_rmse"), curve.final(self.study.goal.measure)
            self.probes.append(Probe(curve.rule.lr, curve.rule.l2, rmse, value, self.split.fold))

    def run(self, seed: int) -> None:
        """Time and score the best settings."""
        curve = self._attempt(self.tuner.best(), seed).curve()
        self.curves.append(curve._replace(fold=self.split.fold))

    def _cost(self, curve: Curve) -> float:
        goal = self.study.goal
        cost, exact = goal.cost(curve.final(goal.measure)), _EXACT[self.study.keywords["dtype"]]
        if goal.measure == RECOVERY and cost <= exact and (first := curve.arrival(goal, exact)):
            return exact * first.epoch / self.epochs  # of the exact recoveries, the quickest wins
        return cost

    def _attempt(self, rule: Rule, seed: int) -> Attempt:
        return self.study.attempt(self.split, rule, seed, epochs=self.epochs, **self.place)

    def _place(self, engine: str, device: object) -> None:
        """Run one epoch there, so that no timed epoch compiles or plans."""
        # Compiling is off the clock, so to "auto" every job is long enough to repay it.
        self.engine = self.tuner.rule.choose_engine(engine, device, seconds=inf)
        self.place = {"engine": self.engine if self.engine in ENGINES else engine, "device": device}
        self._attempt(self.tuner.rule, self.study.seeds[0]).warm_up()


def tune(entrants: list[Entrant], executor: Executor | None, show: Show) -> None:
    """Tune every entrant. Without an executor, short compiled trials get a core each.

    Those have one seed and are not timed, so they share their shuffles.
    """
    threads = entrants[0].study.keywords["threads"] or cores()
    if executor is None:
        short = [entrant for entrant in entrants if entrant.has_short_compiled_trials]
        entrants = [entrant for entrant in entrants if entrant not in short]
        with ThreadPoolExecutor(threads, initializer=known_shuffles.set, initargs=({},)) as pool:
            _tune_in_rounds(short, pool, show, threads=1)
    _tune_in_rounds(entrants, executor, show)


def _tune_in_rounds(
    entrants: list[Entrant], executor: Executor | None, show: Show, **keywords: object
) -> None:
    """Advance each tuner a round at a time. Its next trials start while the others' still run."""
    most = sum(entrant.tuner.budget for entrant in entrants if entrant.tuner.names)

    def started(entrant: Entrant) -> list[Callable[[], Curve]]:
        """For each of its next trials, a function that waits for the curve."""
        trials = [entrant.trial(rule).changed(**keywords) for rule in entrant.tuner.propose()]
        if executor is None:
            return [trial.curve for trial in trials]
        futures = [executor.submit(trial.curve) for trial in trials]
        for future in futures:
            on_leaving.callback(future.cancel)
        return [future.result for future in futures]

    with ExitStack() as on_leaving:
        rounds = {entrant: started(entrant) for entrant in entrants}
        while going := [entrant for entrant in entrants if rounds[entrant]]:
            done = sum(len(entrant.probes) for entrant in entrants)
            show(f"Tuning ({done} of at most {most} trials)")
            for entrant in going:
                entrant.record([wait() for wait in rounds[entrant]])
                rounds[entrant] = started(entrant)
