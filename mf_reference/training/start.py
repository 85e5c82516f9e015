"""The model that training starts from: random, spectral, given, or that of an earlier run."""

from __future__ import annotations

import warnings
from dataclasses import replace
from typing import NamedTuple, TypeAlias

import numpy as np

from ..aliases import Array
from ..arguments import as_factors
from ..data.ratings import Ratings, remembered
from ..engines.counting import counts_by_side
from ..objective import Factors
from ..rules.defaults import counted, spread
from ..validation import choice, count
from .clipping import Limits, chosen_limits, is_bounded_scale, is_ladder
from .inputs import is_table, require_ratings
from .matching import are_indices
from .run import Run, axes_of, rows_of
from .spectral import spectral_factors

Init: TypeAlias = str | Factors | Run | None

RANK = 16
STARTS = ("random", "spectral")

_RANDOM_SPREAD = 0.1  # of the random factors, for ratings whose spread is 1
_PIECE = 2**14  # How many numbers are drawn at a time.
_SMALLEST = {"float64": 1e-128, "float32": 1e-32}  # Training on smaller ratings would underflow.


class Form(NamedTuple):
    """What a model consists of."""

    rank: int
    biases: bool


def training_ratings(given: object, **arrays: object) -> Ratings:
    """The ratings to train on. Plain `arrays`, such as init, need a numbering that the user saw."""
    train = require_ratings("train", given)
    if is_table(given) and not (are_indices(train.user_ids) and are_indices(train.item_ids)):
        for name, value in arrays.items():
            if not isinstance(value, Run | str | None):
                raise ValueError(
                    f"train is a table of ids, but {name} has only row numbers. Pass a Run, which "
                    "is matched by id, or number the table first with Ratings.from_frame and put "
                    "the rows in the order of its user_ids and item_ids."
                )
    return train


def form_of(train: Ratings, rank: object, biases: object, init: object) -> Form:
    """The rank and whether there are biases, on which `init` must agree with the arguments."""
    if biases not in (None, True, False):
        raise ValueError(f"biases is {biases!r}, but it must be True or False.")
    if init is None or isinstance(init, str):
        choice("init", "random" if init is None else init, STARTS)
        return Form(RANK if rank is None else count("rank", rank, 0), biases in (None, True))
    given = init.factors if isinstance(init, Run) else as_factors(init, train.shape)
    own = Form(given[0].shape[1], len(given) == 4)
    if rank not in (None, own.rank):
        raise ValueError(f"rank is {rank}, but init has rank {own.rank}. Leave rank out.")
    if biases is None:
        return own
    if own.biases and not biases:
        raise ValueError("biases is False, but init has biases. Pass just (P, Q) as init.")
    if biases and not own.biases and isinstance(init, Run):
        raise ValueError("biases is True, but init was trained without biases. Leave biases out.")
    return Form(own.rank, bool(biases))


def limits_for(train: Ratings, clip: object, init: object) -> Limits | None:
    """What to clip predictions to: as `clip` says, or else to the scale if there is one."""
    values = counted(train).values
    bounds = float(values.min()), float(values.max())
    if not isinstance(init, Run):
        bounded = clip is None and is_bounded_scale(values)
        return chosen_limits(clip, bounds if bounded else None, bounds)
    usual = None
    if init.clip:
        wider = _spanning(init.clip, bounds)
        # Limits that merely equal the earlier training range say nothing of real-valued ratings.
        was_chosen = init.clip != init.bounds
        still_holds = wider == init.clip and (was_chosen or is_ladder(values))
        usual = wider if still_holds or is_bounded_scale(values) else None
    return chosen_limits(clip, usual, _spanning(init.bounds, bounds))


def starting_model(
    train: Ratings, form: Form, init: object, dtype: np.dtype, rng: np.random.Generator
) -> Run:
    """The model before the first epoch, in the ratings' own units."""
    model = _random_model(counted(train), form, dtype, rng)
    if isinstance(init, Run):
        return _continued(init, model, train)
    if not isinstance(init, str | None):
        given = as_factors(init, train.shape)
        _point_out_equal_columns(*given[:2])
        for part, values in zip(model.factors, given, strict=False):
            part[...] = values
    elif init == "spectral":
        _make_spectral(model, counted(train))
    return model


