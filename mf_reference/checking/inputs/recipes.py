"""Which inputs a check has.

They start with a ladder: each rung adds one feature to those below it, so that mistakes show one
or two at a time. Then come lengths on both sides of common block sizes, and then large inputs.
"""

from collections.abc import Iterable, Iterator
from itertools import product
from math import isqrt
from typing import NamedTuple

from ..model.cells import RANDOM_ORDERS
from ..model.schedules import changes_within_epochs
from ..model.stepper import is_adaptive
from ..task import Task
from .limits import FEWEST

LENGTHS = (7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65, 127, 128, 129, 257, 259)
LARGEST_BATCH = 2**16  # a larger one is checked as a single batch
PLAIN_RUNGS = ("one rating", "a penalty", "several ratings", "several epochs")
OFF_THEIR_MEAN = (3.0, 5.0, 5.0)  # so that no error is near 0, where a sign could go either way
_PAST_16_BITS = 65_600
_MIXED = (-1.0, 1.0, 0.0, -0.5)


class Recipe(NamedTuple):
    """How to draw a case of m users, n items and rank k. Without N, every cell is observed."""

    name: str
    m: int
    n: int
    k: int
    N: int | None = None
    penalised: bool = True
    weighted: bool = True
    epochs: int = 1
    batch_size: int | None = None
    """For code that takes one. By default it is drawn."""
    shuffled: bool = True
    scale: float = 1.0
    values: tuple[float, ...] = ()
    """The ratings in turn. By default 3, 4 and 5 in a random order."""
    odd: tuple[float, ...] = ()
    """The first ratings are multiplied by these."""
    features: tuple[str, ...] = ()
    """What else is unusual about it, as `drawing` reads them."""
    padding: int = 0
    """How many of its last users and items have one rating each, only to make up the number."""

    @property
    def size(self) -> int:
        """The number of observations."""
        return self.m * self.n if self.N is None else self.N


EMPTY = Recipe("no observations", 2, 3, 2, 0)


def ladder(task: Task) -> list[Recipe]:
    """Small inputs, plainest first."""
    rungs = [*_first_rungs(task), *_odd_ratings(task), *_odd_shapes(task), *_odd_numbers(task)]
    if is_adaptive(task.method) and task.runs_epochs:
        rungs = _beyond_signs(task, rungs)
    if (
        task.draws_start and task.oracle.steps and task.runs_epochs
    ):  # to show a late fall of the rate
        rungs += _twins(Recipe("a long run", 1, 1, 2, penalised=False, epochs=12))
    return suited(task, rungs)


