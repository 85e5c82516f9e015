"""Changes to a problem whose effect on the NumPy engine's result is known without a witness."""

import copy

import numpy as np
import pytest
from cross_checks import (
    ENGINES,
    ORACLES,
    assert_identical,
    assert_within,
    each_oracle,
    engine,
    parts,
    room_for,
)
from hypothesis import given
from hypothesis import strategies as st

import mf_reference as mf
from mf_reference.strategies import problems

HADAMARD = np.array([[1, 1, 1, 1], [1, -1, 1, -1], [1, 1, -1, -1], [1, -1, -1, 1]]) / 2


def assert_commutes(oracle, problem, changed, change_result, change_room=None):
    """The result for the changed problem is the changed result."""
    (R, factors, keywords), room = problem, room_for(oracle, problem)
    expected = change_result(oracle(R, factors, **keywords))
    rooms = parts((change_room or change_result)(room)), parts(room_for(oracle, changed))
    R, factors, keywords = changed
    actual = oracle(R, factors, **keywords)
    assert_within(parts(actual), parts(expected), tuple(map(np.add, *rooms)))


def on_factors(change):
    """`change` for a result shaped like the factors. Other results stay as they are."""
    return lambda result: change(result) if isinstance(result, tuple) else result


def on_cells(change, keywords):
    return keywords | {
        name: change(keywords[name]) for name in keywords.keys() & {"mask", "weights"}
    }


@each_oracle
@given(data=st.data(), rng=st.integers(0, 99).map(np.random.default_rng))
def test_renumbering_users_and_items(oracle, data, rng):
    R, factors, keywords = problem = data.draw(problems(oracle, layouts=["ratings"]))
    old = [rng.permutation(size) for size in R.shape]
    users, items = np.argsort(old[0])[R.users], np.argsort(old[1])[R.items]
    renumber = on_factors(lambda x: tuple(part[old[n % 2]] for n, part in enumerate(x)))
    changed = mf.Ratings(users, items, R.values, R.shape), renumber(factors), keywords
    assert_commutes(oracle, problem, changed, renumber)


@pytest.mark.parametrize("oracle", [mf.loss, mf.gradients, mf.batch_step, mf.als_sweep])
@given(data=st.data(), rng=st.integers(0, 99).map(np.random.default_rng))
def test_permuting_a_dense_matrix(oracle, data, rng):
    R, factors, keywords = problem = data.draw(problems(oracle, layouts=["masked", "nan"]))
    old = [rng.permutation(size) for size in R.shape]
    permute = on_factors(lambda x: tuple(part[old[n % 2]] for n, part in enumerate(x)))
    changed = R[np.ix_(*old)], permute(factors), on_cells(lambda X: X[np.ix_(*old)], keywords)
    assert_commutes(oracle, problem, changed, permute)


@pytest.mark.parametrize("oracle", [mf.loss, mf.gradients, mf.batch_step, mf.sgd_epoch])
@given(data=st.data())
def test_transposing(oracle, data):
    layouts = ["ratings"] if oracle is mf.sgd_epoch else ["masked", "nan", "ratings"]
    R, factors, keywords = problem = data.draw(problems(oracle, layouts=layouts))
    keywords.pop("update", None)  # only a simultaneous step treats both sides alike
    swap = on_factors(lambda x: tuple(x[n ^ 1] for n in range(len(x))))
    sparse = isinstance(R, mf.Ratings)
    flipped = mf.Ratings(R.items, R.users, R.values, R.shape[::-1]) if sparse else R.T
    assert_commutes(
        oracle, problem, (flipped, swap(factors), on_cells(np.transpose, keywords)), swap
    )


@each_oracle
@given(data=st.data())
def test_rotating_the_factors(oracle, data):
    """This rotation adds halves of float32 numbers, so in float64 it has no error of its own."""
    R, factors, keywords = data.draw(problems(oracle, max_rank=4, dtype="float32"))
    factors = (*(np.pad(X, [(0, 0), (0, 4 - X.shape[1])]) for X in factors[:2]), *factors[2:])
    rotate, spread = (
        on_factors(lambda x, U=U: (x[0] @ U, x[1] @ U, *x[2:])) for U in (HADAMARD, abs(HADAMARD))
    )
    assert_commutes(oracle, (R, factors, keywords), (R, rotate(factors), keywords), rotate, spread)


