"""The passes over all training rows: one that counts, and one for features that are fitted."""

from collections import deque
from collections.abc import Callable, Collection, Container, Generator, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import replace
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
# What may wait for the search: at most 256 MiB of keys. A list is taken to hold so many.
_VALUES_AHEAD, _LIST_VALUES = 1 << 25, 200
# A window's labels and weights take as much room as so many values.
_FEWEST_VALUES = 1 << 17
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


@contextmanager
def counting(
    reader: FeatureReader, split: Split, carried: Vocabularies, encodable: Collection[str]
) -> Iterator[Callable[[EncodingCounter | None], Vocabularies]]:
    """Begins the pass, which so uses the cores that the search for target encodings leaves free.

    It yields a function that ends the pass, and fills a counter whose features are `encodable`.
    `carried` is what is known already, as from a warm start.
    """
    final, folds = split.final, Folds.of(split)
    records = final.training.numbered_by_place() if encodable else final.training
    learner = VocabularyLearner(reader, records.rows, carried)
    own = reader.only({*learner.owners, *encodable})

    def read(rows: Sample) -> tuple[_Keys, UncountedRows]:
        values = rows.read(own)
        return distinct_keys(own, values, learner.owners), UncountedRows.of(
            rows, own, values, folds
        )

    def windows() -> Generator[UncountedRows, None, None]:
        if not (encodable or learner.owners):
            return
        if not encodable and len(final.training_sample) == records.rows:
            found: Iterable = [read(final.training_sample)]
        else:
            found = _each_window(read, own, records, final.members)
        for keys, rows in found:
            for name, (distinct, counts, text) in keys.items():
                learner.add(name, distinct.numpy(), counts.numpy(), text)
            yield rows

    def finish(encodings: EncodingCounter | None) -> Vocabularies:
        with stage("Counting values", records.rows):
            each = with_progress(ahead, lambda rows: len(rows.fold))
            if encodings:
                for rows in ordered_map(encodings.rows_of, each):
                    encodings.add(rows)
            elif learner.owners:
                deque(each, maxlen=0)
            return learner.vocabularies(records.rows)

    values = window_rows(own) * (len(own.numbers + own.categories) + _LIST_VALUES * len(own.lists))
    count = max(1, _VALUES_AHEAD // max(values, _FEWEST_VALUES))
    with closing(windows()) as unread, reading_ahead(unread, count) as ahead:
        yield finish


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
