"""Turns records into a DataFrame's columns, and back. Nothing is trimmed or guessed."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql.types import StructType

from widedeep.config import DataConfig
from widedeep.core import MISSING_INT64, MISSING_VALUE, Field, WideDeepError
from widedeep.data import arrays
from widedeep.data.cells import WIRE_TYPE, CellError, assemble, by_row, to_wire
from widedeep.data.decoding import Examples
from widedeep.data.encoding import delimited, encode_examples, encode_features
from widedeep.data.spark.narrowing import Narrowing
from widedeep.data.spark.types import ColumnType, column_types
from widedeep.data.vectors import as_vectors, with_vectors_as_lists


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


class Serializer:
    def __init__(self, schema: StructType, record_type: str) -> None:
        self._record_type = record_type
        self._columns = column_types(schema, record_type)
        self.narrowed: dict[str, Narrowing] = defaultdict(Narrowing)
        for column in self._columns:
            if column.depth == 2 and record_type != "SequenceExample":
                raise WideDeepError(
                    f"Column {column.name!r} is an array of arrays, which an Example cannot hold. "
                    'Flatten it, or add .option("recordType", "SequenceExample").'
                )

    @property
    def fields(self) -> list[Field]:
        """The columns for the manifest, which cannot describe SequenceExamples."""
        if self._record_type == "ByteArray" or any(column.depth == 2 for column in self._columns):
            return []
        return [column.field for column in self._columns]

    def records(self, batch: pa.RecordBatch) -> Iterator[pa.Array]:
        if self._record_type == "ByteArray":
            if batch[0].null_count:
                name = self._columns[0].name
                raise WideDeepError(f"Column {name!r} holds a null. Filter it out.")
            yield batch[0]
            return
        batch = batch.rename_columns([column.name for column in self._columns])
        for part in with_vectors_as_lists(batch):
            context = {c.name: self._wire(part[c.name], c) for c in self._columns if c.depth < 2}
            sequences = {c.name: self._wire(part[c.name], c) for c in self._columns if c.depth == 2}
            # A SequenceExample is an Example with a second field.
            fields = [encode_examples(context)] if context else []
            fields += [_feature_lists(sequences)] if sequences else []
            yield arrays.joined(fields) if sequences else fields[0]

    def _wire(self, values: pa.Array, column: ColumnType) -> pa.Array:
        if arrays.is_list(values.type):
            items = self._wire(values.flatten(), column)
            if not arrays.is_list(items.type):
                items = items.fill_null(MISSING_VALUE[column.kind])
            return arrays.lists_of(items, arrays.list_sizes(values), ~arrays.present(values))
        if pa.types.is_temporal(values.type):
            return to_wire(values, Field(name=column.name, kind="int64", date=True), DataConfig())
        if column.kind != "float":
            return values.cast(WIRE_TYPE[column.kind])
        exact = values.cast(pa.float64())
        narrow = exact.cast(pa.float32())
        self.narrowed[column.name].add(exact.drop_null().to_numpy(), narrow.drop_null().to_numpy())
        return narrow


def _feature_lists(columns: Mapping[str, pa.Array]) -> pa.Array:
    entries = []
    for name, lists in columns.items():
        data, offsets = arrays.buffers_of(delimited(1, encode_features(lists.flatten())))
        steps = arrays.binary_of(data, offsets[arrays.offsets_of(arrays.list_sizes(lists))])
        key = delimited(1, pa.array([name.encode()]))[0]
        entry = delimited(1, arrays.joined([key, delimited(2, steps)]))
        entries.append(pc.if_else(lists.is_valid(), entry, b""))
    return delimited(2, arrays.joined(entries))
