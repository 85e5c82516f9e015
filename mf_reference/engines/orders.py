"""Visiting orders. They depend on the ratings and the seed alone, never on engine or threads."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

import numpy as np

from ..aliases import Array
from ..data.ratings import Ratings
from ..interface import Orders
from .counting import counts_by_side

ORDERS = ("shuffle", "given", "blocks")

_CHUNK = 2**15
_MOST_BAND_BITS = 10  # More would leave a key too few random bits.
_MOST_KNOWN_BYTES = 2**26

known_shuffles: ContextVar[dict[tuple[int, str], Any] | None] = ContextVar("known", default=None)
"""Given a dict, this thread's runs keep their shuffles there, for later runs with the same seed.

For each size and state of the generator, it holds the order and the state after drawing it.
"""


def orders_for(name: str, ratings: Ratings, rng: np.random.Generator) -> Orders | None:
    """A `Setup`'s order for one of `ORDERS`."""
    if name == "given":
        return None
    return Blocks(ratings, rng) if name == "blocks" else Shuffles(len(ratings), rng)


def shuffled(size: int, rng: np.random.Generator) -> Array:
    """A uniformly random permutation."""
    return _sorted_at_random(size, rng, 0, None)


class Shuffles:
    """A fresh permutation for each epoch."""

    def __init__(self, size: int, rng: np.random.Generator) -> None:
        self.size, self.rng = size, rng

    def draw(self) -> Array:
        known = known_shuffles.get()
        if known is None:
            return shuffled(self.size, self.rng)
        source = self.rng.bit_generator
        key = self.size, repr(source.state)
        if key in known:
            order, source.state = known[key]
            return order
        order = shuffled(self.size, self.rng)
        if (len(known) + 1) * order.nbytes <= _MOST_KNOWN_BYTES:
            known[key] = order, source.state
        return order


class Blocks:
    """The ratings cut into a grid, by random groups of users and of items with about equal counts.

    A stratum takes one block from each row and each column of the grid. Its blocks share no user
    and no item, so they give the same result in any order, or all at once.

    Within a block, the rows of the longer side come in random bands of about a hundred. Such a row
    is then fetched from memory once for all its observations in the block.
    """

    def __init__(self, ratings: Ratings, rng: np.random.Generator) -> None:
        self.rng = rng
        # A block should have few enough rows to stay in a core's cache, and enough observations to
        # be worth handing to a thread. Within those wishes there are 8 or 16 groups on each side.
        bits_for_cache = sum(ratings.shape).bit_length() - 10
        bits_for_work = len(ratings).bit_length() // 2 - 5
        bits = min(max(min(bits_for_cache, bits_for_work), 3), 4)
        self.groups = groups = 2**bits
        band_bits = min(max(max(ratings.shape).bit_length() - bits - 7, 0), _MOST_BAND_BITS)

        # An observation's label is [user group | item group | band], and each row has its part.
        user_counts, item_counts = counts_by_side(ratings)
        user_group, user_band = _grouped(user_counts, groups, band_bits, rng)
        item_group, item_band = _grouped(item_counts, groups, band_bits, rng)
        of_users, of_items = user_group << (bits + band_bits), item_group << band_bits
        if len(user_counts) >= len(item_counts):
            of_users += user_band
        else:
            of_items += item_band
        sizes = np.zeros(groups * groups, np.int64)

        def label(part: slice) -> Array:
            labels = of_users.take(ratings.users[part]) + of_items.take(ratings.items[part])
            sizes[:] += np.bincount(labels >> band_bits, minlength=groups * groups)
            return labels

        self.arrangement = _sorted_at_random(len(ratings), rng, 2 * bits + band_bits, label)
        """The observations block by block and band by band, shuffled within each band."""
        ends = np.cumsum(sizes)
        self._spans = np.stack((ends - sizes, ends), 1).reshape(groups, groups, 2)

    def draw_strata(self) -> Array:
        """A random Latin square: for each stratum, each block's (start, stop) in `arrangement`."""
        turns, starts, columns = (self.rng.permutation(self.groups) for _ in range(3))
        item_groups = columns[(turns[:, None] + starts) % self.groups]
        return self._spans[np.arange(self.groups), item_groups]

    def draw(self) -> Array:
        """The observations as one sequential loop over the next strata visits them."""
        spans = self.draw_strata().reshape(-1, 2).tolist()
        return np.concatenate([self.arrangement[start:stop] for start, stop in spans])


def _grouped(
    counts: Array, groups: int, band_bits: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Each row's group, and its band within the group.

    The rows are lined up at random, and the line is cut into bands of about equal total count.
    """
    line = rng.permutation(len(counts))
    middles = np.cumsum(counts[line]) - counts[line] // 2
    band = np.empty(len(counts), np.int32)
    band[line] = middles * (groups << band_bits) // (counts.sum() + 1)
    return np.divmod(band, 2**band_bits)


def _sorted_at_random(
    size: int, rng: np.random.Generator, bits: int, label: Callable[[slice], Array] | None
) -> Array:
    """Indices sorted by a label of that many bits, with ties in random order.

    It sorts the keys [label | random bits | index], which beats swapping once the cache is full.
    """
    keys = np.empty(size, np.uint64)
    index_mask = np.uint64(2 ** size.bit_length() - 1)
    for start in range(0, size, _CHUNK):
        key = keys[start : start + _CHUNK]
        random = rng.integers(0, 2**64, len(key), np.uint64)
        if label is not None:
            random >>= bits
            random |= label(slice(start, start + _CHUNK)).astype(np.uint64) << (64 - bits)
        random &= ~index_mask
        np.bitwise_or(random, np.arange(start, start + len(key), dtype=np.uint64), out=key)
    keys.sort()
    keys &= index_mask
    return keys.view(np.int64)
