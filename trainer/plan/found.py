"""Runs the search for target encodings on the sample, and records what it found."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import tensorflow as tf
import tomlkit
from threadpoolctl import threadpool_limits

from widedeep.config import Config, TargetEncodingConfig, defaults, override
from widedeep.config.model import CrossConfig
from widedeep.model.encodings.keys import Factor, UsualKeys, factor_keys
from widedeep.model.features import FeatureValues
from widedeep.model.features.columns import Columns
from widedeep.model.features.reader import FeatureReader
from widedeep.trainer.encodings.folds import Folds, long_groups, reading_folds
from widedeep.trainer.encodings.rates import input_width, row_sums, target_of
from widedeep.trainer.encodings.search import Combination, LabelledRows, find_combinations
from widedeep.trainer.input.split import Split
from widedeep.trainer.plan.encodings import edges_of

_COARSE_BINS, _FINE_BINS = 8, 32
# With fewer rows for each input of binned numbers, the deep side would learn those inputs' noise
# before the numbers' smooth effects.
_ROWS_A_DEEP_INPUT = 200


def search_encodings(
    config: Config, reader: FeatureReader, split: Split, usual_keys: UsualKeys
) -> list[TargetEncodingConfig]:
    """Those that help a label."""
    folds = replace(Folds.of(split), members=1)
    if not defaults.searches_encodings(config):
        return []
    sample = split.search_sample()
    if not (columns := _columns(reader, sample.read(reader), usual_keys)):
        return []
    fold = folds.of_rows(sample.fold, sample.examples)
    long = tf.constant(long_groups(sample.requests, fold.numpy()))
    reading = reading_folds(fold, sample.groups, long).numpy()
    visible, weights = folds.visible[:, 0, :-1].astype(float), sample.traffic_weights(config)
    found = []
    for label, values in sample.labels(config).items():
        target = target_of(config.labels[label], values, weights)
        sums, least = row_sums(target, values, weights), defaults.encoding_min_count(config)
        rows = LabelledRows(target, sums, fold.numpy(), reading, visible, least)
        # Idle BLAS threads spin, on the cores that the counting pass needs.
        with threadpool_limits(1, "blas"):
            combinations = find_combinations(columns, rows, config.model.type != "wide")
        inputs = input_width(target) * sum(bool(each.bins) for each in combinations)
        is_few = split.training.rows < _ROWS_A_DEEP_INPUT * inputs and config.model.type != "deep"
        found += [
            TargetEncodingConfig(
                features=tuple(name for name in config.features if name in each.features),
                label=None if label == config.label.column else label,
                side="wide" if each.bins and is_few else "both",
                bins=each.bins or None,
            )
            for each in combinations
        ]
    return found


def _columns(
    reader: FeatureReader, values: FeatureValues, usual_keys: UsualKeys
) -> list[Combination]:
    """A feature that the user has put on one side stays there, and so is left out."""
    bins = dict[Factor, int]()
    for name, feature in reader.config.features.items():
        if feature.can_be_encoded and feature.side not in ("wide", "deep"):
            fine, coarse = (
                Factor.of(name, edges_of(reader, values, [name], count)[0])
                for count in (_FINE_BINS, _COARSE_BINS)
            )
            bins |= {fine: 0} if fine == coarse else {coarse: _COARSE_BINS, fine: _FINE_BINS}
    if not bins:
        return []
    keys = factor_keys([*bins], reader, Columns([(reader, values)]), usual_keys)
    pairs = zip(bins, np.ascontiguousarray(keys.numpy().T), strict=True)
    return [Combination.of(frozenset([each.feature]), bins[each], own) for each, own in pairs]


def not_given(
    config: Config, encodings: Sequence[TargetEncodingConfig]
) -> list[TargetEncodingConfig]:
    given = set(map(config.encoding_id, config.target_encodings))
    return [each for each in encodings if config.encoding_id(each) not in given]


def with_found(
    config: Config, crosses: Sequence[CrossConfig], encodings: Sequence[TargetEncodingConfig]
) -> Config:
    update = {
        "crosses": (*config.crosses, *crosses),
        "target_encodings": (*config.target_encodings, *encodings),
    }
    return config.model_copy(update=update)


def config_text(config: Config) -> str:
    """`config` as TOML, with the search turned off."""
    fixed = override(config, {"model.auto_crosses": False})
    values = fixed.model_dump(mode="json", exclude_unset=True, exclude_none=True)
    note = "# The config with what the search found. Copy it, edit it, and train with --config."
    return f"{note}\n{tomlkit.dumps({key: each for key, each in values.items() if each})}"