def lengths(task: Task, every: int = 1) -> list[Recipe]:
    """Inputs that are long in one direction, or `every` so many, and some that fill a batch."""
    found = []
    for turn, (size, k) in enumerate(zip(LENGTHS[::every], LENGTHS[::-every], strict=True)):
        m, n = (size, 3 + size // 64) if turn % 2 == 0 else (3 + size // 64, size)
        found.append(_sized(m, n, k, size))
    batch = task.method.batch_size
    if isinstance(batch, int) and 4 < batch <= LARGEST_BATCH:
        side = 2 * isqrt(batch)
        found = two_batches(batch) + found  # first, since a shuffle can be told on these
        found.append(_sized(side, side + 1, 3, 2 * batch + 3)._replace(name="three batches"))
    return suited(task, found)


def large(task: Task) -> list[Recipe]:
    """Inputs that are large in several ways together, the most telling first."""
    found = [_sized(20, 19, 10, 250), _sized(70, 67, 35, 400)]
    if "batch_size" in task.takes and task.method.batch_size is None:
        found.append(_sized(60, 50, 3, 1200)._replace(batch_size=1100))
    if "rated" not in task.limits:  # one long side at a time, since the code may build a matrix
        found += [_sized(_PAST_16_BITS, 2, 1, 40), _sized(2, _PAST_16_BITS, 1, 40)]
    found += [_sized(2, 1100, 3, 2100), _sized(1100, 2, 3, 2100)]
    found += [_sized(300, 270, 70, 1500), _sized(135, 140, 130, 4300)]
    found += [_sized(1030, 1027, 5, 3000), _sized(260, 270, 2, 66_000)]
    if task.rounding.bits < 16:  # longer sums stall in the half types, however right the code
        longest = 260 if task.oracle.returns == "number" else 2000
        found = [recipe for recipe in found if recipe.size <= longest]
    return suited(task, found)


def two_batches(size: int) -> list[Recipe]:
    """A full batch and one observation more, which all share a user, or an item."""
    wide = Recipe("a second batch", 1, size + 1, 2, values=OFF_THEIR_MEAN)
    return [wide, wide._replace(m=size + 1, n=1)]


def suited(task: Task, recipes: Iterable[Recipe]) -> list[Recipe]:
    """The recipes, changed where the task's limits or a random order rule them out."""
    return [_within_limits(task, _decidable(task, recipe)) for recipe in recipes]


def _sized(m: int, n: int, k: int, N: int) -> Recipe:
    return Recipe("", m, n, k, N, odd=_MIXED, features=("fractions",))


def _twins(recipe: Recipe) -> list[Recipe]:
    """Two cases that differ in every number, so that no fit to one of them passes by luck."""
    return [recipe._replace(values=(3, 5, 4)), recipe._replace(values=(5, 4, 3), k=recipe.k + 1)]


def _beyond_signs(task: Task, rungs: list[Recipe]) -> list[Recipe]:
    """The ladder for an optimizer whose first step shows only the gradient's sign.

    Its second step shows the proportions of the terms. Their size shows only against ε, so tiny
    gradients come before the first penalty on one rating, and before that on several.
    """
    size = task.method.batch_size
    is_one_step = size == "all" or not task.oracle.batches or (isinstance(size, int) and size > 5)
    longest = 3 if task.method.order in RANDOM_ORDERS and not is_one_step else 20
    tiny = [rung for rung in rungs if "tiny" in rung.features]
    # A trainer's tiny gradients need ratings of these kinds, which it may not take.
    alone = Recipe("", 1, 1, 2, penalised=False, epochs=2)
    early = [
        alone._replace(name="fractional ratings", features=("fractions",)),
        alone._replace(name="a negative rating", odd=(-1,)),
        *tiny,
    ]
    found = []
    for rung in (rung for rung in rungs if rung not in tiny):
        while rung.penalised and early and (early[0].size == 1 or rung.size > 1):
            found.append(early.pop(0))
        is_lengthened = rung.name != "one rating" and rung.size <= longest
        found.append(rung._replace(epochs=max(rung.epochs, 2)) if is_lengthened else rung)
    return list(dict.fromkeys(found))


def _first_rungs(task: Task) -> Iterator[Recipe]:
    yield from _twins(Recipe("one rating", 1, 1, 2, penalised=False, weighted=False))
    if task.runs_epochs:
        yield from _twins(Recipe("several epochs", 1, 1, 2, penalised=False, epochs=2))
    if task.oracle.has_loss:
        yield from _twins(Recipe("a penalty", 1, 1, 2, weighted=False))
    if task.weighted:
        yield from _twins(Recipe("a weight", 1, 1, 2))
    if task.runs_epochs:
        yield from _twins(Recipe("several epochs", 1, 1, 2, epochs=3))
    for penalised in (False, True):
        several = Recipe("several ratings", 1, 2, 2, penalised=penalised, shuffled=False)
        yield from [several, several._replace(m=2, n=1)]
        if task.runs_epochs:
            yield from _twins(several._replace(epochs=2))
        yield from [several._replace(n=3), several._replace(m=2, k=3)]
    yield Recipe("an unsorted list" if task.listed else "several ratings", 2, 2, 2)
    if isinstance(size := task.method.batch_size, int) and 1 < size <= 4:
        yield from two_batches(size)
    if task.runs_epochs:
        yield Recipe("several epochs", 2, 1, 2, epochs=3)
    yield Recipe("a missing cell", 2, 2, 3, 3, penalised=False, features=("no junk",))
    yield Recipe("a missing cell", 2, 2, 3, 3)
    if task.runs_epochs:
        yield Recipe("several epochs", 2, 2, 2, 2, epochs=5)


def _odd_ratings(task: Task) -> Iterator[Recipe]:
    if not task.oracle.reads_ratings:
        return
    yield Recipe("fractional ratings", 1, 2, 2, features=("fractions",))
    yield Recipe("a rating below its prediction", 1, 3, 3, features=("too high",))
    yield Recipe("a rating of 0", 1, 2, 2, odd=(0,), penalised=False)
    yield Recipe("a rating of 0", 2, 1, 3, odd=(0,))
    yield Recipe("a negative rating", 1, 2, 3, odd=(-1,))
    if task.method.mean != 0:
        yield Recipe("a rating equal to the mean", 1, 3, 2, features=("at the mean",))
    if not task.draws_start:
        yield Recipe("only ratings of 0", 2, 2, 1, odd=(0,) * 4, penalised=False)


def _odd_shapes(task: Task) -> Iterator[Recipe]:
    yield Recipe("a user and an item without ratings", 3, 3, 2, 3, features=("unrated rows",))
    yield Recipe("a repeated pair", 2, 2, 3, 4, features=("a repeat",))
    yield Recipe("more items than users", 2, 3, 4, 4 if task.method.order in RANDOM_ORDERS else 6)
    yield Recipe("rank 1", 3, 2, 1, 4)
    yield Recipe("sizes of 1", 1, 1, 1)
    yield Recipe("equal sizes", 3, 3, 3, 3)
    if task.oracle.solves and task.method.l2 == 0:  # few other inputs have a unique answer
        for k, N, epochs in product((1, 2, 3), (72, 66), (1, 2) if task.runs_epochs else (1,)):
            yield Recipe("more ratings than factors", 9, 8, k, N, epochs=epochs)
    if task.oracle.solves:
        yield Recipe("more factors than steps of a solver", 3, 4, 7)


def _odd_numbers(task: Task) -> Iterator[Recipe]:
    method, mixed = task.method, Recipe("", 3, 2, 3, 4, odd=_MIXED, features=("fractions",))
    if method.mean is None:
        yield Recipe("a negative mean", 2, 2, 2, features=("negative mean",))
        yield Recipe("a mean of 0", 1, 2, 2, features=("no mean",))
    if task.weighted:
        yield Recipe("a weight of 0", 2, 2, 2, features=("zero weight",))
        yield Recipe("a large weight", 2, 2, 2, features=("large weight",))
    if not task.draws_start:
        yield Recipe("factors of 0", 2, 2, 2, features=("zero factors",))
        yield mixed._replace(name="small ratings", scale=1e-3)
    if method.lr in (None, 0.0):
        widest = 4 if task.rounding.largest < 1e5 or task.draws_start else 1e3
        yield mixed._replace(name="large ratings", scale=widest)
    # A fixed number would leave its term below rounding, unless the others are scaled to meet it.
    for scale in filter(None, (method.l2, method.lr and 0.2 / method.lr)):
        if not task.draws_start:
            for sized in (Recipe("", 1, 1, 2), mixed):
                yield sized._replace(name="ratings scaled to a fixed lr or l2", scale=scale)
    if task.oracle.steps and (task.runs_epochs or method.optimizer != "plain"):  # to show any ε
        tiny = Recipe("tiny gradients", 1, 1, 2, penalised=False, features=("tiny",))
        yield from [*_twins(tiny), tiny._replace(n=3)]  # at N = 2, Σe²/N would be ½Σe²


def _decidable(task: Task, recipe: Recipe) -> Recipe:
    """For code that shuffles, a larger input becomes one whose observations share no row."""
    size, N = task.method.batch_size, recipe.size
    if task.method.order not in RANDOM_ORDERS or recipe.name or size == "all":
        return recipe
    size = size if isinstance(size, int) else 1
    if size >= N:
        return recipe
    method = task.method
    if method.optimizer != "plain" or method.penalty == "batch" or changes_within_epochs(method):
        N = max(size, 2)  # a step depends on how many came before, so every order is different
    else:
        N = min(N, max(recipe.m, recipe.n), 300) // size * size or size
    return recipe._replace(m=max(recipe.m, N), n=max(recipe.n, N), N=N, features=("apart",))


def _within_limits(task: Task, recipe: Recipe) -> Recipe:
    limits, (m, n, k), N = task.limits, (recipe.m, recipe.n, recipe.k), recipe.size
    if padding := max(max(FEWEST.get(name, 0) for name in ("", *limits)) - N, 0):
        m, n, N = m + padding, n + padding, N + padding
    if "several" in limits and min(m, n) == 1:
        m, n = (2, 2) if max(m, n) == 1 else (max(m, 2), n + 1) if m == 1 else (m + 1, 2)
        N = max(m, n)
    size = task.method.batch_size
    if task.method.drop_last and isinstance(size, int) and size > N:  # less would not be looked at
        n, N = n + size - N, size
    if "rank above 1" in limits:
        k = max(k, 2)
    if "low rank" in limits:
        k = min(k, m, n)
    if "rated" in limits and not recipe.name:
        m, n = min(m, N), min(n, N)
    if "complete" in limits and not recipe.name:
        m, n = (m, min(n, -(-4 * N // m))) if m <= n else (min(m, -(-4 * N // n)), n)
    if "complete" in limits and (not recipe.name or recipe.N is None):
        N = m * n
    penalised = recipe.penalised or "penalised" in limits
    return recipe._replace(m=m, n=n, k=k, N=N, penalised=penalised, padding=padding)
