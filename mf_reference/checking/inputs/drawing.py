"""Random numbers in the pattern of a recipe.

They are chosen so that errors, penalties and steps are all of a similar size, and none hides
another. The ladder's ratings are whole and positive unless a rung is about those that are not.
"""

from collections.abc import Callable

import numpy as np

from ...aliases import Array
from ...calling.inputs import weight_of_missing
from ...data.ratings import Ratings, adopt
from ...objective import Factors, Objective
from ..case import Case
from ..model.simulation import Simulation
from ..model.stepper import is_adaptive, optimizer_of
from ..model.terms import errors_of
from ..task import Task
from ..tolerance.precision import PRECISIONS
from .recipes import Recipe


def draw(task: Task, recipe: Recipe, rng: np.random.Generator) -> Case:
    """A case that follows the recipe."""
    users, items = _cells(recipe, rng)
    if not (recipe.shuffled and task.listed):
        users, items = np.divmod(np.sort(users * recipe.n + items), recipe.n)
    if "tiny" in recipe.features and not task.draws_start:
        recipe = recipe._replace(scale=2.0**-14 if task.rounding.bits > 16 else 2.0**-5)
    values, weights = _values(task, recipe, rng), _weights(task, recipe, rng)
    cells = users.astype(np.int32), items.astype(np.int32)
    case = case_on(task, recipe, adopt(*cells, values, (recipe.m, recipe.n), weights), rng)
    if "at the mean" in recipe.features:
        given = "mean" in task.takes or not isinstance(task.method.mean, str)
        values = np.resize([case.mean if given else 4.0, 3.0, 5.0], len(users))
        case = case.with_values(values)
    return case


def case_on(task: Task, recipe: Recipe, ratings: Ratings, rng: np.random.Generator) -> Case:
    """Factors and settings to go with these ratings."""
    method, scale, N = task.method, recipe.scale, len(ratings)
    batch_size = method.batch_size or recipe.batch_size or int(rng.integers(1, 6))
    batch_size = batch_size if isinstance(batch_size, int) and task.oracle.batches else max(N, 1)
    if method.drop_last and method.batch_size is None:  # a longer batch would never be filled
        batch_size = min(batch_size, max(N, 1))
    busiest = max(np.bincount(rows).max(initial=1) for rows in (ratings.users, ratings.items))
    heaviest = 1.0 if ratings.weights is None else ratings.weights.max(initial=0)
    gain = Objective(scale=method.scale).gain(min(batch_size, N)) * method.data_factor
    lr, l2, mean = rng.uniform((0.16, 0.6, 0.3), (0.28, 1.1, 0.7)) * (1 / scale, scale, scale)

    if method.scale in ("mean", "half_mean") and task.oracle.batches:  # a short batch pulls harder
        gain *= max(min(batch_size, N) / (4 * busiest), 1)
    lr /= gain * max(busiest / 1.5, 1) * max(heaviest / 1.6, 1) * max(method.lr_factor)
    lr /= max(recipe.epochs * method.passes / 2, 1) * min(optimizer_of(method).traits.boost, 2)
    if is_adaptive(method):
        lr = rng.uniform(0.03, 0.06) * scale**0.5
        if "tiny" in recipe.features and task.draws_start and task.runs_epochs:
            lr *= 16  # ε takes a small share off the step, which a large start would round away
    l2 *= gain * (recipe.penalised or task.oracle.solves)
    if task.oracle.solves and task.rounding.bits < 16:  # keep the systems well conditioned
        l2 *= 4 * busiest**0.5
    if method.penalty == "batch":
        l2 *= min(1, 2 * busiest * batch_size / max(N, 1))
    if "negative mean" in recipe.features or "no mean" in recipe.features:
        mean *= -2.0 * ("negative mean" in recipe.features)

    # A trainer's dtype is not known when it is first called, and it may store its settings in it.
    held = PRECISIONS["float32"] if task.draws_start and task.rounding.bits > 24 else task.rounding
    lr, l2, mean, fill = held.round(np.array([lr, l2, mean, _fill(task, recipe, N)])).tolist()
    return Case(
        name=recipe.name,
        ratings=ratings,
        factors=_factors(task, recipe, rng),
        lr=lr if method.lr is None else method.lr,
        l2=l2 if method.l2 is None else method.l2,
        mean=mean if method.mean is None else 0.0 if isinstance(method.mean, str) else method.mean,
        batch_size=batch_size,
        epochs=recipe.epochs,
        listed=task.listed,
        fill=fill,
        missing_weight=weight_of_missing(task.takes),
    ).mapped(held.round)


