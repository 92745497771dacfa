"""Checks a source against its config, and writes it as shuffled shards."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from widedeep.config import Config, schema_of
from widedeep.core import Field, Schema, WideDeepError, logger
from widedeep.data import arrays, labels
from widedeep.data.encoding import encode_examples
from widedeep.data.holdout.choice import Holdout
from widedeep.data.locations import cell_error
from widedeep.data.parallel import ordered_map, prefetched
from widedeep.data.progress import stage, with_progress
from widedeep.data.shards.manifest import Manifest, Shard
from widedeep.data.shards.records import ShardWriter, frame_records
from widedeep.data.shards.shuffle import Shuffler
from widedeep.data.shards.splits import Splitter
from widedeep.data.shards.wild_labels import WildLabels
from widedeep.data.sources import Batch, Source

_SHARD_BYTES = 256 << 20
# What the interpreter, the libraries and the batches in hand take of `data.memory_mb`.
_RUNTIME_MB = 440


class CheckedBatch(NamedTuple):
    batch: Batch
    # Which rows to train on, and which of them have each label.
    rows: np.ndarray
    labelled: dict[str, np.ndarray]
    # The first label's classes or values, of those that have it.
    targets: np.ndarray


def checked_batches(
    source: Source, config: Config, keep: Sequence[str] = (), others: Sequence[Field] = ()
) -> Iterator[CheckedBatch]:
    """The batches of a source, refusing whatever training would fail on or misread.

    Their Examples hold the fields `others` too.
    """
    schema, read, skipped = schema_of(config), 0, 0
    by_label = schema.by_label()
    # Without the label by which rows were sampled, a row's share of the data is unknown.
    sampled = next((name for name, label in config.labels.items() if label.sampled_negatives), None)
    wild = {
        name: WildLabels(name, f"labels.{name}" if schema.labels else "label")
        for name, label in config.labels.items()
        if label.refuses_outliers
    }
    for batch in with_progress(
        source.batches([*schema.training_fields, *others], config.data, keep)
    ):
        has = {name: labels.labelled(batch, each) for name, each in by_label.items()}
        rows = has[sampled] if sampled else np.any(list(has.values()), axis=0)
        if not (config.data.skip_unlabelled or rows.all()):
            _refuse_unlabelled(batch, schema, rows, sampled)
        has = {name: filled & rows for name, filled in has.items()}
        targets = [labels.targets(batch, each, has[name]) for name, each in by_label.items()]
        for name, values in zip(by_label, targets, strict=True):
            if name in wild:
                wild[name].add(values, np.flatnonzero(has[name]), batch.locate)
        labels.example_weights(batch, schema, rows)
        for name, weights in config.item_weights.items():
            _check_list_weights(batch, name, weights)
        yield CheckedBatch(batch, rows, has, targets[0])
        read, skipped = read + len(batch), skipped + int((~rows).sum())
    label = f"label {sampled!r}" if sampled and schema.labels else "label"
    if skipped == read:
        raise WideDeepError(f"No row of {source.name} has a {label}.")
    for each in wild.values():
        each.refuse()
    if skipped:
        logger.warning(
            "Skipped %s of %s rows, which have no %s.", f"{skipped:,}", f"{read:,}", label
        )


def _refuse_unlabelled(batch: Batch, schema: Schema, rows: np.ndarray, sampled: str | None) -> None:
    if not schema.labels:
        labels.targets(batch, schema)  # which has the words for one label
    fault = f"all labels ({', '.join(map(repr, schema.by_label()))}) are empty or marked as missing"
    if sampled:
        fault = f"the label {sampled!r} is empty, but with sampled_negatives every row needs it"
    raise WideDeepError(
        f"{batch.locate(int(rows.argmin()))}: {fault}. Fill it in, or train with "
        "--set data.skip_unlabelled=true."
    )


def _check_list_weights(batch: Batch, name: str, weights: str) -> None:
    ids, values = (arrays.list_sizes(batch.wire(key)) for key in (name, weights))
    if len(wrong := np.flatnonzero(ids != values)):
        row = int(wrong[0])
        reason = f"has {values[row]} weights for the {ids[row]} values of {name!r}"
        raise cell_error(batch.locate(row), weights, batch.wire(weights)[row].as_py(), reason)


def write_shards(
    source: Source,
    config: Config,
    folders: Mapping[str | None, Path],
    gzip: bool = False,
    splitter: Splitter | None = None,
    by_group: bool = False,
    holdout: Holdout | None = None,
    traced: Sequence[Field] = (),
) -> list[Manifest]:
    """Fills a new folder for each part of a split, or the one folder under None.

    `by_group` shuffles the groups, and keeps the rows of each together. `holdout` gets its column.
    The fields `traced` are written too, though training does not read them.
    """
    options, plain, columns = config.data, True, schema_of(config).training_fields
    keep = [*splitter.keep] if splitter else []
    others = [*(holdout.lacking(columns) if holdout else []), *traced]
    columns += others
    if holdout and holdout.carried:
        keep, others = list(dict.fromkeys([*keep, holdout.source_fields[0].name])), []
    buffer_bytes = ((options.memory_mb - _RUNTIME_MB) << 19) // len(folders)

    def frame(checked: CheckedBatch) -> tuple[CheckedBatch, pa.Array]:
        batch = checked.batch
        if holdout and holdout.carried:  # Examples merge when they are joined
            added = encode_examples(
                {holdout.fields[0].name: holdout.carried_values(batch, options)}
            )
            return checked, frame_records(arrays.joined([batch.examples, added]))
        return checked, frame_records(batch.examples) if batch.framed is None else batch.framed

    with ExitStack() as stack:
        stack.enter_context(stage("Converting", source.counted_rows))
        shufflers, counts = [], {part: Counter[str]() for part in folders}
        for folder in folders.values():
            folder.mkdir(parents=True, exist_ok=True)
            shuffler = Shuffler(options.seed, buffer_bytes, folder)
            shufflers.append(stack.enter_context(closing(shuffler)))
        batches = checked_batches(source, config, keep, others)
        for (batch, rows, labelled, _), framed in ordered_map(frame, batches):
            plain &= batch.plain
            parts = splitter(batch) if splitter else 0
            for index, part in enumerate(folders):
                chosen = rows & (parts == index)
                groups = batch.wire(options.group or "").filter(chosen) if by_group else None
                shufflers[index].add(framed if chosen.all() else framed.filter(chosen), groups)
                counts[part].update(
                    {name: int(has[chosen].sum()) for name, has in labelled.items()}
                )
        manifests = []
        for (part, folder), shuffler in zip(folders.items(), shufflers, strict=True):
            if not shuffler.rows:
                raise WideDeepError(f"The split leaves no rows for {part!r}.")
            count = math.ceil(max(shuffler.rows / options.shard_rows, shuffler.size / _SHARD_BYTES))
            # Closing waits for the thread, which must not outlive the shuffler's spill file.
            with (
                closing(prefetched(shuffler.drain())) as pieces,
                stage("Writing shuffled shards", shuffler.rows),
            ):
                shards = _write(with_progress(pieces), shuffler.rows, count, folder, gzip)
            manifest = Manifest(
                columns=columns,
                shards=shards,
                shuffled=True,
                config=config.model_dump(mode="json", exclude_unset=True, exclude_none=True),
                labelled=counts[part] if config.other_labels else None,
                plain=plain,
                split=part,
            )
            manifest.save(folder)
            manifests.append(manifest)
        return manifests


def _write(
    pieces: Iterable[pa.Array], rows: int, count: int, folder: Path, gzip: bool
) -> list[Shard]:
    shards, pieces, count = [], iter(pieces), min(count, rows)
    piece = pa.array([], pa.large_binary())
    for index in range(count):
        name = f"part-{index:05d}-of-{count:05d}.tfrecord{'.gz' if gzip else ''}"
        wanted = rows // count + (index < rows % count)
        with open(folder / name, "wb") as file:
            writer = ShardWriter(file, gzip)
            while lacking := wanted - writer.rows:
                piece = piece if len(piece) else next(pieces)
                writer.write_framed(piece[:lacking])
                piece = piece[lacking:]
            shards.append(writer.finish(name))
    return shards
