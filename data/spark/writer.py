"""Writes a DataFrame as shards with a manifest.

Each attempt of a task writes a file of its own in a hidden folder. Spark reports one attempt for
each partition, and only those are moved into place. Earlier data goes last of all.
"""

import re
import uuid
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
from pyspark import TaskContext
from pyspark.sql.datasource import DataSourceArrowWriter, WriterCommitMessage
from pyspark.sql.types import StructType

from widedeep.core import Field, WideDeepError, logger
from widedeep.data.shards.manifest import MANIFEST_NAME, Manifest, Shard
from widedeep.data.shards.records import RecordWriter
from widedeep.data.spark.options import SparkOptions
from widedeep.data.spark.to_records import Serializer
from widedeep.data.storage import locate
from widedeep.data.storage.compression import decompressed, starts_record

HOLDS_DATA = "already holds data"
_HIDDEN = re.compile(r"(^|/)[_.]")
_LEFT_BY_WRITERS = re.compile(r"^_temporary|(^|/)(_SUCCESS|_manifest\.json|\.[^/]*\.crc)$")


@dataclass
class WrittenShard(WriterCommitMessage):
    staged_path: str
    shard: Shard
    rounded: dict[str, float]


class TFRecordWriter(DataSourceArrowWriter):
    def __init__(self, options: SparkOptions, schema: StructType, overwrite: bool) -> None:
        self._options, self._overwrite = options, overwrite
        self._serializer = Serializer(schema, options.record_type)
        self._folder = locate(options.paths[0])
        self._job = uuid.uuid4().hex[:12]
        self._staging = self._folder / f"_temporary-{self._job}"
        self._plan()
        (self._staging / "_SUCCESS").write(b"")

    def write(self, iterator: Iterator[pa.RecordBatch]) -> WrittenShard:
        if not (self._staging / "_SUCCESS").exists():
            raise WideDeepError(
                f"This executor does not see the driver's {self._folder}. Give a URI, such as "
                "s3://... or hdfs://..., or a path that is mounted on every machine."
            )
        task = TaskContext.get()
        name = f"part-{task.partitionId() if task else 0:05d}-{self._job}.tfrecord"
        attempt = self._staging / uuid.uuid4().hex
        with attempt.fs.open(attempt.path, "wb") as file:
            writer = RecordWriter(file, self._options.gzip)
            for batch in iterator:
                for records in self._serializer.records(batch):
                    writer.write(records)
            shard = writer.finish(f"{name}.gz" if self._options.gzip else name)
        return WrittenShard(attempt.path, shard, self._serializer.rounded)

    def commit(self, messages: Sequence[Any]) -> None:
        written = [message for message in messages if message.shard.rows] or [self.write(iter(()))]
        manifest, replaced = self._plan()
        with self._folder.access() as fs:
            with ThreadPoolExecutor(16) as pool:  # an object store moves by copying
                list(pool.map(lambda w: self._move_in(w.staged_path, w.shard.name), written))
            if manifest:
                shards = [*manifest.shards, *(message.shard for message in written)]
                manifest.model_copy(update={"shards": shards}).save(self._staging)
                self._move_in(f"{self._staging.path}/{MANIFEST_NAME}", MANIFEST_NAME)
            for name in replaced:
                fs.rm_file((self._folder / name).path)
            self._move_in(f"{self._staging.path}/_SUCCESS", "_SUCCESS")
            self._remove_staging()
        rounded = {name: value for each in written for name, value in each.rounded.items()}
        for name, value in rounded.items():
            message = "Column %r was narrowed to 32-bit floats, which changes whole numbers such as"
            fix = "If it holds ids or times, cast it to long."
            logger.warning(f"{message} %.17g. {fix}", name, value)

    def abort(self, messages: Sequence[Any]) -> None:
        manifest = Manifest.load(self._folder)
        committed = {shard.name for shard in manifest.shards} if manifest else set()
        for name in self._folder.files():
            if name.startswith("part-") and self._job in name and name not in committed:
                self._folder.fs.rm_file((self._folder / name).path)
        self._remove_staging()

    def _plan(self) -> tuple[Manifest | None, list[str]]:
        """The manifest that the new shards will join, if any, and the files that they replace."""
        if self._folder.is_file():
            raise WideDeepError(f"{self._folder} {HOLDS_DATA}: it is a file, not a folder.")
        names = [name for name in self._folder.files() if self._job not in name]
        data = [name for name in names if not _HIDDEN.search(name)]
        if data and self._options.only_if_empty:
            raise WideDeepError(
                f'{self._folder} {HOLDS_DATA}. Choose another path, or add .mode("overwrite") or '
                '.mode("append").'
            )
        earlier = Manifest.load(self._folder) if data else None
        for name in set(data) - {shard.name for shard in (earlier.shards if earlier else ())}:
            if not self._holds_records(name):
                raise WideDeepError(
                    f"{self._folder} holds {name}, which is no TFRecord file and will not be "
                    "replaced. Choose another path, or remove it."
                )
        fields = self._serializer.fields
        fresh = Manifest(columns=fields, shards=[], plain=bool(fields))
        if self._overwrite:
            markers = {name for name in names if _LEFT_BY_WRITERS.search(name)} - {MANIFEST_NAME}
            return fresh, [*data, *markers]
        if earlier:
            columns = _merged(earlier.columns, fields, self._folder.name)
            plain = earlier.plain and fresh.plain
            return Manifest(columns=columns, shards=earlier.shards, plain=plain), []
        # Files that another program wrote are unchecked, so no manifest can list them.
        return None if data else fresh, []

    def _holds_records(self, name: str) -> bool:
        file = self._folder / name
        with file.fs.open(file.path, block_size=1 << 16) as raw, decompressed(raw, name) as content:
            head = content.read(12)
        return not head or starts_record(head)

    def _move_in(self, path: str, name: str) -> None:
        self._folder.fs.mv(path, (self._folder / name).path)

    def _remove_staging(self) -> None:
        with suppress(FileNotFoundError):
            self._staging.fs.rm(self._staging.path, recursive=True)


def _merged(earlier: Sequence[Field], added: Sequence[Field], folder: str) -> list[Field]:
    if not earlier or not added:
        return []
    # What `convert` knew about a column, such as its length, need not hold for the new rows.
    merged = {f.name: Field(name=f.name, kind=f.kind, list=f.list, date=f.date) for f in earlier}
    for field in added:
        before = merged.setdefault(field.name, field)
        if (before.kind, before.list) != (field.kind, field.list):
            raise WideDeepError(
                f"Column {field.name!r} is {_describe(before)} in {folder}, but {_describe(field)} "
                "in the DataFrame. Cast it before appending."
            )
    return list(merged.values())


def _describe(field: Field) -> str:
    return f"a list of {field.kind}" if field.list else field.kind
