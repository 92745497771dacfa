"""The config's `[features.NAME]` sections: a class for each feature type."""

import re
from collections.abc import Callable, Sequence
from datetime import date
from itertools import pairwise
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field as Constraint, PositiveInt, field_validator, model_validator

from widedeep.config.offsets import Offset, with_kind_of_offset
from widedeep.config.section import Section, Token
from widedeep.core import CellRules, Field, Kind, Registry
from widedeep.core.cells import missing_numbers, rules_of, wire_value
from widedeep.core.dates import DIRECTIVES, EPOCH_FORMAT

ColumnType = Literal["numeric", "categorical", "date"]
# The last two give a feature no input of its own.
Side = Literal["both", "wide", "deep", "crosses", "feature_columns"]
MAX_LENGTH = 10_000
_ATTENDED_LENGTH = 100
_NOT_TRAINING_ONLY = {
    *("side", "context", "bins", "boundaries", "vocabulary", "min_count", "max_size"),
    *("hash_buckets", "identity_buckets", "shared_embedding"),
}
_Length = Annotated[int, Constraint(ge=1, le=MAX_LENGTH)]


class FeatureConfig(Section):
    """One column, and how the model reads it. Validating gives the subclass that `type` names."""

    # How inference and slices read the column's cells.
    column_type: ClassVar[ColumnType]
    possible_kinds: ClassVar[tuple[Kind, ...]]

    type: str
    kind: Kind | None = None
    side: Side = "both"
    embedding_dim: Annotated[int, Constraint(ge=0, le=1024)] | None = None
    # Whether it is the same for all candidates of a request.
    context: bool = False
    # Whether it only absorbs a bias in training, as a position does. Callers do not send it.
    training_only: bool = False

    @property
    def is_list(self) -> bool:
        """Whether an Example holds several values of it."""
        return False

    @property
    def is_vector(self) -> bool:
        return False

    @property
    def can_be_encoded(self) -> bool:
        """Whether a target encoding may use it."""
        return False

    def wire_fields(self, name: str) -> Sequence[Field]:
        """Its keys in an Example. The first has its own name."""
        assert self.kind, f"the kind of {name} is not inferred yet"
        same_keys = self.model_dump(include={"kind", "separator", "length", "date_format"})
        same_keys["offset"] = getattr(self, "offset", None) or None
        same_keys["date"] = self.column_type == "date"
        same_keys["fractions"] = self.column_type == "numeric" and self.kind == "int64"
        return [Field(name=name, list=self.is_list, keep_gaps=self.is_vector, **same_keys)]

    def default_values(self, rules: CellRules) -> Sequence[Any]:
        """What an absent value counts as, if anything, as the `features` signature takes it."""
        return []

    def _refuse_both(self, key: str, *others: str) -> None:
        for other in others:
            if getattr(self, key) and getattr(self, other):
                raise ValueError(f"give {min(key, other)} or {max(key, other)}, not both")

    @model_validator(mode="after")
    def _check_kind(self) -> Self:
        if self.kind and self.kind not in self.possible_kinds:
            raise ValueError(f"kind must be {' or '.join(self.possible_kinds)}, got {self.kind}")
        return self

    @model_validator(mode="after")
    def _check_training_only(self) -> Self:
        if not self.training_only:
            return self
        if given := self.model_dump(include=_NOT_TRAINING_ONLY, exclude_defaults=True):
            raise ValueError(
                f"{min(given)} does not apply with training_only, which adds one term for each "
                "value to the logits"
            )
        if self.type not in ("numeric", "categorical") or self.is_list:
            raise ValueError("training_only is for one number or one category a row")
        return self

    @model_validator(mode="wrap")
    @classmethod
    def _as_its_type(cls, values: Any, handler: Callable[[Any], Any]) -> Any:
        if not (cls is FeatureConfig and isinstance(values, dict) and "type" in values):
            return handler(values)
        own = FEATURE_CONFIGS[str(values["type"])]
        known = {key for each in FEATURE_CONFIGS.values() for key in each.model_fields}
        foreign = values.keys() & known - own.model_fields.keys()
        # Another type's key may be given if it is off, as in `list = false`.
        if given := [
            key for key in foreign if values[key] is not None and values[key] is not False
        ]:
            raise ValueError(f"{min(given)} does not apply to a {values['type']} feature")
        return own.model_validate({key: values[key] for key in values if key not in foreign})


FEATURE_CONFIGS = Registry[FeatureConfig]("feature type")


class BinnedConfig(FeatureConfig):
    """A feature that the model reads as numbers, with a choice of how many bins they get."""

    bins: Annotated[int, Constraint(ge=1, le=4096)] | None = None


