"""SGD on scalars, as a template: `build` compiles it once for each value of the constants below.

X is flat, with one row of STRIDE numbers for each user and then each item:

    factors, bias | each slot of optimizer state | a batch's gradient | step count, λρ, mark
    0               SPAN                           SUMS                 CLOCK       DECAY MARK

`records` holds the observations: `user` and `item`, as rows of X, `value` less the mean, and
perhaps `weight`. `step` is (lr, the optimizer's settings).
"""

from typing import Any

import numpy as np

from ...optimizers import plain
from .simd import copy, dot, each, load_strided, pointer, prefetch, store_strided

K = WIDTH = SPAN = SUMS = CLOCK = DECAY = MARK = STRIDE = 0  # WIDTH is K, plus 1 with biases
USED = PER_LINE = 0  # how many numbers a row uses, and how many fit a cache line
SLOTS = CLOCKS = 0  # how many state parameters the optimizer has, and whether it has t
WEIGHTED = OWN_DECAY = DECAY_ALL = SIMULTANEOUS = ALTERNATING = False
AHEAD = 0  # how many observations early a row is asked for
OPTIMIZER: Any = plain


def visit(X: Any, records: Any, order: Any, spans: Any, gain: Any, l2: Any, step: Any) -> None:
    """Per-observation SGD over each (start, stop) of `spans`."""
    for n in range(len(spans)):
        stop = spans[n, 1]
        for t in range(spans[n, 0], stop):
            record = _fetch(X, records, order, t, stop)
            p, q = _row(X, record.user), _row(X, record.item)
            pull, old_p, old_q = _pull(record, p, q, gain), _slope(p), _slope(q)
            each(_descend, WIDTH, (p, old_q, pull, _decay(p, l2), _tick(p), step))
            if ALTERNATING:
                pull = _pull(record, p, q, gain)
            toward = old_p if SIMULTANEOUS else _slope(p)
            each(_descend, WIDTH, (q, toward, pull, _decay(q, l2), _tick(q), step))


def visit_batches(
    X: Any, m: int, records: Any, order: Any, ends: Any, gains: Any, l2: Any, step: Any, pulls: Any
) -> None:
    """Mini-batch SGD. Batch n ends at ends[n] and has the gain gains[n]. `pulls` is scratch."""
    start = 0
    for n in range(len(ends)):
        for t in range(start, ends[n]):
            record = _fetch(X, records, order, t, ends[-1])
            p, q = _row(X, record.user), _row(X, record.item)
            pulls[t - start] = pull = _pull(record, p, q, gains[n])
            _collect(p, q, pull, l2)
            if SIMULTANEOUS:
                _collect(q, p, pull, l2)
        for row in range(m) if DECAY_ALL else range(start, ends[n]):
            _flush(_row(X, row if DECAY_ALL else _record(records, order, row).user), l2, step)
        for t in range(ends[n] if SIMULTANEOUS else start, ends[n]):
            record = _record(records, order, t)
            p, q = _row(X, record.user), _row(X, record.item)
            _collect(q, p, _pull(record, p, q, gains[n]) if ALTERNATING else pulls[t - start], l2)
        for row in range(m, len(X) // STRIDE) if DECAY_ALL else range(start, ends[n]):
            _flush(_row(X, row if DECAY_ALL else _record(records, order, row).item), l2, step)
        start = ends[n]


def squares(X: Any, records: Any) -> float:
    """Σ w·e²."""
    total = 0.0
    for t in range(len(records)):
        record = _fetch(X, records, None, t, len(records))
        e = _error(record, _row(X, record.user), _row(X, record.item))
        total += _weighted(record, e * e)
    return total


def _error(record: Any, p: Any, q: Any) -> Any:
    e = record.value - dot(p, q, K)
    return e - p[K] - q[K] if WIDTH > K else e


def _weighted(record: Any, x: Any) -> Any:
    return record.weight * x if WEIGHTED else x


def _pull(record: Any, p: Any, q: Any, gain: Any) -> Any:
    return _weighted(record, gain) * _error(record, p, q)


def _decay(row: Any, l2: Any) -> Any:
    return row[DECAY] if OWN_DECAY else l2


def _slope(partner: Any) -> Any:
    """∂prediction/∂row: a copy of the partner's factors, and 1 for the bias."""
    slope = copy(partner, WIDTH)
    if WIDTH > K:
        slope[K] = 1
    return slope


def _gradient(f: int, row: Any, slope: Any, pull: Any, decay: Any) -> Any:
    return decay * row[f] - pull * slope[f]


def _move(f: int, row: Any, g: Any, clock: Any, step: Any) -> None:
    state = load_strided(row, f + SPAN, SPAN, SLOTS)
    store_strided(row, f, SPAN, OPTIMIZER(row[f], g, step[0], *(clock + state + step[1])))


def _descend(f: int, row: Any, slope: Any, pull: Any, decay: Any, clock: Any, step: Any) -> None:
    _move(f, row, _gradient(f, row, slope, pull, decay), clock, step)


def _add_gradient(f: int, row: Any, slope: Any, pull: Any, decay: Any) -> None:
    row[SUMS + f] += _gradient(f, row, slope, pull, decay)


def _spend_gradient(f: int, row: Any, l2: Any, clock: Any, step: Any) -> None:
    g = row[SUMS + f] + l2 * row[f] if DECAY_ALL else row[SUMS + f]
    row[SUMS + f] = 0
    _move(f, row, g, clock, step)


def _collect(row: Any, partner: Any, pull: Any, l2: Any) -> None:
    each(_add_gradient, WIDTH, (row, _slope(partner), pull, _decay(row, l2)))
    row[MARK] = 1


def _flush(row: Any, l2: Any, step: Any) -> None:
    if DECAY_ALL or row[MARK]:
        row[MARK] = 0
        each(_spend_gradient, WIDTH, (row, l2, _tick(row), step))


def _tick(row: Any) -> Any:
    if CLOCKS:
        row[CLOCK] += 1
    return load_strided(row, CLOCK, 1, CLOCKS)


def _row(X: Any, index: Any) -> Any:
    return pointer(X, index * STRIDE)


def _record(records: Any, order: Any, t: int) -> Any:
    return records[t] if order is None else records[order[t]]


def _fetch(X: Any, records: Any, order: Any, t: int, stop: int) -> Any:
    """The record of visit t, after asking memory for what later visits need."""
    if order is not None:
        later = order[min(t + AHEAD + 64, stop - 1)]
        prefetch(pointer(records, later))
        prefetch(pointer(records, np.int64(later) + 1))  # a record may straddle two cache lines
    coming = _record(records, order, min(t + AHEAD, stop - 1))
    for f in range(0, USED, PER_LINE):
        prefetch(pointer(X, coming.user * STRIDE + f))
        prefetch(pointer(X, coming.item * STRIDE + f))
    return _record(records, order, t)
