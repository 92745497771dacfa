"""Python values as Arrow columns, with no id passing through a float on the way."""

from collections.abc import Mapping, Sequence
from datetime import date
from typing import Any

import numpy as np
import pyarrow as pa

from widedeep.core import WideDeepError
from widedeep.core.cells import EXACT_FLOAT_LIMIT, to_builtin
from widedeep.core.names import as_object
from widedeep.data import arrays
from widedeep.data.sources.base import MAX_COLUMNS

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


def columns_of(rows: Sequence[Mapping[Any, Any]]) -> dict[str, pa.Array]:
    """A column for each key of any row. The keys of a nested object become `parent.key`."""
    return {name: column_of(values) for name, values in _flat_cells(rows, 0).items()}


def holds_objects(values: Sequence[Any]) -> bool:
    types = set(map(type, values))
    return any(issubclass(each, Mapping) or hasattr(each, "asDict") for each in types)


def _flat_cells(rows: Sequence[Mapping[Any, Any]], depth: int) -> dict[str, list[Any]]:
    keys = dict.fromkeys(key for row in rows for key in row)
    if len(keys) > MAX_COLUMNS:
        raise WideDeepError(f"The rows have over {MAX_COLUMNS:,} keys, which is the limit.")
    columns: dict[str, list[Any]] = {}
    for key in keys:
        values = [row.get(key) for row in rows]
        found = {str(key): values}
        if depth < _MAX_DEPTH and holds_objects(values):
            objects = list(map(as_object, values))
            nested = _flat_cells([each or {} for each in objects], depth + 1)
            found = {f"{key}.{name}": cells for name, cells in nested.items()}
            others = [
                to_builtin(v) if o is None else None for v, o in zip(values, objects, strict=True)
            ]
            found |= {str(key): others} if any(other is not None for other in others) else {}
        for name, cells in found.items():
            # Some rows may spell `user.age` flat, and others nested.
            pairs = zip(columns[name], cells, strict=True) if name in columns else None
            columns[name] = [b if a is None else a for a, b in pairs] if pairs else cells
    return columns


def table_of(rows: Sequence[Mapping[Any, Any]]) -> pa.Table:
    # A table with no columns would have no rows.
    return pa.table(columns_of(rows) or {"": pa.nulls(len(rows))})
