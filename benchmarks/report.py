"""Rows of figures as Markdown tables and as JSON, with the machine that they were measured on."""

import json
import os
import platform
from argparse import Namespace
from collections.abc import Iterable
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

from mf_reference.files import replacing
from mf_reference.machine import cores

from . import measure

Row = dict[str, Any]

_PACKAGES = ("numpy", "torch", "numba", "scikit-surprise", "cornac", "libmf", "cmfrec")


class Report:
    """Prints each row as it comes, and rewrites the JSON file after each section."""

    def __init__(self, args: Namespace) -> None:
        self.path, self.sections = args.json, {}
        self.machine = _machine(args)
        print("; ".join(f"{name}: {_cell(value)}" for name, value in self.machine.items()))

    def add(self, name: str, title: str, rows: Iterable[Row]) -> None:
        print(f"\n## {name}\n\n{title.splitlines()[0]}\n")
        kept, headers = self.sections.setdefault(name, []), []
        for row in rows:
            if not headers:
                headers = list(row)
                print("|", " | ".join(headers), "|\n" + "|---" * len(headers) + "|")
            print("|", " | ".join(_cell(row.get(key, "")) for key in headers), "|", flush=True)
            kept.append(row)
        if self.path:
            whole = {"format": "mf_reference benchmarks", "version": 1, "machine": self.machine}
            with replacing(self.path) as file:
                file.write(json.dumps(whole | {"sections": self.sections}, indent=1).encode())


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return str(value)


def _machine(args: Namespace) -> Row:
    processor = platform.processor() or platform.machine()
    with suppress(OSError, IndexError):
        processor = Path("/proc/cpuinfo").read_text().split("model name\t: ")[1].splitlines()[0]
    about = {"processor": processor, "cores": cores(), "threads": args.threads}
    about |= {"python": platform.python_version()}
    for package in _PACKAGES:
        with suppress(PackageNotFoundError):
            about[package] = version(package)
    if forced := os.environ.get("OPENBLAS_CORETYPE"):
        about["OPENBLAS_CORETYPE"] = forced
    if args.device.startswith("cuda") and not measure.unavailable("torch", args.device):
        import torch

        about["gpu"] = torch.cuda.get_device_name(args.device)
        about["float32 products"] = torch.get_float32_matmul_precision()
    for dtype in ("float64", "float32"):
        about[f"{dtype} GFLOP/s"] = measure.product_rate(dtype, "cpu") / 1e9
    return about | {"memory GB/s": measure.bandwidth(2**29, "cpu") / 1e9}
