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
    """One column, and how the model reads it. Its `type` decides which other keys it takes."""

    # How inference and slices read the column's cells.
    column_type: ClassVar[ColumnType]
    possible_kinds: ClassVar[tuple[Kind, ...]]

    type: str
    """How the model reads the column."""
    kind: Kind | None = None
    """The type that holds the feature in a `tf.Example`. Callers must send that type.

    Default: Inferred once, and then kept by a converted folder, a resumed run and a warm start.
    """
    side: Side = "both"
    """Which parts of the model read the feature.

    - `wide` is the linear model, which has a weight for each value or bin.
    - `deep` is the neural network, which reads embeddings and scaled numbers.
    - `both` is the two of them. A list with `attend_to` gets `deep` unless you set this key.
    - `crosses` gives the feature no input of its own. Only crosses and target encodings use it.
    - `feature_columns` gives it none either. Only feature columns read it.
    """
    embedding_dim: Annotated[int, Constraint(ge=0, le=1024)] | None = None
    """The length of the learned vector by which the deep side sees the feature.

    For a number or a date, 0 gives the deep side only the scaled value. A category or a text needs
    at least 1.

    Default: `model.embedding_dim` for a category or a text, and twice that for a recommender's item
    and history. For a number or a date it depends on how many numbers the model has: 8 for up to 32
    numbers, 4 for up to 200, and 0 for more.
    """
    context: bool = False
    """Whether the feature is the same for all candidates of a request, as a user's age is.

    A `rank` call then sends it once. If the features are inferred and there is a group, those that
    never vary within a group get `true`.
    """
    training_only: bool = False
    """Whether the feature is read only in training, as the position of a result should be.

    Each of its values adds a learned term to the logit, which absorbs the bias of that position.
    Callers do not send the feature, and get the score of an average position.

    It must be one number or one category a row. It cannot be in a cross or a target encoding, and
    takes none of the keys for sides, context, bins, vocabularies or shared embeddings.
    """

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
    """The number of bins, each of which gets about as many of the training rows.

    A feature with fewer distinct values has a bin for each value.

    Default: The square root of the number of rows, but at least 8 and at most 128.
    """


