"""What a save does to the folder: the manifests that its shards join, and the files it replaces."""

import posixpath
import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from widedeep.core import Field, WideDeepError
from widedeep.core.tfrecord import starts_record
from widedeep.data.shards.manifest import MANIFEST_NAME, Manifest
from widedeep.data.spark.options import SparkOptions
from widedeep.data.spark.partitions import names_in
from widedeep.data.storage import Location
from widedeep.data.storage.compression import decompressed

HOLDS_DATA = "already holds data"
_HIDDEN = re.compile(r"(^|/)[_.]")
_LEFT_BY_WRITERS = re.compile(r"^_temporary|(^|/)(_SUCCESS|_manifest\.json|\.[^/]*\.crc)$")


class SavePlan(NamedTuple):
    # By subfolder. One that holds another program's unchecked files has none.
    manifests: dict[str, Manifest]
    replaced: list[str]


def subfolder(path: str) -> str:
    """Empty, or ending with a slash."""
    return path.removesuffix(posixpath.basename(path))


def plan_save(
    folder: Location,
    job: str,
    options: SparkOptions,
    overwrite: bool,
    fields: Sequence[Field],
    partition_by: Sequence[str],
    written: Collection[str],
) -> SavePlan:
    """`written` are the subfolders that get shards. Refuses a save that would harm the folder."""
    if folder.is_file():
        raise WideDeepError(f"{folder} {HOLDS_DATA}: it is a file, not a folder.")
    names = [name for name in folder.files() if job not in name]
    data = [name for name in names if not _HIDDEN.search(name)]
    if data and options.only_if_empty:
        raise WideDeepError(
            f'{folder} {HOLDS_DATA}. Choose another path, or add .mode("overwrite") or '
            '.mode("append").'
        )
    filled = set(map(subfolder, data))
    listing = {subfolder(name) for name in names if posixpath.basename(name) == MANIFEST_NAME}
    existing = {sub: m for sub in sorted(filled & listing) if (m := Manifest.load(folder / sub))}
    listed = {sub + shard.name for sub, manifest in existing.items() for shard in manifest.shards}
    for name in set(data) - listed:
        if not _holds_records(folder / name):
            raise WideDeepError(
                f"{folder} holds {name}, which is no TFRecord file and will not be replaced. "
                "Choose another path, or remove it."
            )
    fresh = Manifest(
        columns=fields, shards=[], plain=bool(fields), partitioned=bool(partition_by) or None
    )
    manifests = dict.fromkeys(written, fresh)
    replaces_all = overwrite and not (partition_by and options.dynamic_overwrite)
    if partition_by and not replaces_all:
        _require_layout(folder, data, partition_by)
        for manifest in existing.values():
            _merged(manifest.columns, fields, folder.name)
    if overwrite:
        old = [*data, *filter(_LEFT_BY_WRITERS.search, names)]
        rewritten = {sub + MANIFEST_NAME for sub in written}
        replaced = (name for name in old if replaces_all or subfolder(name) in written)
        return SavePlan(manifests, [name for name in replaced if name not in rewritten])
    for sub in written:
        if before := existing.get(sub):
            columns = _merged(before.columns, fields, folder.name)
            joined = {
                "columns": columns,
                "shards": before.shards,
                "plain": before.plain and fresh.plain,
            }
            manifests[sub] = fresh.model_copy(update=joined)
        elif any(name.startswith(sub) for name in filled):
            del manifests[sub]
    return SavePlan(manifests, [])


def _require_layout(folder: Location, data: Sequence[str], partition_by: Sequence[str]) -> None:
    for name in data:
        if names_in(name) != list(partition_by):
            raise WideDeepError(
                f"{folder} holds {name}, which is not partitioned by {', '.join(partition_by)}."
            )


def _holds_records(file: Location) -> bool:
    with (
        file.fs.open(file.path, block_size=1 << 16) as raw,
        decompressed(raw, file.name) as content,
    ):
        head = content.read(12)
    return not head or starts_record(head)


def _merged(existing: Sequence[Field], added: Sequence[Field], folder: str) -> list[Field]:
    if not existing or not added:
        return []
    # What `convert` knew about a column, such as its length, need not hold for the new rows.
    lasting = {"name", "kind", "list", "date", "fractions"}
    merged = {f.name: Field(**f.model_dump(include=lasting)) for f in existing}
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
