"""The engines behind the oracle functions. They trust what they get."""

from typing import Any, NamedTuple

from ..data.dense import Dense
from ..data.ratings import Ratings
from ..objective import Factors, Objective


class Problem(NamedTuple):
    """Validated arguments. The factors have the dtype to compute in; no device means NumPy."""

    data: Dense | Ratings
    factors: Factors
    objective: Objective
    device: Any = None
