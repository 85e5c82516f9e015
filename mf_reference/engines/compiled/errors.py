"""The data term of the whole loss, by the compiled loops of `passes`."""

from collections.abc import Iterable

import numpy as np

from ...aliases import Array
from ...data.ratings import adopt
from ..vectorised.sparse import Listed, SparseErrors, listed
from . import passes
from .build import for_rows_like
from .grouping import user_by_user
from .layout import in_lines, zero_lines


class CompiledErrors(SparseErrors):
    """One pass over the ratings."""

    def pull(self, P: Array, Q: Array, sides: slice, U: Array, V: Array) -> Array:
        return pull_of([listed(self.arrays, user_by_user(self.ratings))], self.mean, P, Q, U, V)

    def products(self, P: Array, Q: Array) -> Array:
        P, Q = in_lines(P), in_lines(Q)
        products = np.empty(len(self.ratings), P.dtype)
        for_rows_like(P, passes).products(self.ratings.users, self.ratings.items, P, Q, products)
        return products

    def of_zeros(self) -> "CompiledErrors":
        """These serve only for `pull`, so they start from the ratings that it has regrouped."""
        ratings = user_by_user(self.ratings)
        zeros = np.zeros(len(ratings))
        unrated = adopt(ratings.users, ratings.items, zeros, ratings.shape, ratings.weights)
        return CompiledErrors(self.arrays, unrated, 0.0)


def pull_of(parts: Iterable[Listed], mean: float, P: Array, Q: Array, U: Array, V: Array) -> Array:
    """E @ V stacked on E.T @ U, for the weighted errors of all those observations."""
    m, k = P.shape
    factors = in_lines(P), in_lines(Q)
    same = U is P and V is Q
    toward = factors if same else (in_lines(U, k), in_lines(V, k))
    G = zero_lines(len(P) + len(Q), k, P.dtype)
    kernel = for_rows_like(G, passes).pull
    for users, items, values, weights in parts:
        kernel((users, items, values), weights, mean, factors, toward, (G[:m], G[m:]))
    return G[:, : U.shape[1]]
