"""Every trainer behind one call, `train(epochs)`, which starts afresh and returns a model.

Building a peer's own container from the arrays is not timed, just as building a `Ratings` is not.
"""

import contextlib
import io
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import mf_reference as mf
from mf_reference.machine import require_memory

from . import by_hand
from .measure import best

LR, L2, ROW_L2 = 0.015, 0.06, 14.0

Model = Callable[[], tuple[tuple[Any, ...], float]]
"""Gives factors and mean, in the ratings' numbering."""
Train = Callable[[int], Model]


class Contender(NamedTuple):
    """Contenders of one `work` do the same job, in the same dtype and on as many threads."""

    work: str
    name: str
    needs: str
    dtype: str
    prepare: Callable[[mf.Ratings, int], Train]
    device: str = "cpu"


def everyone(devices: list[str], threads: int) -> list[Contender]:
    """Each job's peers, then mf_reference's engines."""
    field = []

    def job(work: str, dtype: str, rule: Any, engines: str, peers: Any, **keywords: Any) -> None:
        field.extend(Contender(work, *peer[:2], dtype, *peer[2:]) for peer in peers)
        for engine in engines.split():
            for device in devices if engine == "torch" else ["cpu"]:
                options = keywords | {"engine": engine, "device": device, "dtype": dtype}
                prepare = partial(ours, rule=rule, **options)
                field.append(Contender(work, f"mf {engine}", engine, dtype, prepare, device))

    def embeddings(batch: int | None, lr: float, l2: float) -> list[Any]:
        prepare = partial(embedding, batch=batch, lr=lr, l2=l2)
        return [("nn.Embedding", "torch", partial(prepare, device=d), d) for d in devices]

    sgd = partial(mf.SGD, lr=LR, l2=L2)
    given, every = sgd(order="given"), "numpy numba torch"
    job("SGD", "float64", given, every, [("Surprise", "surprise", surprise)])
    job("SGD", "float32", given, every, [("cornac", "cornac", cornac)])
    falling = sgd(lr=0.08, lr_decay=0.75, order="blocks")  # as LIBMF's own rates fall
    for n in sorted({1, 2, threads}):
        peer = ("LIBMF", "libmf", partial(libmf, threads=n))
        work = f"SGD in blocks, {n} thread{'s' * (n > 1)}"
        job(work, "float32", falling, "numba", [peer], biases=False, threads=n)
    for size in (256, 4096):
        rule = sgd(order="given", batch_size=size)
        job(f"batches of {size}", "float32", rule, every, embeddings(size, LR, L2), biases=False)
    full = mf.FullBatch(lr=0.1, l2=ROW_L2, optimizer="adam")
    job(
        "full batch, Adam",
        "float32",
        full,
        "numpy torch",
        embeddings(None, 0.1, ROW_L2),
        biases=False,
    )
    peer = ("cmfrec", "cmfrec", partial(cmfrec, threads=threads))
    job("ALS", "float64", mf.ALS(l2=ROW_L2), "numpy torch", [peer], biases=False)
    return field


def ours(ratings: mf.Ratings, k: int, rule: Any, **options: Any) -> Train:
    def train(epochs: int) -> Model:
        fresh = ratings[:]  # which has no plans yet
        run = mf.fit(fresh, rule, rank=k, epochs=epochs, eval_every=0, progress=False, **options)
        return lambda: (run.factors, run.mean)

    return train


def surprise(ratings: mf.Ratings, k: int, **settings: Any) -> Train:
    from surprise import SVD, Trainset

    by_user, by_item = ({row: [] for row in range(rows)} for rows in ratings.shape)
    for i, j, r in by_hand.triples(ratings):
        by_user[i].append((j, r))
        by_item[j].append((i, r))
    trainset = Trainset(by_user, by_item, *ratings.shape, len(ratings), (-9, 9), {}, {})
    mean, settings = trainset.global_mean, settings or {"lr_all": LR, "reg_all": L2}

    def train(epochs: int) -> Model:
        model = SVD(n_factors=k, n_epochs=epochs, random_state=0, **settings).fit(trainset)
        return lambda: ((model.pu, model.qi, model.bu, model.bi), mean)

    return train


