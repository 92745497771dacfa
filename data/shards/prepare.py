"""From whatever the user gave to what the trainer reads: a complete config and local shards."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np

from widedeep.config import Config, LabelConfig, schema_of
from widedeep.core import WideDeepError, logger, task_of
from widedeep.data.holdout.choice import Holdout
from widedeep.data.progress import stage
from widedeep.data.shards.conversion import checked_batches, write_shards
from widedeep.data.shards.folders import move_shards, noted_folder, whole_manifest
from widedeep.data.shards.manifest import Manifest
from widedeep.data.shards.records import file_checksum
from widedeep.data.sources import Listing, RecordSource, Source, open_source
from widedeep.data.storage import list_files, scratch_beside, staged
from widedeep.data.storage.compression import compression_of

LARGE_BYTES = 32 << 20


@dataclass(frozen=True)
class ShardFile:
    """`rows` consecutive records of a file, after the first `skip`."""

    path: Path
    rows: int
    gzip: bool
    skip: int = 0
    # The place of the file's first record among those of all files.
    place: int = 0


@dataclass(frozen=True)
class Shards:
    """Local TFRecord files, none of them empty, whose every row fits the config."""

    files: Sequence[ShardFile]
    # Equal for equal content.
    fingerprint: str
    # True if no scalar is a typed empty list.
    plain: bool
    # The subfolder of the work folder that holds them; None if they are the user's own files.
    folder: Path | None = None
    # Those of several labels that no row has.
    empty_labels: frozenset[str] = frozenset()
    # If not, their first rows are no sample of them.
    shuffled: bool = True
    listing: Listing = field(default_factory=Listing, compare=False)

    @property
    def rows(self) -> int:
        return sum(file.rows for file in self.files)

    def describe(self) -> str:
        order = "" if self.shuffled else ", not shuffled"
        return f"{self.rows:,} rows with fingerprint {self.fingerprint}{order}"


def prepare_shards(
    data: Any, config: Config, work_dir: Path, holdout: Holdout | None = None
) -> Shards:
    """Checked shards: a shuffled copy in `work_dir`, unless the user's own files will do.

    They do if widedeep has shuffled them, or with `data.reshuffle = false`.
    """
    source = open_source(data, config.data)
    # A note for each source and config names the folder of their shards, so that it is reused.
    recipe: tuple[str | None, ...]
    recipe = (source.stamp, schema_of(config).model_dump_json(), config.data.model_dump_json())
    recipe += tuple(name for name, label in config.labels.items() if label.sampled_negatives)
    recipe += ("whole groups",) * config.needs_whole_groups
    holdout = holdout if holdout and holdout.lacking(schema_of(config).training_fields) else None
    recipe += tuple(map(repr, holdout.source_fields if holdout else ()))
    note = work_dir / f"{_digest(recipe)}.source"
    if source.stamp and (noted := noted_folder(note)) and (shards := _stored(work_dir / noted)):
        return shards
    with source.listing.explaining_errors():
        if isinstance(source, RecordSource) and (shards := _own(source, config)):
            return shards
        shards = _shuffled_copy(source, config, work_dir, holdout)
    if source.stamp and shards.folder:
        with staged(note) as fresh:
            fresh.write_text(shards.folder.name)
    return shards


def training_shards(
    source: Source, config: Config, work_dir: Path, holdout: Holdout | None = None
) -> Shards:
    """`prepare_shards` for rows to learn from, which must have values of every label."""
    shards = prepare_shards(source, config, work_dir, holdout)
    if empty := [name for name in config.labels if name in shards.empty_labels]:
        raise WideDeepError(f"{source.name}: the label {empty[0]!r} is empty in every row.")
    return shards


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:24]


def _fingerprint(manifest: Manifest) -> str:
    return _digest([(shard.rows, shard.checksum) for shard in manifest.shards])


def _listed(manifest: Manifest, folder: Path, listing: Listing) -> Shards:
    filled = [shard for shard in manifest.shards if shard.rows]
    places = accumulate((shard.rows for shard in filled), initial=0)
    files = [
        ShardFile(folder / shard.name, shard.rows, shard.compression == "gzip", 0, place)
        for shard, place in zip(filled, places, strict=False)
    ]
    empty = frozenset(name for name, rows in (manifest.labelled or {}).items() if not rows)
    return Shards(files, _fingerprint(manifest), manifest.plain, None, empty, listing=listing)


def _stored(folder: Path) -> Shards | None:
    """An earlier conversion, if it is all still there and undamaged."""
    manifest = whole_manifest(folder)
    if not manifest or _fingerprint(manifest) != folder.name:
        return None
    return _copy_at(folder, manifest)


def _copy_at(folder: Path, manifest: Manifest) -> Shards:
    files = [file for shard in manifest.shards for file in list_files(folder / shard.name)]
    return replace(_listed(manifest, folder, Listing(files=files)), folder=folder)


def _shuffled_copy(
    source: Source, config: Config, work_dir: Path, holdout: Holdout | None
) -> Shards:
    if is_large(source):
        logger.info("Checking %s, and writing a shuffled copy to %s...", source.name, work_dir)
    with scratch_beside(work_dir / "shards") as scratch:
        [manifest] = write_shards(
            source, config, {None: scratch}, by_group=config.needs_whole_groups, holdout=holdout
        )
        folder = work_dir / _fingerprint(manifest)
        if not _stored(folder):
            move_shards(scratch, folder)
    logger.info("Converted %s rows of %s", f"{manifest.rows:,}", source.name)
    return _copy_at(folder, manifest)


def is_large(source: Source) -> bool:
    """Whether a source is of enough TFRecords for their check and their copy to take long."""
    return isinstance(source, RecordSource) and source.size >= LARGE_BYTES


def _own(source: RecordSource, config: Config) -> Shards | None:
    """The user's files, if they are to be read in place and can be."""
    manifest = source.manifest
    if config.needs_whole_groups or not _is_local(source):
        return None
    if not (manifest and manifest.shuffled):
        shards = checked_in_place(source, config) if config.data.reshuffle is False else None
        return shards and replace(shards, shuffled=False)
    if _manifest_covers(source, manifest, config):
        return _listed(manifest, Path(source.files[0].file.location.path).parent, source.listing)
    return checked_in_place(source, config)


