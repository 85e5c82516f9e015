"""The table of factors, stepped in one compiled pass where NumPy would make a dozen."""

import numpy as np

from ...aliases import Array
from ...objective import Factors
from ...optimizers import Optimizer, OptimizerState
from ..vectorised.arrays import Arrays
from ..vectorised.table import Coefficient, FactorTable
from . import steps
from .build import build


class CompiledTable(FactorTable):
    """For a built-in optimizer with state. X and its slots are the planes of one array."""

    def __init__(
        self, arrays: Arrays, factors: Factors, optimizer: Optimizer, state: OptimizerState | None
    ) -> None:
        super().__init__(arrays, factors, optimizer, state)
        clocks = int(optimizer.counts_steps)
        self._planes = np.stack((self.X, *self.state[clocks:]))
        self.X, self.state[clocks:] = self._planes[0], self._planes[1:]
        self._counts = self.state[0] if clocks else arrays.zeros(0, 1)
        shape = {"WIDTH": self.X.shape[1], "SLOTS": optimizer.slots, "CLOCKS": clocks}
        self._kernel = build(steps, optimizer, arrays.dtype.type, **shape).step

    def move(self, rows: slice, G: Array, lr: Coefficient) -> None:
        if not isinstance(lr, float):
            return super().move(rows, G, lr)
        real, G = self.arrays.dtype.type, np.ascontiguousarray(G, self.arrays.dtype)
        settings = tuple(real(value) for value in self.optimizer.settings.values())
        self._kernel(self._planes, self._counts, G, rows.start, rows.stop, real(lr), settings)
