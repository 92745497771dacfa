"""Completes a config from the data, or from its manifest where that says enough."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from widedeep.config import Config, DataConfig, LabelConfig, Overrides, assignments, validate
from widedeep.config.features import FEATURE_CONFIGS
from widedeep.core import TASKS, StrPath, WideDeepError, logger, normalize_name
from widedeep.data.inference import stored as inherited
from widedeep.data.inference.columns.choice import Choice, SampledColumn
from widedeep.data.inference.columns.chooser import Chooser, report
from widedeep.data.inference.columns.lists import BRACKETS
from widedeep.data.inference.columns.rules import declared_date_keys
from widedeep.data.inference.label import infer_label
from widedeep.data.inference.partial_config import (
    label_name,
    load_config,
    names_of,
    partial_config,
)
from widedeep.data.inference.table_stats import TableStats
from widedeep.data.sources import Source, open_source


@dataclass(frozen=True)
class InferredConfig:
    config: Config
    source: Source
    # Why each inferred column became what it is, or was left out.
    choices: dict[str, Choice]


def infer_config(
    data: Any,
    config: StrPath | Config | None = None,
    label: str | None = None,
    categorical: Iterable[str] = (),
    ignore: Iterable[str] = (),
    overrides: Overrides = (),
    earlier: Config | None = None,
) -> InferredConfig:
    """Completes a config, so that `schema_of` works. Equal data gives an equal config.

    `earlier` is what another release inferred from this data. Its choices are then kept.
    """
    given, label = load_config(config), label_name(label)
    overrides = assignments(overrides)
    if earlier and not earlier.data.interpret_numbers:
        overrides.setdefault("data.interpret_numbers", False)
    partial = partial_config(given, label, overrides)
    if label or given:
        partial.check()
    source = open_source(data, partial.data)
    stored = source.manifest and source.manifest.config and Config.from_dict(source.manifest.config)
    if stored and not given and label in (None, stored.label.column):
        partial = partial_config(given := stored, label, overrides)
        partial.check()
    if "column" not in partial.label:
        raise WideDeepError("Say what to predict, with --label COLUMN or --config FILE.")
    values = partial.model_dump(exclude_unset=True)
    infer = not (given and given.features)
    builder = _ConfigBuilder(source, values, stored or None, earlier, infer)
    builder.correct(names_of(categorical), names_of(ignore))
    return InferredConfig(builder.finish(), source, builder.choices)


class _ConfigBuilder:
    def __init__(
        self,
        source: Source,
        values: dict[str, Any],
        stored: Config | None,
        earlier: Config | None,
        infer: bool,
    ) -> None:
        self.source, self.values, self.stored, self.infer = source, values, stored, infer
        self.earlier = earlier
        self.features: dict[str, dict[str, Any]] = values.setdefault("features", {})
        self.ignored: set[str] = set()
        self.choices: dict[str, Choice] = {}
        if not source.is_table:
            inherited.inherit_rules(values, stored)
        self.label = validate(LabelConfig, values["label"], "label")
        data = values.setdefault("data", {})
        if source.is_table and "missing" not in data:
            # A class may be called None.
            markers = [m for m in DataConfig().missing if m not in (self.label.classes or ())]
            data |= {"missing": markers} if len(markers) < len(DataConfig().missing) else {}
        self.options = DataConfig(**data)

    def correct(self, categorical: Sequence[str], ignore: Sequence[str]) -> None:
        for name in categorical:
            keys = self.features.setdefault(name := self._feature_name(name), {})
            if keys.get("type") not in (None, "categorical"):
                keys = {key: keys[key] for key in keys if key in ("list", "separator", "side")}
            self.features[name] = keys | {"type": "categorical"}
        for name in ignore:
            self.ignored.add(name := self._feature_name(name))
            self.features.pop(name, None)
        if self._column(self.label.column) in {*self.ignored, *map(self._column, self.features)}:
            raise WideDeepError(f"{self.label.column!r} is the label, so it is no feature.")

    def finish(self) -> Config:
        for name, keys in self.features.items():
            self._from_manifest(name, keys)
        label = self.values["label"]
        has_task = label.get("task") and (self._is_regression or label.get("classes"))
        if not (has_task and label.get("kind")):
            column = self._existing(self.label.column)
            label.update(infer_label(self.label, column, self.table_stats, self.source.name))
        if self.label.weight and not label.get("weight_kind") and not self.source.is_table:
            weight = self._existing(self.label.weight)
            label["weight_kind"] = self.table_stats.column(weight).stored_kind
        if self.infer:
            self._infer_the_rest()
        for name, keys in self.features.items():
            self._complete(name, keys)
        if not self.features:
            raise WideDeepError(f"{self.source.name} has no column that can be a feature.")
        if self.earlier:  # the order of the features is that of the bytes in the shards
            kept = {
                name: self.features[name] for name in self.earlier.features if name in self.features
            }
            self.values["features"] = kept | self.features
        config = Config.from_dict(self.values)
        chosen = config.label
        classes = f" ({TASKS[chosen.task or ''](chosen.classes).describe_classes()})"
        logger.info("Label %s: %s%s", chosen.column, chosen.task, classes if chosen.classes else "")
        report(self.choices)
        return config

    @property
    def _is_regression(self) -> bool:
        return not TASKS[self.values["label"]["task"]].has_classes

    @cached_property
    def table_stats(self) -> TableStats:
        source, label = self.source, self._column(self.label.column)
        if source.is_table:
            self._existing(label)
        if self.infer:
            chunks = source.chunks_without(self.ignored)
        else:
            without_kind = [name for name, keys in self.features.items() if not keys.get("kind")]
            weight = [self.label.weight] if self.label.weight and not source.is_table else []
            chunks = source.chunks([label, *weight, *map(self._column, without_kind)])
        separators = {
            self._column(name): keys.get("separator") or BRACKETS
            for name, keys in self.features.items()
            if source.is_table and any(keys.get(key) for key in ("separator", "list", "length"))
        }
        return TableStats(chunks, self.options, not source.is_table, label, separators)

    def _column(self, name: str) -> str:
        """The source's spelling of a name. In TFRecords it must be exact."""
        if not self.source.is_table or name in self.source.columns:
            return name
        alike = (c for c in self.source.columns if normalize_name(c) == normalize_name(name))
        return next(alike, name)

    def _existing(self, name: str) -> str:
        if not (self.source.is_table or self.source.manifest):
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
        table_stats, label = self.table_stats, self._column(self.label.column)
        given = {self._existing(name): keys for name, keys in self.features.items()}
        weights = [self.label.weight, *(keys.get("weights") for keys in given.values())]
        taken = {label, *self.ignored, *(self._existing(name) for name in weights if name)}
        crossed = {name for cross in self.values.get("crosses", ()) for name in cross["features"]}
        known = {*given, *(self.earlier.features if self.earlier else ())}
        for name, parts in self.source.vectors.items():
            # A Spark ML vector is one feature, unless its fields were asked for.
            taken |= {name} if known.intersection(parts) else set(parts)
        chooser = Chooser(self.source, self.options, table_stats, label, not self._is_regression)
        self.choices = chooser.choices
        self.features.clear()
        for name in self.source.columns:
            if name in taken:
                continue
            keys = given.get(name, {})
            if self.stored and name in self.stored.features and "type" not in keys:
                keys = self.stored.features[name].model_dump(exclude_unset=True) | keys
            self._from_manifest(name, keys)
            if "date_format" in keys:
                keys.setdefault("type", "date")
            if "type" in keys:
                if table_stats.column(name).is_list:
                    keys.setdefault("list", True)
            elif self.earlier:
                keys = inherited.earlier_keys(self.earlier, name) | keys
            else:
                chosen = chooser.choose(name, wanted=bool(keys) or name in crossed)
                keys = chosen and chosen | keys
            if keys:
                self.features[name] = keys
        self._pair_weights()
        for name, keys in self.features.items():
            chooser.warn_of_leak(name, keys)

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
        before = inherited.earlier_keys(self.earlier, name) if self.earlier else {}
        if before.get("type") == keys["type"]:
            keys |= {
                key: before[key] for key in before.keys() & {"kind", "date_format"} - keys.keys()
            }
            return
        stats = self.table_stats.column(self._existing(name))
        column_type = FEATURE_CONFIGS[keys["type"]].column_type
        if column_type == "date":
            column = SampledColumn(self._existing(name), stats, self.table_stats, np.empty(0))
            keys |= declared_date_keys(column, keys.get("date_format"))
            keys["kind"] = "int64"
        elif column_type == "numeric":
            if stats.stored_kind == "bytes":
                raise WideDeepError(f"{self.source.name} holds {name!r} as bytes, so not numeric.")
            keys["kind"] = stats.number_kind if stats.counts else "float"
        elif stats.stored_kind == "float":
            raise inherited.float_category(self.source.name, name)
        else:
            words = any(not str(v).lstrip("-").isdigit() for v in keys.get("vocabulary") or ())
            wanted = "int64" if keys.get("identity_buckets") else "bytes" if words else None
            keys["kind"] = stats.stored_kind or wanted or stats.category_kind
