"""A method, written out as equations."""

from collections.abc import Iterator

from ..model.cells import RANDOM_ORDERS
from ..model.clipping import CLIPS, LATE_PENALTY
from ..model.descent import LOOPS, SHRINKS
from ..model.forms import FORMS
from ..model.links import MODELS, TOTALS, dropout_text
from ..model.method import ITEM_BIAS, USER_BIAS, Method, P, Q
from ..model.schedules import schedule_text
from ..model.simulation import OWN_MEANS
from ..model.solving import SOLVERS
from ..model.stepper import is_lazy, optimizer_of
from ..model.terms import COUNTINGS, DIVISORS
from ..task import Task

_LETTERS = {P: "p", Q: "q", USER_BIAS: "b", ITEM_BIAS: "c"}
_SHOWN = ("data_sign", "penalty_sign", "negated", "outside_lr")  # the faults that are written out
_FAULTS = [name for name in Method._fields[Method._fields.index("mask") :] if name not in _SHOWN]


def formula(task: Task, method: Method, has_faults: bool) -> str:
    """What code with this method computes. Faults that have no short form are referred to."""
    oracle, modelled = task.oracle, task.oracle.modelled(method)
    if not oracle.reads_ratings:
        lines = [f"r̂ = {_score(task, method)}"]
    elif not oracle.has_loss:
        lines = [f"e = {_error(task, method)}"]
    elif oracle.differentiates:
        lines = list(_steps(task, modelled))
    else:
        lines = [f"L = {_loss(task, modelled)}", f"e = {_error(task, method)}"]
    if oracle.solves:
        how = SOLVERS[method.solver].text.format(method.solver_steps)
        lines.append(f"It minimises L over {', then '.join(method.sides)}, solving each row {how}.")
    lines += _remarks(task, modelled)
    unwritten = any(getattr(method, name) != Method._field_defaults[name] for name in _FAULTS)
    if has_faults and (unwritten or callable(method.penalty) or not oracle.differentiates):
        lines.append("All this holds except as the findings below say.")
    return "\n".join(lines)


def _score(task: Task, method: Method) -> str:
    terms = ["μ"] if method.mean != 0 else []
    terms += ["b", "c"] if task.biased and method.biases == "added" else []
    return " + ".join([*terms, "p·q"])


def _error(task: Task, method: Method) -> str:
    score = _score(task, method)
    bare = method.model in ("sigmoid", "logistic") or score == "p·q"
    text = MODELS[method.model].formula.format(
        *method.model_settings, score=score if bare else f"({score})"
    )
    return f"w·({text})" if task.weighted and task.oracle.differentiates else text


def _times(factor: float, term: str, *divisors: str | None) -> str:
    text = term if factor == 1 else f"{factor:.10g}{'' if factor % 1 == 0 else '·'}{term}"
    return "/".join([text, *(DIVISORS[name].text for name in divisors if name)])


def _data(method: Method, term: str, halved: bool = False) -> str:
    factor = method.data_factor * (2 if method.scale in ("sum", "mean") else 1) / (1 + halved)
    text = _times(factor, term, "N" if "mean" in method.scale else None, method.data_per)
    return text.replace("0.5·", "½", 1) if factor == 0.5 else text


def _loss(task: Task, method: Method) -> str:
    total = TOTALS[method.loss].text.replace("e²", "w·e²" if task.weighted else "e²")
    text = _data(method, total, halved=True)
    if method.l2 == 0:
        return text
    parts = [part for part in _parts(task) if method.l2_factor[part]]
    norms = " + ".join(_times(method.l2_factor[part], f"Σ‖{_LETTERS[part]}‖²") for part in parts)
    sign = "+" if method.penalty_sign > 0 else "−"
    return f"{text} {sign} {_times(1, f'(λ/2)({norms})', method.l2_per)}" if parts else text


def _parts(task: Task) -> list[int]:
    return [P, Q, USER_BIAS, ITEM_BIAS] if task.biased else [P, Q]


def _steps(task: Task, method: Method) -> Iterator[str]:
    size, order = method.batch_size, method.order
    name = getattr(order, "__name__", str(order))
    visits = RANDOM_ORDERS.get(name, f"in the order {name!r}") if order else "as given"
    if task.oracle.steps and size != "all":
        unit = "rating r" if size == 1 else f"batch of {size or 'batch_size'} ratings r"
        yield f"for each {unit}, {visits}:"
    indent = "  " if task.oracle.steps and size != "all" else ""
    yield f"{indent}e = {_error(task, method)}"
    items_first = method.update.startswith("items")
    for part in [Q, P, *_parts(task)[2:]] if items_first else _parts(task):
        letter, partner = _LETTERS[part], {P: "·q", Q: "·p"}.get(part, "")
        is_second = part == (P if items_first else Q) and method.update not in (
            "simultaneous",
            "biases first",
        )
        fresh = "′" if is_second and "alternating" in method.update else ""
        pull = f"{'' if size == 1 else 'Σ'}e{fresh}{partner}{'′' if is_second else ''}"
        if task.oracle.steps and not method.lr_factor[part]:
            continue
        yield indent + _step(task, method, part, letter, _data(method, pull))


