"""The config's `[model]`, `[[crosses]]` and `[[target_encodings]]` sections."""

from typing import Annotated, Literal, NamedTuple

from pydantic import Field, PositiveInt

from widedeep.config.section import Section

# The `block` of a model that was given a Keras layer from Python.
USER_BLOCK = "network="
MAX_ENCODED_FEATURES = 4
Activation = Literal[
    "relu", "silu", "tanh", "sigmoid", "elu", "selu", "gelu", "leaky_relu", "relu6", "softplus",
    "linear",
]  # fmt: skip


class ModelConfig(Section):
    """The network's shape."""

    type: Literal["wide_deep", "wide", "deep"] = "wide_deep"
    # A name in `model.blocks.BLOCKS`. Unset, it is the dense layers that the keys below describe.
    block: str | None = None
    hidden_units: tuple[PositiveInt, ...] | None = None
    # With several labels, the layers that each has to itself, after the block.
    tower_units: tuple[PositiveInt, ...] | None = None
    embedding_dim: Annotated[int, Field(ge=1, le=1024)] | None = None
    activation: Activation = "relu"
    dropout: Annotated[float, Field(ge=0, lt=1)] | None = None
    batch_norm: bool = False
    # Copies of the network that train side by side, and whose logits are averaged.
    members: Annotated[int, Field(ge=1, le=32)] | None = None
    # Whether to look for features and combinations of them to add to `target_encodings`.
    auto_crosses: bool | None = None
    # For the target encodings that set no `min_count`.
    encoding_min_count: PositiveInt | None = None


class CrossConfig(Section):
    """A hashed conjunction of features."""

    features: Annotated[tuple[str, ...], Field(min_length=2)]
    hash_buckets: PositiveInt = 100_000
    side: Literal["both", "wide", "deep"] = "wide"
    embedding_dim: Annotated[int, Field(ge=1, le=1024)] | None = None


class TargetEncodingConfig(Section):
    """The label's rate, and the number of rows, for each value of some features together."""

    features: Annotated[tuple[str, ...], Field(min_length=1, max_length=MAX_ENCODED_FEATURES)]
    # Unset, it is the first label.
    label: str | None = None
    side: Literal["both", "wide", "deep"] = "both"
    # The quantile bins of each number among the features.
    bins: Annotated[int, Field(ge=2, le=1024)] | None = None
    # Rarer values count as unseen. The rate of a value in one row would be that row's label.
    min_count: PositiveInt | None = None
    max_size: Annotated[int, Field(ge=1, le=10_000_000)] | None = None


class EncodingId(NamedTuple):
    """Target encodings that agree in these count the same sums."""

    # Empty for the first label, which a warm start may rename.
    label: str
    # 0 if none of its features is a number.
    bins: int
    # Sorted.
    features: tuple[str, ...]

    @property
    def input_name(self) -> tuple[str, ...]:
        """As `Layout.deep_inputs` names it."""
        return "encoding", self.label, str(self.bins), *self.features
