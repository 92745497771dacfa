"""Turns a key of decoded records into a DataFrame's column. Faults are raised as `CellError`."""

import pyarrow as pa
import pyarrow.compute as pc

from widedeep.core import MISSING_INT64
from widedeep.data import arrays
from widedeep.data.cells import CellError, assemble, by_row
from widedeep.data.decoding import Examples
from widedeep.data.spark.types import ColumnType
from widedeep.data.vectors import as_vectors


def spark_column(examples: Examples, column: ColumnType) -> pa.Array:
    is_sequence = column.depth == 2 and column.name in examples.sequence_names
    lists, kind, row = (examples.steps if is_sequence else examples.column)(column.name)
    if kind and column.depth == 2 and not is_sequence:
        raise CellError(row, lists[row].as_py(), "is no feature list, so not an array of arrays")
    if kind and kind != column.kind and (kind, column.kind) != ("int64", "float"):
        raise CellError(row, kind, f"is its type here, but the schema asks for {column.kind}")
    if not kind and not is_sequence:
        return _cast(pa.nulls(len(lists)), column.arrow)
    if not column.depth:
        lists = assemble(lists.flatten(), arrays.list_sizes(lists), column.field, lists)
    return _cast(lists, column.arrow)


def _cast(values: pa.Array, target: pa.Field) -> pa.Array:
    if values.null_count and not target.nullable:
        row = int(arrays.present(values).argmin())
        raise CellError(row, None, "is not allowed by the schema. Make the column nullable")
    if values.null_count == len(values):
        return pa.nulls(len(values), target.type)
    if pa.types.is_struct(target.type):
        return as_vectors(_cast(values, target.type.field("values")), target.type)
    if arrays.is_list(target.type):
        return _cast_lists(values, target.type)
    try:
        return _cast_scalars(values, target.type)
    except pa.ArrowInvalid:
        row = next(row for row in range(len(values)) if not _fits(values[row : row + 1], target))
        reason = f"does not fit {target.type}. Give the column a wider type"
        raise CellError(row, values[row].as_py(), reason) from None


def _cast_lists(lists: pa.Array, target: pa.ListType) -> pa.Array:
    items, sizes = lists.flatten(), arrays.list_sizes(lists)
    if items.type == pa.int64():
        items = pc.if_else(pc.equal(items, MISSING_INT64), None, items)
    items = by_row(lambda: _cast(items, target.value_field), sizes)
    offsets = pa.array(arrays.offsets_of(sizes), pa.int32())
    return pa.ListArray.from_arrays(offsets, items, target, mask=lists.is_null())


def _cast_scalars(values: pa.Array, target: pa.DataType) -> pa.Array:
    if target == pa.string():
        return values.view(target)  # Spark's strings may hold any bytes
    if target == pa.bool_():
        values = values.cast(pa.string())  # which takes only 0 and 1
    elif pa.types.is_temporal(target):
        values = values.cast(pa.timestamp("s")).cast(pa.timestamp("us"))
    elif pa.types.is_decimal(target) and values.type == pa.int64():
        values = values.cast(pa.decimal128(19))
    return values.cast(target, safe=not pa.types.is_floating(target))


def _fits(values: pa.Array, target: pa.Field) -> bool:
    try:
        _cast_scalars(values, target.type)
    except pa.ArrowInvalid:
        return False
    return True
