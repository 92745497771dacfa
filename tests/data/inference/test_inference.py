import logging
from datetime import UTC, date, datetime, timedelta

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from widedeep.config import Config
from widedeep.core import WideDeepError
from widedeep.data.inference.infer import infer_config

ROWS = 120
RANDOM = np.random.default_rng(0)
LABELS = RANDOM.choice(["no", "yes"], ROWS).tolist()
NOISE = RANDOM.integers(0, 50, ROWS).tolist()
DAYS = [date(2024, 1, 1) + timedelta(n * 3) for n in NOISE]


def cycle(*values):
    return [values[n % len(values)] for n in range(ROWS)]


def infer(values, name="x", **options):
    inferred = infer_config({"y": LABELS, "other": NOISE, name: values}, label="y", **options)
    feature = inferred.config.features.get(name)
    return feature and feature.model_dump(exclude_defaults=True), inferred.choices.get(name)


def numeric(kind, **keys):
    return {"type": "numeric", "kind": kind, **keys}


def categorical(kind, **keys):
    return {"type": "categorical", "kind": kind, **keys}


def dated(**keys):
    return {"type": "date", "kind": "int64", **keys}


WORDS = ["the", "red", "old", "fox", "ran", "far", "and", "hid"]
CASES = {
    "count": (cycle("1", "2", "", "-3"), numeric("int64")),
    "price": (cycle("3", "3.5", "inf", "1e300"), numeric("float")),
    "paid": (cycle(1, 2, 3), numeric("int64")),
    "flag": (cycle("True", "false"), numeric("int64")),
    "gappy_constant": (cycle(5, 5, None), numeric("int64")),
    "user_id": (cycle(16777216, 16777217), categorical("int64")),
    "storeID": (cycle("1", "2", "A7"), categorical("bytes")),
    "agent": (cycle("007", "12"), categorical("bytes")),
    "big": (cycle(2**53 + 1, 1), categorical("int64")),
    "huge": (cycle(2**63, 2**70), categorical("bytes")),
    "hex": (cycle(*["12345678"] * 20, "1e500000", "68fd1e64"), categorical("bytes")),
    "children": (cycle("0", "1", "2", "3+"), categorical("bytes")),
    "ticket": ([f"PC {n}" if n % 3 == 0 else str(n) for n in NOISE], categorical("bytes")),
    "place": (cycle("Austin, TX", "Waco, TX", "Reno, NV"), categorical("bytes")),
    "genres": (cycle("a|b", "b", "c|a|b", "c|a"), categorical("bytes", list=True, separator="|")),
    "tag_ids": (cycle("1,2,3", "4", "2,3"), categorical("int64", list=True, separator=",")),
    "pair": (cycle("1;2.5", "3;4"), numeric("float", list=True, separator=";", length=2)),
    "title": (
        [" ".join(RANDOM.choice(WORDS, 5)) for _ in range(ROWS)],
        {"type": "text", "kind": "bytes"},
    ),
    "vector": (RANDOM.random((ROWS, 3)), numeric("float", list=True, length=3)),
    "history": (cycle([1, 2], [3], None), categorical("int64", list=True)),
    "amounts": (cycle([1, 2], [3], None), numeric("int64", list=True)),
    "carets": (cycle("3^17^9", "4", "9^3"), categorical("int64", list=True, separator="^")),
    "spaced": (
        cycle("3 17 9", "4 3", "9 3 4 17", "17 4"),
        categorical("int64", list=True, separator=" "),
    ),
    "json": (cycle("[0.1, 0.2]", "[3, 4]", ""), numeric("float", list=True, length=2)),
    "numpy": (cycle("[0.1 0.2]", "[ 3. -4.]"), numeric("float", list=True, length=2)),
    "words": (cycle("['a', 'b']", "[]", '["c"]'), categorical("bytes", list=True)),
    "author": (cycle("[deleted]", "[removed]"), categorical("bytes")),
    "range": (cycle("[0, 10]", "(10, 20]"), categorical("bytes")),
    "user_id:token": (cycle(1, 2, 3), categorical("int64")),
    "user_id_count": (cycle(1, 2, 3), numeric("int64")),
    "store_nbr": (cycle(1, 2, 3, 4), categorical("int64")),
    "orders_per_store": (cycle(1, 2, 3, 4), numeric("int64")),
    "declared": (pd.Categorical(cycle(1, 2, None)), categorical("int64")),
    "declared_fractions": (pd.Categorical(cycle(0.5, 2.0)), categorical("bytes")),
    "declared_ranges": (pd.Series(pd.cut(NOISE, 3)), categorical("bytes")),
    "dictionary": (pa.array(cycle(5, 6)).dictionary_encode(), categorical("int64")),
    "coupon": ([f"A{n}17" if n % 20 == 0 else str(1000 + n) for n in NOISE], categorical("bytes")),
    "t": ([1_700_000_000 + 99_991 * n for n in NOISE], dated(date_format="%s")),
    "created": ([f"{1_700_000_000 + n}.25" for n in NOISE], dated(date_format="%s")),
    "ts": ([1_700_000_000_000_000_000 + 10**15 * n for n in range(ROWS)], dated(date_format="%s")),
    "account": ([1_700_000_000 + 99_991 * n for n in NOISE], categorical("int64")),
    "revenue": ([1_700_000_000 + 99_991 * n for n in NOISE], numeric("int64")),
    "d": ([int(f"{day:%Y%m%d}") for day in DAYS], dated(date_format="%Y%m%d")),
    "hour": ([f"{day:%y%m%d}07" for day in DAYS], dated(date_format="%y%m%d%H")),
    "eight_digits": ([20_240_000 + 37 * n for n in NOISE], numeric("int64")),
    "zoned": ([f"{day} 10:00:00 +0200" for day in DAYS], dated(date_format="%Y-%m-%d %H:%M:%S %z")),
    "logged": (
        [f"{d:%d/%b/%Y}:10:00:00 -0700" for d in DAYS],
        dated(date_format="%d/%b/%Y:%H:%M:%S %z"),
    ),
    "gappy": ([str(day) if n % 4 == 0 else "NaT" for n, day in enumerate(DAYS)], dated()),
    "tags": (cycle(["a"], ["a", "b"], []), categorical("bytes", list=True)),
    "day": (DAYS, dated()),
    "stamp": (pd.Series(pd.to_datetime(DAYS)).dt.tz_localize("Asia/Tokyo"), dated()),
    "iso": ([f"{day}T10:00:00Z" for day in DAYS], dated()),
    "british": ([f"{day:%d/%m/%Y}" for day in DAYS], dated(date_format="%d/%m/%Y")),
    "us": ([f"{d.month}/{d.day}/24 3:07 PM" for d in DAYS], dated(date_format="%m/%d/%y %I:%M %p")),
    "spelled": ([f"{day:%B %d, %Y}" for day in DAYS], dated(date_format="%B %d, %Y")),
    "distinct_prices": (RANDOM.random(ROWS), numeric("float")),
}


