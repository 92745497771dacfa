"""The plan of an import: the graph's config, and what the user's rows say of the data."""

import numpy as np
import pyarrow as pa
import tensorflow as tf

from widedeep.config import Config, defaults
from widedeep.importer.proof import Answers
from widedeep.model.features.profile import build_profile
from widedeep.model.features.reader import FeatureReader
from widedeep.model.spec import NetworkSpec
from widedeep.model.statistics import CROSS_BINS, Statistics
from widedeep.trainer.input.split import STORED_VALIDATION_ROWS, sample_rows
from widedeep.trainer.plan.counting import distinct_keys
from widedeep.trainer.plan.statistics import bin_counts, describe_numbers
from widedeep.trainer.plan.vocabularies import Vocabularies, VocabularyLearner
from widedeep.trainer.stored.plan import Plan, values_file


def imported_plan(config: Config, usual: Answers, own: Answers | None) -> Plan:
    """Without the user's `own` rows, the `usual` generated ones serve to check an export."""
    reader, typical = FeatureReader(config), own or usual
    examples = (own.examples if own else pa.array([], pa.binary()))[: sample_rows(reader)]
    values, rows = reader.from_examples(tf.constant(examples.to_pylist(), tf.string)), len(examples)
    learner = VocabularyLearner(reader, rows, Vocabularies())
    for name, (keys, counts, text) in distinct_keys(reader, values, learner.owners).items():
        learner.add(name, keys.numpy(), counts.numpy(), text)
    vocabularies = learner.vocabularies(rows)
    numbers = np.empty((0, 0)) if values.numbers is None else values.numbers.numpy()
    statistics = Statistics(
        *describe_numbers(numbers, bin_counts(reader, rows), CROSS_BINS),
        vocabularies=dict(vocabularies.keys),
        label=_prior(typical),
        mean_weight=1.0,
    )
    config = defaults.choose_settings(
        config, max(rows, 1), len(reader.numbers), vocabularies.keys, is_fresh=False
    )
    spec = NetworkSpec(config, statistics)
    return Plan(
        config=config,
        statistics=statistics,
        profile=build_profile(spec, values, np.arange(rows)) if own else [],
        sample=typical.examples[:STORED_VALIDATION_ROWS].to_pylist(),
        values=values_file(vocabularies.values),
        counts=vocabularies.counts,
        learned_rows=[],
        found_crosses=[],
        probes=[],
    )


def _prior(answers: Answers) -> np.ndarray:
    """No label is needed. A warm start replaces it with that of its own rows."""
    if "probabilities" in answers.outputs:
        shares = answers.outputs["probabilities"].sum(0, dtype=float) + 0.5
        return shares / shares.sum()
    low, high = np.quantile(answers.outputs["predictions"], [0.16, 0.84])
    # Dividing the weights by a power of two does not round them.
    return np.array([0.0, 2.0 ** np.round(np.log2((high - low) / 2 or 1.0))])
