"""Makes a `Plan` from one sample of the training rows, and one pass that counts them all."""

import pyarrow as pa

from widedeep.config import Config, defaults, override
from widedeep.data.learned_rows import LearnedRows, row_fingerprints
from widedeep.model.features.profile import build_profile
from widedeep.model.features.reader import FeatureReader
from widedeep.model.spec import NetworkSpec
from widedeep.trainer.input.split import STORED_VALIDATION_ROWS, Split
from widedeep.trainer.plan.counting import count_rows, fit_features
from widedeep.trainer.plan.crosses import search_crosses, with_crosses
from widedeep.trainer.plan.statistics import compute_statistics
from widedeep.trainer.plan.vocabularies import Vocabularies, with_normalize
from widedeep.trainer.stored.plan import Plan, values_file
from widedeep.trainer.warm_start.parent import Parent
from widedeep.trainer.warm_start.statistics import (
    carried_counts,
    inherit_statistics,
    inherited_rows,
)


def make_plan(config: Config, split: Split, parent: Parent | None = None) -> Plan:
    """A warm start carries its `parent`'s plan over the new rows."""
    rows, sample = split.training.rows, split.training_sample.first(split.sample_rows)
    config = parent.inherit_shape(config) if parent else config
    config = with_normalize(override(config, {"model.members": split.members}), sample)

    carried, states = carried_counts(parent, config, rows) if parent else (Vocabularies(), {})
    states = fit_features(FeatureReader(config), sample, states, "sample")
    vocabularies, states = count_rows(FeatureReader(config, states), split, carried, states)
    reader = FeatureReader(config, states)
    values = sample.read(reader)
    statistics = compute_statistics(reader, split.training, sample, values, vocabularies, states)
    config = defaults.choose_settings(config, rows, len(reader.numbers), statistics.vocabularies)
    statistics = inherit_statistics(parent, reader, statistics) if parent else statistics
    spec = NetworkSpec(config, statistics)

    found = parent.inherit_crosses(config) if parent and config.model.auto_crosses else None
    if found is None:
        found = search_crosses(spec, split) if config.model.auto_crosses else []

    traffic = sample.unsampled(config)
    traffic_values = values if traffic is sample else traffic.read(reader)
    stored = split.validation_sample.first(min(STORED_VALIDATION_ROWS, split.sample_rows))
    stored = stored.unsampled(config) if split.validates_on_sampled_rows else stored
    examples = pa.array(sample.examples.numpy(), pa.large_binary())
    learned = LearnedRows.of(row_fingerprints(examples, spec.schema.features), rows)
    return Plan(
        config=with_crosses(config, found),
        statistics=statistics,
        profile=build_profile(spec, traffic_values, traffic.requests),
        sample=stored.examples.numpy().tolist(),
        values=values_file(vocabularies.values),
        counts=vocabularies.counts,
        learned_rows=[learned, *(inherited_rows(parent, spec.schema) if parent else ())],
        found_crosses=found,
        probes=[],
    )
