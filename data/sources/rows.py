"""Python values as Arrow columns, with no id passing through a float on the way."""

import json
from collections.abc import Iterator, Mapping, Sequence
from datetime import date
from typing import Any

import numpy as np
import pyarrow as pa

from widedeep.core import WideDeepError
from widedeep.core.cells import EXACT_FLOAT_LIMIT, to_builtin
from widedeep.data import arrays
from widedeep.data.locations import RowLocations
from widedeep.data.sources.base import CHUNK_BYTES, MAX_COLUMNS, Chunk
from widedeep.data.sources.text import open_lines
from widedeep.data.storage import DataFile

_NULL = type(None)
_MAX_DEPTH = 16


def column_of(values: Sequence[Any], depth: int = 0) -> pa.Array:
    """A column of the values' own type, or of their text if they have several."""
    types = set(map(type, values)) - {_NULL}
    if not (len(types) == 1 and types <= {str, int, float, bool, bytes}):
        values = [to_builtin(value) for value in values]
        types = set(map(type, values)) - {_NULL}
    if depth < _MAX_DEPTH and types & {list, tuple}:
        lists = [v if isinstance(v, list | tuple) else [] if v is None else [v] for v in values]
        items = column_of([item for items in lists for item in items], depth + 1)
        missing = np.array([value is None for value in values])
        return arrays.lists_of(items, np.array([len(items) for items in lists]), missing)
    if depth < _MAX_DEPTH and (len(types) <= 1 or types in ({int, float}, {str, bytes})):
        try:
            return pa.array(values)
        except (pa.ArrowException, OverflowError, UnicodeError):
            pass
    return pa.array([_text(value) for value in values], pa.string())


def _text(value: Any) -> str | None:
    if isinstance(value, float) and value.is_integer() and abs(value) <= EXACT_FLOAT_LIMIT:
        return str(int(value))
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, date):
        return value.isoformat()
    text = str(value).lower() if isinstance(value, bool) else str(value)
    return None if value is None else text.encode(errors="backslashreplace").decode()


def columns_of(rows: Sequence[Mapping[Any, Any]], depth: int = 0) -> dict[str, pa.Array]:
    """A column for each key of any row. The keys of a nested object become `parent.key`."""
    keys = dict.fromkeys(key for row in rows for key in row)
    if len(keys) > MAX_COLUMNS:
        raise WideDeepError(f"The rows have over {MAX_COLUMNS:,} keys, which is the limit.")
    columns: dict[str, pa.Array] = {}
    for key in keys:
        values = [row.get(key) for row in rows]
        if depth < _MAX_DEPTH and set(map(type, values)) - {_NULL} == {dict}:
            nested = columns_of([value or {} for value in values], depth + 1)
            columns |= {f"{key}.{name}": column for name, column in nested.items()}
        else:
            columns[str(key)] = column_of(values)
    return columns


def table_of(rows: Sequence[Mapping[Any, Any]]) -> pa.Table:
    # A table with no columns would have no rows.
    return pa.table(columns_of(rows) or {"": pa.nulls(len(rows))})


class JsonLinesReader:
    def __init__(self, file: DataFile, encoding: str) -> None:
        self._file, self._encoding, self.name = file, encoding, file.name

    def header(self) -> None:
        return None

    def chunks(self, names: Sequence[str] | None) -> Iterator[Chunk]:
        with open_lines(self._file, self._encoding) as lines:
            rows, before = 0, 0
            while block := lines.block(CHUNK_BYTES):
                numbered = enumerate(block.split("\n"), before + 1)
                parsed = {n: self._parse(line, n) for n, line in numbered if line.strip()}
                locations = RowLocations(self.name, rows, lines=np.array(list(parsed)))
                yield Chunk(table_of(list(parsed.values())), locations)
                rows, before = rows + len(parsed), lines.count

    def _parse(self, line: str, number: int) -> dict[str, Any]:
        try:
            row = json.loads(line)
            if isinstance(row, dict):
                return row
            fault = "not an object"
        except (ValueError, RecursionError) as error:
            fault = f"not valid JSON ({getattr(error, 'msg', error)})"
        raise WideDeepError(
            f"{self.name}, line {number}: {fault}. JSON Lines has one whole object on each line; "
            "`jq -c '.[]'` makes that of an array."
        )
