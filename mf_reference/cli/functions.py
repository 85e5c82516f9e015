"""A user's function, named on the command line as FILE.py:NAME."""

import os
import runpy
import sys
from collections.abc import Callable
from typing import Any


def load_function(place: str) -> Callable[..., Any]:
    """Run the file, as a module that can import its neighbours, and return that function."""
    path, _, name = place.rpartition(":")
    if not os.path.isfile(path):
        raise ValueError(f"There is no file {path!r}. Name a function as FILE.py:NAME.")
    folder = os.path.dirname(os.path.abspath(path))
    if folder not in sys.path:
        sys.path.append(folder)
    try:
        names = runpy.run_path(path)
    except (Exception, SystemExit) as error:
        raise ValueError(f"{path} did not run: {type(error).__name__}: {error}") from None
    if not callable(names.get(name)):
        raise ValueError(f"{path} has no function {name!r}. Name a function as FILE.py:NAME.")
    return names[name]
