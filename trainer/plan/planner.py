"""Makes a `Plan` from one sample of the training rows, and one pass that counts them all."""

import pyarrow as pa

from widedeep.config import Config, defaults, override
from widedeep.data.learned_rows import LearnedRows, row_fingerprints
from widedeep.model.features.profile import build_profile
from widedeep.model.features.reader import FeatureReader
from widedeep.model.spec import NetworkSpec
from widedeep.trainer.input.split import STORED_VALIDATION_ROWS, Split
from widedeep.trainer.plan.counting import States, count_rows, fit_features
from widedeep.trainer.plan.crosses import search_crosses, with_crosses
from widedeep.trainer.plan.labels import refuse_one_class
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
    final = split.final
    rows, sample = final.training.rows, final.training_sample.first(split.sample_rows)
    refuse_one_class(config, final.training, sample, is_warm_start=bool(parent))
    config = parent.inherit_shape(config) if parent else config
    config = with_normalize(override(config, {"model.members": split.members}), sample)

    carried, states = carried_counts(parent, config, rows) if parent else (Vocabularies(), {})
    vocabularies, states = _learn_features(config, split, carried, states)
    reader = FeatureReader(config, states)
    values = sample.read(reader)
    statistics = compute_statistics(reader, final.training, sample, values, vocabularies, states)
    config = defaults.choose_settings(config, rows, len(reader.numbers), statistics.vocabularies)
    if parent:
        statistics = inherit_statistics(parent, reader, statistics, values, rows)
    spec = NetworkSpec(config, statistics)

    found = parent.inherit_crosses(config) if parent and config.model.auto_crosses else None
    if found is None:
        found = search_crosses(spec, split) if config.model.auto_crosses else []

    traffic = sample.unsampled(config)
    traffic_values = values if traffic is sample else traffic.read(reader)
    stored = split.validation_sample.first(min(STORED_VALIDATION_ROWS, split.sample_rows))
    stored = stored.unsampled(config, split.kept_negatives)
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


def _learn_features(
    config: Config, split: Split, carried: Vocabularies, states: States
) -> tuple[Vocabularies, States]:
    """Vocabularies count the latest rows too. A fitted feature would give their labels away."""
    if any(each.fits_on for each in split.reader.types.values()):
        sample = split.training_sample.first(split.sample_rows)
        states = fit_features(FeatureReader(config), sample, states, "sample")
    reader = FeatureReader(config, states)
    vocabularies, fitted = count_rows(reader, split.final, carried, states)
    if split.all_rows and any(each.fits_on == "all rows" for each in reader.types.values()):
        fitted = count_rows(reader, split, carried, states)[1]
    return vocabularies, fitted