@pytest.mark.parametrize("name", CASES)
def test_chooses_the_type(name, read_wire):
    values, expected = CASES[name]
    assert infer(values, name)[0] == expected
    assert len(read_wire({"y": LABELS, name: values})[name]) == ROWS


@pytest.mark.parametrize(
    ("name", "values", "reason"),
    [
        ("x", cycle("a"), "constant"),
        ("x", cycle("", "NA"), "empty"),
        ("PassengerId", list(range(ROWS)), "row id"),
        ("Unnamed: 0", list(range(ROWS)), "row id"),
        ("Unnamed: 0", NOISE, "pandas index"),
        ("__index_level_1__", NOISE, "pandas index"),
        ("x", [f"r{n}" for n in range(ROWS)], "row id"),
        ("x", [timedelta(n) for n in NOISE], "not supported"),
        ("x", cycle([[1], [2]]), "not supported"),
        ("x", [f"{y}{n % 2}" for y, n in zip(LABELS, NOISE, strict=True)], "a recoding"),
        ("x", [n if y == "yes" else None for y, n in zip(LABELS, NOISE, strict=True)], "is filled"),
        ("x", [["a"] * (y == "yes") for y in LABELS], "is filled"),
    ],
)
def test_leaves_out_with_a_warning(name, values, reason, caplog):
    assert infer(values, name)[0] is None
    assert reason in caplog.text