def _step(task: Task, method: Method, part: int, letter: str, pull: str) -> str:
    factor = method.l2_factor[part] * (method.l2 != 0) * (method.penalty != "decoupled")
    factor *= method.shrink == "with the step"
    is_bias = part not in (P, Q)
    if is_bias and method.bias_l2 is not None:
        factor = 1
    penalty = _times(factor, f"λ{letter}", method.l2_per) if factor else ""
    if is_bias:  # it has one column
        penalty = penalty.replace("·k", "").replace("/k", "")
    flip = -1 if method.negated else 1
    data_sign, penalty_sign = flip * method.data_sign, flip * method.penalty_sign

    def signed(*terms: tuple[int, str]) -> str:
        text = "".join(f" {'+' if sign > 0 else '−'} {term}" for sign, term in terms if term)
        return text.removeprefix(" + ").replace(" − ", "−", text.startswith(" − "))

    gradient = signed((penalty_sign, penalty), (-data_sign, pull))
    if not task.oracle.steps:
        return f"∂L/∂{letter} = {gradient}"
    rate = _times(method.lr_factor[part], "η")
    if method.optimizer != "plain":
        return f"{letter}′ = {optimizer_of(method).name}({letter}, {gradient}, {rate})"
    if method.outside_lr:
        return (
            f"{letter}′ = {letter} + {rate}·{signed((data_sign, pull), (-penalty_sign, penalty))}"
        )
    return f"{letter}′ = {letter} + {rate}({signed((data_sign, pull), (-penalty_sign, penalty))})"


def _remarks(task: Task, method: Method) -> Iterator[str]:
    if method.mean not in (0, None):
        yield f"μ is {OWN_MEANS[method.mean] if isinstance(method.mean, str) else method.mean}."
    if method.rescale:
        how = method.rescale if isinstance(method.rescale, str) else f"by {method.rescale:g}"
        yield f"r is the rating, rescaled {how}."
    if method.loss != "squares" and task.oracle.differentiates:
        yield f"e is scaled to be the pull of {TOTALS[method.loss].text}, and not of Σe²."
    if task.oracle.has_loss and method.l2 != 0 and isinstance(method.penalty, str):
        is_plain = method.batch_size == 1 and method.penalty == "observation"
        if not is_plain or method.shrink != "with the step":
            after = "" if method.shrink == "with the step" else f", {SHRINKS[method.shrink]}"
            yield f"The penalty counts {COUNTINGS[method.penalty].text}{after}."
    if method.bias_penalty:
        yield f"That on the biases counts {COUNTINGS[method.bias_penalty].text}."
    numbers = {"η": method.lr if task.oracle.steps else None, "λ": method.l2}
    if fixed := [f"{letter} = {value:g}" for letter, value in numbers.items() if value]:
        yield f"{' and '.join(fixed)}."
    numbers = {"η": method.bias_lr, "λ": method.bias_l2}
    if fixed := [f"{letter} = {value:g}" for letter, value in numbers.items() if value is not None]:
        yield f"For the biases, {' and '.join(fixed)}."
    if method.optimizer != "plain":
        optimizer = optimizer_of(method)
        settings = optimizer.settings | (
            {"weight_decay": "λ"} if method.penalty == "decoupled" else {}
        )
        listed = ", ".join(f"{name}={value}" for name, value in settings.items())
        rows = "only the rows that a step visits" if is_lazy(method) else "every row at every step"
        yield f"{optimizer.name}({listed}) moves {rows}."
        yield from [f"In it, {FORMS[method.form].text}."] if method.form else []
    if method.update.startswith("biases"):
        yield "The biases step first, and e is then computed again."
    if method.schedule:
        yield schedule_text(method)
    if method.clip:
        yield f"Before a step, {CLIPS[method.clip].format(method.clip_at)}."
    if not method.clips_penalty:
        yield LATE_PENALTY
    if method.dropout:
        yield dropout_text(method.dropout)
    if method.nonnegative:
        yield "Negative factors are then set to 0."
    if method.loop != "by epoch":
        yield f"{LOOPS[method.loop].text}."
    if method.half_sweeps:
        yield "An epoch solves for one of those, in turn."
    if method.passes > 1:
        yield f"An epoch does this {method.passes} times."
