"""SGD on scalars, as a template: `build` compiles it once for each value of the constants below.

X is flat, with one row of STRIDE numbers for each user and then each item:

    factors, bias | each slot of optimizer state | a batch's gradient | step count, ρ, mark
    0               SPAN                           SUMS                 CLOCK   SHARE  MARK

`records` holds the observations: `user` and `item`, as rows of X, `value` less the mean, and
perhaps `weight`. `order` indexes them, or is None for the order in which they lie.
"""

from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ...aliases import Array
from ...optimizers import OptimizerFunction, plain
from .simd import (
    call,
    compute_now,
    dot,
    each,
    load_strided,
    pointer,
    prefetch,
    prefetch_shared,
    store_strided,
)

Row: TypeAlias = Any  # A pointer to the start of a row, which exists only in compiled code.
Record: TypeAlias = Any
Clock: TypeAlias = tuple[float, ...]  # The optimizer's t, or nothing if it takes none.
ByEntry: TypeAlias = tuple[float, ...]  # One number for a whole row, or a second for its bias.

REAL: type = float
K = WIDTH = SPAN = SUMS = CLOCK = SHARE = MARK = STRIDE = 0  # WIDTH is K, plus 1 with biases.
USED = PER_LINE = 0  # How many numbers a row uses, and how many fit a cache line.
AHEAD = 0  # How many observations early a row is asked for.
OPTIMIZER: OptimizerFunction = plain
SLOTS = CLOCKS = 0  # How many state parameters the optimizer has, and whether it has t.
SHARED_CLOCK = False  # Whether t counts all batches, and not just those that move the row.
EVERY_ROW = False  # Whether a batch also moves the rows that it does not visit.
OWN_SHARE = False  # Whether a visit counts row[SHARE] of the penalty, and not all of it.
DECAY_ONCE = False  # Whether each step adds the penalty, once.
BATCHED = False  # Whether the rows have sums, for `visit_batches`.
WEIGHTED = SIMULTANEOUS = ALTERNATING = False


class SideSettings(NamedTuple):
    """How the users' rows move, or the items'."""

    lr: ByEntry
    l2: ByEntry
    of_optimizer: tuple[float, ...]


Visit: TypeAlias = tuple[float, Clock, SideSettings]  # A row's share of its penalty comes first.


def visit(
    X: Array,
    records: Array,
    order: Array | None,
    spans: Array,
    gain: float,
    users: SideSettings,
    items: SideSettings,
) -> None:
    """Per-observation SGD. Each span is (start, stop, the number of visits before it).

    A step has to wait for its p·q. So that is computed one visit early, which gives the processor
    other work meanwhile, and computed again if the step in between has moved p or q.
    """
    for n in range(len(spans)):
        start, stop, earlier = spans[n, 0], spans[n, 1], spans[n, 2]
        if start == stop:
            continue
        record = _record(records, order, start)
        p, q = _row(X, record.user), _row(X, record.item)
        product = dot(p, q, K)
        for t in range(start, stop):
            _ask_ahead(X, records, order, t, stop)
            pull = _pull(record, p, q, product, gain)

            following = _record(records, order, min(t + 1, stop - 1))
            next_p, next_q = _row(X, following.user), _row(X, following.item)
            product = dot(next_p, next_q, K)
            compute_now(product)
            shares_a_row = following.user == record.user or following.item == record.item

            batch = earlier + t - start
            of_p, of_q = (_share(p), _tick(p, batch), users), (_share(q), _tick(q, batch), items)
            if SIMULTANEOUS:
                each(_descend_both, WIDTH, (p, q, pull, of_p, of_q))
            else:
                each(_descend_one, WIDTH, (p, q, pull, of_p))
                if ALTERNATING:
                    pull = _pull(record, p, q, dot(p, q, K), gain)
                each(_descend_one, WIDTH, (q, p, pull, of_q))

            record, p, q = following, next_p, next_q
            if shares_a_row:
                product = dot(p, q, K)


