"""What every feature type offers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, Literal, NamedTuple, TypeVar

import numpy as np
import tensorflow as tf

from widedeep.config import FeatureConfig
from widedeep.core import CellRules, Registry
from widedeep.model.layers import item_rows

C = TypeVar("C", bound=FeatureConfig)
# What a feature has learned from the training rows: NumPy arrays of numbers, by name.
State = Mapping[str, np.ndarray]
# By feature, its values as they were parsed: [N, width], or ragged for a list.
RawValues = Mapping[str, tf.Tensor | tf.RaggedTensor]


def fingerprint(text: tf.Tensor) -> tf.Tensor:
    """The key of a category. An integer has the key of its decimal text."""
    return tf.strings.to_hash_bucket_fast(text, 2**63 - 1)


class TrainingRows(NamedTuple):
    """Some training rows, as `FeatureType.fit` sees them."""

    # By column: each row's class index or value, and NaN where the row lacks that label.
    labels: Mapping[str, np.ndarray]
    # They stand for unsampled traffic.
    weights: np.ndarray
    # Each row's fold, from 0 to below `folds`. A group lies in one fold.
    fold: np.ndarray
    folds: int


class ListItems(NamedTuple):
    """A categorical list's present items. `keys` is ragged; the others match its flat values."""

    keys: tf.RaggedTensor
    text: tf.Tensor
    weights: tf.Tensor

    @classmethod
    def of(cls, text: tf.RaggedTensor) -> "ListItems":
        """Each string is an item of weight 1."""
        keys = text.with_values(fingerprint(text.values))
        return cls(keys, text.values, tf.ones_like(text.values, tf.float32))

    def take(self, rows: tf.Tensor) -> "ListItems":
        """Those rows, without their text."""
        return self.within(spans_at(self.keys.row_splits, rows), self.keys.values, self.weights)

    @classmethod
    def within(cls, spans: tf.RaggedTensor, keys: tf.Tensor, weights: tf.Tensor) -> "ListItems":
        """The flat `keys` and `weights` at the places `spans`."""
        own, text = (
            spans.with_values(tf.gather(keys, spans.values)),
            tf.fill(tf.shape(spans.values), ""),
        )
        return cls(own, text, tf.gather(weights, spans.values))

    def rows(self, start: tf.Tensor, stop: tf.Tensor) -> "ListItems":
        items = slice(self.keys.row_splits[start], self.keys.row_splits[stop])
        return ListItems(_rows(self.keys, start, stop), self.text[items], self.weights[items])


@dataclass(frozen=True)
class FeatureValues:
    """Some rows' features. What the model has no feature for is None."""

    numbers: tf.Tensor | None = None  # float32 [N, numbers], NaN for missing
    keys: tf.Tensor | None = None  # int64 [N, categories]: a fingerprint, or an identity id itself
    text: tf.Tensor | None = None  # string [N, categories]: what a report calls each key
    lists: dict[str, ListItems] = field(default_factory=dict)
    before_defaults: "FeatureValues | None" = None
    # Only of the features that feature columns read.
    raw: RawValues = field(default_factory=dict)

    @property
    def as_sent(self) -> "FeatureValues":
        """The features with their absent values still missing, as drift counts them."""
        return self.before_defaults or self

    def row_counts(self) -> list[tf.Tensor]:
        """The number of rows of each part, as int32."""
        counts = [tf.shape(each)[0] for each in (self.numbers, self.keys) if each is not None]
        return counts + [each.nrows(tf.int32) for each in self.ragged.values()]

    @property
    def ragged(self) -> dict[str, tf.RaggedTensor]:
        """Each list's keys, or else its raw values."""
        raw = {name: each for name, each in self.raw.items() if isinstance(each, tf.RaggedTensor)}
        return raw | {name: items.keys for name, items in self.lists.items()}

    def rows(self, start: tf.Tensor, stop: tf.Tensor) -> "FeatureValues":
        dense = {name: each[start:stop] for name, each in vars(self).items() if tf.is_tensor(each)}
        lists = {name: items.rows(start, stop) for name, items in self.lists.items()}
        raw = {name: _rows(values, start, stop) for name, values in self.raw.items()}
        return FeatureValues(**dense, lists=lists, raw=raw)

    def take(self, rows: tf.Tensor) -> "FeatureValues":
        """Those rows' numbers and keys, without their text."""
        numbers, keys = (t if t is None else tf.gather(t, rows) for t in (self.numbers, self.keys))
        return FeatureValues(
            numbers, keys, lists={n: each.take(rows) for n, each in self.lists.items()}
        )


