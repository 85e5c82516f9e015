"""What people write instead of calling the oracle. The data is converted before the clock starts.

Each listing takes a loss, its data, the factors, and a rate or None. It returns a call that gives
the factors after one step or, without a rate, the gradients.
"""

from collections.abc import Callable
from typing import Any

L2 = 0.02

Work = Callable[[], tuple[Any, ...]]


def dense_loss(P: Any, Q: Any, R: Any, M: Any) -> Any:
    return (((M * (R - P @ Q.T)) ** 2).sum() + L2 * ((P**2).sum() + (Q**2).sum())) / 2


def sparse_loss(P: Any, Q: Any, users: Any, items: Any, values: Any) -> Any:
    errors = values - (P[users] * Q[items]).sum(1)
    return ((errors**2).sum() + L2 * ((P**2).sum() + (Q**2).sum())) / 2


def eager(loss: Callable[..., Any], data: Any, factors: Any, lr: float | None) -> Work:
    import torch

    # Eager torch would convert a boolean mask, or 32-bit indices, at every use.
    wide = {"b": torch.float64, "i": torch.int64, "f": torch.float64}
    data = [torch.tensor(array, dtype=wide[array.dtype.kind]) for array in data]
    P, Q = (torch.tensor(part, requires_grad=True) for part in factors)

    def work() -> tuple[Any, ...]:
        gradients = torch.autograd.grad(loss(P, Q, *data), (P, Q))
        return _stepped((P.detach(), Q.detach()), gradients, lr)

    return work


def torch_compile(
    loss: Callable[..., Any], data: Any, factors: Any, lr: float | None, bits: int | None = None
) -> Work:
    """One graph for the forward pass, the backward pass and the step, compiled for these shapes.

    Its vectors have so many bits: by default the most that the processor has, and with 1 none.
    """
    import torch

    def whole(P: Any, Q: Any, *data: Any) -> tuple[Any, ...]:
        return _stepped((P, Q), torch.func.grad(loss, (0, 1))(P, Q, *data), lr)

    torch.compiler.reset()
    compiled = torch.compile(whole, fullgraph=True, dynamic=False, options={"cpp.simdlen": bits})
    tensors = [torch.tensor(array) for array in (*factors, *data)]
    return lambda: compiled(*tensors)


def jax_jit(loss: Callable[..., Any], data: Any, factors: Any, lr: float | None) -> Work:
    import jax

    @jax.jit
    def whole(P: Any, Q: Any, *data: Any) -> tuple[Any, ...]:
        return _stepped((P, Q), jax.grad(loss, (0, 1))(P, Q, *data), lr)

    jax.config.update("jax_enable_x64", True)
    arrays = [jax.numpy.asarray(array) for array in (*factors, *data)]
    return lambda: jax.block_until_ready(whole(*arrays))


def plain_numpy(loss: Callable[..., Any], data: Any, factors: Any, lr: float | None) -> Work:
    """The closed form, for the dense loss only."""
    (R, M), (P, Q) = data, factors
    M = M.astype(float)

    def work() -> tuple[Any, ...]:
        E = M * (R - P @ Q.T)
        return _stepped((P, Q), (L2 * P - E @ Q, L2 * Q - E.T @ P), lr)

    return work


def _stepped(factors: Any, gradients: Any, lr: float | None) -> tuple[Any, ...]:
    if lr is None:
        return gradients
    return tuple(x - lr * g for x, g in zip(factors, gradients, strict=True))
