"""Files in which something else could pass for a rating, and the options that settle it."""

import argparse
import re
import warnings

import numpy as np
import pytest

import mf_reference as mf
from mf_reference.cli.ratings_file import add_file_arguments, read_file

pytestmark = pytest.mark.filterwarnings("error")

GRID = [(user, item, 1 + user * item % 5) for user in range(1, 31) for item in range(1, 21)]
NETFLIX = "1:\n14,3,2005-09-06\n82,5,2005-05-13\n20:\n14,4,2005-10-19\n"


def lines(table, sep=","):
    return "".join(sep.join(map(str, row)) + "\n" for row in table)


@pytest.mark.parametrize(
    ("sizes", "table"),
    [
        ("30 20 600", GRID),
        ("% a remark\n30 20 600", GRID),
        ("#30 20 600", GRID),
        ("20 30 600", GRID),
        ("600 30 20", GRID),
        ("30 20 601", GRID),
        ("3.0e+01 2.0e+01 6.0e+02", [tuple(map(float, row)) for row in GRID]),
        ("1000 1000 600", GRID),
        ("30 20 600", GRID[::3]),
        ("30 20 600", [(user - 1, item - 1, value) for user, item, value in GRID]),
        ("30 20 600", [(f"u{user}", f"i{item}", value) for user, item, value in GRID]),
        ("30 20 600", [(user, item, 1000 * value) for user, item, value in GRID]),
        ("30 20 600", [(*row, 964982703) for row in GRID]),
        ("2 2 3", [(1, 1, 5), (1, 2, 4), (2, 1, 5)]),
        ("30 x 20", GRID),
        ("30 × 20", GRID[:25]),
        ("30 x 20", [(user, item, 1000 * value) for user, item, value in GRID]),
        ("30 x 20", [(*row, 964982703) for row in GRID]),
        ("shape: 30 20", GRID),
        ("30, 20, 600", GRID),
        ("30 20 0", GRID),
        ("30 20 0", GRID[:40]),
        ("30 20 5", GRID),
        ("30 20 0", [(user - 1, item - 1, value - 1) for user, item, value in GRID]),
        ("30 20", GRID),
        ("600", GRID),
    ],
)
def test_a_size_line_is_not_a_rating(read, sizes, table):
    content = f"{sizes}\n{lines(table, ' ')}"
    with pytest.raises(ValueError, match=r"line \d: .*header=True"):
        read(content)
    assert read(content, header=True).values.tolist() == [row[2] for row in table]


def test_a_size_line_below_a_header(read):
    with pytest.raises(ValueError, match="line 2: 30, 20, 600 could be a rating"):
        read("user,item,rating\n30,20,600\n" + lines(GRID))


def test_sizes_in_joined_files_and_in_a_last_row(read):
    parts = [f"30,20,300\n{lines(part)}" for part in (GRID[::2], GRID[1::2])]
    with pytest.raises(ValueError, match="line 1: 30, 20, 300 could be a rating"):
        read("".join(parts))
    content = lines([*GRID, (31, 21, 600)])
    with pytest.raises(ValueError, match="line 601: 31, 21, 600 could be a rating"):
        read(content)
    assert read(content, header=False).values[-1] == 600


@pytest.mark.parametrize("head", ["", "user item rating\n"])
@pytest.mark.parametrize("sizes", ["30 20 300", "30 20 600", "30 x 20", "30 20 0", "9 9 300"])
def test_a_size_line_in_the_middle(read, head, sizes):
    content = f"{head}{lines(GRID[:300], ' ')}{sizes}\n{lines(GRID[300:], ' ')}"
    line = 302 if head else 301
    with pytest.raises(ValueError, match=f"line {line}: .* header={bool(head)} if it is a rating"):
        read(content)
    with warnings.catch_warnings(action="ignore", category=mf.RatingsWarning):
        assert len(read(content, header=bool(head))) == 601


@pytest.mark.parametrize("step", [1, 1000])
def test_skipping_the_first_size_line_does_not_let_the_next_pass(read, step):
    table = [(user, item, step * value) for user, item, value in GRID]
    content = f"15,20,300\n{lines(table[:300])}30,20,300\n{lines(table[300:])}"
    with pytest.raises(ValueError, match=r"line 302: 30, 20, 300 .* the first too"):
        read(content, header=True)


