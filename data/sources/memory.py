"""Data that a Python caller holds. pandas and TensorFlow are never imported here."""

import itertools
import shutil
import tempfile
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from widedeep.core import WideDeepError
from widedeep.data import arrays
from widedeep.data.locations import RowLocations
from widedeep.data.shards.records import ShardWriter
from widedeep.data.sources.base import Chunk, Declared, Reader, flattened, rows_per_chunk
from widedeep.data.sources.rows import column_of, columns_of, holds_objects, table_of

_GROUP_ROWS = 4096
_INFINITE_CARDINALITY = -1


class MemoryReader(Reader):
    """A DataFrame, a dict of arrays, or anything that offers an Arrow stream."""

    def __init__(self, data: Any) -> None:
        self.name = f"the {type(data).__name__}"
        of_pandas = set()
        if hasattr(data, "items"):
            self._table = _table_of_columns(data.items(), self.name)
            of_pandas = {
                str(k) for k, v in data.items() if str(getattr(v, "dtype", "")) == "category"
            }
        else:
            self._table = flattened(arrays.table_of_stream(data))
        of_arrow = Declared.by(self._table.schema)
        self._declared = of_arrow._replace(categorical=of_arrow.categorical | of_pandas)

    def declared(self) -> Declared:
        return self._declared

    def header(self) -> list[str]:
        return self._table.column_names

    def chunks(self, names: Sequence[str] | None) -> Iterator[Chunk]:
        size = rows_per_chunk(len(self._table), self._table.nbytes)
        for start in range(0, len(self._table), size):
            yield Chunk(self._table.slice(start, size), RowLocations(self.name, start))


class Spool(Reader):
    """What an iterable yields, kept on disk so that it can be read again.

    Serialized Examples go to the file `records`; rows and batches of rows are read as a table.
    """

    def __init__(self, data: Any) -> None:
        is_dataset = hasattr(data, "element_spec")
        self.name = "the dataset" if is_dataset else f"the {type(data).__name__}"
        self._folder = Path(tempfile.mkdtemp(prefix="widedeep-"))
        weakref.finalize(self, shutil.rmtree, self._folder, ignore_errors=True)
        self.records = self._folder / "records"
        self._tables = 0
        with self.records.open("wb") as file:
            writer = ShardWriter(file)
            for part in (_dataset_parts if is_dataset else _row_parts)(data, self.name):
                if isinstance(part, pa.Table):
                    self._store(part)
                else:
                    writer.write(part)
        self.holds_records = writer.rows > 0
        if self.holds_records and self._tables:
            raise WideDeepError(f"{self.name} yields both rows and serialized Examples.")

    def chunks(self, names: Sequence[str] | None) -> Iterator[Chunk]:
        rows = 0
        for index in range(self._tables):
            data = (self._folder / str(index)).read_bytes()
            table = pa.ipc.open_stream(data).read_all()
            yield Chunk(table, RowLocations(self.name, rows))
            rows += len(table)

    def _store(self, table: pa.Table) -> None:
        with pa.ipc.new_stream(str(self._folder / str(self._tables)), table.schema) as stream:
            stream.write(table)
        self._tables += 1


def _row_parts(rows: Iterable[Any], name: str) -> Iterator[pa.Table | pa.Array]:
    # Each row is copied as it comes, since a generator may fill one dict again and again.
    copies = (_row(row, number, name) for number, row in enumerate(rows, 1))
    for kind, alike in itertools.groupby(copies, type):
        while group := list(itertools.islice(alike, _GROUP_ROWS)):
            yield table_of(group) if kind is dict else pa.array(group, pa.large_binary())


def _row(row: Any, number: int, name: str) -> Any:
    if isinstance(row, bytes):
        return bytes(row)
    if hasattr(row, "SerializeToString"):
        return row.SerializeToString(deterministic=True)
    if hasattr(row, "asDict"):  # a Spark Row
        return row.asDict()
    if hasattr(row, "_asdict"):
        return dict(row._asdict())
    if hasattr(row, "keys"):
        return dict(row)
    raise WideDeepError(
        f"{name}, row {number}: expected a dict or a serialized Example, got {type(row).__name__}."
    )