@pytest.mark.parametrize(
    ("values", "warning"),
    [
        (RANDOM.random(ROWS) + np.equal(LABELS, "yes"), "all but gives the label"),
        ([f"{n} days" for n in NOISE], "durations"),
        ([f"{n} days 03:00:00" for n in NOISE], "durations"),
        ([f"(8,[{n % 8}],[{n}.0])" for n in NOISE], "sparse vectors"),
        (cycle("0", "1", "5more"), "mixes numbers and text"),
        (cycle("Paris", "paris", "Rome"), "'Paris' and 'paris'|'paris' and 'Paris'"),
    ],
)
def test_keeps_with_a_warning(values, warning, caplog):
    assert infer(values)[0]
    [record] = [record for record in caplog.records if record.levelno == logging.WARNING]
    assert any(part in record.getMessage() for part in warning.split("|"))


def test_day_numbers_are_taken_neither_for_a_quantity_nor_for_seconds():
    serials = [45_000.5 + n for n in NOISE]
    with pytest.raises(WideDeepError, match=r"day numbers.*features.order_date.type=numeric"):
        infer(serials, "order_date")
    advised = ["features.order_date.type=numeric"]
    assert infer(serials, "order_date", overrides=advised)[0] == numeric("float")
    assert infer(serials, "response_time")[0] == numeric("float")
    with pytest.raises(WideDeepError, match="spreadsheet's day numbers"):
        infer(serials, overrides=["features.x.type=date"])


def test_a_declared_date_finds_the_format_of_its_numbers():
    as_date = {"overrides": ["features.x.type=date"]}
    assert infer(cycle(20240131, 20240201), **as_date)[0] == dated(date_format="%Y%m%d")
    assert infer(cycle("1706659200", "86400"), **as_date)[0] == dated(date_format="%s")
    with pytest.raises(WideDeepError, match="cannot be told from seconds"):
        infer(cycle(2401311200, 2402011200), overrides=["features.x.date_format=%y%m%d%H%M"])


def test_census_needs_no_warning(census_dir, caplog):
    config = infer_config(census_dir / "train.csv.gz", label="income").config
    written = Config.load(census_dir / "census.toml")
    assert {n: f.type for n, f in config.features.items()} == {
        n: f.type for n, f in written.features.items()
    }
    assert not [record for record in caplog.records if record.levelno >= logging.WARNING]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([*NOISE[1:], "oops"], "row 120, column 'x': 'oops' is not a number"),
        ([n if n % 3 else "unknown" for n in NOISE], "'unknown' is not a number"),
        ([f"{n}%" for n in NOISE], "is not a number"),
        ([*map(str, DAYS[1:]), "soon"], "row 120, column 'x': 'soon' is not a date"),
        (cycle("1st May 2024", "2nd May 2024"), "row 1, .*in no known format"),
        (cycle("01/02/2024", "03/04/2024"), "row 1, .*ambiguous.*features.x.date_format=%d/%m/%Y"),
    ],
)
def test_refuses_rather_than_guess(values, message):
    with pytest.raises(WideDeepError, match=message):
        infer(values)


def test_corrections_settle_one_column_and_leave_the_rest_inferred():
    days = cycle("01/02/2024", "03/04/2024")
    assert infer(days, overrides=["features.x.date_format=%m/%d/%Y"])[0] == dated(
        date_format="%m/%d/%Y"
    )
    assert infer(days, ignore=["X"])[0] is None
    assert infer([*NOISE[1:], "oops"], categorical=["x"])[0] == categorical("bytes")
    assert infer(NOISE, categorical="x")[0] == categorical("int64")
    hashed = infer([f"r{n}" for n in range(ROWS)], overrides={"features.x.hash_buckets": 9})[0]
    assert hashed == categorical("bytes", hash_buckets=9)
    for options in (
        {"ignore": ["z"]},
        {"categorical": ["z"]},
        {"overrides": ["features.z.bins=3"]},
    ):
        with pytest.raises(WideDeepError, match="no column 'z'"):
            infer(NOISE, **options)
    with pytest.raises(WideDeepError, match=r"features\.x: separator"):
        infer(NOISE, overrides=["features.x.separator=5"])
    with pytest.raises(WideDeepError, match="is the label"):
        infer(NOISE, ignore=["y"])


