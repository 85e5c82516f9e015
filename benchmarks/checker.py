"""How well the checker finds mistakes, how other tools do, and how long it takes.

python -m benchmarks.checker mistakes --size 3 --stop 300
python -m benchmarks.checker mutations
python -m benchmarks.checker tools
python -m benchmarks.checker speed
python -m benchmarks.checker trainers
"""

import argparse
import statistics
import time
import warnings
from collections import Counter
from functools import wraps
from inspect import signature
from itertools import count, product

import numpy as np

import mf_reference as mf
from tests.checking.correct_code import CORRECT, gradients_autograd
from tests.checking.faulty_code import CODES, MUTATIONS, SLOPES, TRUE_CODES, combinations, faulty
from tests.checking.trainers import als, module, sgd, tutorial


def timed(work, *arguments, **keywords):
    start = time.perf_counter()
    result = work(*arguments, **keywords)
    return time.perf_counter() - start, result


def mistakes(args):
    totals = Counter()
    for seed, (oracle, codes) in list(enumerate(combinations(args.size, args.dtype)))[args.span]:
        function, keywords = faulty(oracle, codes, seed)
        report = mf.diagnose(function, getattr(mf, oracle), dtype=args.dtype, rng=seed, **keywords)
        found = {finding.code for finding in report.findings}
        wrong = bool(found - codes - {"unexplained"})
        totals.update(tried=1, caught=not report.ok, named=found == codes, false_cause=wrong)
        if found != codes:
            print(f"{seed}: {oracle} with {sorted(codes)} gave {sorted(found)}")
    print({key: int(total) for key, total in totals.items()})


def mutations(args):
    totals = Counter()
    for seed, (oracle, name) in list(enumerate(product(SLOPES, MUTATIONS)))[args.span]:
        function, keywords = faulty(oracle, rng=seed, mutation=name)
        report = mf.diagnose(function, getattr(mf, oracle), dtype=args.dtype, rng=seed, **keywords)
        found = {finding.code for finding in report.findings}
        wrong = found - {"unexplained", *TRUE_CODES.get(name, ())}
        totals.update(tried=1, caught=not report.ok, false_cause=bool(wrong))
        if wrong or report.ok:
            print(f"{seed}: {oracle} with {name} gave {sorted(found)}")
    print({key: int(total) for key, total in totals.items()})


class Problem:
    """One problem such as a hand-written test has: whole ratings from 1 to 5, and 0 elsewhere."""

    def __init__(self, function, dtype, seed, m=20, n=15, k=4):
        rng, self.function, self.dtype = np.random.default_rng(seed), function, dtype
        M = rng.random((m, n)) < 0.5
        R, W = M * rng.integers(1, 6, (m, n)), rng.uniform(0.5, 2, (m, n))
        takes = self.takes = signature(function).parameters
        biased = "user_bias" in takes
        shapes = [(m, k), (n, k), m, n][: 4 if biased else 2]
        self.factors = [rng.normal(0, 0.5, shape).astype(dtype) for shape in shapes]
        self.R, self.keywords = R, {"mask": M, "l2": 0.1, "mean": 3.0 * biased}
        self.keywords["weights"] = (W := W.astype(dtype)) if "weights" in takes else None
        self.given = {"R": R.astype(dtype), "M": M.astype(dtype), "values": R[M].astype(dtype)}
        self.given |= dict(zip(("users", "items"), M.nonzero(), strict=True))
        self.given |= {"weights": W if "R" in takes else W[M], "l2": 0.1, "mean": 3.0}

    def loss(self, factors):
        return mf.loss(self.R, factors, dtype=self.dtype, **self.keywords)

    def gradients(self, factors):
        names = ("P", "Q", "user_bias", "item_bias")
        given = self.given | {name: np.array(x) for name, x in zip(names, factors, strict=False)}
        return [np.array(G, self.dtype) for G in self.function(**{k: given[k] for k in self.takes})]


def by_gradcheck(problem):
    import torch

    class Loss(torch.autograd.Function):
        @staticmethod
        def forward(context, *factors):
            context.factors = [x.detach().numpy() for x in factors]
            return torch.tensor(problem.loss(context.factors), dtype=factors[0].dtype)

        @staticmethod
        def backward(context, outer):
            return tuple(outer * torch.from_numpy(G) for G in problem.gradients(context.factors))

    start = [torch.tensor(x, requires_grad=True) for x in problem.factors]
    return torch.autograd.gradcheck(Loss.apply, start, raise_exception=False)


def by_check_grad(problem):
    """check_grad returns a distance, and here passes below 1e-5 of the gradient's norm."""
    from scipy.optimize import check_grad

    def parts(x):
        pieces = np.split(x, np.cumsum([part.size for part in problem.factors])[:-1])
        pairs = zip(pieces, problem.factors, strict=True)
        return [piece.reshape(like.shape).astype(like.dtype) for piece, like in pairs]

    def slope(x):
        return np.concatenate(problem.gradients(parts(x)), axis=None)

    x = np.concatenate(problem.factors, axis=None).astype(float)
    return check_grad(lambda x: problem.loss(parts(x)), slope, x) < 1e-5 * np.linalg.norm(slope(x))


def by_assert_close(problem):
    from torch.testing import assert_close

    expected = mf.gradients(problem.R, problem.factors, **problem.keywords)
    assert_close(problem.gradients(problem.factors), [G.astype(problem.dtype) for G in expected])
    return True


