"""The benchmarks run from a bare checkout and say what they did not measure. Nothing is timed."""

import json
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import mf_reference as mf
from benchmarks import oracle


def test_a_small_run_reports_figures_and_gaps(tmp_path):
    sections = ["dense", "sparse", "epochs", "--data", "100K", "movielens", "--only", "ALS mf"]
    options = ["--small", "--patience", "0", "--real", tmp_path, "--json", tmp_path / "out.json"]
    command = [sys.executable, "-m", "benchmarks", *sections, *options]
    subprocess.run(command, check=True, cwd=Path(__file__).parents[1])
    report = json.loads((tmp_path / "out.json").read_text())
    assert (report["version"], report["machine"]["threads"]) == (1, 1)
    for section in ("dense", "sparse"):
        rows = report["sections"][section]
        assert {row["device"] for row in rows} == {"cpu", "cuda"}
        for row in rows:
            measured = isinstance(row["mf_reference"], float)
            assert measured == (row["device"] == "cpu")
    first, *_, last = report["sections"]["epochs"]
    assert (first["by"], first["dtype"]) == ("mf numpy", "float64")
    assert last["ns a rating"] == "not measured: no ml-latest-small/ratings.csv"


def test_a_wrong_contender_is_not_timed():
    factors = np.ones((2, 1)), np.ones((3, 1))
    timed = oracle._timer(partial(mf.gradients, np.zeros((2, 3)), factors))
    with pytest.raises(AssertionError, match="disagrees"):
        timed(partial(mf.gradients, np.zeros((2, 3)), factors, l2=1e-9), 1)


@pytest.mark.parametrize("function", [mf.batch_step, mf.gradients])
def test_the_resident_contender_for_a_gpu_computes_the_oracle(function):
    pytest.importorskip("torch")
    ratings = mf.make_ratings(20, 10, 80)
    factors = oracle._start(ratings.shape, 3)
    rate = {"lr": oracle.LR} if function is mf.batch_step else {}
    call = partial(function, ratings, factors, l2=oracle.L2, **rate)
    work = oracle._resident(call, "cpu")
    for _ in range(2):
        for ours, expected in zip(work(), call(), strict=True):
            np.testing.assert_allclose(ours, expected, rtol=1e-12)
