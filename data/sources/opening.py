"""Opens whatever a user gives as data. A file's content shows its format, so any name will do."""

import dataclasses
import os
import re
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any
from urllib.parse import unquote

from widedeep.config import DataConfig
from widedeep.core import StrPath, WideDeepError, logger
from widedeep.core.tfrecord import starts_record
from widedeep.data import arrays
from widedeep.data.shards.folders import match_manifests
from widedeep.data.sources.base import Source
from widedeep.data.sources.formats import head_of, reader_for
from widedeep.data.sources.listing import Listing
from widedeep.data.sources.memory import MemoryReader, Spool
from widedeep.data.sources.tables import TableSource
from widedeep.data.sources.tfrecords import RecordFile, RecordSource
from widedeep.data.storage import DataFile, list_files, locate

NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
# Excel keeps a `~$` file beside an open workbook.
_COMPANIONS = re.compile(r"(^|/)(README|LICENSE|~\$)[^/]*$|\.(md|toml|pbtxt)$")
_FORMAT_SUFFIXES = re.compile(
    r"(\.(csv|tsv|txt|jsonl?|ndjson|parquet|feather|arrow|orc|xlsx?|gz|bz2|xz|zst|lz4|zip|bak))+$"
)


def open_source(data: Any, options: DataConfig | None = None) -> Source:
    """Opens paths or URIs of files, folders or globs, or data in memory. A Source passes through.

    In memory: a DataFrame, an Arrow table, a dict of arrays, an iterable of dicts or of serialized
    Examples, or a `tf.data.Dataset` of either.
    """
    options = options or DataConfig()
    if isinstance(data, Source):
        return data
    if isinstance(data, str | os.PathLike):
        return open_files([data], options)
    if isinstance(data, list | tuple) and data and isinstance(data[0], str | os.PathLike):
        return open_files(data, options)
    if type(data).__module__.startswith("pyspark"):
        raise WideDeepError("Write a Spark DataFrame as tfrecords or Parquet, and give the folder.")
    is_frame = arrays.is_lazy_frame(data) or hasattr(data, "columns")
    if is_frame or isinstance(data, Mapping) or hasattr(data, "__arrow_c_stream__"):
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


def open_files(
    paths: Sequence[StrPath], options: DataConfig, wanted: Callable[[str], bool] | None = None
) -> Source:
    """`wanted` picks files by their names."""
    name = ", ".join(os.fspath(path) for path in paths)
    files = [f for path in paths for f in list_files(path) if not _COMPANIONS.search(f.relative)]
    every_file, files = files, [file for file in files if not wanted or wanted(file.name)]
    if every_file and not files:
        raise WideDeepError(f"No file of {name} passes the filter.")
    listing = Listing([locate(path) for path in paths], files)
    with listing.explaining_errors():
        return _source_of(name, files, listing, options, picked=len(files) < len(every_file))


def _source_of(
    name: str, files: Sequence[DataFile], listing: Listing, options: DataConfig, picked: bool
) -> Source:
    stamp = repr([(file.location.path, file.stamp) for file in files])
    shards, manifest = match_manifests(name, files, picked)
    listing.checksums |= {file: shard.checksum for file, shard in shards.items()}
    records, tables = [], []
    heads = [b"" if file.name in shards else head_of(file) for file in files]
    for file, head in zip(files, heads, strict=True):
        if file.name in shards or starts_record(head):
            records.append(RecordFile(file, shards.get(file.name)))
        elif head:
            tables.append((reader_for(file, head, options), partition_columns(file)))
    if records and tables:
        raise WideDeepError(
            f"{name} holds both TFRecords ({records[0].file.name}) and other files "
            f"({tables[0][0].name}). Pick one kind with a glob."
        )
    _warn_of_copies(files, heads)
    if tables:
        return TableSource(name, tables, stamp, listing)
    if not records:
        raise WideDeepError(f"{name} has no rows.")
    return RecordSource(name, records, manifest, stamp, listing)


def _warn_of_copies(files: Sequence[DataFile], heads: Sequence[bytes]) -> None:
    """One file given twice, a copy of it, or the same table in another format."""
    seen: dict[Hashable, DataFile] = {}
    for file, head in zip(files, heads, strict=True):
        keys: list[Hashable] = [_FORMAT_SUFFIXES.sub("", file.name)]
        keys += [(file.size, head, *partition_columns(file).items())] if head else []
        for other in (seen.setdefault(key, file) for key in keys):
            if other is not file:
                message = "%s and %s look like the same rows, and both are read."
                logger.warning(message, other.name, file.name)
                return


def partition_columns(file: DataFile) -> dict[str, str | None]:
    """The columns that Hive and Spark keep in the names of folders."""
    folders = [part.partition("=") for part in file.relative.split("/")[:-1]]
    return {
        unquote(key): None if value == NULL_PARTITION else unquote(value)
        for key, equals, value in folders
        if equals
    }
