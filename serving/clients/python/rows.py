"""Turns what a caller passes to `Client.predict` into serialized Examples."""

import difflib
import functools
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from widedeep.core import Field, Kind, Schema, WideDeepError, logger, suggest
from widedeep.core.cells import to_builtin
from widedeep.core.example import encode_example
from widedeep.data.cells import CellError, from_values, to_wire
from widedeep.data.encoding import encode_examples

# Up to here, a message for each row costs less than setting up the encoder of whole columns.
_FEW_ROWS = 64


@dataclass(frozen=True)
class _Frame:
    """A DataFrame or Arrow table. Only the columns that the model reads are ever converted."""

    frame: Any
    names: list[str]

    def __len__(self) -> int:
        return len(self.frame)

    def column(self, name: str) -> pa.Array | list[Any]:
        if name not in self.names:
            return [None] * len(self)
        if self.names.count(name) > 1:
            raise WideDeepError(f"The table has several columns named {name!r}. Keep one.")
        if isinstance(self.frame, pa.Table):
            return self.frame[name].combine_chunks()
        series = self.frame.iloc[:, self.names.index(name)]
        # A column of objects may mix types, which Arrow would refuse or cast.
        if series.dtype == object or len(self) <= _FEW_ROWS:
            return series.tolist()
        return pa.table({name: series})[name].combine_chunks()


@dataclass(frozen=True)
class _Dicts:
    rows: list[Mapping[str, Any]]

    def __len__(self) -> int:
        return len(self.rows)

    def column(self, name: str) -> list[Any]:
        return [row.get(name) for row in self.rows]


Rows = _Frame | _Dicts | list[bytes]


def collect_rows(rows: Any) -> Rows:
    """Reads the input once, so that it can be encoded again if the model's schema changes."""
    if _is_pandas(rows, "DataFrame"):
        return _Frame(rows, [str(name) for name in rows.columns])
    if _is_pandas(rows, "Series"):
        rows = rows.to_dict() if rows.index.inferred_type == "string" else rows.tolist()
    elif isinstance(rows, pa.Array | pa.ChunkedArray):
        rows = rows.to_pylist()
    elif hasattr(rows, "__arrow_c_stream__"):
        table = pa.table(rows)
        return _Frame(table, table.column_names)
    if isinstance(rows, Mapping | bytes | str) or not isinstance(rows, Iterable):
        rows = [rows]
    items = [row.SerializeToString() if _is_example(row) else row for row in rows]
    expected = bytes if items and isinstance(items[0], bytes) else Mapping
    for index, item in enumerate(items):
        if not isinstance(item, expected):
            raise WideDeepError(
                f"Row {index} is {item!r:.80}. Pass a DataFrame, or rows that are all dicts of "
                "feature values or all serialized Examples."
            )
    return items if expected is bytes else _Dicts(items)


def serialize_rows(rows: Rows, schema: Schema | None) -> list[bytes]:
    if isinstance(rows, list):
        return rows
    if not len(rows):
        return []
    if schema is None:
        return _serialize_by_value(rows)
    _check_names(rows, frozenset(field.name for field in schema.features))
    columns = {field.name: _wire_column(rows, field, schema) for field in schema.features}
    if len(rows) > _FEW_ROWS:
        return encode_examples(columns).to_pylist()
    features: list[list[tuple[str, Kind, list[Any]]]] = [[] for _ in range(len(rows))]
    for field in schema.features:
        for of_row, cell in zip(features, columns[field.name].to_pylist(), strict=True):
            if cell is not None:
                of_row.append((field.name, field.kind, cell if field.list else [cell]))
    return [encode_example(of_row) for of_row in features]


def _is_pandas(rows: Any, class_name: str) -> bool:
    # pandas is not imported here, and another thread may be halfway through importing it.
    return isinstance(rows, getattr(sys.modules.get("pandas"), class_name, ()))


def _is_example(row: Any) -> bool:
    return type(row).__name__ == "Example" and hasattr(row, "SerializeToString")


def _wire_column(rows: _Frame | _Dicts, field: Field, schema: Schema) -> pa.Array:
    column = rows.column(field.name)
    try:
        return (from_values if isinstance(column, list) else to_wire)(column, field, schema)
    except CellError as error:
        raise WideDeepError(f"Row {error.row}, feature {field.name!r}: {error}.") from None


def _check_names(rows: _Frame | _Dicts, features: frozenset[str]) -> None:
    """A row of unknown names would be scored as if every value were missing."""
    rows_names: Sequence[Iterable[str]] = [rows.names] if isinstance(rows, _Frame) else rows.rows
    for index, names in enumerate(rows_names):
        if features.isdisjoint(names):
            where = "The table" if isinstance(rows, _Frame) else f"Row {index}"
            given = [str(name) for name in names]
            raise WideDeepError(
                f"{where} has none of the model's features; it has {given!r:.200}. "
                + suggest(given[0] if given else "", sorted(features))
            )
    given_names = frozenset().union(*rows_names)
    for absent in features - given_names:
        _warn_once(absent, given_names - features, isinstance(rows, _Frame))


@functools.lru_cache(maxsize=4096)
def _warn_once(feature: str, unknown: frozenset[str], in_table: bool) -> None:
    """A dict may leave a feature out, but a near miss or an absent column is rarely meant."""
    by_folded = {str(name).casefold(): name for name in unknown}
    if near := difflib.get_close_matches(feature.casefold(), by_folded, n=1, cutoff=0.85):
        text = "The model does not read %r, and its feature %r is not given and counts as missing."
        logger.warning(text, by_folded[near[0]], feature)
    elif in_table:
        logger.warning("The table has no column %r, so that feature counts as missing.", feature)


def _serialize_by_value(rows: _Frame | _Dicts) -> list[bytes]:
    """Without a schema a column's values set its kind, and one float makes all of it float."""
    names = rows.names if isinstance(rows, _Frame) else {name for row in rows.rows for name in row}
    columns, examples = [], []
    for name in names:
        column = rows.column(name)
        cells = [_items(cell) for cell in (column if isinstance(column, list) else column.tolist())]
        columns.append((name, _kind_of([item for items in cells for item in items]), cells))
    for row in range(len(rows)):
        try:
            examples.append(encode_example((n, k, c[row]) for n, k, c in columns if c[row]))
        except ValueError as error:
            reason = "and the model has no schema to convert it by"
            raise WideDeepError(f"Row {row}, {error}, {reason}.") from None
    return examples


def _items(cell: Any) -> list[Any]:
    items: list[Any] = []
    cell = to_builtin(cell)
    for value in map(to_builtin, cell if isinstance(cell, list | tuple) else [cell]):
        if isinstance(value, str):
            items.append(value.encode())
        elif isinstance(value, bool):
            items.append(int(value))
        elif value is not None:
            items.append(value)
    return items


def _kind_of(items: list[Any]) -> Kind:
    if items and isinstance(items[0], bytes):
        return "bytes"
    return "float" if any(isinstance(item, float) for item in items) else "int64"
