"""What the code should give on a case, how far off it may be, and how far off it is."""

from typing import NamedTuple

import numpy as np

from ..aliases import Array
from ..calling.inputs import matrix
from ..objective import PENALTIES, SGD_PENALTIES, UPDATES
from . import tolerance
from .case import Case, Result, flat, largest
from .model.cells import RANDOM_ORDERS, declared_order
from .model.method import SAME, Method
from .model.replaying import allowance, chances, distance, replay
from .model.stepper import is_adaptive
from .subjects.subject import Outcome
from .task import Task
from .tolerance import Worst
from .tolerance.operands import per_row, visits
from .tolerance.twins import peaks, with_row_means


class Answer(NamedTuple):
    """The right result, and the errors that rounding explains."""

    expected: Result
    allowed: Result


class Trial(NamedTuple):
    """What the code did on one case, against the answer."""

    case: Case
    answer: Answer
    outcome: Outcome
    worst: Worst | None
    is_difference: bool = False
    """Whether the result is that of two calls, subtracted. The answer allows for that."""

    @property
    def ok(self) -> bool:
        """Whether its numbers are right."""
        return self.worst is not None and self.worst.ratio <= 1


class OracleCall(NamedTuple):
    arguments: tuple[object, ...]
    keywords: dict[str, object]


def judged(case: Case, answer: Answer, outcome: Outcome) -> Trial:
    """Compare an outcome with the answer."""
    if outcome.result is None:
        return Trial(case, answer, outcome, None)
    results = outcome.result, answer.expected, answer.allowed
    single = [result[0] for result in results]
    worst = tolerance.worst(*(results if len(answer.expected) > 1 else single))
    return Trial(case, answer, outcome, worst)


def differs_from(trial: Trial, outcome: Outcome) -> bool:
    """Whether another outcome for the trial's case is further off than rounding explains."""
    if trial.outcome.result is None or outcome.result is None:
        return False
    room = 2 * flat(trial.answer.allowed)
    return bool(
        (tolerance.ratios(flat(outcome.result), flat(trial.outcome.result), room) > 1).any()
    )


def answer_for(task: Task, case: Case, actual: Result | None = None) -> Answer | None:
    """None if the case cannot judge, since rounding, overflow or chance could explain too much.

    Where the task leaves something to chance, it is the answer that is nearest to `actual`.
    """
    if not is_well_posed(task, case):
        return None
    call = oracle_call(task, case)
    found = _from_oracle(task, case, call, actual) if call else _from_model(task, case, actual)
    if found is None:
        return None
    if (
        not largest(*found.expected, *found.allowed) + _greatest_sum(task, case)
        < task.rounding.largest / 4
    ):
        return None
    return found._replace(allowed=with_accuracy(task, found.allowed, found.expected))


def with_accuracy(task: Task, allowed: Result, result: Result) -> Result:
    """The allowance, widened for a solver that is declared to stop short of the exact answer."""
    return tuple(room + task.accuracy * largest(*result) for room in allowed)


def oracle_call(task: Task, case: Case) -> OracleCall | None:
    """The oracle's arguments for this case, or None if only the open model has the method."""
    method, oracle, ratings = task.method, task.oracle, case.ratings
    if case.epochs != 1 or (method.early_stop and case.is_resumed) or not is_the_oracles(task):
        return None
    keywords: dict[str, object] = {"mean": case.mean}
    if method.mean == "ratings":
        keywords["mean"] = float(ratings.values.mean()) if len(ratings) else 0.0
    if not oracle.reads_ratings:
        cells = (ratings.users, ratings.items) if task.listed else ()
        return OracleCall((case.factors, *cells), keywords)
    if oracle.has_loss:
        l2 = _by_part(case.l2, method.l2_factor, case)
        keywords |= {"l2": l2, "scale": method.scale, "penalty": method.penalty}
    if oracle.steps:
        keywords |= {"lr": _by_part(case.lr, method.lr_factor, case), "update": method.update}
    if oracle.batches:
        order = declared_order(method, ratings.users, ratings.items)
        keywords |= {"batch_size": case.batch_size, "order": order}
    if oracle.solves:
        keywords["sides"] = method.sides
    if task.listed or oracle.returns != "cells":
        return OracleCall((ratings, case.factors), keywords)
    return OracleCall((matrix(ratings, ratings.values, np.nan), case.factors), keywords)


def is_the_oracles(task: Task) -> bool:
    """Whether one call of the oracle computes one epoch of the task's method."""
    method, batches = task.method, task.oracle.batches
    direct = ["lr", "l2", "mean", "batch_size", "scale", "penalty", "update", "order", "sides"]
    direct += ["lr_factor", "l2_factor", "early_stop"]
    rest = method._replace(**{name: Method._field_defaults[name] for name in direct})
    return (
        rest == Method()
        and (
            not isinstance(method.mean, str)
            or (method.mean == "ratings" and task.rounding.bits > 24)
        )
        and method.batch_size != "all"
        and method.penalty in (SGD_PENALTIES if batches else PENALTIES)
        and method.update in UPDATES
        and method.order not in RANDOM_ORDERS
        and set(method.sides) <= {"users", "items"}
    )


