"""Turns what a caller passes to `Client.predict` into serialized Examples."""

import functools
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any

from widedeep.core import Fault, Field, Kind, Schema, WideDeepError, logger, suggest
from widedeep.core.cells import NOT_WHOLE_ADVICE, to_builtin
from widedeep.core.columns import CellError, wire_lists
from widedeep.core.example import encode_example
from widedeep.core.misspellings import is_near_miss
from widedeep.core.names import NameMatcher
from widedeep.serving.clients.python.inputs import dict_of_arrays, tables
from widedeep.serving.clients.python.inputs.tables import Dicts, Frame, Wording

RawRows = Frame | Dicts
Rows = RawRows | list[bytes]

# Up to here, a message for each row costs less than setting up the encoder of whole columns.
_FEW_ROWS = 64
_ROWS = Wording("The table", "Row {}")


def collect_rows(rows: Any, wording: Wording = _ROWS) -> Rows:
    """Reads the input once, so that it can be encoded again if the model's schema changes."""
    if isinstance(rows, Mapping):
        return Dicts([rows], wording, is_bare=True)
    if tables.is_of(rows, "pandas", "Series") and rows.index.inferred_type == "string":
        rows = [rows.to_dict()]
    elif tables.is_series(rows):
        rows = tables.series_values(rows)
    elif (frame := tables.as_frame(rows, wording)) is not None:
        return frame
    if isinstance(rows, bytes | str) or not isinstance(rows, Iterable):
        rows = [rows]
    items = [row.SerializeToString() if is_example(row) else row for row in rows]
    expected = bytes if items and isinstance(items[0], bytes) else Mapping
    for index, item in enumerate(items):
        if not isinstance(item, expected):
            raise WideDeepError(
                f"{wording.row.format(index)} is {item!r:.80}. Pass a DataFrame, or rows that are "
                "all dicts of feature values or all serialized Examples."
            )
    return items if expected is bytes else Dicts(items, wording)


def serialize_rows(
    rows: Rows,
    schema: Schema | None,
    *,
    with_labels: bool = False,
    allow_similar_keys: bool = False,
) -> list[bytes]:
    """`with_labels` keeps the labels, the weight and the group of the rows that have them."""
    fields = (schema.training_fields if with_labels else schema.features) if schema else ()
    rows = settle_form(rows, schema, fields)
    if isinstance(rows, list):
        return rows
    if not len(rows):
        return []
    if schema is None:
        return _serialize_by_value(rows)
    by_name = {field.name: field for field in fields}
    rows = match_names(rows, by_name)
    require_feature(rows, schema)
    if not allow_similar_keys:
        refuse_near_misses(rows.keys, schema, rows.where)
    warn_of_absent_columns(rows, schema)
    return serialize_fields(rows, list(by_name.values()), schema)


def settle_form(rows: Rows, schema: Schema | None, fields: Sequence[Field]) -> Rows:
    """A dict of arrays as a table, given the `fields` that will be read. Other rows as they are."""
    if not (isinstance(rows, Dicts) and rows.is_bare):
        return rows
    (row,) = rows.rows
    if any(isinstance(row.get(field.name), str | int | float) for field in fields):
        return rows
    if schema is None:  # any key may then be a list
        fields = [Field(name=str(name), kind="bytes", list=True) for name in row]
    by_name = {field.name: field for field in fields}
    matcher = matcher_of(frozenset(by_name))
    arrays = dict_of_arrays.arrays_in(row, matcher, rows.wording)
    if dict_of_arrays.is_table(arrays, by_name):
        unread = [str(key) for key in row if not matcher.may_hold_feature(key)]
        return dict_of_arrays.as_table(arrays, unread, rows.wording)
    if schema and dict_of_arrays.may_be_meant_as_table(arrays, by_name, schema):
        raise WideDeepError(
            f"{rows.wording.table} is a dict whose arrays may be columns, or the lists of one row. "
            "Pass columns as a DataFrame, and one row in a list: [row]."
        )
    return rows


def match_names(rows: RawRows, names: Collection[str]) -> RawRows:
    """The rows with each of `names` spelled exactly."""
    matcher = matcher_of(frozenset(names))
    others = [key for key in rows.names if key not in names and matcher.may_hold_feature(key)]
    return rows.matched(matcher, others) if others else rows