def _dataset_parts(dataset: Any, name: str) -> Iterator[pa.Table | pa.Array]:
    if int(dataset.cardinality()) == _INFINITE_CARDINALITY:
        raise WideDeepError(f"{name} never ends. Remove its repeat(); train.epochs repeats it.")
    if isinstance(spec := dataset.element_spec, tuple) and isinstance(spec[0], Mapping):
        dataset = dataset.map(
            lambda features, *rest: {**features, **dict(zip(("label", "weight"), rest))}  # noqa: B905
        )
    keyed = isinstance(spec := dataset.element_spec, Mapping)
    if not (keyed or getattr(spec, "dtype", None) == "string"):
        raise WideDeepError(f"{name} must yield serialized Examples or dicts of features: {spec}.")
    shapes = [part.shape for part in (spec.values() if keyed else [spec])]
    if any(shape.rank is None for shape in shapes):
        raise WideDeepError(f"{name} has a tensor of unknown rank. Add tf.ensure_shape to its map.")
    # A label is one value a row, so a dataset whose tensors share a first dimension is batched.
    if all(shape.rank for shape in shapes) and len({shape[0] for shape in shapes}) == 1:
        dataset = dataset.unbatch()
    for batch in dataset.ragged_batch(_GROUP_ROWS):
        if keyed:
            yield _table_of_columns(batch.items(), name)
        else:
            yield pa.array(batch.numpy(), pa.large_binary())


def _table_of_columns(items: Iterable[tuple[Any, Any]], name: str) -> pa.Table:
    names, columns = list[str](), list[pa.Array]()
    for key, values in items:
        many = any(hasattr(values, trait) for trait in ("__iter__", "dense_shape", "row_splits"))
        if isinstance(values, str | bytes) or not many:
            raise WideDeepError(f"{name}: {key!r} must be an array with a value for each row.")
        found = _columns(str(key), values)
        names += found
        columns += found.values()
        if found and len(columns[-1]) != len(columns[0]):
            raise WideDeepError(
                f"{name}: {key!r} has {len(columns[-1])} values, but {names[0]!r} has "
                f"{len(columns[0])}."
            )
    return flattened(pa.table(columns, names))


def _columns(name: str, values: Any) -> dict[str, pa.Array]:
    """One column, or one for each key if the values are dicts."""
    is_untyped = isinstance(values, list) or str(getattr(values, "dtype", "")) == "object"
    if is_untyped and holds_objects(values):
        return columns_of([{name: value} for value in values])
    return {name: _column(values)}


def _column(values: Any) -> pa.Array:
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    if type(values).__module__.startswith("polars"):
        return pa.chunked_array(values)
    if hasattr(values, "dense_shape"):  # a SparseTensor
        sizes = np.bincount(values.indices.numpy()[:, 0], minlength=int(values.dense_shape[0]))
        return arrays.lists_of(_column(values.values), sizes, sizes == 0)
    if hasattr(values, "row_splits"):  # a RaggedTensor
        sizes = np.diff(values.row_splits.numpy())
        return arrays.lists_of(_column(values.values), sizes, sizes == 0)
    if hasattr(values, "numpy"):
        values = values.numpy()
    if isinstance(values, np.ndarray) and values.ndim > 1:
        sizes = np.full(len(values), np.prod(values.shape[1:]))
        return arrays.lists_of(_column(values.ravel()), sizes, sizes == 0)
    # Arrow would cut NumPy's fixed-width bytes at a zero, and guess at objects.
    if getattr(getattr(values, "dtype", None), "kind", "O") not in "OS":
        try:
            return pa.array(values, from_pandas=True)
        except pa.ArrowException:
            pass
    return column_of(values.tolist() if hasattr(values, "tolist") else list(values))
