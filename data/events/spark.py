"""Spark as the engine, for events in a DataFrame. Their order is the DataFrame's."""

import re
import uuid
import weakref
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import pyarrow as pa
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession, functions
from pyspark.sql.pandas.types import from_arrow_schema

from widedeep.config import DataConfig
from widedeep.core import WideDeepError, normalize_name
from widedeep.data.events.engine import PLACE, Converter, Engine, is_spark, numbered, open_table
from widedeep.data.sources import Source
from widedeep.data.spark.features import named

_SAMPLE_ROWS = 200_000
_NAME = "the DataFrame"
_REFUSAL = re.compile(r"widedeep refuses <(.*)>")


class SparkEngine(Engine):
    def __init__(self, options: DataConfig, session: SparkSession) -> None:
        super().__init__(options)
        self._session, self._views = session, list[str]()
        weakref.finalize(self, _drop, session, self._views).atexit = False

    def open(self, data: Any) -> Source:
        """A sample of a large DataFrame."""
        if is_spark(data) and (rows := data.count()) > _SAMPLE_ROWS:
            data = data.sample(_SAMPLE_ROWS / rows, seed=0)
        return super().open(data)

    def load(self, data: Any, source: Source, convert: Converter) -> str:
        if not is_spark(data):
            return super().load(data, source, convert)
        # A field of a struct needs the struct.
        wanted = [normalize_name(name) + "." for name in convert.columns]
        names = [
            n for n in data.columns if any(w.startswith(normalize_name(n) + ".") for w in wanted)
        ]
        # Spark 4.0 takes a dot in the name of mapInArrow's input for a field access.
        inputs = data.select([named(name).alias(f"c{at}") for at, name in enumerate(names)])
        function = partial(_converted, names=names, convert=convert, options=self.options)
        rows = inputs.mapInArrow(function, from_arrow_schema(convert.schema))
        return self._view(rows.withColumn(PLACE, functions.monotonically_increasing_id()).persist())

    def put(self, tables: Iterable[pa.Table], schema: pa.Schema) -> str:
        empty = schema.append(pa.field(PLACE, pa.int64())).empty_table()
        return self._view(
            self._session.createDataFrame(pa.concat_tables([empty, *numbered(tables)]))
        )

    def stream(self, sql: str) -> Iterator[pa.Table]:
        # The driver takes a partition at a time, as Arrow streams and not as a Row each.
        packed = self._session.sql(sql).mapInArrow(_packed, "content binary")
        try:
            for row in packed.toLocalIterator():
                yield pa.ipc.open_stream(bytes(row.content)).read_all()
        except Exception as error:
            if refusal := _REFUSAL.findall(str(error)):
                raise WideDeepError(refusal[-1]) from None
            raise

    def _view(self, rows: DataFrame) -> str:
        rows.createTempView(name := f"widedeep_{uuid.uuid4().hex}")
        self._views.append(name)
        return name


def _drop(session: SparkSession, views: list[str]) -> None:
    """It frees their cached rows too."""
    with suppress(PySparkException, OSError, AttributeError):  # the session has stopped
        for name in views:
            session.catalog.dropTempView(name)


def _converted(
    batches: Iterator[pa.RecordBatch], names: list[str], convert: Converter, options: DataConfig
) -> Iterator[pa.RecordBatch]:
    for batch in filter(len, batches):
        source = open_table(pa.table(batch.columns, names), options)
        try:
            for table in convert(source):
                yield from table.to_batches()
        except WideDeepError as error:  # a DataFrame's rows have no numbers to report
            message = re.sub(rf"{source.name}(, row \d+)?", _NAME, str(error))
            raise RuntimeError(f"widedeep refuses <{message}>") from None


def _packed(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for batch in filter(len, batches):
        with pa.ipc.new_stream(sink := pa.BufferOutputStream(), batch.schema) as stream:
            stream.write(batch)
        yield pa.record_batch({"content": [sink.getvalue().to_pybytes()]})
