"""All that the client does with Arrow, which encodes many rows faster. It is optional."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from widedeep.core import Field, Schema
from widedeep.data.arrays import table_of_stream as table_of_stream
from widedeep.data.cells import category_text, decoded, from_values, to_wire
from widedeep.data.encoding import encode_examples


def cells_of(stored: pa.Array | pa.ChunkedArray, wanted: Field | None = None) -> Any:
    """One array, or a list if the column holds objects."""
    column = decoded(stored)
    if pa.types.is_struct(column.type):
        return column.to_pylist()
    is_categorical = pa.types.is_dictionary(stored.type)
    return category_text(column, wanted) if wanted and is_categorical else column


def from_pandas(series: Any) -> Any:
    return cells_of(pa.table({"": series})[0])


def from_polars(series: Any) -> Any:
    return cells_of(pa.chunked_array(series))


def from_numpy(array: Any) -> Any:
    return pa.array(array)


def wire_column(cells: pa.Array | list[Any], field: Field, schema: Schema) -> pa.Array:
    return (from_values if isinstance(cells, list) else to_wire)(cells, field, schema)


def wire_lists(cells: pa.Array, field: Field, schema: Schema) -> list[Sequence[Any]]:
    """As `core.columns.wire_lists`."""
    converted = to_wire(cells, field, schema).to_pylist()
    return [() if cell is None else cell if field.list else (cell,) for cell in converted]


def serialize(columns: dict[str, pa.Array]) -> list[bytes]:
    return encode_examples(columns).to_pylist()
