"""Counts a plan's target encodings, as the counting pass reads the training rows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from widedeep.config import Config
from widedeep.data.parallel import ordered_map
from widedeep.model.encodings.keys import EncodingKeys, UsualKeys
from widedeep.model.features import FeatureValues
from widedeep.model.features.binning import find_knots
from widedeep.model.features.columns import Columns
from widedeep.model.features.reader import FeatureReader, NumberColumn
from widedeep.model.spec import NetworkSpec
from widedeep.model.statistics import EncodingTable
from widedeep.trainer.encodings.counter import SumCounter
from widedeep.trainer.encodings.folds import Folds, long_groups
from widedeep.trainer.encodings.out_of_fold import OutOfFold
from widedeep.trainer.encodings.rates import row_sums, target_of
from widedeep.trainer.input.sample import Sample
from widedeep.trainer.input.split import Split
from widedeep.trainer.stored.encodings import EncodingCounts
from widedeep.trainer.warm_start.encodings import CarriedEncodings

_ROWS_AT_ONCE = 1 << 18


class UncountedRows(NamedTuple):
    """What any encoding needs of some training rows. It holds no strings, which are large."""

    values: Columns
    labels: dict[str, np.ndarray]
    weights: np.ndarray
    fold: np.ndarray
    group: np.ndarray

    @classmethod
    def of(
        cls, rows: Sample, reader: FeatureReader, values: FeatureValues, folds: Folds
    ) -> "UncountedRows":
        no_text = tf.constant([], tf.string)
        lists = {name: each._replace(text=no_text) for name, each in values.lists.items()}
        kept = Columns([(reader, FeatureValues(values.numbers, values.keys, lists=lists))])
        config, fold = reader.config, folds.of_rows(rows.fold, rows.examples).numpy()
        return cls(kept, rows.labels(config), rows.traffic_weights(config), fold, rows.requests)


class CountedRows(NamedTuple):
    keys: np.ndarray  # [encodings, N]
    fold: np.ndarray
    group: np.ndarray
    sums: np.ndarray  # each label's `row_sums`, side by side


class EncodingCounter:
    """Counts `config`'s encodings. `values` are what `reader` has read of the `sample`."""

    def __init__(
        self,
        config: Config,
        reader: FeatureReader,
        folds: Folds,
        sample: Sample,
        values: FeatureValues,
        carried: CarriedEncodings,
        usual_keys: UsualKeys,
    ) -> None:
        self._config, self._folds, self._usual_keys = config, folds, usual_keys
        encodings = config.target_encodings
        self._labels = [config.encoded_label(each) for each in encodings]
        known, weights = sample.labels(config), sample.traffic_weights(config)
        self._targets = {
            name: carried.targets.get(name) or target_of(config.labels[name], known[name], weights)
            for name in self._labels
        }
        self._edges, self._counters = [], []
        for number, (each, label) in enumerate(zip(encodings, self._labels, strict=True)):
            _, bins, features = config.encoding_id(each)
            table = carried.tables.get(number)
            self._edges.append(table.edges if table else edges_of(reader, values, features, bins))
            self._counters.append(SumCounter(each, self._targets[label], folds.count))
            if table and number in carried.sums:
                self._counters[-1].carry(table, carried.sums[number], carried.decay)
        self._keys = EncodingKeys(reader, encodings, self._edges)
        self._pending: list[CountedRows] = []
        self._spans: list[tuple[np.ndarray, np.ndarray]] = []

    def rows_of(self, rows: UncountedRows) -> CountedRows:
        """What `add` takes. Any thread may call it."""
        values, labels, weights, fold, group = rows
        keys = self._keys.joined(self._keys.of_factors(values, self._usual_keys))
        sums = [row_sums(target, labels[name], weights) for name, target in self._targets.items()]
        return CountedRows(keys.numpy().T.copy(), fold, group, np.hstack(sums))

    def add(self, rows: CountedRows) -> None:
        self._pending.append(rows)
        if self._folds.cuts and self._config.data.group:
            self._spans.append((rows.group, rows.fold.astype(np.int8)))
        if sum(len(each.fold) for each in self._pending) >= _ROWS_AT_ONCE:
            self._merge()

    def finish(self) -> tuple[list[EncodingTable], EncodingCounts]:
        self._merge()
        pairs = zip(self._counters, self._edges, strict=True)
        tables, sums = zip(*ordered_map(lambda pair: pair[0].finish(pair[1]), pairs), strict=True)
        counts = EncodingCounts([self._targets[label] for label in self._labels], list(sums))
        if self._spans:
            groups, slices = map(np.concatenate, zip(*self._spans, strict=True))
            counts = replace(counts, long_groups=long_groups(groups, slices))
        return list(tables), counts

    def _merge(self) -> None:
        if not self._pending:
            return
        (keys, folds, _, sums), self._pending = zip(*self._pending, strict=True), []
        ends = np.cumsum([2 + len(each.centre) for each in self._targets.values()])[:-1]
        by_label = dict(zip(self._targets, np.split(np.concatenate(sums), ends, 1), strict=True))
        fold = np.concatenate(folds)
        # On one thread. Others would each keep the memory of the tables that they have replaced.
        for counter, label, *own in zip(self._counters, self._labels, *keys, strict=True):
            counter.add(np.concatenate(own), fold, by_label[label])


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
