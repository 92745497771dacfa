"""What sorts, joins and numbers the events. Each engine is given the same SQL."""

import shutil
import tempfile
import weakref
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from itertools import count
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from widedeep.config import DataConfig
from widedeep.core import WideDeepError
from widedeep.data.sources import Source, open_source
from widedeep.data.sources.base import CHUNK_ROWS

# The column that numbers a loaded table's rows in their order.
PLACE = "place"
_MB_A_THREAD = 256


class Converter(Protocol):
    """Reads a user's table by the cell rules. Spark sends it to its executors."""

    @property
    def columns(self) -> list[str]:
        """Those that it reads."""

    @property
    def schema(self) -> pa.Schema:
        """That of the tables which it gives."""

    def __call__(self, source: Source) -> Iterator[pa.Table]: ...


class Engine(ABC):
    def __init__(self, options: DataConfig) -> None:
        self.options = options

    def open(self, data: Any) -> Source:
        """The rows to infer from."""
        return open_table(data, self.options)

    def load(self, data: Any, source: Source, convert: Converter) -> str:
        """The name in SQL of the converted rows, with `PLACE`. `source` is what `open` gave."""
        return self.put(convert(source), convert.schema)

    @abstractmethod
    def put(self, tables: Iterable[pa.Table], schema: pa.Schema) -> str:
        """As `load`, for rows that this process has."""

    @abstractmethod
    def stream(self, sql: str) -> Iterator[pa.Table]:
        """The result in its order, some rows at a time."""

    def table(self, sql: str) -> pa.Table | None:
        """A result that fits in memory. None if it has no rows."""
        tables = list(self.stream(sql))
        return pa.concat_tables(tables).combine_chunks() if tables else None

    def row(self, sql: str) -> tuple | None:
        """The result's first row."""
        table = self.table(sql)
        return table and tuple(column[0].as_py() for column in table.columns)


class DuckDBEngine(Engine):
    """It keeps to `data.memory_mb`, and spills the rest to a temporary folder."""

    def __init__(self, options: DataConfig) -> None:
        import duckdb  # slow to import

        super().__init__(options)
        self._folder, self._numbers = Path(tempfile.mkdtemp(prefix="widedeep-")), count()
        settings: dict[str, Any] = {
            "memory_limit": f"{options.memory_mb}MB",
            "threads": min(pa.cpu_count(), options.memory_mb // _MB_A_THREAD),
            "temp_directory": str(self._folder / "spill"),
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
        }
        self._database, self._failure = duckdb.connect(config=settings), duckdb.OperationalError
        weakref.finalize(self, _close, self._database, self._folder)

    def put(self, tables: Iterable[pa.Table], schema: pa.Schema) -> str:
        name = f"table{next(self._numbers)}"
        path = str(self._folder / f"{name}.parquet")
        with pq.ParquetWriter(path, schema.append(pa.field(PLACE, pa.int64()))) as writer:
            for table in numbered(tables):
                writer.write_table(table)
        self._database.read_parquet(path).create_view(name)
        return name

    def stream(self, sql: str) -> Iterator[pa.Table]:
        try:
            with self._database.cursor() as cursor:
                for batch in filter(len, cursor.sql(sql).to_arrow_reader(CHUNK_ROWS)):
                    yield pa.Table.from_batches([batch])
        except self._failure as error:
            raise WideDeepError(
                f"Sorting the events failed: {str(error).splitlines()[0]}. Raise data.memory_mb, "
                f"or make room in {self._folder.parent}."
            ) from None


def _close(database: Any, folder: Path) -> None:
    database.close()
    shutil.rmtree(folder, ignore_errors=True)


def numbered(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    rows = 0
    for table in tables:
        yield table.append_column(PLACE, pa.array(np.arange(rows, rows + len(table))))
        rows += len(table)


def is_spark(data: Any) -> bool:
    return type(data).__module__.startswith("pyspark")


def open_table(data: Any, options: DataConfig) -> Source:
    """A Spark DataFrame is collected."""
    source = open_source(data.toArrow() if is_spark(data) else data, options)
    if not source.is_table:
        raise WideDeepError(
            f"{source.name} holds TFRecords, but events, users and items are tables."
        )
    return source


def engine_for(events: Any, options: DataConfig) -> Engine:
    if not is_spark(events):
        return DuckDBEngine(options)
    from widedeep.data.events.spark import SparkEngine

    return SparkEngine(options, events.sparkSession)
