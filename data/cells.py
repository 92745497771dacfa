"""Turns columns into their kind on the wire: int64, float32 or binary, or lists of those.

Common cases run in Arrow. Whatever Arrow cannot do, or would do differently, goes through
`core.cells.wire_value`, once for each distinct value.

A column of a field with `fractions` is float64 if it needs to be, and is split as it is encoded.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from widedeep.core import MISSING_VALUE, CellRules, Fault, Field, Kind
from widedeep.core.cells import (
    EXACT_FLOAT_LIMIT,
    missing_numbers,
    missing_quantities,
    rules_of,
    split_list,
)
from widedeep.core.columns import CellError, check_sizes, wire_items, wire_values
from widedeep.core.dates import (
    EPOCH_FORMAT,
    digit_count,
    integer_seconds,
    read_digits,
    reads_integers,
)
from widedeep.data import arrays

WIRE_TYPE: dict[Kind, Any] = {"int64": pa.int64(), "float": pa.float32(), "bytes": pa.binary()}
KIND_OF_TYPE = {wire_type: kind for kind, wire_type in WIRE_TYPE.items()}
KIND_OF_TYPE[pa.float64()] = "int64"  # with fractions
_TEXT_TYPES = {pa.string(), pa.large_string(), pa.binary(), pa.large_binary()}
# Few of Arrow's functions take these.
_VIEW_TYPES = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}
_TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_PLAIN_LIST = r"^\[[-+.\w]+(, ?[-+.\w]+)*\]$"


def is_text(arrow_type: pa.DataType) -> bool:
    return arrow_type in _TEXT_TYPES or pa.types.is_fixed_size_binary(arrow_type)


def decoded(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """One array, free of dictionaries, views and extension types."""
    column = arrays.single_chunk(column)
    if isinstance(column, pa.ExtensionArray):
        column = column.storage
    if pa.types.is_dictionary(column.type):
        return decoded(column.dictionary).take(column.indices)
    if column.type in _VIEW_TYPES:
        return column.cast(_VIEW_TYPES[column.type])
    if arrays.is_list(column.type):
        if not _is_encoded(column.type.value_type):
            return column
    elif not isinstance(column.type, pa.ListViewType | pa.LargeListViewType):
        return column
    items = decoded(column.flatten())
    return arrays.lists_of(items, arrays.list_sizes(column), ~arrays.present(column))


def _is_encoded(arrow_type: pa.DataType) -> bool:
    if arrays.is_list(arrow_type):
        return _is_encoded(arrow_type.value_type)
    return arrow_type in _VIEW_TYPES or pa.types.is_dictionary(arrow_type)


def clean(column: pa.Array, rules: CellRules) -> pa.Array:
    """Text or bytes, trimmed and with null for missing, as strings that need not be UTF-8."""
    text = column.cast(pa.binary()).view(pa.string())
    data, offsets = arrays.buffers_of(text)
    if not len(data):
        return pa.nulls(len(text), pa.string())
    # Most cells need nothing, and their first and last bytes and their size show it.
    first = data.take(offsets[:-1], mode="clip")
    if rules.trim and min(first.min(), data.take(offsets[1:] - 1, mode="clip").min()) <= ord(" "):
        text = pc.ascii_trim_whitespace(text)
        offsets = arrays.buffers_of(text)[1]
    markers, longest = _markers(tuple(rules.missing))
    short = np.diff(offsets) <= longest
    if not (short & arrays.present(text) if text.null_count else short).any():
        return text
    missing = pc.is_in(text, markers)
    return pc.if_else(missing, None, text) if missing.true_count else text


@lru_cache
def _markers(missing: tuple[str, ...]) -> tuple[pa.Array, int]:
    """All text that means missing, and the size of the longest."""
    return pa.array(["", *missing]), max((len(marker.encode()) for marker in missing), default=0)


def to_wire(column: pa.Array, field: Field, rules: CellRules) -> pa.Array:
    """Converts a column by the cell rules. Null means missing. Raises `CellError`."""
    column, rules = decoded(column), rules_of(field.not_missing, rules)
    if arrays.is_list(column.type):
        items, sizes = decoded(column.flatten()), arrays.list_sizes(column)
    elif not field.list:
        return _scalars(column, field, rules)
    elif is_text(column.type):
        lists = split_lists(clean(column, rules), field.separator, field.unwraps)
        items, sizes = lists.flatten(), arrays.list_sizes(lists)
    else:
        values = _scalars(column, field, rules)
        return assemble(values.drop_null(), arrays.present(values).astype(int), field, column)
    return assemble(by_row(lambda: _scalars(items, field, rules), sizes), sizes, field, column)


def category_text(column: pa.Array, field: Field) -> pa.Array:
    """A declared categorical's fractions and dates as text, as only text makes them categories."""
    needs_text = pa.types.is_floating(column.type) or pa.types.is_temporal(column.type)
    return column.cast(pa.string()) if needs_text and field.kind == "bytes" else column