class KeysConfig(FeatureConfig):
    """A feature that the model reads as keys into a table. Any other is read as numbers."""

    vocabulary: Annotated[Sequence[Token], Constraint(min_length=1)] | None = None
    min_count: PositiveInt | None = None
    max_size: PositiveInt | None = None
    hash_buckets: PositiveInt | None = None
    identity_buckets: PositiveInt | None = None
    shared_embedding: str | None = None
    combiner: Literal["sum", "mean", "sqrtn"] | None = None

    @property
    def gives_list(self) -> bool:
        """Whether a row has any number of keys, as a list or a tokenized text has."""
        return self.is_list

    @property
    def can_be_encoded(self) -> bool:
        return True

    @property
    def buckets(self) -> int:
        return self.hash_buckets or self.identity_buckets or 0

    @property
    def learns_vocabulary(self) -> bool:
        return not (self.vocabulary or self.buckets)

    @model_validator(mode="after")
    def _check_keys(self) -> Self:
        self._refuse_both("hash_buckets", "identity_buckets", "vocabulary", "min_count", "max_size")
        self._refuse_both("identity_buckets", "vocabulary", "min_count", "max_size")
        self._refuse_both("vocabulary", "min_count", "max_size")
        if self.vocabulary and len(set(self.vocabulary)) != len(self.vocabulary):
            raise ValueError("vocabulary holds a value twice")
        if self.embedding_dim == 0:
            raise ValueError('embedding_dim must be at least 1; for none, set side = "wide"')
        return self


class _WithDefault(FeatureConfig):
    # A vector takes one number for all its items, or one for each.
    default: bool | int | float | str | tuple[float, ...] | None = None

    def default_values(self, rules: CellRules) -> Sequence[Any]:
        """A ValueError says what is wrong with `default`."""
        if isinstance(self.default, tuple):
            raise ValueError("must be one value")
        return [] if self.default is None else [self._default_value(self.default, rules)]

    def _default_value(self, value: float | str, rules: CellRules) -> Any:
        if isinstance(value, str):
            raise ValueError("must be a number")
        return float(value)

    def _as_sent(self, value: float | str, field: Field, rules: CellRules) -> Any:
        sent = wire_value(value, field, rules)
        if sent is None or sent in missing_numbers(rules, field.kind):
            raise ValueError("means missing itself: it is empty, or in data.missing")
        return sent

    @field_validator("default", mode="wrap")
    @classmethod
    def _read_default(cls, value: Any, handler: Callable[[Any], Any]) -> Any:
        try:
            return handler(value.isoformat() if isinstance(value, date) else value)
        except ValueError:
            raise ValueError(
                f"give a finite number, text, a date, or numbers for a vector, got {value!r}"
            ) from None


class _WithList(_WithDefault):
    list: bool = False
    separator: Annotated[str, Constraint(min_length=1)] | None = None
    # A list is oldest first, and keeps this many of its last items.
    max_length: _Length | None = None

    @property
    def is_list(self) -> bool:
        return self.list or self.is_vector

    @model_validator(mode="after")
    def _check_list(self) -> Self:
        list_keys = {"separator", "max_length", "combiner", "weights", "attend_to"}
        list_keys.add("weight_separator")
        if not self.is_list and (given := self.model_dump(include=list_keys, exclude_none=True)):
            raise ValueError(f"{min(given)} needs list = true")
        if self.default is not None and self.list and not self.is_vector:
            raise ValueError("default does not apply to a list, which is empty where it is absent")
        return self


@FEATURE_CONFIGS.register("numeric")
class NumericConfig(BinnedConfig, _WithList):
    column_type = "numeric"
    possible_kinds = ("int64", "float")

    length: _Length | None = None
    boundaries: Annotated[Sequence[float], Constraint(min_length=1)] | None = None
    # Subtracted in 64 bits, for numbers that lie too close together for 32.
    offset: Offset | None = None

    @property
    def is_vector(self) -> bool:
        return self.length is not None

    @property
    def can_be_encoded(self) -> bool:
        return not self.is_list

    def default_values(self, rules: CellRules) -> Sequence[Any]:
        if not (self.length and isinstance(self.default, tuple)):
            return [*super().default_values(rules)] * (self.length or 1)
        if len(self.default) != self.length:
            raise ValueError(f"must be one value, or {self.length} numbers")
        return self.default

    @model_validator(mode="before")
    @classmethod
    def _kind_of_an_offset(cls, values: Any) -> Any:
        return with_kind_of_offset(values)

    @model_validator(mode="after")
    def _check_numbers(self) -> Self:
        self._refuse_both("boundaries", "bins")
        self._refuse_both("length", "max_length")
        if self.boundaries and any(low >= high for low, high in pairwise(self.boundaries)):
            raise ValueError(f"boundaries must rise, got {self.boundaries}")
        return self


