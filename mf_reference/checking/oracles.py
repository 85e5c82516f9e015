"""A record for each oracle function. The rest of the checker asks it, and never for the name."""

from collections.abc import Callable
from typing import Any, NamedTuple

from .. import oracle
from ..validation import choice
from .model import outputs
from .model.method import Method
from .model.replaying import Model


class Oracle(NamedTuple):
    """One function that code can be checked against."""

    function: Callable[..., Any]
    model: Model
    """The same in the open model."""
    returns: str
    """A "number", "cells" (one for each cell or observation), or "parts" like the factors."""
    reads_ratings: bool = True
    has_loss: bool = True
    """Whether it has a scale, weights and a penalty."""
    differentiates: bool = False
    steps: bool = False
    batches: bool = False
    solves: bool = False
    usual: Method = Method()
    """Its defaults."""

    @property
    def name(self) -> str:
        return self.function.__name__

    @property
    def updates(self) -> bool:
        return self.steps or self.solves

    def modelled(self, method: Method) -> Method:
        """The method as the model takes it: without batches, a step is one batch of everything."""
        if self.batches:
            return method
        penalty = "batch" if method.penalty == "row" else method.penalty
        of_biases = "batch" if method.bias_penalty == "row" else method.bias_penalty
        return method._replace(batch_size="all", penalty=penalty, bias_penalty=of_biases)


PREDICT = Oracle(oracle.predict, outputs.predict, "cells", reads_ratings=False, has_loss=False)
RESIDUAL = Oracle(oracle.residual, outputs.residual, "cells", has_loss=False)
LOSS = Oracle(oracle.loss, outputs.loss, "number")
GRADIENTS = Oracle(oracle.gradients, outputs.gradients, "parts", differentiates=True)
BATCH_STEP = Oracle(oracle.batch_step, outputs.steps, "parts", differentiates=True, steps=True)
SGD_EPOCH = BATCH_STEP._replace(
    function=oracle.sgd_epoch, batches=True, usual=Method(penalty="observation")
)
ALS_SWEEP = Oracle(oracle.als_sweep, outputs.sweeps, "parts", solves=True)

ORACLES = {
    one.name: one for one in (PREDICT, RESIDUAL, LOSS, GRADIENTS, BATCH_STEP, SGD_EPOCH, ALS_SWEEP)
}


def oracle_for(given: object) -> Oracle:
    """The record for an oracle function, or for its name."""
    named = (name for name, one in ORACLES.items() if one.function is given)
    return ORACLES[
        choice("oracle", next(named, repr(given) if callable(given) else given), ORACLES)
    ]
