"""What is verified: for each quantity, its oracle and how a sample becomes its arguments."""

from collections.abc import Callable
from functools import partial
from inspect import signature
from math import inf
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ..aliases import Array
from ..curvature import hessian_product
from ..optimizers import BUILT_IN, Optimizer
from ..oracle import als_sweep, batch_step, gradients, loss, predict, residual, sgd_epoch
from .samples import MAX_RATINGS, Sample

Keywords: TypeAlias = dict[str, Any]

MAX_CELLS = 2**23
_SHARES = (1.0, 0.5, 0.75, 0.25)  # of lr and of l2, where each part gets its own


class Quantity(NamedTuple):
    """Something to verify."""

    name: str
    oracle: Callable[..., object]
    keywords: Callable[[Sample], Keywords]
    """All the oracle's arguments, by name."""
    limits: dict[str, int]
    """Its witnesses, and the most ratings that each has time for."""
    max_cells: float = inf

    def part_of(self, sample: Sample, limit: int) -> Sample:
        """As much of the sample as fits that limit on the ratings, and `max_cells`."""
        part = sample.first(limit)
        while part.ratings.shape[0] * part.ratings.shape[1] > self.max_cells:
            part = part.first(len(part.ratings) // 2)
        return part


def _pairs(sample: Sample) -> Keywords:
    users, items = sample.ratings.users, sample.ratings.items
    return {"factors": sample.factors, "users": users, "items": items, "mean": sample.mean}


def _model(sample: Sample) -> Keywords:
    return {"R": sample.ratings, "factors": sample.factors, "mean": sample.mean}


def _objective(sample: Sample) -> Keywords:
    return _model(sample) | {"l2": sample.l2, "scale": sample.scale, "penalty": sample.penalty}


def _direction(sample: Sample) -> Keywords:
    return _objective(sample) | {"direction": tuple(part[::-1] for part in sample.factors)}


def _step(sample: Sample) -> Keywords:
    return _objective(sample) | {"lr": sample.lr, "update": sample.update}


def _dense_step(sample: Sample) -> Keywords:
    ratings = sample.ratings

    def matrix(values: object, dtype: type = float) -> Array:
        cells: Array = np.zeros(ratings.shape, dtype)
        cells[ratings.users, ratings.items] = values  # a cell keeps the last of a repeated pair
        return cells

    weights = None if ratings.weights is None else matrix(ratings.weights)
    dense = {"R": matrix(ratings.values), "mask": matrix(True, bool), "weights": weights}
    return _step(sample) | dense


def _epoch(sample: Sample, batch_size: int = 1) -> Keywords:
    lr = sample.lr / min(batch_size, len(sample.ratings)) ** 0.5  # a batch adds up a row's steps
    return _step(sample) | {"lr": lr, "batch_size": batch_size, "penalty": sample.sgd_penalty}


def _shuffled_epoch(sample: Sample) -> Keywords:
    order = np.random.default_rng(0).permutation(len(sample.ratings))
    return _epoch(sample, batch_size=256) | {"order": order}


def _optimized_step(sample: Sample) -> Keywords:
    return _with_optimizer(batch_step, _step(sample), sample)


def _optimized_epoch(sample: Sample) -> Keywords:
    batch_size = max(len(sample.ratings) // 4, 1)  # four batches, and perhaps a short one
    return _with_optimizer(sgd_epoch, _epoch(sample, batch_size), sample)


def _with_optimizer(oracle: Callable[..., Any], keywords: Keywords, sample: Sample) -> Keywords:
    """With the sample's optimizer, the state that one call leaves, and settings for each part."""
    optimizer, traits = BUILT_IN[sample.optimizer], Optimizer.of(sample.optimizer).traits
    if "eps" in signature(optimizer).parameters:
        # The usual ε would swallow the steps of tiny gradients, and vanish beside large ones.
        optimizer = partial(optimizer, eps=sample.l2 * float(np.abs(sample.factors[0]).mean()) / 32)
    if traits.usual_lr is None:
        rates = [keywords["lr"] / traits.boost] * len(sample.factors)
    else:  # its steps are about as long as its rate, whatever the gradient
        rates = [np.abs(part).mean() / 32 for part in sample.factors]
    keywords = keywords | {
        "lr": tuple(rate * share for rate, share in zip(rates, _SHARES, strict=False)),
        "l2": _penalties(sample),
        "optimizer": optimizer,
        "lazy": sample.lazy,
        "return_state": True,
    }
    factors, state = oracle(**keywords)
    return keywords | {"factors": factors, "state": state}


def _items_first(sample: Sample) -> Keywords:
    return _objective(sample) | {"l2": _penalties(sample), "sides": ("items", "users")}


def _penalties(sample: Sample) -> tuple[float, ...]:
    return tuple(sample.l2 * share for share in _SHARES[: len(sample.factors)])


_USUAL = {"exact": 1000, "autograd": MAX_RATINGS}
QUANTITIES = [
    Quantity("predict", predict, _pairs, _USUAL),
    Quantity("residual", residual, _model, _USUAL),
    Quantity("loss", loss, _objective, _USUAL),
    Quantity("gradients", gradients, _objective, _USUAL | {"loops": 50_000}),
    Quantity("hessian_product", hessian_product, _direction, {"exact": 100, "autograd": 50_000}),
    Quantity("batch_step", batch_step, _step, _USUAL),
    Quantity("batch_step, dense", batch_step, _dense_step, _USUAL, MAX_CELLS),
    # An optimizer may take a square root, and exact numbers can triple in length at each step of a
    # long chain. So the loops run those in floats.
    Quantity(
        "batch_step, optimizer", batch_step, _optimized_step, {"loops": 1000, "autograd": 5000}
    ),
    Quantity("sgd_epoch", sgd_epoch, _epoch, {"loops": 10_000, "autograd": 500}),
    Quantity(
        "sgd_epoch, batch 256", sgd_epoch, _shuffled_epoch, {"exact": 512, "autograd": 50_000}
    ),
    Quantity(
        "sgd_epoch, optimizer", sgd_epoch, _optimized_epoch, {"loops": 1000, "autograd": 5000}
    ),
    Quantity("als_sweep", als_sweep, _objective, {"exact": 8, "autograd": 50_000}),
    Quantity("als_sweep, items first", als_sweep, _items_first, {"exact": 5, "autograd": 2000}),
]
