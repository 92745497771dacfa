"""Parquet, Feather and ORC files, all read by Arrow."""

import base64
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import IO

import pyarrow as pa
import pyarrow.parquet as pq

from widedeep.config import DataConfig
from widedeep.core import WideDeepError
from widedeep.data.locations import RowLocations
from widedeep.data.sources.base import Chunk, Declared, Reader, flattened, rows_per_chunk
from widedeep.data.storage import DataFile

_AMPLE_MB = 1024


class ColumnarReader(Reader):
    def __init__(self, file: DataFile, options: DataConfig) -> None:
        self._file, self.name = file, file.name
        # Each column of a chunk has a fixed cost, so chunks are larger where memory allows it.
        self._scale = 3 if options.memory_mb >= _AMPLE_MB else 1

    @abstractmethod
    def _read_schema(self, file: IO[bytes]) -> pa.Schema: ...

    @abstractmethod
    def _batches(self, file: IO[bytes], columns: list[str] | None) -> Iterator[pa.RecordBatch]: ...

    def header(self) -> list[str]:
        return [field.name for field in flattened(pa.Table.from_batches([], self._schema)).schema]

    def declared(self) -> Declared:
        # Parquet reads back only text as a dictionary, but keeps the schema that was written.
        written = (self._schema.metadata or {}).get(b"ARROW:schema")
        schema = written and pa.ipc.read_schema(pa.py_buffer(base64.b64decode(written)))
        return Declared.by(schema or self._schema)

    def chunks(self, names: Sequence[str] | None) -> Iterator[Chunk]:
        # A struct's fields are not stored under their flattened names.
        columns = list(names) if names and set(names) <= set(self._schema.names) else None
        rows = 0
        with self._open() as file:
            for batch in self._batches(file, columns):
                size = rows_per_chunk(len(batch), batch.nbytes // 2, self._scale)
                for start in range(0, len(batch), size):
                    table = flattened(pa.table(batch.slice(start, size)))
                    yield Chunk(table, RowLocations(self.name, rows))
                    rows += len(table)

    @cached_property
    def _schema(self) -> pa.Schema:
        with self._open() as file:
            return self._read_schema(file)

    @contextmanager
    def _open(self) -> Iterator[IO[bytes]]:
        try:
            with self._file.open() as file:
                yield file
        except (pa.ArrowException, OSError) as error:
            raise WideDeepError(f"{self.name} is truncated or corrupt: {error}") from None


class ParquetReader(ColumnarReader):
    def _read_schema(self, file: IO[bytes]) -> pa.Schema:
        parquet = self._parquet(file)
        return parquet.schema_arrow.with_metadata(parquet.metadata.metadata or {})

    def _batches(self, file: IO[bytes], columns: list[str] | None) -> Iterator[pa.RecordBatch]:
        parquet = self._parquet(file)
        for index in range(parquet.metadata.num_row_groups):
            group = parquet.metadata.row_group(index)
            # Encoded sizes say little about a column that repeats itself.
            values = sum(group.column(i).num_values for i in range(group.num_columns))
            size = max(group.total_byte_size, 8 * values)
            rows = rows_per_chunk(group.num_rows, size, self._scale)
            yield from parquet.iter_batches(rows, [index], columns, use_threads=False)

    def _parquet(self, file: IO[bytes]) -> pq.ParquetFile:
        return pq.ParquetFile(
            file,
            buffer_size=1 << 18,
            pre_buffer=False,
            page_checksum_verification=True,
            coerce_int96_timestamp_unit="us",  # nanoseconds wrap around in 2262
        )


class FeatherReader(ColumnarReader):
    """Arrow's file format, which Feather is, and its stream format."""

    def _read_schema(self, file: IO[bytes]) -> pa.Schema:
        return self._arrow(file).schema

    def _batches(self, file: IO[bytes], columns: list[str] | None) -> Iterator[pa.RecordBatch]:
        reader = self._arrow(file)
        is_stream = isinstance(reader, pa.RecordBatchReader)
        for batch in (
            reader if is_stream else map(reader.get_batch, range(reader.num_record_batches))
        ):
            batch.validate(full=True)  # the format has no checksums
            yield batch

    def _arrow(self, file: IO[bytes]) -> pa.ipc.RecordBatchFileReader | pa.RecordBatchReader:
        is_file = file.read(6) == b"ARROW1"
        file.seek(0)
        return pa.ipc.open_file(file) if is_file else pa.ipc.open_stream(file)


class OrcReader(ColumnarReader):
    def _read_schema(self, file: IO[bytes]) -> pa.Schema:
        from pyarrow import orc  # imports pandas

        return orc.ORCFile(file).schema

    def _batches(self, file: IO[bytes], columns: list[str] | None) -> Iterator[pa.RecordBatch]:
        from pyarrow import orc

        reader = orc.ORCFile(file)
        # ORC takes a dot in a name for a field of a struct.
        places = columns and [reader.schema.names.index(name) for name in columns]
        return (reader.read_stripe(index, places) for index in range(reader.nstripes))
