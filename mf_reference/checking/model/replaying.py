"""Replaying a case on the model, where chance and rounding leave some of the result open."""

from collections.abc import Callable, Iterator
from functools import cache
from itertools import combinations, permutations, product
from typing import NamedTuple

import numpy as np

from ...aliases import Array
from ..case import Case, Result, flat, largest
from ..tolerance.precision import Precision
from .cells import RANDOM_ORDERS
from .descent import batch_size_of, passes
from .method import Method
from .schedules import changes_within_epochs, likeliest_rates
from .simulation import Chance, Jitter, Order, Simulation
from .stepper import is_adaptive, is_lazy

Model = Callable[[Simulation], Result]
"""One of the functions in `outputs`."""

_MOST_CHANCES = 36
_MOST_TIED = 6
_MOST_TRIED = 260  # observations, of which each in turn is taken for the last
_MOST_UNMERGED = 300  # observations. Each gets a whole gradient, so the work is quadratic.
_MOST_RATES = 3  # epochs with a rate of their own. More cannot be told apart.
_MOST_TWINS = 8
_NEAR = 100  # times the allowance: a miss by less may be down to twins whose errors cancelled


class _Twins(NamedTuple):
    """How many runs with noise there are at least, and the factor on their spread."""

    least: int
    margin: float
    floor: float
    """The roundoffs that any entry is allowed, however little the twins stray."""


# By the dtype's bits. Where there are bits to spare, a wide margin does the work of more runs.
_TWINS = {
    53: _Twins(1, 100, 100),
    24: _Twins(2, 2.5, 4),
    11: _Twins(3, 0.6, 3),
    8: _Twins(3, 0.6, 3),
}


def replay(
    model: Model, case: Case, method: Method, chance: Chance, noise: Jitter | None = None
) -> Result | None:
    """The model's result, or None if such code cannot run on this case."""
    try:
        with np.errstate(all="ignore"):
            return model(Simulation(case, method, chance, noise))
    except (IndexError, ValueError, ZeroDivisionError, OverflowError):
        return None


def chances(model: Model, case: Case, method: Method, actual: Result | None) -> list[Chance]:
    """The chances that could have given `actual`. There are none if there would be too many."""
    if method.unmerged and case.sizes.N > _MOST_UNMERGED:
        return []
    fewest = case.epochs
    if method.early_stop:
        fewest = 0 if case.is_resumed else 1
    found = [
        Chance(orders, epochs)
        for epochs in range(case.epochs, fewest - 1, -1)
        for orders in _orders(model, case._replace(epochs=epochs), method, actual)
    ]
    complete = found and found[0].epochs == case.epochs
    if not complete or len(found) > _MOST_CHANCES:
        return []
    if method.schedule == "any" and case.epochs > _MOST_RATES:
        return []
    if method.schedule == "any" and actual and case.epochs > 1:
        return [_with_rates(model, case, method, chance, actual) for chance in found]
    return found


def _with_rates(model: Model, case: Case, method: Method, chance: Chance, actual: Result) -> Chance:
    """The chance with the later epochs' rates that bring it nearest to `actual`."""

    def errors(rates: Array) -> Array:
        result = replay(model, case, method, chance._replace(rates=tuple(rates.tolist())))
        return (flat(result) if result else np.nan) - flat(actual)

    rates = likeliest_rates(errors, case.epochs - 1, 2.0**-52 * largest(*actual))
    return chance._replace(rates=tuple(rates.tolist()))


def distance(result: Result | None, actual: Result) -> float:
    """How far apart two results are. It is infinite unless both are finite."""
    gap = np.inf if result is None else largest(flat(result) - flat(actual))
    return gap if gap < np.inf else np.inf


def allowance(
    model: Model,
    case: Case,
    method: Method,
    chance: Chance,
    clean: Result,
    precision: Precision,
    actual: Result | None,
) -> Result:
    """How far rounding can move each entry of `clean`, judged by running the model with noise.

    Among many entries there is always one at which the errors of a few twins cancel. So more
    twins run if `actual` narrowly misses, or is not known.
    """
    rng, far = np.random.default_rng(0), [np.zeros(part.shape) for part in clean]
    least, margin, floor = _TWINS[precision.bits]
    for count in range(1, _MOST_TWINS + 1):
        twin = replay(model, case, method, chance, Jitter(precision, rng))
        if twin is None:
            return tuple(np.full(part.shape, np.inf) for part in clean)
        far = [np.maximum(x, np.abs(a - b)) for x, a, b in zip(far, twin, clean, strict=True)]
        room = tuple(
            margin * _shared_out(spread) + floor * precision.u * np.abs(part) + precision.tiny
            for spread, part in zip(far, clean, strict=True)
        )
        if count >= least and actual is not None:
            worst = largest((flat(actual) - flat(clean)) / flat(room))
            if not 1 < worst < _NEAR:
                break
    return room


def _shared_out(spread: Array) -> Array:
    """A few twins may all miss an entry by luck, so it also gets some of its neighbours' spread."""
    if spread.size == 0:
        return spread
    in_row = spread.mean(axis=1, keepdims=True) if spread.ndim == 2 else spread
    return spread + in_row + spread.mean() / 2


