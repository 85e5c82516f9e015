"""The reference implementation of matrix factorization, R ≈ PQᵀ."""

from .data.ratings import Ratings
from .data.synthetic import make_ratings
from .data.tables import RatingsWarning

__version__ = "0.1.0"

__all__ = [
    "Ratings",
    "RatingsWarning",
    "make_ratings",
]
