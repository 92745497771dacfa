"""The passes over all training rows: one that counts, and one for features that are fitted."""

from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import TypeVar

import numpy as np
import tensorflow as tf

from widedeep.core import WideDeepError
from widedeep.data.parallel import ordered_map
from widedeep.data.progress import with_progress
from widedeep.model.features import FeatureValues, State, TrainingRows
from widedeep.model.features.columns import Columns
from widedeep.model.features.reader import FeatureReader
from widedeep.trainer.input.batches import window_rows
from widedeep.trainer.input.records import Records, with_options
from widedeep.trainer.input.sample import Sample
from widedeep.trainer.input.split import Split, fold_count
from widedeep.trainer.plan.encodings import CountedRows, EncodingCounter
from widedeep.trainer.plan.vocabularies import Vocabularies, VocabularyLearner, vocabulary_owners

Result = TypeVar("Result")
_THREADS = 4
States = Mapping[str, State]
# For each feature: some rows' distinct keys, their counts and their text.
_Keys = dict[str, tuple[tf.Tensor, tf.Tensor, tf.Tensor]]


def fit_features(reader: FeatureReader, rows: Sample, states: States, fits_on: str) -> States:
    """`states`, once the features whose types fit on `fits_on` have learned `rows`."""
    config, fitted = reader.config, {}
    if names := _fitted(reader, fits_on):
        folds = fold_count(config.model.members or 1)
        known = TrainingRows(
            rows.labels(config), rows.traffic_weights(config), np.asarray(rows.fold), folds
        )
    for name in names:
        values, feature = reader.marked(rows.columns[name]), config.features[name]
        fitted[name] = reader.types[name].fit(feature, values, known, states.get(name, {}))
        if any(np.asarray(array).dtype.kind not in "biuf" for array in fitted[name].values()):
            raise WideDeepError(f"The feature type {feature.type!r} must fit arrays of numbers.")
    return {**states, **fitted}


def fit_on_all_rows(reader: FeatureReader, split: Split, states: States) -> States:
    """`states`, once the features whose types fit on all rows have learned them."""
    fitted = _fitted(reader, "all rows")
    if both := [name for name in fitted if name in vocabulary_owners(reader.config)]:
        raise WideDeepError(f"{both[0]!r} is fitted on all rows, so it needs hash_buckets.")
    if fitted:
        own = reader.only(fitted)
        for rows in _each_window(lambda rows: rows, own, split.training, split.members):
            states = fit_features(own, rows, states, "all rows")
    return states


def count_rows(
    reader: FeatureReader, split: Split, carried: Vocabularies, encodings: EncodingCounter | None
) -> Vocabularies:
    """It also fills `encodings`. `carried` is what is known already, as from a warm start."""
    records = split.training.numbered_by_place() if encodings else split.training
    learner = VocabularyLearner(reader, records.rows, carried)
    own = reader.only({*learner.owners, *(encodings.features if encodings else ())})

    def read(rows: Sample) -> tuple[_Keys, CountedRows | None]:
        values = rows.read(own)
        keys = distinct_keys(own, values, learner.owners)
        return keys, encodings.rows_of(rows, Columns([(own, values)])) if encodings else None

    if not (encodings or learner.owners):
        return learner.vocabularies(records.rows)
    if not encodings and len(split.training_sample) == records.rows:
        found: Iterable = [read(split.training_sample)]
    else:
        found = _each_window(read, own, records, split.members)
    for keys, rows in found:
        for name, (distinct, counts, text) in keys.items():
            learner.add(name, distinct.numpy(), counts.numpy(), text)
        if encodings:
            encodings.add(rows)
    return learner.vocabularies(records.rows)


def _fitted(reader: FeatureReader, fits_on: str) -> list[str]:
    return [name for name in reader.config.features if reader.types[name].fits_on == fits_on]


def _each_window(
    function: Callable[[Sample], Result], reader: FeatureReader, records: Records, members: int
) -> Iterator[Result]:
    """`function` of each window, with `reader`'s features parsed. A few threads share the work."""
    schema = reader.schema

    def result_of(window: tuple[tf.Tensor, tf.Tensor]) -> Result:
        numbers, examples = window
        with tf.device("CPU"):
            others = schema.training_fields[len(schema.features) :]
            rows = Sample(schema, examples, reader.parse(examples, others, records.plain))
            fold = records.fold_of(numbers, rows.groups, fold_count(members), examples)
            return function(replace(rows, fold=fold))

    windows = with_options(records.windows(window_rows(reader)).prefetch(1))
    return ordered_map(result_of, with_progress(windows, lambda each: len(each[0])), _THREADS)


def distinct_keys(reader: FeatureReader, values: FeatureValues, names: Container[str]) -> _Keys:
    def distinct(keys: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """With the first place of each."""
        found, places, counts = tf.unique_with_counts(keys)
        return found, counts, tf.math.unsorted_segment_min(tf.range(len(keys)), places, len(found))

    found = {}
    for name, items in values.lists.items():
        if name in names:
            keys, counts, firsts = distinct(items.keys.values)
            found[name] = keys, counts, tf.gather(items.text, firsts)
    if width := len(reader.categories):
        text = tf.reshape(values.text, [-1])  # strings are too slow to cut into columns
        for at, column in enumerate(tf.unstack(values.keys, axis=1)):
            if (name := reader.categories[at]) in names:
                keys, counts, firsts = distinct(column)
                found[name] = keys, counts, tf.gather(text, firsts * width + at)
    return found
