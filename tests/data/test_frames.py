"""Tables of pandas, Polars and Arrow, with each way in which they store a column."""

from datetime import date, datetime, timedelta
from decimal import Decimal

import numpy as np
import pytest

import mf_reference as mf
from mf_reference.data.ids import lookup

pytestmark = pytest.mark.filterwarnings("error")

FRAME = {"user": [7, 3, 7], "item": ["b", "a", "a"], "rating": [5, 0, 2], "trust": [1, 2, 3]}
ROWS = [(7, "b", 5), (3, "a", 0), (7, "a", 2)]
STORAGES = [
    "dict lists", "dict masked",
    "pandas plain", "pandas nullable", "pandas categorical", "pandas arrow", "pandas dictionary",
    "polars plain", "polars chunked", "polars categorical",
    "pyarrow plain", "pyarrow chunked", "pyarrow dictionary", "pyarrow null-entry", "pyarrow runs",
]  # fmt: skip


def masked(cells):
    filler = next(cell for cell in cells if cell is not None)
    filled = [filler if cell is None else cell for cell in cells]
    return np.ma.array(filled, mask=[cell is None for cell in cells])


def pandas_column(pd, storage, cells):
    if storage in ("arrow", "dictionary"):
        array = arrow_column(pytest.importorskip("pyarrow"), storage, cells)
        return pd.arrays.ArrowExtensionArray(array)
    return {"plain": list, "nullable": pd.array, "categorical": pd.Categorical}[storage](cells)


def polars_column(pl, storage, cells):
    column = pl.Series(cells)
    if storage == "chunked":
        return pl.concat([column[:1], column[1:]], rechunk=False)
    if storage == "categorical" and column.dtype == pl.String:
        return column.cast(pl.Categorical)
    return column


def arrow_column(pa, storage, cells):
    column = pa.array(cells)
    if storage == "chunked":
        return pa.chunked_array([column[:1], column[1:]])
    if storage == "dictionary":
        return pa.chunked_array([column[:1].dictionary_encode(), column[1:].dictionary_encode()])
    if storage == "null-entry":
        return column.dictionary_encode(null_encoding="encode")
    if storage == "runs":
        return pytest.importorskip("pyarrow.compute").run_end_encode(column)
    return column


@pytest.fixture(params=STORAGES)
def make(request):
    """Build FRAME, with some columns replaced, in one library and one kind of storage."""
    name, storage = request.param.split()
    library = None if name == "dict" else pytest.importorskip(name)

    def make(base=FRAME, **changed):
        columns = base | changed
        if name == "dict":
            return {key: masked(c) if storage == "masked" else c for key, c in columns.items()}
        build = {"pandas": pandas_column, "polars": polars_column, "pyarrow": arrow_column}[name]
        columns = {key: build(library, storage, cells) for key, cells in columns.items()}
        return library.table(columns) if name == "pyarrow" else library.DataFrame(columns)

    return make


def test_a_plain_table(make, rows):
    ratings = mf.Ratings.from_frame(make(), weight="trust")
    assert rows(ratings) == ROWS
    assert (ratings.users.tolist(), ratings.weights.tolist()) == ([0, 1, 0], [1, 2, 3])


@pytest.mark.parametrize(
    ("cells", "missing"),
    [
        ([5, None, 2], None),
        ([5.0, None, 2.0], None),
        ([Decimal(5), None, Decimal(2)], None),
        (["5", None, "2.0"], None),
        ([5, 99, 2], 99),
        (["5", "unseen", "2"], "unseen"),
    ],
)
def test_a_row_without_a_rating_is_left_out(make, rows, cells, missing):
    frame = make(rating=cells, trust=[1, None, 3])
    with pytest.warns(mf.RatingsWarning, match="1 row has no rating") as caught:
        ratings = mf.Ratings.from_frame(frame, weight="trust", missing=missing)
    assert (rows(ratings), ratings.weights.tolist()) == ([ROWS[0], ROWS[2]], [1, 3])
    assert caught[0].filename == __file__


