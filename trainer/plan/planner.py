"""Makes a `Plan` from one sample of the training rows, and the passes that count them all."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from widedeep.config import Config, TargetEncodingConfig, defaults, override
from widedeep.config.model import CrossConfig
from widedeep.data.events.learned import LearnedEvents
from widedeep.data.learned_rows import LearnedRows, identifying_fields, row_fingerprints
from widedeep.model.features.profile import build_profile
from widedeep.model.features.reader import FeatureReader
from widedeep.model.spec import NetworkSpec
from widedeep.model.statistics import KnownValues
from widedeep.model.training_only import TrainingOnlyReader
from widedeep.trainer.input.sample import Sample
from widedeep.trainer.input.split import Split
from widedeep.trainer.plan.counting import States, count_rows, fit_features
from widedeep.trainer.plan.encodings import count_encodings, sample_inputs
from widedeep.trainer.plan.found import not_given, search_encodings, with_found
from widedeep.trainer.plan.labels import refuse_one_class, with_non_negative
from widedeep.trainer.plan.statistics import compute_statistics
from widedeep.trainer.plan.vocabularies import Vocabularies, with_normalize
from widedeep.trainer.resolve import Resolved
from widedeep.trainer.stored.encodings import EncodingCounts
from widedeep.trainer.stored.plan import Plan, values_file
from widedeep.trainer.warm_start.encodings import CarriedEncodings, carried_encodings
from widedeep.trainer.warm_start.parent import Parent
from widedeep.trainer.warm_start.statistics import (
    carried_counts,
    inherit_statistics,
    inherited_rows,
)


def plan_job(job: Resolved, split: Split) -> Plan:
    return make_plan(job.config, split, job.parent, job.events.learned() if job.events else None)


def make_plan(
    config: Config, split: Split, parent: Parent | None = None, events: LearnedEvents | None = None
) -> Plan:
    """A warm start carries its `parent`'s plan over the new rows."""
    final = split.final
    rows, sample = final.training.rows, final.training_sample.first(split.sample_rows)
    if not config.draws_negatives:
        refuse_one_class(config, final.training, sample, is_warm_start=bool(parent))
    config = parent.inherit_shape(config) if parent else config
    config = with_non_negative(
        config, final.training, sample, parent.signed_labels(config) if parent else ()
    )
    config = with_normalize(override(config, {"model.members": split.members}), sample)

    carried, states = carried_counts(parent, config, rows) if parent else (Vocabularies(), {})
    vocabularies, states = _learn_features(config, split, carried, states)
    reader = FeatureReader(config, states)
    values = sample.read(reader)
    statistics = compute_statistics(reader, final.training, sample, values, vocabularies, states)
    config = defaults.choose_settings(
        config, rows, len(reader.numbers), statistics.vocabularies, is_fresh=not parent
    )
    if parent:
        statistics = inherit_statistics(parent, reader, statistics, values, rows)
    if config.draws_negatives:  # a logit of 0 stands for an average item
        statistics = replace(statistics, label=np.full(2, 0.5))
    statistics = replace(statistics, training_only=_known_values(config, sample, parent))
    spec = NetworkSpec(config, statistics)

    crosses, found = _found(spec, split, parent)
    config = defaults.with_encoding_sizes(with_found(config, crosses, found))
    examples = pa.array(sample.examples.numpy(), pa.large_binary())
    stored, counts = split.stored_sample(config), EncodingCounts()
    if config.target_encodings:
        begun = parent and carried_encodings(parent, config, spec.schema, examples, rows)
        tables, counts = count_encodings(
            config, spec, split, sample, values, begun or CarriedEncodings()
        )
        statistics = replace(statistics, encodings=tables)
        inputs = sample_inputs(NetworkSpec(config, statistics), counts, split, stored)
        counts = replace(counts, sample_inputs=inputs)

    traffic = sample.unsampled(config)
    traffic_values = values if traffic is sample else traffic.read(reader)
    learned = LearnedRows.of(row_fingerprints(examples, identifying_fields(spec.schema)), rows)
    return Plan(
        config=config,
        statistics=statistics,
        profile=build_profile(spec, traffic_values, traffic.requests),
        sample=stored.examples.numpy().tolist(),
        values=values_file(vocabularies.values),
        counts=vocabularies.counts,
        learned_rows=[learned, *(inherited_rows(parent, spec.schema) if parent else ())],
        found_crosses=crosses,
        probes=[],
        found_encodings=found,
        encodings=counts,
        sample_folds=np.asarray(stored.fold) if split.folds else np.empty(0, np.int32),
        events=events,
    )


def _known_values(config: Config, sample: Sample, parent: Parent | None) -> list[KnownValues]:
    inherited = parent.known_values(config) if parent else {}
    return [
        TrainingOnlyReader(config, name).count(
            sample.columns, sample.traffic_weights(config), inherited.get(name)
        )
        for name in config.training_only
    ]


def _found(
    spec: NetworkSpec, split: Split, parent: Parent | None
) -> tuple[list[CrossConfig], list[TargetEncodingConfig]]:
    config = spec.config
    if not config.model.auto_crosses:
        return [], []
    kept = parent.inherit_encodings(config) if parent else None
    found = search_encodings(spec, split) if kept is None else kept
    return parent.inherit_crosses(config) if parent else [], not_given(config, found)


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
