"""The keys that a warm start takes from the earlier model's config."""

from collections.abc import Sequence
from typing import Any

from widedeep.config.root import Config

# What a label's weights and callers rely on, and what describes its data.
_FIXED_LABEL_KEYS = ("task", "classes", "kind", "loss")
_DATA_LABEL_KEYS = ("sampled_negatives", "loss_weight")


def inherited_keys(old: Config, config: Config | None, labels: Sequence[str]) -> dict[str, Any]:
    """Overrides that give what `config` leaves open the earlier class order and kinds."""
    keys: dict[str, Any] = {}
    names = labels or list((config or old).labels)
    for name, earlier in earlier_labels(old, names).items():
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


def earlier_labels(config: Config, names: Sequence[str]) -> dict[str, str]:
    """The earlier label that each of `names` goes on from. The first may have been renamed."""
    old, first = config.labels, config.label.column
    renamed = {names[0]: first} if names[0] not in old and first not in names else {}
    return renamed | {name: name for name in names if name in old}
