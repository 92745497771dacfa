"""The passes over all training rows: one that counts, and one for features that are fitted."""

from collections import deque
from collections.abc import Callable, Collection, Container, Generator, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import cached_property
from typing import TypeVar

import numpy as np
import tensorflow as tf

from widedeep.core import WideDeepError
from widedeep.data.parallel import ordered_map, reading_ahead
from widedeep.data.progress import stage, with_progress
from widedeep.model.features import FeatureValues, State, TrainingRows
from widedeep.model.features.reader import FeatureReader
from widedeep.trainer.encodings.folds import Folds
from widedeep.trainer.input.batches import window_rows
from widedeep.trainer.input.records import Records, with_options
from widedeep.trainer.input.sample import Sample
from widedeep.trainer.input.split import Split, fold_count
from widedeep.trainer.plan.encodings import EncodingCounter, UncountedRows
from widedeep.trainer.plan.vocabularies import Vocabularies, VocabularyLearner, vocabulary_owners

Result = TypeVar("Result")
_THREADS = 4
# How many keys and numbers may wait for the search, at about 8 bytes each.
_VALUES_AHEAD = 1 << 25
_LABEL_VALUES = 4  # a row's label, weight, fold and group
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
        windows = _each_window(lambda rows: rows, own, split.training, split.members)
        for rows in with_progress(windows):
            states = fit_features(own, rows, states, "all rows")
    return states


class CountingPass:
    """Counts the vocabularies, and target encodings that may be chosen after it has begun.

    The encodings may use the features `encodable`. `carried` is what a warm start knows already.
    Both are counted at once, so an encoding counts a value that is too rare for its vocabulary as
    it is spelled, even if the value later scores as another spelling.
    """

    def __init__(
        self, reader: FeatureReader, split: Split, carried: Vocabularies, encodable: Collection[str]
    ) -> None:
        self._split, self._folds, self._encodes = split.final, Folds.of(split), bool(encodable)
        records = split.final.training
        self._records = records.numbered_by_place() if encodable else records
        self._learner = VocabularyLearner(reader, records.rows, carried)
        self._reader = reader.only({*self._learner.owners, *encodable})

    @contextmanager
    def begun(self, sample: FeatureValues) -> Iterator[None]:
        """Reads on other threads, while the block searches for encodings and then calls `finish`.

        `sample` shows how much memory the rows take.
        """
        reader = self._reader
        lengths = (np.mean(sample.lists[name].keys.row_lengths()) for name in reader.lists)
        row_values = len(reader.numbers + reader.categories) + sum(lengths) + _LABEL_VALUES
        count = max(1, int(_VALUES_AHEAD / row_values / window_rows(reader)))
        with closing(self._windows()) as windows, reading_ahead(windows, count) as self._ahead:
            yield

    def finish(self, encodings: EncodingCounter | None) -> Vocabularies:
        """It also fills `encodings`."""
        with stage("Counting values", self._records.rows):
            windows = with_progress(self._ahead, lambda rows: len(rows.fold))
            if encodings:
                for rows in ordered_map(encodings.rows_of, windows):
                    encodings.add(rows)
            elif self._learner.owners:
                deque(windows, maxlen=0)
            return self._vocabularies

    @cached_property
    def _vocabularies(self) -> Vocabularies:
        return self._learner.vocabularies(self._records.rows)

    def _windows(self) -> Generator[UncountedRows, None, None]:
        """It counts each window's keys for the vocabularies."""
        sample = self._split.training_sample
        if not (self._encodes or self._learner.owners):
            return
        if not self._encodes and len(sample) == self._records.rows:
            found: Iterable = [self._read(sample)]
        else:
            found = _each_window(self._read, self._reader, self._records, self._split.members)
        for keys, rows in found:
            for name, (distinct, counts, text) in keys.items():
                self._learner.add(name, distinct.numpy(), counts.numpy(), text)
            yield rows
        _ = self._vocabularies  # on this thread, as the other still has encodings to count

    def _read(self, rows: Sample) -> tuple[_Keys, UncountedRows]:
        values = rows.read(reader := self._reader)
        keys = distinct_keys(reader, values, self._learner.owners)
        return keys, UncountedRows.of(rows, reader, values, self._folds)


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
    return ordered_map(result_of, windows, _THREADS)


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
