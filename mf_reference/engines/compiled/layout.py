"""The memory that the kernels work on. The top of `kernels` draws one of its rows."""

import numpy as np

from ...aliases import Array
from ...objective import Factors
from .simd import LINE


class RowLayout:
    """Zeroed rows for the users and then the items, and where each thing lies in a row."""

    def __init__(self, like: Factors, slots: int, has_sums: bool, has_bookkeeping: bool) -> None:
        P, Q = like[:2]
        self.m, self.k = P.shape
        self.biased = len(like) == 4
        self.per_line = LINE // P.itemsize
        self.width = self.k + int(self.biased)
        self.span = self._whole_lines(self.width)
        self.sums = self.span * (slots + int(has_sums))
        self.clock = self.sums + self.width
        self.share, self.mark = self.clock + 1, self.clock + 2
        self.used = self.mark + 1 if has_bookkeeping else self.clock
        # A row takes whole cache lines, so that two threads never share one.
        self.stride = self._whole_lines(max(self.used, 1))
        self.X = _aligned_zeros((len(P) + len(Q)) * self.stride, P.dtype)
        self.rows = self.X.reshape(-1, self.stride)

    def parts(self, slot: int) -> list[Array]:
        """Views shaped like the factors: slot 0 holds them, and the later ones the state."""
        columns = self.rows[:, slot * self.span :]
        users, items, k = columns[: self.m], columns[self.m :], self.k
        if self.biased:
            return [users[:, :k], items[:, :k], users[:, k], items[:, k]]
        return [users[:, :k], items[:, :k]]

    def clocks(self) -> list[Array]:
        """For each part, a view of its rows' step counts that broadcasts to the part's shape."""
        users, items = self.rows[: self.m, self.clock], self.rows[self.m :, self.clock]
        columns = min(self.k, 1)
        of_factors = [users[:, None][:, :columns], items[:, None][:, :columns]]
        return [*of_factors, users, items] if self.biased else of_factors

    def constants(self) -> dict[str, int]:
        """The kernels' names for all this."""
        ahead = 8
        if self.X.nbytes >= 2**23:
            # The rows outgrow the cache, so enough lines must be on their way to hide main memory.
            ahead = max(64 * self.per_line // self.stride, ahead)
        return {
            "K": self.k,
            "WIDTH": self.width,
            "SPAN": self.span,
            "SUMS": self.sums,
            "CLOCK": self.clock,
            "SHARE": self.share,
            "MARK": self.mark,
            "USED": self.used,
            "STRIDE": self.stride,
            "PER_LINE": self.per_line,
            "AHEAD": ahead,
        }

    def _whole_lines(self, numbers: int) -> int:
        return -(-numbers // self.per_line) * self.per_line


def in_lines(matrix: Array, at_least: int = 0) -> Array:
    """A copy whose rows are padded with zeros to whole cache lines."""
    height, width = matrix.shape
    copy = zero_lines(height, max(width, at_least), matrix.dtype)
    copy[:, :width] = matrix
    return copy


def zero_lines(height: int, width: int, dtype: np.dtype[np.floating]) -> Array:
    """Zeros whose rows are at least that wide, and take whole cache lines."""
    per_line = LINE // dtype.itemsize
    stride = max(-(-width // per_line), 1) * per_line
    return _aligned_zeros(height * stride, dtype).reshape(height, stride)


def aligned(size: int, dtype: np.dtype[np.floating]) -> Array:
    """Room for so many numbers, which starts at the start of a cache line."""
    room = np.empty(size + LINE, dtype)
    skipped = -room.ctypes.data % LINE // dtype.itemsize
    return room[skipped : skipped + size]


def _aligned_zeros(size: int, dtype: np.dtype[np.floating]) -> Array:
    room = aligned(size, dtype)  # Unlike np.zeros, np.empty asks for huge pages.
    room.view(np.uint8).fill(0)  # As bytes, this is the C library's quickest fill.
    return room
