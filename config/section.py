"""The base of every config section, and replacing its keys as `--set` does."""

import tomllib
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError, model_validator

from widedeep.core import WideDeepError, suggest

# `key=value` strings as on the command line, or dotted keys with their values.
Overrides = Iterable[str] | Mapping[str, Any]


class Section(BaseModel):
    """An immutable group of keys that answers an unknown key with the nearest known one."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, serialize_by_alias=True
    )

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, values: Any) -> Any:
        if isinstance(values, dict):
            known = [field.alias or name for name, field in cls.model_fields.items()]
            for key in values:
                if key not in known:
                    raise ValueError(f"unknown key {key!r}. {suggest(str(key), known)}")
        return values


def _as_token(value: Any) -> Any:
    return str(value).lower() if isinstance(value, int) else value


# TOML integers and booleans name the same class or category as their text.
Token = Annotated[str, BeforeValidator(_as_token)]

S = TypeVar("S", bound=BaseModel)


def validate(section: type[S], values: Mapping[str, Any], origin: str) -> S:
    """Builds a section, or says which key of `origin` is wrong."""
    try:
        return section.model_validate(dict(values))
    except ValidationError as error:
        fault = error.errors()[0]
        key = ".".join(str(part) for part in fault["loc"])
        reason = fault["msg"].removeprefix("Value error, ")
        if fault["type"] not in ("value_error", "missing"):
            reason += f", got {fault['input']!r}"
        raise WideDeepError(": ".join(filter(None, [origin, key, reason]))) from None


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
    if (
        parts[0] in ("features", "labels", "feature_columns") and len(parts) > 2
    ):  # column names may hold dots
        return [parts[0], ".".join(key.split(".")[1:-1]).strip().strip("\"'"), parts[-1]]
    return parts
