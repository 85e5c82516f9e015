"""Count the checker's false alarms on correct code: python -m benchmarks.checker_alarms

Each check has its own seed, and adds ratings of its own at a scale from 1e-3 to 1e3. Checks are
numbered, so that a long run can be cut into slices with --start and --stop.
"""

import argparse
import json
from collections import Counter, defaultdict
from importlib.util import find_spec
from itertools import product

import numpy as np

import mf_reference as mf
from benchmarks.checker_correct import CORRECT

DTYPES = ("float64", "float32", "float16", "bfloat16")
SCALES = (1e-3, 1e-2, 1e-1, 1, 1e1, 1e2, 1e3)


def runnable(oracle, keywords, dtype):
    library = keywords.get("arrays", "ml_dtypes" if dtype == "bfloat16" else "numpy")
    return find_spec(library) is not None and (oracle, dtype) != ("als_sweep", "bfloat16")


def one_check(number, function, oracle, keywords, dtype):
    """The report, and whether the dtype could hold the ratings."""
    rng = np.random.default_rng(number)
    shape = (9, 7) if keywords.get("arrays") == "jax" else rng.integers(2, 13, 2)
    R = rng.normal(rng.choice([0, 3]), 1, shape) * rng.choice(SCALES)
    R[rng.random(shape) < 0.3] = np.nan
    R[0, 0] = np.nanmax(np.abs(R), initial=1e-3)
    options = {"dtype": dtype, "rng": number, **keywords}
    rank = 3 if keywords.get("arrays") == "jax" else int(rng.integers(1, 9))
    try:
        return mf.diagnose(function, getattr(mf, oracle), data=R, rank=rank, **options), True
    except ValueError as error:
        if "could explain any result" not in str(error):
            raise
        return mf.diagnose(function, getattr(mf, oracle), **options), False


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--start", type=int, default=0)
    parser.add_argument("--stop", type=int, default=10_000)
    args = parser.parse_args()
    jobs = [
        (*code, dtype) for code, dtype in product(CORRECT, DTYPES) if runnable(*code[1:], dtype)
    ]
    totals = defaultdict(Counter)
    for number in range(args.start, args.stop):
        job = jobs[number % len(jobs)]
        report, held = one_check(number, *job)
        total = totals[job[-1]]
        total.update(checks=1, inputs=report.cases, alarms=int(not report.ok), unheld=int(not held))
        if report.ok:
            total["worst"] = max(total["worst"], round(report.worst.ratio, 3))
        else:
            print(f"check {number}: {report}")
    print(json.dumps(totals))


if __name__ == "__main__":
    main()
