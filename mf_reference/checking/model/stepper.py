"""An optimizer at work in the model, with its state and its clock."""

import numpy as np

from ...aliases import Array
from ...optimizers import Optimizer, plain
from .forms import FORMS
from .method import MEAN, Method
from .simulation import Simulation


def optimizer_of(method: Method) -> Optimizer:
    """The method's optimizer, with those of the method's settings that it has."""
    optimizer = Optimizer.of(method.optimizer)
    changed = {name: value for name, value in method.settings if name in optimizer.settings}
    return optimizer._replace(settings=optimizer.settings | changed) if changed else optimizer


def is_adaptive(method: Method) -> bool:
    """Whether a step is about as long as the rate, whatever the size of the gradient."""
    return bool(optimizer_of(method).traits.usual_lr)


def is_lazy(method: Method) -> bool:
    """Whether a step leaves the rows that it does not visit, and their state, as they are."""
    if method.lazy is not None:
        return method.lazy
    return method.penalty != "batch" and optimizer_of(method).traits.lazy


class Stepper:
    """Moves the parts of a run, one gradient at a time."""

    def __init__(self, run: Simulation) -> None:
        self.run, self.method, self.lazy = run, run.method, is_lazy(run.method)
        self.optimizer = optimizer = optimizer_of(run.method)
        self.function, self.settings = optimizer.function, dict(optimizer.settings)
        self.looks_ahead = False
        if self.method.form and optimizer.name in (form := FORMS[self.method.form]).functions:
            self.function, self.looks_ahead = form.functions[optimizer.name], form.looks_ahead
        if self.method.penalty == "decoupled" and "weight_decay" in self.settings:
            self.settings["weight_decay"] = run.l2
        if run.noise:  # such as 0.999, which a narrow dtype does not hold
            shift = run.noise.precision.u * run.noise.rng.uniform(-1, 0)
            self.settings = {name: value * (1 + shift) for name, value in self.settings.items()}
        self.epoch = self.steps = self.calls = 0
        self.states: dict[int, list[Array]] = {}
        self.visits: dict[int, Array] = {}

    def begin(self, span: str) -> None:
        """Count a new "epoch" or "step", at which some code loses its state."""
        if self.method.reset and self.method.reset[0] == span:
            self.states.clear()
            if self.method.reset[1]:
                self.steps = 0
                self.visits.clear()
        if span == "epoch":
            self.epoch += 1
        else:
            self.steps += 1

    def moved(
        self, part: int, x: Array, gradients: list[Array], lr: float, visited: Array
    ) -> Array:
        """A part's values `x` after a step for each of these gradients at once."""
        if self.function is plain:
            step = lr * sum(gradients)
            return x - step * visited[:, None] if self.method.lazy else x - step
        moving = visited if self.lazy else np.ones(len(x), bool)
        clock = [self._clock(part, moving)] if self.optimizer.counts_steps else []
        tables, rows = self._state(part)
        old = [x, *(table[rows] for table in tables)]
        new = old
        for g in gradients:
            result = self.function(x, g, lr, *clock, *old[1:], **self.settings)
            result = result if isinstance(result, tuple) else (result,)
            if len(gradients) == 1:
                new = list(result)
            else:
                reached, triples = g.any(axis=1, keepdims=True), zip(new, result, old, strict=True)
                new = [np.where(reached, a + (total - b), total) for total, a, b in triples]
        which = moving if self.lazy else slice(None)
        for table, values in zip(tables, new[1:], strict=True):
            if self.run.noise:
                stored = np.copysign(self.run.noise.on_stored(values), values)
                values = np.where(values == 0, 0.0, stored)
            table[rows[which]] = values[which]
        return np.where(moving[:, None], new[0], x) if self.lazy else new[0]

    def finish(self) -> None:
        """Go back from the point of the next gradient to the factors, if the two differ."""
        if self.looks_ahead:
            for part, x in self.run.parts.items():
                (velocity,), rows = self._state(part)
                lead = self.run.rate_for(part) * self.settings["beta"] * velocity[rows]
                self.run.parts[part] = x + lead

    def _clock(self, part: int, moving: Array) -> Array:
        """t, for each row."""
        self.calls += 1
        visits = self.visits.setdefault(part, np.zeros(len(moving)))
        visits += moving
        clock = self.method.clock or ("step" if self.optimizer.traits.shared_clock else "row")
        t = np.full(len(moving), float(self.steps)) if clock == "step" else visits.clip(1)
        return (self.method.timing(t, self) if self.method.timing else t)[:, None]

    def _state(self, part: int) -> tuple[list[Array], Array]:
        """The tables that hold a part's state, and the row of them that each of its rows uses."""
        x, (sides_share, rows_share) = self.run.parts[part], self.method.shared
        owner = part - part % 2 if sides_share and part != MEAN else part
        if owner not in self.states:
            shape = max(self.run.case.ratings.shape), x.shape[1]
            self.states[owner] = [np.zeros(shape) for _ in range(self.optimizer.slots)]
        return self.states[owner], np.arange(len(x)) * (not rows_share)