def for_its_start(task: Task, recipe: Recipe, case: Case) -> Case:
    """The case, changed to suit the start that a trainer has drawn for it."""
    longest = max(float(np.square(part).sum(axis=1).max()) for part in case.factors[:2])
    if task.method.lr is None and not is_adaptive(task.method):
        case = case._replace(lr=case.lr / 2 ** int(np.log2(max(longest / 1.5, 1)) + 0.5))
    if "tiny" in recipe.features:
        centred = task.method.mean in ("ratings", "users", "items")
        method = task.method._replace(mean=0.0) if centred else task.method
        run = Simulation(case, task.oracle.modelled(method._replace(order=None)))
        near = (case.ratings.values - errors_of(run, run.first).on_factors) * (1 + 2.0**-12)
        # Their mean is 0, so that the first error is tiny with a mean or without.
        near[1:] = -near[0] / max(len(near) - 1, 1)
        return case.with_values(PRECISIONS["float32"].round(near))
    return case


def with_all_numbers(task: Task, case: Case, change: Callable[[Array], Array]) -> Case:
    """The case with `change` applied to its arrays, and to each setting that is not fixed."""
    lr, l2, mean = change(np.array([case.lr, case.l2, case.mean])).tolist()
    return case.mapped(change)._replace(
        lr=lr if task.method.lr is None else case.lr,
        l2=l2 if task.method.l2 is None else case.l2,
        mean=mean if task.method.mean is None else case.mean,
    )


def _cells(recipe: Recipe, rng: np.random.Generator) -> tuple[Array, Array]:
    """Distinct cells in a random order. They cover as many rows as they can, and the last cell."""
    if recipe.padding:
        m, n, N = (size - recipe.padding for size in (recipe.m, recipe.n, recipe.size))
        users, items = _cells(recipe._replace(m=m, n=n, N=N, padding=0), rng)
        return np.append(users, np.arange(m, recipe.m)), np.append(items, np.arange(n, recipe.n))
    unrated = int("unrated rows" in recipe.features)
    m, n, N = recipe.m - unrated, recipe.n - unrated, recipe.size
    if "apart" in recipe.features:
        users, items = (size - 1 - rng.permutation(N) * (size // N) for size in (m, n))
        return users, items
    along = np.arange(min(N, max(m, n)))
    users, items = (size - 1 - along * max(size // max(N, 1), 1) % size for size in (m, n))
    cells = users * n + items
    if len(cells) < N:
        drawn = rng.choice(m * n, N, replace=False)
        cells = np.append(cells, drawn[~np.isin(drawn, cells)])[:N]
    cells = rng.permutation(cells)
    if "a repeat" in recipe.features:
        cells[-1] = cells[0]
    return cells // n + unrated, cells % n


def _values(task: Task, recipe: Recipe, rng: np.random.Generator) -> Array:
    limits, N = task.limits, recipe.size
    values = np.resize(recipe.values or rng.permutation([3, 4, 5]), N).astype(float)
    if "fractions" in recipe.features:
        values = rng.uniform(2.5, 4.5, N)
    if "too high" in recipe.features:  # a trainer's start is small, and cannot be enlarged
        values = np.full(N, 2.0**-12 if task.draws_start else 1.0)
    odd = np.array(recipe.odd[:N])
    if len(set(recipe.odd)) > 1:  # a mixture keeps whatever the limits allow
        if limits & {"positive", "nonzero", "from 1"}:
            odd[odd == 0] = 1
        odd = np.abs(odd) if limits & {"positive", "nonnegative", "from 1"} else odd
    values[: len(odd)] *= odd
    values *= recipe.scale
    return np.rint(values) if "whole" in limits and recipe.scale >= 1 else values


def _weights(task: Task, recipe: Recipe, rng: np.random.Generator) -> Array | None:
    if not task.weighted:
        return None
    N = recipe.size
    weights = 1 + recipe.weighted * rng.uniform(0.4, 0.6, N) * rng.choice([-1, 1], N)
    if "zero weight" in recipe.features:
        weights[0] = 0
    if "large weight" in recipe.features:
        weights[0] = 1000 if task.rounding.bits > 16 else 12
    return weights


def _factors(task: Task, recipe: Recipe, rng: np.random.Generator) -> Factors:
    m, k, scale = recipe.m, recipe.k, recipe.scale
    X = rng.uniform(-0.3, 0.3, (m + recipe.n, k + 1))
    X += np.copysign(0.5, X)
    if task.method.nonnegative or task.method.solver == "multiplicative":
        X = np.abs(X)
    biases, X = X[:, k] * scale / 2, X[:, :k] * (1.5 * scale / k) ** 0.5
    X[:, -1] *= max(k / 4, 1) ** 0.5  # so that even a long dot product misses its last term
    if "too high" in recipe.features:
        X = 1.6 * np.abs(X)
    if "zero factors" in recipe.features:
        X[0], X[-1, 0], biases[0] = 0, 0, 0
    return (X[:m], X[m:], biases[:m], biases[m:]) if task.biased else (X[:m], X[m:])


def _fill(task: Task, recipe: Recipe, N: int) -> float:
    """What R holds in its missing cells: junk of either sign if a mask says which they are."""
    if task.missing == 0 or ("M" in task.takes and "no junk" in recipe.features):
        return 0.0
    if "M" in task.takes and task.draws_start:  # such code often wants both R and M
        return 0.0
    return (3.0 if N % 2 else -2.5) * recipe.scale if "M" in task.takes else np.nan
