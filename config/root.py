"""The whole config, and the schema that it implies."""

import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import SerializeAsAny, model_validator

from widedeep.config.crosses import CrossConfig
from widedeep.config.data import DataConfig
from widedeep.config.features import FeatureConfig
from widedeep.config.label import LabelConfig
from widedeep.config.model import ModelConfig
from widedeep.config.section import Section, validate
from widedeep.config.train import TrainConfig
from widedeep.core import TASKS, Field, Schema, WideDeepError, suggest


class Config(Section):
    """Everything that defines a model. With no `features`, they are inferred from the data.

    config = Config.from_dict({"label": {"column": "clicked"}, "train": {"epochs": 3}})
    config = Config.load("model.toml")
    """

    version: Literal[1] = 1
    label: LabelConfig
    features: Mapping[str, SerializeAsAny[FeatureConfig]] = {}
    crosses: tuple[CrossConfig, ...] = ()
    data: DataConfig = DataConfig()
    model: ModelConfig = ModelConfig()
    train: TrainConfig = TrainConfig()

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Reads a TOML file."""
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

    @model_validator(mode="after")
    def _check_references(self) -> Self:
        for role, column in (("label", self.label.column), ("weight", self.label.weight)):
            if column in self.features:
                raise ValueError(f"{column!r} is the {role}, so it cannot be a feature too")
        for name, feature in self.features.items():
            if feature.weights in (*self.features, self.label.column):
                raise ValueError(f"{feature.weights!r} holds the weights of {name!r} already")
        for cross in self.crosses if self.features else ():
            for name in cross.features:
                if name not in self.features:
                    hint = suggest(name, self.features)
                    raise ValueError(f"a cross uses {name!r}, which is no feature. {hint}")
                if self.features[name].length:
                    raise ValueError(f"a cross cannot use the vector {name!r}")
        if len({cross.features for cross in self.crosses}) < len(self.crosses):
            raise ValueError("the same cross is given twice")
        return self


def schema_of(config: Config) -> Schema:
    """The schema of a config whose task, classes and kinds are all known."""
    fields: dict[str, Field] = {}
    for name, feature in config.features.items():
        fields[name] = feature.wire_field(name)
        if feature.weights:
            as_weights = {"name": feature.weights, "kind": "float"}
            fields[feature.weights] = fields[name].model_copy(update=as_weights)
    label, weight_kind = config.label, config.label.weight_kind or "float"
    assert label.task and label.kind, "the label is not inferred yet"
    return Schema(
        task=TASKS[label.task].schema_name,
        classes=label.classes or (),
        features=tuple(fields.values()),
        label=Field(name=label.column, kind=label.kind),
        weight=Field(name=label.weight, kind=weight_kind) if label.weight else None,
        trim=config.data.trim,
        missing=config.data.missing,
        decimal=config.data.decimal or ".",
    )
