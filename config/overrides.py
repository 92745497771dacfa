"""Replacing keys of a config, as `--set` does."""

import tomllib
from collections.abc import Iterable, Mapping
from typing import Any

from widedeep.config.section import S, validate
from widedeep.core import WideDeepError

# `key=value` strings as on the command line, or dotted keys with their values.
Overrides = Iterable[str] | Mapping[str, Any]


def override(config: S, overrides: Overrides) -> S:
    """Returns `config` with keys replaced, as `--set train.epochs=3` does."""
    values = config.model_dump(exclude_unset=True)
    for key, value in assignments(overrides).items():
        *parents, last = _key_path(key)
        table = values
        for parent in parents:
            table = table.setdefault(parent, {})
            if not isinstance(table, dict):
                raise WideDeepError(f"--set {key}: {parent} is a value, not a section.")
        table[last] = value
    return validate(type(config), values, "--set")


def assignments(overrides: Overrides) -> dict[str, Any]:
    if isinstance(overrides, Mapping):
        return dict(overrides)
    return dict(map(_split_assignment, [overrides] if isinstance(overrides, str) else overrides))


def _split_assignment(text: str) -> tuple[str, Any]:
    key, equals, value = text.partition("=")
    if not equals:
        raise WideDeepError(f"--set takes key=value, such as train.epochs=3, got {text!r}.")
    try:
        return key, tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:
        return key, value  # a string whose quotes the shell has removed


def _key_path(key: str) -> list[str]:
    parts = [part.strip() for part in key.split(".")]
    if parts[0] in ("features", "labels") and len(parts) > 2:  # column names may hold dots
        return [parts[0], ".".join(key.split(".")[1:-1]).strip().strip("\"'"), parts[-1]]
    return parts
