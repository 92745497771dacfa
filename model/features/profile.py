"""Counts how each feature's values are spread, in training and later, so that drift shows."""

from collections.abc import Iterator, Sequence
from decimal import Decimal

import numpy as np
import tensorflow as tf

from widedeep.core import MISSING_INT64
from widedeep.model.feature_counts import MAX_LABEL, FeatureProfile, RequestCounts
from widedeep.model.features.base import FeatureValues
from widedeep.model.features.binning import Binning, find_knots
from widedeep.model.features.numeric import LARGEST_NUMBER, offset_of
from widedeep.model.features.reader import NumberColumn
from widedeep.model.features.transform import Transform
from widedeep.model.sketches import RequestSample, ValueSketch, independent_rows
from widedeep.model.spec import NetworkSpec
from widedeep.model.statistics import usual_keys
from widedeep.model.tables.layout import FIRST_KNOWN_ROW, MISSING_ROW, UNSEEN_ROW

_CELLS = 10


def build_profile(
    spec: NetworkSpec, sample: FeatureValues, requests: np.ndarray
) -> list[FeatureProfile]:
    """`requests` has a number for each row, which is equal for the rows of one request."""
    reader, profile, sample = spec.reader, [], sample.as_sent
    numbers = np.empty(0) if sample.numbers is None else sample.numbers.numpy()
    for column, (feature, part) in enumerate(reader.numbers):
        if reader.types[feature].tracks_drift(part):
            name = f"{feature} ({part})" if part else feature
            offset = offset_of(spec.config.features[feature], part)
            profile.append(_numeric(name, column, numbers[:, column], offset))
    keys = np.empty(0) if sample.keys is None else sample.keys.numpy()
    for column, name in enumerate(reader.categories):
        profile.append(_categorical(spec, name, keys[:, column], sample.text, column))
    for name, items in sample.lists.items():
        profile.append(_categorical(spec, name, items.keys.values.numpy(), items.text[:, None]))
    counts = count_profile(profile, spec, spec.transform, sample).numpy().tolist()
    for entry in profile:
        entry.counts, counts = counts[: len(entry.labels)], counts[len(entry.labels) :]
    _add_sketches(profile, spec, sample, requests)
    _add_request_counts(profile, spec, sample, requests)
    return profile


def sketched_features(spec: NetworkSpec) -> list[str]:
    """The columns of `sketched_values`."""
    return [*spec.reader.categories, *spec.reader.lists, *_dates(spec)]


def sketched_values(spec: NetworkSpec, transform: Transform, values: FeatureValues) -> tf.Tensor:
    """Each row's keys, a random item of each list, and its dates; MISSING_INT64 if it has none."""
    reader, missing, columns = spec.reader, tf.constant(MISSING_INT64, tf.int64), []
    values = values.as_sent
    if reader.categories:
        keys = transform.usual_keys(values.keys, reader.categories)
        rows = transform.category_rows(keys, reader.categories)
        columns.append(tf.where(tf.equal(rows, MISSING_ROW), missing, keys))
    for name in reader.lists:
        keys = values.lists[name].keys
        lengths = keys.row_lengths()
        draws = tf.random.stateless_uniform(tf.shape(lengths), [0, 0], 0, 2**62, tf.int64)
        places = (keys.row_starts() + draws % tf.maximum(lengths, 1) + 1) * tf.sign(lengths)
        drawn = tf.gather(tf.concat([missing[None], keys.values], 0), places)[:, None]
        columns.append(transform.usual_keys(drawn, [name]))
    if dates := [reader.numbers.index(NumberColumn(name, "time")) for name in _dates(spec)]:
        days = tf.gather(values.numbers, dates, axis=1)
        columns.append(tf.where(tf.math.is_nan(days), missing, tf.cast(days * 86_400, tf.int64)))
    if not columns:
        return tf.zeros([tf.shape(values.numbers)[0], 0], tf.int64)
    return tf.concat(columns, 1)


def _dates(spec: NetworkSpec) -> list[str]:
    times = (number.feature for number in spec.reader.numbers if number.part == "time")
    return [name for name in times if spec.config.features[name].column_type == "date"]


def _add_sketches(
    profile: list[FeatureProfile], spec: NetworkSpec, values: FeatureValues, requests: np.ndarray
) -> None:
    columns = {name: column for column, name in enumerate(sketched_features(spec))}
    sample = RequestSample(len(requests), len(columns))
    sample.add_rows(requests, sketched_values(spec, spec.transform, values).numpy().__getitem__)
    for entry in profile:
        entry.rows, entry.independent_rows = len(requests), independent_rows(sample.weights)
        name = entry.name if entry.column is None else spec.reader.numbers[entry.column].feature
        if entry.type == "categorical":
            entry.sketch = ValueSketch.of(*sample.column(columns[name]))
        elif name in columns and len(times := sample.column(columns[name])[0]):
            entry.recent = int(np.quantile(times, 0.9))
        if name in values.lists and len(values.lists[name].keys.values):
            lengths = values.lists[name].keys.row_lengths().numpy()
            entry.length_spread = float(lengths[lengths > 0].std() / lengths[lengths > 0].mean())


