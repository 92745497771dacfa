"""The values of the vocabularies, as a Parquet file. The model itself needs only their keys."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

# Not text, as a record may hold any bytes.
VALUE_TYPE = pa.large_binary()


def values_file(values: Mapping[str, pa.Array]) -> bytes:
    """A row for each `feature` and `value`, in the order of its keys. An unknown value is null."""
    owners = np.repeat(np.arange(len(values), dtype=np.int32), [len(v) for v in values.values()])
    features = pa.DictionaryArray.from_arrays(owners, pa.array(list(values), pa.string()))
    table = pa.table({"feature": features, "value": pa.chunked_array(values.values(), VALUE_TYPE)})
    pq.write_table(table, file := pa.BufferOutputStream(), compression="zstd")
    return file.getvalue().to_pybytes()


def parse_values(content: bytes | None) -> dict[str, pa.Array]:
    """None stands for a model directory that has no such file."""
    if content is None:
        return {}
    table = pq.ParquetFile(pa.BufferReader(content)).read().unify_dictionaries()
    lists = table.group_by("feature", use_threads=False).aggregate([("value", "list")])
    return {name.as_py(): items.values for name, items in zip(*lists.columns, strict=True)}
