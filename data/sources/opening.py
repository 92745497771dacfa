"""Opens whatever a user gives as data. A file's content shows its format, so any name will do."""

import dataclasses
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any
from urllib.parse import unquote

from widedeep.config import DataConfig
from widedeep.core import StrPath, WideDeepError
from widedeep.core.tfrecord import starts_record
from widedeep.data import arrays
from widedeep.data.shards.folders import match_manifests
from widedeep.data.sources.base import Source
from widedeep.data.sources.copies import ListedFile, refuse_copies
from widedeep.data.sources.example_lists import lists_or_examples
from widedeep.data.sources.formats import head_of, reader_for
from widedeep.data.sources.listing import Listing
from widedeep.data.sources.memory import MemoryReader, Spool
from widedeep.data.sources.tables import TableSource
from widedeep.data.sources.tfrecords import RecordFile, RecordSource
from widedeep.data.storage import DataFile, list_files, locate
from widedeep.data.storage.managed import refuse_tables_around

NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
# Excel keeps a `~$` file beside an open workbook.
_COMPANIONS = re.compile(
    r"(^|/)(((?i:README)|LICEN[CS]E(-MIT|-APACHE)?)(\.(txt|rst|html|pdf))?|~\$[^/]*)$"
    r"|\.(md|toml|pbtxt)$"
)


def open_source(data: Any, options: DataConfig | None = None, keep_blank: bool = False) -> Source:
    """Opens paths or URIs of files, folders or globs, or data in memory. A Source passes through.

    In memory: a DataFrame, an Arrow table, a dict of arrays, an iterable of dicts or of serialized
    Examples, or a `tf.data.Dataset` of either. With `keep_blank`, a text file's or a sheet's blank
    rows count as rows.
    """
    if isinstance(data, Source):
        return data
    source = _open(data, options or DataConfig(), keep_blank)
    return lists_or_examples(source) if isinstance(source, RecordSource) else source


def _open(data: Any, options: DataConfig, keep_blank: bool) -> Source:
    if isinstance(data, str | os.PathLike):
        data = [data]
    if isinstance(data, list | tuple) and data and isinstance(data[0], str | os.PathLike):
        return open_files(data, options, keep_blank=keep_blank)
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
    paths: Sequence[StrPath],
    options: DataConfig,
    wanted: Callable[[str], bool] | None = None,
    keep_blank: bool = False,
) -> Source:
    """`wanted` picks files by their names."""
    name = ", ".join(os.fspath(path) for path in paths)
    files = [f for path in paths for f in list_files(path) if not _COMPANIONS.search(f.relative)]
    every_file, files = files, [file for file in files if not wanted or wanted(file.name)]
    if every_file and not files:
        raise WideDeepError(f"No file of {name} passes the filter.")
    refuse_tables_around(file.location for file in files)
    listing = Listing([locate(path) for path in paths], files)
    with listing.explaining_errors():
        return _source_of(name, files, listing, options, len(files) < len(every_file), keep_blank)


def _source_of(
    name: str,
    files: Sequence[DataFile],
    listing: Listing,
    options: DataConfig,
    picked: bool,
    keep_blank: bool,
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
            tables.append((reader_for(file, head, options, keep_blank), partition_columns(file)))
    if records and tables:
        raise WideDeepError(
            f"{name} holds both TFRecords ({records[0].file.name}) and other files "
            f"({tables[0][0].name}). Pick one kind with a glob."
        )
    readers = {reader.name: reader for reader, _ in tables}
    refuse_copies(
        ListedFile(
            file, head, partition_columns(file), shards.get(file.name), readers.get(file.name)
        )
        for file, head in zip(files, heads, strict=True)
    )
    if tables:
        return TableSource(name, tables, stamp, listing)
    if not records:
        raise WideDeepError(f"{name} has no rows.")
    return RecordSource(name, records, manifest, stamp, listing)


def partition_columns(file: DataFile) -> dict[str, str | None]:
    """The columns that Hive and Spark keep in the names of folders."""
    folders = [part.partition("=") for part in file.relative.split("/")[:-1]]
    return {
        unquote(key): None if value == NULL_PARTITION else unquote(value)
        for key, equals, value in folders
        if equals
    }
