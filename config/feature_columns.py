"""The config's `[feature_columns.NAME]` sections: a class for each of the Estimator's columns."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt, field_validator, model_validator

from widedeep.config.features import CategoricalConfig, FeatureConfig, NumericConfig
from widedeep.config.normalizer import list_lengths, parse_normalizer
from widedeep.config.section import Section
from widedeep.core import Registry, suggest

Combiner = Literal["sum", "mean", "sqrtn"]
# The largest float32. As a boundary it stands for infinity, which a config cannot hold.
INFINITE_BOUNDARY = 3.4028235e38
_Int64 = Annotated[int, Field(ge=-(2**63), lt=2**63)]
_Size = Annotated[int, Field(ge=1, lt=2**63)]


class FeatureColumn(Section):
    """Feature columns hash and count exactly as those of `tf.feature_column` do.

    `widedeep import` writes them, as a section `[feature_columns.NAME]` for each. Each column gives
    a row some ids, with weights.

    They read a feature's values as they were sent, so an empty string, `NA` and NaN are values. A
    categorical feature that they read needs `list = true`.
    """

    # Whether the deep side can take it, and whether another column can be made of it.
    is_dense: ClassVar[bool] = False
    is_categorical: ClassVar[bool] = True

    type: str
    """What the column computes. It decides which other keys the column takes."""
    side: Literal["both", "wide", "deep"] | None = None
    """Which sides of the model read the column.

    The deep side takes only the types `numeric`, `bucketized`, `indicator` and `embedding`.

    Default: Neither side. The column only feeds other columns.
    """
    combiner: Combiner = "sum"
    """How the weights of a row's ids are combined on the wide side.

    Only `sum` counts ids whose weight is negative.
    """

    @property
    def parts(self) -> tuple[str, ...]:
        """The columns that it is made of."""
        return ()

    @property
    def features(self) -> tuple[str, ...]:
        """The features that it reads itself."""
        return ()

    def size(self, columns: "FeatureColumns") -> int | None:
        """Its ids are below this. None if they have no bound."""
        return columns.size(self.parts[0])

    def check_feature(self, feature: FeatureConfig) -> None:
        """A ValueError says what the feature must be."""

    @model_validator(mode="wrap")
    @classmethod
    def _as_its_type(cls, values: Any, handler: Callable[[Any], Any]) -> Any:
        if cls is FeatureColumn and isinstance(values, dict) and "type" in values:
            return FEATURE_COLUMNS[str(values["type"])].model_validate(values)
        return handler(values)


FEATURE_COLUMNS = Registry[FeatureColumn]("type of feature column")


class NumbersColumn(FeatureColumn):
    is_dense = True

    feature: str
    """The feature to read: a number, or a vector with a `length`."""
    normalizer: str | None = None
    """A formula of `x` that is applied to each number first, such as `log1p(max(x, 0)) / 4`.

    It is parsed into TensorFlow's ops, and never run as Python.

    - It may use numbers, a list with a number for each item of a vector, `+ - * / // % **`,
      comparisons, and `& | ~` on comparisons.
    - Its functions are `min`, `max`, `where`, `divide_no_nan`, `log`, `log1p`, `exp`, `expm1`,
      `sqrt`, `rsqrt`, `square`, `abs`, `sign`, `tanh`, `sigmoid`, `softplus`, `sin`, `cos`, `atan`,
      `asinh`, `floor`, `ceil`, `round`, `trunc`, `is_nan`, `is_inf`, `is_finite`, `float32` and
      `float64`.
    - `x` is float32, or float64 if the feature's kind is `int64`.
    - It may be 60 levels deep and a million characters long.
    """
    absent_is_nan: bool = False
    """Whether an absent number counts as NaN, as with the Estimator's `default_value` of NaN.

    It stands for the feature's `default = nan`, which a config cannot hold.
    """

    @property
    def features(self) -> tuple[str, ...]:
        return (self.feature,)

    def size(self, columns: "FeatureColumns") -> int:
        return getattr(columns.features[self.feature], "length", None) or 1

    def check_feature(self, feature: FeatureConfig) -> None:
        if not isinstance(feature, NumericConfig) or (feature.list and not feature.length):
            raise ValueError("a number, or a vector with a length")
        for count in list_lengths(self.normalizer or "x") - {feature.length or 1}:
            raise ValueError(f"a vector of {count} numbers, as a list in the normalizer is")

    @field_validator("normalizer")
    @classmethod
    def _check_normalizer(cls, text: str | None) -> str | None:
        if text is not None:
            parse_normalizer(text)
        return text


@FEATURE_COLUMNS.register("numeric")
class NumericColumn(NumbersColumn):
    """The numbers themselves. Its ids are the places in a vector, weighted by the numbers."""

    is_categorical = False


@FEATURE_COLUMNS.register("bucketized")
class BucketizedColumn(NumbersColumn):
    """The bucket of each number."""

    boundaries: Annotated[tuple[float, ...], Field(min_length=1)]
    """The rising edges of the buckets.

    A number on a boundary is in the bucket above it, and NaN is in the last bucket.
    """

    def size(self, columns: "FeatureColumns") -> int:
        return super().size(columns) * (len(self.boundaries) + 1)

    @model_validator(mode="after")
    def _check_boundaries(self) -> Self:
        if any(low > high for low, high in pairwise(self.boundaries)):
            raise ValueError(f"boundaries must rise, got {self.boundaries}")
        return self


class ValuesColumn(FeatureColumn):
    """It reads a category's values as they were sent: not trimmed, and with no missing markers."""

    feature: str
    """The feature to read: a category with `list = true`, or a number of the kind `int64`."""
    default: tuple[str, ...] | tuple[_Int64, ...] = ()
    """For a key that the Estimator parsed at a fixed length, the values of an absent key."""
    drop_padding: bool = False
    """For a key that the Estimator parsed at a fixed length, whether `""` and -1 are dropped."""

    @property
    def features(self) -> tuple[str, ...]:
        return (self.feature,)

    def check_feature(self, feature: FeatureConfig) -> None:
        is_integer = isinstance(feature, NumericConfig) and feature.kind == "int64"
        if not (is_integer or (isinstance(feature, CategoricalConfig) and feature.list)):
            raise ValueError("categorical, with list = true, or a number of the kind int64")
        wanted = "bytes" if self.default and isinstance(self.default[0], str) else "int64"
        if self.default and feature.kind not in (None, wanted):
            raise ValueError(f"of the kind {wanted}, as the column's default is")


