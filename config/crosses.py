"""The config's `[[crosses]]` sections."""

from typing import Annotated, Literal

from pydantic import Field, PositiveInt

from widedeep.config.section import Section


class CrossConfig(Section):
    """A hashed conjunction of features."""

    features: Annotated[tuple[str, ...], Field(min_length=2)]
    hash_buckets: PositiveInt = 100_000
    side: Literal["both", "wide", "deep"] = "wide"
    embedding_dim: Annotated[int, Field(ge=1, le=1024)] | None = None