def _rows(values: tf.Tensor | tf.RaggedTensor, start: tf.Tensor, stop: tf.Tensor) -> Any:
    if not isinstance(values, tf.RaggedTensor):
        return values[start:stop]
    splits = values.row_splits[start : stop + 1]  # a ragged slice takes several times the ops
    items = values.values[splits[0] : splits[-1]]
    return tf.RaggedTensor.from_row_splits(items, splits - splits[0], validate=False)


class FeatureType(Generic[C]):
    """Turns a feature's raw values into numbers or 64-bit keys, inside the graph.

    Numbers then get quantile bins and curves, and keys a vocabulary or buckets, whatever their
    type. Each `feature` below is an instance of the type's class in `FEATURE_CONFIGS`.
    """

    # Stored statistics list the features by this, and then by their type's name.
    order = 2
    # A feature's type in the `features` signature.
    tensor_dtype = tf.float32
    # What `fit` sees: one sample, or all training rows in batches. None if it learns nothing.
    # A type that gives keys for a vocabulary may see only the sample.
    fits_on: Literal["sample", "all rows"] | None = None

    # Whether a list's items count if they are not in the vocabulary.
    counts_unseen_items = True
    # Whether `read` takes values of any shape, and gives each a key that depends on it alone.
    keys_each_value = False

    def __init__(self, rules: CellRules) -> None:
        self.rules = rules

    def parts(self, feature: C) -> Sequence[str]:
        """The names of the numbers that a feature gives."""
        return ()

    def tracks_drift(self, part: str) -> bool:
        return True

    def missing_keys(self, feature: C) -> np.ndarray:
        """The keys that stand for a missing value."""
        return np.empty(0, np.int64)

    def stack(self, feature: C) -> int | str:
        """Features of one type, kind and stack are read together, with one op for all."""
        return 0

    def read(self, values: tf.Tensor, features: Sequence[C]) -> FeatureValues:
        """Reads a stack of fixed-width features, side by side as [N, their total width]."""
        raise NotImplementedError

    def read_list(
        self, name: str, feature: C, lists: Mapping[str, tf.RaggedTensor]
    ) -> FeatureValues:
        """Reads a feature with any number of values, which are `lists[name]`."""
        raise NotImplementedError

    def read_alone(
        self, name: str, feature: C, values: tf.Tensor, state: State, fold: tf.Tensor | None
    ) -> FeatureValues:
        """Reads a feature that is fitted, or whose one value gives a list. `values` is [N].

        `fold` is that of each training row, and None for any other rows.
        """
        raise NotImplementedError

    def fit(self, feature: C, values: tf.Tensor, rows: TrainingRows, state: State) -> State:
        """`state` with some more rows learned. A fresh run begins with an empty one.

        The result is stored, and is a constant of the export, so it must hold no row's text.
        """
        return state

    def carry(self, state: State, decay: float) -> State:
        """The state that a warm start begins with. `decay` is the share of old counts to keep."""
        return state

    def from_tensor(self, values: tf.Tensor) -> tf.Tensor:
        """Values of `tensor_dtype`, as `read` takes them."""
        return values

    def raw_from_tensor(self, values: Any, feature: C) -> Any:
        """What `from_tensor` gave, as it would have been parsed from Examples."""
        raise NotImplementedError


FEATURE_TYPES = Registry[FeatureType]("feature type")


def spans_at(splits: tf.Tensor, rows: tf.Tensor) -> tf.RaggedTensor:
    """The places of some rows' items. A ragged `tf.gather` would check the splits of all rows."""
    return tf.ragged.range(tf.gather(splits, rows), tf.gather(splits, rows + 1))


def kept_splits(lists: tf.RaggedTensor, kept: tf.Tensor) -> tf.Tensor:
    """The row splits of the flat items that the mask `kept` marks."""
    return tf.gather(tf.cumsum(tf.pad(tf.cast(kept, tf.int64), [[1, 0]])), lists.row_splits)


def keep_items(lists: tf.RaggedTensor, kept: tf.Tensor) -> tf.RaggedTensor:
    """The lists, with only the flat items that the mask `kept` marks."""
    items = tf.gather(lists.values, tf.where(kept)[:, 0])
    return tf.RaggedTensor.from_row_splits(items, kept_splits(lists, kept), validate=False)


def most_recent(present: tf.Tensor, lists: tf.RaggedTensor, count: int | None) -> tf.Tensor:
    """Narrows a mask of the items of `lists` to the last `count` of each list."""
    if count is None:
        return present
    so_far = tf.cumsum(tf.pad(tf.cast(present, tf.int32), [[1, 0]]))
    at_end = tf.gather(tf.gather(so_far, lists.row_splits[1:]), item_rows(lists))
    return present & (at_end - so_far[1:] < count)
