"""What all commands share: help, exit statuses, messages, tables and JSON."""

import json
import os
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest

import mf_reference as mf
from mf_reference.cli import COMMANDS, example, main
from mf_reference.cli.output import print_json, print_table
from mf_reference.terminal import progress

ROOT = Path(__file__).parents[2]


def python(*words, **options):
    options = {"capture_output": "stdout" not in options, "text": True, "cwd": ROOT} | options
    return subprocess.run([sys.executable, *words], timeout=60, **options)


def test_help_lists_every_command(capsys):
    assert main(["--help"]) == 0
    out = capsys.readouterr().out
    assert all(f"    {name} " in out for name in COMMANDS)


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_help_and_json(name, capsys):
    assert main([name, "--help"]) == 0
    assert "--json" in capsys.readouterr().out


def test_version(capsys):
    assert main(["--version"]) == 0
    assert capsys.readouterr().out == f"mf-reference {mf.__version__}\n"


@pytest.mark.parametrize("words", [[], ["frobnicate"], ["example", "--steps", "two"]])
def test_bad_usage(words, capsys):
    assert main(words) == 2
    out, err = capsys.readouterr()
    assert not out and "usage: mf-reference" in err


@pytest.mark.parametrize("words", [["--help"], ["verify", "--help"], ["example", "--help"]])
def test_help_imports_nothing_heavy(words):
    code = f"import sys, mf_reference.cli as c; c.main({words}); print(*sys.modules)"
    loaded = set(python("-c", code, check=True).stdout.splitlines()[-1].split())
    assert "numpy" in loaded
    assert not loaded & {"rich", "torch", "hypothesis", "scipy", "numba", "mf_reference.cli.fit"}


@pytest.mark.parametrize(
    ("error", "status", "line"),
    [
        (ValueError("Two\nlines."), 2, "error: Two lines."),
        (FileNotFoundError(2, "No such file", "a.csv"), 2, "error: a.csv: No such file."),
        (ImportError("It needs torch."), 2, "error: It needs torch."),
        (MemoryError(), 2, "error: There is not enough memory."),
        (KeyboardInterrupt(), 130, "interrupted"),
    ],
)
def test_an_error_is_one_line(error, status, line, monkeypatch, capsys):
    def run(args):
        raise error

    monkeypatch.setattr(example, "run", run)
    assert main(["example"]) == status
    out, err = capsys.readouterr()
    assert not out and err.startswith(f"mf-reference: {line}") and err.count("\n") == 1


def test_a_warning_is_a_plain_note(monkeypatch, capsys):
    monkeypatch.setattr(example, "run", lambda args: warnings.warn("Look.", stacklevel=1) or 0)
    assert main(["example"]) == 0
    assert capsys.readouterr() == ("", "note: Look.\n")


@pytest.mark.parametrize("words", [["example"], ["example", "--steps", "500"], ["--help"]])
def test_a_closed_pipe_is_silent(words):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as pipe:
        done = python("-m", "mf_reference", *words, stdout=pipe, stderr=subprocess.PIPE)
    assert done.stderr == ""
    assert done.returncode in (0, 141)


def test_an_ascii_terminal_is_no_error():
    words = "-m", "mf_reference", "example", "--per-observation"
    done = python(*words, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert (done.returncode, done.stderr) == (0, "")
    assert "0.7291265" in done.stdout


def test_a_table_keeps_text_and_digits(monkeypatch, capsys):
    monkeypatch.setenv("COLUMNS", "12")
    print_table(["[b]id", "x"], [["[red]a[/red] :smile: \x1b[2J", 0.1234567890123456]], right=["x"])
    header, _, row = capsys.readouterr().out.splitlines()
    assert header.split() == ["[b]id", "x"]
    assert row.split() == ["[red]a[/red]", ":smile:", r"\x1b[2J", "0.1234567890123456"]


def test_json_is_strict_and_versioned(capsys):
    print_json("x", {"a": np.array([1.5, np.nan]), "b": ({"c": -np.inf}, np.int64(3))})
    assert json.loads(capsys.readouterr().out, parse_constant=pytest.fail) == {
        "format": "mf-reference x",
        "version": 1,
        "a": [1.5, None],
        "b": [{"c": None}, 3],
    }


@pytest.mark.parametrize("terminal", [False, True])
def test_progress_goes_to_standard_error(terminal, monkeypatch, capsys):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    monkeypatch.setenv("TERM", "xterm")
    with progress() as stage:
        stage("Reading [/b]a.csv")
    out, err = capsys.readouterr()
    assert not out and "Reading [/b]a.csv" in err