def cornac(ratings: mf.Ratings, k: int) -> Train:
    from cornac.data import Dataset
    from cornac.models import MF

    numbering = ({row: row for row in range(rows)} for rows in ratings.shape)
    columns = ratings.users.astype(int), ratings.items.astype(int), ratings.values
    dataset = Dataset(*ratings.shape, *numbering, columns)

    def train(epochs: int) -> Model:
        rng = np.random.default_rng(0)
        U, V = (rng.normal(0, 0.1, (rows, k)).astype(np.float32) for rows in ratings.shape)
        settings = {"learning_rate": LR, "lambda_reg": L2, "init_params": {"U": U, "V": V}}
        model = MF(k=k, max_iter=epochs, seed=0, **settings).fit(dataset)  # a seed: one thread
        parts = model.u_factors, model.i_factors, model.u_biases, model.i_biases
        return lambda: (parts, float(model.global_mean))

    return train


def libmf(ratings: mf.Ratings, k: int, threads: int, eta: float = 0.1, l2: float = L2) -> Train:
    with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
        from libmf.mf import MF

    table = np.column_stack((ratings.users, ratings.items, ratings.values)).astype(np.float32)
    penalties = {"lambda_p1": 0, "lambda_q1": 0, "lambda_p2": l2, "lambda_q2": l2}

    def train(epochs: int) -> Model:
        settings = {"nr_threads": threads, "nr_bins": 20, "nr_iters": epochs, "eta": eta}
        model = MF(k=k, quiet=True, **settings, **penalties)
        model.fit(table)

        def factors() -> tuple[tuple[Any, ...], float]:  # it has NaN, or no row, for the unseen
            parts = zip((model.p_factors(), model.q_factors()), ratings.shape, strict=True)
            return tuple(np.pad(np.nan_to_num(x), [(0, n - len(x)), (0, 0)]) for x, n in parts), 0

        return factors

    return train


def cmfrec(ratings: mf.Ratings, k: int, threads: int) -> Train:
    from cmfrec import CMF
    from scipy.sparse import coo_array

    X = coo_array((ratings.values, (ratings.users, ratings.items)), ratings.shape)
    off = ("use_cg", "use_float", "user_bias", "item_bias", "center", "precompute_for_predictions")

    def train(epochs: int) -> Model:
        model = CMF(k, ROW_L2, niter=epochs, nthreads=threads, **dict.fromkeys(off, False)).fit(X)
        return lambda: ((model.A_, model.B_), 0.0)

    return train


def embedding(
    ratings: mf.Ratings, k: int, batch: int | None, lr: float, l2: float, device: str
) -> Train:
    """Plain SGD on batches, with dense or sparse gradients, whichever is faster; or full Adam."""
    import torch

    require_memory(8 * 4 * k * (batch or len(ratings)), "Autograd's gathered rows", "")
    users, items, values = by_hand.observations(device, ratings)
    columns = users, items, values.float()

    def train(epochs: int, sparse: bool, stop: int | None = None) -> Model:
        torch.manual_seed(0)
        P, Q = (torch.nn.Embedding(rows, k, sparse=sparse, device=device) for rows in ratings.shape)
        weights = [torch.nn.init.normal_(table.weight, std=0.1) for table in (P, Q)]
        if batch:
            optimizer = torch.optim.SGD(weights, lr)
        else:
            optimizer = torch.optim.Adam(weights, lr, weight_decay=l2)
        batches = list(zip(*(x[:stop].split(batch or len(x)) for x in columns), strict=True))
        for i, j, r in batches * epochs:
            p, q = P(i), Q(j)
            loss = ((r - (p * q).sum(1)) ** 2).sum()
            if batch:
                loss = loss + l2 * ((p**2).sum() + (q**2).sum())
            optimizer.zero_grad()
            (loss / 2).backward()
            optimizer.step()
        return lambda: (tuple(table.detach().cpu().numpy() for table in weights), 0.0)

    def trial(sparse: bool) -> float:
        return best(partial(train, 10, sparse, 10 * batch), 0)

    return partial(train, sparse=bool(batch) and trial(True) < trial(False))