@pytest.mark.parametrize(
    ("column", "cells", "message"),
    [
        ("user", [1, None, 2], r"\[1\] is missing"),
        ("user", [1.0, None, 2.0], r"\[1\] is missing"),
        ("item", ["a", "b", None], r"\[2\] is missing"),
        ("item", [date(2024, 1, 1), None, date(2024, 1, 2)], r"\[1\] is missing"),
        ("item", [datetime(2024, 1, 1), None, datetime(2024, 1, 2)], r"\[1\] is missing"),
        ("user", [1.0, 2.0**53, 2.0], " holds 9007199254740992 as a float64"),
        ("rating", [1.0, np.inf, 2.0], r"\[1\] is inf"),
        ("rating", ["3", "good", "bad"], r"\[1\] is 'good'"),
        ("rating", [date(2024, 1, 1)] * 3, r"\[0\] is the time 2024-01-01"),
        ("rating", [datetime(2024, 1, 1)] * 3, r"\[0\] is the time 2024-01-01"),
        ("rating", [timedelta(3)] * 3, r"\[0\] is the time"),
        ("trust", [1, None, 2], r"\[1\] is nan"),
        ("trust", [1, 2, -1], r"\[2\] is -1"),
        ("trust", [datetime(2024, 1, 1)] * 3, r"\[0\] is the time"),
    ],
)
def test_bad_cells_are_named(make, column, cells, message):
    frame = make(**{column: cells})
    with pytest.raises(ValueError, match=rf"frame\['{column}'\]{message}"):
        mf.Ratings.from_frame(frame, weight="trust")


def test_large_ids_stay_apart(make):
    users = [2**62, 2**62 + 1, -(2**63)]
    assert mf.Ratings.from_frame(make(user=users)).user_ids.tolist() == users


def test_dates_are_the_same_ids_in_every_library(make):
    days = [datetime(2024, 1, day) for day in (1, 2, 3)]
    assert mf.Ratings.from_frame(make(item=days)).item_ids.tolist() == list(map(str, days))


def test_a_null_is_no_index_and_finds_no_id(make):
    column = make(user=[7, None, 3])["user"]
    assert lookup([3, 7], column).tolist() == [1, -1, 0]
    with pytest.raises(ValueError, match=r"users\[1\] is nan"):
        mf.Ratings(column, [0, 1, 2], [1, 1, 1])


def test_a_column_named_weight_needs_the_option(make):
    frame = make(weight=[1200, 30, 30])
    with pytest.raises(ValueError, match=r'weight="weight" .* weight=False'):
        mf.Ratings.from_frame(frame)
    assert mf.Ratings.from_frame(frame, weight=False).weights is None
    assert mf.Ratings.from_frame(frame, weight="weight").weights.tolist() == [1200, 30, 30]


def test_times_are_not_ratings(make):
    times = [1_700_000_000_000, 1_700_000_100_000, 1_700_000_200_000]
    frame = make({"user": [1, 2, 3], "item": [1, 1, 1], "x": times})
    with pytest.raises(ValueError, match="look like times"):
        mf.Ratings.from_frame(frame)
    assert mf.Ratings.from_frame(frame, rating="x").values.tolist() == times


