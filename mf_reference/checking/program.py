"""A program in any language, as a function that the checker can call."""

import json
import os
import selectors
import signal
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from inspect import Parameter, Signature
from typing import Any

from . import protocol
from .subject import Unusable
from .task import Task

_CRASHES = 3  # in a row, before a program that has never answered is given up


class Program:
    """Each call writes a line of JSON to the program and reads one back. Use it in a `with`.

    After a crash the program is started again, so that its other mistakes can still be found.
    After a hang or a line that breaks the protocol it is ended, and every later call fails.
    """

    is_program = True

    def __init__(self, command: Sequence[str], task: Task, timeout: float) -> None:
        if os.name != "posix":
            raise ValueError("Checking a program needs Linux or macOS. Use mf-reference cases.")
        self.command, self.task, self.timeout = command, task, timeout
        self.__name__ = os.path.basename(command[0])
        self.__signature__ = Signature([Parameter(x, Parameter.KEYWORD_ONLY) for x in task.takes])
        self.given_up: str | None = None
        self.crashes: float = 0
        self.process: Any = None

    def __enter__(self) -> "Program":
        self._start()  # so that a command that cannot start is an OSError, and not a finding
        return self

    def __exit__(self, *_: object) -> None:
        self._end(patience=0.5)

    def __call__(self, **given: Any) -> Any:
        if self.given_up:
            raise Unusable(self.given_up)
        if self.process is None:
            self._start()
        asked = protocol.request(self.task, given)
        head = {"version": protocol.VERSION, "oracle": self.task.oracle, "dtype": self.task.dtype}
        longest = 2**16 + 400 * ((asked["m"] + asked["n"]) * (asked["k"] + 1) + self._cells(asked))
        line = self._exchange(json.dumps(head | asked).encode() + b"\n", longest)
        self.crashes = -float("inf")
        try:
            return protocol.parse(self.task, asked, line)
        except ValueError as error:
            raise self._give_up(f"prints a line that {error}: {_excerpt(line[:60])}") from None

    def _cells(self, asked: dict[str, Any]) -> int:
        return asked["N"] if self.task.listed else asked["m"] * asked["n"]

    def _start(self) -> None:
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(
            self.command, 0, stdin=pipe, stdout=pipe, stderr=pipe, start_new_session=True
        )
        os.set_blocking(self.process.stdin.fileno(), False)
        self.complaints = b""

    def _exchange(self, request: bytes, longest: int) -> bytes:
        """Write and read at once, so that no pipe can fill up and stall both sides."""
        process, unsent, line = self.process, memoryview(request), bytearray()
        deadline = time.monotonic() + self.timeout
        with selectors.DefaultSelector() as pipes:
            pipes.register(process.stdin, selectors.EVENT_WRITE)
            pipes.register(process.stdout, selectors.EVENT_READ)
            pipes.register(process.stderr, selectors.EVENT_READ)
            while (left := deadline - time.monotonic()) > 0:
                for key, _ in pipes.select(min(left, 0.2)):
                    chunk = b""
                    if key.fileobj is process.stdin:
                        try:
                            unsent = unsent[os.write(key.fd, unsent[: 2**16]) :]
                        except BrokenPipeError:
                            unsent = unsent[:0]
                    elif key.fileobj is process.stdout:
                        line += (chunk := os.read(key.fd, 2**16))
                        if b"\n" in chunk:
                            return bytes(line)
                    else:
                        chunk = os.read(key.fd, 2**16)
                        self.complaints = (self.complaints + chunk)[-300:]
                    if not (unsent if key.fileobj is process.stdin else chunk):
                        pipes.unregister(key.fileobj)
                if len(line) > longest:
                    raise self._give_up(f"prints {len(line):,} bytes without ending the line")
                if not pipes.get_map() and process.poll() is not None:
                    raise self._crash(line)
        if process.poll() is not None:  # a child of the program still holds its pipes
            self.given_up = str(self._crash(line))
            raise Unusable(self.given_up)
        raise self._give_up(
            f"gives no answer within {self.timeout:g} s, and was ended. End each answer with a "
            "newline and flush it, or raise --timeout"
        )

    def _crash(self, line: bytearray) -> Unusable:
        status = self.process.returncode
        reason = f"exits with status {status} before it has answered"
        if status < 0:
            reason = f"is killed by signal {-status} ({signal.strsignal(-status)})"
        if status == 0:
            reason += ". It must answer line after line until its input ends"
        reason += f". Its unfinished line: {_excerpt(line[:120])}" if line else ""
        self.crashes += 1
        if self.crashes >= _CRASHES:
            return self._give_up(reason)
        self._end()
        return Unusable(self._with_complaints(reason))

    def _give_up(self, reason: str) -> Unusable:
        self._end()
        self.given_up = self._with_complaints(reason)
        return Unusable(self.given_up)

    def _with_complaints(self, reason: str) -> str:
        return reason + f". Its standard error: {_excerpt(self.complaints)}" * bool(self.complaints)

    def _end(self, patience: float = 0) -> None:
        """End the program and whatever it started."""
        process, self.process = self.process, None
        if process is None:
            return
        process.stdin.close()
        try:
            with suppress(subprocess.TimeoutExpired):
                process.wait(patience)
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            process.stdout.close()
            process.stderr.close()


def _excerpt(text: bytes | bytearray) -> str:
    return repr(text.decode(errors="replace").strip())
