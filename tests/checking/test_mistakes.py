"""Seeded slices of benchmarks/checker*.py: no false alarm, every mistake named, no false cause."""

from itertools import product

import numpy as np
import pytest

import mf_reference as mf
from benchmarks.checker import combinations
from benchmarks.checker_alarms import DTYPES, one_check, runnable
from benchmarks.checker_correct import CORRECT, epoch_views, gradients_products
from benchmarks.checker_faulty import CODES, faulty
from mf_reference.checking.case import answer
from mf_reference.checking.conventions import conventions, declared
from mf_reference.checking.faults import faults
from mf_reference.checking.model import run
from mf_reference.checking.subject import judged
from mf_reference.checking.suite import draw, ladder
from mf_reference.checking.task import KEYWORDS, as_task
from mf_reference.objective import PENALTIES, SCALES, SGD_PENALTIES, UPDATES

WITHOUT_JAX = [code for code in CORRECT if code[2].get("arrays") != "jax"]  # it compiles for long


def found(oracle, codes=(), seed=0, mutation=None, dtype="float64"):
    function, keywords = faulty(oracle, codes, seed, mutation)
    report = mf.diagnose(function, getattr(mf, oracle), dtype=dtype, rng=seed, **keywords)
    return {finding.code for finding in report.findings}


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("code", WITHOUT_JAX, ids=lambda code: code[0].__name__)
def test_correct_code_passes(code, dtype):
    if not runnable(code[1], code[2], dtype):
        pytest.skip("its array library is absent, or has no use for this dtype")
    report, _ = one_check(WITHOUT_JAX.index(code) * 4 + DTYPES.index(dtype), *code, dtype)
    assert report.ok, report


@pytest.mark.parametrize("oracle", ["residual", "loss", "gradients", "batch_step", "als_sweep"])
def test_the_faulty_code_is_right_without_its_faults(oracle):
    assert found(oracle) == found(oracle, seed=1) == set()


@pytest.mark.parametrize(("seed", "code"), list(enumerate(CODES)))
def test_each_mistake_is_named(seed, code):
    oracle = CODES[code][seed % len(CODES[code])]
    assert found(oracle, {code}, seed) == {code}


@pytest.mark.parametrize(("size", "seed"), list(product((2, 3), range(6))))
def test_several_mistakes_are_named(size, seed):
    oracle, codes = combinations(size, "float64")[seed]
    assert found(oracle, codes, seed) == codes


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_mistakes_are_named_in_narrow_dtypes(dtype):
    if not runnable("gradients", {}, dtype):
        pytest.skip("NumPy has no bfloat16 without ml_dtypes")
    codes = {"data-scale", "zero-as-missing", "penalty-sign"}
    assert found("gradients", codes, dtype=dtype) == codes


@pytest.mark.parametrize(
    "mutation", ["errors plus 1e-8", "errors rotated", "L1 penalty", "dQ's row 20 off by 0.1%"]
)
def test_other_mutations_get_no_cause(mutation):
    assert found("gradients", mutation=mutation) == {"unexplained"}


@pytest.mark.parametrize(("dtype", "error"), [("float64", 1e-9), ("float32", 1e-4)])
def test_small_relative_errors_are_caught(dtype, error):
    def gradients(R, M, P, Q, l2):
        dP, dQ = gradients_products(R, M, P, Q, l2)
        dQ[-1, -1] *= 1 + error
        return dP, dQ

    def epoch(users, items, values, P, Q, lr, l2):
        epoch_views(users, items, values, P, Q, lr * (1 + error), l2)

    report = mf.diagnose(gradients, mf.gradients, dtype=dtype)
    assert [finding.code for finding in report.findings] == ["unexplained"]
    report = mf.diagnose(epoch, mf.sgd_epoch, dtype=dtype)
    assert {finding.code for finding in report.findings} == {"data-scale", "penalty-scale"}


@pytest.mark.parametrize("oracle", KEYWORDS)
def test_the_model_without_mistakes_is_the_oracle(oracle):
    rng = np.random.default_rng(0)
    penalties = SGD_PENALTIES if oracle == "sgd_epoch" else PENALTIES
    options = {"scale": SCALES, "penalty": penalties, "update": UPDATES, "order": (None, "by_item")}
    options = {key: values for key, values in options.items() if key in KEYWORDS[oracle]}
    for turn, values in enumerate([*product(*options.values())] * (1 if options else 4)):
        takes = ["P", "Q", "lr", "l2", "mean", "weights", "batch_size"]
        takes += ["users", "items", "values"] if rng.random() < 0.5 else ["R", "M"]
        takes += ["user_bias", "item_bias"] * (turn % 2)
        task = as_task(oracle, takes, None, None, dict(zip(options, values, strict=True)))
        for recipe in list(ladder(task))[-7 + turn % 3 :: 3]:
            known = answer(task, draw(task, recipe, rng))
            assert judged(known, run(task, known.case, declared(task))).ok, (task, recipe)


def test_the_catalogue_has_every_code():
    task = as_task("sgd_epoch", ["R", "M", "P", "Q", "lr", "l2"], None, None, {})
    codes = {mistake.code for mistake in (*conventions(task), *faults(task))}
    assert codes | {"precision", "raises"} == set(CODES)
