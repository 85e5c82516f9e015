"""`mf.fit` beside its peers. All are timed from outside, as whole calls."""

import re
from argparse import Namespace
from collections.abc import Iterator
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np

import mf_reference as mf

from . import contenders, measure
from .contenders import L2, Contender, Model, Train
from .datasets import FILES, load, standardised_split, synthetic
from .measure import NOT_MEASURED, best, once, peak_memory, unavailable
from .report import Row

LADDER = (1, 2, 3, 4, 6, 8, 11, 15, 20, 28, 40, 60, 90)


class Attempt(NamedTuple):
    epochs: int
    seconds: float
    rmse: float


def epochs(args: Namespace) -> Iterator[Row]:
    """Each rule, engine and device beside its peer. RMSE is in spreads of the ratings.

    Each contender trains afresh for more and more epochs. The slope of time against epochs is the
    epoch, and what is left is set-up. The target is 1.03 times the RMSE of a default `mf.fit`.
    """
    field = contenders.everyone(measure.devices(args.device), args.threads)
    for name in args.data:
        if (ratings := load(name, args)) is None:
            yield _blank(name) | {"ns a rating": f"{NOT_MEASURED}: no {FILES[name]}"}
            continue
        train, test = standardised_split(ratings)
        target = 1.03 * mf.fit(train[:], test=test, eval_every=0, progress=False).test.rmse
        for k in args.ranks:
            peers: dict[Any, float] = {}
            for one in field:
                if not re.search(args.only, f"{one.work} {one.name} {one.dtype}"):
                    continue
                row = _blank(name) | {"k": k, "work": one.work, "dtype": one.dtype}
                row |= {"by": one.name, "device": one.device, "target": target}
                if missing := unavailable(one.needs, one.device, args.device):
                    yield row | {"ns a rating": missing}
                    continue
                try:
                    row |= _figures(one, train, test, k, target, args.patience)
                except MemoryError:
                    yield row | {"ns a rating": f"{NOT_MEASURED}: too large for memory"}
                    continue
                job = one.work, one.dtype, one.device
                measured = isinstance(row["ns a rating"], float)
                if measured and not one.name.startswith("mf "):
                    peers[job] = row["ns a rating"]
                elif measured and job in peers:
                    row["× peer"] = peers[job] / row["ns a rating"]
                yield row


def shuffle(args: Namespace) -> Iterator[Row]:
    """What a fresh shuffle adds to an SGD epoch, in nanoseconds a rating."""
    for name in args.data:
        ratings = load(name, args)
        jobs = [("numpy", "float64", 1), *product(["numba"], ["float64", "float32"], [1, 2])]
        for k, (engine, dtype, threads) in product(args.ranks, jobs if ratings else []):
            options = {"engine": engine, "dtype": dtype, "threads": threads}
            row = {"data": name, "k": k} | options
            if missing := unavailable(engine):
                yield row | {"epoch": missing}
                continue
            mixed = ratings[np.random.default_rng(0).permutation(len(ratings))]
            fixed, fresh = (
                _epoch_ns(mixed, mf.SGD(order=order), rank=k, **options)
                for order in ("given", "shuffle")
            )
            yield row | {"epoch": fixed, "shuffle": fresh - fixed, "÷ epoch": fresh / fixed - 1}


def surprise(args: Namespace) -> Iterator[Row]:
    """Default against default on a 20% test split, and whole calls that reach Surprise's RMSE."""
    for name in FILES:
        ratings = load(name, args)
        if missing := unavailable("surprise") or (f"{NOT_MEASURED}: no file" * (ratings is None)):
            yield {"data": name, "Surprise RMSE": missing}
            continue
        train, test = ratings.split(0.2)
        theirs = contenders.surprise(train, 100, lr_all=0.005, reg_all=0.02)
        target = _rmse(theirs(20), train, test)
        their_seconds = best(partial(theirs, 20))
        run = mf.fit(train, test=test, progress=False)
        enough = next(epoch.epoch for epoch in run.history if epoch.test_rmse <= target)
        seconds = best(partial(contenders.ours(train, None, None), enough))
        row = {
            "data": name,
            "Surprise RMSE": f"{target:.4f}",
            "mf.fit RMSE": f"{run.test.rmse:.4f}",
        }
        row |= {"Surprise s": their_seconds, "mf.fit epochs": enough, "mf.fit s": seconds}
        yield row | {"× sooner": their_seconds / seconds}


def libmf(args: Namespace) -> Iterator[Row]:
    """Whole calls that come within 1% of the test RMSE of LIBMF's default 20 epochs, in seconds.

    Neither side has biases, both have the same penalty, and each gets the best of three starting
    rates. LIBMF lowers its rates as it goes, so `mf.SGD` has `lr_decay`.
    """
    for name in args.data:
        ratings = load(name, args)
        if missing := unavailable("libmf") or unavailable("numba") or ("no file" * (not ratings)):
            yield {"data": name, "k": missing}
            continue
        train, test = standardised_split(ratings)
        for k, threads in product(args.ranks, (1, 2)):
            theirs = [contenders.libmf(train, k, threads, eta) for eta in (0.1, 0.05, 0.2)]
            options = {"engine": "numba", "dtype": "float32", "biases": False, "threads": threads}
            rules = (mf.SGD(lr, L2, order="blocks", lr_decay=0.75) for lr in (0.08, 0.04, 0.12))
            ours = [contenders.ours(train, k, rule, **options) for rule in rules]
            ours[0](1)
            target = 1.01 * _rmse(theirs[0](20), train, test)
            row = {"data": name, "k": k, "threads": threads, "target": target}
            for who, trainers in (("LIBMF", theirs), ("mf.fit", ours)):
                soonest = np.inf
                for fit in trainers:
                    last = _climb(fit, train, test, target, soonest)[-1]
                    soonest = min(soonest, last.seconds if last.rmse <= target else np.inf)
                row[who] = soonest
            yield row | {"× sooner": row["LIBMF"] / row["mf.fit"]}


