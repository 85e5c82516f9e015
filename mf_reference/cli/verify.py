"""Check the NumPy engine against exact arithmetic, literal loops and torch's autograd."""

import argparse
from typing import Any

from ..machine import require
from ..terminal import progress
from ..verification import QUANTITIES, RANK, Result, case_for, generated_cases, verify
from .output import print_json, print_table, print_text
from .ratings_file import add_file_arguments, read_file

_HEADERS = ("quantity", "witness", "ratings", "error / allowed", "verdict", "speed-up")
_LEGEND = (
    "Witnesses: exact is rational arithmetic, loops is the formulas as plain loops, and autograd "
    "is torch differentiating the loss. The error is the worst entry's, against what float64 "
    "rounding allows there; up to 1 passes. The speed-up is NumPy's over autograd on the CPU, in "
    "this run and after a first call."
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_file_arguments(parser, "the worked example and generated problems")


def run(args: argparse.Namespace) -> int:
    with progress() as stage:
        stage("Generating problems" if args.file is None else f"Reading {args.file}")
        ratings = read_file(args)
        cases = list(generated_cases()) if ratings is None else [case_for(args.file, ratings)]
        stage("Loading torch")
        absent, results = _why_no_autograd(), []
        for n, quantity in enumerate(QUANTITIES, 1):
            stage(f"Checking {quantity.name} ({n} of {len(QUANTITIES)})")
            witnesses = [name for name in quantity.limits if name != "autograd" or not absent]
            results += [verify(cases, quantity, witness) for witness in witnesses]
    whole = cases[-1].ratings if ratings is None else ratings
    (m, n), total, ok = whole.shape, len(whole), all(result.ok for result in results)
    if args.json:
        data = {"file": args.file, "users": m, "items": n, "ratings": total, "rank": RANK}
        checks = [_as_json(result) for result in results]
        print_json("verify", {"ok": ok, **data, "autograd_not_run": absent, "checks": checks})
        return int(not ok)

    model = f"at rank {RANK}" + " with biases" * (len(cases[-1].factors) == 4)
    size = f"{total:,} ratings of {m:,} users and {n:,} items, {model}."
    if ratings is None:
        small = f"{len(cases) - 2} small problems that cover the conventions"
        print_text(f"The worked example, {small}, and a large one: {size}")
    else:
        print_text(f"{args.file}: {size}")
    print()
    rows = [_as_row(result, total) for result in results]
    styles = {"ok": "green", "MISMATCH": "bold red"}
    print_table(_HEADERS, rows, right=("ratings", "error / allowed", "speed-up"), styles=styles)
    print()
    print_text(_LEGEND)
    print()
    _conclude(results, absent)
    return int(not ok)


def _why_no_autograd() -> str | None:
    try:
        require("torch", "It")
    except ImportError as error:
        return str(error)
    return None


def _conclude(results: list[Result], absent: str | None) -> None:
    failed = [result for result in results if not result.ok]
    for result in failed:
        entry = result.worst
        place = f"{entry.part}{list(entry.entry) or ''}" or "the value"
        print_text(
            f"{result.quantity} on {result.case}: at {place} NumPy gives {entry.actual!r} and "
            f"{result.witness} gives {entry.expected!r}; rounding explains {entry.allowed:.2g}."
        )
    if absent:
        print(f"Autograd was not run. {absent}")
    if failed:
        print(f"{len(failed)} of {len(results)} checks failed.")
    else:
        print(f"All {len(results)} checks passed.")


def _as_row(result: Result, total: int) -> list[str]:
    covered = f"{'all' if result.ratings == total else 'first'} {result.ratings:,}"
    speedup = f"{result.seconds[1] / result.seconds[0]:,.1f}×" if result.seconds else ""
    verdict = "ok" if result.ok else "MISMATCH"
    return [result.quantity, result.witness, covered, f"{result.worst.ratio:.2g}", verdict, speedup]


def _as_json(result: Result) -> dict[str, Any]:
    ours, theirs = result.seconds or (None, None)
    return {
        "quantity": result.quantity,
        "witness": result.witness,
        "ratings": result.ratings,
        "ok": result.ok,
        "worst": {"case": result.case, **result.worst._asdict()},
        "numpy_seconds": ours,
        "autograd_seconds": theirs,
    }
