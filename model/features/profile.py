"""Counts how each feature's values are spread, in training and later, so that drift shows."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from widedeep.model.features.base import FeatureValues
from widedeep.model.features.binning import Binning, find_knots
from widedeep.model.features.numeric import LARGEST_NUMBER
from widedeep.model.features.transform import Transform
from widedeep.model.spec import NetworkSpec
from widedeep.model.statistics import FeatureProfile
from widedeep.model.tables.layout import FIRST_KNOWN_ROW, MISSING_ROW, UNSEEN_ROW

_CELLS = 10
_MAX_LABEL = 80


def build_profile(spec: NetworkSpec, sample: FeatureValues) -> list[FeatureProfile]:
    reader, profile = spec.reader, []
    numbers = np.empty(0) if sample.numbers is None else sample.numbers.numpy()
    for column, (feature, part) in enumerate(reader.numbers):
        if reader.types[feature].tracks_drift(part):
            name = f"{feature} ({part})" if part else feature
            profile.append(_numeric(name, column, numbers[:, column]))
    keys = np.empty(0) if sample.keys is None else sample.keys.numpy()
    for column, name in enumerate(reader.categories):
        profile.append(_categorical(spec, name, keys[:, column], sample.text, column))
    for name, items in sample.lists.items():
        profile.append(_categorical(spec, name, items.keys.values.numpy(), items.text[:, None]))
    counts = count_profile(profile, spec, spec.transform, sample).numpy().tolist()
    for entry in profile:
        entry.counts, counts = counts[: len(entry.labels)], counts[len(entry.labels) :]
    return profile


def count_profile(
    profile: list[FeatureProfile], spec: NetworkSpec, transform: Transform, values: FeatureValues
) -> tf.Tensor:
    """A batch's counts in every cell of the profile, as one int64 vector."""
    starts = np.cumsum([0, *(len(entry.labels) for entry in profile)], dtype=np.int32)
    numeric = [entry for entry in profile if entry.type == "numeric"]
    singles = profile[len(numeric) : len(numeric) + len(spec.reader.categories)]
    cells = []
    if numeric:
        cells.append(_numeric_cells(numeric, values.numbers) + starts[: len(numeric)])
    if singles:
        first = starts[len(numeric) : len(numeric) + len(singles)]
        cells.append(_category_cells(singles, spec, transform, values.keys) + first)
    for index in range(len(numeric) + len(singles), len(profile)):
        keys = values.lists[profile[index].name].keys
        own = _category_cells([profile[index]], spec, transform, keys.values[:, None])
        empty = tf.zeros_like(tf.where(tf.equal(keys.row_lengths(), 0)), tf.int32)
        cells.append(tf.concat([own, empty], 0) + starts[index])
    flat = tf.concat([tf.reshape(part, [-1]) for part in cells], 0)
    return tf.math.unsorted_segment_sum(tf.ones_like(flat, tf.int64), flat, starts[-1])


def _numeric(name: str, column: int, values: np.ndarray) -> FeatureProfile:
    present = np.sort(values[~np.isnan(values)])
    knots = find_knots(present, _CELLS)
    top = present[-1] if len(present) else knots[0]
    if len(knots) > _CELLS:
        knots = knots[:-1]  # the largest value needs no bin of its own
    ends = [*present[np.searchsorted(present, knots[1:]) - 1], top]
    bins = [
        f"{low:.7g}" if low == high else f"{low:.7g} to {high:.7g}"
        for low, high in zip(knots, ends, strict=True)
    ]
    edges = [*knots.tolist(), float(top)]
    labels = ["missing", "out of range", *bins]
    return FeatureProfile(name=name, type="numeric", labels=labels, column=column, edges=edges)


def _categorical(
    spec: NetworkSpec, name: str, keys: np.ndarray, text: tf.Tensor, column: int = 0
) -> FeatureProfile:
    distinct, places, counts = np.unique(keys, return_index=True, return_counts=True)
    usable = ~np.isin(distinct, spec.reader.missing_keys(name))
    if name in spec.statistics.vocabularies:
        usable &= np.isin(distinct, spec.statistics.vocabularies[name])
    order = np.argsort(-counts, kind="stable")
    top = order[usable[order]][:_CELLS]
    tokens = tf.gather_nd(text, np.stack([places[top], np.full_like(top, column)], 1)).numpy()
    common = [token.decode(errors="replace")[:_MAX_LABEL] for token in tokens]
    labels = ["missing", "unseen", *common, "other"]
    return FeatureProfile(name=name, type="categorical", labels=labels, keys=distinct[top].tolist())


def _numeric_cells(entries: Sequence[FeatureProfile], numbers: tf.Tensor) -> tf.Tensor:
    knots = [np.array(entry.edges[:-1], np.float32) for entry in entries]
    values, bins = Binning([entry.column or 0 for entry in entries], knots).search(numbers)
    lowest, highest = ([entry.edges[end] for entry in entries] for end in (0, -1))
    cells = tf.where((values < lowest) | (values > highest), UNSEEN_ROW, bins + FIRST_KNOWN_ROW)
    return tf.where(values > LARGEST_NUMBER, MISSING_ROW, cells)


def _category_cells(
    entries: Sequence[FeatureProfile], spec: NetworkSpec, transform: Transform, keys: tf.Tensor
) -> tf.Tensor:
    names = [entry.name for entry in entries]
    rows = transform.category_rows(keys, names)
    common = np.full((len(entries), _CELLS), -1, np.int64)
    for row, entry in zip(common, entries, strict=True):
        row[: len(entry.keys)] = entry.keys
    matches = tf.where(tf.equal(keys[:, :, None], common), tf.range(_CELLS), _CELLS)
    cells = tf.minimum(tf.reduce_min(matches, 2), [len(entry.keys) for entry in entries])
    # A hashed feature knows no unseen values.
    reserved = [1 if spec.config.features[name].hash_buckets else 2 for name in names]
    return tf.where(rows < reserved, rows, cells + FIRST_KNOWN_ROW)
