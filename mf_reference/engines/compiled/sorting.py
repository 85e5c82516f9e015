"""Regrouping the observations in linear time, as a template without constants."""

import numpy as np

from ...aliases import Array
from .simd import pointer, prefetch, prefetch_shared

Columns = tuple[Array, Array, Array]  # The partners, the ratings and the weights.

AHEAD = 16  # How many observations early the place of one is asked for.

WINDOW = 2**15
"""Waves are formed among so many neighbours at a time, which bounds the memory that it takes."""

BREADTH = 8
"""About so many observations a wave keep a core busy. More would only crowd its cache."""


def by_row(rows: Array, columns: Columns, starts: Array, out: Columns) -> None:
    """Copy the observations so that each row's follow on from its start.

    `starts` comes as zeros, one more than there are rows. Absent weights are an empty column.
    """
    (partners, values, weights), (new_partners, new_values, new_weights) = columns, out
    for row in rows:
        starts[np.uint64(row + 1)] += 1
    for row in range(len(starts) - 1):
        starts[row + 1] += starts[row]
    places = starts.copy()
    for t in range(len(rows)):
        coming = places[np.uint64(rows[min(t + AHEAD, len(rows) - 1)])]
        prefetch(pointer(new_partners, coming))
        prefetch(pointer(new_values, coming))
        place = np.uint64(places[rows[t]])
        places[rows[t]] += 1
        new_partners[place], new_values[place] = partners[t], values[t]
        if len(weights):
            new_weights[place] = weights[t]


def take(records: Array, places: Array, out: Array) -> None:
    """out[:] = records[places], with many of them on their way from memory at once."""
    for t in range(len(places)):
        coming = places[min(t + 4 * AHEAD, len(places) - 1)]
        prefetch_shared(pointer(records, coming))
        out[t] = records[np.uint64(places[t])]


def observed(M: Array, R: Array, top: int, users: Array, items: Array, values: Array) -> int:
    """List the cells that M marks, whose first row is user `top`. It returns their number."""
    count = np.uint64(0)
    for i in range(len(M)):
        first = count
        for j in range(M.shape[1]):
            items[count] = j  # Writing each and keeping some is faster than a branch on the mask.
            count += np.uint64(M[i, j] != 0)
        for t in range(first, count):
            users[t], values[t] = top + i, R[i, np.uint64(items[t])]
    return int(count)


def into_waves(records: Array, rows: int) -> None:
    """Reorder SGD's records so that neighbours seldom share a row, as `vectorised.waves` does.

    Each row sees its observations in the same order as before, so no result changes. But a step no
    longer waits for the one before it, and the processor can overlap several.
    """
    last = np.zeros(rows, np.int64)
    waves, places = np.zeros(WINDOW, np.int64), np.zeros(WINDOW + 1, np.int64)
    for start in range(0, len(records), WINDOW):
        window = records[start : start + WINDOW].copy()
        places[:] = 0
        for t in range(len(window)):
            user, item = window[t].user, window[t].item
            waves[t] = max(last[user] - start, last[item] - start, t // BREADTH)
            last[user] = last[item] = start + waves[t] + 1
            places[waves[t] + 1] += 1
        for wave in range(len(window)):
            places[wave + 1] += places[wave]
        for t in range(len(window)):
            records[start + places[waves[t]]] = window[t]
            places[waves[t]] += 1