def serialize_fields(rows: RawRows, fields: Sequence[Field], schema: Schema) -> list[bytes]:
    """Examples that hold only `fields`, of rows whose names have been matched."""
    if fields and tables.arrow and len(rows) > _FEW_ROWS:
        return tables.arrow.serialize({f.name: _wire_column(rows, f, schema) for f in fields})
    columns = [(field.name, field.kind, _wire_lists(rows, field, schema)) for field in fields]
    return [
        encode_example([(name, kind, cells[at]) for name, kind, cells in columns if cells[at]])
        for at in range(len(rows))
    ]


def as_dicts(rows: RawRows) -> list[Mapping[str, Any]]:
    if isinstance(rows, Dicts):
        return rows.rows
    columns = {name: _as_list(rows.column(name)) for name in rows.names}
    return [{name: cells[at] for name, cells in columns.items()} for at in range(len(rows))]


matcher_of = functools.lru_cache(maxsize=16)(NameMatcher)


def is_example(row: Any) -> bool:
    return type(row).__name__ == "Example" and hasattr(row, "SerializeToString")


def _as_list(column: Any) -> list[Any]:
    return column if isinstance(column, list) else column.tolist()


def _wire_lists(rows: RawRows, field: Field, schema: Schema) -> list[Sequence[Any]]:
    column = rows.column(field.name, field)
    convert = wire_lists if isinstance(column, list) else tables.arrow.wire_lists
    try:
        return convert(column, field, schema)
    except CellError as error:
        raise _located(error, rows, field) from None


def _wire_column(rows: RawRows, field: Field, schema: Schema) -> Any:
    try:
        return tables.arrow.wire_column(
            rows.column(field.name, field, in_arrow=True), field, schema
        )
    except CellError as error:
        located = _located(error, rows, field)
    _wire_lists(rows, field, schema)  # whose error quotes the value as the caller gave it
    raise located


def _located(error: CellError, rows: RawRows, field: Field) -> WideDeepError:
    where = f"{rows.wording.row.format(error.row)}, feature {field.name!r}"
    advice = f" {NOT_WHOLE_ADVICE}" if error.fault is Fault.NOT_WHOLE and not field.date else ""
    return WideDeepError(f"{where}: {error}.{advice}")


def require_feature(rows: RawRows, schema: Schema, shared: Collection[str] = ()) -> None:
    """A row of unknown names would be scored as if every value were missing.

    `shared` are the names that a context gives every row.
    """
    features = frozenset(field.name for field in schema.features)
    for index, names in enumerate(rows.keys if features.isdisjoint(shared) else ()):
        if features.isdisjoint(names):
            given = [str(name) for name in (*names, *shared)]
            raise WideDeepError(
                f"{rows.where(index)} has none of the model's features; it has {given!r:.200}. "
                + suggest(given[0] if given else "", sorted(features))
            )


def refuse_near_misses(
    keys: Sequence[Collection[str]],
    schema: Schema,
    where: Callable[[int], str],
    shared: Collection[str] = (),
) -> None:
    """Refuses an unknown key that is nearly the name of a feature which its row does not give."""
    given = frozenset(shared).union(*keys)
    features = frozenset(field.name for field in schema.features)
    if not (unknown := given - features):
        return
    known = frozenset(field.name for field in schema.training_fields)
    for key, feature in _near_misses(unknown, features, known):
        for index, names in enumerate(() if feature in shared else keys):
            if feature not in names and (key in names or key in shared):
                raise WideDeepError(
                    f"{where(index) if key in names else 'The context'} has the unknown key "
                    f"{key!r}, and lacks the feature {feature!r}. Correct the key. If it means "
                    "something else, make the client with allow_similar_keys=True."
                )


@functools.lru_cache(maxsize=256)
def _near_misses(
    keys: frozenset[str], features: frozenset[str], known: frozenset[str]
) -> list[tuple[str, str]]:
    unread = sorted((key for key in keys if not matcher_of(known).may_hold_feature(key)), key=str)
    return [(k, name) for k in unread for name in sorted(features) if is_near_miss(str(k), name)]


def warn_of_absent_columns(rows: RawRows, schema: Schema, shared: Collection[str] = ()) -> None:
    """The model may be newer than its caller, so an absent feature is no error."""
    if isinstance(rows, Frame):
        features = {field.name for field in schema.features}
        for name in features.difference(shared, schema.item_features, *rows.keys):
            _warn_once(name)


@functools.lru_cache(maxsize=4096)
def _warn_once(feature: str) -> None:
    logger.warning("The table has no column %r, so that feature counts as missing.", feature)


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
