"""The whole config, and the schema that it implies."""

import os
import tomllib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Literal, Self, TypeVar

from pydantic import Field as Options, SerializeAsAny, model_validator

from widedeep.config.data import DataConfig
from widedeep.config.events import CHOSEN, HISTORY, EventsConfig
from widedeep.config.feature_columns import FeatureColumn, FeatureColumns
from widedeep.config.features import CategoricalConfig, FeatureConfig, KeysConfig
from widedeep.config.label import LabelConfig, with_first_label
from widedeep.config.model import CrossConfig, EncodingId, ModelConfig, TargetEncodingConfig
from widedeep.config.section import Section, validate
from widedeep.config.train import TrainConfig
from widedeep.core import TASKS, Field, Label, Schema, WideDeepError, suggest, task_of
from widedeep.core.schema import Recommender

F = TypeVar("F", bound=FeatureConfig)
_ENCODING_BINS = 16


class Config(Section):
    """Everything that defines a model. With no `features`, they are inferred from the data.

        config = Config.from_dict({"label": {"column": "clicked"}, "train": {"epochs": 3}})
        config = Config.load("model.toml")

    A config cannot be changed once it is made. An unknown key is an error that suggests the nearest
    known key. The values that a run chose for the keys that you left out are under `resolved` in
    its `model.json`.
    """

    version: Literal[1] = 1
    """The version of the config's format. It may be left out."""
    label: LabelConfig
    """The column to predict. A config with `[events]` or `[labels.COLUMN]` needs no `[label]`."""
    other_labels: Mapping[str, LabelConfig] = Options({}, alias="labels")
    """For several labels, a section `[labels.COLUMN]` for each. The first is also `label`."""
    features: Mapping[str, SerializeAsAny[FeatureConfig]] = {}
    """The columns that the model reads, with a section `[features.NAME]` for each.

    If the config lists no features, they are inferred. If it lists any, only those are used.
    """
    feature_columns: Mapping[str, SerializeAsAny[FeatureColumn]] = {}
    """The feature columns of an imported Estimator, as `[feature_columns.NAME]` sections."""
    crosses: tuple[CrossConfig, ...] = ()
    """Combinations of features that get weights of their own, as `[[crosses]]` sections."""
    target_encodings: tuple[TargetEncodingConfig, ...] = ()
    """Features whose label rates the model reads, as `[[target_encodings]]` sections."""
    events: EventsConfig | None = None
    """The columns and settings of a recommender. Only a recommender has this section."""
    data: DataConfig = DataConfig()
    """How tables are read and converted."""
    model: ModelConfig = ModelConfig()
    """The shape of the network."""
    train: TrainConfig = TrainConfig()
    """The batch size, when training stops, which rows validate, and the optimizers."""

    @property
    def labels(self) -> dict[str, LabelConfig]:
        """Every label, by its column."""
        return {self.label.column: self.label, **self.other_labels}

    def features_of(self, kind: type[F]) -> dict[str, F]:
        """The features whose config is of that class."""
        return {name: each for name, each in self.features.items() if isinstance(each, kind)}

    @property
    def training_only(self) -> list[str]:
        """The features that callers do not send."""
        return [name for name, each in self.features.items() if each.training_only]

    @property
    def served_features(self) -> dict[str, FeatureConfig]:
        return {name: each for name, each in self.features.items() if not each.training_only}

    @property
    def linked_columns(self) -> FeatureColumns:
        return FeatureColumns(self.feature_columns, self.features)

    @property
    def item_weights(self) -> dict[str, str]:
        """For each weighted list, the column of its weights."""
        return {n: f.weights for n, f in self.features_of(CategoricalConfig).items() if f.weights}

    @property
    def histories(self) -> dict[str, str]:
        """For each list with `attend_to`, the feature that it names."""
        lists = self.features_of(CategoricalConfig)
        return {name: each.attend_to for name, each in lists.items() if each.attend_to}

    @property
    def needs_whole_groups(self) -> bool:
        """Whether a label's loss compares the rows of a group."""
        return any(
            label.task and task_of(label).loss.whole_groups for label in self.labels.values()
        )

    @property
    def draws_negatives(self) -> bool:
        """Whether its rows are events without a label, which are all positive."""
        return bool(self.events and self.events.negatives)

    @property
    def history_length(self) -> int:
        """How many of a user's last items a model of events reads."""
        return self.features_of(CategoricalConfig)[HISTORY].kept_items or 0

    def encoded_label(self, encoding: TargetEncodingConfig) -> str:
        return encoding.label or self.label.column

    def encoding_id(self, encoding: TargetEncodingConfig) -> EncodingId:
        label = "" if self.encoded_label(encoding) == self.label.column else encoding.label or ""
        has_numbers = not self.features_of(KeysConfig).keys() >= set(encoding.features)
        bins = (encoding.bins or _ENCODING_BINS) * has_numbers
        return EncodingId(label, bins, tuple(sorted(encoding.features)))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Reads a TOML file, such as the one that `widedeep init` writes."""
        try:
            values = tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
        except OSError as error:
            raise WideDeepError(f"Cannot read the config {path}: {error.strerror}.") from None
        except ValueError as error:
            raise WideDeepError(f"{path} is not valid TOML: {error}.") from None
        return validate(cls, values, str(path))

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        """Builds a config from nested dicts shaped like the TOML file."""
        return validate(cls, values, "config")

    @model_validator(mode="wrap")
    @classmethod
    def _split_labels(cls, values: Any, handler: Callable[[Any], Any]) -> Any:
        values = with_first_label(values)
        if isinstance(values, dict) and values.get("events"):
            label = values.get("label", {})
            values = values | {
                "label": {"column": CHOSEN} | label if isinstance(label, dict) else label
            }
        return handler(values)

    @model_validator(mode="after")
    def _check_labels(self) -> Self:
        for name, label in self.other_labels.items():
            if label.weight not in (None, self.label.weight):
                raise ValueError(f"a row has one weight, so give it on the first label, not {name}")
        if len(sampled := [n for n, label in self.labels.items() if label.sampled_negatives]) > 1:
            raise ValueError(
                f"both {sampled[0]} and {sampled[1]} have sampled_negatives. Give it only for the "
                "label by which the rows were sampled, which corrects the others too"
            )
        if self.data.group is not None and self.data.group in (*self.labels, self.label.weight):
            raise ValueError(f"{self.data.group!r} is a label or the weight, so it is no group")
        return self

    @model_validator(mode="after")
    def _check_attention(self) -> Self:
        for name, target in self.histories.items():
            if not (query := self.features.get(target)):
                hint = suggest(target, self.features)
                raise ValueError(f"{name!r} attends to {target!r}, which is no feature. {hint}")
            if not isinstance(query, KeysConfig) or query.gives_list:
                raise ValueError(f"{name!r} attends to {target!r}, which must be one category")
            if {self.features[name].side, query.side} - {"both", "deep"}:
                raise ValueError(f"attend_to needs both {name!r} and {target!r} on the deep side")
        return self

    @model_validator(mode="after")
    def _check_events(self) -> Self:
        if not self.events:
            return self
        unusable = {
            'model.type = "wide"': self.model.type == "wide",
            "model.members above 1": (self.model.members or 1) > 1,
            "feature_columns": self.feature_columns,
            "target_encodings": self.target_encodings,
        }
        if given := [name for name, is_given in unusable.items() if is_given]:
            raise ValueError(f"a model of events cannot have {given[0]}")
        if self.features and self.histories.get(HISTORY, self.events.item) != self.events.item:
            raise ValueError(f"{HISTORY!r} must attend to the item, {self.events.item!r}")
        return self

    @model_validator(mode="after")
    def _check_defaults(self) -> Self:
        for name, feature in self.features.items():
            try:
                feature.default_values(self.data)
            except ValueError as error:
                given = feature.model_dump()["default"]
                raise ValueError(f"features.{name}.default: {given!r} {error}") from None
        return self

    @model_validator(mode="after")
    def _check_references(self) -> Self:
        roles = [("label", column) for column in self.labels]
        for role, column in (*roles, ("weight", self.label.weight), ("group", self.data.group)):
            if column in self.features:
                raise ValueError(f"{column!r} is the {role}, so it cannot be a feature too")
        for name, weights in self.item_weights.items():
            if weights in (*self.features, *self.labels):
                raise ValueError(f"{weights!r} holds the weights of {name!r} already")
        for cross in self.crosses if self.features else ():
            for name in cross.features:
                if name not in self.features:
                    hint = suggest(name, self.features)
                    raise ValueError(f"a cross uses {name!r}, which is no feature. {hint}")
                if self.features[name].is_vector:
                    raise ValueError(f"a cross cannot use the vector {name!r}")
        if len({cross.features for cross in self.crosses}) < len(self.crosses):
            raise ValueError("the same cross is given twice")
        return self

    @model_validator(mode="after")
    def _check_training_only(self) -> Self:
        uses = {
            "a cross": {name for each in self.crosses for name in each.features},
            "a target encoding": {name for each in self.target_encodings for name in each.features},
            "a feature column": self.linked_columns.read_features,
            "attend_to": set(self.histories.values()),
        }
        for user, names in uses.items():
            if used := names.intersection(self.training_only):
                raise ValueError(f"{user} cannot use {min(used)!r}, which is training_only")
        if self.features and not self.served_features:
            raise ValueError("every feature is training_only, so callers would have none to send")
        return self

    @model_validator(mode="after")
    def _check_feature_columns(self) -> Self:
        if self.features:
            self.linked_columns.check()
        return self

    @model_validator(mode="after")
    def _check_encodings(self) -> Self:
        for encoding in self.target_encodings if self.features else ():
            if (label := self.encoded_label(encoding)) not in self.labels:
                hint = suggest(label, self.labels)
                raise ValueError(f"a target encoding is of {label!r}, which is no label. {hint}")
            for name in encoding.features:
                if name not in self.features:
                    hint = suggest(name, self.features)
                    raise ValueError(
                        f"a target encoding uses {name!r}, which is no feature. {hint}"
                    )
                if not self.features[name].can_be_encoded:
                    raise ValueError(
                        f"a target encoding cannot use {name!r}: it takes categories, texts and "
                        "single numbers"
                    )
                if encoding.features.count(name) > 1:
                    raise ValueError(f"a target encoding uses {name!r} twice")
        ids = set(map(self.encoding_id, self.target_encodings))
        if self.features and len(ids) < len(self.target_encodings):
            raise ValueError("the same target encoding is given twice")
        return self


def schema_of(config: Config) -> Schema:
    """The schema of a config whose task, classes and kinds are all known."""
    fields: dict[str, Field] = {}
    context: list[str] = []
    for name, feature in config.served_features.items():
        own = {field.name: field for field in feature.wire_fields(name)}
        fields |= own
        context += own if feature.context else ()
    labels, data = tuple(map(_published, config.labels.values())), config.data
    first, weight, kind = labels[0], config.label.weight, config.label.weight_kind or "float"
    return Schema(
        task=first.task,
        classes=first.classes,
        features=tuple(fields.values()),
        label=first.field,
        weight=Field(name=weight, kind=kind, fractions=kind == "int64") if weight else None,
        trim=data.trim,
        missing=data.missing,
        decimal=data.decimal or ".",
        loss=first.loss,
        loss_parameter=first.loss_parameter,
        labels=labels if len(labels) > 1 else (),
        context=tuple(dict.fromkeys(context)),
        group=Field(name=data.group, kind=data.group_kind or "bytes") if data.group else None,
        training_only=tuple(config.features[n].wire_fields(n)[0] for n in config.training_only),
        recommender=_recommender(config.events, config) if config.events else None,
    )


def _recommender(events: EventsConfig, config: Config) -> Recommender:
    filled = tuple(name for name in events.item_features if name in config.features)
    return Recommender(
        item=events.item, history=HISTORY, item_features=filled, repeats=bool(events.repeats)
    )


def _published(label: LabelConfig) -> Label:
    assert label.task and label.kind, f"the label {label.column} is not inferred yet"
    task, classes = TASKS[label.task].schema_name, label.classes or ()
    return Label(
        name=label.column,
        kind=label.kind,
        task=task,
        classes=classes,
        loss=label.loss,
        loss_parameter=label.loss_parameter,
        fractions=label.kind == "int64" and not classes,
        offset=label.offset or None,
    )
