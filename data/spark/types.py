"""Which Spark types a Feature can hold, and as which kind."""

from collections import Counter
from typing import NamedTuple

import pyarrow as pa
from pyspark.sql import types

from widedeep.core import Field, Kind, WideDeepError

_SCALARS: dict[type, tuple[Kind, pa.DataType]] = {
    types.BooleanType: ("int64", pa.bool_()),
    types.ByteType: ("int64", pa.int8()),
    types.ShortType: ("int64", pa.int16()),
    types.IntegerType: ("int64", pa.int32()),
    types.LongType: ("int64", pa.int64()),
    types.DateType: ("int64", pa.date32()),
    types.TimestampType: ("int64", pa.timestamp("us", "UTC")),
    types.TimestampNTZType: ("int64", pa.timestamp("us")),
    types.FloatType: ("float", pa.float32()),
    types.DoubleType: ("float", pa.float64()),
    types.StringType: ("bytes", pa.string()),
    types.BinaryType: ("bytes", pa.binary()),
}


class ColumnType(NamedTuple):
    """A DataFrame's column as a key of a record."""

    name: str
    kind: Kind
    # 0 for a scalar, 1 for a list, 2 for a SequenceExample's feature list.
    depth: int
    # As Spark exchanges it with Python. An ML vector is a struct.
    arrow: pa.Field

    @property
    def field(self) -> Field:
        date = pa.types.is_temporal(self.arrow.type)
        return Field(name=self.name, kind=self.kind, list=self.depth > 0, date=date)


def column_types(schema: types.StructType, record_type: str) -> list[ColumnType]:
    """Refuses what records of `record_type` cannot hold."""
    if not schema.fields:
        raise WideDeepError("The DataFrame has no columns.")
    if record_type == "ByteArray" and [field.dataType for field in schema] != [types.BinaryType()]:
        got = schema.simpleString()
        raise WideDeepError(f"recordType ByteArray takes one binary column, got {got}.")
    for name, count in Counter(schema.names).items():
        if count > 1:
            raise WideDeepError(f"The DataFrame has {count} columns named {name!r}. Rename them.")
    return [_column_type(field) for field in schema]


def is_vector(data_type: types.DataType) -> bool:
    """True for the vectors of both pyspark.ml and pyspark.mllib."""
    return isinstance(data_type, types.UserDefinedType) and data_type.simpleString() == "vector"


def _column_type(field: types.StructField) -> ColumnType:
    item, depth = field.dataType, 0
    while isinstance(item, types.ArrayType) and depth < 2:
        item, depth = item.elementType, depth + 1
    if is_vector(field.dataType):
        return ColumnType(field.name, "float", 1, _arrow_field(field))
    if isinstance(item, types.DecimalType):
        return ColumnType(field.name, "float", depth, _arrow_field(field))
    if type(item) in _SCALARS:
        return ColumnType(field.name, _SCALARS[type(item)][0], depth, _arrow_field(field))
    raise WideDeepError(
        f"Column {field.name!r} has the type {field.dataType.simpleString()}, which TFRecords "
        "cannot hold. Drop it, or turn it into numbers, strings or arrays of those."
    )


def _arrow_field(field: types.StructField) -> pa.Field:
    return pa.field(field.name, _arrow_type(field.dataType), field.nullable)


def _arrow_type(data_type: types.DataType) -> pa.DataType:
    match data_type:
        case types.ArrayType(elementType=item, containsNull=nullable):
            return pa.list_(pa.field("element", _arrow_type(item), nullable))
        case types.DecimalType(precision=precision, scale=scale):
            return pa.decimal128(precision, scale)
        case types.UserDefinedType():
            return _arrow_type(data_type.sqlType())
        case types.StructType(fields=fields):
            return pa.struct(map(_arrow_field, fields))
    return _SCALARS[type(data_type)][1]
