"""What `check` and `cases` share: an option for each of the checker's keywords."""

import argparse
import re
import shlex
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from ..checking.keywords import KEYWORDS
from ..checking.oracles import ORACLES
from ..checking.report.wording import Dialect, literal
from ..checking.subjects.protocol import INPUTS
from ..checking.tolerance.precision import PRECISIONS
from ..validation import choice
from .functions import load_function

_HELP = {
    "scale": "half, sum, mean or half_mean",
    "penalty": "row, observation or batch",
    "update": "simultaneous, sequential or alternating",
    "order": "by_user, by_item, row_major, column_major, reversed or any",
    "lr": "a rate that the code has built in",
    "l2": "a penalty that the code has built in",
    "mean": "a number that the code has built in, or ratings",
    "batch_size": "the observations in a step",
    "optimizer": "a built-in's name, or FILE.py:NAME",
    "settings": "the optimizer's, as in beta1=0.8,eps=1e-6",
    "inputs": "limits on the inputs, as in positive,whole",
}
_OWN = ("arrays", "device", "dtype", "missing")  # keywords whose options are added one by one
_LISTS = ("inputs", "sides", "lr_factor", "l2_factor", "model_settings", "dropout")


def add_task_arguments(parser: argparse.ArgumentParser, needs_oracle: bool) -> None:
    add = parser.add_argument
    found = "" if needs_oracle else " (default: worked out)"
    add("--against", required=needs_oracle, choices=ORACLES, help=f"the oracle function{found}")
    add("--dtype", choices=PRECISIONS, help="(default: float64)")
    add(
        "--takes",
        metavar="NAMES",
        help=f"a program's inputs, with commas, from: {' '.join(INPUTS)} (default: "
        "users,items,values,P,Q, with lr and l2 where they apply, and epochs with --optimizer)",
    )
    add("--missing", type=int, choices=[0], help="0 marks the missing cells of R")
    add("--seed", type=int, default=0, help="for the inputs (default: 0)")
    group = parser.add_argument_group(
        "what the code computes",
        "A report gives the options that it passes with. There is one for each keyword in "
        "docs/checking-reference.md.",
    )
    for name in (name for name in KEYWORDS if name not in _OWN):
        group.add_argument(_option(name), metavar="VALUE", help=_HELP.get(name, argparse.SUPPRESS))


def keywords_of(args: argparse.Namespace) -> dict[str, Any]:
    given = {name: value for name in KEYWORDS if (value := getattr(args, name, None)) is not None}
    return {name: value if name in _OWN else _read(name, value) for name, value in given.items()}


def takes_of(args: argparse.Namespace) -> tuple[str, ...]:
    """The inputs of a program."""
    if args.takes is not None:
        names = args.takes.replace(",", " ").split()
        return tuple(dict.fromkeys(choice("An input", name, INPUTS) for name in names))
    oracle, keywords = ORACLES[args.against], keywords_of(args)
    wanted = {
        "lr": oracle.steps,
        "l2": oracle.has_loss,
        "batch_size": "batch_size" in keywords,
        "mean": isinstance(keywords.get("mean"), int | float),
        "epochs": "optimizer" in keywords,
    }
    return ("users", "items", "values", "P", "Q", *(name for name in wanted if wanted[name]))


def dialect(args: argparse.Namespace) -> Dialect:
    """Keywords as this command's options."""

    def command(_: str, oracle: str, keywords: Mapping[str, object]) -> str:
        code = [args.function] if args.exec is None else ["--exec", args.exec]
        code += [] if args.exec is None else ["--takes", ",".join(takes_of(args))]
        head = shlex.join(["mf-reference", "check", *code, "--against", oracle])
        return f"{head} {options(keywords)}".rstrip()

    def options(keywords: Mapping[str, object]) -> str:
        texts = {
            name: getattr(args, name) if callable(x) else _written(x)
            for name, x in keywords.items()
        }
        return " ".join(f"{_option(name)}={shlex.quote(text)}" for name, text in texts.items())

    def advice(text: str) -> str:
        spelled = re.compile(rf"\b({'|'.join(KEYWORDS)})=(?:'(\w+)')?")
        text = spelled.sub(lambda found: f"{_option(found[1])}={found[2] or ''}", text)
        return text.replace(", --", " --")

    return Dialect(options, command, advice)


def _option(keyword: str) -> str:
    return "--" + keyword.replace("_", "-")


def _read(name: str, text: str) -> object:
    if name == "optimizer" and ":" in text:
        return load_function(text)
    if name == "settings":
        pairs = (pair.partition("=") for pair in text.split(","))
        return {key.strip(): _scalar(value) for key, _, value in pairs}
    if name in _LISTS and "," in text:
        return tuple(_scalar(one.strip()) for one in text.split(","))
    return _scalar(text)


def _scalar(text: str) -> object:
    for convert in (int, float):
        with suppress(ValueError):
            return convert(text)
    return {"true": True, "false": False, "none": None}.get(text.lower(), text)


def _written(value: object) -> str:
    if isinstance(value, Mapping):
        return ",".join(f"{key}={_written(one)}" for key, one in value.items())
    if isinstance(value, tuple):
        return ",".join(map(_written, value))
    return value if isinstance(value, str) else literal(value)