def visit_batches(
    X: Array,
    m: int,
    records: Array,
    order: Array | None,
    ends: Array,
    gains: Array,
    users: SideSettings,
    items: SideSettings,
    pulls: Array,
    waiting: Array,
) -> None:
    """Mini-batch SGD. Each batch has its end and its gain.

    `pulls` is room for one batch, and `waiting` for its users and for its items.
    """
    start, waiting_users, waiting_items = 0, pointer(waiting[0], 0), pointer(waiting[1], 0)
    for batch in range(len(ends)):
        stop, gain = ends[batch], gains[batch]
        user_count = item_count = 0
        for t in range(start, stop):
            _ask_ahead(X, records, order, t, ends[-1])
            record = _record(records, order, t)
            p, q = _row(X, record.user), _row(X, record.item)
            pulls[t - start] = pull = _pull(record, p, q, dot(p, q, K), gain)
            _collect(p, q, pull, users)
            if SIMULTANEOUS:
                _collect(q, p, pull, items)
            user_count = _enlist(X, record.user, waiting_users, user_count)
            item_count = _enlist(X, record.item, waiting_items, item_count)

        if EVERY_ROW:
            for user in range(m):
                _spend(_row(X, user), batch, users)
        else:
            _spend_all(X, waiting_users, user_count, batch, users)

        if not SIMULTANEOUS:
            for t in range(start, stop):
                record = _record(records, order, t)
                p, q = _row(X, record.user), _row(X, record.item)
                pull = _pull(record, p, q, dot(p, q, K), gain) if ALTERNATING else pulls[t - start]
                _collect(q, p, pull, items)

        if EVERY_ROW:
            for item in range(m, len(X) // STRIDE):
                _spend(_row(X, item), batch, items)
        else:
            _spend_all(X, waiting_items, item_count, batch, items)
        start = stop


def squares(X: Array, records: Array) -> float:
    """Σ w·e²."""
    total = 0.0
    for t in range(len(records)):
        coming = _record(records, None, min(t + AHEAD, len(records) - 1))
        for f in range(0, WIDTH, PER_LINE):  # Other threads may be reading the same rows.
            prefetch_shared(pointer(X, coming.user * STRIDE + f))
            prefetch_shared(pointer(X, coming.item * STRIDE + f))
        record = _record(records, None, t)
        p, q = _row(X, record.user), _row(X, record.item)
        e = _error(record, p, q, dot(p, q, K))
        total += _weighted(record, e * e)
    return total


# The step. A function whose first parameter is f runs for each entry of a row.


def _error(record: Record, p: Row, q: Row, product: float) -> float:
    e = record.value - product
    return e - p[K] - q[K] if WIDTH > K else e


def _weighted(record: Record, x: float) -> float:
    return record.weight * x if WEIGHTED else x


def _pull(record: Record, p: Row, q: Row, product: float, gain: float) -> float:
    return _weighted(record, gain) * _error(record, p, q, product)


def _share(row: Row) -> float:
    """How much of its penalty one visit to this row counts."""
    return row[SHARE] if OWN_SHARE else REAL(1)


def _slope(f: int, partner: Row) -> float:
    """∂prediction/∂entry: the partner's factor, or 1 for the bias."""
    factor = partner[f]
    return factor if f < K else REAL(1)


def _for_entry(f: int, values: ByEntry) -> float:
    return values[0] if f < K else values[-1]


def _gradient(
    f: int, row: Row, slope: float, pull: float, share: float, side: SideSettings
) -> float:
    return share * _for_entry(f, side.l2) * row[f] - pull * slope


def _move(f: int, row: Row, g: float, clock: Clock, side: SideSettings) -> None:
    """Hand one entry and its state to the optimizer, and store what comes back."""
    state = load_strided(row, f + SPAN, SPAN, SLOTS)
    operands = (row[f], g, _for_entry(f, side.lr))
    store_strided(row, f, SPAN, call(OPTIMIZER, operands + clock + state + side.of_optimizer))


def _descend(f: int, row: Row, slope: float, pull: float, visit: Visit) -> None:
    share, clock, side = visit
    _move(f, row, _gradient(f, row, slope, pull, share, side), clock, side)


def _descend_one(f: int, row: Row, partner: Row, pull: float, visit: Visit) -> None:
    _descend(f, row, _slope(f, partner), pull, visit)


def _descend_both(f: int, p: Row, q: Row, pull: float, of_p: Visit, of_q: Visit) -> None:
    slope_of_p, slope_of_q = _slope(f, q), _slope(f, p)
    _descend(f, p, slope_of_p, pull, of_p)
    _descend(f, q, slope_of_q, pull, of_q)


def _tick(row: Row, batch: int) -> Clock:
    """Count a step of this row. A shared clock is advanced once, after the epoch."""
    if SHARED_CLOCK:
        return (row[CLOCK] + REAL(batch + 1),)
    if CLOCKS:
        row[CLOCK] += 1
    return load_strided(row, CLOCK, 1, CLOCKS)


# A batch first collects each row's gradient, and then spends it on one step.


def _collect(row: Row, partner: Row, pull: float, side: SideSettings) -> None:
    each(_collect_entry, WIDTH, (row, partner, pull, _share(row), side))


def _collect_entry(
    f: int, row: Row, partner: Row, pull: float, share: float, side: SideSettings
) -> None:
    row[SUMS + f] += _gradient(f, row, _slope(f, partner), pull, share, side)


def _enlist(X: Array, index: int, waiting: Row, count: int) -> int:
    """List a row unless its mark says that it is listed, and return the new count.

    Writing each and keeping some is faster than a branch, which could not be predicted.
    """
    row = _row(X, index)
    is_new = row[MARK] == 0
    waiting[count], row[MARK] = index, 1
    return count + is_new


def _spend_all(X: Array, waiting: Row, count: int, batch: int, side: SideSettings) -> None:
    """A step for each of the listed rows, which are asked for a few steps early."""
    for n in range(count):
        coming = waiting[min(n + AHEAD // 2, count - 1)]
        for f in range(0, USED, PER_LINE):
            prefetch(pointer(X, coming * STRIDE + f))
        _spend(_row(X, waiting[n]), batch, side)


def _spend(row: Row, batch: int, side: SideSettings) -> None:
    row[MARK] = 0
    each(_spend_entry, WIDTH, (row, _tick(row, batch), side))


def _spend_entry(f: int, row: Row, clock: Clock, side: SideSettings) -> None:
    g = row[SUMS + f]
    if DECAY_ONCE:
        g += _for_entry(f, side.l2) * row[f]
    row[SUMS + f] = 0
    _move(f, row, g, clock, side)


# Finding things in memory.


def _row(X: Array, index: int) -> Row:
    return pointer(X, index * STRIDE)


def _record(records: Array, order: Array | None, t: int) -> Record:
    place = np.uint64(t)  # An unsigned index need not be tested for counting from the end.
    return records[place] if order is None else records[order[place]]


def _ask_ahead(X: Array, records: Array, order: Array | None, t: int, stop: int) -> None:
    """Ask memory for what the visits after visit t need."""
    if order is not None:
        later = order[np.uint64(min(t + AHEAD + 64, stop - 1))]
        prefetch(pointer(records, later))
        prefetch(pointer(records, np.int64(later) + 1))  # A record may straddle two cache lines.
    coming = _record(records, order, min(t + AHEAD, stop - 1))
    for f in range(0, USED, PER_LINE):
        if not (BATCHED and SPAN <= f < SUMS):  # A batch needs the state only at its end.
            prefetch(pointer(X, coming.user * STRIDE + f))
            prefetch(pointer(X, coming.item * STRIDE + f))
