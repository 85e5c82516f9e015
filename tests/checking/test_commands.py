import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mf_reference as mf
from mf_reference.checking import protocol
from mf_reference.checking.program import Program
from mf_reference.checking.subject import Unusable
from mf_reference.checking.task import as_task
from mf_reference.cli import main

posix = pytest.mark.skipif(os.name != "posix", reason="--exec needs POSIX pipes")
TAKES = ["users", "items", "values", "P", "Q"]


@pytest.fixture
def command(capsys):
    def run(*words):
        status = main([str(word) for word in words])
        return status, *capsys.readouterr()

    return run


def codes(out):
    return {finding["code"] for finding in json.loads(out)["findings"]}


def test_a_python_file(command, tmp_path):
    path = tmp_path / "mine.py"
    path.write_text(
        "def loss(R, M, P, Q):\n    print('hello')\n    return ((M * (R - P @ Q.T)) ** 2).sum()\n"
        "if __name__ == '__main__':\n    raise SystemExit\n"
    )
    words = "check", f"{path}:loss", "--against", "loss"
    status, out, _ = command(*words)
    assert status == 1 and "It passes with --scale=sum." in out
    status, out, err = command(*words, "--scale=sum", "--json")
    assert status == 0 and json.loads(out)["ok"] and "hello" in err
    (tmp_path / "ratings.csv").write_text("user,item,rating\n1,1,3\n2,1,4\n")
    status, out, _ = command(*words, "--scale=sum", "--data", tmp_path / "ratings.csv")
    assert status == 0 and "your data" in " ".join(out.split())
    (tmp_path / "broken.py").write_text("def (")
    for target, said in [
        (f"{path}:gone", "It has: loss"),
        (path, "FILE.py:NAME"),
        (tmp_path / "none.py:f", "There is no file"),
        (tmp_path / "broken.py:f", "SyntaxError"),
    ]:
        status, _, err = command("check", target, "--against", "loss")
        assert status == 2 and said in err


def test_a_script_runs_as_it_would_alone(command, tmp_path):
    (tmp_path / "script.py").write_text(
        "import argparse\nfrom math import sqrt\nargparse.ArgumentParser().parse_args()\n"
        "print('loaded')\nclass Model:\n    def loss(R, P, Q):\n"
        "        return ((R - P @ Q.T)[R > 0] ** 2).sum() / 2\n"
    )
    (tmp_path / "failing.py").write_text("x = 0\n1 / x\n")

    def check(target):
        return command("check", tmp_path / target, "--against", "loss")

    status, out, err = check("script.py:Model.loss")
    assert status == 1 and "--missing=0" in out and "loaded" in err and "loaded" not in out
    assert check("script.py:loss")[2].endswith("It has: Model.\n")
    assert "failing.py:2 did not run: ZeroDivisionError" in check("failing.py:loss")[2]


@posix
@pytest.mark.parametrize(
    ("flags", "dtype", "expected"),
    [
        ([], "float32", set()),
        ([], "float64", {"precision"}),
        (
            ["-DOVERWRITE", "-DTAIL", "-DCRASH"],
            "float32",
            {"update-order", "dropped-tail", "raises"},
        ),
    ],
)
def test_a_c_program(command, tmp_path, flags, dtype, expected):
    if not (compiler := shutil.which("cc") or shutil.which("gcc")):
        pytest.skip("no C compiler")
    source, program = Path(__file__).with_name("sgd.c"), tmp_path / "sgd"
    subprocess.run([compiler, "-O2", *flags, source, "-o", program], check=True)
    words = "--exec", shlex.quote(str(program)), "--against", "sgd_epoch", "--dtype", dtype
    status, out, _ = command("check", *words, "--json")
    assert (status, codes(out)) == (bool(expected), expected)


@posix
@pytest.mark.parametrize(
    ("script", "said"),
    [
        ("echo oops >&2; exit 3", "exits with status 3.*oops"),
        ("true", "until its input ends"),
        ("kill -SEGV $$", "killed by signal 11"),
        ("sleep 60", "no answer within 0.3 s"),
        ("exec >&- 2>&-; sleep 60", "no answer within 0.3 s"),
        ("yes >&2", "no answer within 0.3 s"),
        ("yes", "not JSON"),
        (r"printf '\033[2J\377\n'; sleep 60", r"not JSON: '\\x1b"),
        ("yes | tr -d '\\n'", "without ending the line"),
        ("while read line; do echo '{}'; done", 'has no "loss"'),
        ("""while read line; do echo '{"loss": -nan}'; done""", "returns NaN"),
        ("""while read line; do echo '{"loss": [1, 2]}'; done""", "2 numbers"),
        ("""while read line; do echo '{"error": "no GPU"}'; done""", "no GPU"),
    ],
)
def test_a_broken_program_is_reported_and_ended(command, tmp_path, script, said):
    ids = tmp_path / "ids"
    program = shlex.join(["sh", "-c", f"echo $$ >> {shlex.quote(str(ids))}; {script}"])
    patience = 0.3 if "0.3" in said else 20
    status, out, _ = command(
        "check", "--exec", program, "--against", "loss", "--timeout", patience, "--json"
    )
    assert (status, codes(out)) == (1, {"raises"})
    assert re.search(said, json.loads(out)["findings"][0]["computes"])
    for process in ids.read_text().split():
        with pytest.raises(ProcessLookupError):
            os.kill(int(process), 0)


