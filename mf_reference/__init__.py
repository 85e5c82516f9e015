"""The reference implementation of matrix factorization, R ≈ PQᵀ."""

from .curvature import max_stable_lr
from .data.ratings import Ratings
from .data.reading import read_ratings
from .data.synthetic import make_ratings
from .data.tables import RatingsWarning
from .formulas import als_sweep, batch_step, gradients, loss, predict, residual, sgd_epoch

__version__ = "0.1.0"

__all__ = [
    "Ratings",
    "RatingsWarning",
    "als_sweep",
    "batch_step",
    "gradients",
    "loss",
    "make_ratings",
    "max_stable_lr",
    "predict",
    "read_ratings",
    "residual",
    "sgd_epoch",
]
