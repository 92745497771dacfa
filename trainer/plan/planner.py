"""Makes a `Plan` from one sample of the training rows, and the passes that count them all."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pyarrow as pa

from widedeep.config import Config, TargetEncodingConfig, defaults, override
from widedeep.core.machine import release_freed_memory
from widedeep.data.events.learned import LearnedEvents
from widedeep.data.learned_rows import LearnedRows, identifying_fields, row_fingerprints
from widedeep.data.progress import stage
from widedeep.model.features.profile import build_profile
from widedeep.model.features.reader import FeatureReader
from widedeep.model.spec import NetworkSpec
from widedeep.model.statistics import KnownValues
from widedeep.model.training_only import TrainingOnlyReader
from widedeep.trainer.encodings.folds import Folds
from widedeep.trainer.input.sample import Sample
from widedeep.trainer.input.split import Split
from widedeep.trainer.plan.counting import CountingPass, States, fit_features, fit_on_all_rows
from widedeep.trainer.plan.encodings import EncodingCounter, sample_inputs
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
    with stage("Describing the features"):
        events = job.events.learned() if job.events else None
        return make_plan(job.config, split, job.parent, events)


def make_plan(
    config: Config, split: Split, parent: Parent | None = None, events: LearnedEvents | None = None
) -> Plan:
    """A warm start carries its `parent`'s plan over the new rows."""
    final = split.final
    rows, sample = final.training.rows, final.training_sample
    if not config.draws_negatives:
        refuse_one_class(config, final.training, sample, is_warm_start=bool(parent))
    config = parent.inherit_shape(config) if parent else config
    config = with_non_negative(
        config, final.training, sample, parent.signed_labels(config) if parent else ()
    )
    config = with_normalize(override(config, {"model.members": split.members}), sample)

    carried, states = carried_counts(parent, config, rows) if parent else (Vocabularies(), {})
    states = _fitted_states(config, split, states)
    reader = FeatureReader(config, states)
    values, examples = sample.read(reader), pa.array(sample.examples.numpy(), pa.large_binary())

    counting = CountingPass(reader, split, carried, _encodable(config, parent))
    with counting.begun(values):
        found = _found_encodings(config, reader, split, parent, carried)
        encoded, counter = defaults.with_encoding_sizes(with_found(config, [], found)), None
        if encoded.target_encodings:
            begun = parent and carried_encodings(parent, encoded, reader.schema, examples, rows)
            known = begun or CarriedEncodings(), carried.usual_keys
            counter = EncodingCounter(encoded, reader, Folds.of(split), sample, values, *known)
        release_freed_memory()  # the search's, which the counting threads would not reuse
        vocabularies = counting.finish(counter)
    del counting
    release_freed_memory()
    pool = ThreadPoolExecutor(1)  # what follows leaves a core free
    fingerprints = pool.submit(row_fingerprints, examples, identifying_fields(reader.schema))
    pool.shutdown(wait=False)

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

    crosses = parent.inherit_crosses(config) if parent and config.model.auto_crosses else []
    config = defaults.with_encoding_sizes(with_found(config, crosses, found))
    stored, counts = split.stored_sample(config), EncodingCounts()
    if counter:
        tables, counts = counter.finish()
        statistics = replace(statistics, encodings=tables)
        inputs = sample_inputs(NetworkSpec(config, statistics), counts, split, stored)
        counts = replace(counts, sample_inputs=inputs)

    traffic = sample.unsampled(config)
    traffic_values = values if traffic is sample else traffic.read(reader)
    profile = build_profile(spec, traffic_values, traffic.requests)
    learned = LearnedRows.of(fingerprints.result(), rows)
    return Plan(
        config=config,
        statistics=statistics,
        profile=profile,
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


def _encodable(config: Config, parent: Parent | None) -> set[str]:
    """The features that the plan's target encodings may use, whichever are found."""
    if defaults.searches_encodings(config) or (parent and config.model.auto_crosses):
        return {name for name, each in config.served_features.items() if each.can_be_encoded}
    return {name for each in config.target_encodings for name in each.features}


def _found_encodings(
    config: Config,
    reader: FeatureReader,
    split: Split,
    parent: Parent | None,
    carried: Vocabularies,
) -> list[TargetEncodingConfig]:
    if not config.model.auto_crosses:
        return []
    found = parent.inherit_encodings(config) if parent else None
    if found is None:
        found = search_encodings(config, reader, split, carried.usual_keys)
    return not_given(config, found)


def _fitted_states(config: Config, split: Split, states: States) -> States:
    """They leave out any latest rows that validate, whose labels they would give away."""
    if not any(each.fits_on for each in split.reader.types.values()):
        return states
    with stage("Fitting features", split.training.rows):
        states = fit_features(FeatureReader(config), split.training_sample, states, "sample")
        return fit_on_all_rows(FeatureReader(config, states), split, states)
