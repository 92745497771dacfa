"""The base of every config section."""

from collections.abc import Mapping
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError, model_validator

from widedeep.core import WideDeepError, suggest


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
