"""What a sample says of the numbers and the labels: bins, scales and priors."""

from collections.abc import Mapping

import numpy as np
import tensorflow as tf

from widedeep.config import BinnedConfig, Config, defaults, schema_of
from widedeep.core import WideDeepError
from widedeep.core.sampling import Reservoir, row_keys
from widedeep.model.features import FeatureValues, State
from widedeep.model.features.binning import find_knots
from widedeep.model.features.parsing import is_present
from widedeep.model.features.rare_cases import rare_cases
from widedeep.model.features.reader import FeatureReader
from widedeep.model.heads.multi import head_of
from widedeep.model.statistics import CROSS_BINS, Statistics
from widedeep.trainer.input.records import Records
from widedeep.trainer.input.sample import LABELS_AT_ONCE, Sample
from widedeep.trainer.plan.vocabularies import Vocabularies

_ENOUGH_LABELS = 1000


def compute_statistics(
    reader: FeatureReader,
    records: Records,
    sample: Sample,
    values: FeatureValues,
    vocabularies: Vocabularies,
    states: Mapping[str, State],
) -> Statistics:
    """`values` are what `reader` has read of the `sample` of `records`."""
    config, keys = reader.config, dict(vocabularies.keys)
    if not (mean_weight := float(sample.weights.mean())):
        raise WideDeepError(f"The example weights in {config.label.weight!r} are all zero.")
    numbers = np.empty((0, 0)) if values.numbers is None else values.numbers.numpy()
    described = describe_numbers(numbers, bin_counts(reader, records.rows), CROSS_BINS)
    first, *others = (label_prior(config, n, records, sample, mean_weight) for n in config.labels)
    spellings = dict(vocabularies.spellings)
    known = keys | {name: np.append(keys[name], each[:, 0]) for name, each in spellings.items()}
    trained = records.as_trained(reader, values, sample.examples)
    rare = rare_cases(reader, known, trained, records.rows)
    return Statistics(
        *described,
        keys,
        first,
        mean_weight,
        others,
        **rare,
        states=dict(states),
        spellings=spellings,
    )


def bin_counts(reader: FeatureReader, rows: int) -> list[int]:
    given = {name: each.bins for name, each in reader.config.features_of(BinnedConfig).items()}
    return [given.get(name) or defaults.choose_bins(rows) for name, _ in reader.numbers]


def label_prior(
    config: Config, name: str, records: Records, sample: Sample, unit: float
) -> np.ndarray:
    """A head's prior on unsampled traffic. `unit` is the rows' mean weight."""
    labels, weights = _labelled(config, name, sample)
    if len(weights) < min(_ENOUGH_LABELS, len(sample)) and len(sample) < records.rows:
        labels, weights = _rare_label(config, name, records)
    if not weights.any():
        raise WideDeepError(f"No training row has both a weight and the label {name!r}.")
    wire = tf.constant(labels, sample.columns[name].dtype)
    return head_of(config.labels[name], sample.schema).label_prior(wire, weights / unit)


def _labelled(config: Config, name: str, rows: Sample) -> tuple[np.ndarray, np.ndarray]:
    """The wire values of the rows that have a label, and those rows' weights."""
    present = is_present(labels := rows.columns[name]).numpy()
    return labels[present].numpy(), rows.traffic_weights(config)[present]


def _rare_label(config: Config, name: str, records: Records) -> tuple[np.ndarray, np.ndarray]:
    """`_labelled`, for a uniform sample of the rows that have the label."""
    reservoir, found, seen = Reservoir(LABELS_AT_ONCE), list[np.ndarray](), 0
    for rows in Sample.without_features(records, schema_of(config)):
        new = _labelled(config, name, rows)
        kept, seen = reservoir.add(row_keys(seen, len(new[0]), records.seed)), seen + len(new[0])
        pairs = zip(found or [each[:0] for each in new], new, strict=True)
        found = [np.append(*pair)[kept] for pair in pairs]
        if records.shuffled and seen >= _ENOUGH_LABELS:
            break
    return found[0], found[1]


def describe_numbers(
    numbers: np.ndarray, bins: list[int], cross_bins: int
) -> tuple[list[np.ndarray], list[np.ndarray], np.ndarray, list[np.ndarray]]:
    """The knots, shares, moments and cross knots of each column of a sample."""
    knots, shares, moments, cross_knots = [], [], [], []
    for column, count in zip(numbers.T, bins, strict=True):
        present = np.sort(column[~np.isnan(column)])
        knots.append(find_knots(present, count))
        cross_knots.append(find_knots(present, cross_bins))
        sizes = np.diff(np.searchsorted(present, knots[-1]), append=len(present)) + 1e-3
        shares.append(sizes / sizes.sum())
        trimmed = present[len(present) // 200 : len(present) - len(present) // 200].astype(float)
        moments.append((trimmed.mean(), trimmed.std()) if len(present) else (0.0, 0.0))
    return knots, shares, np.reshape(moments, (-1, 2)), cross_knots
