"""What every kind of code under test offers."""

import traceback
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from ...calling.inputs import Offer, laid_out
from ...calling.results import Unusable
from ..case import Case, Kept, Result, largest
from ..task import Task

_PACKAGE = str(Path(__file__).parents[2])


class Outcome(NamedTuple):
    """What the code did on one case."""

    result: Result | None
    failure: str | None = None
    """Why there are no finite numbers to compare. The text follows "it"."""
    overwritten: tuple[str, ...] = ()
    """The inputs that it should only have read."""
    losses: tuple[float, ...] = ()
    """The single numbers that it returned beside the factors."""
    kept: Kept | None = None


class Subject(ABC):
    """Code that can be run on a case. Each call gets fresh copies of its inputs."""

    name: str
    takes: tuple[str, ...]
    function: Callable[..., object] | None = None
    """The Python function, unless it is a program."""
    given_up = False
    """Whether it has been ended, so that any further input would seem to fail."""
    learns_mean = False
    """Whether a trainer holds one number that training changes, named as a mean or a bias is."""
    dropout: tuple[float, ...] = ()
    """The probability of each dropout that a trainer was seen to apply to the factors."""
    head_start = 0
    """The epochs that a trainer has run before the start that can be seen."""
    ignored: Mapping[str, object] = MappingProxyType({})
    """What it asks for and does not use, with the value that it gets. `takes` leaves that out."""
    caveats: tuple[str, ...] = ()
    """What had to be left out for the code to run at all."""
    advice: str | None = None
    """What to change if its numbers stay unexplained."""
    on_call: Callable[[], None] = staticmethod(lambda: None)

    def prepared(self, task: Task) -> Task:
        """The task, with whatever only a first call can tell."""
        return task

    def started(self, task: Task, case: Case) -> Case:
        """The case with the factors that the code will start from. Raises `Unusable`."""
        return case

    def run(self, task: Task, case: Case) -> Outcome:
        """Call the code. Whatever goes wrong in it is the outcome's `failure`."""
        self.on_call()
        try:
            with np.errstate(all="ignore"):
                outcome = self.call(task, case)
        except Unusable as error:
            return Outcome(None, str(error))
        except (Exception, SystemExit) as error:
            return Outcome(None, described(error))
        if outcome.result is not None and not np.isfinite(largest(*outcome.result)):
            return outcome._replace(failure="returns NaN or infinity")
        return outcome

    @abstractmethod
    def call(self, task: Task, case: Case) -> Outcome:
        """Call the code, and let its exceptions through."""


def given(task: Task, case: Case, **settings: object) -> dict[str, object]:
    """The inputs that the code takes, before they are converted to its arrays."""
    numbers = {name: getattr(case, name) for name in ("lr", "l2", "mean", "batch_size", "epochs")}
    offer = Offer(case.ratings, case.factors, numbers | settings, case.fill)
    return laid_out(offer, task.takes)


def shapes(task: Task, case: Case) -> list[tuple[int, ...]]:
    """The shape of each part of the result."""
    m, n, _, N = case.sizes
    cells = (N,) if task.listed else (m, n)
    forms = {"parts": [part.shape for part in case.factors], "cells": [cells], "number": [()]}
    return forms[task.oracle.returns]


def described(error: BaseException) -> str:
    """The exception, and the deepest line of it that is outside installed packages."""
    frames = traceback.extract_tb(error.__traceback__)
    frames[:] = [frame for frame in frames if not frame.filename.startswith(_PACKAGE)]
    own = [frame for frame in frames if "-packages" not in frame.filename] or frames[:1]
    place = f" at {Path(own[-1].filename).name}:{own[-1].lineno}" if own else ""
    return f"raises {type(error).__name__}{place}: {' '.join(str(error).split())[:300]}"
