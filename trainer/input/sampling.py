"""Reads the training records to gather the statistics and choose the open settings."""

import numpy as np
import tensorflow as tf

from widedeep.config import Config, defaults
from widedeep.core import WideDeepError
from widedeep.model.features import FeatureValues
from widedeep.model.features.reader import FeatureReader
from widedeep.model.heads import HEADS
from widedeep.model.statistics import Statistics
from widedeep.trainer.input.pipeline import window_rows
from widedeep.trainer.input.records import Records, with_options, without_autograph
from widedeep.trainer.input.statistics import (
    SAMPLE_ROWS,
    describe_numbers,
    keys_to_count,
    learn_vocabularies,
)

_CROSS_BINS = 10
_SAMPLE_VALUES = 1 << 25


def sample_values(reader: FeatureReader, records: Records) -> FeatureValues:
    """The first rows, which in shuffled shards are a random sample."""
    columns = len(reader.numbers) + 4 * len(reader.categories) + 64 * len(reader.lists)
    rows = min(SAMPLE_ROWS, _SAMPLE_VALUES // columns)
    return reader.from_examples(records.head(rows), labelled=True, plain=records.plain)


def compute_statistics(
    reader: FeatureReader, records: Records, sample: FeatureValues
) -> tuple[Config, Statistics]:
    """The config with every default chosen, and the statistics."""
    config = reader.config
    assert sample.label is not None
    weights = np.ones(len(sample.label)) if sample.weight is None else sample.weight.numpy()
    mean_weight = float(weights.mean(dtype=float))
    if not mean_weight:
        raise WideDeepError(f"The example weights in {config.label.weight!r} are all zero.")

    numbers = np.empty((0, 0)) if sample.numbers is None else sample.numbers.numpy()
    bins = defaults.choose_bins(records.rows)
    knots, shares, moments, cross_knots = describe_numbers(
        numbers, [config.features[n.feature].bins or bins for n in reader.numbers], _CROSS_BINS
    )
    vocabularies = learn_vocabularies(
        reader, _keys(reader, records), defaults.choose_min_count(records.rows)
    )
    head = HEADS[config.label.task or ""](reader.schema)
    label = head.label_prior(sample.label, weights.astype(float) / mean_weight)
    sizes = [len(keys) for keys in vocabularies.values()]
    sizes += [f.hash_buckets or f.identity_buckets or 0 for f in config.features.values()]
    return (
        defaults.choose_settings(config, records.rows, len(reader.numbers), max(sizes)),
        Statistics(knots, shares, moments, cross_knots, vocabularies, label, mean_weight),
    )


def _keys(reader: FeatureReader, records: Records) -> tf.data.Dataset | tuple[()]:
    if not any(feature.learns_vocabulary for feature in reader.config.features.values()):
        return ()
    batches = records.examples().batch(window_rows(len(reader.numbers + reader.categories)))

    def keys(examples: tf.Tensor) -> dict[str, tf.Tensor]:
        return keys_to_count(reader, reader.from_examples(examples, plain=records.plain))

    return with_options(batches.map(without_autograph(keys)).prefetch(1))
