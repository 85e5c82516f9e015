"""The worked example's published values, on every engine."""

from fractions import Fraction

import numpy as np
import pytest
from cross_checks import ENGINES, assert_within, engine

import mf_reference as mf
from mf_reference.checking.tolerance import allowed
from mf_reference.data.example import L2, LR, M, P, Q, R

WEIGHTS = M * np.where(np.arange(12).reshape(3, 4) == 11, 4, 1) ** 2

# The update, λ and the weights; then for each step the loss before it, and P and Q after it.
TABLE = {
    "no penalty": (
        (mf.batch_step, 0, None),
        [("82.516", "0.851 0.3486 0.4272", "0.367 0.4848 0.4542 0.671")],
    ),
    "full batch": (
        (mf.batch_step, L2, None),
        [
            ("82.54", "0.846 0.3476 0.4252", "0.366 0.4828 0.4522 0.668"),
            (
                "73.68120692671945",
                "1.617517446472 0.9161745318016 0.9734440510032",
                "0.86102547312 0.9996237638272 0.8730977707712 1.36024190176",
            ),
        ],
    ),
    "per observation": (
        (mf.sgd_epoch, L2, None),
        [
            (
                "82.54",
                "0.825434982762 0.6225476355657642 0.7291264916142477",
                "0.360095461 0.5082855225035656 0.5267049777114907 0.9332132795148529",
            )
        ],
    ),
    "weighted": (
        (mf.batch_step, L2, WEIGHTS),
        [
            ("198.967", "0.846 0.3476 2.1982", "0.366 0.4828 0.4522 1.85"),
            (
                "56.5219058293429",
                "1.956724496872 1.4037191780416 2.2231387345512",
                "1.577288325 0.9996237638272 1.1946665183672 2.039053384",
            ),
        ],
    ),
}

as_typed = np.vectorize(lambda x: Fraction(str(x)), otypes=[object])


def column(text):
    return np.array(text.split(), float)[:, None]


@pytest.mark.parametrize("case", TABLE)
def test_rational_arithmetic_rounds_to_the_table(case):
    (update, l2, weights), steps = TABLE[case]
    keywords = {"l2": Fraction(str(l2)), "weights": weights, "engine": "loops"}
    factors = as_typed(P), as_typed(Q)
    for loss, *after in steps:
        assert float(mf.loss(R, factors, **keywords)) == float(loss)
        factors = update(R, factors, lr=Fraction(str(LR)), **keywords)
        assert [part.astype(float).tolist() for part in factors] == [
            column(text).tolist() for text in after
        ]


@pytest.mark.parametrize("case", TABLE)
@pytest.mark.parametrize("name", ["numpy", *ENGINES])
@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("form", ["nan", "mask", "ratings"])
def test_floats_are_within_rounding_of_the_table(case, name, dtype, form):
    (update, l2, weights), steps = TABLE[case]
    data, keywords, factors = R, {"l2": l2, "weights": weights, "dtype": dtype}, (P, Q)
    if form == "mask":
        data, keywords["mask"] = np.nan_to_num(R), M.astype(float)
    elif form == "ratings":
        data = mf.Ratings.from_dense(R, weights=keywords.pop("weights"))
    keywords |= engine(name)
    for loss, *after in steps:
        room = allowed(mf.loss, data, factors, **keywords)
        assert_within(mf.loss(data, factors, **keywords), float(loss), room)
        room = allowed(update, data, factors, lr=LR, **keywords)
        actual, factors = update(data, factors, lr=LR, **keywords), tuple(map(column, after))
        assert_within(actual, factors, room)
