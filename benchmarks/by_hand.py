"""What people write instead: short torch listings on resident tensors, and a NumPy row loop."""

from collections.abc import Callable
from typing import Any

import mf_reference as mf


def tensors(device: str, *arrays: Any) -> list[Any]:
    import torch

    return [torch.tensor(array, device=device) for array in arrays]


def observations(device: str, ratings: mf.Ratings) -> list[Any]:
    return tensors(device, ratings.users.astype(int), ratings.items.astype(int), ratings.values)


def dense_step(R: Any, M: Any, factors: Any, lr: float, l2: float, device: str) -> Callable:
    import torch

    R, M = tensors(device, R, M)
    P, Q = (part.requires_grad_() for part in tensors(device, *factors))

    def step() -> tuple[Any, Any]:
        loss = (((M * (R - P @ Q.T)) ** 2).sum() + l2 * ((P**2).sum() + (Q**2).sum())) / 2
        dP, dQ = torch.autograd.grad(loss, (P, Q))
        return P.detach() - lr * dP, Q.detach() - lr * dQ

    return step


def sparse_gradients(ratings: mf.Ratings, factors: Any, l2: float, device: str) -> Callable:
    import torch

    users, items, values = observations(device, ratings)
    P, Q = (part.requires_grad_() for part in tensors(device, *factors))

    def gradients() -> tuple[Any, Any]:
        errors = values - (P[users] * Q[items]).sum(1)
        loss = ((errors**2).sum() + l2 * ((P**2).sum() + (Q**2).sum())) / 2
        return torch.autograd.grad(loss, (P, Q))

    return gradients


def autograd_loop(ratings: mf.Ratings, factors: Any, lr: float, l2: float, device: str) -> Callable:
    import torch

    start = tensors(device, *factors)

    def epoch() -> tuple[Any, Any]:
        P, Q = (part.clone() for part in start)
        for i, j, r in triples(ratings):
            p, q = P[i].clone().requires_grad_(), Q[j].clone().requires_grad_()
            dp, dq = torch.autograd.grad(((r - p @ q) ** 2 + l2 * (p @ p + q @ q)) / 2, (p, q))
            P[i] -= lr * dp
            Q[j] -= lr * dq
        return P, Q

    return epoch


def row_loop(ratings: mf.Ratings, factors: Any, lr: float, l2: float) -> tuple[Any, Any]:
    P, Q = (part.copy() for part in factors)
    for i, j, r in triples(ratings):
        p, q = P[i], Q[j]
        e = r - p @ q
        P[i], Q[j] = p + lr * (e * q - l2 * p), q + lr * (e * p - l2 * q)
    return P, Q


def triples(ratings: mf.Ratings) -> Any:
    return zip(ratings.users.tolist(), ratings.items.tolist(), ratings.values.tolist(), strict=True)
