"""Matrix layouts and Matrix Market files."""

import numpy as np
import pytest

import mf_reference as mf

pytestmark = pytest.mark.filterwarnings("error")

BANNER = "%%MatrixMarket matrix coordinate real general\n"


def dense(ratings):
    R = np.full(ratings.shape, np.nan)
    R[ratings.users, ratings.items] = ratings.values
    return R


@pytest.mark.parametrize(
    ("content", "users", "items"),
    [
        ("3,0,?\n2.5,,4\n", "12", "123"),
        ("My ratings;;\n;;\n3;0;\n2,5;-;4\n", "12", "123"),
        ("3,0,,\n2.5,,4,\n,,,\n", "12", "123"),
        ("3 0 NA\n2.5 nan 4\n", "12", "123"),
        ("A,B,C\n3,0,\n2.5,,4\n", "12", "ABC"),
        ("x,3,0,\ny,2.5,,4\n", "xy", "123"),
        (",A,7,C\nx,3,0,\ny,2.5,,4\n", "xy", "A7C"),
        ("userId,7,8,9\n5,3,0,\n6,2.5,,4\n", "56", "789"),
        (",0,1,2\n0,3,0,\n1,2.5,,4\n", "01", "012"),
        ('"A" "B" "C"\n"5" 3 0 NA\n"6" 2.5 NA 4\n', "56", "ABC"),
        ("user,A,B,C,\nx,3,0,,\ny,2.5,,4,\n,,,,\n", "xy", "ABC"),
    ],
)
def test_matrix_layouts(read, content, users, items):
    ratings = read(content, layout="matrix")
    np.testing.assert_array_equal(dense(ratings), [[3, 0, np.nan], [2.5, np.nan, 4]])
    assert ("".join(ratings.user_ids), "".join(ratings.item_ids)) == (users, items)


def test_users_without_ratings_keep_their_rows(read):
    ratings = read(",,\n3,3,3\n,,\n1,,\n?,?,?\n", layout="matrix")
    assert (ratings.shape, ratings.users.tolist()) == ((5, 3), [1, 1, 1, 3])


def test_a_first_row_that_could_be_ids_takes_an_option(read):
    content = ",5,4\n3,1,2\n"
    with pytest.raises(ValueError, match="header=True or header=False"):
        read(content, layout="matrix")
    assert read(content, layout="matrix", header=True).values.tolist() == [1, 2]
    assert read(content, layout="matrix", header=False).values.tolist() == [5, 4, 3, 1, 2]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("3,5,4\n2,4\n", "line 2: the row has 2 cells"),
        ("3,good,4,5\n2,4,1,1\n", "line 1: 'good'"),
        ("3,5\n2,inf\n", "line 2: inf"),
        (",A,A\nx,1,2\n", "2 columns have the id 'A'"),
        (",A,B\nx,1,2\n,3,4\n", "row 2 of ratings has no id"),
        ("user,item,rating\n1,1,3\n2,1,4\n", "Leave out layout="),
        (BANNER + "2 2 2\n1 1 3\n", "declares 2 entries, but has 1"),
        (BANNER + "2 2 1\n0 1 3\n", "line 3: row 0 is not one of the declared 1 to 2"),
        (BANNER + "2 2 1\n1 3 3\n", "line 3: column 3"),
        (BANNER + "2 2\n", "size line"),
        (BANNER + "1000000000000 2 1\n1 1 3\n", "64,000.0 GB"),
        (BANNER.replace("real", "complex"), "field is 'complex'"),
        (BANNER.replace("general", "symmetric") + "2 3 1\n1 1 3\n", "not square"),
        (BANNER.replace("general", "symmetric") + "2 2 2\n1 2 3\n2 1 3\n", "both triangles"),
    ],
)
def test_refusals(read, content, message):
    with pytest.raises(ValueError, match=message):
        read(content, layout="matrix")


def test_matrix_market_keeps_its_declared_shape_and_stored_zeros(read, rows):
    ratings = read(BANNER + "% a remark\n\n4 5 2\n3 2 0\n1 1 2.5\n")
    assert (ratings.shape, ratings.users.tolist()) == ((4, 5), [2, 0])
    assert rows(ratings) == [("3", "2", 0), ("1", "1", 2.5)]


@pytest.mark.parametrize("kind", ["array", "coordinate", "pattern"])
@pytest.mark.parametrize("symmetry", ["general", "symmetric", "skew-symmetric"])
def test_matrix_market_reads_as_scipy_does(tmp_path, kind, symmetry):
    io, sparse = pytest.importorskip("scipy.io"), pytest.importorskip("scipy.sparse")
    A = np.random.default_rng(0).integers(-2, 3, (5, 5)) / 2
    A = {"general": A[:3], "symmetric": A + A.T, "skew-symmetric": A - A.T}[symmetry]
    path, field = tmp_path / "a.mtx", "pattern" if kind == "pattern" else "real"
    io.mmwrite(path, A if kind == "array" else sparse.coo_array(A), field=field, symmetry=symmetry)
    expected = sparse.coo_array(io.mmread(path, spmatrix=False)).toarray()
    np.testing.assert_array_equal(np.nan_to_num(dense(mf.read_ratings(path))), expected)
