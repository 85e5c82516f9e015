"""A delimited file as a table: a sample to look at, and then all its rows in batches."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...aliases import Array
from .. import numerals
from ..columns import listed, named_roles, shown
from ..numerals import Markers
from ..tables import SAMPLE
from .splitting import Rows, Splitter, is_filled
from .text import LineError, Text

_SEPARATORS = ("::", "\t", ";", ",", "|", " ")
_COMMENT = "^(#|%|```)"


class Row(NamedTuple):
    """A row of the sample: its cells, its line, and the line after it."""

    cells: list[str]
    line: int
    next_line: int


class Sheet:
    """The cells of a delimited file. `sample` holds the first rows that are not blank."""

    def __init__(self, text: Text, sep: str | None, quote: str | None, decimal: str | None) -> None:
        self.head, self._text = text.head, text
        if declared := re.match(r'"?sep=([^"\'\n])"?[,;\t]*(?=\n)', self.head):  # as Excel reads it
            sep = sep or declared[1]
            self.head = self.head[declared.end() :]
        self.sep = sep or _likeliest_separator(self.head, quote)
        self._splitter = Splitter(self.sep, quote)
        self.sample = _sample(self._splitter.split(self.head), SAMPLE)
        self._decimal = decimal

    def batches(self, start: int, width: int, least: int) -> Iterator[Rows]:
        """The rows from line `start` on. Each must have from `least` to `width` cells."""
        head = self.head.split("\n", start - 1)[-1]
        above = [row.cells for row in self.sample if row.line < start]
        for rows in self._splitter.split_all(chain([head], self._text.rest), start):
            rows = self._without_headings(rows, above)
            yield rows if np.all(rows.widths == width) else self._fitting(rows, width, least)

    def refuse_cut(self, rows: Rows, width: int) -> None:
        """Refuse a last line that stops, with no line end, after just this many cells."""
        if not len(rows.lines) or rows.lines[-1] != self._text.unfinished_line:
            return
        if rows.widths[-1] == width:
            raise LineError(
                rows.lines[-1],
                f"the file stops after {counted(rows.row(-1))} where other rows go on, so the last "
                "may be cut short. Get the whole file, or end the line if it is complete.",
            )

    def settle_decimal_mark(self, cells: Iterable[str]) -> None:
        """Take the decimal mark from these cells, unless an option gave it."""
        self._decimal = self._decimal or numerals.decimal_mark(cells)

    def numbers(self, cells: pa.Array, lines: Array, markers: Markers) -> Array:
        """Cells as finite floats, with NaN for a missing one. `lines` has each cell's line."""
        values = markers.blank_out(self._floats(cells, lines, markers))
        if np.isinf(values).any():
            at = np.isinf(values).argmax()
            why = "is not a finite number. Correct it, or pass it as missing= if it is no rating."
            raise LineError(lines[at], f"{values[at]} {why}")
        return values

    def advice(self) -> str:
        """What to add to an error that repeated separators may have caused."""
        if self.sep == " " or len(self.sep) > 1 or 2 * self.sep not in self.head:
            return ""
        sep = self.sep.replace("\t", r"\t")
        return f' If a run of separators stands for one, pass sep="{sep}+".'

    def _floats(self, cells: pa.Array, lines: Array, markers: Markers) -> Array:
        # Where semicolons separate cells, 1.250 is as likely to mean 1250.
        points_are_decimal = self._decimal == "." or (self._decimal is None and self.sep != ";")
        if points_are_decimal:
            with suppress(pa.ArrowInvalid):
                return np.asarray(cells.cast(pa.float64()))
        spellings = cells.dictionary_encode()
        values = np.full(len(spellings.dictionary), np.nan)
        for at, cell in enumerate(spellings.dictionary.to_pylist()):
            try:
                if not markers.has_word(cell):
                    values[at] = numerals.value(cell, self._decimal, points_are_decimal)
            except ValueError as error:
                why = str(error)
                if named_roles([cell]):
                    why = (
                        f"{shown(cell)} is not a number, but the name of a column. If files were "
                        "joined, give them all the same header and order of columns."
                    )
                raise LineError(lines[cells.index(cell).as_py()], why) from None
        return values[np.asarray(spellings.indices)]

    def _without_headings(self, rows: Rows, above: list[list[str]]) -> Rows:
        """Drop what heads the later parts of joined files: copies of the rows `above` the table."""
        # Where blanks separate cells, a comment can have as many as the table does.
        marks = ["#", "%"] if self.sep == " " else []
        openings = pa.array(marks + [cells[0] for cells in above], pa.string())
        keep = np.ones(len(rows.lines), bool)
        for at in np.flatnonzero(pc.is_in(rows.columns(0), openings)).tolist():
            cells = rows.row(at)
            if cells in above and not any(map(numerals.is_word, cells)):
                raise LineError(
                    rows.lines[at],
                    f"{listed(cells)} could be ratings, or the first row again. Remove each such "
                    "row. If it holds ratings, remove only the first and pass header=False.",
                )
            keep[at] = cells not in above and not (cells and cells[0] in marks)
        return rows if keep.all() else rows.where(keep)

    def _fitting(self, rows: Rows, width: int, least: int) -> Rows:
        """Drop the blank lines and comments among rows of other widths, and check the rest."""
        filled_before = np.append(0, np.cumsum(is_filled(rows.cells)))
        filled_to_end = filled_before[rows.starts + rows.widths]
        blank = filled_to_end == filled_before[rows.starts]
        too_long = filled_to_end > filled_before[rows.starts + np.minimum(rows.widths, width)]
        too_short = rows.widths < least
        if self._splitter.in_runs:  # an empty cell leaves no trace, so any may be the lacking one
            too_short |= (least < rows.widths) & (rows.widths < width)
        marked = np.asarray(pc.match_substring_regex(rows.columns(0), _COMMENT))
        comment = marked & (too_long | (rows.widths < width))
        keep = (rows.widths == width) | ~(blank | comment)
        if (bad := keep & (too_long | too_short)).any():
            at = int(bad.argmax())
            raise LineError(
                rows.lines[at],
                f"the row has {counted(rows.row(at))}, but the table's first row has {width}. "
                f"Correct or remove one of them. A cell that holds {self.sep!r} needs quotes."
                + self.advice(),
            )
        return rows.where(keep)


