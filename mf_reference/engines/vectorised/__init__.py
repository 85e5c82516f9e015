"""The "numpy" and "torch" engines: one set of closed forms, on arrays or on tensors."""

from collections.abc import Callable, Sequence
from functools import cached_property, wraps
from typing import Any

from ...aliases import Array
from ...data.ratings import Ratings, observations
from ...interface import Engine, Setup
from ...machine import torch_device
from ...objective import SIDES, Factors, PerPart
from ...optimizers import OptimizerState
from ...surroundings import plain_torch, quietly, with_plain_torch
from . import buckets, tiles
from .als import Sweeps
from .arrays import Arrays, arrays_for
from .conjugate import ConjugateSweeps
from .full_batch import WholeLoss
from .sgd import Epochs
from .table import FactorTable
from .tiled import TiledSweeps


class NumpyEngine(Engine):
    """The factors in one table, and the loss, the epochs and the sweeps that work on it."""

    name = "numpy"

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.arrays = self._arrays(setup)
        self.table = self._table(setup)
        self._whole: WholeLoss | None = None

    def _arrays(self, setup: Setup) -> Arrays:
        return arrays_for(setup.factors[0].dtype)

    def _table(self, setup: Setup) -> FactorTable:
        return FactorTable(self.arrays, setup.factors, setup.optimizer, setup.state)

    @property
    def whole(self) -> WholeLoss:
        if self._whole is None:
            self._whole = WholeLoss(self.table, self.setup.data, self.setup.objective)
        return self._whole

    @cached_property
    def ratings(self) -> Ratings:
        return observations(self.setup.data)

    @cached_property
    def epochs(self) -> Epochs:
        return Epochs(self.table, self.ratings, self.setup)

    @cached_property
    def sweeps(self) -> Sweeps:
        return Sweeps(self.table, self.ratings, self.setup.objective)

    def factors(self, spare: Factors = ()) -> Factors:
        return self.table.unpacked(self.table.X)

    @quietly
    def set_factors(self, factors: Factors) -> None:
        self.table.X[...] = self.table.packed(factors, constant=1)

    @quietly
    def state(self) -> OptimizerState:
        return self.table.named_state()

    @quietly
    def prepare(self, operation: str, lr: PerPart = 0.0) -> None:
        if operation == "sgd_epoch":
            self.epochs.prepare()
        elif isinstance(self.setup.data, Ratings):
            plan = tiles.of_side if self.arrays.in_tiles else buckets.of_side
            for side in SIDES:
                plan(self.arrays, self.setup.data, side)

    def wait(self) -> None:
        self.arrays.numpy(self.table.X[:1])

    @quietly
    def squares(self) -> float:
        return float(self.whole.squares())

    @quietly
    def predict(self) -> Array:
        predictions = self.whole.errors.products(*self.table.halves(self.table.X))
        if self.setup.objective.mean:
            predictions += self.setup.objective.mean
        return self.arrays.numpy(predictions)

    @quietly
    def residual(self) -> Array:
        return self.arrays.numpy(self.whole.errors.residual(*self.table.halves(self.table.X)))

    @quietly
    def loss(self) -> float:
        return self.whole.value()

    @quietly
    def gradients(self) -> Factors:
        return self.table.unpacked(self.whole.gradient())

    @quietly
    def hessian_product(self, direction: Factors) -> Factors:
        D = self.table.packed(direction, constant=0)
        return self.table.unpacked(self.whole.hessian_product(D))

    @quietly
    def batch_step(self, lr: PerPart) -> None:
        self.whole.step(self.table.spread(lr), self.setup.is_lazy("batch_step"))

    @quietly
    def sgd_epoch(self, lr: PerPart) -> None:
        self.epochs.run(self.table.spread(lr))

    @quietly
    def als_sweep(self, sides: Sequence[str] = SIDES) -> None:
        for side in sides:
            self.sweeps.solve(side)

    @quietly
    def cg_sweep(self, steps: int) -> None:
        sweeps = ConjugateSweeps(self.table, self.ratings, self.setup.objective, steps)
        for side in SIDES:
            sweeps.solve(side)


def _settled(method: Callable[..., Any]) -> Callable[..., Any]:
    """That method for torch, run once any sweeps before it have been checked."""

    @with_plain_torch
    @wraps(method)
    def on_torch(engine: "TorchEngine", *arguments: object, **keywords: object) -> object:
        engine.settle()
        return method(engine, *arguments, **keywords)

    return on_torch


class TorchEngine(NumpyEngine):
    """The same on a torch device, with each method shielded from the caller's torch settings."""

    name = "torch"

    def __init__(self, setup: Setup) -> None:
        self.device = torch_device(setup.device, "engine='torch'")
        self.tiled_sweeps: TiledSweeps | None = None
        with_plain_torch(NumpyEngine.__init__)(self, setup)

    def _arrays(self, setup: Setup) -> Arrays:
        return arrays_for(setup.factors[0].dtype, self.device)

    @cached_property
    def sweeps(self) -> Sweeps:
        if not self.arrays.in_tiles:
            return super().sweeps
        self.tiled_sweeps = TiledSweeps(self.table, self.ratings, self.setup.objective)
        return self.tiled_sweeps

    def settle(self) -> None:
        """Check the sweeps that a GPU has taken on trust."""
        if self.tiled_sweeps is not None:
            with plain_torch(self.device.type):
                self.tiled_sweeps.settle()

    def factors(self, spare: Factors = ()) -> Factors:
        self.settle()
        return super().factors(spare)

    def wait(self) -> None:
        self.settle()
        super().wait()

    set_factors = _settled(NumpyEngine.set_factors)
    prepare = _settled(NumpyEngine.prepare)
    squares = _settled(NumpyEngine.squares)
    predict = _settled(NumpyEngine.predict)
    residual = _settled(NumpyEngine.residual)
    loss = _settled(NumpyEngine.loss)
    gradients = _settled(NumpyEngine.gradients)
    hessian_product = _settled(NumpyEngine.hessian_product)
    batch_step = _settled(NumpyEngine.batch_step)
    sgd_epoch = _settled(NumpyEngine.sgd_epoch)
    cg_sweep = _settled(NumpyEngine.cg_sweep)
    als_sweep = with_plain_torch(NumpyEngine.als_sweep)
