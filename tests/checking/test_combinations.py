"""Ordinary conventions that hide one another when a trainer has them together."""

import numpy as np
import pytest
from trainers import sgd

import mf_reference as mf


def in_torch(optimizer="Adam", size=None, spread=1.0, mean=None, penalty=None, **switches):
    """A trainer with mse_loss and a shuffle. Without a `size` it takes one batch of all."""
    torch = pytest.importorskip("torch")

    def train(users, items, values, shape, rank, lr, l2, epochs, batch_size):
        model = {"P": torch.randn(shape[0], rank), "Q": torch.randn(shape[1], rank)}
        if switches.get("biases", True):
            model |= {"user_bias": torch.randn(shape[0]), "item_bias": torch.randn(shape[1])}
        model = {name: spread * part for name, part in model.items()}
        model |= {"global_bias": torch.zeros(1)} if mean == "learnt" else {}
        parts = [part.requires_grad_() for part in model.values()]
        steps = getattr(torch.optim, optimizer)(parts, lr, weight_decay=0 if penalty else l2)
        columns = torch.tensor(users), torch.tensor(items), torch.tensor(values).float()
        offset = columns[2].mean() if mean == "ratings" else model.get("global_bias", 0)
        for _ in range(epochs):
            for batch in torch.randperm(len(values)).split(batch_size):
                if switches.get("drop_last") and len(batch) < batch_size:
                    break
                u, i, r = (column[batch] for column in columns)
                predictions = (model["P"][u] * model["Q"][i]).sum(1) + offset
                if "user_bias" in model:
                    predictions = predictions + model["user_bias"][u] + model["item_bias"][i]
                loss = torch.nn.functional.mse_loss(predictions, r)
                if penalty:
                    loss = loss + l2 * sum(penalty(model[name].square()) for name in "PQ")
                steps.zero_grad()
                loss.backward()
                steps.step()
        return model

    def with_its_size(users, items, values, shape, rank, lr, l2, epochs):
        return train(users, items, values, shape, rank, lr, l2, epochs, size or len(values) + 1)

    return train if size == "given" else with_its_size


ADAM = {"dtype": "float32", "scale": "mean", "optimizer": "adam"}
DECAYED = ADAM | {"order": "any", "penalty": "batch"}
MEAN_SQUARES = {"l2_factor": (2, 2, 0, 0), "l2_per": "rows*k"}


@pytest.mark.parametrize(
    ("conventions", "matches"),
    [
        ({"spread": 0.1, "mean": "ratings"}, ADAM | {"mean": "ratings"}),
        ({"penalty": lambda squares: squares.mean()}, ADAM | MEAN_SQUARES),
        (
            {"size": 256, "mean": "ratings", "penalty": lambda x: x.sum(), "biases": False},
            DECAYED | {"mean": "ratings", "batch_size": 256, "l2_factor": 2},
        ),
        (
            {"size": "given", "spread": 0.1, "mean": "learnt"},
            DECAYED | {"mean": "learnt with a penalty"},
        ),
        ({"size": "given", "drop_last": True}, DECAYED | {"drop_last": True}),
        ({"size": 128, "drop_last": True}, DECAYED | {"batch_size": 128, "drop_last": True}),
    ],
)
def test_adam_with_other_habits(conventions, matches):
    assert mf.diagnose(in_torch(**conventions)).matches == matches


def test_the_scale_of_the_loss_shows_from_a_large_start():
    adam = in_torch()

    def train(users, items, values, shape, rank, lr, epochs):
        return adam(users, items, values, shape, rank, lr, 0.0, epochs)

    assert mf.diagnose(train).matches == ADAM


def test_a_shuffle_is_replayed_where_a_first_step_is_the_same_in_any_batch():
    adagrad = in_torch("Adagrad", size=32, biases=False)

    def train(users, items, values, shape, rank, lr, epochs):
        return adagrad(users, items, values, shape, rank, lr, 0.0, epochs)

    expected = ADAM | {"optimizer": "adagrad", "order": "any", "batch_size": 32}
    assert mf.diagnose(train).matches == expected
    assert not mf.diagnose(train, mf.sgd_epoch, **expected | {"batch_size": 33})


@pytest.mark.parametrize(("beta", "settings"), [(0.9, {}), (0.6, {"settings": {"beta": 0.6}})])
def test_nesterov_as_textbooks_write_it(beta, settings):
    def train(R, rank, lr, l2, epochs):
        P, Q = (np.random.rand(rows, rank) for rows in R.shape)
        U, V = 0 * P, 0 * Q
        for _ in range(epochs):
            A, B = P + beta * U, Q + beta * V
            E = np.nan_to_num(R - A @ B.T)
            U, V = beta * U + lr * (E @ B - l2 * A), beta * V + lr * (E.T @ A - l2 * B)
            P, Q = P + U, Q + V
        return P, Q

    assert mf.diagnose(train).matches == {"optimizer": "nesterov", "form": "look-ahead", **settings}