@pytest.mark.parametrize(
    "head",
    [
        "user item rating\n",
        "\ufeffuser item rating\n",
        "\ufeff",
        "user item 0\n",
        "Ratings\n\nwho what plays\n",
        "# part 2\n",
    ],
)
def test_joined_files(read, rows, head):
    ratings = read(head + lines(GRID[:310], " ") + head + lines(GRID[310:], " "))
    assert rows(ratings) == [(str(user), str(item), value) for user, item, value in GRID]


def test_joined_files_whose_headers_cannot_be_skipped(read):
    with pytest.raises(ValueError, match="line 3: 'user' is not a number, but the name of a col"):
        read("user,item,rating\n1,2,3\nrating,item,user\n3,2,1\n")
    with pytest.raises(ValueError, match=r"line 3: .* or the first row again"):
        read("0,1,2\n7,8,3\n0,1,2\n7,9,4\n", header=True)


def test_a_first_rating_that_is_not_a_size_line(read):
    assert len(read(lines(GRID[::-1]))) == 600
    assert read("7,99,13883\n" + lines(GRID)).values[0] == 13883
    assert read("31,21,600\n" + lines(GRID), header=False).values[0] == 600


TIMES = {
    "seconds": (881_250_949, 1000),
    "milliseconds": (1.7e12, 999),
    "nanoseconds": (1.7e18, 1e9),
    "fractional seconds": (1.7e9, 0.25),
    "days": (19_000, 3),
    "spreadsheet days": (45_000, 1.5),
    "years": (1970, 1),
    "digits of a month": (202_401, 1),
    "digits of a date": (20_240_101, 1),
}


@pytest.mark.parametrize("header", ["", "user,item,x\n", "user,item,score\n", "a,b,c\n"])
@pytest.mark.parametrize("unit", TIMES)
def test_times_are_not_ratings(read, header, unit):
    first, step = TIMES[unit]
    times = first + step * np.random.default_rng(0).permutation(50)
    times[:3] = 0  # unknown
    content = header + lines((at, at % 7, time) for at, time in enumerate(times))
    with pytest.raises(ValueError, match=r"look like times\. Pass rating="):
        read(content)
    assert read(content, rating=2).values.tolist() == times.tolist()


@pytest.mark.parametrize(
    ("name", "first"),
    [("value", 1.7e9), ("rating (date)", 1.7e9), ("x", 0), ("unix_ts", 0), ("ratedAt", 0)],
)
def test_times_under_other_names(read, name, first):
    with pytest.raises(ValueError, match="rating="):
        read(f"user,item,{name}\n" + lines((at, 1, first + 36 * at) for at in range(50)))


def test_large_numbers_that_are_not_times(read):
    assert read("user,item,rating\n" + lines((u, i, 1e9 * r) for u, i, r in GRID)).values[0] == 2e9
    plays = np.random.default_rng(0).lognormal(6, 2, 50).round()
    content = "user,item,plays,unix_ts\n" + lines((at, 1, n, 9) for at, n in enumerate(plays))
    assert read(content).values.tolist() == plays.tolist()


def test_a_time_before_the_ids_does_not_make_the_item_a_rating(read):
    with pytest.raises(ValueError, match="Pass positions"):
        read("964982703,1,17\n964982903,1,19\n964983903,2,17\n")


@pytest.mark.parametrize("unit", [1, 10**3, 10**6, 10**9])
def test_a_time_between_the_ids_is_no_item(read, unit):
    with pytest.raises(ValueError, match="Pass positions"):
        read(lines((user, (964982703 + 18 * user + item) * unit, item) for user, item, _ in GRID))


@pytest.mark.parametrize("times", [1, 3])
@pytest.mark.parametrize("marker", [99, 255, 99.9, 2**31 - 1, -1, -2, -9, -999, -99999])
def test_a_rare_marker(read, marker, times):
    content = lines(GRID + [(31, item, marker) for item in range(times)])
    place = "first for user '31' and item '0'"
    with pytest.raises(ValueError, match=f"{times} rating.* {marker}, {place}.*missing={marker} "):
        read(content)
    assert read(content, missing="").values[-1] == marker
    with pytest.warns(mf.RatingsWarning):
        assert len(read(content, missing=marker)) == 600


