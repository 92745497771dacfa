"""What the user has said about the config, before the data has been looked at."""

import os
from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import Any

from widedeep.config import (
    Config,
    DataConfig,
    FeatureConfig,
    Overrides,
    assignments,
    override,
    validate,
)
from widedeep.config.section import Section
from widedeep.core import StrPath, WideDeepError
from widedeep.core.cells import to_builtin
from widedeep.data.shards.manifest import MANIFEST_NAME, Manifest
from widedeep.data.storage import locate, require_local

_POSSIBLE_INFERENCES: list[dict[str, Any]] = [
    {"type": "categorical", "list": True},
    {"type": "numeric", "list": True},
    {"type": "date"},
]


class PartialConfig(Section):
    """A config whose features may be incomplete, as `--set features.day.date_format=...` is."""

    version: Any = 1
    label: dict[str, Any] = {}  # noqa: RUF012
    features: dict[str, dict[str, Any]] = {}  # noqa: RUF012
    crosses: Any = ()
    data: DataConfig = DataConfig()
    model: Any = {}  # noqa: RUF012
    train: Any = {}  # noqa: RUF012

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
    raise WideDeepError(
        f"label takes the name of a column, got a {type(label).__name__}. Put the values into the "
        'table, as in data.assign(y=values), and give label="y".'
    )


def with_positive(overrides: Overrides, positive: str | int | bool | None) -> dict[str, Any]:
    """`--positive` is short for `--set label.positive=`."""
    given = {} if positive is None else {"label.positive": str(to_builtin(positive))}
    return assignments(overrides) | given


def partial_config(config: Config | None, label: str | None, overrides: Overrides) -> PartialConfig:
    values = config.model_dump(exclude_unset=True) if config else {}
    if label is not None and label != values.get("label", {}).get("column"):
        values["label"] = {"column": label}
    return override(PartialConfig.model_validate(values), overrides)


def names_of(names: str | Iterable[str] | None) -> Sequence[str]:
    """Column names from a list, or from one string as a flag takes them."""
    if isinstance(names, str):
        names = names.split(",")
    return list(filter(None, (str(name).strip() for name in (() if names is None else names))))