def _orders(
    model: Model, case: Case, method: Method, actual: Result | None
) -> Iterator[tuple[Order, ...]]:
    """For each outcome that a shuffle could have, an order for each pass that gives it."""
    m, n, _, N = case.sizes
    N = m * n if method.mask else N
    size, count = batch_size_of(case, method) or N, len(passes(case, method))
    if method.landing or ((method.tail or method.unmerged) and N <= 4):
        size = 1  # since the order within a batch counts
    if method.order == "one drawn":  # code that draws a cell does nothing if that is missing
        draws: list[Order] = [(place,) for place in range(N)] + ([()] if case.has_gaps else [])
        if len(draws) ** count <= _MOST_CHANCES:
            yield from product(draws, repeat=count)
    elif method.order not in RANDOM_ORDERS or N <= 1:
        yield ()
    elif method.order == "sampled":
        if N ** (N * count) <= _MOST_CHANCES:
            yield from product(product(range(N), repeat=N), repeat=count)
    elif size >= N or not (tied := _tied(case, method, size, N)):
        yield ()
    elif len(tied) <= _MOST_TIED:
        free = [place for place in range(N) if place not in tied]
        if len(shuffles := _shuffles(len(tied), size)) ** count <= _MOST_CHANCES:
            orders = [(*(tied[place] for place in shuffle), *free) for shuffle in shuffles]
            yield from product(orders, repeat=count)
    elif count == 1 and N - size <= 2 and not method.mask:
        yield from ((order,) for order in _with_last_batch(model, case, method, size, actual))


@cache
def _shuffles(count: int, size: int) -> list[Order]:
    """An order for each way to fill batches of that size with that many observations."""

    def batches(order: Order) -> tuple[frozenset[int], ...]:
        return tuple(frozenset(order[start : start + size]) for start in range(0, count, size))

    return list({batches(order): order for order in permutations(range(count))}.values())


def _tied(case: Case, method: Method, size: int, N: int) -> list[int]:
    """The observations whose place in the order matters. Mostly, it is those that share a row."""
    users, items = case.ratings.users, case.ratings.items
    share_a_row = (np.bincount(users)[users] > 1) | (np.bincount(items)[items] > 1)
    if method.mask or (share_a_row.any() and (size > 1 or method.pairs or method.zeros)):
        return list(range(N))
    by_size = method.scale in ("mean", "half_mean") or method.data_per or method.l2_per
    ties = (
        not is_lazy(method) or method.clock == "step" or method.optimizer == "sparse_adam",
        str(method.mean).startswith(("learnt", "running")),
        method.loss != "squares" and size > 1,
        changes_within_epochs(method),
        N % size and (by_size or method.drop_last),
        method.clip == "norm" or method.tail or method.timing or method.reset,
        any(method.carried) or any(method.shared) or callable(method.penalty),
    )
    return list(range(N)) if any(ties) else np.flatnonzero(share_a_row).tolist()


def _with_last_batch(
    model: Model, case: Case, method: Method, size: int, actual: Result | None
) -> Iterator[Order]:
    """The likeliest orders of a full batch and a short one, if each observation has its own row.

    The observations of the short batch are those whose rows are furthest from where they would be
    had they been in the first.
    """
    N, misses = case.sizes.N, _misses_in_own_rows(model, case, method, size, actual)
    if misses is None:
        return

    def ending_in(last: tuple[int, ...]) -> Order:
        return (*(place for place in range(N) if place not in last), *last)

    # A row's first step by Adagrad or RMSprop is the same in either batch. Then the others tell.
    is_blind = is_adaptive(method) and misses.max() < 1e-3 * (method.lr or case.lr)
    if actual and is_blind and N == size + 1 <= _MOST_TRIED:
        results = (replay(model, case, method, Chance((ending_in((t,)),))) for t in range(N))
        suspects = np.argsort([distance(result, actual) for result in results], kind="stable")
    else:
        suspects = np.argsort(-misses, kind="stable")
    yield from map(ending_in, combinations(suspects[: N - size + 1].tolist(), N - size))


def _misses_in_own_rows(
    model: Model, case: Case, method: Method, size: int, actual: Result | None
) -> Array | None:
    """How far each observation's own row is from where the first batch would have put it."""
    ratings, N = case.ratings, case.sizes.N
    sides = [(part, rows) for part, rows in enumerate((ratings.users, ratings.items))]
    own = [(part, rows) for part, rows in sides if len(np.unique(rows)) == N]
    if not own:
        return None
    (part, rows), misses = own[-1], np.full(N, np.inf)
    for order in np.arange(N), np.arange(N)[::-1]:
        result = actual and replay(model, case, method, Chance((tuple(order),)))
        if actual and result:
            gaps = [result[x] - actual[x] for x in range(part, len(actual), 2)]  # and its biases
            first, off = order[:size], np.abs(np.column_stack(gaps)).max(axis=1)[rows]
            misses[first] = np.fmin(misses[first], off[first])
    return misses
