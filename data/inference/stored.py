"""Reuses the feature types and cell rules that were saved with shards."""

from typing import Any

from widedeep.config import FEATURE_CONFIGS, Config, KeysConfig
from widedeep.core import Field, WideDeepError, task_of
from widedeep.data.inference.partial_config import label_sections

_CELL_RULES = {"trim", "missing", "decimal"}


def inherit_rules(values: dict[str, Any], stored: Config | None) -> None:
    """Fills in a config's cell rules, labels and group, from the config in a manifest."""
    data, label = values.setdefault("data", {}), values["label"]
    if not stored:
        data.update({"trim": False, "missing": ()} | data)
        return
    for key in _CELL_RULES:
        data.pop(key, None)
    data.update(stored.data.model_dump(include=_CELL_RULES, exclude_defaults=True))
    for column, keys in label_sections(values).items():
        if known := stored.labels.get(column):
            keys.setdefault("kind", known.kind)
            keys |= {"offset": known.offset} | keys if known.offset else {}
            # A loss implies its task.
            fits = not keys.get("loss") or keys["loss"] in task_of(known).losses
            if keys.get("task") in (None, known.task) and fits and not keys.get("classes"):
                keys.update(task=known.task, classes=known.classes)
    if stored.label.weight and label.get("weight") == stored.label.weight:
        label.setdefault("weight_kind", stored.label.weight_kind or "float")
    if stored.data.group and data.get("group") == stored.data.group:
        data.setdefault("group_kind", stored.data.group_kind)


def reserved_columns(config: Config | None) -> set[str]:
    """A config's group and its several labels. A run that leaves one out gets no feature of it."""
    if not config:
        return set()
    return {*(config.labels if config.other_labels else ()), *filter(None, [config.data.group])}


def inherit_column(keys: dict[str, Any], column: Field, origin: str) -> None:
    """Fills in a feature's keys from its column in a manifest, once its type is known."""
    if column.date:
        keys.setdefault("type", "date")
    if "type" not in keys:
        return
    feature = FEATURE_CONFIGS[keys["type"]]
    if issubclass(feature, KeysConfig) and column.kind == "float":
        raise float_category(origin, column.name)
    # A length or a date format is dropped where the type has none. A list stays one.
    inherited = {"kind", "list", "separator"} | (
        feature.model_fields.keys() & {"length", "date_format", "not_missing"}
    )
    keys.update(column.model_dump(include=inherited, exclude_defaults=True) | keys)


def stored_keys(stored: Config, name: str, group: str | None) -> dict[str, Any]:
    """A feature's keys in a manifest. What was context in other groups need not be so in these."""
    regrouped = group and stored.data.group not in (None, group)
    exclude = {"context"} if regrouped else None
    return stored.features[name].model_dump(exclude_unset=True, exclude=exclude)


def has_checked_context(stored: Config | None, config: Config) -> bool:
    """Whether convert has compared the same context features within the same groups."""
    if not stored or stored.data.group != config.data.group:
        return False
    then, now = ({n for n, f in c.features.items() if f.context} for c in (stored, config))
    return now <= then


def float_category(origin: str, name: str) -> WideDeepError:
    return WideDeepError(
        f"{origin} holds {name!r} as floats, which cannot be categories, as ids lose digits in "
        "them. Write it as int64 or bytes, or leave it numeric."
    )
