"""Optimizers that were not declared, and the mistakes that optimizers have."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from ...aliases import Array
from ...optimizers import BUILT_IN, Optimizer
from ..model.forms import FORMS
from ..model.stepper import Stepper, optimizer_of
from ..task import Task
from .mistake import Mistake, fault, has_several, variant

_COMMON = ("plain", "momentum", "adam", "sparse_adam")
_SOUND_FORMS = ("averaged", "dampened", "look-ahead", "row mean", "row sum")
# These differ from the optimizer's usual form at the very first step.
_WITH_THEIR_FORMS = ("adagrad", "eps inside"), ("rmsprop", "eps inside"), ("nesterov", "look-ahead")


def optimizers(task: Task) -> Iterator[Mistake]:
    declared = optimizer_of(task.method)
    fix = "Take plain steps." if declared.name == "plain" else f"Use {declared.name} as declared."
    sound = partial(variant, "optimizer", fix=fix)
    detail = partial(sound, after="optimizer")
    # This comes before sparse_adam, which gives the same numbers on the plainest inputs.
    computes = "It is lazy: a step leaves the rows that it does not visit, and their state, alone."
    yield detail(computes, keywords={"lazy": True}, rarity=1)
    # A single Nesterov step is only a longer plain one.
    common = (*_COMMON, "nesterov") if task.runs_epochs else _COMMON
    for name in BUILT_IN:
        settings, rarity = Optimizer.of(name).settings, 1 if name in common else 2
        listed = ", ".join(f"{key}={value:g}" for key, value in settings.items() if key != "eps")
        computes = f"The optimizer is {name}{f', with {listed}' if listed else ''}."
        yield sound(computes, keywords={"optimizer": name}, rarity=rarity)
        if "weight_decay" in settings:
            computes = f"The optimizer is {name}, and λ is its weight decay."
            yield sound(computes, keywords={"optimizer": name, "penalty": "decoupled"}, rarity=1)
        fitted = [key for key in settings if key != "eps"]
        choices = fitted[:1], fitted[:2], fitted[2:], fitted
        for keys in dict.fromkeys(tuple(keys) for keys in choices if keys):
            yield _with_settings(name, keys, fix, rarity + (len(keys) + 1) // 2)
        if "weight_decay" in settings:
            yield _with_settings(name, tuple(fitted[:2]), fix, 3, penalty="decoupled")

    for eps in (1e-8, 1e-7, 1e-6, 1e-10):
        keywords, rarity = _settings(("eps",), eps), 1 if eps == 1e-8 else 2
        yield detail(f"ε is {eps:g}.", keywords=keywords, slot="eps", rarity=rarity)
    for start in (1e-3, 1e-8):
        any_eps = partial(_settings, ("eps",))
        yield detail("ε is {0}.", keywords=any_eps, slot="eps", start=(start,), rarity=3)
    computes = (
        "It is dense: every row steps at every batch, on a gradient of 0 if it is not visited."
    )
    yield detail(computes, keywords={"lazy": False})
    computes = "Its t counts every batch, also for a row that the batch does not visit."
    yield detail(computes, keywords={"lazy": True, "clock": "step"}, shows=has_several)
    for name, form in FORMS.items():
        if name.startswith(_SOUND_FORMS):
            yield detail(f"In it, {form.text}.", keywords={"form": name})
    if declared.name == "plain":
        for name, form_name in _WITH_THEIR_FORMS:
            yield from _in_form(name, form_name, fix)


def _in_form(name: str, form: str, fix: str) -> Iterator[Mistake]:
    """An optimizer together with a form, with its usual settings or with a β of its own."""
    keywords, text = {"optimizer": name, "form": form}, FORMS[form].text
    yield variant("optimizer", f"The optimizer is {name}, and {text}.", fix, keywords)
    if "beta" in Optimizer.of(name).settings:
        computes = f"The optimizer is {name}, with beta={{0}}, and {text}."
        yield variant(
            "optimizer",
            computes,
            fix,
            lambda c: keywords | _settings(("beta",), c),
            start=(0.9,),
            rarity=3,
        )


def _settings(keys: tuple[str, ...], *numbers: float) -> dict[str, object]:
    return {"settings": dict(zip(keys, numbers, strict=True))}


def _with_settings(name: str, keys: tuple[str, ...], fix: str, rarity: int, **more: str) -> Mistake:
    def keywords(*numbers: float) -> dict[str, object]:
        return {"optimizer": name, **_settings(keys, *numbers), **more}

    listed = ", ".join(f"{key}={{{place}}}" for place, key in enumerate(keys))
    computes = f"The optimizer is {name}, with {listed}."
    computes += " λ is its weight decay." if more else ""
    start = tuple(min(float(Optimizer.of(name).settings[key]), 0.95) for key in keys)
    return variant("optimizer", computes, fix, keywords, start=start, rarity=rarity)


def faults(task: Task) -> Iterator[Mistake]:
    wrong = partial(fault, after="optimizer")
    fix = "Divide the means by 1 − β₁ᵗ and 1 − β₂ᵗ, where t counts the steps from 1."

    def constant(value: float, t: Array, _: Stepper) -> Array:
        return np.full_like(t, value)

    for computes, timing in {
        "The bias correction is missing.": partial(constant, np.inf),
        "The bias correction is frozen at t = 1.": partial(constant, 1.0),
        "The bias correction is a step ahead: it uses t + 1.": lambda t, _: t + 1,
        "The bias correction is a step late: it uses t − 1.": lambda t, _: (t - 1).clip(1),
        "The bias correction is a step late: the first step has none.": lambda t, _: np.where(
            t > 1, t - 1, np.inf
        ),
        "The bias correction's t counts epochs, and not steps.": lambda t, stepper: constant(
            stepper.epoch, t, stepper
        ),
        "The bias correction's t goes up once for each part.": lambda t, stepper: constant(
            stepper.calls, t, stepper
        ),
    }.items():
        yield wrong("optimizer-fault", computes, fix, {"timing": timing})
    for name, form in FORMS.items():
        advice = "Divide by √v + ε." if name.startswith(("eps", "no root")) else fix
        if not name.startswith(_SOUND_FORMS):
            yield wrong(
                "optimizer-fault", f"In the optimizer, {form.text}.", advice, {"form": name}
            )

    fix = "Make the optimizer and its state once, before the first epoch."
    for span in ("epoch", "step"):
        for lost, with_t in (("state is", True), ("means, but not its t, are", False)):
            computes = f"The optimizer's {lost} reset at every {span}."
            yield wrong("optimizer-fault", computes, fix, {"reset": (span, with_t)})
    fix = "Keep one number of state for each entry of each part."
    for owners, shared in {
        "User u and item u": (True, False),
        "All the users, and all the items,": (False, True),
        "All the users and items": (True, True),
    }.items():
        yield wrong(
            "optimizer-fault", f"{owners} share one optimizer state.", fix, {"shared": shared}
        )
    fix = "Add up each row's gradients first, as coalesce() does, and step once."
    for how in ("in turn", "at once"):
        computes = f"The observations of one row in a batch each take an optimizer step, {how}."
        yield wrong("lost-repeats", computes, fix, {"unmerged": how}, shows=has_several)
    computes = "Each step uses the sum of all gradients so far: p′ = p − η(g₁ + … + gₜ)."
    fix = "Zero the gradient before each batch, as optimizer.zero_grad() does."
    for carried in ((True, True), (True, False)):  # weight decay is not part of .grad
        yield fault("stale-state", computes, fix, {"carried": carried}, rarity=1)
