"""From the same start and order, `fit` gives the factors of Surprise and of cornac."""

import numpy as np
import pytest
from training_kit import assert_close, needs

import mf_reference as mf

MOVIELENS, TWEETS = "ml-latest-small/ratings.csv", "movietweetings-100k/ratings.dat"
RANK, EPOCHS, LR, L2 = 3, 2, 0.005, 0.02

each_engine = pytest.mark.parametrize("engine", ["numpy", "numba"])
with_and_without_biases = pytest.mark.parametrize("biases", [True, False])


@pytest.fixture(scope="module", params=["synthetic", "MovieLens"])
def ratings(request):
    """Numbered by first appearance, as the peers number them."""
    if request.param == "MovieLens":
        return mf.read_ratings(request.getfixturevalue("shared") / "data" / MOVIELENS)
    made = mf.make_ratings(80, 60, 2000)
    return mf.Ratings.from_frame({"user": made.users, "item": made.items, "rating": made.values})


def rows(ratings):
    return list(
        zip(*(x.tolist() for x in (ratings.users, ratings.items, ratings.values)), strict=True)
    )


def trainset(ratings):
    surprise = pytest.importorskip("surprise")
    reader = surprise.Reader(rating_scale=(ratings.values.min(), ratings.values.max()))
    return surprise.Dataset(reader).construct_trainset([(*row, None) for row in rows(ratings)])


def ours(ratings, first, biases, **keywords):
    rule = mf.SGD(LR, L2, order="given")
    return mf.fit(ratings, rule, epochs=EPOCHS, init=first, biases=biases, **keywords).factors


@each_engine
@with_and_without_biases
def test_the_factors_of_surprise(ratings, biases, engine):
    SVD = pytest.importorskip("surprise").SVD
    peer = SVD(RANK, EPOCHS, biased=biases, lr_all=LR, reg_all=L2, random_state=0)
    peer.fit(trainset(ratings))
    rng = np.random.RandomState(0)
    first = [rng.normal(0, 0.1, (size, RANK)) for size in ratings.shape]
    by_user = ratings[np.argsort(ratings.users, kind="stable")]
    expected = (peer.pu, peer.qi, peer.bu, peer.bi)[: 2 + 2 * biases]
    assert_close(ours(by_user, first, biases, engine=needs(engine)), expected, 1e-12)


@each_engine
@with_and_without_biases
def test_the_factors_of_cornac(ratings, biases, engine):
    cornac = pytest.importorskip("cornac")
    rng = np.random.default_rng(0)
    first = [rng.normal(0, 0.1, (size, RANK)).astype("float32") for size in ratings.shape]
    given = {"U": first[0].copy(), "V": first[1].copy()}
    settings = {"max_iter": EPOCHS, "learning_rate": LR, "lambda_reg": L2, "use_bias": biases}
    peer = cornac.models.MF(k=RANK, seed=0, init_params=given, **settings)
    peer.fit(cornac.data.Dataset.from_uir(rows(ratings)))
    expected = (peer.u_factors, peer.i_factors, peer.u_biases, peer.i_biases)[: 2 + 2 * biases]
    # Each of a row's visits rounds it once on either side, and those errors add up at random.
    visits = EPOCHS * max(np.bincount(x).max() for x in (ratings.users, ratings.items))
    within = 2 * np.finfo("float32").eps * visits**0.5
    actual = ours(ratings, first, biases, engine=needs(engine), dtype="float32")
    assert_close(actual, expected, within)


@pytest.mark.parametrize(("file", "margin"), [(MOVIELENS, 0.01), (TWEETS, 0)])
def test_the_default_fit_beats_the_default_of_surprise(file, margin, shared):
    SVD = pytest.importorskip("surprise").SVD
    train, test = mf.read_ratings(shared / "data" / file).split(0.2)
    guesses = SVD(random_state=0).fit(trainset(train)).test(rows(test))
    theirs = np.mean([(guess.est - guess.r_ui) ** 2 for guess in guesses]) ** 0.5
    assert mf.fit(train, test=test).test.rmse <= theirs - margin
