"""Write the checker's inputs as JSON test vectors, with expected values and allowed errors.

An entry passes if |actual − expected| ≤ allowed. docs/checking.md describes the format.
"""

import argparse
import json

from ..checking import protocol
from ..checking.case import inputs, oracle_call
from ..checking.suite import seed_from, suite
from ..files import replacing
from ..terminal import note
from ..validation import count
from .check import add_task_arguments, task_of
from .output import print_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_task_arguments(parser)
    parser.add_argument("-o", "--output", metavar="FILE", help="(default: standard output)")


def run(args: argparse.Namespace) -> int:
    task = task_of(args)
    known = suite(task, seed_from(count("--seed", args.seed, 0)))
    keywords = oracle_call(task, known[0].case)[1] | {"order": task.order, "missing": task.missing}
    document = {
        "format": "mf-reference cases",
        "version": protocol.VERSION,
        "oracle": task.oracle,
        "dtype": task.dtype,
        "keywords": {k: x for k, x in keywords.items() if k not in task.takes and x is not None},
        "cases": [
            {
                "name": case.name,
                "input": protocol.request(task, inputs(task, case)),
                "expected": protocol.response(task, expected),
                "allowed": protocol.response(task, allowed),
            }
            for case, expected, allowed in known
        ],
    }
    text = json.dumps(document, allow_nan=False)
    if args.output is None:
        print(text)
        return 0
    with replacing(args.output) as file:
        file.write(f"{text}\n".encode())
    if args.json:
        print_json("cases", {"output": args.output, "cases": len(known)})
    else:
        note(f"Wrote {len(known)} cases to {args.output}.")
    return 0
