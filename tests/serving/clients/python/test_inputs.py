"""Every form of input gives the same Examples, or the same error, with Arrow and without."""

from datetime import date, timedelta, timezone
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from widedeep.core import Field, Schema
from widedeep.data.cells import category_text
from widedeep.serving import WideDeepError
from widedeep.serving.clients.python import rows as rows_module
from widedeep.serving.clients.python.candidates import Candidates
from widedeep.serving.clients.python.inputs import tables
from widedeep.serving.clients.python.inputs.tables import category_texts
from widedeep.serving.clients.python.protocol import wire
from widedeep.serving.clients.python.rows import collect_rows, serialize_rows

from ..test_vectors import NAME, VECTORS, assert_holds, schema_of

MANY = rows_module._FEW_ROWS + 1


def schema_with(*fields, **keys):
    return Schema(task="binary", features=fields, label={"name": "y", "kind": "bytes"}, **keys)


def encode(rows, schema):
    return serialize_rows(collect_rows(rows), schema)


def read(example):
    features = wire.Example.FromString(example).features.feature
    return {name: [*getattr(one, one.WhichOneof("kind")).value] for name, one in features.items()}


@pytest.fixture
def both_ways(monkeypatch):
    """Returns what a function returns, or its error's text, which must not depend on Arrow."""

    def outcome(call):
        try:
            return call()
        except WideDeepError as error:
            return str(error)

    def both_ways(call):
        assert tables.arrow
        with_arrow = outcome(call)
        with monkeypatch.context() as patch:
            patch.setattr(tables, "arrow", None)
            assert outcome(call) == with_arrow
        return with_arrow

    return both_ways


def in_any_form(cells):
    yield [{NAME: cell} for cell in cells]
    yield pd.DataFrame({NAME: pd.Series(cells, dtype=object)})
    if len({type(cell) for cell in cells if cell is not None}) == 1:
        yield pd.DataFrame({NAME: pd.Series(cells)})


@pytest.mark.parametrize("case", VECTORS["cases"].values(), ids=VECTORS["cases"])
@pytest.mark.slow
def test_the_shared_vectors(both_ways, case):
    schema = Schema(**schema_of(case))
    for cell, expected in case["gives"]:
        for rows in in_any_form([cell] * MANY):
            (example,) = both_ways(lambda rows=rows: {*map(nonempty, encode(rows, schema))})
            assert_holds(example, case["field"]["kind"], expected)
    for cell, reason in case.get("refuses", []):
        for rows in in_any_form([cell] * MANY):
            message = both_ways(lambda rows=rows: encode(rows, schema))
            assert message.startswith(f"Row 0, feature {NAME!r}: ")
            assert reason in message


def nonempty(example):
    """An Example of no features has two spellings."""
    return b"" if example == b"\n\0" else example


FIELDS = [
    *({"kind": kind} for kind in ("int64", "float", "bytes")),
    {"kind": "int64", "date": True},
    {"kind": "int64", "date": True, "date_format": "%s"},
    {"kind": "bytes", "list": True, "separator": "|"},
    {"kind": "int64", "list": True},
    {"kind": "float", "list": True, "length": 2, "keep_gaps": True},
]
TIMES = pd.to_datetime(["1969-12-31 23:59:59.5", None, "2024-07-01 12:00:00.0"])
COLUMNS = {
    "integers": pd.Series([1, -2, 2**53 + 1]),
    "unsigned": pd.Series([1, 2**63], dtype="uint64"),
    "whole floats": pd.Series([1.0, np.nan, -0.0]),
    "fractions": pd.Series([1.0, 0.1, 1e300, -np.inf]),
    "float32": pd.Series([1, 0.1], dtype="float32"),
    "booleans": pd.Series([True, False]),
    "nullable integers": pd.Series([1, None], dtype="Int16"),
    "nullable booleans": pd.Series([True, None], dtype="boolean"),
    "text": pd.Series([" 1 ", None, "NA", "2|3", " forty "]),
    "padded text": pd.Series(["1", " 1.5 "]),
    "lists in text": pd.Series(["[1, 2]", "", " [3, 4, 5] "]),
    "bytes": pd.Series([b"1", b"\xff"]),
    "times": pd.Series(TIMES.as_unit("ns")),
    "zoned times": pd.Series(TIMES.tz_localize("Europe/Paris")),
    "dates": pd.Series([date(2024, 2, 29), None]),
    "decimals": pd.Series([Decimal("1.00"), Decimal("2.50")]),
    "lists": pd.Series([[1, 2], [], None, [None, 3], [4]]),
    "vectors": pd.Series([[1.5, np.nan], None]),
    "text categories": pd.Series(["1", None, "b"], dtype="category"),
    "integer categories": pd.Series([1, None, 3], dtype="Int64").astype("category"),
    "float categories": pd.Series([1, None, 0.5], dtype="category"),
    "time categories": pd.Series(TIMES, dtype="category"),
    "intervals": pd.Series(pd.cut([1, 5], [0, 2, 9])),
}


@pytest.mark.parametrize("column", COLUMNS.values(), ids=COLUMNS)
@pytest.mark.slow
def test_typed_columns(both_ways, column):
    column = pd.concat([column] * MANY, ignore_index=True)
    forms = [pd.DataFrame({"x": column}), {"x": column, "n": np.arange(len(column))}]
    forms.append({"x": column.to_numpy(), "n": np.arange(len(column))})
    if column.dtype != "category":
        forms.append(pl.from_pandas(forms[0]).lazy())
    for field in FIELDS:
        schema = schema_with({"name": "x", **field}, {"name": "n", "kind": "int64"}, missing=["NA"])
        for rows in forms:
            both_ways(lambda rows=rows, schema=schema: [*map(nonempty, encode(rows, schema))])


