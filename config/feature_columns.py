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
    """It gives each row some ids, with weights. Validating gives the subclass that `type` names."""

    # Whether the deep side can take it, and whether another column can be made of it.
    is_dense: ClassVar[bool] = False
    is_categorical: ClassVar[bool] = True

    type: str
    # Unset, it only feeds other columns.
    side: Literal["both", "wide", "deep"] | None = None
    # How the weights of a row's ids are added up on the wide side, and an embedding's on both.
    combiner: Combiner = "sum"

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
    normalizer: str | None = None
    # Stands for `default = nan`, which a config cannot hold.
    absent_is_nan: bool = False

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
    """Its ids are the places in a vector, and their weights are the numbers."""

    is_categorical = False


@FEATURE_COLUMNS.register("bucketized")
class BucketizedColumn(NumbersColumn):
    boundaries: Annotated[tuple[float, ...], Field(min_length=1)]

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
    # These two are for a key that was parsed at a fixed length. An absent one counts as `default`.
    default: tuple[str, ...] | tuple[_Int64, ...] = ()
    # Whether "" and -1 are padding.
    drop_padding: bool = False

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
    """The values themselves, as a key of a cross."""

    def size(self, columns: "FeatureColumns") -> None:
        return None


@FEATURE_COLUMNS.register("hashed")
class HashedColumn(ValuesColumn):
    hash_buckets: _Size

    def size(self, columns: "FeatureColumns") -> int:
        return self.hash_buckets


@FEATURE_COLUMNS.register("vocabulary")
class VocabularyColumn(ValuesColumn):
    # A value outside the vocabulary is hashed into these, or else has `default_id`.
    oov_buckets: NonNegativeInt = 0
    default_id: _Int64 = -1
    vocabulary: Annotated[tuple[str, ...] | tuple[_Int64, ...], Field(min_length=1)]

    def size(self, columns: "FeatureColumns") -> int:
        return len(self.vocabulary) + self.oov_buckets

    @model_validator(mode="after")
    def _check_vocabulary(self) -> Self:
        if len(set(self.vocabulary)) != len(self.vocabulary):
            raise ValueError("vocabulary holds a value twice")
        return self


@FEATURE_COLUMNS.register("identity")
class IdentityColumn(ValuesColumn):
    # A graph does not hold it for a column that is only crossed and has no `default_id`.
    buckets: _Size | None = None
    # For an id that is out of range.
    default_id: _Int64 | None = None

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
    # In the order in which they are hashed.
    columns: Annotated[tuple[str, ...], Field(min_length=2)]
    hash_buckets: _Size
    hash_key: _Int64 = 0xDECAFCAFFE

    @property
    def parts(self) -> tuple[str, ...]:
        return self.columns

    def size(self, columns: "FeatureColumns") -> int:
        return self.hash_buckets


class _OfColumn(FeatureColumn):
    column: str

    @property
    def parts(self) -> tuple[str, ...]:
        return (self.column,)


@FEATURE_COLUMNS.register("weighted")
class WeightedColumn(_OfColumn):
    # The feature that holds a weight for each id.
    weights: str

    @property
    def features(self) -> tuple[str, ...]:
        return (self.weights,)

    def check_feature(self, feature: FeatureConfig) -> None:
        if not isinstance(feature, NumericConfig):
            raise ValueError("numeric")


@FEATURE_COLUMNS.register("indicator")
class IndicatorColumn(_OfColumn):
    is_dense, is_categorical = True, False


@FEATURE_COLUMNS.register("embedding")
class EmbeddingColumn(_OfColumn):
    is_dense, is_categorical = True, False

    combiner: Combiner = "mean"
    dimension: PositiveInt
    # Columns that give the same name have one table.
    shared: str | None = None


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
