"""The benchmarks run from a bare checkout and say what they did not measure. Nothing is timed."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def run(*arguments, cwd=ROOT):
    subprocess.run([sys.executable, "-m", *map(str, arguments)], check=True, cwd=cwd)


def rows_of(folder, *arguments, cwd=ROOT):
    path = folder / "run.json"
    run("benchmarks", *arguments, "--small", "--real", folder, "--json", path, cwd=cwd)
    return json.loads(path.read_text())["rows"]


def test_a_run_has_figures_and_names_its_gaps(tmp_path):
    rows = rows_of(tmp_path, "sparse", "--only", "(MovieLens|sorted).*mf numpy")
    assert [row.get("missing") for row in rows] == ["no ratings.csv", None]
    assert rows[1]["seconds"] > 0 and rows[1]["first"] > 0


def test_a_contender_that_is_wrong_or_hangs_or_crashes_loses_only_its_own_row(tmp_path):
    shutil.copytree(ROOT / "benchmarks", tmp_path / "benchmarks")
    (tmp_path / "mf_reference").symlink_to(ROOT / "mf_reference")
    with (tmp_path / "benchmarks/by_hand.py").open("a") as listings:
        listings.write(
            "import os, time\n"
            "def eager(loss, data, factors, lr): return lambda: factors\n"
            "def torch_compile(*given, bits): time.sleep(1000)\n"
            "def jax_jit(*given): os._exit(1)\n"
        )
    oracle = tmp_path / "benchmarks/oracle.py"
    oracle.write_text(oracle.read_text().replace('"torch"', '"numpy"').replace('"jax"', '"numpy"'))
    rows = rows_of(tmp_path, "dense", "--only", "work=step(?!.*numba)", "--limit", 10, cwd=tmp_path)
    why = {row["by"]: row.get("missing") for row in rows}
    assert "batch_step" in why["autograd"]
    assert (why["torch.compile"], why["jax.jit"]) == ("over 10 s", "its process died")
    assert why["mf numpy"] is why["plain NumPy"] is None


def test_publishing_fills_the_marked_places_and_shows_losses(tmp_path):
    pytest.importorskip("matplotlib")
    (tmp_path / "docs").mkdir()
    shutil.copy(ROOT / "docs/benchmarks.md", tmp_path / "docs")
    readme = tmp_path / "README.md"
    readme.write_text("before\n<!-- benchmarks: headlines -->\nstale\n<!-- end -->\nafter\n")

    def row(size, by, **figures):
        role = "ours" if by.startswith("mf") else "peer"
        return {"section": "dense", "case": {"size": size}, "by": by, "role": role, **figures}

    rows = [row("S", "mf numba", seconds=2), row("S", "a", seconds=1), row("S", "b", seconds=9)]
    rows += [
        row("L", "mf numba", seconds=2),
        row("L", "a", missing="no a"),
        row("L", "b", seconds=6),
    ]
    machine = {"processor": "abacus", "cores": 1, "versions": {}, "trial": False}
    whole = {"format": "mf_reference benchmarks", "version": 2, "machine": machine, "rows": rows}
    (tmp_path / "run.json").write_text(json.dumps(whole))
    run("benchmarks.publish", tmp_path / "run.json", "--root", tmp_path)

    text = readme.read_text(encoding="utf-8")
    assert "| dense gradients and step | Numba | a, b | 0.50× to 3.0× |" in text
    assert text.startswith("before\n") and text.endswith("after\n") and "stale" not in text
    page = (tmp_path / "docs/benchmarks.md").read_text(encoding="utf-8")
    assert "| L | 2,000 | not measured: no a | 6,000 | 3.0× |" in page
    assert (tmp_path / "docs/benchmarks.png").exists()
