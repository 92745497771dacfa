"""The key `offset` of a numeric feature and of a label."""

from typing import Annotated, Any

from pydantic import Field

# 0 is none, and keeps one from being inferred.
Offset = Annotated[int, Field(gt=-(2**63), lt=2**63)]


def with_kind_of_offset(values: Any) -> Any:
    """A section's values. Only as int64, with its fractions, does a number keep every digit."""
    if not (isinstance(values, dict) and values.get("offset") not in (None, 0, "0")):
        return values
    if (kind := values.get("kind") or "int64") != "int64":
        raise ValueError(f'offset needs kind = "int64", which keeps every digit, got {kind}')
    return values | {"kind": kind}