def scale(args: Namespace) -> Iterator[Row]:
    """SGD on Numba at k = 32 in float32. The peak is the whole process's, ratings included."""
    base = {}
    for name in ("10M", "100M") if not unavailable("numba") else ():
        ratings = synthetic(name, args.small)
        for order in ("given", "shuffle", "blocks"):
            with peak_memory():
                options = {"rank": 32, "engine": "numba", "dtype": "float32", "threads": 1}
                ns = _epoch_ns(ratings[:], mf.SGD(order=order), **options)
                row = {"ratings": name, "order": order, "ns a rating": ns}
                row |= {"÷ 10M": ns / base.setdefault(order, ns)}
                yield row | {"peak GB": measure.resident("VmHWM") / 1e3}


def _blank(name: str) -> Row:
    figures = "ns a rating", "× peer", "÷ limit", "set-up s", "peak MB", "target", "s to target"
    return {"data": name} | dict.fromkeys(("k", "work", "dtype", "by", "device", *figures), "")


def _figures(
    one: Contender, train: mf.Ratings, test: mf.Ratings, k: int, target: float, patience: float
) -> Row:
    one.prepare(train[:2000], k)(1)  # imports and compilers
    fit = one.prepare(train, k)
    with peak_memory(one.device) as peak:
        first = once(partial(fit, 1))[0]
        memory = peak()
    attempts = _climb(fit, train, test, target, patience)
    # Enough further epochs to outweigh the noise in the set-up.
    roughly = attempts[-1].seconds / (attempts[-1].epochs + 1)
    more = int(np.clip(np.clip(5 * first, 0.2, 5) / roughly, 1, 50))
    rounds = 2 if first < 2.5 else 1
    first = min(first, attempts[0].seconds)
    longer = min(once(partial(fit, 1 + more))[0] for _ in range(rounds))
    if (epoch := (longer - first) / more) <= 0:
        return {"ns a rating": f"{NOT_MEASURED}: lost in the set-up's noise"}
    reached = [attempt.seconds for attempt in attempts if attempt.rmse <= target]
    lowest = min(attempt.rmse for attempt in attempts)
    return {
        "ns a rating": 1e9 * epoch / len(train),
        "÷ limit": epoch / _limit(one, train, k),
        "set-up s": max(first - epoch, 0.0),
        "peak MB": memory,
        "s to target": reached[0] if reached else f"{lowest:.3f} after {attempts[-1].seconds:.2g}",
    }


def _climb(
    fit: Train, train: mf.Ratings, test: mf.Ratings, target: float, patience: float
) -> list[Attempt]:
    """Longer and longer runs, until one reaches the target, takes too long or starts to overfit."""
    attempts: list[Attempt] = []
    for count in LADDER:
        seconds, model = once(partial(fit, count))
        attempts.append(Attempt(count, seconds, _rmse(model, train, test)))
        overfit = count > 8 and attempts[-1].rmse > attempts[-3].rmse
        if attempts[-1].rmse <= target or seconds > patience or overfit:
            break
    if not min(attempt.rmse for attempt in attempts) < 1.1 * test.values.std():
        raise AssertionError(f"A contender's model is worse than a constant: {attempts}")
    return attempts


def _rmse(model: Model, train: mf.Ratings, test: mf.Ratings) -> float:
    """Every contender is scored by the same code: clipped, with a fallback for the unseen."""
    factors, mean = model()
    sides = zip((train.users, train.items), train.shape, strict=True)
    seen = tuple(np.bincount(rows, minlength=size) > 0 for rows, size in sides)
    bounds = train.values.min(), train.values.max()
    return mf.Run(factors, mean, train.values.mean(), bounds, seen).score(test).rmse


def _limit(one: Contender, train: mf.Ratings, k: int) -> float:
    """The seconds that the epoch's arithmetic or its traffic in rows would take alone."""
    N, rows, row = len(train), sum(train.shape), k * np.dtype(one.dtype).itemsize
    flops, moved = 10 * N * k, 4 * N * row  # two rows read and written
    if one.work.startswith(("ALS", "full")):
        flops, moved = 2 * N * k * k if one.work == "ALS" else 6 * N * k, 2 * N * row
    rates = measure.product_rate(one.dtype, one.device), measure.bandwidth(rows * row, one.device)
    return max(flops / rates[0], moved / rates[1]) / (2 if "2 threads" in one.work else 1)


def _epoch_ns(ratings: mf.Ratings, rule: Any, **options: Any) -> float:
    history = mf.fit(ratings, rule, epochs=4, eval_every=0, progress=False, **options).history
    return 1e9 * float(np.diff([epoch.seconds for epoch in history]).min()) / len(ratings)
