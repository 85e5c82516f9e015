"""The "numba" engine for all but SGD: the NumPy engine, with its loops over ratings compiled."""

from functools import cached_property, partial

import numpy as np

from ...data.ratings import Ratings
from ...interface import Setup
from ...objective import SIDES, Objective, PerPart
from ...surroundings import quietly
from ..vectorised import NumpyEngine
from ..vectorised.als import Regressions, Sweeps
from ..vectorised.full_batch import WholeLoss
from ..vectorised.table import FactorTable
from . import regressions
from .build import for_rows_like
from .dense import CompiledDenseErrors
from .errors import CompiledErrors
from .grouping import grouped, user_by_user
from .layout import in_lines, zero_lines
from .table import CompiledTable
from .team import Team, threads_for


class NumbaTableEngine(NumpyEngine):
    name = "numba"

    def _table(self, setup: Setup) -> FactorTable:
        # Plain descent is only two passes, and a user's optimizer need not be one that compiles.
        if setup.optimizer.is_built_in and setup.optimizer.slots:
            return CompiledTable(self.arrays, setup.factors, setup.optimizer, setup.state)
        return super()._table(setup)

    @property
    def whole(self) -> WholeLoss:
        if self._whole is None:
            data, mean = self.setup.data, float(self.setup.objective.mean)
            if isinstance(data, Ratings):
                super().whole.errors = CompiledErrors(self.arrays, data, mean)
            else:
                super().whole.errors = CompiledDenseErrors(self.arrays, data, mean)
        return super().whole

    @cached_property
    def sweeps(self) -> "CompiledSweeps":
        return CompiledSweeps(self.table, self.ratings, self.setup.objective, self.setup.threads)

    @quietly
    def cg_sweep(self, steps: int) -> None:
        for side in SIDES:
            self.sweeps.improve(side, steps)

    @quietly
    def prepare(self, operation: str, lr: PerPart = 0.0) -> None:
        """Run the operation on no ratings, which loads or compiles its kernels."""
        idle = NumbaTableEngine(self.setup._replace(data=self.ratings[:0]))
        if operation == "als_sweep":
            idle.als_sweep()
        elif operation == "cg_sweep":
            idle.cg_sweep(1)
        else:
            idle.gradients()
            if isinstance(idle.table, CompiledTable):
                idle.batch_step(lr)
            user_by_user(self.ratings)
            return
        for side in SIDES:
            grouped(self.ratings, side, self.arrays.dtype)


class CompiledSweeps(Sweeps):
    """ALS sweeps whose rows are shared out among threads."""

    def __init__(
        self, table: FactorTable, ratings: Ratings, objective: Objective, threads: int
    ) -> None:
        super().__init__(table, ratings, objective)
        self.team = Team(threads_for(len(ratings) * table.X.shape[1], threads))

    def solve(self, side: str) -> None:
        if not all(self._shared_out(side, "exactly")):
            super().solve(side)  # Some row is close to singular, and needs NumPy's SVD.

    def improve(self, side: str, steps: int) -> None:
        """Take so many conjugate-gradient steps on each row of that side."""
        self._shared_out(side, "by_conjugate_gradients", steps)

    def _shared_out(self, side: str, name: str, *settings: int) -> list[bool | None]:
        """Call that kernel on each thread, and put the rows that they find into the table."""
        given = Regressions(self.table, side, self.mean)
        unknowns, ridges, offsets = given.unknowns, self.ridges[side], given.offsets
        k, dtype = unknowns.shape[1], unknowns.dtype
        if ridges.shape[1] > 1:
            ridges = ridges[:, given.columns]
        if offsets is None:
            offsets = np.full(len(given.partners), self.mean, dtype)
        X = in_lines(unknowns)
        by_row = grouped(self.ratings, side, dtype)
        rows = regressions.SideOfSweep(
            k, *by_row, in_lines(given.partners), offsets, np.ascontiguousarray(ridges), X
        )
        eps, weighted = float(np.finfo(dtype).eps), self.ratings.weights is not None
        kernel = getattr(for_rows_like(X, regressions, EPS=eps, WEIGHTED=weighted), name)
        threads, width = self.team.size, X.shape[1]

        def work(thread: int) -> bool | None:
            room = zero_lines(2 + 2 * width + regressions.CHUNK, width, dtype)
            return kernel(rows, thread, threads, room, *settings)

        results = self.team.run(*(partial(work, thread) for thread in range(threads)))
        unknowns[...] = X[:, :k]
        return results
