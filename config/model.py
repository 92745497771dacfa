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
    """The shape of the network.

    Several defaults depend on the size of the data. A large table is one with over 200,000 training
    rows.
    """

    type: Literal["wide_deep", "wide", "deep"] = "wide_deep"
    """Which sides the model has: the linear wide side, the deep network, or both."""
    block: str | None = None
    """The part of the network between the embeddings and the logits.

    It is `dense`, or the name under which you have registered a block of your own. Giving a Keras
    layer as `network=` in Python sets this key to `network=`.

    Default: `dense`, the layers that `hidden_units`, `activation` and `dropout` describe.
    """
    hidden_units: tuple[PositiveInt, ...] | None = None
    """The widths of the dense layers. Giving them makes `members` 1, unless you give that too.

    Default: `[128, 64]`; `[256, 128, 64]` for a large table. A model with `attend_to` gets the
    larger layers only with over two million rows.
    """
    tower_units: tuple[PositiveInt, ...] | None = None
    """The widths of the layers that each label has to itself, after the shared layers.

    Default: `[32]` with several labels; otherwise there are none.
    """
    embedding_dim: Annotated[int, Field(ge=1, le=1024)] | None = None
    """The length of the embeddings of the categories, texts and crosses that set none.

    Default: 8; 16 for a large table in which a vocabulary has over 1,000 values; 32 for a model
    with `attend_to`. A recommender's item and history get twice as many, so 64.
    """
    activation: Activation = "relu"
    """The function after each dense layer. `leaky_relu` has the slope 0.2."""
    dropout: Annotated[float, Field(ge=0, lt=1)] | None = None
    """The share of each dense layer's outputs that training drops at random.

    Default: 0.1; 0 for a large table, and when training goes on from an Estimator; 0.15 for a
    recommender.
    """
    batch_norm: bool = False
    """Whether batch normalization follows each dense layer's activation."""
    members: Annotated[int, Field(ge=1, le=32)] | None = None
    """The number of copies of the model that train side by side. Their logits are averaged.

    Default: 5. It is 1 for a large table, for a model with `attend_to` and over 50,000 rows, for a
    model with over 200,000 hash or identity buckets, for a recommender, and if `hidden_units` or
    `network=` is given.
    """
    auto_crosses: bool | None = None
    """Whether to search for features, and combinations of them, to give target encodings.

    A model with `attend_to` gets no search.

    Default: `true` if the features are inferred; otherwise `false`.
    """
    encoding_min_count: PositiveInt | None = None
    """The `min_count` of the target encodings that set none, and of those that are found.

    Default: 3.
    """


class CrossConfig(Section):
    """A cross gives each combination of some features' values a weight of its own.

    Write a `[[crosses]]` section for each. Lists are crossed item by item, up to 100,000
    combinations in a row.
    """

    features: Annotated[tuple[str, ...], Field(min_length=2)]
    """The names of the features: categories, lists, texts, numbers or dates, but no vectors.

    A number is crossed by its `boundaries`, or else by its deciles.
    """
    hash_buckets: PositiveInt = 100_000
    """The number of buckets that the combinations are hashed into."""
    side: Literal["both", "wide", "deep"] = "wide"
    """Whether the cross has weights on the wide side, an embedding on the deep side, or both."""
    embedding_dim: Annotated[int, Field(ge=1, le=1024)] | None = None
    """The length of the cross's embedding, if the deep side reads it.

    Default: `model.embedding_dim`.
    """


class TargetEncodingConfig(Section):
    """A target encoding tells the model how the label has turned out for a value.

    For each value of a feature, or each combination of several features' values, the model gets the
    label's rate and the number of training rows. No row's rate includes its own label. Write a
    `[[target_encodings]]` section for each, or let `model.auto_crosses` find them.
    """

    features: Annotated[tuple[str, ...], Field(min_length=1, max_length=MAX_ENCODED_FEATURES)]
    """The names of the features: categories, texts or single numbers.

    A list of categories counts as the set of its items.
    """
    label: str | None = None
    """With several labels, the one whose rate is taken.

    Default: The first label.
    """
    side: Literal["both", "wide", "deep"] = "both"
    """Which sides of the model read the encoding."""
    bins: Annotated[int, Field(ge=2, le=1024)] | None = None
    """The number of quantile bins for each number among the features.

    Default: 16.
    """
    min_count: PositiveInt | None = None
    """A value in fewer rows than this counts as unseen, and is not exported.

    The rate of a value that is in one row would be that row's label.

    Default: `model.encoding_min_count`.
    """
    max_size: Annotated[int, Field(ge=1, le=10_000_000)] | None = None
    """The most values to keep. The most frequent ones are kept.

    Default: 100,000; 25,000 for a label with over two classes.
    """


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
