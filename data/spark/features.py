"""A model's features in a DataFrame: found on the driver, and encoded by the cell rules."""

from collections.abc import Iterator, Sequence

import pyarrow as pa
from pyspark.sql import Column, functions
from pyspark.sql.types import StructType

from widedeep.core import Schema, normalize_name
from widedeep.data.cells import CellError, to_wire
from widedeep.data.encoding import encode_examples
from widedeep.data.locations import cell_error
from widedeep.data.sources import no_column
from widedeep.data.vectors import PARTS, with_vectors_as_lists


def named(*path: str) -> Column:
    """A column, or a field inside one, whatever characters its name holds."""
    return functions.col(".".join("`" + name.replace("`", "``") + "`" for name in path))


def feature_columns(columns: StructType, schema: Schema) -> list[Column]:
    """The column of each feature. As in a table, `user.age` may be a field of a struct."""
    paths = {".".join(path): path for path in _paths(columns)}
    folded = {normalize_name(name): path for name, path in paths.items()}
    found = []
    for field in schema.features:
        path = paths.get(field.name) or folded.get(normalize_name(field.name))
        if not (path or field.name in schema.item_features):
            raise no_column("The DataFrame", field.name, list(paths))
        found.append(named(*path) if path else functions.lit(None).cast("string"))
    return found


def examples_of(columns: Sequence[pa.Array], schema: Schema) -> Iterator[pa.Array]:
    """Serializes the values of `feature_columns`, in one or more parts."""
    batch = pa.record_batch(columns, [field.name for field in schema.features])
    for part in with_vectors_as_lists(batch):
        wire = {}
        for field in schema.features:
            try:
                wire[field.name] = to_wire(part[field.name], field, schema)
            except CellError as error:  # a DataFrame's rows have no numbers to report
                value, reason, fault = error.value, error.reason, error.fault
                raise cell_error("The DataFrame", field.name, value, reason, fault) from None
        yield encode_examples(wire)


def _paths(columns: StructType) -> Iterator[tuple[str, ...]]:
    for column in columns:
        if isinstance(column.dataType, StructType):
            if tuple(column.dataType.names) == PARTS:  # a vector that has lost its type
                yield (column.name,)
            yield from ((column.name, *path) for path in _paths(column.dataType))
        else:
            yield (column.name,)
