"""Fills in what a partial config leaves open: labels, the group and features."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from widedeep.config import Config, DataConfig, LabelConfig, validate
from widedeep.config.features import FEATURE_CONFIGS, TextConfig
from widedeep.core import TASKS, WideDeepError, logger, task_of
from widedeep.core.names import spelled_as
from widedeep.data.inference import stored as inherited
from widedeep.data.inference.columns.choice import Choice, SampledColumn
from widedeep.data.inference.columns.chooser import Chooser, report
from widedeep.data.inference.columns.lists import BRACKETS
from widedeep.data.inference.columns.numbers import quantity_keys
from widedeep.data.inference.columns.rules import declared_date_keys, marker_keys
from widedeep.data.inference.groups.group_features import (
    GroupFeatures,
    check_context,
    group_kind,
    report_group,
)
from widedeep.data.inference.label import has_known_class_count, infer_label, shows_classes
from widedeep.data.inference.partial_config import (
    as_categorical,
    label_sections,
)
from widedeep.data.inference.table_stats import TableStats
from widedeep.data.shards.prepare import is_large
from widedeep.data.sources import RecordSource, Source
from widedeep.data.sources.drawn import draw_examples

# Any other key is a category's, and so is a vocabulary of whole values.
_TEXT_KEYS = TextConfig.model_fields.keys() - {"vocabulary", "shared_embedding"}


class ConfigBuilder:
    def __init__(
        self,
        source: Source,
        values: dict[str, Any],
        stored: Config | None,
        infer: bool,
    ) -> None:
        self.source, self.values, self.stored, self.infer = source, values, stored, infer
        self.features: dict[str, dict[str, Any]] = values.setdefault("features", {})
        self.ignored: set[str] = set()
        # Columns that become features only if they are asked for.
        self.reserved: set[str] = set()
        # Columns that are never left out, and those that are not for looking like a leak.
        self.included: set[str] = set()
        self.trusted: set[str] = set()
        self.choices: dict[str, Choice] = {}
        if not source.is_table:
            inherited.inherit_rules(values, stored)
        self.label_keys = label_sections(values)
        self.labels = {
            name: validate(LabelConfig, keys, self._section(name))
            for name, keys in self.label_keys.items()
        }
        self.weight: str | None = values.get("label", {}).get("weight")
        data = values.setdefault("data", {})
        if source.is_table and "missing" not in data:
            # A class may be called None.
            classes = {name for label in self.labels.values() for name in label.classes or ()}
            markers = [m for m in DataConfig().missing if m not in classes]
            data |= {"missing": markers} if len(markers) < len(DataConfig().missing) else {}
        self.options = DataConfig(**data)

    def correct(
        self, categorical: Sequence[str], ignore: Sequence[str], include: Sequence[str]
    ) -> None:
        for name in categorical:
            name = self._feature_name(name)
            keys = self.features[name] = as_categorical(self.features.get(name, {}))
            if keys.get("kind") == "int64":  # it stays so unless the ids have turned to text
                del keys["kind"]
        for name in ignore:
            self.ignored.add(name := self._feature_name(name))
            self.features.pop(name, None)
        self.included = {self._column(self._feature_name(name)) for name in include}
        if both := self.included & set(map(self._column, self.ignored)):
            raise WideDeepError(f"{min(both)!r} is under both --ignore and --include.")
        features, columns = set(map(self._column, self.features)), self._label_columns
        if unlisted := not self.infer and self.included - features:
            raise WideDeepError(
                f"--include {min(unlisted)}: no feature is inferred, so add it to the config."
            )
        features |= self.included
        for name, column in zip(self.labels, columns, strict=True):
            if column in self.ignored | features:
                raise WideDeepError(f"{name!r} is the label, so it is no feature.")
            if columns.count(column) > 1:
                raise WideDeepError(f"Two labels name the column {column!r}. Spell them alike.")
        if group := self.options.group and self._column(self.options.group):
            self.ignored.discard(group)
            if group in columns:
                raise WideDeepError(f"{group!r} is a label, so it is no group.")
            if group in features:
                raise WideDeepError(
                    f"{group!r} is the group, so it is no feature. To have it as both, copy it to "
                    "a second column."
                )

    def complete(self) -> None:
        """Completes `values`. A table of users or items has no label, and may have no feature."""
        for name, keys in self.features.items():
            self._from_manifest(name, keys)
        self._complete_labels()
        if self.options.group and not self.options.group_kind:
            group = self._existing(self.options.group)
            stats = self.table_stats.column(group)
            self.values["data"]["group_kind"] = group_kind(group, stats, self.source.name)
        if self.infer:
            self._infer_the_rest()
            self.values["model"] = {"auto_crosses": True} | self.values.get("model", {})
        for name, keys in self.features.items():
            self._complete(name, keys)
        if self.infer:
            self._leave_out_leaks()
        if self.options.group and self.features and self.labels:
            self._use_group(Config.from_dict(self.values))

    def finish(self) -> Config:
        self.complete()
        if not self.features:
            left_out = [f" {n!r} is left out: {c.reason}." for n, c in self.choices.items()]
            raise WideDeepError(
                f"{self.source.name} has no column that can be a feature.{''.join(left_out[:3])}"
            )
        report_labels(config := Config.from_dict(self.values))
        report(self.choices)
        if self.infer and self.options.group:
            report_group(config)
        return config

    def _leave_out_leaks(self) -> None:
        kept = {*map(self._column, self.trusted), *self.included, *self._referenced}
        for name in self._chooser.leaks(self.features, kept):
            del self.features[name]

    @property
    def _referenced(self) -> set[str]:
        """The features that the user's crosses, encodings, feature columns and histories need."""
        sections = (*self.values.get("crosses", ()), *self.values.get("target_encodings", ()))
        crossed = {name for section in sections for name in section.get("features", ())}
        columns = self.values.get("feature_columns", {}).values()
        crossed |= {keys[key] for keys in columns for key in keys.keys() & {"feature", "weights"}}
        return crossed | {
            keys["attend_to"] for keys in self.features.values() if keys.get("attend_to")
        }

    def _use_group(self, config: Config) -> None:
        if self.infer:
            GroupFeatures(config, self.features, self.choices).infer(self.source, self.table_stats)
        elif not inherited.has_checked_context(self.stored, config):
            check_context(self.source, config)

    def _complete_labels(self) -> None:
        for name, keys in self.label_keys.items():
            has_task = keys.get("task") and (keys.get("classes") or not self._has_classes(name))
            if not (has_task and keys.get("kind")):
                column, is_ranked = self._existing(name), bool(self.options.group)
                label, drawn = self.labels[name], self._drawn_stats
                stats = drawn if drawn and shows_classes(label, name, drawn) else self.table_stats
                place = self.source.name, self._section(name)
                keys |= infer_label(label, column, stats, *place, is_ranked, self.infer)
        first = self.values.get("label", {})
        if self.weight and not first.get("weight_kind") and not self.source.is_table:
            first["weight_kind"] = self.table_stats.column(self._existing(self.weight)).stored_kind

    def _section(self, label: str) -> str:
        return f"labels.{label}" if len(self.label_keys) > 1 else "label"

    def _has_classes(self, label: str) -> bool:
        return TASKS[self.label_keys[label]["task"]].has_classes

    @property
    def _label_columns(self) -> list[str]:
        return [self._column(name) for name in self.labels]

    @cached_property
    def table_stats(self) -> TableStats:
        source, labels = self.source, self._label_columns
        group = [self._column(self.options.group)] if self.options.group else []
        for name in (*labels, *group) if source.is_table else ():
            self._existing(name)
        if self.infer:
            chunks = source.chunks_without(self.ignored)
        else:
            without_kind = [name for name in self._without_kind if not self._is_drawn(name)]
            weight = [self.weight] if self.weight and not source.is_table else []
            chunks = source.chunks([*labels, *group, *weight, *map(self._column, without_kind)])
        separators = {
            self._column(name): keys.get("separator") or BRACKETS
            for name, keys in self.features.items()
            if source.is_table and any(keys.get(key) for key in ("separator", "list", "length"))
        }
        return TableStats(chunks, self.options, not source.is_table, labels, separators)

    @property
    def _without_kind(self) -> list[str]:
        return [name for name, keys in self.features.items() if not keys.get("kind")]

    @cached_property
    def _drawn_stats(self) -> TableStats | None:
        """Many TFRecords show their kinds in a sample. Converting them checks all the others."""
        labels = [name for name, label in self.labels.items() if has_known_class_count(label)]
        source, names = self.source, [*labels, *self._without_kind]
        if self.infer or not (names and isinstance(source, RecordSource) and is_large(source)):
            return None
        chunks = draw_examples(source)[0].chunks(names)
        return TableStats(chunks, self.options, typed=True, labels=labels)

    def _is_drawn(self, name: str) -> bool:
        return bool(self._drawn_stats and self._drawn_stats.column(name).filled_rows)

    @cached_property
    def _chooser(self) -> Chooser:
        labels = {
            self._column(name): validate(LabelConfig, keys, self._section(name))
            for name, keys in self.label_keys.items()
        }
        group = self.options.group and self._column(self.options.group)
        return Chooser(self.source, self.options, self.table_stats, labels, group)

    def _column(self, name: str) -> str:
        """The source's spelling of a name. In TFRecords it must be exact."""
        return spelled_as(name, self.source.columns) if self.source.is_table else name

    def _existing(self, name: str) -> str:
        if not (self.source.is_table or self.source.manifest):
            if self._is_drawn(name):
                return name
            _ = self.table_stats  # this pass finds the keys too, which saves another
        if (column := self._column(name)) not in self.source.columns:
            raise self.source.no_column(name)
        return column

    def _feature_name(self, name: str) -> str:
        if (column := self._column(name)) not in self.source.columns and name not in self.features:
            raise self.source.no_column(name)
        return next((known for known in self.features if self._column(known) == column), column)

    def _from_manifest(self, name: str, keys: dict[str, Any]) -> None:
        if manifest := self.source.manifest:
            self._existing(name)
            column = next(column for column in manifest.columns if column.name == name)
            inherited.inherit_column(keys, column, self.source.name)

    def _infer_the_rest(self) -> None:
        table_stats, chooser, labels = self.table_stats, self._chooser, self._label_columns
        given = {self._existing(name): keys for name, keys in self.features.items()}
        others = [
            self.weight,
            self.options.group,
            *(keys.get("weights") for keys in given.values()),
        ]
        others += self.stored.item_weights.values() if self.stored else []
        taken = {*labels, *self.ignored, *(self._existing(name) for name in others if name)}
        taken |= set(map(self._column, self.reserved)) - given.keys()
        wanted = self._referenced | self.included
        for name, parts in self.source.vectors.items():
            # A Spark ML vector is one feature, unless its fields were asked for.
            taken |= {name} if given.keys() & set(parts) else set(parts)
        attended = {keys.get("attend_to") for keys in given.values()}
        self.choices = chooser.choices
        self.features.clear()
        for name in self.source.columns:
            if name in taken:
                continue
            keys = given.get(name, {})
            if self.stored and name in self.stored.features and "type" not in keys:
                keys = inherited.stored_keys(self.stored, name, self.options.group) | keys
            self._from_manifest(name, keys)
            if "date_format" in keys:
                keys.setdefault("type", "date")
            if "type" in keys:
                if table_stats.column(name).is_list:
                    keys.setdefault("list", True)
            else:
                chosen = chooser.choose(name, wanted=bool(keys) or name in wanted)
                if "kind" in keys:
                    chosen.pop("offset", None)
                if chosen.get("type") == "text" and (name in attended or keys.keys() - _TEXT_KEYS):
                    self.choices[name].retype("categorical", "categories, as its keys say")
                    chosen = self.choices[name].keys
                keys = chosen and chosen | keys
                if keys.get("type") == "numeric" and (keys.get("attend_to") or name in attended):
                    self.choices[name].retype("categorical", "ids, as attend_to needs")
                    keys = {k: v for k, v in keys.items() if k not in ("length", "offset")}
                    keys["type"] = "categorical"
            if keys:
                self.features[name] = keys
        self._pair_weights()

    def _pair_weights(self) -> None:
        """`x_indices` and `x_values`, of equal sizes, are one sparse vector."""
        for name in [name for name in self.choices if name.endswith("indices")]:
            weights = name.removesuffix("indices") + "values"
            ids, values = self.features.get(name, {}), self.features.get(weights, {})
            if not (ids.get("list") and values.get("list") and weights in self.choices):
                continue
            floats = values["kind"] == "float" and ids["type"] == "categorical"
            if floats and self.table_stats.sample(name).equals(self.table_stats.sample(weights)):
                ids["weights"] = weights
                self.choices[name].reason = f"lists of ids, weighted by {weights}"
                del self.features[weights], self.choices[weights]

    def _complete(self, name: str, keys: dict[str, Any]) -> None:
        """Infers the kind of a feature whose type is given."""
        if keys.get("kind") or "type" not in keys:
            return
        table_stats = (self._is_drawn(name) and self._drawn_stats) or self.table_stats
        stats = table_stats.column(spelled := self._existing(name))
        column = SampledColumn(spelled, stats, table_stats, np.empty(0))
        column_type = FEATURE_CONFIGS[keys["type"]].column_type
        if column_type == "date":
            keys |= declared_date_keys(column, keys.get("date_format"))
            keys["kind"] = "int64"
        elif column_type == "numeric":
            if stats.stored_kind == "bytes":
                raise WideDeepError(f"{self.source.name} holds {name!r} as bytes, so not numeric.")
            keys |= (quantity_keys(column) if stats.counts else {"kind": "float"}) | keys
        elif stats.stored_kind == "float":
            raise inherited.float_category(self.source.name, name)
        else:
            words = any(not str(v).lstrip("-").isdigit() for v in keys.get("vocabulary") or ())
            wanted = "int64" if keys.get("identity_buckets") else "bytes" if words else None
            wanted = "bytes" if keys.get("weight_separator") else wanted
            keys["kind"] = stats.stored_kind or wanted or stats.category_kind
            if keys["type"] == "categorical" and keys["kind"] == "bytes":
                keys |= marker_keys(column) | keys


def report_labels(config: Config) -> None:
    for name, label in config.labels.items():
        classes = f" ({task_of(label).describe_classes()})"
        loss = f", with the {label.loss} loss" if label.loss else ""
        logger.info("Label %s: %s%s", name, label.task, classes if label.classes else loss)
