"""An optimizer's step for every row of a table, as a template like `kernels`."""

from ...aliases import Array
from ...optimizers import OptimizerFunction, plain
from .kernels import Clock, Row
from .simd import call, each, load_strided, pointer, store_strided

OPTIMIZER: OptimizerFunction = plain
WIDTH = SLOTS = CLOCKS = 0  # As in `kernels`.

Settings = tuple[float, ...]


def step(
    planes: Array, counts: Array, G: Array, first: int, stop: int, lr: float, settings: Settings
) -> None:
    """Move the rows from `first` to `stop`. `planes` holds the table, and then each slot of state.

    `counts` has each row's number of steps, if the optimizer counts them.
    """
    apart = planes[0].size
    for i in range(first, stop):
        if CLOCKS:
            counts[i, 0] += 1
        clock = load_strided(pointer(counts, 0), i, 1, CLOCKS)
        row, gradient = pointer(planes, i * WIDTH), pointer(G, i * WIDTH)
        each(_step_entry, WIDTH, (row, apart, gradient, lr, clock, settings))


def _step_entry(
    f: int, row: Row, apart: int, gradient: Row, lr: float, clock: Clock, settings: Settings
) -> None:
    state = load_strided(row, f + apart, apart, SLOTS)
    operands = (row[f], gradient[f], lr)
    store_strided(row, f, apart, call(OPTIMIZER, operands + clock + state + settings))