def by_checker(problem):
    return mf.diagnose(problem.function, mf.gradients, dtype=problem.dtype).ok


def tools(args):
    """Each tool gets a fresh copy of each gradient function, and its default settings."""
    codes = [[code] for code, oracles in CODES.items() if "gradients" in oracles]
    visible = [name for name in MUTATIONS if args.dtype == "float64" or not _is_tiny(name)]
    codes = [one for one in codes if args.dtype == "float64" or one != ["precision"]]
    kinds = [(one, None) for one in codes] + [((), name) for name in visible] + [((), None)] * 30
    for tool in (by_checker, by_gradcheck, by_check_grad, by_assert_close):
        totals = Counter()
        for seed, (planted, mutation) in enumerate(kinds):
            problem = Problem(faulty("gradients", planted, seed, mutation)[0], args.dtype, seed)
            try:
                with warnings.catch_warnings(action="ignore"):
                    passed = tool(problem)
            except (AssertionError, RuntimeError):
                passed = False
            outcomes = ("caught", "missed") if planted or mutation else ("false alarms", "passed")
            totals[outcomes[bool(passed)]] += 1
        print(tool.__name__.removeprefix("by_"), dict(totals))


def _is_tiny(mutation):
    """Whether a mutation is smaller than float32's rounding."""
    return "1e-" in mutation or "noise" in mutation


def speed(args):
    import torch

    seeds = count(1)  # a new seed each time, so that no check reuses the cases of another
    times = {}
    for function, oracle, keywords in CORRECT:
        times[function.__name__] = [
            timed(mf.check, function, getattr(mf, oracle), rng=next(seeds), **keywords)[0]
            for _ in range(2)
        ]
    first, again = times.pop("gradients_jax")
    print(f"a pass with JAX: {first:.2f} s while it compiles, then {again:.3f} s")
    _summarise("a pass", [again for _, again in times.values()])
    for size in (1, 3):
        jobs = [(o, *faulty(o, codes, 0)) for o, codes in combinations(size, "float64")[:20]]
        taken = [timed(mf.diagnose, f, getattr(mf, o), rng=next(seeds), **k)[0] for o, f, k in jobs]
        _summarise(f"a diagnosis of {size}", taken)
    jobs = [(o, *faulty(o, mutation=name)) for o, name in product(SLOPES, list(MUTATIONS)[1:3])]
    taken = [timed(mf.diagnose, f, getattr(mf, o), rng=next(seeds), **k)[0] for o, f, k in jobs]
    _summarise("an unexplained mismatch", taken)

    rng = np.random.default_rng(0)
    R, M = rng.normal(size=(200, 300)), rng.random((200, 300)) < 0.5
    options = {"arrays": "torch", "data": np.where(M, R, np.nan), "rank": 16}
    ours = statistics.median(
        timed(mf.check, gradients_autograd, mf.gradients, rng=next(seeds), **options)[0]
        for _ in range(9)
    )
    R, M = torch.from_numpy(R), torch.from_numpy(M).double()
    start = [torch.tensor(rng.normal(size=(size, 16)) / 4, requires_grad=True) for size in R.shape]

    def loss(P, Q):
        return (
            (M * (R - P @ Q.T)).square().sum() + 0.1 * (P.square().sum() + Q.square().sum())
        ) / 2

    theirs = statistics.median(timed(torch.autograd.gradcheck, loss, start)[0] for _ in range(3))
    print(f"200×300, k = 16: {ours * 1e3:.0f} ms, gradcheck {theirs:.2f} s, {theirs / ours:.0f}×")


def trainers(args):
    """The time to a verdict on trainers that are slowed to 5 ms a call."""
    from torch import optim, zeros

    def under(optimizer, **options):
        return module(lambda x, lr, l2: optimizer(x, lr, weight_decay=l2), **options)

    def with_l1(rows, new, lr, l2):
        return [new[0] - lr * l2 * np.sign(rows[0]), *new[1:]]

    optim.SGD([zeros(1, requires_grad=True)])  # torch imports much for its first optimizer
    for name, train in {
        "plain SGD": sgd(),
        "a tutorial's class": tutorial,
        "a rate and a penalty for each part": sgd(
            True, "ratings", (1, 2, 0.5, 0.3), (1, 3, 0.2, 0.7)
        ),
        "ALS, items first": als("items"),
        "torch, SGD": under(optim.SGD),
        "torch, Adam": under(optim.Adam),
        "torch, AdamW": under(optim.AdamW),
        "torch, Adam without zero_grad": under(optim.Adam, zero_grad=False),
        "an unknown feature": sgd(tweak=with_l1),
    }.items():
        seconds, report = timed(mf.diagnose, _slowed(train, 0.005))
        print(f"{name}: {report.verdict} in {seconds:.2f} s")


def _slowed(function, seconds):
    @wraps(function)
    def slow(**inputs):
        taken, result = timed(function, **inputs)
        time.sleep(max(seconds - taken, 0))
        return result

    return slow


def _summarise(what, times):
    print(f"{what}: median {statistics.median(times):.3f} s, slowest {max(times):.2f} s")


def main():
    jobs = {job.__name__: job for job in (mistakes, mutations, tools, speed, trainers)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("--dtype", default="float64")
    parser.add_argument("--size", type=int, default=1, help="mistakes in each implementation")
    parser.add_argument("--start", type=int)
    parser.add_argument("--stop", type=int)
    args = parser.parse_args()
    args.span = slice(args.start, args.stop)
    jobs[args.job](args)


if __name__ == "__main__":
    main()
