"""What the user has said about the config, before the data has been looked at."""

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import Any

from pydantic import model_validator

from widedeep.config import (
    Config,
    DataConfig,
    FeatureConfig,
    Overrides,
    assignments,
    override,
    validate,
    with_first_label,
)
from widedeep.config.section import Section
from widedeep.config.train import NO_SPLIT
from widedeep.core import StrPath, WideDeepError
from widedeep.core.cells import to_builtin
from widedeep.data.shards.manifest import MANIFEST_NAME, Manifest
from widedeep.data.storage import locate, require_local

# One column's name, or several.
Labels = str | Sequence[str]
# A longer list of names, or of numbers, is taken for the label's values.
_MAX_LABELS, _MAX_NUMBERED_LABELS = 100, 10
_FLAG_KEYS = {
    "positive": "label.positive",
    "group": "data.group",
    "split_time": "train.split_time",
    "split_key": "train.split_key",
    "user": "events.user",
    "item": "events.item",
    "time": "events.time",
}
_POSSIBLE_INFERENCES: list[dict[str, Any]] = [
    {"type": "categorical", "list": True},
    {"type": "numeric", "list": True},
    {"type": "date"},
    {"type": "categorical"},
]


class PartialConfig(Section):
    """A config whose features may be incomplete, as `--set features.day.date_format=...` is."""

    version: Any = 1
    label: dict[str, Any] = {}  # noqa: RUF012
    labels: dict[str, dict[str, Any]] = {}  # noqa: RUF012
    features: dict[str, dict[str, Any]] = {}  # noqa: RUF012
    feature_columns: Any = {}  # noqa: RUF012
    crosses: Any = ()
    target_encodings: Any = ()
    events: Any = None
    data: DataConfig = DataConfig()
    model: Any = {}  # noqa: RUF012
    train: Any = {}  # noqa: RUF012

    @model_validator(mode="before")
    @classmethod
    def _split_labels(cls, values: Any) -> Any:
        return with_first_label(values)

    def check(self) -> None:
        """Reports the mistakes that show without any data."""
        Config.from_dict(self.model_dump(exclude_unset=True, exclude={"features"}))
        for name, keys in self.features.items():
            faults = []
            for inferred in _POSSIBLE_INFERENCES:
                try:
                    validate(FeatureConfig, inferred | keys, f"features.{name}")
                except WideDeepError as fault:
                    faults.append(fault)
            if len(faults) == len(_POSSIBLE_INFERENCES):
                raise faults[0]


def load_config(config: StrPath | Config | None) -> Config | None:
    """Reads a TOML file, or the config that `convert` stored in a folder."""
    if config is None or isinstance(config, Config):
        return config
    folder = os.fspath(config).removesuffix(MANIFEST_NAME) or "."
    if not locate(folder).is_dir():
        return Config.load(require_local(config, "A TOML file"))
    manifest = Manifest.load(folder)
    if not (manifest and manifest.config):
        raise WideDeepError(f"{config} is neither a TOML file nor a folder that convert wrote.")
    return Config.from_dict(manifest.config)


def label_name(label: Any) -> str | None:
    """A DataFrame's column may be named by a number."""
    if label is None or isinstance(label, str | Integral):
        return None if label is None else str(label)
    raise _not_a_name(type(label).__name__)


def label_names(labels: Any) -> list[str]:
    """The columns that one name, or a list of them, gives."""
    if not isinstance(labels, list | tuple):
        return [] if (name := label_name(labels)) is None else [name]
    most = _MAX_LABELS if all(isinstance(name, str) for name in labels) else _MAX_NUMBERED_LABELS
    if len(labels) > most or not all(isinstance(name, str | Integral) for name in labels):
        raise _not_a_name(type(labels).__name__)
    names = Counter(map(str, labels))
    if repeated := [name for name, count in names.items() if count > 1]:
        raise _not_a_name(f"{type(labels).__name__} that repeats {repeated[0]!r}")
    return list(names)


def _not_a_name(given: str) -> WideDeepError:
    return WideDeepError(
        f"label takes the name of a column, got a {given}. Put the values into the "
        'table, as in data.assign(y=values), and give label="y".'
    )


def with_flags(overrides: Overrides, positive: str | int | None, **columns: Any) -> dict[str, Any]:
    """Adds the flags that are short for a `--set`. `columns` are those that name a column."""
    for flag, column in columns.items():
        if not (column is None or isinstance(column, str | Integral)):
            raise WideDeepError(
                f"{flag} takes the name of one column, got a {type(column).__name__}."
            )
    given = {_FLAG_KEYS[flag]: value for flag, value in (columns | {"positive": positive}).items()}
    flags = {key: str(to_builtin(value)) for key, value in given.items() if value is not None}
    splits = _FLAG_KEYS["split_time"], _FLAG_KEYS["split_key"]
    if any(flags.get(key, NO_SPLIT) != NO_SPLIT for key in splits):
        flags = dict.fromkeys(splits, NO_SPLIT) | flags  # in place of a config's other split
    return assignments(overrides) | flags


def partial_config(
    config: Config | None, labels: Sequence[str] | None, overrides: Overrides
) -> PartialConfig:
    """`labels` replace the config's, and keep the keys that it has for them."""
    values = config.model_dump(exclude_unset=True) if config else {}
    overrides = assignments(overrides)
    if labels:
        known = label_sections(values)
        first, *others = (known.get(name, {"column": name}) for name in labels)
        if known.keys() & set(labels):  # the weight is the row's, whichever label comes first
            for key in values["label"].keys() & {"weight", "weight_kind"}:
                first[key] = values["label"].pop(key)
        values |= {"label": first, "labels": {keys["column"]: keys for keys in others}}
    if config and overrides.get("data.group", config.data.group) != config.data.group:
        values.get("data", {}).pop("group_kind", None)
    return override(PartialConfig.model_validate(values), overrides)


def label_sections(values: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """The keys of each label among a config's values, by its column."""
    first = (
        {values["label"]["column"]: values["label"]} if "column" in values.get("label", {}) else {}
    )
    return first | values.get("labels", {})


def names_of(names: str | Iterable[str] | None) -> Sequence[str]:
    """Column names from a list, or from one string as a flag takes them."""
    if isinstance(names, str):
        names = names.split(",")
    return list(filter(None, (str(name).strip() for name in (() if names is None else names))))


def as_categorical(keys: dict[str, Any]) -> dict[str, Any]:
    """A feature's keys once `--categorical` has named it."""
    if keys.get("type") not in (None, "categorical"):
        kept = ("list", "separator", "side", "training_only")
        keys = {key: keys[key] for key in keys if key in kept}
    return keys | {"type": "categorical"}
