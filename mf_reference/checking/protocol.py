"""Inputs and results as JSON, for programs in other languages and for test vectors."""

import json
import re
from typing import Any

import numpy as np

from ..objective import PARTS
from .case import Result
from .subject import Unusable
from .task import Task

VERSION = 1

_PRINTED_NAN = re.compile(rb"-?\b(nan|inf|infinity)\b(?=\s*[],}])", re.IGNORECASE)


def request(task: Task, given: dict[str, Any]) -> dict[str, Any]:
    """The sizes, and each input with its matrices flattened row by row."""
    (m, k), n = given["P"].shape, len(given["Q"])
    sizes = {"m": m, "n": n, "k": k} | ({"N": len(given["users"])} if task.listed else {})
    return sizes | {name: _plain(x) for name, x in given.items()}


def response(task: Task, result: Result) -> dict[str, Any]:
    """What a program answers with."""
    return dict(zip(_names(task), map(_plain, result), strict=True))


def parse(task: Task, asked: dict[str, Any], line: bytes) -> Any:
    """The result in a program's line. ValueError means that it does not speak the protocol."""
    try:
        answer = json.loads(_PRINTED_NAN.sub(b"null", line), parse_int=float)
    except (ValueError, RecursionError):
        raise ValueError("is not JSON") from None
    if not isinstance(answer, dict):
        raise ValueError("is not a JSON object")
    if "error" in answer:
        raise Unusable(f"reports the error {str(answer['error'])[:300]!r}")
    m, n, k = (asked[key] for key in "mnk")
    cells = (asked["N"],) if task.listed else (m, n)
    shapes = dict(zip(PARTS, [(m, k), (n, k), (m,), (n,)], strict=True)) | {"loss": ()}
    parts = [_array(name, answer, shapes.get(name, cells)) for name in _names(task)]
    return parts if len(parts) > 1 else parts[0]


def _names(task: Task) -> tuple[str, ...]:
    if task.oracle in ("predict", "residual", "loss"):
        return (task.oracle,)
    return PARTS[: 4 if task.biased else 2]


def _array(name: str, answer: dict[str, Any], shape: tuple[int, ...]) -> Any:
    if name not in answer:
        raise ValueError(f'has no "{name}"')
    numbers = answer[name] if isinstance(answer[name], list) else [answer[name]]
    if not all(x is None or type(x) is float for x in numbers):
        raise ValueError(f'has a "{name}" that is not a flat list of numbers')
    if len(numbers) != np.prod(shape):
        raise Unusable(
            f'returns {len(numbers)} numbers for "{name}" instead of {np.prod(shape):.0f}'
        )
    return np.array(numbers, float).reshape(shape)


def _plain(x: Any) -> Any:
    """Numbers that JSON can hold: NaN becomes null."""
    x = np.asarray(x)
    x = np.where(np.isnan(x), None, x) if np.isnan(x).any() else x
    return x.ravel().tolist() if x.ndim else x.item()
