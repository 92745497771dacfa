"""Carries the parent's plan over the new rows."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np

from widedeep.config import Config
from widedeep.config.defaults import choose_min_count
from widedeep.core import Schema, logger
from widedeep.data.learned_rows import MAX_RUNS, LearnedRows
from widedeep.model.features import FeatureValues, State
from widedeep.model.features.reader import FeatureReader
from widedeep.model.statistics import Statistics
from widedeep.trainer.plan.statistics import bin_counts
from widedeep.trainer.plan.vocabularies import Vocabularies, vocabulary_owners
from widedeep.trainer.stored.migrations import with_rare_cases
from widedeep.trainer.stored.plan import CarriedCounts, KeyCounts, parse_values
from widedeep.trainer.warm_start.bins import Bins, grown
from widedeep.trainer.warm_start.parent import Parent

# A feature that changes one of these has rows that start afresh.
_ROW_KEYS = {"type", "side", "embedding_dim", "hash_buckets", "boundaries", "list"}


def carried_counts(
    parent: Parent, config: Config, new_rows: int
) -> tuple[Vocabularies, Mapping[str, State]]:
    """The vocabularies and the fitted features' states, with their counts decayed."""
    old, stored = parent.spec.reader, parent.plan.counts
    vocabularies = parent.plan.statistics.vocabularies
    owners, counts = vocabulary_owners(old.config), {}
    for name, keys in vocabularies.items():
        # A vocabulary without counts, as one from the config, has just enough to stay.
        least = old.keyed[name].min_count or choose_min_count(round(stored.rows), old.keyed[name])
        uncounted = KeyCounts(np.sort(keys), np.full(len(keys), least, np.float32))
        counts[name] = stored.features.get(owners.get(name, ""), uncounted)
    decay = stored.decay_factor(new_rows, config.train.count_decay)
    states = {
        name: old.types[name].carry(state, decay)
        for name, state in parent.plan.statistics.states.items()
        if name in config.features and config.features[name].type == old.config.features[name].type
    }
    decayed = CarriedCounts(stored.rows, counts).scaled(decay)
    carried = Vocabularies(vocabularies, parse_values(parent.plan.values), decayed)
    return carried.with_spellings(old, parent.plan.statistics.spellings), states


def inherit_statistics(
    parent: Parent, reader: FeatureReader, fresh: Statistics, sample: FeatureValues, rows: int
) -> Statistics:
    """Keeps the parent's bins, label scale, and learned rows for missing and unseen values.

    `sample` is of the new rows, of which there are `rows`.
    """
    bins = _carried_bins(parent, reader, fresh, sample, rows)
    per_number: dict[str, Any] = {key: [getattr(b, key) for b in bins] for key in Bins._fields}
    per_number["moments"] = np.reshape(per_number["moments"], (-1, 2))
    names = list(reader.config.labels)
    priors = dict(zip(names, [fresh.label, *fresh.other_labels], strict=True))
    kept = {} if parent.is_import else parent.labels_for(names)
    priors |= {name: parent.spec.head.heads[then].prior for name, then in kept.items()}
    first, *others = priors.values()
    rare = _still_rare(parent, reader, fresh)
    return replace(fresh, **per_number, **rare, label=first, other_labels=others)


def _carried_bins(
    parent: Parent, reader: FeatureReader, fresh: Statistics, sample: FeatureValues, rows: int
) -> list[Bins]:
    columns = {number: column for column, number in enumerate(parent.spec.reader.numbers)}
    counts = bin_counts(reader, max(rows, round(parent.plan.counts.rows)))
    numbers, found, moved = np.asarray(sample.numbers), [], []
    for column, number in enumerate(reader.numbers):
        if number not in columns or not parent.plan.profile:  # an import may have seen no rows
            found.append(Bins.of(fresh, column))
            continue
        old = Bins.of(parent.plan.statistics, columns[number])
        found.append(grown(old, numbers[:, column], counts[column], number.part == "time"))
        moved += [] if np.array_equal(found[-1].knots, old.knots) else [number.feature]
    if moved:
        logger.info("New bins, for values that have moved: %s", ", ".join(dict.fromkeys(moved)))
    return found


def _still_rare(parent: Parent, reader: FeatureReader, fresh: Statistics) -> dict[str, Any]:
    if parent.is_import:  # it has learned no such case
        return {}
    old, then = parent.spec, vars(with_rare_cases(parent.plan))
    kept = {
        name
        for name in reader.config.features.keys() & old.config.features.keys()
        if reader.config.features[name].model_dump(include=_ROW_KEYS)
        == old.config.features[name].model_dump(include=_ROW_KEYS)
    }

    def still(field: str, columns: Callable[[FeatureReader], list]) -> np.ndarray:
        learned = {c for c in compress(columns(old.reader), ~then[field]) if c[0] in kept}
        return getattr(fresh, field) & np.array([c not in learned for c in columns(reader)], bool)

    return {
        "rarely_missing": still("rarely_missing", lambda each: each.columns),
        "rarely_unseen": still("rarely_unseen", lambda each: [(n,) for n in each.categories]),
    }


def inherited_rows(parent: Parent, schema: Schema) -> list[LearnedRows]:
    """The parent's and its ancestors', if the same features give a row the same fingerprint."""
    if {field.name for field in schema.features} != {f.name for f in parent.spec.schema.features}:
        return []
    return parent.plan.learned_rows[: MAX_RUNS - 1]
