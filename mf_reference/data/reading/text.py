"""A file, compressed or not, as blocks of whole lines."""

import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from pathlib import PurePath
from typing import IO

from ..columns import listed

BLOCK = 2**17
MAX_LINE = 2**24
_COMPRESSORS = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma"}
_NOT_TABLES = r"\.(xls[xmb]?|ods|numbers|parquet|feather|jsonl?|pkl|np[yz]|mat|rds)(\.gz)?$"


class LineError(ValueError):
    """A fault in one line. `open_text` adds the file's name."""

    def __init__(self, line: int, why: str) -> None:
        super().__init__(f"line {line}: {why}")


class Text:
    """The lines of a file. `head` holds the first ones, to look at before any are taken."""

    def __init__(self, file: IO[str]) -> None:
        self._file = file
        self._lines_read = 0
        self.head = (self._read(BLOCK) + self.line()).removeprefix("\ufeff")

    @property
    def first_line(self) -> int:
        """The number of the line that the head begins with."""
        return self._lines_read + 1 - self.head.count("\n")

    def skip(self, lines: int) -> None:
        """Drop that many lines from the head."""
        self.head = self.head.split("\n", lines)[-1]

    def blocks(self) -> Iterator[tuple[int, str]]:
        """The number of each block's first line, and the block, which ends in a newline."""
        first, block = self.first_line, self.head
        while block := block or self._read(BLOCK):
            yield first, block
            first, block = self._lines_read + 1, ""

    def line(self) -> str:
        """The line after the latest block."""
        return self._read(0)

    def _read(self, size: int) -> str:
        text, rest = self._file.read(size), self._file.readline(MAX_LINE)
        if len(rest) == MAX_LINE:
            line = self._lines_read + text.count("\n") + 1
            raise LineError(line, f"it is longer than the limit of {MAX_LINE:,} characters.")
        text += rest
        if ("\0" in text or not text.isascii()) and (bad := re.search("[\0\udc80-\udcff]", text)):
            raise LineError(
                self._lines_read + text.count("\n", 0, bad.start()) + 1,
                f"byte {ord(bad[0]) % 256:#04x} is not text in this encoding. Save the file as CSV "
                'in UTF-8, or pass its encoding, such as encoding="cp1252" or encoding="utf-16".',
            )
        text += "\n" if text and text[-1] != "\n" else ""
        self._lines_read += text.count("\n")
        return text


@contextmanager
def open_text(path: str, encoding: str) -> Iterator[Text]:
    """The file's `Text`. A fault found while it is open is raised with the file's name."""
    try:
        "".encode(encoding)
    except (LookupError, TypeError):
        raise ValueError(f'encoding is {encoding!r}, but it must be one such as "utf-8".') from None
    try:
        with ExitStack() as stack:
            file: IO[bytes] = stack.enter_context(open(path, "rb"))
            suffix = PurePath(path).suffix.lower()
            if suffix == ".zip":
                file = _member(stack.enter_context(zipfile.ZipFile(file)))
            elif suffix in _COMPRESSORS:
                file = import_module(_COMPRESSORS[suffix]).open(file)
            yield Text(stack.enter_context(io.TextIOWrapper(file, encoding, "surrogateescape")))
    except ValueError as error:
        if kind := re.search(_NOT_TABLES, path.lower()):
            raise ValueError(
                f"{path}: A .{kind[1]} file is not delimited text. Save it as CSV, or load it as a "
                f"data frame for Ratings.from_frame. Read as text, it gave: {error}"
            ) from None
        raise ValueError(f"{path}{',' if isinstance(error, LineError) else ':'} {error}") from None
    except (
        OSError,
        EOFError,
        RuntimeError,
        zlib.error,
        lzma.LZMAError,
        zipfile.BadZipFile,
    ) as error:
        if getattr(error, "filename", None):
            raise
        raise ValueError(f"{path}: It is damaged, or not what its name says ({error}).") from None


def _member(archive: zipfile.ZipFile) -> IO[bytes]:
    """An archive's only file, or else the only one that is named as ratings."""
    names = [name for name in archive.namelist() if not re.search(r"/$|(^|/)\.[^/]*$", name)]
    named = [name for name in names if re.search(r"(^|/)(ratings\.\w+|u\.data)$", name.lower())]
    if len(named or names) != 1:
        raise ValueError(f"It holds {len(names)} files ({listed(names)}). Unpack the one to read.")
    return archive.open((named or names)[0])