def require_overlap(train: Ratings, **held_out: Ratings | None) -> None:
    """Refuse held-out ratings for which no model of `train` would use its factors."""
    blank = _random_model(counted(train), Form(0, True), np.dtype(float), np.random.default_rng(0))
    for name, ratings in held_out.items():
        if ratings is not None:
            rows_of(blank, ratings, name, paired=True)


def _random_model(train: Ratings, form: Form, dtype: np.dtype, rng: np.random.Generator) -> Run:
    """Small random factors that predict about the training mean."""
    low, high = float(train.values.min()), float(train.values.max())
    heaviest = 0 if train.weights is None else float(train.weights.max())
    largest, limit = max(-low, high, heaviest), 10.0 ** (np.finfo(dtype).maxexp // 8)
    if largest > limit:
        raise ValueError(
            f"train holds a rating or a weight of size {largest:g}, but sums of squares in {dtype} "
            f"allow {limit:g}. Rescale them."
        )
    if 0 < max(-low, high) < _SMALLEST[dtype.name]:
        raise ValueError(
            f"The largest rating in train has size {max(-low, high):g}, but training in {dtype} "
            f"needs {_SMALLEST[dtype.name]:g} or more. Rescale them."
        )
    train_mean = float(np.average(train.values, weights=train.weights))
    # Constant ratings leave nothing to learn, and any noise would stay in their predictions.
    scale = _RANDOM_SPREAD * spread(train, train_mean) ** 0.5 if low < high else 0.0
    P, Q = (_normal(rng, scale, (rows, form.rank), dtype) for rows in train.shape)
    factors: Factors = P, Q
    if form.biases:
        factors += np.zeros(len(P), dtype), np.zeros(len(Q), dtype)
    else:  # then the first factor carries the mean
        P[:, :1] += abs(train_mean) ** 0.5
        Q[:, :1] += np.copysign(abs(train_mean) ** 0.5, train_mean)
    user_counts, item_counts = counts_by_side(train)
    return Run(
        factors,
        mean=train_mean if form.biases else 0.0,
        train_mean=train_mean,
        bounds=(low, high),
        seen=(user_counts > 0, item_counts > 0),
        user_ids=train.user_ids,
        item_ids=train.item_ids,
    )


def _normal(
    rng: np.random.Generator, scale: float, shape: tuple[int, int], dtype: np.dtype
) -> Array:
    """`rng.normal(0, scale, shape).astype(dtype)`, in pieces that stay in the cache."""
    draws = np.empty(shape[0] * shape[1], dtype)
    for start in range(0, len(draws), _PIECE):
        piece = draws[start : start + _PIECE]
        np.multiply(rng.standard_normal(len(piece)), scale, out=piece)
    return draws.reshape(shape)


def _make_spectral(model: Run, train: Ratings) -> None:
    """Overwrite P and Q. Columns that the data's own rank leaves over keep their random start."""
    P, Q = model.factors[:2]
    key = model.mean, P.shape[1]
    left, right = remembered(train, "spectral start", key, lambda: spectral_factors(train, *key))
    P[:, : left.shape[1]] = left
    Q[:, : right.shape[1]] = right


def _continued(earlier: Run, model: Run, train: Ratings) -> Run:
    """`model` with the rows that an earlier run has learnt, and with its mean."""
    shared = False
    for side, axis in enumerate(axes_of(earlier)):
        rows = axis.rows_for(train, np.arange(train.shape[side]), "train")
        known = axis.knows(rows)
        shared |= bool((known & model.seen[side]).any())
        # Every other part belongs to this side: its factors, and then its biases.
        for part, learnt in zip(model.factors[side::2], earlier.factors[side::2], strict=False):
            part[known] = learnt[rows[known]]
        model.seen[side][known] = True
    if not shared:
        raise ValueError(
            "init knows no user and no item of train, so it has nothing to start from. Check that "
            "the ids are spelt alike, or leave init out."
        )
    bounds = _spanning(model.bounds, earlier.bounds)
    return replace(model, mean=earlier.mean, train_mean=earlier.train_mean, bounds=bounds)


def _point_out_equal_columns(P: Array, Q: Array) -> None:
    rank = P.shape[1]
    if rank > 1 and (P[:, :1] == P).all() and (Q[:, :1] == Q).all():
        warnings.warn(
            f"The {rank} columns of init are all equal, so they get equal steps and the model "
            "stays at rank 1 or below. Add a little noise to them, or leave init out.",
            stacklevel=4,
        )


def _spanning(first: Limits, second: Limits) -> Limits:
    return min(first[0], second[0]), max(first[1], second[1])
