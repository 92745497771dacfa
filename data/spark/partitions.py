"""The `column=value/` folders of `partitionBy`."""

from collections.abc import Iterator, Sequence
from urllib.parse import quote, unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import types

from widedeep.core import WideDeepError
from widedeep.data.sources import NULL_PARTITION, no_column


def partition_names(schema: types.StructType, wanted: Sequence[str]) -> list[str]:
    """The schema's spelling of each column, whose case Spark ignores."""
    folded = {name.lower(): name for name in schema.names}
    names = [name if name in schema.names else folded.get(name.lower(), name) for name in wanted]
    for name in names:
        if name not in schema.names:
            raise no_column("The DataFrame", name, schema.names)
        data_type = schema[name].dataType
        if not isinstance(data_type, types.AtomicType) or data_type == types.BinaryType():
            raise WideDeepError(
                f"Cannot partition by {name!r}, of type {data_type.simpleString()}."
            )
    return names


def by_folder(batch: pa.RecordBatch, names: Sequence[str]) -> Iterator[tuple[str, pa.RecordBatch]]:
    """The rows of each folder, whose name is empty or ends with a slash."""
    if not names:
        yield "", batch
        return
    parts = [_folder_names(name, batch[name]) for name in names]
    folders = pc.binary_join_element_wise(*parts, "", "/").dictionary_encode()
    codes = folders.indices.to_numpy()
    groups = np.split(np.argsort(codes, kind="stable"), np.bincount(codes).cumsum()[:-1])
    for folder, rows in zip(folders.dictionary.to_pylist(), groups, strict=False):
        yield folder, batch.take(rows)


def names_in(path: str) -> list[str]:
    """The columns by which the file at a relative path is partitioned."""
    return [unquote(folder.partition("=")[0]) for folder in path.split("/")[:-1]]


def _folder_names(name: str, column: pa.Array) -> pa.Array:
    # Readers skip a folder whose name starts with _ or a dot.
    key = (f"%{ord(name[0]):02X}" if name[0] in "_." else quote(name[0], "")) + quote(name[1:], " ")
    values = column.cast(pa.string()).fill_null("").dictionary_encode()
    spelled = [quote(value, " ") or NULL_PARTITION for value in values.dictionary.to_pylist()]
    return pa.array([f"{key}={value}" for value in spelled], pa.string()).take(values.indices)
