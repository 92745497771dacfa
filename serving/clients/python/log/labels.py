"""The labels, weight and group in a caller's rows: copied in the call, and encoded later."""

import copy
import functools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from widedeep.core import Field, Schema, WideDeepError
from widedeep.core.columns import wire_lists
from widedeep.core.example import encode_example
from widedeep.core.names import NameMatcher, as_object
from widedeep.core.schema import LOG_PREFIX
from widedeep.serving.clients.python.inputs.tables import Dicts
from widedeep.serving.clients.python.rows import RawRows, Rows, matcher_of, settle_form

# The cell of a row that lacks the key. Unlike a null, it leaves the context's value in force.
_ABSENT = object()
_IMMUTABLE = frozenset({str, int, float, bool, bytes, type(None), object})

# Cells by the caller's own spelling of their key.
_Columns = dict[Any, list[Any]]


class LabelCopier:
    """Copies what `Client.encode` keeps besides the features, but for the keys that a log adds."""

    def __init__(self, schema: Schema) -> None:
        self.schema, self._read = schema, schema.training_fields
        sent = {feature.name for feature in schema.features}
        self.model_reads_log_key = any(name.startswith(LOG_PREFIX) for name in sent)
        self.fields = {
            each.name: each
            for each in self._read
            if each.name not in sent and not each.name.startswith(LOG_PREFIX)
        }
        self.matcher = matcher_of(frozenset(self.fields))

    def copy(self, rows: Rows, context: Rows | None, size: int) -> "LabelCells | None":
        """None if the rows hold none. Serialized Examples were sent with theirs."""
        cells = LabelCells(self, size)
        try:
            cells.of_rows = self._columns(rows, size)
            cells.of_context = self._columns(context, 1)
        except Exception as error:
            cells.fault = str(error).removesuffix(".")
        return cells if cells.of_rows or cells.of_context or cells.fault else None

    def _columns(self, rows: Rows | None, size: int) -> _Columns:
        if rows is None or isinstance(rows, list) or not self._keys_in(rows):
            return {}
        rows = settle_form(rows, self.schema, self._read)
        if isinstance(rows, list) or len(rows) != size:
            raise WideDeepError("a dict of arrays does not give one for each row")
        columns = {key: self._cells(rows, key) for key in self._keys_in(rows)}
        for key, cells in columns.items():
            if not _IMMUTABLE.issuperset(map(type, cells)):
                columns[key] = [self._copied(cell, key) for cell in cells]
        return columns

    def _keys_in(self, rows: RawRows) -> list[Any]:
        return _keys_holding(self.matcher, frozenset(rows.names))

    def _cells(self, rows: RawRows, key: Any) -> list[Any]:
        if isinstance(rows, Dicts):
            return [row.get(key, _ABSENT) for row in rows.rows]
        wanted = next((self.fields[name] for name in self.matcher.cells({key: key})), None)
        column = rows.column(key, wanted)
        # An Arrow array may share its memory with a NumPy array of the caller's.
        return column if isinstance(column, list) else column.to_pylist()

    def _copied(self, cell: Any, path: str) -> Any:
        """Of a nested row, only the keys that may hold a label."""
        if type(cell) in _IMMUTABLE:
            return cell
        if (inner := as_object(cell)) is None:
            return copy.copy(cell)
        keys = _keys_holding(self.matcher, frozenset(inner), f"{path}.")
        return {key: self._copied(inner[key], f"{path}.{key}") for key in keys}


@dataclass
class LabelCells:
    """One call's copies. `size` is its number of rows."""

    copier: LabelCopier
    size: int
    of_rows: _Columns = field(default_factory=dict)
    of_context: _Columns = field(default_factory=dict)
    # Why a value was left out, if one was.
    fault: str | None = None

    def memory(self) -> int:
        """About the bytes that the cells take, judged by each column's first."""
        firsts = (cells[0] for cells in self.of_rows.values())
        sizes = (len(cell) if isinstance(cell, str | bytes) else 0 for cell in firsts)
        return self.size * sum(64 + size for size in sizes)

    def encode(self) -> list[list[bytes]]:
        """For each label, an Example for each row. It is empty if the value is missing or bad."""
        own, shared, columns = self._matched(self.of_rows), self._matched(self.of_context), []
        for name in sorted(own.keys() | shared.keys()):
            wanted, (default,) = self.copier.fields[name], shared.get(name, [_ABSENT])
            default = None if default is _ABSENT else default
            cells = [default if c is _ABSENT else c for c in own.get(name, [_ABSENT] * self.size)]
            columns.append(self._examples(cells, wanted))
        return columns

    def _examples(self, cells: list[Any], wanted: Field) -> list[bytes]:
        # True, 1 and 1.0 are one key of a dict, so only cells of one type are encoded once each.
        types = set(map(type, cells)) - {type(None)}
        repeats = len(types) <= 1 and types <= _IMMUTABLE
        distinct = list(set(cells)) if repeats else cells
        examples = [
            encode_example([(wanted.name, wanted.kind, values)]) if values else b""
            for values in self._wire_lists(distinct, wanted)
        ]
        if not repeats:
            return examples
        return list(map(dict(zip(distinct, examples, strict=True)).__getitem__, cells))

    def _matched(self, columns: _Columns) -> _Columns:
        if columns.keys() <= self.copier.fields.keys():
            return columns
        rows = []
        for cells in zip(*columns.values(), strict=True):
            row = {key: c for key, c in zip(columns, cells, strict=True) if c is not _ABSENT}
            try:
                rows.append(self.copier.matcher.cells(row))
            except WideDeepError as error:
                self.fault = f"a row {error}"
                rows.append(row)
        return {name: [row.get(name, _ABSENT) for row in rows] for name in self.copier.fields}

    def _wire_lists(self, cells: list[Any], wanted: Field) -> list[Sequence[Any]]:
        try:
            return wire_lists(cells, wanted, self.copier.schema)
        except Exception as error:
            self.fault = f"in {wanted.name!r}, {error}"
        if len(cells) == 1:
            return [()]
        return [self._wire_lists([cell], wanted)[0] for cell in cells]


@functools.lru_cache(maxsize=256)
def _keys_holding(matcher: NameMatcher, keys: frozenset[Any], parent: str = "") -> list[Any]:
    return [key for key in keys if matcher.may_hold_feature(f"{parent}{key}")]
