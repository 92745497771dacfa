"""Refuses two files of the same rows, which would count twice and validate on training rows."""

import hashlib
import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping
from contextlib import nullcontext
from itertools import accumulate, islice
from typing import NamedTuple

from widedeep.core import WideDeepError
from widedeep.data.shards.manifest import Shard
from widedeep.data.shards.records import read_records
from widedeep.data.sources.base import Reader
from widedeep.data.storage import DataFile
from widedeep.data.storage.compression import decompressed

_FORMAT_SUFFIXES = re.compile(
    r"(\.(csv|tsv|txt|jsonl?|ndjson|parquet|feather|arrow|orc|xlsx?|gz|bz2|xz|zst|lz4|zip|bak))+$"
)


class ListedFile(NamedTuple):
    file: DataFile
    # The first bytes of its content. Empty for a shard, and for an empty file.
    head: bytes
    partition: Mapping[str, str | None]
    shard: Shard | None
    # None for TFRecords.
    reader: Reader | None


def refuse_copies(listed: Iterable[ListedFile]) -> None:
    files = [each for each in listed if each.head or each.shard]
    # Only the files that start alike are read on, and then only those that go on alike.
    equal = _alike([files], lambda each: (_start(each), *each.partition.items()))
    equal = _alike(_alike(equal, lambda each: _digest(each.file, 1)), lambda e: _digest(e.file))
    # A writer's tasks may each leave a file with no row, or by chance with the same one.
    for first, second, *_ in (group for group in equal if _has_rows(group[0], 2)):
        raise WideDeepError(
            f"{first.file.name} and {second.file.name} hold the same rows. Remove one, or pick "
            "the files with a glob."
        )
    named_alike = _alike([files], lambda each: _FORMAT_SUFFIXES.sub("", each.file.name))
    for first, second, *_ in named_alike:
        raise WideDeepError(
            f"{first.file.name} and {second.file.name} are named like two copies of the same rows. "
            "Remove one, or pick the files with a glob. If their rows differ, rename one."
        )


def _alike(
    groups: Iterable[list[ListedFile]], key: Callable[[ListedFile], Hashable]
) -> list[list[ListedFile]]:
    """Splits each group by `key`, and drops the files that are left alone."""
    found = defaultdict(list)
    for number, group in enumerate(groups):
        for each in group:
            found[number, key(each)].append(each)
    return [group for group in found.values() if group[1:]]


def _start(each: ListedFile) -> Hashable:
    """The shards of one manifest are never copies of each other, so a shard's name counts."""
    return (posixpath.basename(each.file.name), each.shard.checksum) if each.shard else each.head


def _digest(file: DataFile, most_megabytes: int | None = None) -> bytes:
    digest = hashlib.sha256()
    with file.open() as raw:
        # A workbook is a zip archive of several files, and is compared as it is stored.
        is_archive = raw.read(2) == b"PK"
        raw.seek(0)
        with nullcontext(raw) if is_archive else decompressed(raw, file.name) as content:
            for block in islice(iter(lambda: content.read(1 << 20), b""), most_megabytes):
                digest.update(block)
    return digest.digest()


def _has_rows(each: ListedFile, least: int) -> bool:
    if each.reader:
        chunks = each.reader.chunks(None) if each.reader.header() != [] else ()
        return any(rows >= least for rows in accumulate(len(chunk.table) for chunk in chunks))
    with each.file.open() as file:
        return any(n >= least for n in accumulate(map(len, read_records(file, each.file.name))))