@pytest.mark.parametrize("marker", [-1, -9, -999])
@pytest.mark.parametrize("scale", [range(11), range(0, 101), range(1, 5000, 7), (0.1, 0.5, 0.8)])
def test_a_negative_marker_beside_any_positive_scale(read, marker, scale):
    values = [*scale] * 7 + [marker]
    with pytest.raises(ValueError, match=f"Pass missing={marker} "):
        read("user,item,rating\n" + lines((at, 1, value) for at, value in enumerate(values)))


@pytest.mark.parametrize(("first", "second"), [(99, 999), (-99, 99), (-9, -1), ("unrated", -1)])
def test_naming_one_marker_does_not_hide_another(read, first, second):
    content = lines([*GRID, (31, 1, first), (31, 2, second)])
    with pytest.raises(ValueError, match=f"Add {second} to missing="):
        read(content, missing=first)
    with pytest.warns(mf.RatingsWarning):
        assert read(content, missing=[first, ""]).values[-1] == second


ORDINARY = {
    "Jester": lambda rng, n: rng.uniform(-10, 10, n).round(2),
    "-10 to 10": lambda rng, n: rng.integers(-10, 11, n),
    "-2 to 2": lambda rng, n: rng.integers(-2, 3, n),
    "-1, 0, 1": lambda rng, n: rng.integers(-1, 2, n),
    "signs": lambda rng, n: rng.choice([-1, 1], n, p=[0.05, 0.95]),
    "clicks": lambda rng, n: rng.binomial(1, 0.05, n),
    "plays": lambda rng, n: np.ceil(rng.lognormal(3, 2, n)),
    "purchases": lambda rng, n: rng.geometric(0.6, n),
    "signed": lambda rng, n: rng.normal(0, 3, n),
    "rarely negative": lambda rng, n: rng.normal(3.5, 1.2, n),
    "0 to 100": lambda rng, n: rng.integers(0, 101, n),
    "thousands": lambda rng, n: 1000 * rng.integers(2, 7, n),
}


@pytest.mark.parametrize("scale", ORDINARY)
def test_ordinary_ratings_need_no_option(read, scale):
    rng = np.random.default_rng(0)
    for n in 50, 500:
        cells, values = np.sort(rng.choice(30 * 40, n, replace=False)), ORDINARY[scale](rng, n)
        upward = np.arange(n)
        for order in upward, upward[::-1], rng.permutation(n), np.argsort(values):
            content = lines(zip(*np.divmod(cells[order], 40), values[order], strict=True))
            for head in "", "user,item,rating\n":
                assert read(head + content).values.tolist() == values[order].tolist()


def test_chess_ratings_are_not_years(read):
    values = np.random.default_rng(0).normal(1950, 150, 100).round().tolist()
    content = "user,item,rating\n" + lines((at, 1, value) for at, value in enumerate(values))
    assert read(content).values.tolist() == values


def test_play_counts_are_not_times(read):
    content = "userID\tartistID\tweight\n2\t51\t13883\n2\t52\t11690\n2\t53\t11351\n"
    assert read(content).values.tolist() == [13883, 11690, 11351]


def test_a_marker_for_no_rating(read):
    content = lines((user, item, 99 if value == 1 else value) for user, item, value in GRID)
    with pytest.raises(ValueError, match=r'Pass missing=99 .* or missing=""'):
        read(content)
    assert read(content, missing="").values.max() == 99
    with pytest.warns(mf.RatingsWarning, match="216 rows have no rating"):
        ratings = read(content, missing=99)
    assert ratings.values.tolist() == [value for _, _, value in GRID if value != 1]
    with pytest.warns(mf.RatingsWarning):
        ratings = read("99,99,3,99\n1,1,99,1\n", missing=99, rating=2, weight=3)
    assert (ratings.user_ids.tolist(), ratings.weights.tolist()) == (["99"], [99])


@pytest.mark.parametrize(
    "content",
    [
        "Ann Lee\t\tUp\t3\nBo\tHer\t\t\t4\n",
        "user\titem\trating\nAnn Lee\t\tUp\t\t3\nBo\t\tHer\t\t4\n",
        "Ann Lee\tUp\t\t3\nBo\tHer\t\t4\n",
        "Ann Lee\tUp\t3\nBo\t\tHer\t4\n",
    ],
)
def test_repeated_separators(read, rows, content):
    with pytest.raises(ValueError, match=r'sep="\\t\+"'):
        read(content)
    assert rows(read(content, sep="\t+")) == [("Ann Lee", "Up", 3), ("Bo", "Her", 4)]


