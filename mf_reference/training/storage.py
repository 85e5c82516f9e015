"""The model file: a .npz without pickle, as docs/file-formats.md describes it."""

import json
import os
import tokenize
import zipfile
import zlib
from typing import Any

import numpy as np

from ..arguments import as_factors
from ..data import ids
from ..files import replacing
from ..machine import require_memory
from ..validation import choice, count, number
from .run import Epoch, Run, Score

FORMAT, VERSION = "mf_reference model", 1

_FACTORS = ("P", "Q", "user_bias", "item_bias")
_SEEN, _IDS = ("seen_users", "seen_items"), ("user_ids", "item_ids")
_SCALARS = ("mean", "train_mean", "setup_seconds")
# What zipfile, NumPy and json raise for damaged input.
_DAMAGE = (
    *(ValueError, LookupError, TypeError, ArithmeticError, EOFError, RuntimeError, OSError),
    *(SyntaxError, tokenize.TokenError, zipfile.BadZipFile, zlib.error),
)


def save(run: Run, path: str | os.PathLike[str]) -> None:
    """Write the run to exactly that path."""
    about = {"format": FORMAT, "version": VERSION, "rule": str(run.rule)}
    for name in (*_SCALARS, "bounds", "engine", "epoch", "stopped"):
        about[name] = getattr(run, name)
    about["history"] = [epoch._asdict() for epoch in run.history]
    about["test"] = run.test and run.test._asdict()
    arrays: dict[str, Any] = dict(zip(_FACTORS, run.factors, strict=False))
    arrays |= dict(zip(_SEEN, run.seen, strict=True))
    arrays |= {name: ids.pack(x) for name in _IDS if (x := getattr(run, name)) is not None}
    with replacing(path) as file:
        np.savez(file, about=np.frombuffer(json.dumps(about).encode(), np.uint8), **arrays)


def load(path: str | os.PathLike[str]) -> Run:
    """Read a run, after checking all of it."""
    with open(path, "rb") as file:
        try:
            if not zipfile.is_zipfile(file):
                raise ValueError("it is not a whole .npz file")
            with np.lib.npyio.NpzFile(file) as arrays:
                size = sum(entry.file_size for entry in zipfile.ZipFile(file).infolist())
                require_memory(size, f"The model in {path}", "Load it on a larger machine.")
                return _run(arrays)
        except _DAMAGE as error:
            reason = f"it lacks {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
            raise ValueError(f"{path} cannot be loaded as a model: {reason}.") from None


def _run(arrays: Any) -> Run:
    about = json.loads(bytes(arrays["about"])) if "about" in arrays else None
    if not isinstance(about, dict) or about.get("format") != FORMAT:
        raise ValueError("Run.save did not write it")
    if about["version"] != VERSION:
        raise ValueError(
            f"its format has version {about['version']!r}, and this mf_reference reads version "
            f"{VERSION}. Upgrade mf_reference"
        )
    names = _FACTORS if "user_bias" in arrays or "item_bias" in arrays else _FACTORS[:2]
    factors = as_factors([arrays[name] for name in names])
    seen = [np.asarray(arrays[name], bool) for name in _SEEN]
    known = [ids.unpack(np.asarray(arrays[name])) if name in arrays else None for name in _IDS]
    for name, vector, rows in zip(_SEEN + _IDS, seen + known, factors[:2] * 2, strict=True):
        if len(rows) == 0 or (vector is not None and vector.shape != (len(rows),)):
            raise ValueError(f"{name} does not have one entry for each row of the factors")
    low, high = (float(number("bounds", bound, signed=True)) for bound in about["bounds"])
    return Run(
        factors,
        bounds=(low, high),
        seen=(seen[0], seen[1]),
        user_ids=known[0],
        item_ids=known[1],
        rule=str(about["rule"]),
        engine=str(about["engine"]),
        history=[Epoch(**epoch) for epoch in about["history"]],
        epoch=count("epoch", about["epoch"], 0),
        stopped=choice("stopped", about["stopped"], ("finished", "early", "interrupted")),
        test=about["test"] and Score(**about["test"]),
        **{name: number(name, about[name], signed=True) for name in _SCALARS},
    )
