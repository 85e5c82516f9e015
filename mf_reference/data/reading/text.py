"""A file, compressed or not, as blocks of whole lines."""

import bz2
import gzip
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import PurePath
from typing import IO, cast

from ...machine import require_memory
from ..columns import listed

BLOCK = 2**19
MAX_LINE = 2**24
_NOT_TABLES = r"\.(xls[xmb]?|ods|numbers|parquet|feather|jsonl?|pkl|np[yz]|mat|rds)(\.gz)?$"
_DAMAGE = (OSError, EOFError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)


class LineError(ValueError):
    """A fault in one line. `open_text` adds the file's name."""

    def __init__(self, line: int, why: str) -> None:
        super().__init__(f"line {line}: {why}")


class Text:
    """A file that is read once: `head` is its first block, to look at, and `rest` the others.

    If the last line has no line end, `unfinished_line` is its number once its block is read.
    """

    def __init__(self, file: IO[str]) -> None:
        self.unfinished_line: int | None = None
        self.rest = self._blocks(file)
        self.head = next(self.rest, "")

    def _blocks(self, file: IO[str]) -> Iterator[str]:
        """Blocks of text that each end in a newline."""
        line = 1
        while block := file.read(BLOCK):
            end_of_line = file.readline(MAX_LINE)
            line += block.count("\n")
            if len(end_of_line) == MAX_LINE:
                raise LineError(line, f"it is longer than the limit of {MAX_LINE:,} characters.")
            # Each of several files that were joined may bring a byte-order mark.
            block = (block + end_of_line).replace("\ufeff", "")
            if not block.endswith("\n"):
                self.unfinished_line = line
                block += "\n"
            yield block
            line += 1


@contextmanager
def open_text(path: str, encoding: str) -> Iterator[Text]:
    """The file's `Text`. A fault found while it is open is raised with the file's name."""
    try:
        "".encode(encoding)
    except (LookupError, TypeError):
        raise ValueError(f'encoding is {encoding!r}, but it must be one such as "utf-8".') from None
    with ExitStack() as stack:
        file: IO[bytes] = stack.enter_context(open(path, "rb"))
        try:
            file = _unpacked(file, PurePath(path).suffix.lower())
            text = stack.enter_context(io.TextIOWrapper(file, encoding, "surrogateescape"))
            yield Text(text)
        except ValueError as error:
            raise ValueError(_with_name(path, error)) from None
        except _DAMAGE as error:
            message = f"{path}: It is damaged, or not what its name says ({error})."
            raise ValueError(message) from None


def require_room(count: int, id_bytes: int = 0) -> None:
    """Stop reading before the ratings so far, and the text of their ids, outgrow the memory."""
    needed = max(40 * count, 20 * count + id_bytes)
    require_memory(needed, f"Its first {count:,} ratings", "Read a part of the file.")


def refuse_bytes(block: str, line: int) -> None:
    """A byte that cannot be decoded arrives as a surrogate, so that its line can be named."""
    suspect = "\0" in block or not block.isascii()
    if suspect and (bad := re.search("[\0\udc80-\udcff]", block)):
        raise LineError(
            line + block.count("\n", 0, bad.start()),
            f"byte {ord(bad[0]) % 256:#04x} is not text in this encoding. Save the file as CSV "
            'in UTF-8, or pass its encoding, such as encoding="cp1252" or encoding="utf-16".',
        )


def _with_name(path: str, error: ValueError) -> str:
    if kind := re.search(_NOT_TABLES, path.lower()):
        return (
            f"{path}: A .{kind[1]} file is not delimited text. Save it as CSV, or load it as a "
            f"data frame for Ratings.from_frame. Read as text, it gave: {error}"
        )
    return f"{path}, {error}" if isinstance(error, LineError) else f"{path}: {error}"


def _unpacked(file: IO[bytes], suffix: str) -> IO[bytes]:
    if suffix == ".gz":
        return cast(IO[bytes], gzip.open(file))
    if suffix == ".bz2":
        return bz2.open(file)
    if suffix == ".xz":
        return lzma.open(file)
    return _unzip(file) if suffix == ".zip" else file


def _unzip(file: IO[bytes]) -> IO[bytes]:
    """An archive's only file, or else the only one that is named as ratings."""
    archive = zipfile.ZipFile(file)
    names = [name for name in archive.namelist() if not re.search(r"/$|(^|/)\.[^/]*$", name)]
    named = [name for name in names if re.search(r"(^|/)(ratings\.\w+|u\.data)$", name.lower())]
    candidates = named or names
    if len(candidates) != 1:
        raise ValueError(f"It holds {len(names)} files ({listed(names)}). Unpack the one to read.")
    return archive.open(candidates[0])
