"""Alternating least squares: each row's ridge regression, solved exactly, a bucket at a time."""

import numpy as np

from ..data.ratings import Ratings
from ..objective import Objective
from . import buckets
from .arrays import Arrays, Tensor
from .table import Table


class Sweeps:
    """ALS sweeps over a table, in place."""

    def __init__(self, table: Table, ratings: Ratings, objective: Objective) -> None:
        self.table, self.ratings, self.objective = table, ratings, objective
        counts = buckets.counts(ratings)
        rho = counts if objective.penalty == "observation" else np.ones(len(counts))
        ridges = objective.l2 / objective.gain(len(ratings)) * rho
        self.ridges = table.halves(table.arrays.floats(ridges[:, None]))

    def sweep(self) -> None:
        """Solve for P with Q fixed, and then for Q."""
        self._solve(0)
        self._solve(1)

    def _solve(self, side: int) -> None:
        table, arrays = self.table, self.table.arrays
        halves = table.halves(table.X)
        own, other, offsets = halves[side], buckets.padded(arrays, halves[1 - side]), None
        if table.biased:  # opposite this side's constant column stands the other side's bias
            free, fixed = (slice(1, None), 0) if side else (slice(None, -1), -1)
            own, offsets = own[:, free], other[:, fixed] + self.objective.mean
            other = buckets.padded(arrays, halves[1 - side][:, free])
        own[...] = 0  # which is the answer for a row without observations
        k = own.shape[1]
        for pieces in buckets.pieces(arrays, self.ratings, side, k) if k else ():
            rows = pieces[0].rows
            systems = (self._regression(piece, other, offsets) for piece in pieces)
            ridge, definite = arrays.take(self.ridges[side], rows), self.objective.l2 > 0
            if pieces[0].values.shape[1] < k:  # fewer equations than unknowns: solve the dual
                Y, r = next(systems)
                x = Y.mT @ _solve(arrays, Y @ Y.mT, r, ridge, definite)
            else:
                A = b = 0
                for Y, r in systems:
                    A, b = A + Y.mT @ Y, b + Y.mT @ r
                x = _solve(arrays, A, b, ridge, definite)
            own[rows] = x[:, :, 0]

    def _regression(
        self, piece: buckets.Bucket, other: Tensor, offsets: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """Y and r such that each row x should minimise ‖r − Yx‖² + ridge·‖x‖²."""
        take = self.table.arrays.take
        Y = take(other, piece.partners)
        offset = self.objective.mean if offsets is None else take(offsets, piece.partners)
        r = (piece.values - offset)[:, :, None]
        if piece.weights is None:
            return Y, r
        root = piece.weights[:, :, None] ** 0.5
        return Y * root, r * root


def _solve(arrays: Arrays, A: Tensor, b: Tensor, ridge: Tensor, definite: bool) -> Tensor:
    diagonals = A.reshape(len(A), -1)[:, :: A.shape[1] + 1]
    diagonals += ridge
    return arrays.solve(A, b, definite)