@each_oracle
@pytest.mark.parametrize("name", ["numpy", *ENGINES])
@pytest.mark.filterwarnings("error")
def test_junk_under_the_mask(oracle, name):
    @given(problems(oracle, layouts=["masked"], max_size=4, max_rank=2), st.data())
    def has_no_effect(problem, data):
        R, factors, keywords = problem
        keywords = keywords | chosen | {"dtype": data.draw(st.sampled_from(["float64", "float32"]))}
        results = []
        for junk in (0, data.draw(st.sampled_from([np.nan, np.inf, -np.inf, -7.0, 1e300]))):
            if "weights" in keywords:
                keywords["weights"] = np.where(keywords["mask"], keywords["weights"], junk)
            results.append(oracle(np.where(keywords["mask"], R, junk), factors, **keywords))
        assert_identical(*results)

    chosen = engine(name)
    has_no_effect()


@each_oracle
@pytest.mark.parametrize("form", ["nan", "ratings", "coo_array", "csr_matrix", "lil_array"])
@given(data=st.data())
def test_every_form_of_the_same_ratings(oracle, form, data):
    R, factors, keywords = problem = data.draw(problems(oracle, layouts=["masked"], min_size=1))
    M, others = keywords["mask"] == 1, {k: v for k, v in keywords.items() if k != "mask"}
    if form == "nan":
        return assert_commutes(
            oracle, problem, (np.where(M, R, np.nan), factors, others), copy.copy
        )
    stored = mf.Ratings(*np.nonzero(M), R[M], R.shape)
    if form != "ratings":
        sparse = pytest.importorskip("scipy.sparse")
        stored = getattr(sparse, form)(sparse.coo_array((R[M], np.nonzero(M)), R.shape))
    changed = stored, factors, on_cells(lambda X: X[M], others)
    assert_commutes(oracle, problem, changed, lambda x: x[M] if oracle is mf.residual else x)


@pytest.mark.parametrize("oracle", ORACLES[1:4] + ORACLES[5:])
@given(data=st.data(), rng=st.integers(0, 99).map(np.random.default_rng))
def test_a_whole_weight_is_that_many_repeats(oracle, data, rng):
    R, factors, keywords = data.draw(problems(oracle, layouts=["ratings"], keywords=["mean", "l2"]))
    weights = rng.integers(0, 4, len(R))
    weighted, repeated = keywords | {"weights": weights}, R[np.repeat(np.arange(len(R)), weights)]
    assert_commutes(oracle, (R, factors, weighted), (repeated, factors, keywords), copy.copy)


def strided(X):
    wide = np.zeros([2 * size for size in X.shape], X.dtype)
    view = wide[(slice(None, None, -2),) * X.ndim]
    view[...] = X
    return view


def read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


def byte_swapped(X):
    return X.astype(X.dtype.newbyteorder())


@each_oracle
@pytest.mark.parametrize("name", ["numpy", *ENGINES])
@pytest.mark.filterwarnings("error")
def test_any_memory_layout(oracle, name):
    stores = st.sampled_from([np.copy, strided, read_only, np.asfortranarray, byte_swapped])

    @given(problems(oracle, max_size=4, max_rank=3), stores)
    def gives_the_same_and_is_left_alone(problem, store):
        R, factors, keywords = problem
        originals = {"R": R, **dict(enumerate(factors)), **keywords}
        stored = {k: store(x) if isinstance(x, np.ndarray) else x for k, x in originals.items()}
        moved = tuple(stored[n] for n in range(len(factors)))
        room = room_for(oracle, problem)
        actual = oracle(stored["R"], moved, **{k: stored[k] for k in keywords}, **chosen)
        assert_within(actual, oracle(R, factors, **keywords), room)
        for key, array in stored.items():
            if isinstance(array, np.ndarray):
                np.testing.assert_array_equal(array, originals[key])
                assert not any(np.shares_memory(array, part) for part in parts(actual))

    chosen = engine(name)
    gives_the_same_and_is_left_alone()


@pytest.mark.parametrize("users", [1, 2], ids=["alone", "in waves"])
def test_rounding_does_not_drift_over_many_visits(users):
    """1 − lr·l2 is half a unit off in float32 here, which would add up with every visit."""
    visits, rng = 4000, np.random.default_rng(0)
    size = users * visits
    ratings = mf.Ratings(np.arange(size) % users, np.arange(size), np.zeros(size))
    factors = rng.uniform(1, 2, (users, 4)), np.zeros((size, 4))
    decay = 1000.5 * 2.0**-24
    P, _ = mf.sgd_epoch(ratings, factors, lr=1, l2=decay, dtype="float32")
    expected = factors[0] * (1 - decay) ** visits
    np.testing.assert_allclose(P, expected, rtol=3 * visits**0.5 * 2.0**-24)
