"""Writes a DataFrame as shards with a manifest.

Each attempt of a task writes a file of its own in a hidden folder. Spark reports one attempt for
each partition, and only those are moved into place. Earlier data goes last of all.
"""

import os
import uuid
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import IO, Any, NamedTuple

import pyarrow as pa
from pyspark import TaskContext
from pyspark.sql.datasource import DataSourceArrowWriter, WriterCommitMessage
from pyspark.sql.types import StructType

from widedeep.core import WideDeepError
from widedeep.data.shards.manifest import MANIFEST_NAME, Manifest, Shard
from widedeep.data.shards.records import ShardWriter
from widedeep.data.spark.narrowing import Narrowing
from widedeep.data.spark.options import SparkOptions
from widedeep.data.spark.partitions import by_folder, partition_names
from widedeep.data.spark.records import Serializer
from widedeep.data.spark.save_plan import SavePlan, plan_save, subfolder
from widedeep.data.storage import Location, locate

# A task that meets more partitions closes the file that has waited longest, and may start another.
_MAX_OPEN_FILES = 100


class StagedShard(NamedTuple):
    path: str
    subfolder: str
    shard: Shard


@dataclass
class WrittenShards(WriterCommitMessage):
    shards: list[StagedShard]
    narrowed: dict[str, Narrowing]


class _TaskFiles:
    """The files of one attempt of a task, by the subfolder that they are for."""

    def __init__(self, target: Location, staging: Location, stem: str, gzip: bool) -> None:
        self._target, self._staging, self._stem, self._gzip = target, staging, stem, gzip
        self._open: dict[str, tuple[str, IO[bytes], ShardWriter]] = {}
        self.finished: list[StagedShard] = []

    def write(self, folder: str, records: pa.Array) -> None:
        with self._target.writing():
            self.writer(folder).write(records)

    def writer(self, folder: str) -> ShardWriter:
        if not (entry := self._open.pop(folder, None)):
            if len(self._open) == _MAX_OPEN_FILES:
                self._finish(next(iter(self._open)))
            attempt = self._staging / uuid.uuid4().hex
            file = attempt.fs.open(attempt.path, "wb")
            entry = attempt.path, file, ShardWriter(file, self._gzip)
        self._open[folder] = entry
        return entry[2]

    def close(self) -> None:
        for folder in list(self._open):
            self._finish(folder)

    def _finish(self, folder: str) -> None:
        path, file, writer = self._open.pop(folder)
        number = f"-{len(self.finished)}" if folder else ""
        with self._target.writing(), file:
            shard = writer.finish(f"{self._stem}{number}.tfrecord{'.gz' if self._gzip else ''}")
        self.finished.append(StagedShard(path, folder, shard))


class TFRecordWriter(DataSourceArrowWriter):
    def __init__(self, options: SparkOptions, schema: StructType, overwrite: bool) -> None:
        self._options, self._overwrite, self._names = options, overwrite, schema.names
        self._partition_by = partition_names(schema, options.partition_by)
        # An Example keeps its partition's columns, so that training finds them in it.
        if options.record_type == "ByteArray":
            schema = StructType([field for field in schema if field.name not in self._partition_by])
        self._serializer, self._stored = Serializer(schema, options.record_type), schema.names
        self._folder = locate(options.paths[0])
        self._job = uuid.uuid4().hex[:12]
        self._staging = self._folder / f"_temporary-{self._job}"
        self._plan([] if self._partition_by else [""])
        with self._folder.writing():
            (self._staging / "_SUCCESS").write(b"")

    def write(self, iterator: Iterator[pa.RecordBatch]) -> WrittenShards:
        if not (self._staging / "_SUCCESS").exists():
            raise WideDeepError(
                f"This executor does not see the driver's {self._folder}. Give a URI, such as "
                "s3://... or hdfs://..., or a path that is mounted on every machine."
            )
        task = TaskContext.get()
        stem = f"part-{task.partitionId() if task else 0:05d}-{self._job}"
        with closing(_TaskFiles(self._folder, self._staging, stem, self._options.gzip)) as files:
            if not self._partition_by:
                files.writer("")
            for batch in iterator:
                for folder, rows in by_folder(
                    batch.rename_columns(self._names), self._partition_by
                ):
                    for records in self._serializer.records(rows.select(self._stored)):
                        files.write(folder, records)
        return WrittenShards(files.finished, self._serializer.narrowed)

    def commit(self, messages: Sequence[Any]) -> None:
        narrowed: dict[str, Narrowing] = defaultdict(Narrowing)
        for message in messages:
            for name, part in message.narrowed.items():
                narrowed[name].merge(part)
        for name, column in narrowed.items():
            column.check(name)
        written = [staged for message in messages for staged in message.shards if staged.shard.rows]
        written = written or self.write(iter(())).shards
        added: dict[str, list[Shard]] = {}
        for staged in written:
            added.setdefault(staged.subfolder, []).append(staged.shard)
        plan = self._plan(added)

        def publish_manifest(folder: str, manifest: Manifest) -> None:
            scratch = self._staging / uuid.uuid4().hex
            manifest.model_copy(update={"shards": [*manifest.shards, *added[folder]]}).save(scratch)
            self._move_in((scratch / MANIFEST_NAME).path, folder + MANIFEST_NAME)

        with self._folder.access() as fs:
            with ThreadPoolExecutor(16) as pool:  # an object store moves by copying
                list(pool.map(lambda w: self._move_in(w.path, w.subfolder + w.shard.name), written))
                list(pool.map(publish_manifest, plan.manifests, plan.manifests.values()))
            for name in plan.replaced:
                fs.rm_file((self._folder / name).path)
            self._move_in(f"{self._staging.path}/_SUCCESS", "_SUCCESS")
            self._remove_emptied(plan.replaced)
            self._remove_staging()

    def abort(self, messages: Sequence[Any]) -> None:
        for name in self._folder.files():
            if self._job in name and (base := name.removeprefix(subfolder(name))).startswith(
                "part-"
            ):
                manifest = Manifest.load(self._folder / subfolder(name))
                if not (manifest and any(shard.name == base for shard in manifest.shards)):
                    self._folder.fs.rm_file((self._folder / name).path)
        self._remove_staging()

    def _plan(self, written: Collection[str]) -> SavePlan:
        target, fields = (self._folder, self._job), self._serializer.fields
        return plan_save(
            *target, self._options, self._overwrite, fields, self._partition_by, written
        )

    def _move_in(self, path: str, name: str) -> None:
        if (local := (self._folder / name).local) and subfolder(name):
            local.parent.mkdir(parents=True, exist_ok=True)
        self._folder.fs.mv(path, (self._folder / name).path)

    def _remove_emptied(self, replaced: Sequence[str]) -> None:
        for folder in filter(None, set(map(subfolder, replaced))):
            if local := (self._folder / folder).local:
                with suppress(OSError):  # it still holds files
                    os.removedirs(local)

    def _remove_staging(self) -> None:
        with suppress(FileNotFoundError):
            self._staging.fs.rm(self._staging.path, recursive=True)
