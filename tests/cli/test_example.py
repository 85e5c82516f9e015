"""`mf-reference example`."""

import json
import re

import numpy as np
import pytest

from mf_reference.cli import main


def run(capsys, *words, status=0):
    assert main(["example", *words]) == status
    out = capsys.readouterr().out
    return json.loads(out, parse_constant=pytest.fail) if "--json" in words else out


@pytest.mark.parametrize(
    ("words", "P"),
    [
        ([], [0.846, 0.3476, 0.4252]),
        (["--l2", "0"], [0.851, 0.3486, 0.4272]),
        (["--lr", "0"], [0.5, 0.1, 0.2]),
        (["--steps", "2"], [1.617517446472, 0.9161745318016, 0.9734440510032]),
        (["--per-observation"], [0.825434982762, 0.6225476355657642, 0.7291264916142477]),
    ],
)
def test_the_last_step_gives_the_known_values(words, P, capsys):
    last = run(capsys, "--json", *words)["steps"][-1]
    assert np.ravel(last["new_P"]).round(12).tolist() == np.round(P, 12).tolist()
    assert f"P = ({', '.join(f'{p:.7g}' for p in P)})" in run(capsys, *words)


@pytest.mark.parametrize(
    ("words", "count"),
    [(["--steps", "3", "--lr", "0.13", "--l2", "0.4"], 45), (["--per-observation"], 3)],
)
def test_every_sum_on_the_page_is_right(words, count, capsys):
    sums = re.findall(r"^  \S+ +[=←] ([^=\n]+·[^=\n]+) = (\S+)$", run(capsys, *words), re.MULTILINE)
    assert len(sums) == count
    for formula, shown in sums:
        formula = formula.translate(str.maketrans({"·": "*", "−": "-", "½": "0.5"}))
        size = eval(formula.replace("-", "+"))
        assert abs(eval(formula) - float(shown)) <= 4 * 5e-7 * size  # four roundings to 7 digits


def test_the_visits_add_up_to_the_epoch(capsys):
    (epoch,) = run(capsys, "--per-observation", "--json")["steps"]
    assert len(epoch["visits"]) == 10
    last = {visit["user"]: visit["new_p"] for visit in epoch["visits"]}
    assert np.allclose(list(last.values()), np.ravel(epoch["new_P"]), rtol=1e-14, atol=0)


def test_the_surprises(capsys):
    text = " ".join(run(capsys).split())
    assert "0.7798 by the formula and 2.1982 by autograd" in text
    assert "NaN at step 9" in text
    assert "alternating between 24.0952 and 11.8665" in text
    assert all(figure in text for figure in ("is 4.1222", "h = 24.564", "2/h = 0.0814"))


def test_the_suggested_rate_reaches_the_optimum(capsys):
    words = re.search(r"Try (--lr \S+ --steps \d+)", " ".join(run(capsys).split()))[1].split()
    assert round(run(capsys, *words, "--json")["steps"][-1]["new_loss"], 4) == 4.1222


@pytest.mark.parametrize("mode", [[], ["--per-observation"]])
@pytest.mark.parametrize("lr", ["5", "1e300"])
def test_divergence_is_status_1(mode, lr, capsys):
    assert main(["example", "--lr", lr, "--steps", "50", *mode]) == 1
    assert re.fullmatch(r"The numbers overflow in \w+ \d\. Lower --lr\.\n", capsys.readouterr().err)
    assert run(capsys, "--lr", lr, "--steps", "50", "--json", *mode, status=1)["diverged"]


@pytest.mark.parametrize("word", ["--steps=0", "--steps=10001", "--lr=-1", "--l2=nan"])
def test_bad_options(word, capsys):
    assert main(["example", word]) == 2
    out, err = capsys.readouterr()
    assert not out and f"error: {word.partition('=')[0]} is " in err