def split_lists(text: pa.Array, separator: str | None, unwrap: bool = True) -> pa.Array:
    """Does `split_list` to a cleaned column. The items are binary."""
    cells = text.view(pa.binary())
    if separator:
        if not any(pc.starts_with(cells, start).true_count for start in ("[", "array([")):
            return pc.split_pattern(cells, separator)
    elif not (
        pc.match_substring_regex(cells, _PLAIN_LIST).false_count
        or pc.match_substring_regex(cells, r"\.\.\.|np\.").true_count
    ):
        lists = pc.split_pattern_regex(pc.binary_slice(cells, 1, -1), ", ?")
        return lists.cast(pa.list_(pa.binary()))
    encoded, lists = cells.dictionary_encode(), []
    for index, cell in enumerate(encoded.dictionary.to_pylist()):
        try:
            items = split_list(cell.decode(errors="surrogateescape"), separator, unwrap)
            lists.append([item.encode(errors="surrogateescape") for item in items])
        except ValueError as error:
            row, fault = pc.index(encoded.indices, index).as_py(), getattr(error, "fault", None)
            raise CellError(row, cell, str(error), fault) from None
    return pa.array(lists, pa.list_(pa.binary())).take(encoded.indices)


def from_values(values: Sequence[Any], field: Field, rules: CellRules) -> pa.Array:
    """Converts Python values, of mixed types if need be, as `to_wire` converts a column."""
    items, sizes = wire_items(values, field, rules)
    column = _array_of(items, field)
    if sizes is None:
        return interpreted(column, field, rules)
    return assemble(by_row(lambda: interpreted(column, field, rules), sizes), sizes, field, values)


def by_row(convert_items: Callable[[], pa.Array], sizes: np.ndarray) -> pa.Array:
    """Converts the items of lists of `sizes`. An error then counts rows, not items."""
    try:
        return convert_items()
    except CellError as error:
        raise error.in_lists(sizes) from None


def assemble(items: pa.Array, sizes: np.ndarray, field: Field, cells: Sequence[Any]) -> pa.Array:
    """Groups converted items into `field`'s cells."""
    check_sizes(sizes, field, cells)
    if not field.list:
        return items.take(pa.array(np.cumsum(sizes) - 1, mask=sizes == 0))
    if field.keep_gaps:
        items = items.fill_null(pa.scalar(MISSING_VALUE[field.kind]).cast(items.type, safe=False))
    elif items.null_count:
        sizes = np.diff(arrays.offsets_of(arrays.present(items))[arrays.offsets_of(sizes)])
        items = items.drop_null()
    return arrays.lists_of(items, sizes, missing=sizes == 0)


def _each(values: Sequence[Any], field: Field, rules: CellRules) -> pa.Array:
    return _array_of(wire_values(values, field, rules), field)


def _array_of(items: list[Any], field: Field) -> pa.Array:
    if field.fractions and float in map(type, items):
        return pa.array([None if item is None else float(item) for item in items], pa.float64())
    return pa.array(items, WIRE_TYPE[field.kind])


def interpreted(values: pa.Array, field: Field, rules: CellRules) -> pa.Array:
    """Reads wire numbers as the graph would: -999 may be missing, and 20240131 a date."""
    is_exact, rules = values.type == pa.float64(), rules_of(field.not_missing, rules)
    if markers := missing_quantities(rules) if is_exact else missing_numbers(rules, field.kind):
        values = pc.if_else(pc.is_in(values, pa.array(markers, values.type)), None, values)
    if not (field.date and rules.interpret_numbers):
        return values
    numbers, date_format = values.fill_null(0).to_numpy(), field.date_format or ""
    if reads_integers(date_format) and (digits := digit_count(date_format)) != 10:
        # Such as 20240231, which would pass for a second in 1970.
        wrong = (numbers >= 10 ** (digits - 1)) & (numbers < 10**digits) & (numbers % 60 != 0)
        if (wrong := wrong & ~read_digits(numbers, date_format, np.where)[0]).any():
            row, reason = int(wrong.argmax()), f"is not a date like {date_format}"
            raise CellError(row, int(numbers[row]), reason, Fault.NOT_DATE)
    return pa.array(integer_seconds(numbers, date_format, np.where), mask=~arrays.present(values))