def _is_local(source: RecordSource) -> bool:
    return bool(source.stamp) and all(entry.file.location.local for entry in source.files)


def checked_in_place(source: RecordSource, config: Config) -> Shards | None:
    """None if TensorFlow cannot read the records as they are."""
    if not _is_local(source):
        return None
    files, codecs = [entry.file for entry in source.files], []
    for file in files:
        with file.open() as content:
            codecs.append(compression_of(content))
    if not {*codecs} <= {None, "gzip"}:
        return None
    plain, empty, labels = True, frozenset(config.labels), LabelOrder()
    with stage("Checking the records", source.counted_rows):
        for batch, rows, labelled, targets in checked_batches(source, config):
            if batch.framed is None or not rows.all():
                return None
            plain &= batch.plain
            labels.add(targets)
            empty -= {name for name, has in labelled.items() if has.any()}
    if labels.is_sorted and config.data.reshuffle is False:
        message = "%s looks sorted by its label, which trains badly. Remove data.reshuffle = false."
        logger.warning(message, source.name)
    found, checksums, place = [], [], 0
    with source.listing.unchanged():
        for file, codec in zip(files, codecs, strict=True):
            with file.open() as content:
                checksums.append(file_checksum(content))
            if rows_held := source.rows[file.name]:
                found.append(
                    ShardFile(Path(file.location.path), rows_held, codec == "gzip", 0, place)
                )
                place += rows_held
    source.listing.checksums.update(zip((file.name for file in files), checksums, strict=True))
    return Shards(found, _digest(checksums), plain, None, empty, listing=source.listing)


def _manifest_covers(source: RecordSource, manifest: Manifest, config: Config) -> bool:
    """Whether the rows were checked, when written, for all that `config` needs."""
    if not (manifest.config and source.declares(schema_of(config).training_fields)):
        return False
    written = Config.from_dict(manifest.config)
    if config.label.weight not in (None, written.label.weight):
        return False
    if not all(_was_checked(written.labels.get(name), now) for name, now in config.labels.items()):
        return False
    counts = manifest.labelled or {written.label.column: manifest.rows}
    complete = {name for name, rows in counts.items() if rows == manifest.rows}
    if sampled := {name for name, label in config.labels.items() if label.sampled_negatives}:
        labelled = sampled <= complete
    else:
        labelled = counts.keys() <= config.labels.keys() or not complete.isdisjoint(config.labels)
    return labelled and config.item_weights.items() <= written.item_weights.items()


def _was_checked(then: LabelConfig | None, now: LabelConfig) -> bool:
    if then is None or task_of(now).loss.lowest_label > task_of(then).loss.lowest_label:
        return False
    return not now.classes or bool(then.classes and {*then.classes} <= {*now.classes})


class LabelOrder:
    """Compares the labels of neighbouring rows with those of any two rows."""

    def __init__(self) -> None:
        self._sums = np.zeros(4)

    def add(self, labels: np.ndarray) -> None:
        self._sums += (len(labels), labels.sum(), (labels**2).sum(), (np.diff(labels) ** 2).sum())

    @property
    def is_sorted(self) -> bool:
        _, mean, mean_square, mean_step = self._sums / max(self._sums[0], 1)
        # In a random order, the mean squared step is twice the variance.
        return bool(mean_step < 0.5 * (mean_square - mean**2))