@FEATURE_CONFIGS.register("categorical")
class CategoricalConfig(KeysConfig, _WithList):
    column_type = "categorical"
    possible_kinds = ("int64", "bytes")  # never float, in which large ids lose digits

    # The column that holds a weight for each of the list's items.
    weights: str | None = None
    # Or else what stands between an item and its own weight, as in t3:0.71.
    weight_separator: Annotated[str, Constraint(min_length=1)] | None = None
    # The feature, such as the candidate item, that weighs this list's items.
    attend_to: str | None = None
    # Whether 00501, 501.0 and 501 are one value. Unset, the training rows decide.
    normalize: bool | None = None
    # Those of `data.missing` that are values of this feature, such as NA among countries.
    not_missing: tuple[str, ...] = ()
    # Whether np.str_('a') in a printed list is the item a. If not, it is an item as it stands.
    unwrap_items: bool = True

    @property
    def kept_items(self) -> int | None:
        """How many of a list's last items the model reads. None for all."""
        return self.max_length or (_ATTENDED_LENGTH if self.attend_to else None)

    def wire_fields(self, name: str) -> Sequence[Field]:
        unwraps = self.unwrap_items and self.list and self.kind == "bytes"
        keys = {
            "keep_gaps": bool(self.weights),
            "unwrap_items": unwraps,
            "not_missing": self.not_missing,
        }
        own = super().wire_fields(name)[0].model_copy(update=keys)
        as_weights = {
            "name": self.weights,
            "kind": "float",
            "unwrap_items": False,
            "not_missing": (),
        }
        return [own, own.model_copy(update=as_weights)] if self.weights else [own]

    def _default_value(self, value: float | str, rules: CellRules) -> bytes:
        kind = self.kind or ("int64" if self.identity_buckets else "bytes")
        sent = self._as_sent(value, Field(name="", kind=kind), rules_of(self.not_missing, rules))
        text = sent if isinstance(sent, bytes) else b"%d" % sent
        if self.identity_buckets and not 0 <= sent < self.identity_buckets:
            raise ValueError(f"must be from 0 to {self.identity_buckets - 1}")
        if self.vocabulary and text.decode() not in self.vocabulary:
            raise ValueError("is not in the feature's vocabulary")
        return text

    @model_validator(mode="before")
    @classmethod
    def _side_of_a_history(cls, values: Any) -> Any:
        # Its wide weights would be the same for every candidate, and slow to train.
        is_history = isinstance(values, dict) and values.get("attend_to")
        return {"side": "deep"} | values if is_history else values

    @model_validator(mode="after")
    def _check_items(self) -> Self:
        self._refuse_both("weight_separator", "weights", "identity_buckets")
        self._refuse_both("not_missing", "identity_buckets")
        if self.identity_buckets and self.kind == "bytes":
            raise ValueError("kind must be int64, got bytes")
        if (self.weight_separator or self.not_missing) and self.kind == "int64":
            raise ValueError("kind must be bytes, got int64")
        return self


@FEATURE_CONFIGS.register("text")
class TextConfig(KeysConfig):
    """One string, which the graph splits into lower-cased words and word pairs."""

    column_type = "categorical"
    possible_kinds = ("bytes",)

    # A longer text keeps this many of its first words.
    max_length: _Length = 1000

    @property
    def gives_list(self) -> bool:
        return True

    @model_validator(mode="after")
    def _check_text(self) -> Self:
        if self.identity_buckets:
            raise ValueError("identity_buckets does not apply to a text feature")
        return self


@FEATURE_CONFIGS.register("date")
class DateConfig(BinnedConfig, _WithDefault):
    column_type = "date"
    possible_kinds = ("int64",)

    date_format: str | None = None

    def _default_value(self, value: float | str, rules: CellRules) -> float:
        field = Field(name="", kind="int64", date=True, date_format=self.date_format)
        return float(self._as_sent(value, field, rules))

    @model_validator(mode="after")
    def _check_format(self) -> Self:
        _check_date_format(self.date_format or "")
        return self


def _check_date_format(date_format: str) -> None:
    used = [directive for directive in re.findall("%.?", date_format) if directive != "%%"]
    known = [f"%{letter}" for letter in DIRECTIVES]
    if date_format != EPOCH_FORMAT and (odd := [each for each in used if each not in known]):
        raise ValueError(
            f"date_format may use {' '.join(known)}, or be {EPOCH_FORMAT} alone, which every "
            f"client reads, got {odd[0]}"
        )
    if len(set(used)) < len(used):
        raise ValueError(f"date_format uses a directive twice, got {date_format}")