def test_biases_in_a_narrower_dtype_than_the_factors():
    def rounded(rows, new, lr, l2):
        return [*new[:2], *np.float32(new[2:])]

    report = mf.diagnose(sgd(mean="ratings", tweak=rounded))
    assert report.matches == {"dtype": "float32", "mean": "ratings"}


def test_a_penalty_that_decides_every_sign_of_a_first_step_is_not_ignored():
    def train(R, rank, lr, l2, epochs):
        P, Q = (0.01 + 0.01 * np.random.rand(rows, rank) for rows in R.shape)
        for _ in range(epochs):
            E = 0.01 * np.nan_to_num(R - P @ Q.T)
            P, Q = P + lr * np.sign(E @ Q - l2 * P), Q + lr * np.sign(E.T @ P - l2 * Q)
        return P, Q

    assert "ignores" not in str(mf.diagnose(train))


def test_biases_of_0_are_found_although_a_short_batch_trains_nothing():
    def train(users, items, values, shape, rank, lr, l2, epochs):
        factors = *(np.random.rand(rows, rank) - 0.5 for rows in shape), *map(np.zeros, shape)
        whole = mf.Ratings(users, items, values, shape)[: len(values) // 32 * 32]
        for _ in range(epochs):
            factors = mf.sgd_epoch(whole, factors, lr=lr, l2=l2, batch_size=32)
        return factors

    assert mf.diagnose(train).matches == {"batch_size": 32, "drop_last": True}


def test_a_batch_size_that_is_not_passed_on():
    def train(users, items, values, shape, rank, lr, l2, epochs, seed, batch_size):
        return sgd()(users, items, values, shape, rank, lr, l2, epochs, seed)

    report = mf.diagnose(train)
    assert report.verdict == "faulty"
    assert [finding.computes for finding in report.findings] == [
        "It ignores batch_size: any value gives the same factors."
    ]


@pytest.mark.parametrize("oracle", [mf.als_sweep, mf.batch_step])
def test_a_batch_size_may_only_cut_the_work_into_chunks(oracle):
    def train(R, rank, lr, l2, epochs, batch_size):
        factors = tuple(np.random.rand(rows, rank) - 0.5 for rows in R.shape)
        for _ in range(epochs):
            factors = oracle(R, factors, l2=l2, **{"lr": lr} if oracle is mf.batch_step else {})
        return factors

    report = mf.check(train)
    assert report.oracle == oracle.__name__
    assert "Any batch_size gives the same factors" in " ".join(report.caveats)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_adagrad_by_hand_with_the_eps_of_adam(dtype):
    def train(R, rank, lr, l2, epochs):
        parts = [np.random.rand(rows, rank).astype(dtype) for rows in R.shape]
        totals = [0 * part for part in parts]
        for _ in range(epochs):
            P, Q = parts
            E = np.nan_to_num(R - P @ Q.T)
            for x, total, g in zip(parts, totals, (l2 * P - E @ Q, l2 * Q - E.T @ P), strict=True):
                total += g * g
                x -= lr * g / (np.sqrt(total) + 1e-8)
        return parts

    matches = {"dtype": "float64"} | mf.diagnose(train).matches
    assert matches == {"dtype": dtype, "optimizer": "adagrad", "settings": {"eps": 1e-8}}


def test_a_sweep_from_given_factors_with_its_own_mean_and_a_plain_ridge_on_the_biases():
    def train(R, P, Q, user_bias, item_bias, l2, epochs):
        T = R - np.nansum(R) / max(np.isfinite(R).sum(), 1)
        sides = [(T, P, user_bias, Q, item_bias), (T.T, Q, item_bias, P, user_bias)]
        for targets, X, own, Y, other in sides * epochs:
            for row, seen in enumerate(~np.isnan(targets)):
                Z = np.c_[Y[seen], np.ones(seen.sum())]
                ridge = l2 * np.diag([max(len(Z), 1)] * X.shape[1] + [1])
                x = np.linalg.solve(Z.T @ Z + ridge, Z.T @ (targets[row] - other)[seen])
                X[row], own[row] = x[:-1], x[-1]

    report = mf.diagnose(train)
    assert report.oracle == "als_sweep"
    assert report.matches == {"mean": "ratings", "penalty": "observation", "bias_penalty": "row"}
    assert "That on the biases counts on every row once." in report.formula


def test_an_epoch_that_counts_only_whole_batches():
    def epoch(users, items, values, P, Q, lr, l2, batch_size):
        whole = slice(len(values) // batch_size * batch_size)
        ratings = mf.Ratings(users[whole], items[whole], values[whole], (len(P), len(Q)))
        return mf.sgd_epoch(ratings, (P, Q), lr=lr, l2=l2, batch_size=batch_size)

    assert mf.diagnose(epoch).matches == {"drop_last": True}
