"""Real ratings and awkward files from outside the project, where they are present."""

import pytest

import mf_reference as mf

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize(
    ("name", "first_item"),
    [
        ("clean.csv", "1"),
        ("no-header.tsv", "1"),
        ("double-colon.dat", "0000001"),
        ("spaces-mixed-line-ends.txt", "1"),
        ("spreadsheet.csv", "034545104X"),
        ("columns-reordered.csv", "Film 1, The"),
        ("coordinate.mtx", "1"),
        ("matrix.csv", "1"),
    ],
)
def test_the_worked_example(shared, name, first_item):
    layout = "matrix" if name == "matrix.csv" else "rows"
    ratings = mf.read_ratings(shared / "inputs" / name, layout=layout)
    assert (ratings.shape, ratings.item_ids[0]) == ((3, 4), first_item)
    assert ratings.users.tolist() == [0, 0, 0, 0, 1, 1, 1, 2, 2, 2]
    assert ratings.items.tolist() == [0, 1, 2, 3, 0, 1, 3, 0, 2, 3]
    assert ratings.values.tolist() == [3, 5, 4, 5, 2, 4, 5, 5, 3, 4]


def test_reports_and_refusals(shared):
    folder = shared / "inputs"
    with pytest.warns(mf.RatingsWarning, match="1 row repeats"):
        assert mf.read_ratings(folder / "zeros-and-repeats.csv").values.tolist() == [0, -2, 3, 4]
    with pytest.warns(mf.RatingsWarning, match="2 rows have no rating"):
        assert mf.read_ratings(folder / "blank-rating.csv").values.tolist() == [3, 4]
    with pytest.raises(ValueError, match=r"word-for-a-rating\.csv, line 3: 'good'"):
        mf.read_ratings(folder / "word-for-a-rating.csv")
    with pytest.raises(ValueError, match='layout="matrix"'):
        mf.read_ratings(folder / "matrix.csv")
    assert mf.read_ratings(folder / "large-scale.csv").values.sum() == 130 * 40


@pytest.mark.parametrize(
    ("name", "shape", "count", "mean", "zeros"),
    [
        ("ml-latest-small/ratings.csv", (610, 9724), 100_836, 3.501557, 0),
        ("movietweetings-100k/ratings.dat", (16_554, 10_506), 100_000, 7.324820, 12),
    ],
)
def test_real_ratings(shared, name, shape, count, mean, zeros):
    ratings = mf.read_ratings(shared / "data" / name)
    assert (ratings.shape, len(ratings), (ratings.values == 0).sum()) == (shape, count, zeros)
    assert round(ratings.values.mean(), 6) == mean
