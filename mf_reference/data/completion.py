"""Matrix completion problems with a known answer."""

import numpy as np

from ..aliases import Array, Seed
from ..machine import require, require_memory
from ..validation import count, number
from .ratings import MAX_ROWS, Ratings, adopt

_OVERSAMPLING = 3.0
_CHUNK = 2**16


def make_completion(
    m: int,
    n: int,
    rank: int,
    *,
    condition: float = 1.0,
    oversampling: float | None = None,
    density: float | None = None,
    noise: float = 0.0,
    rng: Seed = 0,
) -> tuple[Ratings, tuple[Array, Array]]:
    """Some cells of a random matrix X = UΣVᵀ, and the answer: its factors UΣ^½ and VΣ^½.

    U and V are random with orthonormal columns. The singular values are evenly spaced from σ₁ down
    to σ₁ / `condition`, and scaled so that the cells' root mean square is 1. The observed cells are
    distinct, drawn uniformly and listed in random order. Where that leaves a row or a column with
    fewer than `rank` of them, which no rule could recover, cells move to it from the fuller ones.
    At rank 1, cells also move until they link all rows and columns, which is just what it takes to
    determine X. Both need enough cells, as an oversampling of 1 or more gives.

    Parameters
    ----------
    m, n
        The numbers of rows and of columns.
    rank
        The rank of X.
    condition
        The largest singular value over the smallest. A matrix of rank 1 has only one.
    oversampling
        The number of observations for each of X's rank·(m + n − rank) degrees of freedom. The
        default is 3, or every cell if there are not that many.
    density
        The observed share of the cells, in place of `oversampling`.
    noise
        The standard deviation of the Gaussian error on each observation, so 0.1 is 10% noise.
    rng
        A seed or a Generator. For one seed, X is the same however it is observed.

    Examples
    --------
    >>> ratings, (P, Q) = make_completion(60, 40, 2, condition=10, oversampling=3)
    >>> ratings
    <Ratings: 60 users × 40 items, 588 observations>
    >>> singular = np.linalg.svd(P @ Q.T, compute_uv=False)
    >>> round(float(singular[0] / singular[1]), 9)
    10.0
    """
    m, n, rank = count("m", m), count("n", n), count("rank", rank)
    condition, noise = float(number("condition", condition)), float(number("noise", noise))
    if rank > min(m, n):
        raise ValueError(f"rank is {rank}, but a {m}×{n} matrix has at most rank {min(m, n)}.")
    if condition < 1:
        raise ValueError(f"condition is {condition:g}, but a condition number is 1 or more.")
    if m + n > MAX_ROWS:
        raise ValueError(f"m + n is {m + n:,}, but the limit is {MAX_ROWS:,}.")
    size = _observations(m, n, rank, oversampling, density)
    what = f"{size:,} observations of a {m:,}×{n:,} matrix of rank {rank}"
    require_memory(64 * size + 32 * rank * (m + n), what, "Ask for fewer.")

    rng = np.random.default_rng(rng)
    singular = np.linspace(1, 1 / condition, rank)
    singular *= (m * n) ** 0.5 / np.linalg.norm(singular)
    P = np.linalg.qr(rng.standard_normal((m, rank))).Q * singular**0.5
    Q = np.linalg.qr(rng.standard_normal((n, rank))).Q * singular**0.5

    users, items = np.divmod(_distinct_cells(m * n, size, rng), n)
    _fill_thin_rows(users, items, (m, n), rank, rng)
    _fill_thin_rows(items, users, (n, m), rank, rng)
    if rank == 1 and size >= m + n - 1:
        _connect(users, items, (m, n), rng)
    values = noise * rng.standard_normal(size)
    for start in range(0, size, _CHUNK):
        part = slice(start, start + _CHUNK)
        values[part] += np.einsum("nk,nk->n", P[users[part]], Q[items[part]])
    return adopt(users.astype(np.int32), items.astype(np.int32), values, (m, n)), (P, Q)


def _observations(m: int, n: int, rank: int, oversampling: object, density: object) -> int:
    """How many cells to observe."""
    freedom, cells = rank * (m + n - rank), m * n
    if oversampling is None and density is None:
        return min(round(_OVERSAMPLING * freedom), cells)
    if oversampling is not None and density is not None:
        raise ValueError("oversampling and density both set the number of cells. Pass only one.")
    if density is None:
        name, value, whole = "oversampling", float(number("oversampling", oversampling)), freedom
    else:
        name, value, whole = "density", float(number("density", density)), cells
    size = round(value * whole)
    if not 1 <= size <= cells:
        raise ValueError(
            f"{name} is {value:g}, which asks for {size:,} of the {cells:,} cells. "
            f"It must lie between {1 / whole:.3g} and {cells / whole:.3g}."
        )
    return size


def _distinct_cells(cells: int, size: int, rng: np.random.Generator) -> Array:
    """`size` different numbers below `cells`, in random order."""
    if cells <= max(4 * size, 2**24):  # then it does no harm if NumPy lists them all
        return rng.choice(cells, size, replace=False)
    drawn = np.empty(0, np.int64)
    while len(drawn) < size:
        drawn = np.union1d(drawn, rng.integers(cells, size=size - len(drawn)))
    return rng.permutation(drawn)


def _fill_thin_rows(
    rows: Array, columns: Array, shape: tuple[int, int], least: int, rng: np.random.Generator
) -> None:
    """Move cells within their columns until each row has `least`, if there are enough for that."""
    m, n = shape
    if len(rows) < least * m:
        return
    for _ in range(1000):  # a few rounds do it, unless hardly any cell can be spared
        lacking = np.maximum(least - np.bincount(rows, minlength=m), 0)
        if not lacking.any():
            return
        by_row = np.argsort(rows, kind="stable")
        place_in_row = np.arange(len(rows)) - np.searchsorted(rows[by_row], rows[by_row])
        targets = np.repeat(np.arange(m), lacking)
        movers = rng.choice(by_row[place_in_row >= least], len(targets), replace=False)
        wanted, first = np.unique(targets * n + columns[movers], return_index=True)
        thin = lacking[rows] > 0
        free = first[~np.isin(wanted, rows[thin] * n + columns[thin])]
        rows[movers[free]] = targets[free]


def _connect(users: Array, items: Array, shape: tuple[int, int], rng: np.random.Generator) -> None:
    """Move cells until they link all rows and columns, each of which must have a cell already.

    The rows and the columns are the nodes of a graph, and the cells its edges. A part that no edge
    joins to the rest could scale its P by any c and its Q by 1/c, and fit its cells as well.
    """
    sparse = require("scipy.sparse", "A problem of rank 1")
    graphs = require("scipy.sparse.csgraph", "A problem of rank 1")
    m, n = shape
    numbers = np.arange(1, len(users) + 1)  # as weights, so that a forest tells which cells it has
    graph = sparse.csr_matrix((numbers, (users, m + items)), shape=(m + n, m + n))
    parts, part_of = graphs.connected_components(graph, directed=False)
    if parts == 1:
        return
    # A spanning forest holds each part together, so the cells outside it are free to move.
    spare = np.setdiff1d(numbers, graphs.minimum_spanning_tree(graph).data) - 1
    movers = rng.choice(spare, parts - 1, replace=False)
    largest = np.bincount(part_of).argmax()
    _, first_rows = np.unique(part_of[:m], return_index=True)
    users[movers] = np.delete(first_rows, largest)
    items[movers] = rng.choice(np.flatnonzero(part_of[m:] == largest), parts - 1)