def test_a_long_separator_between_quotes_is_text(read, rows):
    assert rows(read('1::"Up::2"::3\n2::Her::4\n')) == [("1", "Up::2", 3), ("2", "Her", 4)]


@pytest.mark.parametrize(
    "content",
    [
        NETFLIX,
        "1:\n14,3\n82,5\n\n7:\n20:\n14,4\n",
        NETFLIX.replace(":", ":,,"),
        "A title\n" + NETFLIX,
    ],
)
def test_netflix_blocks(read, rows, content):
    assert rows(read(content)) == [("14", "1", 3), ("82", "1", 5), ("14", "20", 4)]


def test_a_netflix_block_of_many_batches(read):
    content = NETFLIX + lines((100 + user, 2, "2005-01-01") for user in range(20_000))
    assert np.bincount(read(content).items).tolist() == [2, 20_001]
    with pytest.raises(ValueError, match="line 20006: 'oops'"):
        read(content + "1,oops,2005-01-01\n")


@pytest.mark.parametrize("content", ["1:\n30878\n2647871\n", "1:\n1046323,2005-12-19\n"])
def test_netflix_files_without_ratings_are_named(read, content):
    with pytest.raises(ValueError, match="Netflix Prize's format, but"):
        read(content)


def test_the_command_takes_and_names_its_own_flags(tmp_path):
    def run(*flags):
        parser = argparse.ArgumentParser()
        add_file_arguments(parser, "nothing")
        return read_file(parser.parse_args([str(tmp_path / "r.tsv"), *flags]))

    (tmp_path / "r.tsv").write_text("user\titem\trating\tweight\na\t\tx\t3\t9\nb\tx\t-1\t9\n")
    with pytest.raises(ValueError, match=r'--weight "weight" to weigh .* --no-weight to ignore'):
        run()
    with pytest.raises(ValueError, match=r'--sep "\\t\+"'):
        run("--no-weight")
    with pytest.warns(mf.RatingsWarning):
        ratings = run("--no-weight", "--sep", r"\t+", "--missing", "-1", "--missing", "99")
    assert ratings.values.tolist() == [3]
    (tmp_path / "r.tsv").write_text(lines([*GRID, (31, 1, -1)]))
    with pytest.raises(ValueError, match=r'Pass --missing -1 if .* or --missing "" if'):
        run()
    assert run("--missing", "").values[-1] == -1


@pytest.mark.parametrize(
    "ids",
    [
        ("0306406152", "9.78E+12"),
        ("9780306406157", "9.78031E+12"),
        ("B00004", "9,78E+12"),
        ("7", "1E+12"),
        ("7", "1.23E+05"),
        ("7", "9.78e+12"),
        ("999999", "1.23457e+06"),
        ("7", "1.2345678901234568e+16"),
        ("7", "1.2345678901234568E18"),
    ],
)
def test_rounded_ids_are_refused(read, ids):
    whole, rounded = ids
    table = [("a", whole, 3), ("a", rounded, 4), ("b", rounded, 5)]
    with pytest.raises(ValueError, match=f"line 3: the item id '{re.escape(rounded)}' is a num"):
        read("user;item;rating\n" + lines(table, ";"))
    with pytest.raises(ValueError, match=r"line 2: the user id .* again, as text"):
        read(lines(table, "\t"), user=1, item=0)


@pytest.mark.parametrize(
    "ids",
    [
        ("7", "1e+05", "2e+05"),  # these three are R's
        ("999999", "1e+06"),
        ("9780306406157", "9.78e+12"),
        ("1.000000000000000000e+00", "9.780306406157000000e+12"),
        ("1.2345678E7", "1.234567E7"),
        ("1.00E+00", "1.23E+02"),
        ("1e345", "12E45", "9E12"),
    ],
)
def test_ids_whose_exponent_hides_no_digit(read, ids):
    content = "user,item,rating\n" + lines(("a", name, 3) for name in ids)
    assert read(content).item_ids.tolist() == list(ids)


