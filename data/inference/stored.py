"""A model of TFRecords takes over how they were written, so that its callers send the same."""

from typing import Any

from widedeep.config import Config
from widedeep.core import Field, WideDeepError

_CELL_RULES = {"trim", "missing", "decimal"}
_STORED_KEYS = {"kind", "list", "separator", "length", "date_format"}


def inherit_rules(values: dict[str, Any], stored: Config | None) -> None:
    """Fills in the cell rules and the label of a config, from the config in a manifest."""
    data, label = values.setdefault("data", {}), values["label"]
    if not stored:
        data.update({"trim": False, "missing": ()} | data)
        return
    for key in _CELL_RULES:
        data.pop(key, None)
    data.update(stored.data.model_dump(include=_CELL_RULES, exclude_defaults=True))
    known = stored.label
    if label["column"] == known.column:
        label.setdefault("kind", known.kind)
        if label.get("task") in (None, known.task) and not label.get("classes"):
            label.update(task=known.task, classes=known.classes)
    if known.weight and label.get("weight") == known.weight:
        label.setdefault("weight_kind", known.weight_kind or "float")


def inherit_column(keys: dict[str, Any], column: Field, origin: str) -> None:
    """Fills in a feature's keys from its column in a manifest, once its type is known."""
    if column.date:
        keys.setdefault("type", "date")
    if keys.get("type") == "categorical" and column.kind == "float":
        raise float_category(origin, column.name)
    stored = column.model_dump(include=_STORED_KEYS, exclude_defaults=True)
    if keys.get("type") != "date":
        stored.pop("date_format", None)
    if keys.get("type") == "categorical":
        stored.pop("length", None)
    if "type" in keys:
        keys.update(stored | keys)


def float_category(origin: str, name: str) -> WideDeepError:
    return WideDeepError(
        f"{origin} holds {name!r} as floats, which cannot be categories, as ids lose digits in "
        "them. Write it as int64 or bytes, or leave it numeric."
    )
