"""The reader of rating files.

`text` opens a file, `cells` and `regular` split its lines, `numerals` reads numbers, `numbering`
reads ids, and `triples`, `matrix` and `market` each know one layout. The first read imports them.
"""

import os
from typing import Any

from ...validation import choice
from ..ratings import Ratings
from ..tables import renumber, report


def read_ratings(
    path: str | os.PathLike[str],
    *,
    user: Any = None,
    item: Any = None,
    rating: Any = None,
    weight: Any = None,
    layout: str = "rows",
    like: Ratings | None = None,
    header: bool | None = None,
    sep: str | None = None,
    decimal: str | None = None,
    quote: str | None = '"',
    encoding: str = "utf-8",
) -> Ratings:
    """Read a delimited text file or a Matrix Market file, compressed or not.

    Ids are text, kept as typed and numbered by first appearance. Repeated pairs are kept, rows with
    no rating are left out, and both are reported with a `RatingsWarning`. A file that is faulty or
    has two readings raises ValueError. The options are for what the file itself does not tell:

    - `user`, `item`, `rating`, `weight`: a column's name, or its position from 0. `weight=False`
      ignores a column named "weight".
    - `layout`: "rows" (an observation a line) or "matrix" (a user a line, an item a column).
    - `like`: ratings whose numbering to reuse. Unseen ids follow theirs, so the shape may grow.
    - `header`: whether the table's first row holds names.
    - `sep`, `decimal`, `quote`, `encoding`: the separator (" " for any run of spaces and tabs), the
      decimal mark, the quote character (None if there is none) and the text encoding.
    """
    from . import market, matrix, triples
    from .cells import Table
    from .text import open_text

    options = {"user": user, "item": item, "rating": rating, "weight": weight}
    choice("layout", layout, ("rows", "matrix"))
    if decimal is not None:
        choice("decimal", decimal, (".", ","))
    if header not in (None, True, False):
        raise ValueError(f"header is {header!r}, but it must be True, False or None.")
    if not isinstance(path, str | os.PathLike):
        raise ValueError(f"path is a {type(path).__name__}, but it must be the name of a file.")
    with open_text(os.fspath(path), encoding) as text:
        is_market = text.head[:14].lower() == "%%matrixmarket"
        if (is_market or layout == "matrix") and any(options.get(o) is not None for o in options):
            raise ValueError("A matrix has no user, item, rating or weight column to choose.")
        if is_market:
            ratings, unrated = market.read(Table(text, " ", None, "."))
        elif layout == "matrix":
            ratings, unrated = matrix.read(Table(text, sep, quote, decimal), header), 0
        else:
            ratings, unrated = triples.read(Table(text, sep, quote, decimal), header, options)
        if not len(ratings):
            raise ValueError("It holds no ratings." + " Every rating is blank." * bool(unrated))
    report(ratings, os.fspath(path), unrated)
    return renumber(ratings, like)