def is_comment(cells: list[str]) -> bool:
    """Whether a row begins as a comment or a code fence does."""
    return bool(re.match(_COMMENT, cells[0]))


def counted(cells: list[str]) -> str:
    """A row for a message, with the number of its cells."""
    noun = "cell" if len(cells) == 1 else "cells"
    return f"{len(cells)} {noun} ({listed(cells)})"


def _sample(rows: Rows, size: int) -> list[Row]:
    """The first `size` rows that are not blank, and more if most of those are comments."""
    sample: list[Row] = []
    for at, (line, next_line) in enumerate(pairwise(rows.lines.tolist())):
        if any(cells := rows.row(at)):
            sample.append(Row(cells, line, next_line))
        if len(sample) >= size and not is_comment(sample[-size // 2].cells):
            break
    return sample


def _likeliest_separator(head: str, quote: str | None) -> str:
    """The first one that cuts out numbers or column names about as well as any other does."""
    scores = dict.fromkeys(_SEPARATORS, 0)
    for sep in _SEPARATORS:
        if sep not in head and sep != " ":
            continue
        for cells, _, _ in _sample(Splitter(sep, quote).split(head), SAMPLE // 5):
            telling = any(map(numerals.readings, cells)) or named_roles(cells) > 1
            if telling and not is_comment(cells):
                scores[sep] += min(len(cells) - 1, 2)
    best = max(scores.values())
    if not best:
        return "\t" if "\t" in head else ","
    return next(sep for sep in _SEPARATORS if 2 * scores[sep] > best)
