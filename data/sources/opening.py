"""Opens whatever a user gives as data. A file's content shows its format, so any name will do."""

import dataclasses
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any
from urllib.parse import unquote

from widedeep.config import DataConfig
from widedeep.core import StrPath, WideDeepError
from widedeep.data.shards.folders import match_manifests
from widedeep.data.sources.base import Reader, Source
from widedeep.data.sources.delimited import DelimitedReader
from widedeep.data.sources.memory import MemoryReader, Spool
from widedeep.data.sources.rows import JsonLinesReader
from widedeep.data.sources.tables import TableSource
from widedeep.data.sources.tfrecords import RecordFile, RecordSource
from widedeep.data.storage import DataFile, list_files
from widedeep.data.storage.compression import decompressed, starts_record

_COMPANIONS = re.compile(r"(^|/)(README|LICENSE)[^/]*$|\.(md|toml|pbtxt)$")
_JSON_NAME = re.compile(r"\.(jsonl|ndjson)(\.\w+)?$")


def open_source(data: Any, options: DataConfig | None = None) -> Source:
    """Opens paths or URIs of files, folders or globs, or data in memory. A Source passes through.

    In memory: a DataFrame, an Arrow table, a dict of arrays, an iterable of dicts or of serialized
    Examples, or a `tf.data.Dataset` of either.
    """
    options = options or DataConfig()
    if isinstance(data, Source):
        return data
    if isinstance(data, str | os.PathLike):
        return _open_files([data], options)
    if isinstance(data, list | tuple) and data and isinstance(data[0], str | os.PathLike):
        return _open_files(data, options)
    if type(data).__module__.startswith("pyspark"):
        raise WideDeepError("Write a Spark DataFrame as tfrecords or Parquet, and give the folder.")
    if isinstance(data, Mapping) or hasattr(data, "columns") or hasattr(data, "__arrow_c_stream__"):
        reader = MemoryReader(data)
        return TableSource(reader.name, [(reader, {})])
    if not isinstance(data, Iterable):
        raise WideDeepError(
            "Data must be a path, a DataFrame, a dict of arrays, an iterable of rows or a "
            f"tf.data.Dataset, got {type(data).__name__}."
        )
    spool = Spool(data)
    if not spool.holds_records:
        return TableSource(spool.name, [(spool, {})])
    file = dataclasses.replace(list_files(spool.records)[0], name=spool.name)
    return RecordSource(spool.name, [RecordFile(file)], owner=spool)


def _open_files(paths: Sequence[StrPath], options: DataConfig) -> Source:
    name = ", ".join(os.fspath(path) for path in paths)
    files = [f for path in paths for f in list_files(path) if not _COMPANIONS.search(f.relative)]
    stamp = repr([(file.location.path, file.stamp) for file in files])
    shards, manifest = match_manifests(name, files)
    records, tables = [], []
    for file in files:
        head = b"" if file.name in shards else _head(file)
        if file.name in shards or starts_record(head):
            records.append(RecordFile(file, shards.get(file.name)))
        elif head:
            tables.append((_reader(file, head, options), partition_columns(file)))
    if records and tables:
        raise WideDeepError(
            f"{name} holds both TFRecords ({records[0].file.name}) and other files "
            f"({tables[0][0].name}). Pick one kind with a glob."
        )
    if tables:
        return TableSource(name, tables, stamp)
    if not records:
        raise WideDeepError(f"{name} has no rows.")
    return RecordSource(name, records, manifest, stamp)


def _head(file: DataFile) -> bytes:
    with file.open() as raw, decompressed(raw, file.name) as content:
        return content.read(4096)


def _reader(file: DataFile, head: bytes, options: DataConfig) -> Reader:
    if re.match(rb"PAR1[\0-\x1f]", head) or head == b"PAR1":
        from widedeep.data.sources.parquet import ParquetReader  # slow to import

        return ParquetReader(file)
    text = head.decode(options.encoding, errors="replace").removeprefix("\ufeff")
    if "\0" in text and not head.startswith((b"\xff\xfe", b"\xfe\xff")):
        raise WideDeepError(
            f"{file.name} is corrupt, or of an unknown format: it starts like neither TFRecords "
            f"nor Parquet, and its NUL bytes are not {options.encoding} text (data.encoding)."
        )
    if _JSON_NAME.search(file.name) or re.match(r'\s*(\{\s*["}]|\[\s*[\[{])', text):
        return JsonLinesReader(file, options.encoding)
    return DelimitedReader(file, options)


def partition_columns(file: DataFile) -> dict[str, str | None]:
    """The columns that Hive and Spark keep in the names of folders."""
    folders = [part.partition("=") for part in file.relative.split("/")[:-1]]
    return {
        unquote(key): None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
        for key, equals, value in folders
        if equals
    }
