"""Code that predicts in another way: with a mean of its own, or another model altogether."""

from collections.abc import Iterator
from functools import partial
from itertools import product

import numpy as np

from ...aliases import Array
from ..model.cells import RESCALINGS
from ..model.links import Errors, dropout_text
from ..model.simulation import OWN_MEANS
from ..task import Task
from .mistake import Mistake, fault, has_several, variant


def dropout_of(chances: tuple[float, ...]) -> Mistake:
    """It is seen while the code runs, and so is not searched for."""
    computes = f"{dropout_text(chances)} The check replays the terms that each run drops."
    return variant("dropout", computes, "Set its p to 0.", {"dropout": chances})


def means(task: Task) -> Iterator[Mistake]:
    fix = "Take mean, and add that to each prediction."
    if task.biased and ("factors" in task.takes or task.draws_start):
        unused = {"biases": "unused"} | ({"lr_factor": (1, 1, 0, 0)} if task.oracle.steps else {})
        computes = "It has biases, but neither trains them nor adds them to a prediction."
        yield variant("unused-biases", computes, "Leave them out, or use them.", unused)
    if "mean" in task.takes:
        computes, fix = "The mean is left out of the prediction.", "Add it: mean + b + c + p·q."
        yield fault("wrong-operand", computes, fix, {"mean": 0.0})
        return
    if task.oracle.reads_ratings:
        rarities = {"ratings": 1, "learnt": 1, "learnt with a penalty": 1, "cells": 3}
        for name, text in OWN_MEANS.items():
            rarity = rarities.get(name, 2)
            if task.oracle.steps or not name.startswith(("learnt", "running")):
                computes = f"Each prediction adds a mean of its own, {text}."
                yield variant("own-mean", computes, fix, {"mean": name}, rarity=rarity)
    computes = "Each prediction adds the constant {0}."
    yield variant("own-mean", computes, fix, lambda c: {"mean": c}, start=(1,), signed=True)
    fix = "Fit the ratings as they are given."
    if task.oracle.reads_ratings:
        for name in RESCALINGS:
            computes = f"It fits the ratings rescaled {name}."
            yield variant("rescaled-ratings", computes, fix, {"rescale": name}, rarity=3)
        computes = "It fits the ratings multiplied by {0}."
        yield variant(
            "rescaled-ratings", computes, fix, lambda c: {"rescale": c}, start=(0.2,), rarity=3
        )


def other_models(task: Task) -> Iterator[Mistake]:
    """These are sound on their own terms, so they come with no fix."""

    def other(text: str, keywords: object, **details: object) -> Mistake:
        return variant("other-model", f"This is another model: {text}.", "", keywords, **details)  # type: ignore[arg-type]

    def model(name: str, *numbers: float) -> dict[str, object]:
        return {"model": name, "model_settings": numbers} if numbers else {"model": name}

    if task.oracle.updates:
        yield other("it clips the factors at 0, as NMF does", {"nonnegative": True})
    text = "implicit feedback, a 1 of weight 1 + {0}·r for each rating and a 0 in each missing cell"
    yield other(text, partial(model, "confidence"), start=(10,))
    if task.oracle.solves:
        return
    yield other("it predicts σ(p·q), through a sigmoid", model("sigmoid", 0, 1))
    for low, high in ((0, 5.5), (0.5, 5.5), (1, 5), (0, 5)):
        text = f"it predicts {low} + {high - low}·σ(p·q), through a sigmoid"
        yield other(text, model("sigmoid", low, high))
    for name in RESCALINGS:
        text = f"it fits σ(p·q), through a sigmoid, to the ratings rescaled {name}"
        yield other(text, model("sigmoid", 0, 1) | {"rescale": name}, rarity=3)
    text = "it fits σ(p·q), through a sigmoid, to a fifth of each rating"
    yield other(text, model("sigmoid", 0, 1) | {"rescale": 0.2})
    text = "it predicts {0} + ({1} − {0})·σ(p·q), through a sigmoid"
    yield other(text, partial(model, "sigmoid"), start=(0.5, 5), signed=True, rarity=3)
    yield other("a logistic loss, whose error is r − σ(p·q)", model("logistic"))
    yield other("its loss is the absolute error |e|", model("absolute"), rarity=3)
    text = "a Huber loss, whose error is clipped to ±{0}"
    yield other(text, partial(model, "huber"), start=(1,), rarity=3)


def errors(task: Task) -> Iterator[Mistake]:
    def clamped(
        low: float, high: float, dead: bool, r: Array, dot: Array, offset: Array, w: Array
    ) -> Errors:
        score = dot + offset
        e = r - np.clip(score, low, high)
        pull = w * e * ((low <= score) & (score <= high)) if dead else w * e
        return Errors(pull, pull, w * e * e)

    if task.oracle.solves:
        return
    fix = "Train on the raw prediction, and clamp only what you report."
    ranges = (1, 5), (0, 5), (0.5, 5), (0, np.inf), (0, 1), (1, 10), (0, 10)
    deadness = (False, True) if task.oracle.differentiates else (False,)
    for (low, high), dead in product(ranges, deadness):
        computes = f"The prediction is clamped to [{low}, {high}] before the error is taken."
        computes += " Outside that range there is no gradient." if dead else ""
        fields = {"errors": partial(clamped, low, high, dead)}
        yield fault("clamped-prediction", computes, fix, fields, rarity=2 if high == 5 else 3)
    if not task.oracle.has_loss:
        return

    def summed_first(r: Array, dot: Array, offset: Array, w: Array) -> Errors:
        e = w * (r - dot - offset)
        return Errors(w * e.sum(), w * e.sum(), e * e.sum())

    computes = "The data term is (Σe)², in which errors of opposite sign cancel."
    fix = "Square first: (E**2).sum()."
    yield fault("squared-sum", computes, fix, {"errors": summed_first}, shows=has_several)
    fix, details = "Use (E**2).sum().", {"slot": "scale"}
    make = variant if task.oracle.steps else fault  # the RMSE is a sound thing to descend
    computes = "The data term is the RMSE, √(Σe²/N)."
    yield make("error-unsquared", computes, fix, {"loss": "rmse", "scale": "sum"}, **details)
    for scale, text in {"sum": "‖E‖", "half": "½‖E‖"}.items():
        computes = f"The data term is {text}, a norm that is not squared."
        yield fault("error-unsquared", computes, fix, {"loss": "norm", "scale": scale}, **details)
