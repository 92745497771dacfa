"""Starts a model from an earlier one, whose features and vocabularies may differ."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from widedeep.config import Config
from widedeep.config.crosses import CrossConfig
from widedeep.config.defaults import fill
from widedeep.core import StrPath, WideDeepError, logger
from widedeep.model.features.reader import FeatureReader
from widedeep.model.heads.multi import head_type
from widedeep.model.network import WideDeep
from widedeep.model.spec import NetworkSpec
from widedeep.model.statistics import Statistics
from widedeep.trainer.input.vocabularies import DEFAULT_MAX_VOCABULARY
from widedeep.trainer.run.earlier_weights import EarlierWeights
from widedeep.trainer.run.model_dir import ModelDir
from widedeep.trainer.step.rows import VariableRows

# What a label's weights and callers rely on, and what describes its data.
_FIXED_LABEL_KEYS = ("task", "classes", "kind", "loss")
_DATA_LABEL_KEYS = ("sampled_negatives", "loss_weight")


class WarmStart:
    """The earlier model. What its callers and its weights rely on is inherited from it."""

    def __init__(self, path: StrPath) -> None:
        self.path = path
        run, self._weights = ModelDir(path).trained()
        self.config, self._found_crosses = run.config, run.found_crosses
        self._old = NetworkSpec(run.resolved, ModelDir(path).read_statistics())

    def inherited_keys(self, config: Config | None, labels: Sequence[str]) -> dict[str, Any]:
        """Overrides that give what `config` leaves open the earlier class order and kinds."""
        old, keys = self.config, dict[str, Any]()
        names = labels or list((config or old).labels)
        for name, earlier in self._earlier_labels(names).items():
            given = config.labels.get(name) if config else None
            section = "label" if name == names[0] else f"labels.{name}"
            wanted = {*_FIXED_LABEL_KEYS, *(() if config else _DATA_LABEL_KEYS)}
            for key, value in old.labels[earlier].model_dump(include=wanted).items():
                if value is not None and not (given and getattr(given, key)):
                    keys[f"{section}.{key}"] = value
        if not config:
            data = old.data.model_dump(exclude_defaults=True, exclude={"group_kind"})
            keys |= {f"data.{key}": value for key, value in data.items()}
        if config and "interpret_numbers" not in config.data.model_fields_set:
            keys["data.interpret_numbers"] = old.data.interpret_numbers
        for name, feature in old.features.items():
            if not (config and config.features):  # it would be inferred, and maybe differently
                inherited = feature.model_dump(exclude_defaults=True)
                # Given even at their defaults, or inference could make it a history or context.
                if feature.is_list:
                    inherited["attend_to"] = feature.attend_to
                if old.data.group:
                    inherited["context"] = feature.context
            elif name in config.features and not config.features[name].kind:
                inherited = {"kind": feature.kind}
            else:
                continue
            keys |= {f"features.{name}.{key}": value for key, value in inherited.items()}
        return keys

    def refuse_changed_contract(self, config: Config) -> None:
        for name, earlier in self._earlier_labels(list(config.labels)).items():
            old, new = self.config.labels[earlier], config.labels[name]
            section = f"labels.{name}" if config.other_labels else "label"
            for key in ("task", "classes"):
                self._require_same(f"{section}.{key}", getattr(old, key), getattr(new, key))
            if head_type(old) is not head_type(new):
                self._require_same(f"{section}.loss", old.loss, new.loss)
        for name in config.features.keys() & self.config.features.keys():
            then, now = self.config.features[name].kind, config.features[name].kind
            self._require_same(f"features.{name}.kind", then, now)

    def inherit_shape(self, config: Config) -> Config:
        """Gives the sizes that `config` leaves open their earlier values."""
        old = self._old.config
        keys = ("block", "hidden_units", "tower_units", "embedding_dim", "members")
        model = fill(config.model, **{key: getattr(old.model, key) for key in keys})
        for key in ("block", "hidden_units", "members", "batch_norm", "activation", "type"):
            self._require_same(f"model.{key}", getattr(old.model, key), getattr(model, key))
        if old.model.tower_units:
            self._require_same("model.tower_units", old.model.tower_units, model.tower_units)
        features = dict(config.features)
        for name, earlier in old.features.items():
            if name in features and features[name].type == earlier.type:
                # The earlier rows belong to keys that were made in one way.
                same = dict.fromkeys(earlier.allowed_keys & {"normalize"}, bool(earlier.normalize))
                features[name] = fill(features[name], embedding_dim=earlier.embedding_dim, **same)
        return config.model_copy(update={"model": model, "features": features})

    def inherit_crosses(self, config: Config) -> list[CrossConfig] | None:
        """The crosses found then, as a new search might drop their weights. None if unsought."""
        if not self.config.model.auto_crosses:
            return None
        usable = {name for name, feature in config.features.items() if not feature.length}
        given = [set(cross.features) for cross in config.crosses]
        return [
            cross
            for cross in self._found_crosses
            if usable.issuperset(cross.features) and set(cross.features) not in given
        ]

    def inherit_statistics(self, reader: FeatureReader, fresh: Statistics) -> Statistics:
        """Keeps the earlier bins and label scale, and the values that today's data lacks."""
        old = self._old.statistics
        columns = {number: column for column, number in enumerate(self._old.reader.numbers)}
        per_number: dict[str, Any] = {
            field: [
                getattr(old, field)[columns[number]] if number in columns else new
                for number, new in zip(reader.numbers, getattr(fresh, field), strict=True)
            ]
            for field in ("knots", "shares", "cross_knots", "moments")
        }
        vocabularies, merged = dict(fresh.vocabularies), dict[str, np.ndarray]()
        for name, keys in fresh.vocabularies.items():
            feature = reader.config.features[name]
            if feature.learns_vocabulary and name in old.vocabularies:
                earlier = old.vocabularies[name]
                both = np.concatenate([keys, earlier[~np.isin(earlier, keys)]])
                vocabularies[name] = both[: feature.max_size or DEFAULT_MAX_VOCABULARY]
                merged.setdefault(feature.shared_embedding or "", vocabularies[name])
        for name, feature in reader.config.features.items():
            if feature.learns_vocabulary and feature.shared_embedding in merged:
                vocabularies[name] = merged[str(feature.shared_embedding)]
        per_number["moments"] = np.reshape(per_number["moments"], (-1, 2))
        names = list(reader.config.labels)
        priors = dict(zip(names, [fresh.label, *fresh.other_labels], strict=True))
        priors |= {n: self._old.head.heads[e].prior for n, e in self._earlier_labels(names).items()}
        first, *others = priors.values()
        return replace(
            fresh, **per_number, vocabularies=vocabularies, label=first, other_labels=others
        )

    def carry_over(
        self, network: WideDeep, weights: Mapping[str, VariableRows], *, report: bool
    ) -> None:
        """Copies into a freshly initialised network every weight that still means the same."""
        labels = self._earlier_labels(list(network.spec.config.labels))
        fresh = EarlierWeights(self._old, self._weights, network, labels).copy_to(weights)
        fresh += [name for name in network.spec.config.labels if name not in labels]
        if fresh and report:
            logger.info("New or changed since the warm start's model: %s", ", ".join(fresh))

    def _earlier_labels(self, names: Sequence[str]) -> dict[str, str]:
        """The earlier label that each of `names` goes on from. The first may have been renamed."""
        old, first = self.config.labels, self.config.label.column
        renamed = {names[0]: first} if names[0] not in old and first not in names else {}
        return renamed | {name: name for name in names if name in old}

    def _require_same(self, key: str, then: object, now: object) -> None:
        if then != now:
            raise WideDeepError(
                f"A warm start cannot change {key}: it is {then!r} in {self.path}, and {now!r} "
                "here. Leave it unset, or train without --warm_start."
            )