class KeysConfig(FeatureConfig):
    """A feature that the model reads as keys into a table. Any other is read as numbers."""

    vocabulary: Annotated[Sequence[Token], Constraint(min_length=1)] | None = None
    """The values that the model knows, in place of a vocabulary that is learned from the data.

    For a text, list lower-cased words and pairs of words.

    Default: Learned from the training rows.
    """
    min_count: PositiveInt | None = None
    """A value enters the learned vocabulary only if it occurs at least this often.

    Rarer values count as unseen, which is how the model learns a score for unseen values. For a
    text, it is the number of texts that must hold a word or a pair of words.

    Default: For a category, 2; 5 from 5,000 rows; 10 from 5 million rows. For a text, 2; 5 from 5
    million rows.
    """
    max_size: PositiveInt | None = None
    """The most values in the learned vocabulary. The most frequent ones are kept.

    Default: 1,000,000.
    """
    hash_buckets: PositiveInt | None = None
    """Hashes the values into this many buckets, in place of a vocabulary.

    Values that fall into one bucket share their weights. It cannot be given with `vocabulary`,
    `min_count` or `max_size`.
    """
    identity_buckets: PositiveInt | None = None
    """For ids that are small integers: each id from 0 up to this, exclusive, is its own bucket.

    Any other id counts as unseen. It cannot be given with `vocabulary`, `hash_buckets`, `min_count`
    or `max_size`.
    """
    shared_embedding: str | None = None
    """A name of your choice. Features that give the same name share one vocabulary and embedding.

    They must agree in `embedding_dim`, and in any `vocabulary` or number of buckets. Each keeps its
    own weights on the wide side.
    """
    combiner: Literal["sum", "mean", "sqrtn"] | None = None
    """How the embeddings of a list's items, or of a text's words, become one vector.

    `sqrtn` divides their sum by the square root of their number. The wide side always sums.

    Default: `mean`.
    """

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
    default: bool | int | float | str | tuple[float, ...] | None = None
    """What an absent value counts as, in training and in serving.

    - A number takes a number.
    - A vector takes one number for all its items, or a list of `length` numbers.
    - A category takes a value that does not itself mean missing. It must be in a given
      `vocabulary`, or below `identity_buckets`.
    - A date takes a TOML date or time, or anything that a cell may hold.
    - Any other list takes no default, as an absent list is an empty one.

    The exported model applies the default, so callers send nothing for it. Bins and vocabularies
    count it as a value, but `drift` still counts it as missing.

    Default: The model learns what a missing value means. If the feature was rarely missing in
    training, the model uses the feature's mean.
    """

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
    """Whether a row holds any number of values, in place of one."""
    separator: Annotated[str, Constraint(min_length=1)] | None = None
    """What stands between the items of a list in a text cell, such as `|`.

    Text in brackets, such as `[a, b]`, is a list with or without this key. It needs `list = true`.
    """
    max_length: _Length | None = None
    """The most items of a list that the model reads. It keeps the last ones that are not missing.

    Default: No limit; 100 for a list with `attend_to`.
    """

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
    """A number, a vector of numbers, or a list of numbers.

    The wide side has a weight for each bin of the number. The deep side gets the scaled value, and
    a point on a learned piecewise-linear curve through the bins. A list without `length` gives the
    model its mean, its maximum and its count.
    """

    column_type = "numeric"
    possible_kinds = ("int64", "float")

    length: _Length | None = None
    """Makes the feature a vector of exactly this many numbers, each of which is an input."""
    boundaries: Annotated[Sequence[float], Constraint(min_length=1)] | None = None
    """The rising edges of the bins of the wide side and of crosses, in place of `bins`.

    A number that equals a boundary belongs to the bin above it.
    """
    offset: Offset | None = None
    """An integer that is subtracted from the number before it is rounded to 32 bits.

    It keeps apart numbers such as 1,700,000,000 and 1,700,000,003, which are one 32-bit float.
    Callers still send the numbers as they are. It needs `kind = "int64"`. 0 means no offset.

    Default: Inferred, if the numbers lie too close together for 32 bits.
    """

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
    """A category, such as a country or an id, or a list of categories.

    A vocabulary is learned from the training rows, unless you give `vocabulary`, `hash_buckets` or
    `identity_buckets`.

    In a vocabulary of words, the lower-case, upper-case, title-case, composed and decomposed
    spellings of a value score as that value, unless the vocabulary has them too. For the 10,000
    commonest values, so do full-width letters, and a full stop more or less at the end.

    Codes must match exactly, and so must the values of hashed and identity features. A vocabulary
    holds codes if half of its values with letters have digits joined to them (`u17`), or a capital
    inside a word (`aBcX`, but not `PayPal`).
    """

    column_type = "categorical"
    possible_kinds = ("int64", "bytes")  # never float, in which large ids lose digits

    weights: str | None = None
    """For a list, the column that holds a weight for each of its items."""
    weight_separator: Annotated[str, Constraint(min_length=1)] | None = None
    """For a list, what stands between an item and its weight, such as `:` in `t3:0.71`.

    It is an alternative to `weights`. An item without a number has the weight 1.
    """
    attend_to: str | None = None
    """For a list such as a user's history, the feature that decides which items matter.

    That feature is one category, usually the candidate, with the same `embedding_dim`. The model
    weighs each item of the list by how it relates to that feature, and by how recent it is. The
    list must be oldest first.

    Default: If the features are inferred and there is a group, the id column whose values the list
    holds.
    """
    normalize: bool | None = None
    """Whether to read values as a CSV reader would, so that other spellings are one value.

    `00501`, `501.0` and `501` are then one value, and so are `TRUE` and `true`. Even where it is
    off by default, `501` finds `00501` if no other known value reads as 501.

    Default: `true` if over a tenth of the training values are numbers or booleans, and some are
    spelled in such a way. It stays `false` if two of the values would merge, such as `007` and `7`.
    """
    not_missing: tuple[str, ...] = ()
    """The markers of `data.missing` that are real values of this feature, such as `["NA"]`.

    Unless you have changed `data.missing`, it is inferred: `NA` is a value among codes such as `US`
    and `DE`, and `None` is one among a few words such as `Basic` and `Full`.
    """
    unwrap_items: bool = True
    """Whether `np.str_('a')` in a printed list, and the cell `[a]`, are read as the item `a`.

    If not, each is an item as it is written.
    """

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
    """Free text, such as a review or a title. Callers send it as one string.

    The model lower-cases the text and splits it into words. It reads each distinct word, and each
    pair of neighbouring words. So `Great!` gives `great`, `!` and `great !`.

    A word is a run of letters and digits, without its apostrophes. `!`, `?` and each emoji are
    words too. In scripts without spaces, such as Chinese, Japanese and Thai, each character is a
    word, so pairs of characters stand in for words.
    """

    column_type = "categorical"
    possible_kinds = ("bytes",)

    max_length: _Length = 1000
    """The most words that the model reads, from the start of the text.

    Only the first `32 * max_length` bytes are read.
    """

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
    """A date or a time. It is stored and sent as seconds since 1970, in UTC.

    The model derives five numbers from it: the time itself, the hour, the weekday, the day of the
    month and the month.
    """

    column_type = "date"
    possible_kinds = ("int64",)

    date_format: str | None = None
    """How to read dates that are not in ISO 8601, such as `%d/%m/%Y`.

    It may use `%Y %y %m %d %H %I %M %S %f %p %b %B %a %A %z`, or be `%s` alone for a count since
    1970.

    Callers may always send seconds. An integer is read by the first of these rules that fits:

    - If the format has only digits and the integer spells a date in it, as `20240131` does in
      `%Y%m%d`, the integer is that date.
    - It is seconds if that gives a date up to the year 9999. With `%s`, it must be under 10^10.
    - A larger integer is milliseconds, from 10^13 microseconds, and from 10^16 nanoseconds.

    Some counts of seconds spell a date too, and are read as that date: some from 1970 to 1973 with
    a format of eight digits, and some from mid-2032 to 2036 with `%Y%m%d%H`. A format of ten digits
    that starts with `%y` cannot be told from seconds at all, so it applies only to text. With `%s`,
    milliseconds within 115 days of 1 January 1970 are read as seconds.

    Default: ISO 8601. If the features are inferred, so is the format.
    """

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
