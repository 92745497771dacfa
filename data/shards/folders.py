"""Checks the files of a folder against its manifest."""

import posixpath
from collections import defaultdict
from collections.abc import Sequence

from widedeep.core import WideDeepError
from widedeep.data.shards.manifest import MANIFEST_NAME, Manifest, Shard
from widedeep.data.shards.records import file_checksum
from widedeep.data.storage import DataFile, Location


def match_manifests(
    name: str, files: Sequence[DataFile], picked: bool = False
) -> tuple[dict[str, Shard], Manifest | None]:
    """The entry of each listed file, and the manifest if the files are just one's shards."""
    folders = defaultdict(list)
    for file in files:
        folders[posixpath.dirname(file.name)].append(file)
    shards, splits, whole = {}, {}, list[Manifest]()
    for folder, found in folders.items():
        if not (manifest := Manifest.load(folder or ".")):
            continue
        listed = {posixpath.join(folder, shard.name): shard for shard in manifest.shards}
        names = {file.name for file in found}
        # A file, a glob or a filter may pick some shards; a folder must be as its manifest says.
        if not picked and any(file.relative for file in found):
            for absent in sorted(listed.keys() - names):
                raise WideDeepError(f"{absent} is in its manifest, but missing. Copy it again.")
            for extra in sorted(names - listed.keys()):
                raise WideDeepError(
                    f"{extra} is not in the {MANIFEST_NAME} beside it. Move it to another folder."
                )
            if manifest.split and "/" in found[0].relative:
                splits[manifest.split] = folder
        for file in found:
            if shard := listed.get(file.name):
                shards[file.name] = shard
                _check(file, shard)
        if names == listed.keys() and manifest.columns:
            whole.append(manifest)
    if len(splits) > 1:
        raise WideDeepError(f"{name} holds a split. Give one of {', '.join(splits.values())}.")
    return shards, _joined(whole) if len(whole) == len(folders) else None


def _joined(manifests: list[Manifest]) -> Manifest | None:
    """The one manifest, or one for all partitions of a DataFrame."""
    if len(manifests) < 2:
        return next(iter(manifests), None)
    if not all(each.partitioned and each.columns == manifests[0].columns for each in manifests):
        return None
    shards = [shard for each in manifests for shard in each.shards]
    plain = all(each.plain for each in manifests)
    return Manifest(columns=manifests[0].columns, shards=shards, plain=plain)


def _check(file: DataFile, shard: Shard) -> None:
    if file.size != shard.size:
        raise WideDeepError(
            f"{file.name} is truncated or changed: it has {file.size:,} bytes, but its manifest "
            f"lists {shard.size:,}. Copy or write it again."
        )
    # Reading every byte would delay each start, so only a shard touched later is read here.
    # Whoever reads the others verifies the checksums of their records.
    path = file.location.local
    if path and path.stat().st_mtime > path.with_name(MANIFEST_NAME).stat().st_mtime:
        verify_checksum(file, shard)


def verify_checksum(file: DataFile, shard: Shard) -> None:
    with file.open() as content:
        if file_checksum(content) != shard.checksum:
            raise WideDeepError(
                f"{file.name} is corrupt: its checksum is not the one in its manifest. Copy or "
                "write it again."
            )


def converted_files(output: Location) -> list[str]:
    """The files in `output`, which must all be those of an earlier conversion."""
    if output.is_file():
        raise WideDeepError(f"{output} is a file. Give a folder for the shards.")
    found, ours = output.files(), set()
    for path in found:
        folder, name = posixpath.split(path)
        # Only convert stores a config, so Spark's folders are left alone.
        manifest = Manifest.load(output / folder) if name == MANIFEST_NAME else None
        if manifest and manifest.config and (manifest.split or not folder):
            ours |= {path, *(posixpath.join(folder, shard.name) for shard in manifest.shards)}
    if foreign := sorted(set(found) - ours):
        raise WideDeepError(
            f"{output} holds {foreign[0]}, which convert did not write there. "
            "Give a new or empty folder."
        )
    return found
