"""`mf-reference verify`."""

import json
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import mf_reference as mf
from mf_reference.cli import main
from mf_reference.engines.vectorised import NumpyEngine
from mf_reference.engines.vectorised.arrays import Arrays, Tensors
from mf_reference.objective import for_each_part
from mf_reference.optimizers import BUILT_IN
from mf_reference.verification import samples, timing
from mf_reference.verification.quantities import QUANTITIES

NAMES = {quantity.name for quantity in QUANTITIES}


@pytest.fixture(autouse=True)
def no_repeats_for_timing(monkeypatch):
    monkeypatch.setattr(timing, "ROUNDS", 1)
    monkeypatch.setattr(timing, "ROUND_SECONDS", 0)


@pytest.fixture
def no_torch(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)


@pytest.fixture
def file(tmp_path):
    def write(top=5.0, weight=None, count=150):
        ratings = mf.make_ratings(30, 40, count)
        values = np.interp(ratings.values, [1, 5], [0, top])
        columns = {"user": ratings.users, "item": ratings.items, "rating": values}
        if weight:
            columns["weight"] = np.linspace(0, weight, count)
        rows = [columns, *zip(*(column.tolist() for column in columns.values()), strict=True)]
        path = tmp_path / "ratings.csv"
        path.write_text("".join(",".join(map(str, row)) + "\n" for row in rows))
        return str(path)

    return write


def report(capsys, *words, status=0):
    assert main(["verify", "--json", *map(str, words)]) == status
    return json.loads(capsys.readouterr().out, parse_constant=pytest.fail)


def failed(result):
    return {check["quantity"] for check in result["checks"] if not check["ok"]}


def test_without_a_file(capsys):
    pytest.importorskip("torch")
    assert main(["verify"]) == 0
    out, err = capsys.readouterr()
    rows = [line for line in out.splitlines() if " autograd " in line and " ok " in line]
    assert len(rows) == len(NAMES) and all(row.endswith("×") for row in rows)
    assert "worked example" in out and "checks passed" in out and "not run" not in out
    assert "Checking sgd_epoch" in err


def test_generated_problems_cover_every_convention():
    problems = list(samples.generated_samples())
    counts = {"scale": 4, "update": 3, "penalty": 2, "sgd_penalty": 3, "lazy": 3}
    for name, count in (counts | {"optimizer": len(BUILT_IN)}).items():
        assert len({getattr(problem, name) for problem in problems}) == count
    assert len({(len(one.factors), one.ratings.weights is None) for one in problems}) == 4


def test_without_torch(no_torch, file, capsys):
    assert main(["verify", file()]) == 0
    out = capsys.readouterr().out
    assert "Autograd was not run" in out and "pip install torch" in out
    checks = report(capsys, file())["checks"]
    assert {check["quantity"] for check in checks} == NAMES
    assert {check["witness"] for check in checks} == {"exact", "loops"}


def test_the_ratings_covered_are_stated(no_torch, file, monkeypatch, capsys):
    assert main(["verify", file(count=1100)]) == 0
    out = capsys.readouterr().out
    assert "first 1,000" in out and "all 1,100" in out
    monkeypatch.setattr(samples, "MAX_RATINGS", 100)
    result = report(capsys, file())
    assert (result["ratings"], max(check["ratings"] for check in result["checks"])) == (150, 100)


@pytest.mark.parametrize(
    ("top", "weight"), [(1e-3, None), (1, None), (660, None), (1e6, None), (5, 1e4), (5, 1e-4)]
)
def test_at_any_scale_it_passes_right_code_and_fails_wrong(file, top, weight, monkeypatch, capsys):
    words = [file(top, weight), "--weight", "weight"] if weight else [file(top)]
    assert report(capsys, *words)["ok"]

    def spoil(right):
        def wrong(*arguments):
            result, off = right(*arguments), 1 + 1e-8
            if isinstance(result, tuple):
                return result[0], result[1] * off, *result[2:]
            return result * off

        return wrong

    for name in ("predict", "residual", "loss", "gradients", "hessian_product", "factors"):
        monkeypatch.setattr(NumpyEngine, name, spoil(getattr(NumpyEngine, name)))
    result = report(capsys, *words, status=1)
    assert not result["ok"] and not any(check["ok"] for check in result["checks"])


@pytest.mark.parametrize("top", [1, 660])
def test_a_slightly_wrong_rate_fails(no_torch, file, top, monkeypatch, capsys):
    def spoil(right):
        return lambda engine, lr: right(engine, tuple(x * (1 + 1e-9) for x in for_each_part(lr)))

    for name in ("batch_step", "sgd_epoch"):
        monkeypatch.setattr(NumpyEngine, name, spoil(getattr(NumpyEngine, name)))
    updates = {name for name in NAMES if name.startswith(("batch_step", "sgd_epoch"))}
    assert failed(report(capsys, file(top), status=1)) == updates