def _add_request_counts(
    profile: list[FeatureProfile], spec: NetworkSpec, values: FeatureValues, requests: np.ndarray
) -> None:
    distinct, of_row = np.unique(requests, return_inverse=True)
    blocks = _cells(profile, spec, spec.transform, values)
    columns = (column for block in blocks for column in block.numpy().T)
    for entry, cells in zip(profile, columns, strict=True):
        owners = of_row
        if entry.name in values.lists:
            lengths = values.lists[entry.name].keys.row_lengths().numpy()
            owners = np.append(of_row.repeat(lengths), of_row[lengths == 0])
        holds = np.zeros((len(entry.labels), len(distinct)), bool)
        holds[cells, owners] = True
        entry.requests = RequestCounts(
            total=len(distinct),
            by_cell=holds.sum(1).tolist(),
            with_a_value=holds[1:].any(0).sum(),
            with_another_value=np.delete(holds[1:], np.argmax(entry.counts[1:]), 0).any(0).sum(),
        )


def count_profile(
    profile: list[FeatureProfile], spec: NetworkSpec, transform: Transform, values: FeatureValues
) -> tf.Tensor:
    """A batch's counts in every cell of the profile, as one int64 vector."""
    if not profile:
        return tf.zeros([0], tf.int64)
    starts = np.cumsum([0, *(len(entry.labels) for entry in profile)], dtype=np.int32)
    cells, first = [], 0
    for block in _cells(profile, spec, transform, values.as_sent):
        cells.append(tf.reshape(block + starts[first : first + block.shape[1]], [-1]))
        first += block.shape[1]
    flat = tf.concat(cells, 0)
    return tf.math.unsorted_segment_sum(tf.ones_like(flat, tf.int64), flat, starts[-1])


def _cells(
    profile: list[FeatureProfile], spec: NetworkSpec, transform: Transform, values: FeatureValues
) -> Iterator[tf.Tensor]:
    """Matrices with a column for each entry. A list's has its items, and then its empty rows."""
    numeric = [entry for entry in profile if entry.type == "numeric"]
    singles = profile[len(numeric) : len(numeric) + len(spec.reader.categories)]
    if numeric:
        yield tf.ensure_shape(_numeric_cells(numeric, values.numbers), [None, len(numeric)])
    if singles:
        yield _category_cells(singles, spec, transform, values.keys)
    for entry in profile[len(numeric) + len(singles) :]:
        keys = values.lists[entry.name].keys
        own = _category_cells([entry], spec, transform, keys.values[:, None])
        empty = tf.zeros_like(tf.where(tf.equal(keys.row_lengths(), 0)), tf.int32)
        yield tf.concat([own, empty], 0)


def _numeric(name: str, column: int, values: np.ndarray, offset: int) -> FeatureProfile:
    """The labels are in the user's units. `values` and the edges are without the `offset`."""
    present = np.sort(values[~np.isnan(values)])
    knots = find_knots(present, _CELLS)
    top = present[-1] if len(present) else knots[0]
    if len(knots) > _CELLS:
        knots = knots[:-1]  # the largest value needs no bin of its own
    ends = [*present[np.searchsorted(present, knots[1:]) - 1], top]

    def text(value: float) -> str:
        return f"{Decimal(f'{value:.7g}') + offset:f}" if offset else f"{value:.7g}"

    bins = [
        text(low) if low == high else f"{text(low)} to {text(high)}"
        for low, high in zip(knots, ends, strict=True)
    ]
    edges = [*knots.tolist(), float(top)]
    labels = ["missing", "out of range", *bins]
    return FeatureProfile(name=name, type="numeric", labels=labels, column=column, edges=edges)


def _categorical(
    spec: NetworkSpec, name: str, keys: np.ndarray, text: tf.Tensor, column: int = 0
) -> FeatureProfile:
    keys = usual_keys(keys, spec.statistics.spellings.get(name))
    distinct, places, counts = np.unique(keys, return_index=True, return_counts=True)
    usable = ~np.isin(distinct, spec.reader.missing_keys(name))
    if name in spec.statistics.vocabularies:
        usable &= np.isin(distinct, spec.statistics.vocabularies[name])
    order = np.argsort(-counts, kind="stable")
    top = order[usable[order]][:_CELLS]
    tokens = tf.gather_nd(text, np.stack([places[top], np.full_like(top, column)], 1)).numpy()
    common = [token.decode(errors="replace")[:MAX_LABEL] for token in tokens]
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
    keys = transform.usual_keys(keys, names)
    rows = transform.category_rows(keys, names)
    common = np.full((len(entries), _CELLS), -1, np.int64)
    for row, entry in zip(common, entries, strict=True):
        row[: len(entry.keys)] = entry.keys
    matches = tf.where(tf.equal(keys[:, :, None], common), tf.range(_CELLS), _CELLS)
    cells = tf.minimum(tf.reduce_min(matches, 2), [len(entry.keys) for entry in entries])
    # A hashed feature knows no unseen values.
    reserved = [1 if spec.reader.keyed[name].hash_buckets else 2 for name in names]
    return tf.where(rows < reserved, rows, cells + FIRST_KNOWN_ROW)
