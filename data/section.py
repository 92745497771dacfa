"""The base of every config section."""

from typing import Any

from pydantic import BaseModel, ConfigDict, model_validator

from widedeep.data.errors import suggest


class Section(BaseModel):
    """An immutable group of keys that answers an unknown key with the nearest known one."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, values: Any) -> Any:
        if isinstance(values, dict):
            for key in values:
                if key not in cls.model_fields:
                    raise ValueError(f"unknown key {key!r}. {suggest(str(key), cls.model_fields)}")
        return values