FROM_0 = [(user - 1, item - 1, value) for user, item, value in GRID]


@pytest.mark.parametrize("head", ["", "user item rating\n"])
@pytest.mark.parametrize(
    ("table", "end"),
    [
        (GRID, "0 0 0"),
        (GRID[:3], "0 0 0"),
        (GRID, "0.0 0.0 0.0"),
        (GRID, "-1 -1 0"),
        (GRID, "9999 9999 0"),
        (FROM_0[1:], "0 0 0"),
        ([(user, item, value - 3) for user, item, value in GRID], "0 0 0"),
        ([(user, item, value - 3) for user, item, value in FROM_0], "-1 -1 -1"),
    ],
)
def test_a_terminator_is_not_a_rating(read, head, table, end):
    content = f"{head}{lines(table, ' ')}{end}\n"
    line = content.count("\n")
    with pytest.raises(ValueError, match=f"line {line}: .* the end. .* header={bool(head)} if"):
        read(content)
    assert len(read(content, header=bool(head))) == len(table) + 1


def test_terminators_in_joined_files_and_below_sizes(read):
    with pytest.raises(ValueError, match=r"line 602: 0, 0, 0 .* the end"):
        read(lines([*GRID[:300], (0, 0, 0), *GRID[300:], (0, 0, 0)]))
    with pytest.raises(ValueError, match=r"line 602: 0, 0, 0 .* the end"):
        read(lines([(30, 20, 600), *GRID, (0, 0, 0)]), header=True)


def test_a_last_row_of_zeros_that_is_a_rating(read):
    table = [(user, item, user * item % 5) for user, item, _ in FROM_0[::-1]]
    assert read(lines(table)).values.tolist() == [value for _, _, value in table]
    assert len(read("0,0,0\n")) == 1


@pytest.mark.parametrize("corner", ["", "Unnamed: 0", "index", "id"])
@pytest.mark.parametrize(
    "users", [[7, 3, 7], [0, 0, 1], ["Ann", "Bo", "Ann"], [*range(5, 400), 9]], ids=len
)
def test_users_that_pass_for_row_numbers(read, corner, users):
    content = f"{corner},item,rating,mood\n"
    content += lines((user, at, 3, "glad") for at, user in enumerate(users))
    with pytest.raises(ValueError, match=r"could be 'mood', or column 0.* user=3 or user=0"):
        read(content)
    ratings = read(content, user=0)
    assert ratings.user_ids[ratings.users].tolist() == list(map(str, users))
    assert read(content, user=3).user_ids.tolist() == ["glad"]


@pytest.mark.parametrize(
    "labels",
    [[0, 1, 2, 3], [9, 4, 70, 2], [0, 1, 0, 1], [1, 2, 3, 1], "abcd", [""] * 4, ["2024-01-31"] * 4],
)
def test_row_labels_that_are_no_users(read, labels):
    table = [(label, f"u{at}", "Up", 3, "check") for at, label in enumerate(labels)]
    assert read(",who,item,rating,\n" + lines(table)).user_ids.tolist() == ["u0", "u1", "u2", "u3"]


@pytest.mark.parametrize("head", ["", "user,item,rating,time\n"])
@pytest.mark.parametrize("count", [2, 30_000])
def test_a_file_that_is_cut_in_its_last_rating(read, head, count):
    content = head + lines((at, 7, 3.5, 964982703) for at in range(count))
    line = content.count("\n") + 1
    for cut in "4", "4.":
        with pytest.raises(ValueError, match=f"line {line}: the file stops after 3 cells"):
            read(f"{content}1,8,{cut}")
    for whole in "4.5\n", "4.5,", "4.5,9649", "4.5\n# the end":
        assert read(f"{content}1,8,{whole}").values[-1] == 4.5


def test_a_file_that_is_cut_in_its_last_id(read):
    with pytest.raises(ValueError, match="line 3: the file stops"):
        read("rating,user,item,time\n3,1,17,964982703\n4,2,1")


@pytest.mark.parametrize("start", ["1,7,3\n", "1,7,3,\n", "1,7,3,good\n2,7,3\n"])
def test_a_last_line_needs_no_line_end(read, start):
    assert read(start + "1,8,4.5").values[-1] == 4.5
