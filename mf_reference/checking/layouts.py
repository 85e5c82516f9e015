"""Code that holds a factor transposed, as in R ≈ PQ, or returns the factors the other way round.

It cannot run on most inputs, so its other mistakes are looked for as if it had been adapted.
"""

from collections.abc import Sequence
from copy import copy

from .case import Answer
from .report import Finding
from .subject import Layout, Subject

_Q, _BOTH = ("Q",), ("P", "Q")
_LAYOUTS = {
    Layout(returns=_Q): ("returns Q as k×n", "Return its transpose"),
    Layout(_Q, _Q): ("takes Q as k×n, as in R ≈ PQ", "Hand it Q.T, and transpose any Q it returns"),
    Layout(takes=_Q): ("takes Q as k×n, as in R ≈ PQ", "Hand it Q.T"),
    Layout(_BOTH, _BOTH): ("takes P as k×m and Q as k×n", "Transpose both, going in and out"),
    Layout(swapped=True): ("returns Q before P", "Return P first"),
}


def as_laid_out(subject: Subject, known: Sequence[Answer]) -> tuple[Subject, list[Finding]]:
    """The subject in the layout that it runs in, with a finding if that is not the oracle's."""
    uneven = [one for one in known if len({1, *one.case.sizes[:3]}) == 4 and one.case.sizes[3]][:3]
    if not subject.is_python or any(subject.trial(one).actual for one in uneven) or not uneven:
        return subject, []
    for layout, (does, fix) in _LAYOUTS.items():
        adapted = copy(subject)
        adapted.layout = layout
        if all(adapted.trial(one).actual for one in uneven):
            fix += ": the oracle has (P, Q), with P m×k and Q n×k."
            return adapted, [Finding("raises", f"It {does}.", fix)]
    return subject, []
