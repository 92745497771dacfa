"""Counts a plan's target encodings, in one pass over all training rows."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from widedeep.config import Config
from widedeep.model.encodings.keys import EncodingKeys
from widedeep.model.features import FeatureValues
from widedeep.model.features.binning import find_knots
from widedeep.model.features.columns import Columns
from widedeep.model.features.parsing import Parsed
from widedeep.model.features.reader import FeatureReader, NumberColumn
from widedeep.model.spec import NetworkSpec
from widedeep.model.statistics import EncodingTable
from widedeep.trainer.encodings.counter import SumCounter
from widedeep.trainer.encodings.folds import Folds, long_groups
from widedeep.trainer.encodings.out_of_fold import OutOfFold
from widedeep.trainer.encodings.rates import row_sums, target_of
from widedeep.trainer.input.batches import window_rows
from widedeep.trainer.input.groups import group_keys
from widedeep.trainer.input.records import with_options, without_autograph
from widedeep.trainer.input.sample import Sample
from widedeep.trainer.input.split import Split
from widedeep.trainer.stored.encodings import EncodingCounts, Target
from widedeep.trainer.warm_start.encodings import CarriedEncodings

_ROWS_AT_ONCE = 1 << 18


class _Rows(NamedTuple):
    keys: np.ndarray  # [N, encodings]
    fold: np.ndarray
    group: np.ndarray
    sums: np.ndarray  # each label's `row_sums`, side by side


def count_encodings(
    config: Config,
    spec: NetworkSpec,
    split: Split,
    sample: Sample,
    values: FeatureValues,
    carried: CarriedEncodings,
) -> tuple[list[EncodingTable], EncodingCounts]:
    """`spec` has `config`'s features, but no encodings yet. `values` are those of the `sample`."""
    encodings, folds = config.target_encodings, Folds.of(split)
    labels = [config.encoded_label(each) for each in encodings]
    known, weights = sample.labels(config), sample.traffic_weights(config)
    targets = {
        label: carried.targets.get(label) or target_of(config.labels[label], known[label], weights)
        for label in labels
    }
    edges, counters = [], []
    for number, (each, label) in enumerate(zip(encodings, labels, strict=True)):
        _, bins, features = config.encoding_id(each)
        table = carried.tables.get(number)
        edges.append(table.edges if table else edges_of(spec.reader, values, features, bins))
        counters.append(SumCounter(each, targets[label], folds.count))
        if table and number in carried.sums:
            counters[-1].carry(table, carried.sums[number], carried.decay)

    windows = _windows(spec, split, EncodingKeys(spec.reader, encodings, edges), targets)
    ends, spans = np.cumsum([2 + len(each.centre) for each in targets.values()])[:-1], []
    while batch := list(islice(windows, _ROWS_AT_ONCE // window_rows(spec.reader))):
        rows = _Rows(*map(np.concatenate, zip(*batch, strict=True)))
        sums = dict(zip(targets, np.split(rows.sums, ends, 1), strict=True))
        for counter, label, keys in zip(counters, labels, rows.keys.T, strict=True):
            counter.add(keys, rows.fold, sums[label])
        if folds.cuts and config.data.group:
            spans.append((rows.group, rows.fold.astype(np.int8)))
    tables, all_sums = zip(*map(SumCounter.finish, counters, edges), strict=True)
    counts = EncodingCounts([targets[label] for label in labels], list(all_sums))
    if spans:
        groups, slices = map(np.concatenate, zip(*spans, strict=True))
        counts = replace(counts, long_groups=long_groups(groups, slices))
    return list(tables), counts


def edges_of(
    reader: FeatureReader, sample: FeatureValues, features: Sequence[str], bins: int
) -> np.ndarray:
    """`EncodingTable.edges`, for features in sorted order."""
    edges = np.full((len(features), bins), np.inf, np.float32)
    for row, name in zip(edges, features, strict=True):
        if name not in reader.keyed:
            values = np.asarray(sample.numbers)[:, reader.numbers.index(NumberColumn(name))]
            own = find_knots(values[~np.isnan(values)], bins)[1:bins]
            row[: len(own)] = own
    return edges


def sample_inputs(
    spec: NetworkSpec, counts: EncodingCounts, split: Split, sample: Sample
) -> list[np.ndarray]:
    """`EncodingCounts.sample_inputs`, for the split's `stored_sample`."""
    if sample.fold is None:
        return []
    folds = replace(Folds.of(split), members=1)
    served = spec.transform(sample.read(spec.reader))
    inputs = OutOfFold(spec, counts, folds)(served, sample.fold, sample.groups, sample.examples)
    found: dict[int, np.ndarray] = {}
    for part, each in spec.layout.encodings.items():
        found |= zip(
            each.numbers, np.split(inputs[part].numpy(), len(each.numbers), 1), strict=True
        )
    return [found[number] for number in sorted(found)]


def _windows(
    spec: NetworkSpec, split: Split, keys: EncodingKeys, targets: Mapping[str, Target]
) -> Iterator[_Rows]:
    schema, folds, records = spec.schema, Folds.of(split), split.final.training.numbered_by_place()
    others, transform = schema.training_fields[len(schema.features) :], spec.transform

    def read(numbers: tf.Tensor, examples: tf.Tensor) -> tuple:
        parsed = spec.reader.parse(examples, others, records.plain)
        groups = group_keys(parsed[schema.group.name], examples) if schema.group else None
        fold = records.fold_of(numbers, groups, folds.row_folds, examples)
        values = Columns([(spec.reader, spec.reader.read(parsed, fold))])
        own = keys.joined(keys.of_factors(values, transform.usual_keys))
        columns = tuple(parsed.matrix([field]) for field in others)
        return own, folds.of_rows(fold, examples), examples, columns

    windows = records.windows(window_rows(spec.reader)).map(without_autograph(read))
    for own, fold, examples, columns in with_options(windows.prefetch(1)):
        rows = Sample(schema, examples, Parsed([[field] for field in others], columns, {}))
        labels, weights = rows.labels(spec.config), rows.traffic_weights(spec.config)
        sums = [row_sums(target, labels[label], weights) for label, target in targets.items()]
        yield _Rows(own.numpy(), fold.numpy(), rows.requests, np.hstack(sums))