def test_the_last_row_counts_as_much_as_the_first():
    rows = 70_000  # more than a chunk, and more than the sample
    table = {
        "y": ["a"] * (rows // 2) + ["b"] * (rows // 2 - 1) + ["c"],
        "price": ["3"] * (rows - 1) + ["3.5"],
        "late": [""] * (rows - 1) + ["007"],
        "padded": ["7"] * (rows - 1) + ["007"],
        "day": ["01/02/2024"] * (rows - 1) + ["01/13/2024"],
    }
    config = infer_config(table, label="y").config
    assert config.label.classes == ("a", "b", "c")
    assert [feature.kind for feature in config.features.values()] == [
        "float",
        "bytes",
        "bytes",
        "int64",
    ]
    assert config.features["day"].date_format == "%m/%d/%Y"


@pytest.mark.parametrize(
    ("values", "task", "classes", "kind"),
    [
        (cycle("yes", "no"), "binary", ("no", "yes"), "bytes"),
        (cycle("1.0", "0", "1"), "binary", ("0", "1"), "int64"),
        (cycle(True, False), "binary", ("false", "true"), "int64"),
        (cycle("TRUE", "False"), "binary", ("false", "true"), "int64"),
        (cycle(0.5, -1.5), "binary", ("-1.5", "0.5"), "float"),
        (cycle(10, 9, -1), "multiclass", ("-1", "9", "10"), "int64"),
        (cycle("10", "09", "01"), "multiclass", ("01", "09", "10"), "bytes"),
        (cycle("A+", "A-", "A"), "multiclass", ("A", "A+", "A-"), "bytes"),
        (NOISE, "regression", None, "int64"),
        (cycle(1, 1.5, 2), "regression", None, "float"),
    ],
)
def test_chooses_the_task(values, task, classes, kind):
    label = infer_config({"y": values, "x": NOISE[::-1]}, label="y").config.label
    assert (label.task, label.classes, label.kind) == (task, classes, kind)


@pytest.mark.parametrize(
    ("values", "overrides", "message"),
    [
        (cycle("a"), [], "nothing to learn"),
        (cycle(""), [], "empty in every row"),
        (cycle([1, 2]), [], "one number or one class"),
        ([*cycle(0, 1)[1:], "x"], [], "row 120, column 'y': 'x' is not a number"),
        ([*LABELS[1:], "ys"], [], "row 120.*'ys' stands just once, and looks like a typo of 'yes'"),
        ([f"f{n}-1 f{n + 1}-0" for n in range(ROWS)], [], "give each candidate a row"),
        ([*LABELS[1:], "maybe"], ["label.task=binary"], "row 120.*a binary label has 2"),
    ],
)
def test_refuses_a_label(values, overrides, message):
    with pytest.raises(WideDeepError, match=message):
        infer_config({"y": values, "x": NOISE}, label="y", overrides=overrides)


def test_a_config_chooses_the_features_and_the_data_their_kinds():
    config = Config.from_dict(
        {
            "label": {"column": "y", "classes": ["Some", "None"]},
            "features": {
                "a": {"type": "numeric"},
                "b": {"type": "categorical", "vocabulary": ["1", "other"]},
                "c": {"type": "numeric", "list": True, "separator": "/"},
            },
        }
    )
    table = {"y": cycle("None", "Some"), "a": NOISE, "b": NOISE, "c": cycle("1/2.5"), "d": NOISE}
    inferred = infer_config(table, config=config).config
    assert {n: f.kind for n, f in inferred.features.items()} == {
        "a": "int64",
        "b": "bytes",
        "c": "float",
    }
    assert inferred.label.classes == ("Some", "None")
    assert "None" not in inferred.data.missing


@pytest.mark.parametrize(
    "form",
    [
        *("%Y %m %d", "%d %m %Y", "%m %d %Y", "%d. %m. %Y", "%d / %m / %Y", "%Y-%b-%d", "%Y %B %d"),
        *("%d%b%Y", "%d. %B %Y", "%b. %d, %Y", "%b-%d-%Y", "%B %d, %Y at %I:%M%p", "%b %Y"),
        *("%a, %d %b %Y %H:%M:%S GMT", "%A, %B %d, %Y", "%d %b %y %H:%M %z", "%Y-%b"),
    ],
)
def test_dates_with_spaces_or_names(form):
    moments = [datetime(day.year, day.month, day.day, 15, tzinfo=UTC) for day in DAYS]
    assert infer([moment.strftime(form) for moment in moments])[0] == dated(date_format=form)


def test_numbers_too_close_for_32_bits_get_an_offset():
    def keys(values, **options):
        return infer(values, **options)[0]

    assert keys(cycle(16777216, 16777217, 16777218)) == numeric("int64", offset=16777217)
    near = [1e9 + n / 8 for n in NOISE]
    assert keys([0.0, *near[1:]]) == numeric("int64", offset=int(np.median([0, *near[1:]])))
    assert keys(near, overrides=["features.x.type=numeric"])["offset"] == int(np.median(near))
    assert keys(cycle(1000000, 1000001, 1000002)) == numeric("int64")  # which 32 bits hold exactly
    assert keys([1e8 + 1e5 * n + 0.5 for n in NOISE]) == numeric("float")
    label = infer_config({"y": near, "x": NOISE[::-1]}, label="y").config.label
    assert (label.kind, label.offset) == ("int64", int(np.median(near)))


def tags(spell, separator="|"):
    random = np.random.default_rng(1)
    picked = (random.choice(12, random.integers(1, 5), replace=False) for _ in range(ROWS))
    return [separator.join(spell(n, random.random()) for n in row) for row in picked]


WEIGHTED = categorical("bytes", list=True, weight_separator=":")
GENRES = ["Action", "Comedy", "Drama", "Horror", "Musical", "War"]


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("x", tags(lambda n, w: f"t{n}:{w:.3f}"), WEIGHTED | {"separator": "|"}),
        ("x", tags(lambda n, w: f"{n}:{w:.3f}", " "), WEIGHTED | {"separator": " "}),
        ("x", tags(lambda n, w: f"t{n}:{w * 9:.0f}", ","), WEIGHTED | {"separator": ","}),
        ("x", tags(lambda n, w: f"genre:{n}"), categorical("bytes", list=True, separator="|")),
        ("x", tags(lambda n, w: f"{n}:30"), categorical("bytes", list=True, separator="|")),
        (
            "x",
            tags(lambda n, w: GENRES[n % 6], " "),
            categorical("bytes", list=True, separator=" "),
        ),
        ("g:token_seq", cycle("War Drama", "War"), categorical("bytes", list=True, separator=" ")),
        ("x", cycle("New York", "York", "New Delhi"), categorical("bytes")),
        ("x", cycle("['a' 'b']", "['c']"), categorical("bytes", list=True)),
        ("x", cycle("[np.str_('a'), np.str_('b')]", "[]"), categorical("bytes", list=True)),
    ],
)
def test_lists_of_tags_and_of_words(name, values, expected):
    assert infer(values, name)[0] == expected


def test_many_codes_are_a_list_even_if_rows_share_them():
    words = np.random.default_rng(0).choice([f"w{n}" for n in range(99)], (25, 12))
    assert infer(cycle(*map(" ".join, words)))[0]["separator"] == " "


@pytest.mark.parametrize(
    ("values", "is_value"),
    [
        (("NA", "US", "DE", "ZA", ""), True),
        (("NA", "EMEA", "APAC"), True),
        (("None", "Basic", "Full", "?"), True),
        (("NA", "YES", "NO"), False),
        (("NA", "Paris", "Rome"), False),
        (("None", "tv", "phone"), False),
    ],
)
def test_a_marker_that_is_like_the_other_values_is_one(values, is_value, read_wire):
    table = {"y": LABELS, "x": cycle(*values), "size": [values[0], *NOISE[1:]]}
    wire = read_wire(table)
    assert (wire["x"][0], wire["size"][0]) == (values[0].encode() if is_value else None, None)
    assert wire["x"] == read_wire(table, categorical=["x"])["x"]
    assert set(wire["x"]).isdisjoint({b"", b"?"})
    assert read_wire(table, overrides={"data.missing": [values[0]]})["x"][0] is None
