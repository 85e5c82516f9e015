"""What is being checked: the oracle, the inputs that the code takes, and what is declared of it."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from ..aliases import Device
from ..calling.inputs import takes_list, takes_matrix
from ..optimizers import Optimizer
from .keywords import CALLING, COMPUTING, merged, read_keywords
from .model.links import MODELS
from .model.method import Method
from .oracles import Oracle
from .tolerance.precision import PRECISIONS, Precision


class Task(NamedTuple):
    """Build one with `task_for`."""

    oracle: Oracle
    takes: tuple[str, ...]
    biased: bool
    keywords: Mapping[str, object]
    """As they were given."""
    method: Method
    arrays: str = "numpy"
    dtype: str = "float64"
    device: Device = "cpu"
    missing: int | None = None
    layout: str | None = None
    inputs: tuple[str, ...] = ()
    precision: str | None = None
    accuracy: float = 0.0

    @property
    def rounding(self) -> Precision:
        """The precision that results are held to."""
        return PRECISIONS[self.precision or self.dtype]

    @property
    def draws_start(self) -> bool:
        """Whether the code is a whole trainer, and not a function of the factors."""
        return is_trainer(self.takes)

    @property
    def listed(self) -> bool:
        return takes_list(self.takes)

    @property
    def weighted(self) -> bool:
        return "weights" in self.takes and self.oracle.has_loss

    @property
    def runs_epochs(self) -> bool:
        """Whether the code can be asked for several epochs in a row."""
        return self.oracle.updates and not {"epochs", "epoch", "state"}.isdisjoint(self.takes)

    @property
    def limits(self) -> frozenset[str]:
        """The limits on the inputs: those declared, and those that the code's arguments imply."""
        implied = {
            "nonzero": self.missing == 0,
            "distinct": takes_matrix(self.takes) or not self.listed or self.method.dropout,
            "rated": self.draws_start and {"R", "shape"}.isdisjoint(self.takes),
        }
        return frozenset(self.inputs).union(name for name in implied if implied[name])

    def declaring(self, keywords: Mapping[str, object]) -> "Task":
        """This task with further keywords."""
        declared = merged(self.keywords, keywords)
        if isinstance(settings := declared.get("settings"), Mapping):  # perhaps another optimizer's
            own = Optimizer.of(declared.get("optimizer") or "plain").settings
            declared["settings"] = {name: x for name, x in settings.items() if name in own} or None
        return task_for(self.oracle, self.takes, declared, self.biased)


def is_trainer(takes: tuple[str, ...]) -> bool:
    return {"P", "Q", "factors"}.isdisjoint(takes)


def task_for(
    oracle: Oracle, takes: tuple[str, ...], keywords: Mapping[str, object], biased: bool = False
) -> Task:
    """Validate the keywords. A number that the code neither takes nor declares is 0, or 1."""
    values: dict[str, Any] = read_keywords(oracle, keywords)
    absent = {"lr": 0.0, "l2": 0.0, "mean": 0.0, "batch_size": 1}
    fields = {name: value for name, value in absent.items() if name not in takes}
    fields |= {name: value for name, value in values.items() if name in COMPUTING}
    method = oracle.usual._replace(**fields)  # type: ignore[arg-type]
    _require_settings(method)
    biased = biased or "user_bias" in takes or "item_bias" in takes
    calling = {name: value for name, value in values.items() if name in CALLING}
    task = Task(oracle, takes, biased, keywords, method, **calling)
    if oracle.solves and task.rounding is PRECISIONS["bfloat16"]:
        raise ValueError("Rounding in bfloat16 can explain a wrong solve. Check ALS in float32.")
    return task


def _require_settings(method: Method) -> None:
    optimizer = Optimizer.of(method.optimizer)
    for name, _ in method.settings:
        if name not in optimizer.settings:
            raise ValueError(
                f"settings has {name!r}, but those of the optimizer {optimizer.name} are "
                f"{', '.join(optimizer.settings) or 'none'}."
            )
    if len(method.model_settings) != (wanted := MODELS[method.model].settings):
        raise ValueError(f"model={method.model!r} takes {wanted} number(s) in model_settings=.")