@posix
def test_a_hang_is_pinned_on_its_input(command):
    script = """while read x; do case $x in *'"N": 0'*) sleep 60;; esac; echo '{"loss": 0}'; done"""
    words = "--exec", shlex.join(["sh", "-c", script]), "--against", "loss", "--timeout", 1
    status, out, _ = command("check", *words)
    assert status == 1 and "With no observations" in out


@posix
def test_requests_larger_than_a_pipe_and_null_for_nan():
    script = (
        "import json, sys\nfor line in sys.stdin:\n"
        "    print(json.dumps({'residual': json.loads(line)['R']}), flush=True)"
    )
    R = np.random.default_rng(0).random((300, 200))
    R[0, 0] = np.nan
    task = as_task("residual", ["R", "P", "Q"], None, None, {})
    with Program([sys.executable, "-c", script], task, 30) as program:
        np.testing.assert_array_equal(program(R=R, P=R[:, 1:2], Q=R.T[:, 1:2]), R)


@pytest.mark.parametrize(
    "words",
    [
        ["--exec", ""],
        ["--exec", "./no such program"],
        ["--exec", "'"],
        ["--exec", "x", "--takes", "X"],
    ],
)
def test_bad_commands(command, words):
    status, out, err = command("check", "--against", "loss", *words)
    assert (status, out) == (2, "") and err.count("\n") == 1


values = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.just(10**400) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=2),
)
answers = st.dictionaries(st.sampled_from(["P", "Q", "error"]), values) | values
VALID = b'{"P": [1.5, 2], "Q": [-3e0, null]}'
lines = st.one_of(
    st.binary(),
    answers.map(lambda answer: json.dumps(answer).encode()),
    st.builds(
        lambda at, junk: VALID[:at] + junk + VALID[at + 1 :],
        st.integers(0, 34),
        st.binary(max_size=2),
    ),
    st.sampled_from([VALID, b"[" * 100_000, b'{"P": ' + b"9" * 5000 + b"}"]),
)


@settings(max_examples=400)
@given(lines)
def test_any_line_is_a_result_or_a_complaint(line):
    task = as_task("gradients", TAKES, None, None, {})
    with suppress(ValueError, Unusable):
        P, Q = protocol.parse(task, {"m": 1, "n": 1, "k": 2, "N": 1}, line)
        assert P.shape == Q.shape == (1, 2) and P.dtype == Q.dtype == float


@posix
@given(st.lists(lines, max_size=3), st.sampled_from(["exit 0", "exit 1"]))
def test_any_output_gives_a_report(tmp_path_factory, printed, end):
    path = tmp_path_factory.mktemp("output") / "bytes"
    path.write_bytes(b"\n".join(printed))
    program = shlex.join(["sh", "-c", f"read line; cat {shlex.quote(str(path))}; {end}"])
    assert main(["check", "--exec", program, "--against", "gradients"]) == 1


def test_vectors(command, tmp_path):
    words = "cases", "--against", "sgd_epoch", "--dtype", "float32", "--update", "sequential"
    assert command(*words, "-o", tmp_path / "cases.json")[0] == 0
    document = json.loads((tmp_path / "cases.json").read_text())
    assert document == json.loads(command(*words)[1])
    assert (document["format"], document["version"]) == ("mf-reference cases", 1)

    def passes(case, **keywords):
        x = case["input"]
        ratings = mf.Ratings(x["users"], x["items"], x["values"], (x["m"], x["n"]))
        factors = [np.reshape(x[name], (-1, x["k"])) for name in "PQ"]
        result = mf.sgd_epoch(ratings, factors, lr=x["lr"], l2=x["l2"], dtype="float32", **keywords)
        return all(
            (abs(part.ravel() - case["expected"][name]) <= case["allowed"][name]).all()
            for name, part in zip("PQ", result, strict=True)
        )

    assert all(passes(case, **document["keywords"]) for case in document["cases"])
    assert not passes(document["cases"][0])
