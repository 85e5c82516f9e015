"""Habits and faults that public trainers have, each in a few lines written for these tests."""

import logging

import numpy as np
import pytest
from trainers import als, module, sgd

import mf_reference as mf
from mf_reference.checking.diagnosis import explaining


def codes(report):
    return {finding.code for finding in report.findings}


def descent(step, start=lambda rows, rank: np.random.rand(rows, rank) - 0.5):
    """A full-batch trainer whose `step` maps the masked errors and the factors to new factors."""

    def train(R, rank, lr, l2, epochs):
        P, Q = (start(rows, rank) for rows in R.shape)
        for _ in range(epochs):
            P, Q = step(np.nan_to_num(R - P @ Q.T), P, Q, lr, l2)
        return P, Q

    return train


def plain(E, P, Q, lr, l2):
    return P + lr * (E @ Q - l2 * P), Q + lr * (E.T @ P - l2 * Q)


def summed_rows(E, P, Q, lr, l2):
    return P + lr * (E @ Q - l2 * P.sum(1)[:, None]), Q + lr * (E.T @ P - l2 * Q.sum(1)[:, None])


def test_a_loss_averaged_over_every_cell_is_sound():
    report = mf.diagnose(descent(lambda E, P, Q, lr, l2: plain(E, P, Q, lr / E.size, l2)))
    assert report.verdict == "variant"
    assert report.matches == {"data_factor": 1, "data_per": "m*n", "l2_per": "m*n"}


@pytest.mark.parametrize(
    ("step", "code", "said"),
    [
        (lambda E, P, Q, lr, l2: (plain(E, P, Q, lr, l2)[0], Q), "rate", "Q is never changed"),
        (lambda E, P, Q, lr, l2: plain(E, P, Q, lr * l2, 0), "penalty-scale", "λ multiplies"),
        (lambda E, P, Q, lr, l2: plain(E, P, Q, 0.05, l2), "ignored-argument", "ignores lr"),
        (lambda E, P, Q, lr, l2: plain(E, P, Q, lr, 0.02), "ignored-argument", "λ = 0.02"),
        (lambda E, P, Q, lr, l2: plain(E, P, Q, lr, 0), "penalty-scale", "ignores l2"),
        (summed_rows, "squared-sum", "a row's sum"),
    ],
)
def test_faults_of_a_step(step, code, said):
    report = mf.diagnose(descent(step))
    assert report.verdict == "faulty" and codes(report) == {code} and said in str(report)


def test_a_penalty_that_is_declared_to_be_0_is_not_ignored():
    assert mf.check(descent(plain), mf.batch_step, l2=0)


def test_a_small_penalty_under_signed_steps_is_not_ignored():
    def signed(E, P, Q, lr, l2):
        moved = plain(E, P, Q, lr, 1e-4 * l2)
        return [x + lr * np.sign(y - x) for x, y in zip((P, Q), moved, strict=True)]

    assert "ignores" not in str(mf.diagnose(descent(signed)))


def test_a_solver_may_leave_the_rate_aside():
    def train(R, rank, lr, l2, epochs):
        return als()(R, rank, l2, epochs)

    assert mf.check(train).oracle == "als_sweep"


def test_stopping_after_the_first_epoch_is_not_ignoring_epochs():
    def train(R, rank, lr, l2, epochs):
        return descent(plain)(R, rank, lr, l2, min(epochs, 1) if lr < 0.02 else epochs)

    assert mf.diagnose(train).verdict in ("correct", "variant")


def test_a_start_whose_factors_are_equal():
    report = mf.diagnose(descent(plain, lambda rows, rank: np.full((rows, rank), 0.1)))
    assert report.verdict == "faulty" and codes(report) == {"symmetric-start"}


def test_an_equal_start_is_sound_if_factors_are_trained_in_turn():
    def train(users, items, values, shape, rank, lr, epochs):
        P, Q = (np.full((rows, rank), 0.1) for rows in shape)
        for f in np.repeat(range(rank), epochs):
            for u, i, r in zip(users, items, values, strict=True):
                e = r - P[u] @ Q[i]
                P[u, f], Q[i, f] = P[u, f] + lr * e * Q[i, f], Q[i, f] + lr * e * P[u, f]
        return P, Q

    assert mf.diagnose(train).matches == {"loop": "by factor"}