def _scalars(column: pa.Array, field: Field, rules: CellRules) -> pa.Array:
    return interpreted(_converted(column, field, rules), field, rules)


def _converted(column: pa.Array, field: Field, rules: CellRules) -> pa.Array:
    if is_text(column.type):
        column = clean(column, rules)
    elif pa.types.is_floating(column.type):
        column = column.cast(pa.float64())
        column = pc.if_else(pc.is_nan(column), None, column)
    if column.null_count == len(column):
        return pa.nulls(len(column), WIRE_TYPE[field.kind])
    as_floats = [field.model_copy(update={"kind": "float"})] if field.fractions else []
    for wanted in (field, *as_floats):
        with suppress(pa.ArrowInvalid):
            if (converted := _in_arrow(column, wanted, rules)) is None:
                break
            if wanted is field or (pc.max(pc.abs(converted)).as_py() or 0) < EXACT_FLOAT_LIMIT:
                return converted
    if pa.types.is_nested(column.type):
        return _each(column.to_pylist(), field, rules)
    encoded = (column.view(pa.binary()) if is_text(column.type) else column).dictionary_encode()
    try:
        return _each(encoded.dictionary.to_pylist(), field, rules).take(encoded.indices)
    except CellError as error:
        raise error.at(pc.index(encoded.indices, error.row).as_py()) from None


def _in_arrow(column: pa.Array, field: Field, rules: CellRules) -> pa.Array | None:
    """The converted column; None or ArrowInvalid if it must be converted value by value."""
    source, target = column.type, WIRE_TYPE[field.kind]
    if field.date and (is_text(source) or pa.types.is_temporal(source)):
        return _seconds(column, field)
    if is_text(source):
        return column.view(target) if field.kind == "bytes" else _numbers(column, field, rules)
    if pa.types.is_floating(source) and field.kind != "float":
        if pc.max(pc.abs(column)).as_py() > EXACT_FLOAT_LIMIT:
            return None
        column = (pc.floor(column) if field.date_format == EPOCH_FORMAT else column).cast("int64")
    elif not (pa.types.is_primitive(source) and not pa.types.is_temporal(source)):
        return None
    if field.kind == "bytes":
        return column.cast(pa.string()).view(target)
    if field.kind == "float":
        exact = column.cast(pa.float64(), safe=False)
        return exact if field.fractions else exact.cast(target, safe=False)
    return column.cast(target)


def _numbers(text: pa.Array, field: Field, rules: CellRules) -> pa.Array | None:
    data = arrays.buffers_of(text)[0]
    if (data | 0x20 == ord("x")).any() or (data == ord("(")).any():  # Arrow takes 0x1f, nan(1)
        return None
    has_point = (data == ord(".")).any()
    if rules.decimal == ",":
        if has_point:
            return None
        text, has_point = pc.replace_substring(text, ",", "."), True
    if field.kind == "float":
        return _converted(text.cast(pa.float64()), field, rules)
    if has_point:  # pandas writes 3.0 for the integers of a column that has a blank
        text = pc.replace_substring_regex(text, r"\.0*$", "")
    return text.cast(pa.int64())


def _seconds(column: pa.Array, field: Field) -> pa.Array | None:
    if is_text(column.type) and field.date_format == EPOCH_FORMAT:
        counts = not pc.match_substring_regex(column, r"^\d{1,18}(\.\d*)?$").false_count
        return pc.replace_substring_regex(column, r"\..*", "").cast(pa.int64()) if counts else None
    if is_text(column.type):
        usual = r"^[1-9]\d{3}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d:\d\d)?)?$"
        if field.date_format or pc.match_substring_regex(column, usual).false_count:
            return None
        zoned = pc.match_substring_regex(column, r"(Z|[+-]\d\d:\d\d)$").true_count
        column = column.cast(pa.timestamp("us", "UTC" if zoned else None))
    elif pa.types.is_date(column.type):
        column = column.cast(pa.timestamp("ms"))
    elif not pa.types.is_timestamp(column.type):
        return None
    ticks = column.cast(pa.int64()).fill_null(0).to_numpy()
    return pa.array(ticks // _TICKS_PER_SECOND[column.type.unit], mask=~arrays.present(column))
