"""Gradients that are shortened before a step."""

import numpy as np

from ...aliases import Array
from .method import Method

CLIPS = {
    "entry": "each entry of a gradient is clipped to ±{0:g}",
    "row": "each row of a gradient is shortened to a length of {0:g}",
    "norm": "the whole gradient is shortened to a length of {0:g}",
}
LATE_PENALTY = "The penalty is added after the clipping, as an optimizer's weight decay is."


def clipped(method: Method, gradients: dict[int, list[Array]]) -> dict[int, list[Array]]:
    """Each part's gradient, which may be in several pieces."""
    how, limit = method.clip, method.clip_at
    whole = sum((g**2).sum() for pieces in gradients.values() for g in pieces) ** 0.5

    def shortened(g: Array) -> Array:
        if how == "entry":
            return g.clip(-limit, limit)
        # torch's clip_grad_norm_ adds the 1e-6.
        length = np.linalg.norm(g, axis=1, keepdims=True) if how == "row" else whole + 1e-6
        return g * (limit / np.maximum(length, limit))

    return {part: list(map(shortened, pieces)) for part, pieces in gradients.items()}
