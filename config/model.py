"""The config's `[model]` and `[[crosses]]` sections. Unset keys are chosen from the data."""

from typing import Annotated, Literal

from pydantic import Field, PositiveInt

from widedeep.config.section import Section

# The `block` of a model that was given a Keras layer from Python.
USER_BLOCK = "network="


class ModelConfig(Section):
    """The network's shape."""

    type: Literal["wide_deep", "wide", "deep"] = "wide_deep"
    # A name in `model.blocks.BLOCKS`. Unset, it is the dense layers that the keys below describe.
    block: str | None = None
    hidden_units: tuple[PositiveInt, ...] | None = None
    # With several labels, the layers that each has to itself, after the block.
    tower_units: tuple[PositiveInt, ...] | None = None
    embedding_dim: Annotated[int, Field(ge=1, le=1024)] | None = None
    activation: Literal["relu", "silu", "tanh"] = "relu"
    dropout: Annotated[float, Field(ge=0, lt=1)] | None = None
    batch_norm: bool = False
    # Copies of the network that train side by side, and whose logits are averaged.
    members: Annotated[int, Field(ge=1, le=32)] | None = None
    # Whether to look for pairs of features to cross, and add them to `crosses`.
    auto_crosses: bool | None = None


class CrossConfig(Section):
    """A hashed conjunction of features."""

    features: Annotated[tuple[str, ...], Field(min_length=2)]
    hash_buckets: PositiveInt = 100_000
    side: Literal["both", "wide", "deep"] = "wide"
    embedding_dim: Annotated[int, Field(ge=1, le=1024)] | None = None
