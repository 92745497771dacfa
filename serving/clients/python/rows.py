"""Turns what a caller passes to `Client.predict` into serialized Examples."""

import difflib
import functools
import sys
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from widedeep.core import Field, Kind, Schema, WideDeepError, logger, suggest
from widedeep.core.cells import to_builtin
from widedeep.core.example import encode_example
from widedeep.core.names import NameMatcher
from widedeep.data import arrays
from widedeep.data.cells import CellError, category_text, decoded, from_values, to_wire
from widedeep.data.encoding import encode_examples

# Up to here, a message for each row costs less than setting up the encoder of whole columns.
_FEW_ROWS = 64


@dataclass(frozen=True)
class Wording:
    """What messages call an input that is a table, and a row, whose number fills the braces."""

    table: str
    row: str


_ROWS = Wording("The table", "Row {}")


@dataclass(frozen=True)
class _Frame:
    """A DataFrame or Arrow table. Only the columns that the model reads are ever converted."""

    frame: Any
    names: list[str]
    # The features that are under another spelling, or inside a column of objects.
    found: Mapping[str, Any]
    wording: Wording

    def __len__(self) -> int:
        return len(self.frame)

    @property
    def keys(self) -> Sequence[Collection[str]]:
        """The names that each row gives. A table has one entry, for all its rows."""
        return [[*self.names, *self.found]]

    def column(self, name: str, wanted: Field | None = None) -> pa.Array | list[Any]:
        if isinstance(stored := self.found.get(name, name), list):
            return stored
        if stored not in self.names:
            return [None] * len(self)
        if self.names.count(stored) > 1:
            table = self.wording.table
            raise WideDeepError(f"{table} has several columns named {stored!r}. Keep one.")
        if isinstance(self.frame, pa.Table):
            column, encoded = decoded(self.frame[stored]), self.frame[stored].type
            if pa.types.is_struct(column.type):
                return column.to_pylist()
            is_categorical = pa.types.is_dictionary(encoded)
            return category_text(column, wanted) if wanted and is_categorical else column
        series = self.frame.iloc[:, self.names.index(stored)]
        values = series.cat.categories if series.dtype == "category" else series
        if wanted and values is not series and values.dtype.kind in "fM":
            return category_text(pa.array(list(map(to_builtin, series))), wanted)
        # A column of objects may mix types, which Arrow would refuse or cast.
        if values.dtype in (object, "interval") or len(self) <= _FEW_ROWS:
            return series.tolist()
        column = pa.table({name: series})[name].combine_chunks()
        return column.to_pylist() if pa.types.is_struct(column.type) else column

    def matched(self, matcher: NameMatcher, others: list[str]) -> "_Frame":
        """`others` are the columns that are no feature themselves, but may hold one."""
        found = _cells(matcher, {name: name for name in self.names}, self.wording.table)
        for name in filter(matcher.is_parent, others):
            cells = self.column(name)
            cells = cells if isinstance(cells, list) else []
            rows = [_cells(matcher, {name: cell}, self.wording.table) for cell in cells]
            for inner in set().union(*rows) - found.keys():
                found[inner] = [row.get(inner) for row in rows]
        return replace(self, found=found)


@dataclass(frozen=True)
class _Dicts:
    rows: list[Mapping[str, Any]]
    wording: Wording

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def names(self) -> set[str]:
        return set().union(*self.rows)

    @property
    def keys(self) -> Sequence[Collection[str]]:
        return self.rows

    def column(self, name: str, wanted: Field | None = None) -> list[Any]:
        return [row.get(name) for row in self.rows]

    def matched(self, matcher: NameMatcher, others: list[str]) -> "_Dicts":
        where, numbered = self.wording.row.format, enumerate(self.rows)
        rows = [{**row, **_cells(matcher, row, where(at))} for at, row in numbered]
        return _Dicts([*rows], self.wording)


def _cells(matcher: NameMatcher, row: Mapping[str, Any], where: str) -> dict[str, Any]:
    try:
        return matcher.cells(row)
    except WideDeepError as error:
        raise WideDeepError(f"{where} {error}.") from None


RawRows = _Frame | _Dicts
Rows = RawRows | list[bytes]


def collect_rows(rows: Any, wording: Wording = _ROWS) -> Rows:
    """Reads the input once, so that it can be encoded again if the model's schema changes."""
    if _is_pandas(rows, "DataFrame"):
        return _Frame(rows, [str(name) for name in rows.columns], {}, wording)
    if _is_pandas(rows, "Series"):
        rows = rows.to_dict() if rows.index.inferred_type == "string" else rows.tolist()
    elif isinstance(rows, pa.Array | pa.ChunkedArray):
        rows = rows.to_pylist()
    elif arrays.is_lazy_frame(rows) or hasattr(rows, "__arrow_c_stream__"):
        table = arrays.table_of_stream(rows)
        return _Frame(table, table.column_names, {}, wording)
    if isinstance(rows, Mapping | bytes | str) or not isinstance(rows, Iterable):
        rows = [rows]
    items = [row.SerializeToString() if _is_example(row) else row for row in rows]
    expected = bytes if items and isinstance(items[0], bytes) else Mapping
    for index, item in enumerate(items):
        if not isinstance(item, expected):
            raise WideDeepError(
                f"{wording.row.format(index)} is {item!r:.80}. Pass a DataFrame, or rows that are "
                "all dicts of feature values or all serialized Examples."
            )
    return items if expected is bytes else _Dicts(items, wording)


