"""The model that a warm start goes on from, and what the new one inherits."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from widedeep.config import FEATURE_CONFIGS, Config, TargetEncodingConfig
from widedeep.config.defaults import fill
from widedeep.config.model import USER_BLOCK, CrossConfig
from widedeep.core import StrPath, WideDeepError, task_of
from widedeep.model.layer_description import LayerDescription
from widedeep.model.statistics import KnownValues
from widedeep.trainer.stored.model_dir import ModelDir
from widedeep.trainer.stored.plan import Plan
from widedeep.trainer.stored.trained import TrainedModel

if TYPE_CHECKING:
    from widedeep.model.spec import NetworkSpec

# What a label's weights and callers rely on, and what describes its data.
_FIXED_LABEL_KEYS = ("task", "classes", "kind", "loss", "offset", "quantile", "tweedie_power")
_DATA_LABEL_KEYS = ("sampled_negatives", "loss_weight", "keep_outliers")
_READING_KEYS = {"kind", "offset", "not_missing", "unwrap_items"}
_SHAPE_KEYS = {"type", "activation", "batch_norm"}


@dataclass(frozen=True)
class Parent:
    """What its callers and its weights rely on is inherited from it."""

    path: Path
    # As it was given, with the features inferred.
    config: Config
    layer: LayerDescription | None
    plan: Plan
    weights: Path
    model_id: str
    default_signature: str | None
    # Whether it was imported and has not trained since. Its plan has then seen no labels.
    is_import: bool

    @classmethod
    def read(cls, folder: ModelDir) -> Self:
        model = TrainedModel.read(folder, with_counts=True)
        plan, run = model.plan, model.run
        own = run.config, run.layer, plan, model.weights_dir, model.model_id()
        return cls(folder.path, *own, run.default_signature, "imported" in model.summary)

    @classmethod
    def again(cls, path: StrPath, model_id: str) -> Self:
        """The parent of a resumed run, whose refit starts from it."""
        parent = cls.read(ModelDir(path)) if ModelDir.is_at(path) else None
        if not parent or parent.model_id != model_id:
            raise WideDeepError(
                f"This run ends by training on all rows from its warm start, but {path} does not "
                "hold that model. Give the one that it began with, or --overwrite."
            )
        return parent

    @cached_property
    def spec(self) -> "NetworkSpec":
        from widedeep.model.spec import NetworkSpec  # it imports TensorFlow

        return NetworkSpec(self.plan.config, self.plan.statistics)

    def inherited_keys(self, config: Config | None, labels: Sequence[str]) -> dict[str, Any]:
        """Overrides that give what `config` leaves open the parent's class order and kinds."""
        old = self.config
        keys: dict[str, Any] = {}
        names = labels or list((config or old).labels)
        for name, then in self.labels_for(names).items():
            given = config.labels.get(name) if config else None
            section = "label" if name == names[0] else f"labels.{name}"
            wanted = {*_FIXED_LABEL_KEYS, *(() if config else _DATA_LABEL_KEYS)}
            for key, value in old.labels[then].model_dump(include=wanted).items():
                if value is not None and not (given and getattr(given, key)):
                    keys[f"{section}.{key}"] = value
        if not config:
            data = old.data.model_dump(exclude_defaults=True, exclude={"group_kind"})
            keys |= {f"data.{key}": value for key, value in data.items()}
        if old.events:
            events = old.events.model_dump(exclude_defaults=True)
            events |= (
                config.events.model_dump(exclude_unset=True) if config and config.events else {}
            )
            keys |= {f"events.{key}": value for key, value in events.items()}
        if config and "interpret_numbers" not in config.data.model_fields_set:
            keys["data.interpret_numbers"] = old.data.interpret_numbers
        # Unlike the sizes, these have defaults, which must not stand for the user's choice.
        shape = old.model.model_dump(
            include={*_SHAPE_KEYS, "encoding_min_count"}, exclude_defaults=True
        )
        chosen = config.model.model_fields_set if config else ()
        keys |= {f"model.{key}": value for key, value in shape.items() if key not in chosen}
        for name, feature in old.features.items():
            if not (config and config.features):  # it would be inferred, and maybe differently
                inherited = feature.model_dump(exclude_defaults=True)
                # Given even at their defaults, or inference could make it a history or context.
                if feature.is_list:
                    inherited["attend_to"] = old.histories.get(name)
                if old.data.group:
                    inherited["context"] = feature.context
            elif name in config.features and not config.features[name].kind:
                inherited = feature.model_dump(include=_READING_KEYS, exclude_defaults=True)
            else:
                continue
            keys |= {f"features.{name}.{key}": value for key, value in inherited.items()}
        return keys | self._inherited_columns(config)

    def _inherited_columns(self, config: Config | None) -> dict[str, Any]:
        """Its feature columns, unless `config` has its own, and how their features are parsed."""
        old, listed = self.config, config.features if config else {}
        if not old.feature_columns or (config and "feature_columns" in config.model_fields_set):
            return {}
        columns = {
            name: column
            for name, column in old.feature_columns.items()
            if not listed or listed.keys() >= set(old.linked_columns.features_of(name))
        }
        keys = {
            "feature_columns": {n: c.model_dump(exclude_unset=True) for n, c in columns.items()}
        }
        for name in listed.keys() & {name for each in columns.values() for name in each.features}:
            wanted = {"list", "length", "default"} - listed[name].model_fields_set
            parsing = old.features[name].model_dump(include=wanted, exclude_defaults=True)
            keys |= {f"features.{name}.{key}": value for key, value in parsing.items()}
        return keys

    def refuse_other_data(self, has_events: bool) -> None:
        if self.config.events and not has_events:
            raise WideDeepError(
                f"{self.path} was trained on events, so give the new ones as --events."
            )
        if has_events and not self.config.events:
            raise WideDeepError(
                f"{self.path} was not trained on events, so it has no catalogue to go on from. "
                "Train without --warm_start."
            )

    def refuse_changed_keys(self, overrides: Mapping[str, Any]) -> None:
        """These would clash with the inherited keys, in words that do not name the warm start."""
        task = self.config.label.task
        self._require_same("label.task", task, overrides.get("label.task", task))
        for name, feature in self.config.features.items():
            wanted = overrides.get(key := f"features.{name}.type", feature.type)
            if feature.kind not in FEATURE_CONFIGS[str(wanted)].possible_kinds:
                self._require_same(key, feature.type, wanted)

    def refuse_changed_contract(self, config: Config) -> None:
        for name, then in self.labels_for(list(config.labels)).items():
            old, new = self.config.labels[then], config.labels[name]
            section = f"labels.{name}" if config.other_labels else "label"
            for key in ("task", "classes"):
                self._require_same(f"{section}.{key}", getattr(old, key), getattr(new, key))
            # A class's logit means the same under each loss.
            if not old.classes and task_of(old).loss is not task_of(new).loss:
                self._require_same(f"{section}.loss", old.loss, new.loss)
            key = "quantile" if old.loss == "quantile" else "tweedie_power"
            self._require_same(f"{section}.{key}", old.loss_parameter, new.loss_parameter)
        for name in config.features.keys() & self.config.features.keys():
            kinds = self.config.features[name].kind, config.features[name].kind
            self._require_same(f"features.{name}.kind", *kinds)
            both = self.config.features[name], config.features[name]
            offsets = (getattr(each, "offset", None) or 0 for each in both)
            self._require_same(f"features.{name}.offset", *offsets)

    def refuse_changed_layer(self, layer: LayerDescription) -> None:
        if self.layer and (difference := layer.difference_from(self.layer)):
            raise WideDeepError(f"A warm start from {self.path} keeps its layer, but {difference}.")

    def inherit_shape(self, config: Config) -> Config:
        """Gives the sizes that `config` leaves open the parent's values."""
        old = self.plan.config
        keys = ("block", "hidden_units", "tower_units", "embedding_dim", "members")
        model = fill(config.model, **{key: getattr(old.model, key) for key in keys})
        if model.block == USER_BLOCK != old.model.block:
            raise WideDeepError(
                f"{self.path} was trained without network=. Leave that out, or warm_start=."
            )
        for key in ("block", "hidden_units", "members", *sorted(_SHAPE_KEYS)):
            self._require_same(f"model.{key}", getattr(old.model, key), getattr(model, key))
        if old.model.tower_units:
            self._require_same("model.tower_units", old.model.tower_units, model.tower_units)
        features = dict(config.features)
        for name, then in old.features.items():
            if name in features and features[name].type == then.type:
                # The parent's rows belong to keys that were normalized, or were not.
                same = {k: bool(v) for k, v in then.model_dump(include={"normalize"}).items()}
                features[name] = fill(features[name], embedding_dim=then.embedding_dim, **same)
        return config.model_copy(update={"model": model, "features": features})

    def inherit_crosses(self, config: Config) -> list[CrossConfig]:
        """Its found crosses, as far as `config` has their features and does not give them."""
        usable = {name for name, each in config.served_features.items() if not each.is_vector}
        given = [set(cross.features) for cross in config.crosses]
        return [
            cross
            for cross in self.plan.found_crosses
            if usable.issuperset(cross.features) and set(cross.features) not in given
        ]

    def inherit_encodings(self, config: Config) -> list[TargetEncodingConfig] | None:
        """Its found target encodings, which a new search might drop. None if one should run."""
        if not self.config.model.auto_crosses:
            return None
        usable = {name for name, each in config.served_features.items() if each.can_be_encoded}
        labels = {then: now for now, then in self.labels_for(list(config.labels)).items()}
        return [
            each.model_copy(update={"label": None if label == config.label.column else label})
            for each in self.plan.found_encodings
            if (label := labels.get(self.config.encoded_label(each)))
            and usable.issuperset(each.features)
        ]

    def encodings_for(self, config: Config) -> dict[int, int]:
        """From the place of each of `config`'s target encodings to that of the same one here."""
        old, labels = self.plan.config, self.labels_for(list(config.labels))
        places = {
            (old.encoded_label(each), *old.encoding_id(each)[1:]): place
            for place, each in enumerate(old.target_encodings)
        }
        names = [
            (labels.get(config.encoded_label(each)), *config.encoding_id(each)[1:])
            for each in config.target_encodings
        ]
        return {place: places[name] for place, name in enumerate(names) if name in places}

    def known_values(self, config: Config) -> dict[str, KnownValues]:
        """Those of the features that are training-only and of one type, here and in `config`."""
        old = self.plan.config
        return {
            name: known
            for name, known in zip(
                old.training_only, self.plan.statistics.training_only, strict=True
            )
            if name in config.training_only
            and config.features[name].type == old.features[name].type
        }

    def signed_labels(self, config: Config) -> list[str]:
        """Those of `config`'s labels that it has seen below 0."""
        old, names = self.plan.config.labels, self.labels_for(list(config.labels))
        return [name for name, then in names.items() if old[then].non_negative is False]

    def labels_for(self, names: Sequence[str]) -> dict[str, str]:
        """The parent's label that each of `names` goes on from. The first may have been renamed."""
        old, first = self.config.labels, self.config.label.column
        renamed = {names[0]: first} if names[0] not in old and first not in names else {}
        return renamed | {name: name for name in names if name in old}

    def _require_same(self, key: str, then: object, now: object) -> None:
        if then != now:
            raise WideDeepError(
                f"A warm start cannot change {key}: it is {then!r} in {self.path}, and {now!r} "
                "here. Leave it unset, or train without --warm_start."
            )