def is_sharp(task: Task, case: Case, answer: Answer) -> bool:
    """Whether losing a quarter of the result, or of an update's step, would be noticed."""
    start = flat(case.factors) if task.oracle.updates else 0.0
    return bool((np.abs(flat(answer.expected) - start) > 4 * flat(answer.allowed)).any())


def is_vague(task: Task, method: Method, case: Case, result: Result, allowed: Result) -> bool:
    """Whether an update's allowance is large against both its step and the factors' digits."""
    if not task.oracle.updates:
        return not np.isfinite(largest(*allowed))
    step = largest(flat(result) - flat(case.factors))
    digits = 4 * task.rounding.u**0.5 * largest(*result, *case.factors)
    loose = ~(flat(allowed) <= max(step / 4, digits))
    # Among many entries some gradient is always near 0, and an adaptive step may go either way.
    most = 0.02 if is_adaptive(method) else 0.0
    return bool(loose.mean() > most) or not np.isfinite(largest(*allowed))


def is_well_posed(task: Task, case: Case) -> bool:
    """Least squares without a penalty has one answer only if every row has ratings enough."""
    if not task.oracle.solves or case.l2 > 0 or task.method.solver == "multiplicative":
        return True
    ratings, (m, n, k, _) = case.ratings, case.sizes
    fewest = min(
        np.bincount(ratings.users, None, m).min(), np.bincount(ratings.items, None, n).min()
    )
    return bool(fewest > k + task.biased and ratings.values.any())


def _by_part(value: float, factors: tuple[float, ...], case: Case) -> float | tuple[float, ...]:
    return value if factors == SAME else tuple(value * x for x in factors[: len(case.factors)])


def _as_one_sum(task: Task, case: Case, expected: Result, actual: Result | None) -> Answer | None:
    """The answer, if an update in float64 is as near to it as a single sum would have to be.

    That spares measuring how errors grow, which is slow on the inputs beyond the ladder.
    """
    if case.name or actual is None or not task.oracle.updates or task.rounding.bits < 53:
        return None
    per_user, per_item = visits(case.ratings)
    terms = per_row(per_user + case.sizes.k, per_item + case.sizes.k, expected)
    sizes = with_row_means(peaks(case.factors, expected, task.rounding))
    if task.oracle.solves:  # a solver errs by a share of the whole row's length
        sizes = tuple(size * case.sizes.k**0.5 for size in sizes)
    allowed = tuple(map(task.rounding.error, sizes, terms))
    is_near = (np.abs(flat(actual) - flat(expected)) <= flat(allowed)).all()
    return Answer(expected, allowed) if is_near else None


def _from_oracle(task: Task, case: Case, call: OracleCall, actual: Result | None) -> Answer:
    function, dtype = task.oracle.function, task.precision or task.dtype
    expected = _parts(function(*call.arguments, **call.keywords))
    if answer := _as_one_sum(task, case, expected, actual):
        return answer
    allowed = tolerance.allowed(function, *call.arguments, dtype=dtype, **call.keywords)
    return Answer(expected, _parts(allowed))


def _from_model(task: Task, case: Case, actual: Result | None) -> Answer | None:
    model, method = task.oracle.model, task.oracle.modelled(task.method)
    options = [
        (replay(model, case, method, one), one) for one in chances(model, case, method, actual)
    ]
    if not options:
        return None
    expected, chance = min(options, key=lambda one: distance(one[0], actual) if actual else 0)
    if expected is None or not np.isfinite(largest(*expected)):
        return None
    if answer := _as_one_sum(task, case, expected, actual):
        return answer
    allowed = allowance(model, case, method, chance, expected, task.rounding, actual)
    return None if is_vague(task, method, case, expected, allowed) else Answer(expected, allowed)


def _greatest_sum(task: Task, case: Case) -> float:
    """About the largest number met on the way, before any averaging or a small rate shrinks it."""
    ratings = case.ratings
    if task.rounding.largest > 1e300 or not task.oracle.has_loss:
        return 0.0
    pulls = np.abs(ratings.values) * (1 if ratings.weights is None else ratings.weights)
    if task.oracle.returns == "number":
        return float(pulls @ np.abs(ratings.values))
    totals = [np.bincount(rows, pulls) for rows in (ratings.users, ratings.items)]
    return 2 * largest(*totals) * max(largest(*case.factors[:2]), 1)


def _parts(result: Array | float | Result) -> Result:
    return result if isinstance(result, tuple) else (np.asarray(result, float),)