@FEATURE_COLUMNS.register("raw")
class RawColumn(ValuesColumn):
    """The values themselves, as a part of a `crossed` column."""

    def size(self, columns: "FeatureColumns") -> None:
        return None


@FEATURE_COLUMNS.register("hashed")
class HashedColumn(ValuesColumn):
    """The bucket that each value is hashed into."""

    hash_buckets: _Size
    """The number of buckets."""

    def size(self, columns: "FeatureColumns") -> int:
        return self.hash_buckets


@FEATURE_COLUMNS.register("vocabulary")
class VocabularyColumn(ValuesColumn):
    """The place of each value in a vocabulary."""

    oov_buckets: NonNegativeInt = 0
    """The number of further buckets that values outside the vocabulary are hashed into."""
    default_id: _Int64 = -1
    """Without `oov_buckets`, the id of a value outside the vocabulary. -1 gives it no id."""
    vocabulary: Annotated[tuple[str, ...] | tuple[_Int64, ...], Field(min_length=1)]
    """The known values, in the order of their ids."""

    def size(self, columns: "FeatureColumns") -> int:
        return len(self.vocabulary) + self.oov_buckets

    @model_validator(mode="after")
    def _check_vocabulary(self) -> Self:
        if len(set(self.vocabulary)) != len(self.vocabulary):
            raise ValueError("vocabulary holds a value twice")
        return self


@FEATURE_COLUMNS.register("identity")
class IdentityColumn(ValuesColumn):
    """Each integer as its own id."""

    buckets: _Size | None = None
    """The ids are from 0 up to this, exclusive.

    It may be left out of a column that is only crossed and has no `default_id`, for which the
    Estimator's graph does not record it.
    """
    default_id: _Int64 | None = None
    """The id of an integer that is out of range. It needs `buckets`."""

    def size(self, columns: "FeatureColumns") -> int | None:
        return self.buckets

    def check_feature(self, feature: FeatureConfig) -> None:
        super().check_feature(feature)
        if feature.kind == "bytes":
            raise ValueError("of the kind int64")

    @model_validator(mode="after")
    def _check_default_id(self) -> Self:
        if self.default_id is not None and not self.buckets:
            raise ValueError("default_id needs buckets")
        return self