STARS = 1.0 + np.arange(60) % 5
LAST = np.arange(60) == 59
ODD_DATA = {  # ratings, and their weights
    "tiny": (1e-29 * STARS, 1e-29),
    "huge": (1e29 * STARS, 1e29),
    "far from 0": (1e12 + STARS, 1),
    "constant": (0 * STARS + 1e5, 1),
    "mean of 0": (STARS - 3, 1),
    "late outlier": (np.where(LAST, 1e20, STARS), 1),
    "late heavy weight": (STARS, np.where(LAST, 1e20, 1)),
    "first weights 0": (STARS, np.arange(60) // 30),
    "first ratings 0": (np.arange(60) // 30, 1),
}


def off_in_the_ratings(setup):
    data = setup.data
    if not isinstance(data, mf.Ratings):
        return setup
    values = data.values * (1 + 1e-8)
    return setup._replace(data=mf.Ratings(data.users, data.items, values, data.shape, data.weights))


def off_in_the_mean(setup):
    mean = setup.objective.mean * (1 + 1e-8)
    return setup._replace(objective=setup.objective._replace(mean=mean))


def spoil_setups(monkeypatch, spoil):
    right = NumpyEngine.__init__
    monkeypatch.setattr(NumpyEngine, "__init__", lambda engine, setup: right(engine, spoil(setup)))


@pytest.mark.parametrize("kind", ODD_DATA)
def test_odd_data_hides_no_mistake(no_torch, kind, tmp_path, monkeypatch, capsys):
    at = np.arange(60)
    table = np.column_stack(np.broadcast_arrays(at % 7, at % 11, *ODD_DATA[kind]))
    np.savetxt(tmp_path / "a.txt", table)
    words = [tmp_path / "a.txt", "--rating", 2, "--weight", 3, "--no-header"]
    assert report(capsys, *words)["ok"]
    untouched = {"predict", "batch_step, dense"}  # neither is given a list of ratings
    for spoil, expected in (off_in_the_mean, NAMES), (off_in_the_ratings, NAMES - untouched):
        with monkeypatch.context() as patch:
            spoil_setups(patch, spoil)
            assert failed(report(capsys, *words, status=1)) == expected


def test_an_optimizers_step_shows_beside_tiny_gradients(no_torch, file, monkeypatch, capsys):
    right = NumpyEngine.batch_step

    def twice_as_far(engine, lr):
        right(engine, tuple(2 * rate for rate in for_each_part(lr)))

    monkeypatch.setattr(NumpyEngine, "batch_step", twice_as_far)
    assert "batch_step, optimizer" in failed(report(capsys, file(1e-25), status=1))


def test_an_ignored_order_fails(no_torch, file, monkeypatch, capsys):
    spoil_setups(monkeypatch, lambda setup: setup._replace(order=None))
    assert failed(report(capsys, file(count=300), status=1)) == {"sgd_epoch, batch 256"}


@pytest.mark.parametrize(
    ("weight", "message"), [(0, "Every weight is 0"), (1e200, "Rescale"), (1e-200, "Rescale")]
)
def test_weights_that_allow_no_check(weight, message, tmp_path, capsys):
    (tmp_path / "a.csv").write_text(f"user,item,rating,sample_weight\na,b,3,{weight}\n")
    assert main(["verify", str(tmp_path / "a.csv")]) == 2
    assert message in capsys.readouterr().err


def lose_repeats(self, X, rows, V):
    X[rows] += V


def test_a_failure_names_the_quantity_and_the_entry(no_torch, file, monkeypatch, capsys):
    monkeypatch.setattr(Arrays, "add_at", lose_repeats)
    assert main(["verify", file()]) == 1
    out = capsys.readouterr().out
    rows = [line.split("  ")[0] for line in out.splitlines() if "MISMATCH" in line]
    assert rows == ["sgd_epoch, batch 256", "sgd_epoch, optimizer"]
    assert "NumPy gives" in " ".join(out.split()) and "2 of 14 checks failed" in out


def test_a_device_adds_the_torch_engine(file, monkeypatch, capsys):
    torch = pytest.importorskip("torch")
    device = "cuda" if torch.cuda.is_available() else "cpu"
    result = report(capsys, file(), "--device", device)
    on_torch = [check for check in result["checks"] if check["witness"] == "torch"]
    assert result["ok"] and result["device"] == device
    assert {check["quantity"] for check in on_torch if check["torch_seconds"] > 0} == NAMES
    monkeypatch.setattr(Tensors, "add_at", lose_repeats)
    checks = report(capsys, file(), "--device", device, status=1)["checks"]
    assert {check["witness"] for check in checks if not check["ok"]} == {"torch"}


@pytest.mark.parametrize(
    ("device", "message"), [("cuda:99", "cannot use"), ("gpu", "cannot use"), ("meta", "float64")]
)
def test_a_device_that_cannot_be_used(device, message, capsys):
    pytest.importorskip("torch")
    assert main(["verify", "--device", device]) == 2
    out, err = capsys.readouterr()
    assert not out and message in err and repr(device) in err


def test_a_device_needs_torch(no_torch, capsys):
    assert main(["verify", "--device", "cpu"]) == 2
    assert "pip install torch" in capsys.readouterr().err


def test_timing_holds_every_library_to_one_thread_and_lets_go():
    torch, pools = pytest.importorskip("torch"), pytest.importorskip("threadpoolctl")

    def threads():
        return {torch.get_num_threads(), *(pool["num_threads"] for pool in pools.threadpool_info())}

    with timing.one_thread(), pools.threadpool_limits(2):
        torch.set_num_threads(2)
        with timing.one_thread():
            assert threads() == {1}
        assert threads() == {2}


def test_time_spent_waiting_for_a_core_does_not_count(monkeypatch):
    pytest.importorskip("torch")
    used = [0.0]

    def work(seconds):
        used[0] += seconds

    clock = SimpleNamespace(thread_time=lambda: used[0] // 2**-6 * 2**-6)  # it ticks every 16 ms
    monkeypatch.setattr(timing, "time", clock)
    found = timing.seconds_per_call(lambda: work(2**-14), lambda: work(2**-3), "cpu")
    assert found == (2**-14, 2**-3)


def test_an_accelerator_is_timed_once_it_has_finished(monkeypatch):
    torch = pytest.importorskip("torch")
    now, queue = [0.0], []

    def synchronize(device):
        assert str(device) == "cuda:1"
        now[0] += sum(queue)
        queue.clear()

    monkeypatch.setattr(torch.cuda, "synchronize", synchronize)
    monkeypatch.setattr(timing.time, "perf_counter", lambda: now[0])
    assert timing.seconds_per_call(lambda: None, lambda: queue.append(0.25), "cuda:1")[1] == 0.25


@pytest.mark.parametrize("text", ["1,1,0\n", "a,b,0.1\n" * 37, "a,b,-3\nc,d,-3\n"])
def test_files_with_nothing_varying(text, tmp_path, capsys):
    (tmp_path / "a.csv").write_text("user,item,rating\n" + text)
    assert report(capsys, tmp_path / "a.csv")["ok"]


def test_the_readers_options(no_torch, tmp_path, capsys):
    (tmp_path / "a.txt").write_bytes("n\tx\ty\n4,5\té\tb\n2\tc\tb\n".encode("latin-1"))
    options = r"--user x --item 2 --rating n --sep \t --decimal , --encoding latin-1 --header"
    result = report(capsys, tmp_path / "a.txt", *options.split())
    assert (result["users"], result["items"], result["ratings"]) == (2, 1, 2)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "No such file"),
        ("", "a.csv"),
        ("3,5,4,5\n2,4,,5\n", "--user 0, --item 1, --rating 2."),
        ("3,5,4,5\n2,4,,5\n", 'pass --layout "matrix".'),
        ("1,1,4\n1,2,1e200\n", "Rescale"),
    ],
)
def test_bad_files(text, message, tmp_path, capsys):
    if text is not None:
        (tmp_path / "a.csv").write_text(text)
    assert main(["verify", str(tmp_path / "a.csv")]) == 2
    out, err = capsys.readouterr()
    assert not out and message in err.splitlines()[-1]


def test_a_readers_option_needs_a_file(capsys):
    assert main(["verify", "--layout", "matrix"]) == 2
    assert "--layout tells how to read a FILE" in capsys.readouterr().err


def test_the_awkward_files(no_torch, shared, monkeypatch, capsys):
    monkeypatch.setattr("mf_reference.cli.verify.QUANTITIES", QUANTITIES[:-2])  # quick
    refused = {"matrix.csv": "layout", "word-for-a-rating.csv": "line 3"}
    noted = {"blank-rating.csv": "no rating", "zeros-and-repeats.csv": "repeats"}
    for path in set((shared / "inputs").iterdir()) - {shared / "inputs/README.md"}:
        assert main(["verify", str(path)]) == 2 * (path.name in refused), path
        assert (refused | noted).get(path.name, "Checking") in capsys.readouterr().err
    assert report(capsys, shared / "inputs/matrix.csv", "--layout", "matrix")["ratings"] == 10


@pytest.mark.parametrize("name", ["ml-latest-small/ratings.csv", "movietweetings-100k/ratings.dat"])
def test_real_ratings(name, no_torch, shared, capsys):
    result = report(capsys, shared / "data" / name)
    assert result["ok"] and result["ratings"] >= 100_000
