"""Refuses the files of a table format that keeps its own record of which rows are current."""

import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence

from fsspec import AbstractFileSystem

from widedeep.core import WideDeepError
from widedeep.data.storage.base import Location
from widedeep.data.storage.listing import is_denial, names_in

# The folder at a table's root that holds that record, and a name in the folder.
_MARKERS = {
    "a Delta Lake": ("_delta_log", ""),
    "an Iceberg": ("metadata", r"[^/]+\.metadata\.json$"),
    "a Hudi": (".hoodie", ""),
    "a Paimon": ("snapshot", r"snapshot-\d+$"),
    "a Lance": ("_versions", r"[^/]+\.manifest$"),
}
_PATTERNS = {
    **{table: f"/{re.escape(folder)}/{name}" for table, (folder, name) in _MARKERS.items()},
    "a transactional Hive": r"/(delete_)?delta_\d+_\d+[^/]*/bucket_\d+",
}


def refuse_tables_below(folder: Location, paths: Sequence[str]) -> None:
    """`paths` are those of the folder's files, relative to it and with a slash in front."""
    if table := _table_of(paths):
        raise _refusal(f"{folder} holds {table} table")


def refuse_tables_around(files: Iterable[Location]) -> None:
    """For files that a glob, a partition's folder or their own names have picked from a table."""
    seen = set()
    for file in files:
        if not re.search(r"\.(parquet|orc)$|/bucket_\d+[^/]*$", file.path):
            continue
        paths, folder = [file.path], file.path
        while (folder := posixpath.dirname(folder)).strip("/") and (file.fs, folder) not in seen:
            seen.add((file.fs, folder))
            if "=" not in posixpath.basename(folder):  # a partition is no table's root
                with file.access() as fs:
                    paths += _markers_in(fs, folder)
        if table := _table_of(paths):
            raise _refusal(f"{file} is part of {table} table")


def _markers_in(fs: AbstractFileSystem, root: str) -> Iterator[str]:
    for folder, _ in _MARKERS.values():
        try:
            yield from (f"/{folder}/{name}" for name in names_in(fs, f"{root}/{folder}"))
        except OSError as error:
            if not is_denial(error):  # credentials may be limited to a prefix below the root
                raise


def _table_of(paths: Sequence[str]) -> str | None:
    found = (t for t, pattern in _PATTERNS.items() if any(map(re.compile(pattern).search, paths)))
    return next(found, None)


def _refusal(cause: str) -> WideDeepError:
    return WideDeepError(
        f"{cause}. Its files may hold rows that were since changed or deleted. Read it with its "
        "own library or with Spark, and give the rows as a DataFrame, or as plain Parquet in "
        "another folder."
    )
