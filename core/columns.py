"""The cell rules for a column of Python values, which may be lists and of mixed types."""

import reprlib
from collections.abc import Mapping, Sequence
from itertools import accumulate, chain, pairwise
from typing import Any

import numpy as np

from widedeep.core.cells import (
    BadValue,
    CellRules,
    Fault,
    clean_text,
    rules_of,
    split_list,
    to_builtin,
    wire_value,
)
from widedeep.core.errors import WideDeepError
from widedeep.core.schema import MISSING_VALUE, Field, Schema

# The keys of a Spark ML vector.
VECTOR_PARTS = ("type", "size", "indices", "values")
SPARSE, DENSE = 0, 1
_NONE = type(None)
_REPR = reprlib.Repr()
_REPR.maxstring = _REPR.maxother = 80


def quoted(value: Any) -> str:
    """A user's value, short enough for a message."""
    return _REPR.repr(value.decode(errors="replace") if isinstance(value, bytes) else value)


class CellError(WideDeepError):
    """A value that its field cannot take. `row` counts from 0; `reason` follows the value."""

    def __init__(self, row: int, value: Any, reason: str, fault: Fault | None = None) -> None:
        super().__init__(row, value, reason, fault)
        self.row, self.value, self.reason, self.fault = int(row), value, reason, fault

    def at(self, row: int) -> "CellError":
        return CellError(row, self.value, self.reason, self.fault)

    def in_lists(self, sizes: Any) -> "CellError":
        """The error of an item of lists of `sizes`, as that of the item's row."""
        return self.at(int(np.searchsorted(np.cumsum(sizes), self.row, side="right")))

    def __str__(self) -> str:
        return f"{quoted(self.value)} {self.reason}"


def wire_lists(values: Sequence[Any], field: Field, schema: Schema) -> list[Sequence[Any]]:
    """What an Example holds of each cell. Nothing means missing. Raises `CellError`."""
    items, sizes = wire_items(values, field, schema)
    if sizes is None:
        return [() if item is None else (item,) for item in items]
    check_sizes(sizes, field, values)
    if field.keep_gaps and field.list:
        items = [MISSING_VALUE[field.kind] if item is None else item for item in items]
    bounds = pairwise(accumulate(sizes.tolist(), initial=0))
    return [[item for item in items[start:end] if item is not None] for start, end in bounds]


def wire_items(
    values: Sequence[Any], field: Field, rules: CellRules
) -> tuple[list[Any], np.ndarray | None]:
    """All cells' items in `field`'s kind, and how many each cell has, or None if none is a list."""
    cells = values
    if not (types := set(map(type, cells))) <= {str, int, float, list, _NONE}:
        cells = [_vector_as_list(to_builtin(value)) for value in values]
        types = set(map(type, cells))
    if not field.list and not any(issubclass(each, list | tuple) for each in types):
        return wire_values(cells, field, rules), None
    lists = [_items(cell, field, rules, row) for row, cell in enumerate(cells)]
    sizes = np.array(list(map(len, lists)), np.int64)
    try:
        return wire_values(list(chain.from_iterable(lists)), field, rules), sizes
    except CellError as error:
        raise error.in_lists(sizes) from None


def wire_values(values: Sequence[Any], field: Field, rules: CellRules) -> list[Any]:
    """`wire_value` of each scalar."""
    types = set(map(type, values)) - {_NONE}
    if types == {float} and field.kind == "float" and not field.date_format:
        return [value if value == value else None for value in values]
    if types == {int} and field.kind == "int64":
        largest = max(map(abs, filter(None, values)), default=0)
        if largest < 2**63:
            return list(values)
    # True, 1 and 1.0 are one key of a dict, so only text and integers are converted once each.
    repeats = types <= {str, int}
    distinct, converted = dict.fromkeys(values) if repeats else values, list[Any]()
    for value in distinct:
        try:
            converted.append(wire_value(value, field, rules))
        except ValueError as error:
            row = values.index(value) if repeats else len(converted)
            fault = error.fault if isinstance(error, BadValue) else None
            raise CellError(row, value, str(error), fault) from None
    if not repeats:
        return converted
    return list(map(dict(zip(distinct, converted, strict=True)).__getitem__, values))


def check_sizes(sizes: np.ndarray, field: Field, cells: Any) -> None:
    """Refuses a cell that has neither the number of items that `field` takes, nor none."""
    length = field.length if field.list else 1
    if length and (wrong := (sizes != 0) & (sizes != length)).any():
        row = int(wrong.argmax())
        cell = cells[row].as_py() if hasattr(cells[row], "as_py") else to_builtin(cells[row])
        raise CellError(row, cell, f"has {sizes[row]} values, but the feature takes {length}")


def _items(cell: Any, field: Field, rules: CellRules, row: int) -> Sequence[Any]:
    if isinstance(cell, list | tuple):
        return cell
    if isinstance(cell := to_builtin(cell), bytes):
        cell = cell.decode(errors="surrogateescape")
    if (
        isinstance(cell, str)
        and (cell := clean_text(cell, rules_of(field.not_missing, rules)))
        and field.list
    ):
        try:
            return split_list(cell, field.separator, field.unwraps)
        except BadValue as error:
            raise CellError(row, cell, str(error), error.fault) from None
    return [] if cell is None else [cell]


def _vector_as_list(cell: Any) -> Any:
    """A Spark ML vector that is given as a dict, as its numbers. Any other cell as it is."""
    if not (isinstance(cell, Mapping) and {"type", "values"} <= cell.keys() <= {*VECTOR_PARTS}):
        return cell
    kind, size, indices, values = (to_builtin(cell.get(part)) for part in VECTOR_PARTS)
    if kind != SPARSE:
        return values if kind == DENSE else cell
    stored = dict(zip(indices, values, strict=True))
    return [stored.get(index, 0.0) for index in range(int(size))]