def test_years_markers_and_sizes_are_not_ratings():
    table = {"user": np.arange(30) // 5, "item": np.arange(30) % 5, "score": np.arange(30) % 4 + 1}
    sizes = {"user": 6, "item": 5, "score": 30}
    for frame, message, option in (
        (table | {"score": table["score"] + 2000}, "look like times", {"rating": "score"}),
        (table | {"score": np.append(table["score"][1:], -1)}, "missing=-1", {"missing": ""}),
        ({k: np.append(sizes[k], table[k]) for k in table}, "Row 0 of", {"rating": "score"}),
    ):
        with pytest.raises(ValueError, match=message):
            mf.Ratings.from_frame(frame)
        assert mf.Ratings.from_frame(frame, **option).values.tolist() == frame["score"].tolist()


def test_a_decimal_comma_in_text_settles_the_mark():
    ratings = mf.Ratings.from_frame(FRAME | {"rating": ["1.250", "3,5", "2"]})
    assert ratings.values.tolist() == [1250, 3.5, 2]


def test_a_list_is_no_id():
    with pytest.raises(ValueError, match=r"frame\['item'\] holds lists"):
        mf.Ratings.from_frame(FRAME | {"item": [[1, 2], [3], [4]]})


@pytest.mark.parametrize("name", ["__index_level_0__", "level_0", "row_nr", "Unnamed: 0"])
def test_row_numbers_are_not_ratings(name):
    with pytest.raises(ValueError, match="is named as the rating"):
        mf.Ratings.from_frame({"user": [7, 3], "item": [1, 1], name: [0, 1]})


def test_columns_of_the_same_name_are_chosen_by_position(rows):
    pa, _ = pytest.importorskip("pyarrow"), pytest.importorskip("pandas")
    table = pa.table(list(FRAME.values()), names=["user", "item", "rating", "rating"])
    for frame in table, table.to_pandas():
        assert rows(mf.Ratings.from_frame(frame, rating=2)) == ROWS


def test_an_arrow_dictionary_of_string_views(rows):
    pa = pytest.importorskip("pyarrow")
    items = pa.DictionaryArray.from_arrays([1, 0, 0], pa.array(["a", "b"], pa.string_view()))
    assert rows(mf.Ratings.from_frame(pa.table(FRAME | {"item": items}))) == ROWS


def test_numpy_types_that_lose_digits_or_pass_for_integers():
    with pytest.raises(ValueError, match="16777216 as a float32"):
        mf.Ratings.from_frame(FRAME | {"user": np.array([1, 2**24, 2**24 + 1], np.float32)})
    for dtype in "M8[ns]", "m8[ns]":
        with pytest.raises(ValueError, match="is the time"):
            mf.Ratings.from_frame(FRAME | {"rating": np.arange(3).astype(dtype)})
        with pytest.raises(ValueError, match="values"):
            mf.Ratings([0, 1, 2], [0, 1, 2], np.arange(3).astype(dtype))
    with pytest.warns(mf.RatingsWarning):
        frame = FRAME | {"rating": np.array([1, 99.9, 2], np.float32)}
        assert mf.Ratings.from_frame(frame, missing=99.9).values.tolist() == [1, 2]


def test_polars_wide_integers_and_lazy_frames():
    pl = pytest.importorskip("polars")
    for dtype, first in (pl.UInt64, 2**63), (pl.Int128, 2**100):
        users = [first, first + 1, first + 2]
        frame = pl.DataFrame(FRAME | {"user": pl.Series(users, dtype=dtype)})
        assert mf.Ratings.from_frame(frame).user_ids.tolist() == list(map(str, users))
    with pytest.raises(ValueError, match="LazyFrame"):
        mf.Ratings.from_frame(frame.lazy())


def test_ids_in_a_pandas_index(rows):
    frame = pytest.importorskip("pandas").DataFrame(FRAME)
    for index in "user", ["user", "item"]:
        assert rows(mf.Ratings.from_frame(frame.set_index(index))) == ROWS
    assert rows(mf.Ratings.from_frame(frame.set_index(["user", "item"])["rating"])) == ROWS
    frame = frame.rename(columns={"user": "who"}).set_index("who")
    with pytest.raises(ValueError, match="'trust', 'who' could be the user"):
        mf.Ratings.from_frame(frame)
    assert rows(mf.Ratings.from_frame(frame, user="who")) == ROWS


def test_a_null_in_a_matrix_is_a_missing_cell(make):
    frame = make({"Up": [5, None, 3], "Her": [None, 1, 2]})
    matrix = np.ma.column_stack(list(frame.values())) if isinstance(frame, dict) else frame
    ratings = mf.Ratings.from_dense(matrix)
    assert (ratings.users.tolist(), ratings.values.tolist()) == ([0, 1, 2, 2], [5, 1, 3, 2])


@pytest.mark.parametrize("kind", ["pandas.DataFrame", "polars.DataFrame", "pyarrow.table"])
def test_a_matrix_holds_decimals_but_no_times_or_text(kind):
    module, name = kind.split(".")
    table = getattr(pytest.importorskip(module), name)
    ratings = mf.Ratings.from_dense(table({"Up": [Decimal("4.5"), None], "Her": [1, 2]}))
    assert ratings.values.tolist() == [4.5, 1, 2]
    for cells, message in (np.ones(2, "M8[ns]"), " holds times"), (["x", "y"], r"\[0\] is 'x'"):
        with pytest.raises(ValueError, match=rf"R\[:, 1\]{message}"):
            mf.Ratings.from_dense(table({"Up": [5, 4], "Her": cells}))


def test_an_index_or_margins_are_no_items():
    pd, pa = pytest.importorskip("pandas"), pytest.importorskip("pyarrow")
    frame = pd.DataFrame(FRAME)
    keywords = {"index": "user", "columns": "item", "values": "rating"}
    for matrix, message in (
        (pa.Table.from_pandas(frame.pivot(**keywords)), "'user' holds ids"),
        (frame[["rating", "trust"]].reset_index(), "'index' holds ids"),
        (frame[["item", "user", "rating"]], "'user' holds ids"),
        (frame.pivot_table(**keywords, margins=True), "margins"),
    ):
        with pytest.raises(ValueError, match=message):
            mf.Ratings.from_dense(matrix)


def test_a_pivot_keeps_its_labels(rows):
    pd = pytest.importorskip("pandas")
    for values in "rating", ["rating"]:
        pivot = pd.DataFrame(FRAME).pivot(index="user", columns="item", values=values)
        assert rows(mf.Ratings.from_dense(pivot)) == sorted(ROWS)
    unlabelled = mf.Ratings.from_dense(pd.DataFrame(np.ones((2, 3))))
    assert unlabelled.user_ids is unlabelled.item_ids is None


@pytest.mark.parametrize("kind", ["pandas.DataFrame", "polars.DataFrame", "pyarrow.table"])
def test_a_column_of_users_is_no_item(kind):
    module, name = kind.split(".")
    frame = getattr(pytest.importorskip(module), name)({"user": [7, 3], "Up": [5, 4]})
    with pytest.raises(ValueError, match="'user' holds ids"):
        mf.Ratings.from_dense(frame)


def test_users_in_an_unnamed_index(rows):
    pd, pa = pytest.importorskip("pandas"), pytest.importorskip("pyarrow")
    frame = pd.DataFrame(FRAME).set_index("user").rename_axis(None)
    with pytest.raises(ValueError, match="'trust' or the unnamed index could be the user"):
        mf.Ratings.from_frame(frame)
    assert rows(mf.Ratings.from_frame(frame.rename_axis("user"))) == ROWS
    assert mf.Ratings.from_frame(frame, user="trust").user_ids.tolist() == [1, 2, 3]
    for table, name in (frame.reset_index(), "index"), (pa.table(frame), "__index_level_0__"):
        with pytest.raises(ValueError, match=f"'trust', '{name}' could be the user"):
            mf.Ratings.from_frame(table)
        assert rows(mf.Ratings.from_frame(table, user=name)) == ROWS


@pytest.mark.parametrize("names", [[None, None], ["who", "what"]])
def test_both_ids_in_an_index_without_known_names(names):
    frame = pytest.importorskip("pandas").DataFrame(FRAME | {"mood": [4, 5, 6]})
    with pytest.raises(ValueError, match="could be the user"):
        mf.Ratings.from_frame(frame.set_index(["user", "item"]).rename_axis(names))


@pytest.mark.parametrize("index", [[0, 1, 2], [8, 2, 5], [0, 1, 0], [datetime(2024, 1, 1)] * 3])
def test_an_unnamed_index_that_holds_no_users(rows, index):
    frame = pytest.importorskip("pandas").DataFrame(FRAME, index=index)
    frame = frame.drop(columns="trust").rename(columns={"user": "who"})
    assert rows(mf.Ratings.from_frame(frame)) == ROWS


def test_rounded_ids(make):
    with pytest.raises(ValueError, match=r"frame\['item'\]\[1\], the item id '9\.78E\+12'"):
        mf.Ratings.from_frame(make(item=["b", "9.78E+12", "9.78E+12"]))


def test_a_terminator_is_not_a_rating(make):
    frame = make({"user": [7, 3, 0], "item": [1, 2, 0], "rating": [5, 4, 0]})
    with pytest.raises(ValueError, match=r"Row 2 of the frame \(0, 0, 0\) .* the end"):
        mf.Ratings.from_frame(frame)
    assert mf.Ratings.from_frame(frame, rating="rating").values.tolist() == [5, 4, 0]
