"""The reference implementation of matrix factorization, R ≈ PQᵀ."""

from .data.ratings import Ratings

__version__ = "0.1.0"

__all__ = [
    "Ratings",
]
