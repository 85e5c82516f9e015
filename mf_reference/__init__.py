"""The reference implementation of matrix factorization, R ≈ PQᵀ."""

from . import optimizers
from .checking.checker import check, diagnose
from .checking.report import Mismatch
from .curvature import max_stable_lr
from .data.ratings import Ratings
from .data.reading import read_ratings
from .data.synthetic import make_ratings
from .data.tables import RatingsWarning
from .formulas import als_sweep, batch_step, gradients, loss, predict, residual, sgd_epoch
from .training.compare import compare
from .training.fit import fit
from .training.loop import Diverged
from .training.rules import ALS, SGD, FullBatch
from .training.run import Run

__version__ = "0.1.0"

__all__ = [
    "ALS",
    "SGD",
    "Diverged",
    "FullBatch",
    "Mismatch",
    "Ratings",
    "RatingsWarning",
    "Run",
    "als_sweep",
    "batch_step",
    "check",
    "compare",
    "diagnose",
    "fit",
    "gradients",
    "loss",
    "make_ratings",
    "max_stable_lr",
    "optimizers",
    "predict",
    "read_ratings",
    "residual",
    "sgd_epoch",
]
