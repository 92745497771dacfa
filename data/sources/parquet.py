"""Parquet files."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import pyarrow as pa
import pyarrow.parquet as pq

from widedeep.core import WideDeepError
from widedeep.data.locations import RowLocations
from widedeep.data.sources.base import Chunk, flattened, rows_per_chunk
from widedeep.data.storage import DataFile


class ParquetReader:
    def __init__(self, file: DataFile) -> None:
        self._file, self.name = file, file.name

    def header(self) -> list[str]:
        with self._open() as parquet:
            return flattened(parquet.schema_arrow.empty_table()).column_names

    def chunks(self, names: Sequence[str] | None) -> Iterator[Chunk]:
        with self._open() as parquet:
            stored = parquet.schema_arrow.names
            # A struct's fields are not stored under their flattened names.
            columns = list(names) if names and set(names) <= set(stored) else None
            rows, metadata = 0, parquet.metadata
            for index in range(metadata.num_row_groups):
                group = metadata.row_group(index)
                # Encoded sizes say little about a column that repeats itself.
                values = sum(group.column(i).num_values for i in range(group.num_columns))
                size = rows_per_chunk(group.num_rows, max(group.total_byte_size, 8 * values))
                for batch in parquet.iter_batches(size, [index], columns, use_threads=False):
                    yield Chunk(flattened(pa.table(batch)), RowLocations(self.name, rows))
                    rows += len(batch)

    @contextmanager
    def _open(self) -> Iterator[pq.ParquetFile]:
        try:
            with self._file.open() as file:
                yield pq.ParquetFile(
                    file,
                    buffer_size=1 << 18,
                    pre_buffer=False,
                    page_checksum_verification=True,
                    coerce_int96_timestamp_unit="us",  # nanoseconds wrap around in 2262
                )
        except (pa.ArrowException, OSError) as error:
            raise WideDeepError(f"{self.name} is truncated or corrupt: {error}") from None
