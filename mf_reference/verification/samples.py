"""The problems on which the engines are verified."""

from collections.abc import Iterator
from itertools import cycle, product
from typing import NamedTuple

import numpy as np

from ..aliases import Array
from ..checking.tolerance.rated import RatedRows
from ..data import example
from ..data.ratings import Ratings
from ..data.synthetic import make_ratings
from ..objective import PENALTIES, SCALES, SGD_PENALTIES, UPDATES, Factors
from ..optimizers import BUILT_IN

RANK = 8
MAX_RATINGS = 1_200_000
SMALLEST, LARGEST = 1e-30, 1e30  # within these, the square of a gradient fits in float64


class Sample(NamedTuple):
    """A problem, with settings of which each oracle takes those that it knows."""

    name: str
    ratings: Ratings
    factors: Factors
    lr: float
    """A rate that suits a single observation."""
    l2: float
    mean: float = 0.0
    scale: str = SCALES[0]
    update: str = UPDATES[0]
    penalty: str = PENALTIES[0]
    sgd_penalty: str = SGD_PENALTIES[0]
    optimizer: str = "adam"
    lazy: bool | None = None

    def first(self, count: int) -> "Sample":
        """With only its first ratings, and with factors and settings that suit those.

        A penalty that suits a heavy weight further down would drown them.
        """
        if count >= len(self.ratings):
            return self
        rank, biases = self.factors[0].shape[1], len(self.factors) == 4
        part = _suited(self.name, self.ratings[:count], rank, biases)
        return self._replace(
            ratings=part.ratings, factors=part.factors, lr=part.lr, l2=part.l2, mean=part.mean
        )


def sample_for(name: str, ratings: Ratings, rank: int = RANK, biases: bool = True) -> Sample:
    """A problem with these ratings, on which a wrong result shows."""
    _require_scale("ratings", ratings.values)
    telling = ratings.values != 0
    if ratings.weights is not None:
        _require_scale("weights", ratings.weights)
        if not ratings.weights.any():
            raise ValueError(
                "Every weight is 0, so no rating would take part in the checks. Pass --no-weight."
            )
        weighted = ratings.weights > 0
        telling = telling & weighted if (telling & weighted).any() else weighted
    # The slow witnesses get only a few ratings, so zeros at the start go to the end.
    order = np.roll(np.arange(len(ratings)), -telling.argmax())
    return _suited(name, ratings[order[:MAX_RATINGS]], rank, biases)


def _require_scale(noun: str, values: Array) -> None:
    size = float(np.abs(values).max())
    if size and not SMALLEST <= size <= LARGEST:
        raise ValueError(
            f"The {noun} are of the order of {size:.0e}, but verify takes scales from 1e-30 to "
            "1e30. Rescale them."
        )


def _suited(name: str, ratings: Ratings, rank: int, biases: bool) -> Sample:
    """Seeded factors, a penalty and a rate that suit the scale of these ratings and weights."""
    ratings = RatedRows.of(ratings).ratings
    size = _scale_of(ratings.values)
    # The true mean could be 0, or leave nothing of the ratings. Either would hide a mistake.
    mean = size / 3
    rng = np.random.default_rng(0)
    factors = [rng.normal(0, (size / rank) ** 0.5 / 2, (rows, rank)) for rows in ratings.shape]
    curvature = size
    # A factor's curvature grows with the ratings and a bias's is 1. Far apart, no rate suits both.
    if biases and 1e-2 <= size <= 1e4:
        factors += [rng.normal(0, min(size, size**0.5) / 8, rows) for rows in ratings.shape]
        curvature += 1
    if ratings.weights is not None:
        curvature *= _scale_of(ratings.weights)
    lr, l2 = 1 / (32 * curvature), curvature / 32
    return Sample(name, ratings, tuple(factors), lr, l2, mean)


def _scale_of(values: Array) -> float:
    """The largest magnitude, or 1 if they are all 0."""
    size = float(np.abs(values).max())
    return max(size, SMALLEST) if size else 1.0


def generated_samples() -> Iterator[Sample]:
    """The worked example, small problems that cover the conventions, and a large one."""
    ratings, factors = Ratings.from_dense(example.R), (example.P, example.Q)
    yield Sample("the worked example", ratings, factors, example.LR, example.L2)
    yield from _small_samples()
    yield sample_for("the large problem", make_ratings())


def _small_samples() -> Iterator[Sample]:
    """One for each pair of a scale and an update.

    The other choices go round in cycles of unlike lengths, so that they meet in many combinations.
    """
    penalties, sgd_penalties = cycle([*PENALTIES, PENALTIES[0]]), cycle(SGD_PENALTIES)
    optimizers, laziness = cycle(BUILT_IN), cycle([None, True, None, False, True])
    weighted, biased = cycle([False, True, False, True, False]), cycle([False, True, True])
    for n, (update, scale) in enumerate(product(UPDATES, SCALES)):
        rng = np.random.default_rng(n)
        users, items = rng.integers(0, 2 + n // 2, 30), rng.integers(0, 9 - n // 2, 30)
        weights = rng.uniform(0, 2, 30) if next(weighted) else None
        ratings = Ratings(users, items, rng.integers(-1, 6, 30), weights=weights)
        sample = sample_for(f"small problem {n + 1}", ratings, 1 + n // 3, biases=next(biased))
        yield sample._replace(
            scale=scale,
            update=update,
            penalty=next(penalties),
            sgd_penalty=next(sgd_penalties),
            optimizer=next(optimizers),
            lazy=next(laziness),
        )