def test_a_trainer_that_logs_every_tenth_of_its_epochs():
    def train(R, rank, lr, l2, epochs):
        print(1 % (epochs // 10))
        return descent(plain)(R, rank, lr, l2, epochs)

    report = mf.check(train)
    (caveat,) = report.caveats
    assert "ZeroDivisionError" in caveat and "follow the first 10" in caveat


def test_a_statistic_is_not_taken_for_a_bias():
    def train(R, rank, lr, l2, epochs):
        P, Q = descent(plain)(R, rank, lr, l2, epochs)
        return {"P": P, "Q": Q, "visits": epochs * np.isfinite(R).sum(0)}

    assert mf.check(train)


def test_a_row_of_a_transposed_list_is_not_taken_for_a_bias():
    def train(R, rank, l2, epochs):
        P, Qt = als()(R, rank, l2, epochs)
        return P.T.tolist(), Qt.tolist()

    assert mf.check(train)


def test_a_prediction_is_clamped_together_with_its_mean():
    def train(users, items, values, shape, rank, lr, epochs):
        P, Q = (np.random.rand(rows, rank) - 0.5 for rows in shape)
        for u, i, r in list(zip(users, items, values, strict=True)) * epochs:
            e = r - np.clip(values.mean() + P[u] @ Q[i], 1, 5)
            P[u], Q[i] = P[u] + lr * e * Q[i], Q[i] + lr * e * P[u]
        return P, Q

    report = mf.diagnose(train)
    assert codes(report) == {"own-mean", "clamped-prediction"} and "[1, 5]" in str(report)


def visiting(visits=lambda N: range(N), rate=lambda epoch, place, epochs, loss: 1, stale=False):
    """SGD whose epochs visit `visits(N)`, with the factor `rate` on the rate."""

    def train(users, items, values, shape, rank, lr, l2, epochs):
        P, Q = (np.random.rand(rows, rank) - 0.5 for rows in shape)
        for epoch in range(epochs):
            old = values - np.vecdot(P[users], Q[items])
            for place, t in enumerate(visits(len(values))):
                u, i, step = users[t], items[t], lr * rate(epoch, place, epochs, old @ old)
                e = old[t] if stale else values[t] - P[u] @ Q[i]
                P[u], Q[i] = (
                    P[u] + step * (e * Q[i] - l2 * P[u]),
                    Q[i] + step * (e * P[u] - l2 * Q[i]),
                )
        return P, Q

    return train


@pytest.mark.parametrize(
    ("train", "matches"),
    [
        (visiting(lambda N: [np.random.randint(N)]), {"order": "one drawn"}),
        (
            visiting(rate=lambda epoch, place, epochs, loss: 0.5 ** (epoch // 10)),
            {"schedule": "exponential", "lr_decay": 0.5, "decay_by": 10},
        ),
        (
            visiting(rate=lambda epoch, place, epochs, loss: (1 + place) ** -0.5),
            {"schedule": "inverse root", "lr_decay": 1, "decay_by": "step of an epoch"},
        ),
        (
            visiting(rate=lambda epoch, place, epochs, loss: 1 - epoch / epochs),
            {"schedule": "linear"},
        ),
        (
            visiting(rate=lambda epoch, place, epochs, loss: (loss % 1) ** np.sign(epoch)),
            {"schedule": "any"},
        ),
    ],
)
def test_epochs_and_rates_of_its_own(train, matches):
    assert mf.diagnose(train).matches == matches
    for seed in range(3):
        assert mf.check(train, mf.sgd_epoch, rng=seed, **matches)


def test_any_schedule_excuses_nothing_but_the_rate():
    train = visiting(rate=lambda epoch, place, epochs, loss: 0.5 ** (epoch * place))
    assert not mf.diagnose(train, mf.sgd_epoch, schedule="any").ok


def test_errors_that_are_an_epoch_old():
    report = mf.diagnose(visiting(stale=True))
    assert report.verdict == "faulty" and codes(report) == {"stale-state"}


def test_a_trainer_that_needs_ten_ratings():
    def train(R, rank, lr, l2, epochs):
        np.partition(R[~np.isnan(R)], 9)  # as for a hit rate at 10
        return descent(plain)(R, rank, lr, l2, epochs)

    assert mf.diagnose(train).matches == {"inputs": ("10 or more",)}


def test_a_trainer_that_validates_everything():
    def train(users, items, values, shape, rank, lr, l2, epochs, seed):
        assert len(values) >= 4
        assert 1 <= values.min() <= values.max() <= 5
        assert epochs > 0 < lr
        return sgd(shuffle=True, decay=0.9)(users, items, values, shape, rank, lr, l2, epochs, seed)

    matches = mf.diagnose(train).matches
    assert set(matches.pop("inputs")) == {"4 or more", "from 1", "up to 5"}
    assert matches == {"order": "any", "schedule": "exponential", "lr_decay": 0.9}


def test_a_wrong_shape_is_not_put_down_to_limits():
    def train(R, rank, lr, l2, epochs):
        P, Q = descent(plain)(R, rank, lr, l2, epochs)
        return P, np.resize(Q, (max(R.shape), rank))

    assert codes(mf.diagnose(train)) <= {"raises", "batch-size", "penalty-count"}


@pytest.mark.parametrize(("own", "value"), [("bias_lr", 0.03), ("bias_l2", 0.4)])
def test_biases_with_a_number_of_their_own(own, value):
    def train(users, items, values, shape, rank, lr, l2, epochs, seed):
        def tweak(rows, new, lr, l2):
            if own == "bias_lr":
                biases = [x + (y - x) * value / lr for x, y in zip(rows[2:], new[2:], strict=True)]
            else:
                biases = [y + lr * (l2 - value) * x for x, y in zip(rows[2:], new[2:], strict=True)]
            return [*new[:2], *biases]

        return sgd(tweak=tweak)(users, items, values, shape, rank, lr, l2, epochs, seed)

    assert mf.diagnose(train).matches == {own: value}


def test_centred_least_squares_is_not_taken_for_steps():
    def train(R, rank, l2, epochs):  # on a single rating, it gives factors of 0
        return solver(lambda t: [0, 1], lambda R, side, seen: len(seen))(
            R - np.nanmean(R), rank, l2, epochs
        )

    report = mf.diagnose(train)
    assert report.oracle == "als_sweep"
    assert report.matches == {"mean": "ratings", "penalty": "observation"}


def test_what_a_trainer_logs_is_dropped_but_logging_goes_on(caplog):
    def train(R, rank, lr, l2, epochs):
        logging.getLogger("theirs").warning("training")
        return descent(plain)(R, rank, lr, l2, epochs)

    mf.check(train)
    logging.getLogger("theirs").warning("afterwards")
    assert caplog.messages == ["afterwards"]


def test_a_mean_that_is_learnt_from_the_mean_error():
    def train(R, rank, lr, l2, epochs):
        (P, Q), mean = (np.random.rand(rows, rank) - 0.5 for rows in R.shape), 0.0
        for _ in range(epochs):
            E = R - mean - P @ Q.T
            (P, Q), mean = plain(np.nan_to_num(E), P, Q, lr, l2), mean + lr * np.nanmean(E)
        return {"P": P, "Q": Q, "mean": mean}

    assert mf.diagnose(train).matches == {"mean": "learnt on average"}


def test_factors_that_are_solved_for_without_their_biases():
    def train(R, rank, l2, epochs):
        P, Q = (np.random.rand(rows, rank) for rows in R.shape)
        b, c, seen = np.zeros(len(R)), np.zeros(len(R.T)), ~np.isnan(R)
        for _ in range(epochs):
            P, Q = mf.als_sweep(R, (P, Q), l2=l2)
            b = np.nansum(R - P @ Q.T - c, axis=1) / (seen.sum(1) + l2)
            c = np.nansum(R - P @ Q.T - b[:, None], axis=0) / (seen.sum(0) + l2)
        return P, Q, b, c

    report = mf.diagnose(train)
    assert report.verdict == "faulty" and codes(report) == {"wrong-operand", "update-order"}


def test_a_partial_answer_does_not_choose_among_means_that_fit_alike():
    def train(R, rank, lr, l2, epochs):
        return descent(plain)(R - np.nanmax(R), rank, lr, l2, epochs)

    mean, rest = mf.diagnose(train).findings
    assert "fit each of these" in mean.computes and "that item's" in mean.computes
    assert rest.code == "unexplained"


def solver(sides, count):
    """ALS whose epoch t solves for `sides(t)`, with a row's penalty multiplied by `count`."""

    def train(R, rank, l2, epochs):
        factors = [np.random.rand(rows, rank) for rows in R.shape]
        for side in (side for t in range(epochs) for side in sides(t)):
            for row, r in enumerate((R, R.T)[side]):
                Y, seen = factors[1 - side][~np.isnan(r)], r[~np.isnan(r)]
                A = Y.T @ Y + l2 * max(count(R, side, seen), 1) * np.eye(rank)
                factors[side][row] = np.linalg.solve(A, Y.T @ seen)
        return factors

    return train


def test_an_epoch_that_solves_for_one_side():
    assert mf.diagnose(solver(lambda t: [t % 2], lambda *_: 1)).matches == {"half_sweeps": True}


def test_a_count_left_over_from_the_users():
    def count(R, side, seen):
        counts = np.isfinite(R).sum(1)
        return counts[counts > 0][-1] if side else len(seen)

    report = mf.diagnose(solver(lambda t: [0, 1], count))
    assert report.verdict == "faulty" and "the last user's number" in str(report)
    assert codes(report) == {"penalty-count"}


def test_a_fixed_order_is_not_called_a_shuffle():
    def train(users, items, values, shape, rank, lr, l2, epochs, seed):
        at = np.lexsort((items, users))
        return sgd()(users[at], items[at], values[at], shape, rank, lr, l2, epochs, seed)

    assert mf.diagnose(train).matches == {"order": "row_major"}


def torch_trainer(penalty, weight_decay=0.0, batch_size=8192, dropout=0.0):
    """Adam on small embeddings with a fixed mean, and a penalty that is part of the loss."""
    torch = pytest.importorskip("torch")

    def train(users, items, values, shape, rank, lr, l2, epochs):
        P, Q = (torch.nn.Parameter(0.01 * torch.randn(rows, rank)) for rows in shape)
        optimizer, drop = (
            torch.optim.Adam([P, Q], lr, weight_decay=weight_decay),
            torch.nn.Dropout(dropout),
        )
        u, i, r = torch.tensor(users), torch.tensor(items), torch.tensor(values).float()
        for _ in range(epochs):
            for at in torch.randperm(len(r)).split(batch_size):
                optimizer.zero_grad()
                p, q = drop(P[u[at]]), Q[i[at]]
                errors = r[at] - r.mean() - (p * q).sum(1)
                (errors.square().mean() + l2 * penalty(P, Q, p, q)).backward()
                optimizer.step()
        return {"P": P, "Q": Q, "drop": drop}

    return train


ADAM = {"dtype": "float32", "mean": "ratings", "scale": "mean", "optimizer": "adam", "order": "any"}


def test_adam_with_a_mean_a_large_batch_and_a_penalty_on_its_rows():
    train = torch_trainer(lambda P, Q, p, q: (p.square() + q.square()).sum(1).mean())
    assert mf.diagnose(train).matches == ADAM | {"batch_size": 8192, "l2_factor": 2, "l2_per": "N"}


def test_adam_with_a_penalty_that_is_the_mean_of_each_table():
    train = torch_trainer(lambda P, Q, p, q: P.square().mean() + Q.square().mean(), batch_size=16)
    penalty = {"penalty": "batch", "l2_factor": 2, "l2_per": "rows*k"}
    assert mf.diagnose(train).matches == ADAM | penalty | {"batch_size": 16}


def test_adam_with_a_small_weight_decay_built_in():
    full = torch_trainer(lambda *_: 0, weight_decay=1e-5, batch_size=16)

    def train(users, items, values, shape, rank, lr, epochs):
        return full(users, items, values, shape, rank, lr, 0, epochs)

    assert mf.diagnose(train).matches == ADAM | {"batch_size": 16, "l2": 1e-5, "penalty": "batch"}


def test_adam_on_shuffled_batches_of_four():
    torch = pytest.importorskip("torch")
    train = module(lambda x, lr, l2: torch.optim.Adam(x, lr, weight_decay=l2), batch_size=4)
    matches = mf.diagnose(train).matches
    assert (matches["batch_size"], matches["order"]) == (4, "any")


def test_a_guess_that_is_completed_after_the_search_gave_up_is_still_confirmed(monkeypatch):
    torch = pytest.importorskip("torch")
    search = explaining.Search.explain

    def giving_up(self, start, rarest=8, patience=0):
        found = search(self, start, rarest, patience)
        self.best = found or self.best
        return None if rarest == 8 else found

    monkeypatch.setattr(explaining.Search, "explain", giving_up)
    train = module(lambda x, lr, l2: torch.optim.SGD(x, lr, weight_decay=l2), batch_size=16)
    assert mf.diagnose(train).matches["batch_size"] == 16


def test_clipping_comes_before_torchs_weight_decay():
    torch = pytest.importorskip("torch")

    def clipping(parameters, lr, l2):
        optimizer = torch.optim.Adam(tables := list(parameters), lr, weight_decay=l2)

        def clip(*_):
            torch.nn.utils.clip_grad_norm_(tables, 5)

        optimizer.register_step_pre_hook(clip)
        return optimizer

    found = mf.diagnose(module(clipping)).matches.items()
    assert found >= {"clip": "norm", "clip_at": 5, "clips_penalty": False, "batch_size": 32}.items()


def test_dropout_is_replayed_and_its_probability_is_pinned():
    def trainer(dropout):
        return torch_trainer(
            lambda P, Q, p, q: (P.square().sum() + Q.square().sum()) / 2, 0, 16, dropout
        )

    report = mf.diagnose(trainer(0.3))
    assert report.matches == ADAM | {"batch_size": 16, "penalty": "batch", "dropout": (0.3,)}
    assert mf.check(trainer(0.3), report.oracle, **report.matches)
    for other in (0.2, 0):
        changed = mf.diagnose(trainer(other), report.oracle, **report.matches)
        assert changed.verdict == "variant" and codes(changed) == {"dropout"}


def test_dropout_on_the_score_gets_advice_and_no_fault():
    torch = pytest.importorskip("torch")
    train = module(
        lambda x, lr, l2: torch.optim.SGD(x, lr, weight_decay=l2), link=torch.nn.Dropout()
    )
    report = mf.diagnose(train)
    assert report.verdict == "unexplained" and "p=0" in report.findings[-1].fix


def test_a_rounded_decay_over_hundreds_of_steps_is_no_false_alarm():
    optim = pytest.importorskip("torch").optim
    decay = 1000.49 * 2**-18  # at this rate, 1 − ηλ lies about midway between two float32s
    full = module(lambda x, lr, l2: optim.AdamW(x, 2**-6, weight_decay=decay), 1, shuffle=False)

    def train(users, items, values, shape, rank, epochs):
        return full(users, items, values, shape, rank, 0, 0, epochs)

    data = mf.Ratings(np.arange(1500), np.arange(1500) % 50, 3.0 + np.arange(1500) % 3)
    adamw = {"optimizer": "adamw", "lr": 2**-6, "settings": {"weight_decay": decay}}
    assert mf.check(train, mf.sgd_epoch, data=data, rank=2, scale="sum", dtype="float32", **adamw)
