"""Looking on while torch code runs, through torch's own hook for that. It changes no result."""

import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

Onlooker = Callable[[str, dict[int | str, Any], Any], None]
"""Is told each function's name, its arguments by place or by name, and its result."""


def watching(onlooker: Onlooker) -> AbstractContextManager[object]:
    """While it is entered, every call of torch in this thread is shown to the onlooker."""
    if (torch := sys.modules.get("torch")) is None:
        return nullcontext()

    class Watching(torch.overrides.TorchFunctionMode):  # type: ignore[name-defined]
        def __torch_function__(
            self,
            function: Callable[..., object],
            _: object,
            args: tuple[object, ...] = (),
            kwargs: dict[str, object] | None = None,
        ) -> object:
            result = function(*args, **kwargs or {})
            arguments = dict[int | str, object](enumerate(args)) | (kwargs or {})
            onlooker(getattr(function, "__name__", ""), arguments, result)
            return result

    return Watching()
