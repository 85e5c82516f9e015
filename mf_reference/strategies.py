"""Hypothesis strategies for matrix factorization problems.

Hypothesis draws the shape, the layout and the conventions, and a seed from which the entries
follow. So entries differ from one another, which is what shows an index fault, and a failing
problem shrinks toward one small matrix of round numbers under the default conventions.
"""

from collections.abc import Callable, Collection
from inspect import signature
from typing import Any, NamedTuple

import numpy as np
from hypothesis import strategies as st

from .arguments import as_dtype
from .data.ratings import Ratings
from .formulas import gradients, sgd_epoch
from .objective import PENALTIES, SCALES, SGD_PENALTIES, UPDATES, Factors
from .validation import Array, choice, count

__all__ = ["LAYOUTS", "Problem", "problems"]

LAYOUTS = ("masked", "nan", "ratings")
_KEYWORDS = ("weights", "mean", "l2", "scale", "penalty", "update", "order", "batch_size")


class Problem(NamedTuple):
    """The arguments of one call: `oracle(R, factors, **keywords)`."""

    R: Any
    factors: Factors
    keywords: dict[str, Any]


def problems(
    oracle: Callable[..., Any] = gradients,
    *,
    layouts: Collection[str] = LAYOUTS,
    keywords: Collection[str] | None = None,
    biases: bool | None = None,
    dtype: Any = None,
    min_size: int = 0,
    max_size: int = 7,
    max_rank: int = 5,
) -> st.SearchStrategy[Problem]:
    """Valid arguments for `oracle`, with empty rows, observed zeros and negative ratings.

    - `layouts`: the forms of R. "masked" is a dense R with `mask=` and junk, NaN and inf included,
      under the mask. "nan" is a dense R with NaN in its missing cells. "ratings" is a `Ratings`
      in no particular order, with repeated pairs.
    - `keywords`: which of the oracle's keywords to vary; by default all. `lr` is always drawn, and
      is small enough that an epoch does not diverge.
    - `biases`: whether the factors have biases; by default either.
    - `dtype`: float64 or float32. Every number is exactly a number of that dtype.
    - `min_size`, `max_size`, `max_rank`: bounds on the numbers of users, items and factors.

    >>> from hypothesis import given
    >>> import mf_reference as mf
    >>> @given(problems(mf.loss, layouts=["nan"], keywords=["l2"], biases=False))
    ... def test_the_loss_is_not_negative(problem):
    ...     R, (P, Q), keywords = problem
    ...     assert mf.loss(R, (P, Q), **keywords) >= 0
    >>> test_the_loss_is_not_negative()
    """
    takes = signature(oracle).parameters if callable(oracle) else {}
    if "R" not in takes or "factors" not in takes:
        raise ValueError("oracle must be a function of R and factors, such as mf.gradients.")
    if isinstance(layouts, str) or isinstance(keywords, str) or not layouts:
        raise ValueError("layouts and keywords are lists of names, such as layouts=['masked'].")
    offered = [name for name in _KEYWORDS if name in takes]
    varied = offered if keywords is None else [choice("keyword", k, offered) for k in keywords]
    least = count("min_size", min_size, 0)
    sizes = _sizes(least, count("max_size", max_size, least))
    return _problems(
        st.tuples(sizes, sizes, _sizes(min(least, 1), count("max_rank", max_rank, min(least, 1)))),
        st.sampled_from([choice("layout", layout, LAYOUTS) for layout in layouts]),
        st.booleans() if biases is None else st.just(biases),
        varied + ["lr"] * ("lr" in takes),
        SGD_PENALTIES if oracle is sgd_epoch else PENALTIES,
        as_dtype(dtype),
    )


def _sizes(least: int, most: int) -> st.SearchStrategy[int]:
    """0 is drawn rarely, since a problem with nothing in it shows few faults."""
    return st.sampled_from([*range(max(least, 1), most + 1)] * 3 + [0] * (least == 0))


@st.composite
def _problems(
    draw: st.DrawFn,
    shapes: st.SearchStrategy[tuple[int, int, int]],
    layouts: st.SearchStrategy[str],
    biases: st.SearchStrategy[bool],
    varied: list[str],
    penalties: tuple[str, ...],
    dtype: np.dtype[Any],
) -> Problem:
    def pick(*options: Any) -> Any:
        return draw(st.sampled_from(options))

    def uniform(low: float, high: float, *shape: int) -> Array:
        values = rng.uniform(low, high, shape)
        return (np.round(values * 8) / 8 if round_numbers else values).astype(dtype)

    def some_zero(values: Array) -> Array:
        return np.where(rng.random(values.shape) < 0.15, 0, values)

    (m, n, k), layout, round_numbers = draw(shapes), draw(layouts), pick(True, False, False)
    rng = np.random.default_rng(draw(st.integers(0, 2**32 - 1)))
    factors = uniform(-1, 1, m, k), uniform(-1, 1, n, k), uniform(-1, 1, m), uniform(-1, 1, n)
    M = rng.random((m, n)) < pick(1.0, 0.8, 0.8, 0.6, 0.6, 0.4, 0.4, 0.2, 0.0)
    size = int(M.sum())
    if layout == "ratings" and size:
        size += pick(0, 1, size // 2)  # the repeats
    shape = (size,) if layout == "ratings" else M.shape
    keywords: dict[str, Any] = {}
    R: Any = some_zero(uniform(-2, 5, *shape))
    if "weights" in varied and draw(st.booleans()):
        keywords["weights"] = some_zero(uniform(0.25, 2, *shape))
    if layout == "ratings":
        users, items = np.divmod(rng.permutation(np.resize(np.flatnonzero(M), size)), max(n, 1))
        R = Ratings(users, items, R, (m, n))
    elif layout == "nan":
        R[~M] = np.nan
    else:
        R[~M], keywords["mask"] = pick(0, 99, np.nan, np.inf), M.astype(pick(dtype, bool, int))

    options: dict[str, Any] = {
        "mean": (0.0, 3.5, -0.75),
        "l2": (0.0, 0.125, 0.75, 0.3),
        "scale": SCALES,
        "penalty": penalties,
        "update": UPDATES,
        "batch_size": (1, 1, 1, 2, 3, 8, size + 1),
        "lr": (2**-4, 0.03, 2**-10),
    }
    keywords |= {name: pick(*options[name]) for name in varied if name in options}
    if "lr" in keywords:  # a row's curvature grows with its length and with its visits in a batch
        keywords["lr"] /= 2 ** (k // 2 + min(keywords.get("batch_size", 1), size) // 4).bit_length()
    for name in {"l2", "lr"} & keywords.keys():
        keywords[name] = float(dtype.type(keywords[name]))
    if "order" in varied and (kind := pick(None, "shuffled", "with repeats")):
        order = rng.permutation(size)
        keywords["order"] = order if kind == "shuffled" else rng.choice(order, size)
    return Problem(R, factors if draw(biases) else factors[:2], keywords)
