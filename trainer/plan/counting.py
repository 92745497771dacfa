"""The one pass over all training rows, for vocabularies and for the features that are fitted."""

from collections.abc import Iterator, Mapping

import numpy as np
import tensorflow as tf

from widedeep.core import WideDeepError
from widedeep.model.features import FeatureValues, State, TrainingRows
from widedeep.model.features.parsing import Parsed
from widedeep.model.features.reader import FeatureReader
from widedeep.trainer.input.batches import window_rows
from widedeep.trainer.input.groups import group_keys
from widedeep.trainer.input.records import with_options, without_autograph
from widedeep.trainer.input.sample import Sample
from widedeep.trainer.input.split import Split, fold_count
from widedeep.trainer.plan.vocabularies import Vocabularies, VocabularyLearner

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


def count_rows(
    reader: FeatureReader, split: Split, carried: Vocabularies, states: States
) -> tuple[Vocabularies, States]:
    """`carried` and `states` are what is known already, as from a warm start's parent."""
    rows = split.training.rows
    learner = VocabularyLearner(reader, rows, carried)
    fitted = _fitted(reader, "all rows")
    if both := [name for name in fitted if name in learner.owners]:
        raise WideDeepError(f"{both[0]!r} is fitted on all rows, so it needs hash_buckets.")
    for keys, batch in _batches(reader, split, list(learner.owners), fitted):
        for name, (distinct, counts, text) in keys.items():
            learner.add(name, distinct.numpy(), counts.numpy(), text)
        states = fit_features(reader, batch, states, "all rows") if batch else states
    return learner.vocabularies(rows), states


def _fitted(reader: FeatureReader, fits_on: str) -> list[str]:
    return [name for name, each in reader.types.items() if each.fits_on == fits_on]


def _batches(
    reader: FeatureReader, split: Split, counted: list[str], fitted: list[str]
) -> Iterator[tuple[_Keys, Sample | None]]:
    """Of each batch: the keys of the features `counted`, and the rows, if some are `fitted`."""
    if not (counted or fitted):
        return
    records, schema, keyed = split.training, reader.schema, reader.only(counted)
    if len(sample := split.training_sample) == records.rows:
        yield distinct_keys(keyed, sample.read(keyed)), sample
        return
    is_fitted = any(each.fits_on for each in reader.types.values())
    others = [f for f in schema.features if f.name in fitted]
    others += schema.training_fields[len(schema.features) :] if is_fitted else []

    def count(numbers: tf.Tensor, examples: tf.Tensor) -> tuple:
        parsed, fold = keyed.parse(examples, others, records.plain), None
        if is_fitted:
            groups = group_keys(parsed[schema.group.name], examples) if schema.group else None
            fold = records.fold_of(numbers, groups, fold_count(split.members), examples)
        rows = (examples, tuple(parsed.matrix([f]) for f in others), fold) if fitted else None
        return distinct_keys(keyed, keyed.read(parsed, fold)), rows

    windows = records.windows(window_rows(reader)).map(without_autograph(count))
    for keys, rows in with_options(windows.prefetch(1)):
        stacks = [[field] for field in others]
        yield keys, rows and Sample(schema, rows[0], Parsed(stacks, rows[1], {}), rows[2])


def distinct_keys(reader: FeatureReader, values: FeatureValues) -> _Keys:
    def distinct(keys: tf.Tensor, text: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        found, places, counts = tf.unique_with_counts(keys)
        firsts = tf.math.unsorted_segment_min(tf.range(tf.size(keys)), places, tf.size(found))
        return found, counts, tf.gather(text, firsts)

    pairs = {name: (items.keys.values, items.text) for name, items in values.lists.items()}
    if values.keys is not None:
        columns = zip(*(tf.unstack(m, axis=1) for m in (values.keys, values.text)), strict=True)
        pairs |= zip(reader.categories, columns, strict=True)
    return {name: distinct(*pair) for name, pair in pairs.items()}
