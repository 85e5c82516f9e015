"""Gradient steps: the passes of a run, the batches of a pass, and the phases of a step."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from ...aliases import Array
from ..case import Case
from .cells import Batch
from .clipping import clipped
from .links import Errors
from .method import ITEM_BIAS, MEAN, USER_BIAS, Method, P, Q, side_of
from .schedules import ENDINGS, SCHEDULES
from .simulation import Simulation
from .stepper import Stepper
from .terms import errors_of, gradient, penalty, strength

_USERS, _ITEMS = (P, USER_BIAS, MEAN), (Q, ITEM_BIAS)
_BIASES, _ALL = (USER_BIAS, ITEM_BIAS, MEAN), (P, Q, USER_BIAS, ITEM_BIAS, MEAN)


class Phase(NamedTuple):
    """Parts that move together, and whether they see errors computed afresh."""

    parts: tuple[int, ...]
    fresh: bool = True


class Update(NamedTuple):
    """The phases of a step."""

    text: str
    phases: tuple[Phase, ...]


UPDATES = {
    "simultaneous": Update(
        "p′ = p + η(e·q − λp) and q′ = q + η(e·p − λq), both from the old values", (Phase(_ALL),)
    ),
    "sequential": Update(
        "q′ = q + η(e·p′ − λq), from the new p′ and the old error",
        (Phase(_USERS), Phase(_ITEMS, fresh=False)),
    ),
    "alternating": Update(
        "q′ = q + η(e′·p′ − λq), from the new p′ and the error e′ = r − p′·q",
        (Phase(_USERS), Phase(_ITEMS)),
    ),
    "items sequential": Update(
        "p′ = p + η(e·q′ − λp), from the new q′ and the old error",
        (Phase(_ITEMS), Phase(_USERS, fresh=False)),
    ),
    "items alternating": Update(
        "p′ = p + η(e′·q′ − λp), from the new q′ and the error e′ = r − p·q′",
        (Phase(_ITEMS), Phase(_USERS)),
    ),
    "biases first": Update(
        "the biases first, and then p and q from the error with the new biases",
        (Phase(_BIASES), Phase((P, Q))),
    ),
    "biases first, sequential": Update(
        "the biases first, then p from the error with the new biases, and then q from the new p′",
        (Phase(_BIASES), Phase((P,)), Phase((Q,), fresh=False)),
    ),
}


class Pass(NamedTuple):
    """One pass over the ratings. It may train only some parts, or only one factor."""

    epoch: int
    parts: tuple[int, ...] = _ALL
    factor: int | None = None
    width: int | None = None
    """How many factors the prediction uses, if not all."""


class Loop(NamedTuple):
    """The passes of a run, from its numbers of epochs and factors."""

    text: str
    passes: Callable[[range, range], list[Pass]]


LOOPS = {
    "by epoch": Loop(
        "An epoch is one pass that trains every part", lambda epochs, _: [Pass(e) for e in epochs]
    ),
    "users, then items": Loop(
        "An epoch is a pass that trains the users, and then one that trains the items",
        lambda epochs, _: [Pass(e, parts) for e in epochs for parts in (_USERS, _ITEMS)],
    ),
    "items, then users": Loop(
        "An epoch is a pass that trains the items, and then one that trains the users",
        lambda epochs, _: [Pass(e, parts) for e in epochs for parts in (_ITEMS, _USERS)],
    ),
    "by factor": Loop(
        "One factor at a time is trained for all its epochs",
        lambda epochs, factors: [Pass(e, _ALL, f) for f in factors for e in epochs],
    ),
    "by factor, growing": Loop(
        "One factor at a time is trained for all its epochs, and later ones are not yet used",
        lambda epochs, factors: [Pass(e, _ALL, f, f + 1) for f in factors for e in epochs],
    ),
    "by factor in an epoch": Loop(
        "An epoch is one pass for each factor, which trains that factor alone",
        lambda epochs, factors: [Pass(e, _ALL, f) for e in epochs for f in factors],
    ),
    "an epoch short": Loop(
        "It runs one epoch fewer than it is asked to",
        lambda epochs, _: [Pass(e) for e in epochs[:-1]],
    ),
    "an epoch over": Loop(
        "It runs one epoch more than it is asked to",
        lambda epochs, _: [Pass(e) for e in range(len(epochs) + 1)],
    ),
}


SHRINKS = {
    "with the step": "within the step",
    "after the step": "after the step, by multiplying the row by 1 − ηλ",
    "proximal": "after the step, by dividing the row by 1 + ηλ",
}


def passes(case: Case, method: Method) -> list[Pass]:
    """The passes over the ratings that such code makes."""
    planned = LOOPS[method.loop].passes(range(case.epochs), range(case.sizes.k))
    return [one for one in planned for _ in range(method.passes)]


def batch_size_of(case: Case, method: Method) -> int | None:
    """How many observations a step takes, or None for all."""
    size = case.batch_size if method.batch_size is None else method.batch_size
    return None if isinstance(size, str) else size


class Stepping:
    """Trains a run's parts by gradient steps."""

    def __init__(self, run: Simulation) -> None:
        self.run, self.method, self.stepper = run, run.method, Stepper(run)
        self.carried: dict[int, Array | float] = dict.fromkeys(run.parts, 0.0)
        self.met = np.zeros(2)  # the sum and the number of the ratings so far, for a running mean
        self.drift = dict(enumerate(x.reshape(len(x), -1) for x in run.case.drift or ()))

    def train(self) -> None:
        run, steps = self.run, 0
        for number, this in enumerate(passes(run.case, self.method)):
            self.stepper.begin("epoch")
            whole = run.epoch(number) if number and run.chance.orders else run.first
            for place, batch in enumerate(self._batches(whole)):
                self._step(batch, this, self._decay(this.epoch, steps, place))
                steps += 1
            run.passes_made += 1
            run.before_the_pass = dict(run.parts)
        self.stepper.finish()
        for part, drift in self.drift.items():
            run.parts[part] = run.parts[part] - steps * drift

    def _batches(self, whole: Batch) -> Iterator[Batch]:
        size, count = batch_size_of(self.run.case, self.method), len(whole.cells.users)
        if size is None:
            yield whole
            return
        for start in range(0, count - (count % size if self.method.drop_last else 0), size):
            yield Batch(whole.cells.take(slice(start, start + size)), whole.case, whole)

    def _decay(self, epoch: int, step: int, place: int) -> float:
        """The factor on the rate of a step, which has that place in its epoch."""
        run, method = self.run, self.method
        if method.schedule is None:
            return 1.0
        if method.schedule == "any":
            rates = (1.0, *run.chance.rates)
            return rates[min(epoch, len(rates) - 1)]
        if method.schedule in ENDINGS:
            return ENDINGS[method.schedule].of(epoch, run.asked_for)
        if isinstance(method.decay_by, int):
            t = epoch // method.decay_by
        else:
            t = {"epoch": epoch, "step": step, "step of an epoch": place}[method.decay_by]
        return SCHEDULES[method.schedule].of(t, method.lr_decay)

    def _step(self, batch: Batch, this: Pass, decay: float) -> None:
        run, method = self.run, self.method
        self.stepper.begin("step")
        if method.mean == "running":
            self.met += batch.cells.values.sum(), batch.N
            run.mean = self.met[0] / self.met[1]
        for phase in UPDATES[method.update].phases:
            if phase.fresh:
                errors = errors_of(run, batch, this.width)
            moving = [part for part in phase.parts if part in run.parts and part in this.parts]
            gradients = {part: self._gradients(batch, part, errors) for part in moving}
            if method.clip:
                gradients = self._clipped(batch, gradients, errors)
            for part, pieces in gradients.items():
                rate = decay * run.rate_for(part)
                self._keep(part, self._moved(batch, part, pieces, rate, errors), this)

    def _gradients(self, batch: Batch, part: int, errors: Errors) -> list[Array]:
        """A part's gradient, or for code that does not merge them, that of each observation."""
        if self.method.unmerged and part != MEAN:
            marks = np.eye(len(batch.cells.users))
            return [np.add(*gradient(self.run, batch, part, errors, only)) for only in marks]
        data, slope = gradient(self.run, batch, part, errors)
        slope = slope if self.method.shrink == "with the step" else 0.0
        total = data + slope + self.carried[part]
        if any(self.method.carried):
            piles_data, piles_penalty = self.method.carried
            self.carried[part] = self.carried[part] + piles_data * data + piles_penalty * slope
        return [total]

    def _clipped(
        self, batch: Batch, gradients: dict[int, list[Array]], errors: Errors
    ) -> dict[int, list[Array]]:
        if self.method.clips_penalty:
            return clipped(self.method, gradients)
        late = {part: penalty(self.run, batch, part, errors)[1] for part in gradients}
        data = {part: [g - late[part] for g in pieces] for part, pieces in gradients.items()}
        short = clipped(self.method, data)
        return {part: [g + late[part] for g in pieces] for part, pieces in short.items()}

    def _moved(
        self, batch: Batch, part: int, pieces: list[Array], lr: float, errors: Errors
    ) -> Array:
        run, method = self.run, self.method
        x = before = run.parts[part]
        visited = np.ones(1, bool) if part == MEAN else batch.counts[side_of(part)] > 0
        if method.unmerged == "in turn" and part != MEAN:
            for g, row in zip(pieces, batch.cells.rows(side_of(part)), strict=True):
                x = self.stepper.moved(part, x, [g], lr, np.arange(len(g)) == row)
        else:
            x = self.stepper.moved(part, x, pieces, lr, visited)
        if run.noise and method.optimizer != "plain":  # its own arithmetic rounds the step
            x = np.where(x != before, before + run.noise.on_stored(x - before), x)
        if method.shrink != "with the step":
            decay = lr * np.multiply(*strength(run, batch, part, errors))
            x = x / (1 + decay) if method.shrink == "proximal" else x * (1 - decay)
        if method.nonnegative and part in (P, Q):
            x = np.where(visited[:, None] | (x != before), x.clip(0), x)
        return np.where(x != before, run.noise.on_stepped(x), x) if run.noise else x

    def _keep(self, part: int, x: Array, this: Pass) -> None:
        if this.factor is not None and part in (P, Q):
            x = np.where(np.arange(x.shape[1]) == this.factor, x, self.run.parts[part])
        self.run.parts[part] = x + self.drift[part] if part in self.drift else x
