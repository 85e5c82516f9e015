"""How slow the code is, in lines of Python and never in seconds, so that every run agrees.

It is counted on five small inputs, and extended to the large ones.
"""

import sys
import tracemalloc
from collections.abc import Callable
from types import FrameType
from typing import NamedTuple

import numpy as np

from ..case import Case, Sizes
from ..inputs.recipes import Recipe
from .watching import watching

PROBES = [
    Recipe("", 3, 3, 2, 3),
    Recipe("", 3, 3, 2, 9),
    Recipe("", 12, 3, 2, 12),
    Recipe("", 12, 12, 2, 12),
    Recipe("", 12, 12, 8, 12),
]
"""The last differs from the one before it in its rank alone."""

LONG_PROBES = [Recipe("", 400, 2, 2, 400), Recipe("", 2, 400, 2, 400)]
_SQUARE = 400 * 400

# A line of the user's own holds an array operation or several, where a library's is bookkeeping.
_OWN_LINE = {"numpy": 8, "torch": 32, "jax": 32}


class Pace(NamedTuple):
    """The lines that a call takes: for itself, each row, each observation and each cell."""

    rates: tuple[float, ...] = (0.0, 0.0, 0.0, 0.0)
    per_factor: float = 0.0
    """The share that each factor beyond the second adds."""

    def lines(self, sizes: Sizes, batches: int) -> float:
        counts = (batches, *_counts(sizes)[1:])
        return float(np.dot(self.rates, counts)) * (1 + self.per_factor * max(sizes.k - 2, 0))


def measured(cases: list[Case], run: Callable[[Case], object], arrays: str) -> Pace:
    """The pace of `run` on the cases of `PROBES`."""
    *lines, wider = (_lines(run, case, _OWN_LINE[arrays]) for case in cases)
    rates = np.linalg.lstsq([_counts(case.sizes) for case in cases[:-1]], lines)[0]
    more_factors = max(cases[-1].sizes.k - cases[-2].sizes.k, 1)
    per_factor = (wider / max(lines[-1], 1) - 1) / more_factors
    return Pace(tuple(_coarse(rate, 1) for rate in rates), _coarse(per_factor, 2**-6))


def is_quadratic(cases: list[Case], run: Callable[[Case], object]) -> bool:
    """Whether the code makes an array as large as a long side squared, as np.diag(M[u]) is.

    On the longest inputs that would take tens of gigabytes.
    """
    was_tracing, largest = tracemalloc.is_tracing(), [0]

    def note_tensor(name: str, arguments: object, result: object) -> None:
        """tracemalloc does not see torch's memory."""
        largest.append(result.numel() if hasattr(result, "numel") else 0)

    if not was_tracing:
        tracemalloc.start()
    try:
        for case in cases:
            tracemalloc.reset_peak()
            before = tracemalloc.get_traced_memory()[0]
            with watching(note_tensor):
                run(case)
            largest.append((tracemalloc.get_traced_memory()[1] - before) // 4)
    finally:
        if not was_tracing:
            tracemalloc.stop()
    return max(largest) >= _SQUARE


def _counts(sizes: Sizes) -> tuple[int, ...]:
    return 1, sizes.m + sizes.n, sizes.N, sizes.m * sizes.n


def _coarse(value: float, least: float) -> float:
    """The nearest power of two, so that a stray line, as from a finalizer, changes nothing."""
    return 2.0 ** round(np.log2(value)) if value >= least else 0.0


def _lines(run: Callable[[Case], object], case: Case, own_line: int) -> int:
    run(case)  # what is compiled or imported on a first call is not counted
    total = 0

    def on_call(frame: FrameType, event: str, _: object) -> Callable[..., object] | None:
        place = frame.f_code.co_filename
        if frame.f_globals.get("__name__", "").startswith("mf_reference.c"):
            return None  # the checker's and the caller's own
        weight = 1 if "-packages" in place or "/lib/python" in place else own_line

        def on_line(frame: FrameType, event: str, _: object) -> Callable[..., object]:
            nonlocal total
            total += weight
            return on_line

        return on_line

    before = sys.gettrace()
    sys.settrace(on_call)  # type: ignore[arg-type]
    try:
        run(case)
    finally:
        sys.settrace(before)
    return total