def serialize_rows(rows: Rows, schema: Schema | None) -> list[bytes]:
    if isinstance(rows, list):
        return rows
    if not len(rows):
        return []
    if schema is None:
        return _serialize_by_value(rows)
    rows = match_names(rows, schema)
    check_names(rows, schema)
    return serialize_fields(rows, schema.features, schema)


def match_names(rows: RawRows, schema: Schema) -> RawRows:
    """The rows with each feature under its own name."""
    names = frozenset(field.name for field in schema.features)
    matcher = _matcher(names)
    others = [key for key in rows.names if key not in names and matcher.may_hold_feature(key)]
    return rows.matched(matcher, others) if others else rows


def serialize_fields(rows: RawRows, fields: Sequence[Field], schema: Schema) -> list[bytes]:
    """Examples that hold only `fields`, of rows whose names have been matched."""
    columns = {field.name: _wire_column(rows, field, schema) for field in fields}
    if columns and len(rows) > _FEW_ROWS:
        return encode_examples(columns).to_pylist()
    features: list[list[tuple[str, Kind, list[Any]]]] = [[] for _ in range(len(rows))]
    for field in fields:
        for of_row, cell in zip(features, columns[field.name].to_pylist(), strict=True):
            if cell is not None:
                of_row.append((field.name, field.kind, cell if field.list else [cell]))
    return [encode_example(of_row) for of_row in features]


def as_dicts(rows: RawRows) -> list[Mapping[str, Any]]:
    if isinstance(rows, _Dicts):
        return rows.rows
    columns = {name: _as_list(rows.column(name)) for name in rows.names}
    return [{name: cells[at] for name, cells in columns.items()} for at in range(len(rows))]


_matcher = functools.lru_cache(maxsize=16)(NameMatcher)


def _is_pandas(rows: Any, class_name: str) -> bool:
    # pandas is not imported here, and another thread may be halfway through importing it.
    return isinstance(rows, getattr(sys.modules.get("pandas"), class_name, ()))


def _is_example(row: Any) -> bool:
    return type(row).__name__ == "Example" and hasattr(row, "SerializeToString")


def _as_list(column: pa.Array | list[Any]) -> list[Any]:
    return column if isinstance(column, list) else column.tolist()


def _wire_column(rows: RawRows, field: Field, schema: Schema) -> pa.Array:
    column = rows.column(field.name, field)
    try:
        return (from_values if isinstance(column, list) else to_wire)(column, field, schema)
    except CellError as error:
        where = rows.wording.row.format(error.row)
        raise WideDeepError(f"{where}, feature {field.name!r}: {error}.") from None


def check_names(rows: RawRows, schema: Schema, shared: Collection[str] = ()) -> None:
    """A row of unknown names would be scored as if every value were missing.

    `shared` are the names that a context gives every row.
    """
    features, is_table = frozenset(f.name for f in schema.features), isinstance(rows, _Frame)
    for index, names in enumerate(rows.keys if features.isdisjoint(shared) else ()):
        if features.isdisjoint(names):
            where = rows.wording.table if is_table else rows.wording.row.format(index)
            given = [str(name) for name in (*names, *shared)]
            raise WideDeepError(
                f"{where} has none of the model's features; it has {given!r:.200}. "
                + suggest(given[0] if given else "", sorted(features))
            )
    warn_of_absent(frozenset(shared).union(*rows.keys), features, is_table)


def warn_of_absent(given: frozenset[str], features: frozenset[str], in_table: bool) -> None:
    for absent in features - given:
        _warn_of(absent, given - features, features, in_table)


@functools.lru_cache(maxsize=4096)
def _warn_of(
    feature: str, others: frozenset[str], features: frozenset[str], in_table: bool
) -> None:
    """A dict may leave a feature out, but a near miss or an absent column is rarely meant."""
    is_read = _matcher(features).may_hold_feature
    by_folded = {str(name).casefold(): name for name in others if not is_read(name)}
    if near := difflib.get_close_matches(feature.casefold(), by_folded, n=1, cutoff=0.85):
        text = "The model does not read %r, and its feature %r is not given and counts as missing."
        _warn_once(text, by_folded[near[0]], feature)
    elif in_table:
        _warn_once("The table has no column %r, so that feature counts as missing.", feature)


@functools.lru_cache(maxsize=4096)
def _warn_once(text: str, *names: str) -> None:
    logger.warning(text, *names)


def _serialize_by_value(rows: RawRows) -> list[bytes]:
    """Without a schema a column's values set its kind, and one float makes all of it float."""
    columns, examples = [], []
    for name in rows.names:
        cells = [_items(cell) for cell in _as_list(rows.column(name))]
        columns.append((name, _kind_of([item for items in cells for item in items]), cells))
    for row in range(len(rows)):
        try:
            examples.append(encode_example((n, k, c[row]) for n, k, c in columns if c[row]))
        except ValueError as error:
            reason = "and the model has no schema to convert it by"
            raise WideDeepError(f"{rows.wording.row.format(row)}, {error}, {reason}.") from None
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