def test_categories_are_spelled_as_training_spells_them():
    random = np.random.default_rng(0)
    floats = random.integers(-999, 999, 500) * 10.0 ** random.integers(-12, 24, 500)
    columns = [floats, [-0.0, 100.0, 1e10, 1e-6, 1e-7, 5e-324, 1 / 3, np.inf, -np.inf, None], TIMES]
    zones = ("UTC", "Europe/London", timezone(timedelta(hours=-3.5)))
    for values in (*columns, *map(TIMES.tz_localize, zones)):
        series = pd.Series(values, dtype="category")
        arrow = pa.array(series.tolist(), from_pandas=True)
        spelled = category_text(arrow, Field(name="x", kind="bytes"))
        assert category_texts(series) == spelled.to_pylist()


def test_candidates(both_ways):
    fields = [{"name": name, "kind": "int64"} for name in ("user", "item", "slot")]
    schema = schema_with(*fields, context=["user"])
    for candidates in (pd.DataFrame({"item": range(MANY)}), {"item": np.arange(MANY)}):
        request = Candidates({"user": 7, "slot": 1}, candidates)
        context, examples = both_ways(lambda request=request: request.serialize(schema, True))
        assert read(context) == {"user": [7]}
        assert [*map(read, examples)] == [{"item": [at], "slot": [1]} for at in range(MANY)]


def test_an_arrow_table_needs_a_recent_arrow(monkeypatch):
    monkeypatch.setattr(pa, "__version__", "23.0.1")
    monkeypatch.setattr(tables, "arrow", tables._load_arrow())
    with pytest.raises(WideDeepError, match="Reading the Table needs pyarrow 24 or later"):
        collect_rows(pa.table({"x": [1]}))


SHOP = schema_with(
    {"name": "age", "kind": "int64"},
    {"name": "user.id", "kind": "int64"},
    {"name": "tags", "kind": "bytes", "list": True, "separator": "|"},
    {"name": "size", "kind": "float", "list": True, "length": 2},
)
ONE, TWO = {"age": [1]}, {"age": [2]}


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"age": [1, 2], "unread": 7}, [ONE, TWO]),
        ({" AGE": (1, 2)}, [ONE, TWO]),
        ({"age": pl.Series([1, 2])}, [ONE, TWO]),
        ({"age": np.ma.array([1, 2], mask=[0, 1])}, [ONE, {}]),
        ({"age": np.array([[1], [2]])}, [ONE, TWO]),
        ({"age": [1, 2], "tags": ["a|b", None]}, [ONE | {"tags": [b"a", b"b"]}, TWO]),
        ({"age": [1], "tags": [["a", "b"]]}, [ONE | {"tags": [b"a", b"b"]}]),
        ({"size": np.eye(2)}, [{"size": [1, 0]}, {"size": [0, 1]}]),
        ({"tags": pd.Series(["a", "b"])}, [{"tags": [b"a"]}, {"tags": [b"b"]}]),
        ({"user": {"id": [5, 6]}}, [{"user.id": [5]}, {"user.id": [6]}]),
        ({"age": [1, 2], "user": [{"id": 5}, None]}, [ONE | {"user.id": [5]}, TWO]),
        ({"age": pd.Series([])}, []),
        # Whatever can be one row is one row.
        ({"tags": ["a", "b"], "size": np.ones(2)}, [{"tags": [b"a", b"b"], "size": [1, 1]}]),
        ({"age": [1], "tags": ["a", "b"]}, [ONE | {"tags": [b"a", b"b"]}]),
        ({"age": np.array([1]), "tags": ["a"]}, [ONE | {"tags": [b"a"]}]),
        ({"age": np.array(1), "user": {"id": 5}}, [ONE | {"user.id": [5]}]),
        ({"tags": []}, [{}]),
    ],
)
def test_a_dict_is_one_row_or_a_dict_of_arrays(both_ways, given, expected):
    assert both_ways(lambda: [*map(read, encode(given, SHOP))]) == expected


@pytest.mark.parametrize(
    ("given", "row"), [({"age": []}, {}), ({"age": [1], "tags": ["a|b"]}, ONE | {"tags": [b"a|b"]})]
)
def test_a_row_that_would_be_another_table_must_be_in_a_list(given, row):
    with pytest.raises(WideDeepError, match=r"may be columns.*in a list"):
        encode(given, SHOP)
    assert [*map(read, encode([given], SHOP))] == [row]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"age": [1, 2], "tags": "a"}, "Row 0, feature 'age': [1, 2] has 2 values"),
        ({"age": [1, 2], "tags": None}, "Row 0, feature 'age': [1, 2] has 2 values"),
        ([{"age": [1, 2]}], "Row 0, feature 'age': [1, 2] has 2 values"),
        ({"age": [1, 2], "tags": ["a"]}, "'age' has 2 values, but 'tags' has 1"),
        ({"age": [1, "x"]}, "Row 1, feature 'age': 'x' is not a number"),
        ({"ages": [1, 2]}, "has none of the model's features"),
    ],
)
def test_a_dict_that_is_neither_is_refused(both_ways, given, message):
    assert message in both_ways(lambda: encode(given, SHOP))


def test_without_a_schema_only_series_and_nested_arrays_are_columns():
    assert [*map(read, encode({"x": np.array([1, 2])}, None))] == [{"x": [1, 2]}]
    for column in (pd.Series([1, 2]), np.array([[1], [2]])):
        assert [*map(read, encode({"x": column}, None))] == [{"x": [1]}, {"x": [2]}]
