"""The config's `[features.NAME]` sections."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import Annotated, Literal, Self

from pydantic import Field as Constraint
from pydantic import PositiveInt, model_validator

from widedeep.config.section import Section, Token
from widedeep.core import Kind

_KEYS_OF_TYPE = {
    "numeric": {"list", "separator", "length", "boundaries", "bins"},
    "date": {"date_format", "bins"},
    "categorical": {
        *("list", "separator", "vocabulary", "min_count", "max_size", "hash_buckets"),
        *("identity_buckets", "combiner", "weights", "shared_embedding"),
    },
}


class FeatureConfig(Section):
    """One column, and how the model reads it."""

    type: Literal["numeric", "categorical", "date"]
    kind: Kind | None = None
    side: Literal["both", "wide", "deep", "crosses"] = "both"
    embedding_dim: Annotated[int, Constraint(ge=0, le=1024)] | None = None

    list: bool = False
    separator: Annotated[str, Constraint(min_length=1)] | None = None
    length: Annotated[int, Constraint(ge=1, le=10_000)] | None = None
    date_format: str | None = None

    boundaries: Annotated[Sequence[float], Constraint(min_length=1)] | None = None
    bins: Annotated[int, Constraint(ge=1, le=4096)] | None = None

    vocabulary: Annotated[Sequence[Token], Constraint(min_length=1)] | None = None
    min_count: PositiveInt | None = None
    max_size: PositiveInt | None = None
    hash_buckets: PositiveInt | None = None
    identity_buckets: PositiveInt | None = None
    combiner: Literal["sum", "mean", "sqrtn"] | None = None
    weights: str | None = None
    shared_embedding: str | None = None

    @property
    def is_list(self) -> bool:
        return self.list or self.length is not None

    @model_validator(mode="after")
    def _check(self) -> Self:
        given = set(self.model_dump(exclude_defaults=True))
        allowed = _KEYS_OF_TYPE[self.type] | {"type", "kind", "side", "embedding_dim"}
        if misplaced := sorted(given - allowed):
            raise ValueError(f"{misplaced[0]} does not apply to a {self.type} feature")
        for exclusive in (
            {"vocabulary", "hash_buckets", "identity_buckets", "min_count"},
            {"vocabulary", "hash_buckets", "identity_buckets", "max_size"},
            {"boundaries", "bins"},
        ):
            if len(clash := sorted(given & exclusive)) > 1:
                raise ValueError(f"give {clash[0]} or {clash[1]}, not both")
        if not self.is_list and (needy := sorted(given & {"separator", "combiner", "weights"})):
            raise ValueError(f"{needy[0]} needs list = true")
        if self.boundaries and any(low >= high for low, high in pairwise(self.boundaries)):
            raise ValueError(f"boundaries must rise, got {self.boundaries}")
        if self.vocabulary and len(set(self.vocabulary)) != len(self.vocabulary):
            raise ValueError("vocabulary holds a value twice")
        if self.type == "categorical" and self.embedding_dim == 0:
            raise ValueError('embedding_dim must be at least 1; for none, set side = "wide"')
        if odd := re.findall("%.?", re.sub("%[YymdHIMSpbB%]", "", self.date_format or "")):
            raise ValueError(
                f"date_format may use %Y %y %m %d %H %I %M %S %p %b and %B, which every client "
                f"reads, got {odd[0]}"
            )
        if self.kind and self.kind not in self.possible_kinds:
            raise ValueError(f"kind must be {' or '.join(self.possible_kinds)}, got {self.kind}")
        return self

    @property
    def possible_kinds(self) -> tuple[Kind, ...]:
        if self.type == "date" or self.identity_buckets:
            return ("int64",)
        # Ids never pass through floats.
        return ("int64", "float") if self.type == "numeric" else ("int64", "bytes")
