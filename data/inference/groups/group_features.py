"""Reads the rows once more, as the model will get them, for what only the group can tell."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from widedeep.config import CategoricalConfig, Config, NumericConfig, schema_of
from widedeep.core import Kind, WideDeepError, listed, logger
from widedeep.core.schema import REQUEST_ID
from widedeep.data.inference.column_stats import ColumnStats
from widedeep.data.inference.columns import names
from widedeep.data.inference.columns.choice import Choice, SampledColumn
from widedeep.data.inference.columns.integers import is_spread_like_a_quantity
from widedeep.data.inference.groups.context import GroupConstants
from widedeep.data.inference.groups.history import IdColumn, ValueSample, match
from widedeep.data.inference.table_stats import TableStats
from widedeep.data.progress import with_progress
from widedeep.data.sources import Source

# Features that share an embedding agree in these.
_SHARED_KEYS = (
    *("embedding_dim", "hash_buckets", "identity_buckets"),
    *("vocabulary", "min_count", "max_size"),
)


def check_context(source: Source, config: Config) -> None:
    """Warns of each feature that a config calls context, but that varies within a group."""
    if columns := schema_of(config).context:
        _warn_of_varying(config, _read(source, config, columns, {}))


class GroupFeatures:
    """Sets `context` and `attend_to` in `features`, the keys that `config` was built from."""

    def __init__(
        self, config: Config, features: dict[str, dict[str, Any]], choices: dict[str, Choice]
    ) -> None:
        self._config, self._features, self._choices = config, features, choices

    def infer(self, source: Source, table_stats: TableStats) -> None:
        config = self._config
        lists = [name for name in self._features if self._may_be_history(name)]
        ids = [name for name in self._features if lists and self._may_be_id(name, table_stats)]
        samples = {name: ValueSample() for name in (*lists, *ids) if ids}
        found = _read(source, config, [field.name for field in schema_of(config).features], samples)
        _warn_of_varying(config, found)
        constant = {
            name
            for name, columns in _columns(config).items()
            if found.varying.keys().isdisjoint(columns) and any(map(found.is_constant, columns))
        }
        self._mark_context(constant, found)
        columns = {
            name: IdColumn(name, sample, config.features[name].type == "numeric", name in constant)
            for name, sample in samples.items()
        }
        for name in lists:
            scores = {target: match(columns[name], columns[target]) for target in ids}
            if matches := [target for target in ids if scores[target]]:
                self._attend(name, max(matches, key=lambda n: (n not in constant, scores[n])))
            elif names.is_history_name(name) and config.features[name].type == "categorical":
                logger.info(
                    "%r has the values of no id column, so its order is not used. If it is a "
                    "history, set features.%s.attend_to to the candidate's column.",
                    *(name, name),
                )

    def _mark_context(self, constant: Collection[str], found: GroupConstants) -> None:
        group, features = self._config.data.group, self._features
        chosen = [name for name, keys in features.items() if keys.get("context", name in constant)]
        if not found.repeats:
            logger.warning("No two rows have the same %r, so no feature is context.", group)
        elif len(chosen) == len(self._config.served_features) or not found.varying:
            logger.warning(
                "No feature varies within a %r, so there is nothing to rank by, and none is taken "
                "as context. The group should name a request, and a row one of its candidates.",
                group,
            )
        elif chosen:
            for name in chosen:
                features[name]["context"] = True
        else:
            logger.info("No feature is the same throughout a %r, so none is context.", group)

    def _holds_ids(self, name: str) -> bool:
        """Whether it is on the deep side, and is a category or could become one."""
        feature = self._config.features[name]
        is_deep = feature.side in ("both", "deep") and not feature.training_only
        if self._config.model.type == "wide" or not is_deep:
            return False
        if feature.type == "categorical":
            return feature.embedding_dim != 0
        is_open = isinstance(feature, NumericConfig) and not (
            feature.bins or feature.boundaries or feature.offset
        )
        return is_open and feature.kind == "int64" and name in self._choices

    def _may_be_history(self, name: str) -> bool:
        is_open = self._features[name].keys().isdisjoint({"attend_to", "shared_embedding"})
        feature = self._config.features[name]
        has_weights = isinstance(feature, CategoricalConfig) and feature.weights
        # A list with weights is a sparse vector, which has no order.
        return feature.is_list and is_open and not has_weights and self._holds_ids(name)

    def _may_be_id(self, name: str, table_stats: TableStats) -> bool:
        feature = self._config.features[name]
        if feature.is_list or names.is_position_name(name) or not self._holds_ids(name):
            return False
        if feature.type == "categorical":
            return True
        if names.is_quantity_name(name) or names.is_time_name(name) or names.is_plural(name):
            return False
        values = SampledColumn(name, table_stats.column(name), table_stats, np.empty(0)).numbers[1]
        return names.is_thing_name(name) or not is_spread_like_a_quantity(values)

    def _attend(self, name: str, target: str) -> None:
        items, ids = self._features[name], self._features[target]
        for column, other in ((name, target), (target, name)):
            keys, choice = self._features[column], self._choices.get(column)
            if choice and (keys["type"] == "numeric" or not choice.warn):
                choice.retype("categorical", f"ids, as it has the values of {other!r}")
            keys["type"] = "categorical"
        items.pop("length", None)
        embedding = ids["shared_embedding"] = ids.get("shared_embedding") or target
        items |= {"shared_embedding": embedding, "attend_to": target}
        sharing = [k for k in self._features.values() if k.get("shared_embedding") == embedding]
        given = {key: keys[key] for keys in sharing for key in _SHARED_KEYS if key in keys}
        for keys in sharing:
            keys |= given | keys


def report_group(config: Config) -> None:
    if context := [name for name, feature in config.features.items() if feature.context]:
        logger.info("Context, the same throughout a %r: %s", config.data.group, listed(context, 30))
    for name, feature in config.features_of(CategoricalConfig).items():
        if feature.attend_to:
            logger.info(
                "%r is a history of %r: it is read oldest first, and its last %d items are kept.",
                *(name, feature.attend_to, feature.kept_items),
            )
    for name, each in config.features.items():
        is_open = "training_only" not in each.model_fields_set and not each.context
        if is_open and names.is_position_name(name) and not each.is_list:
            logger.warning(
                "If %r is where a row was shown, callers cannot know it before they rank. Then "
                "give --set features.%s.training_only=true; or false, to keep it as it is.",
                *(name, name),
            )


def _read(
    source: Source, config: Config, columns: Collection[str], samples: Mapping[str, ValueSample]
) -> GroupConstants:
    schema = schema_of(config)
    assert schema.group
    found = GroupConstants(schema.group.name, columns)
    fields = [schema.group, *(field for field in schema.features if field.name in columns)]
    for batch in with_progress(source.batches(fields, config.data)):
        found.add(batch)
        for name, sample in samples.items():
            sample.add_column(batch.wire(name))
    return found


def _columns(config: Config) -> dict[str, list[str]]:
    """Each feature's own column, and that of any weights."""
    features = config.served_features
    return {n: [field.name for field in f.wire_fields(n)] for n, f in features.items()}


def _warn_of_varying(config: Config, found: GroupConstants) -> None:
    for name, columns in _columns(config).items():
        place = next(filter(None, map(found.varying.get, columns)), None)
        if config.features[name].context and place:
            logger.warning(
                "%r has context = true, but varies within a %r: see %s. A rank request gives all "
                "its candidates one value.",
                *(name, config.data.group, place),
            )


def group_kind(name: str, stats: ColumnStats, origin: str) -> Kind:
    """int64 for whole numbers however they are spelled, so that 7, "7" and 7.0 are one group."""
    where = f"{origin}: the group {name!r}"
    if not (stats.filled_rows or stats.unusable_type):
        raise WideDeepError(f"{where} is empty in every row.")
    # Only text has firsts, and any text can be an id.
    is_no_id = not stats.firsts and (stats.fractional or stats.counts["date"])
    if stats.unusable_type or stats.max_size > 1 or is_no_id or stats.stored_kind == "float":
        raise WideDeepError(f"{where} must be one id a row. Store it as integers or as text.")
    if name == REQUEST_ID:  # the model is to read later logs, which hold it as bytes
        return stats.stored_kind or "bytes"
    return stats.category_kind