@FEATURE_COLUMNS.register("crossed")
class CrossedColumn(FeatureColumn):
    """A bucket for each combination of other columns' ids."""

    columns: Annotated[tuple[str, ...], Field(min_length=2)]
    """The names of the columns, in the order in which their ids are hashed."""
    hash_buckets: _Size
    """The number of buckets."""
    hash_key: _Int64 = 0xDECAFCAFFE
    """The seed of the hash. The default is TensorFlow's."""

    @property
    def parts(self) -> tuple[str, ...]:
        return self.columns

    def size(self, columns: "FeatureColumns") -> int:
        return self.hash_buckets


class _OfColumn(FeatureColumn):
    column: str
    """The name of the column that gives the ids."""

    @property
    def parts(self) -> tuple[str, ...]:
        return (self.column,)


@FEATURE_COLUMNS.register("weighted")
class WeightedColumn(_OfColumn):
    """Another column's ids, each with a weight."""

    weights: str
    """The numeric feature that holds a weight for each id."""

    @property
    def features(self) -> tuple[str, ...]:
        return (self.weights,)

    def check_feature(self, feature: FeatureConfig) -> None:
        if not isinstance(feature, NumericConfig):
            raise ValueError("numeric")


@FEATURE_COLUMNS.register("indicator")
class IndicatorColumn(_OfColumn):
    """How often each id of another column occurs, or the sum of its weights."""

    is_dense, is_categorical = True, False


@FEATURE_COLUMNS.register("embedding")
class EmbeddingColumn(_OfColumn):
    """The embeddings of another column's ids, combined into one vector."""

    is_dense, is_categorical = True, False

    combiner: Combiner = "mean"
    """How the embeddings of a row's ids are combined, on either side."""
    dimension: PositiveInt
    """The length of the embedding."""
    shared: str | None = None
    """A name of your choice. Columns that give the same name share one table of embeddings."""


@dataclass(frozen=True)
class FeatureColumns:
    """A config's feature columns, and what follows from how they refer to each other."""

    by_name: Mapping[str, FeatureColumn]
    features: Mapping[str, FeatureConfig]

    def size(self, name: str) -> int | None:
        return self.by_name[name].size(self)

    def features_of(self, name: str) -> list[str]:
        """All the features on which a column depends."""
        column = self.by_name[name]
        names = [each for part in column.parts for each in self.features_of(part)]
        return list(dict.fromkeys([*names, *column.features]))

    @property
    def read_features(self) -> set[str]:
        return {name for column in self.by_name.values() for name in column.features}

    def meaning(self, name: str) -> object:
        """Equal for two columns, also of two configs, whose weights mean the same."""
        column = self.by_name[name]
        keys = {k: v for k, v in column if k not in ("side", "column", "columns", "shared")}
        return keys, self.size(name), [self.meaning(part) for part in column.parts]

    def check(self) -> None:
        """Raises a ValueError that names the column."""
        for check in (self._check_references, self._check_parts, self._check_side):
            for name, column in self.by_name.items():
                try:
                    check(name, column)
                except ValueError as error:
                    raise ValueError(f"feature_columns.{name}: {error}") from None

    def _check_references(self, name: str, column: FeatureColumn) -> None:
        for part in column.parts:
            if part not in self.by_name:
                raise ValueError(f"{part!r} is no feature column. {suggest(part, self.by_name)}")
        for feature in column.features:
            if feature not in self.features:
                raise ValueError(f"{feature!r} is no feature. {suggest(feature, self.features)}")
            try:
                column.check_feature(self.features[feature])
            except ValueError as error:
                raise ValueError(f"the feature {feature!r} must be {error}") from None

    def _check_parts(self, name: str, column: FeatureColumn) -> None:
        """These rules also rule out a circle."""
        barred = {"crossed": ("crossed", "weighted"), "weighted": ("weighted",)}
        for part in column.parts:
            own = self.by_name[part]
            if not own.is_categorical or own.type in barred.get(column.type, ()):
                raise ValueError(f"it cannot be made of the {own.type} column {part!r}")

    def _check_side(self, name: str, column: FeatureColumn) -> None:
        if column.side in ("both", "deep") and not column.is_dense:
            raise ValueError("the deep side takes it only through an indicator or an embedding")
        if column.side and self.size(name) is None:
            raise ValueError("its ids have no bound, so it can only be crossed")
        if isinstance(column, EmbeddingColumn) and column.shared:
            shapes = {
                (self.size(other), each.dimension)
                for other, each in self.by_name.items()
                if isinstance(each, EmbeddingColumn) and each.shared == column.shared
            }
            if len(shapes) > 1:
                raise ValueError(f"the columns that share {column.shared!r} differ in size")
