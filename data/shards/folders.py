"""Checks a folder of shards against its manifest, and removes only what a conversion wrote."""

import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

from widedeep.core import WideDeepError
from widedeep.data.shards.manifest import LEARNED_FILES, MANIFEST_NAME, Manifest, Shard
from widedeep.data.shards.records import file_checksum
from widedeep.data.storage import DataFile, Location

_DIGEST = r"[0-9a-f]{24}"
_SHARD = r"part-\d{5,}-of-\d{5,}\.tfrecord(\.gz)?"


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
            ours |= set(LEARNED_FILES) if "events" in manifest.config else set()
    if foreign := sorted(set(found) - ours):
        raise WideDeepError(
            f"{output} holds {foreign[0]}, which convert did not write there. "
            "Give a new or empty folder."
        )
    return found


def noted_folder(note: Path) -> str | None:
    """The folder that a `.source` file names, unless the file is missing or damaged."""
    text = note.read_text(errors="replace") if note.is_file() else ""
    return text if re.fullmatch(_DIGEST, text) else None


def whole_manifest(folder: Path) -> Manifest | None:
    """The folder's manifest, if every shard in it has its checksum."""
    with suppress(WideDeepError, FileNotFoundError):
        manifest = Manifest.load(folder)
        for shard in manifest.shards if manifest else ():
            with open(folder / shard.name, "rb") as file:
                if file_checksum(file) != shard.checksum:
                    return None
        return manifest
    return None


def move_shards(source: Path, target: Path) -> None:
    """Leaves other files in `target`. The manifest goes last, as it marks the shards as whole."""
    target.mkdir(exist_ok=True)
    for file in sorted(source.iterdir(), key=lambda file: file.name == MANIFEST_NAME):
        os.replace(file, target / file.name)


def remove_shards(work_dir: Path, keep: Collection[Path]) -> None:
    """Removes what conversions wrote, but for the folders and notes `keep`, and notes of those."""
    kept = {path.name for path in keep}
    for entry in list(work_dir.glob("*")):
        if entry.name in kept or entry.is_symlink():
            continue
        if re.fullmatch(rf"{_DIGEST}\.source", entry.name) and entry.is_file():
            if noted_folder(entry) not in kept:
                entry.unlink()
        elif re.fullmatch(_DIGEST, entry.name) and entry.is_dir():
            for file in list(entry.iterdir()):
                is_ours = file.name == MANIFEST_NAME or re.fullmatch(_SHARD, file.name)
                if is_ours and not file.is_symlink():
                    file.unlink()
            with suppress(OSError):  # it holds something of the user's
                entry.rmdir()
