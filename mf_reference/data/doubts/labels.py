"""Ids in a column that passes for row numbers, such as a pandas index without a name."""

import re

import numpy as np
from numpy.typing import ArrayLike

from ..ids import texts

ENOUGH_LABELS = 100_000  # even among a billion shuffled users, some recur in so many rows


def could_be_ids(cells: ArrayLike) -> bool:
    """Whether the labels of rows repeat in a way that row numbers and times do not."""
    labels = texts(np.asarray(cells)[:ENOUGH_LABELS])
    labels = labels[labels != ""]
    if len(set(labels)) == len(labels) or re.match(r"\d{4}-\d\d-\d\d", labels[0]):
        return False
    if not all(re.fullmatch(r"[0-9]{1,18}", label) for label in labels):
        return True
    # In tables that were joined, the row numbers count up and start again with each part.
    numbers = labels.astype(np.int64)
    first, later = numbers[0], numbers[1:]
    counts_up = later == numbers[:-1] + 1
    starts_again = (later == first) & (numbers[:-1] != first)
    return not (first <= 1 and (counts_up | starts_again).all())
