"""The first half of the feature transform: raw values to numbers and 64-bit keys.

It needs no statistics, so the statistics are gathered from its output.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from widedeep.config import Config, schema_of
from widedeep.core import Field
from widedeep.core.schema import MISSING_INT64
from widedeep.model.features.dates import DATE_PARTS, date_parts
from widedeep.model.features.parsing import Parsed, parse
from widedeep.model.layers import concat

LIST_PARTS = ("mean", "max", "count")
# Numbers are clipped to this, so that their differences stay finite in float32.
LARGEST_NUMBER = 1e37
LARGEST_ITEM_WEIGHT = 1e12


class NumberColumn(NamedTuple):
    """A number that the model sees: a numeric feature, or one `part` derived from a feature."""

    feature: str
    part: str = ""


@dataclass(frozen=True)
class ListItems:
    """A categorical list's present items, flat. `keys` is ragged; the others are its values'."""

    keys: tf.RaggedTensor
    text: tf.Tensor
    weights: tf.Tensor


@dataclass(frozen=True)
class FeatureValues:
    """A batch. What the model has no feature for is None."""

    numbers: tf.Tensor | None  # float32 [N, numbers], NaN for missing
    keys: tf.Tensor | None  # int64 [N, categories]: a fingerprint, or an identity id itself
    text: tf.Tensor | None  # string [N, categories]
    lists: dict[str, ListItems]
    label: tf.Tensor | None = None
    weight: tf.Tensor | None = None


def fingerprint(text: tf.Tensor) -> tf.Tensor:
    """The key of a category. An integer has the key of its decimal text."""
    return tf.strings.to_hash_bucket_fast(text, 2**63 - 1)


class FeatureReader:
    """Reads the features of a settled config from Examples or from plain tensors."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self.schema = schema_of(config)
        groups = ("floats", "integers", "dates", "texts", "ids", "identities")
        self._groups: dict[str, list[Field]] = {group: [] for group in groups}
        self._lists: list[Field] = []
        for field in self.schema.features:
            if field.list and not field.length:
                self._lists.append(field)
            else:
                self._groups[self._group_of(field)].append(field)

        self._numeric_lists = self._lists_of("numeric")
        self.lists = self._lists_of("categorical")
        self.categories = [field.name for field in self._fields("texts", "ids", "identities")]
        self.numbers = [
            *(
                NumberColumn(field.name, str(index) if field.length else "")
                for field in self._fields("floats", "integers")
                for index in range(field.length or 1)
            ),
            *(
                NumberColumn(field.name, part)
                for field in self._fields("dates")
                for part in DATE_PARTS
            ),
            *(NumberColumn(name, part) for name in self._numeric_lists for part in LIST_PARTS),
        ]
        self._marker_keys = np.unique(fingerprint(self._markers()).numpy())

    def missing_keys(self, name: str) -> np.ndarray:
        """The keys that mean a missing value of a categorical feature."""
        if self.config.features[name].identity_buckets:
            return np.array([MISSING_INT64])
        return self._marker_keys

    def from_examples(
        self, examples: tf.Tensor, *, labelled: bool = False, plain: bool = False
    ) -> FeatureValues:
        groups = dict(self._groups)
        if labelled:
            groups["label"] = [self.schema.label]
            groups["weight"] = [self.schema.weight] if self.schema.weight else []
        return self._values(parse(examples, groups, self._lists, plain=plain))

    def tensor_specs(self) -> dict[str, tf.TensorSpec]:
        """What `from_tensors` takes. Dates are doubles, as a float would be minutes off."""
        specs = {}
        for field in self.schema.features:
            feature = self.config.features.get(field.name)
            dtype = {"categorical": tf.string, "date": tf.float64, "numeric": tf.float32}[
                feature.type if feature else "numeric"
            ]
            specs[field.name] = tf.TensorSpec([None, field.length] if field.list else [None], dtype)
        return specs

    def from_tensors(self, tensors: Mapping[str, tf.Tensor]) -> FeatureValues:
        groups = {
            group: tf.concat(
                [tf.reshape(tensors[field.name], [-1, field.length or 1]) for field in fields], 1
            )
            for group, fields in self._groups.items()
            if fields
        }
        if "dates" in groups:
            seconds = tf.floor(groups["dates"])
            whole = tf.cast(tf.clip_by_value(seconds, -(2.0**62), 2.0**62), tf.int64)
            groups["dates"] = tf.where(tf.math.is_nan(seconds), _int64(MISSING_INT64), whole)
        lists = {
            field.name: tf.RaggedTensor.from_tensor(tensors[field.name]) for field in self._lists
        }
        return self._values(Parsed(groups, lists))

    def _values(self, parsed: Parsed) -> FeatureValues:
        groups = {name: parsed.real_rows(matrix) for name, matrix in parsed.groups.items()}
        numbers = [_as_float(groups[group]) for group in ("floats", "integers") if group in groups]
        if "dates" in groups:
            numbers.append(date_parts(groups["dates"]))
        numbers += [_summarise(parsed.lists[name]) for name in self._numeric_lists]

        keys, text = [], []
        for group in ("texts", "ids", "identities"):
            if group in groups:
                raw = parsed.groups[group]
                as_text = self._as_text(raw)
                key = self._as_id(raw) if group == "identities" else fingerprint(as_text)
                text.append(parsed.real_rows(as_text))
                keys.append(parsed.real_rows(key))
        return FeatureValues(
            numbers=_join(numbers),
            keys=_join(keys),
            text=_join(text),
            lists={name: self._items(name, parsed.lists) for name in self.lists},
            label=groups["label"][:, 0] if "label" in groups else None,
            weight=_as_float(groups["weight"][:, 0]) if "weight" in groups else None,
        )

    def _items(self, name: str, lists: Mapping[str, tf.RaggedTensor]) -> ListItems:
        feature, raw = self.config.features[name], lists[name]
        text = self._as_text(raw.values)
        keys = self._as_id(raw.values) if feature.identity_buckets else fingerprint(text)
        present = tf.reduce_all(tf.not_equal(keys[:, None], self.missing_keys(name)), 1)
        if feature.weights:
            weights = _item_weights(raw, lists[feature.weights], name, feature.weights)
        else:
            weights = tf.ones_like(keys, tf.float32)
        kept = tf.where(present)[:, 0]
        splits = tf.gather(tf.cumsum(tf.pad(tf.cast(present, tf.int64), [[1, 0]])), raw.row_splits)
        return ListItems(
            tf.RaggedTensor.from_row_splits(tf.gather(keys, kept), splits, validate=False),
            tf.gather(text, kept),
            tf.gather(weights, kept),
        )

    def _as_text(self, values: tf.Tensor) -> tf.Tensor:
        if values.dtype != tf.string:
            return tf.strings.as_string(values)
        return tf.strings.strip(values) if self.schema.trim else values

    def _as_id(self, values: tf.Tensor) -> tf.Tensor:
        if values.dtype != tf.string:
            return values
        text = self._as_text(values)
        digits = tf.where(tf.strings.regex_full_match(text, r"\d{1,18}"), text, "-1")
        missing = tf.reduce_any(tf.equal(text[..., None], self._markers()), -1)
        return tf.where(missing, _int64(MISSING_INT64), tf.strings.to_number(digits, tf.int64))

    def _markers(self) -> list[str]:
        return ["", str(MISSING_INT64), *self.schema.missing]

    def _group_of(self, field: Field) -> str:
        feature = self.config.features[field.name]
        if feature.type == "date":
            return "dates"
        if feature.type == "numeric":
            return "floats" if field.kind == "float" else "integers"
        if feature.identity_buckets:
            return "identities"
        return "texts" if field.kind == "bytes" else "ids"

    def _fields(self, *groups: str) -> list[Field]:
        return [field for group in groups for field in self._groups[group]]

    def _lists_of(self, feature_type: str) -> list[str]:
        return [
            name
            for name, feature in self.config.features.items()
            if feature.type == feature_type and feature.list and not feature.length
        ]


def _int64(value: int) -> tf.Tensor:
    return tf.constant(value, tf.int64)


def _join(matrices: list[tf.Tensor]) -> tf.Tensor | None:
    return concat(matrices, 1) if matrices else None


def _as_float(values: tf.Tensor) -> tf.Tensor:
    if values.dtype == tf.int64:
        return tf.where(tf.equal(values, MISSING_INT64), float("nan"), tf.cast(values, tf.float32))
    return tf.clip_by_value(values, -LARGEST_NUMBER, LARGEST_NUMBER)  # NaN stays NaN


def _summarise(lists: tf.RaggedTensor) -> tf.Tensor:
    """The LIST_PARTS of each row's present items, all NaN if it has none."""
    values = _as_float(lists.values)
    kept = tf.where(~tf.math.is_nan(values))[:, 0]
    values, rows = tf.gather(values, kept), tf.gather(lists.value_rowids(), kept)
    size = lists.nrows()
    count = tf.math.unsorted_segment_sum(tf.ones_like(values), rows, size)
    mean = tf.math.unsorted_segment_sum(values / tf.gather(count, rows), rows, size)
    parts = tf.stack([mean, tf.math.unsorted_segment_max(values, rows, size), count], 1)
    return tf.where(count[:, None] > 0, parts, float("nan"))


def _item_weights(
    items: tf.RaggedTensor, weights: tf.RaggedTensor, name: str, weights_name: str
) -> tf.Tensor:
    """Each item's weight, which is 1 where it is missing."""
    given = weights.row_lengths()
    aligned = tf.raw_ops.Assert(
        condition=tf.reduce_all(tf.equal(given, items.row_lengths()) | tf.equal(given, 0)),
        data=[f"{weights_name!r} must hold one weight for each item of {name!r}."],
    )
    with tf.control_dependencies([aligned]):
        weighted = tf.where(tf.gather(given > 0, items.value_rowids()))
        values = tf.where(tf.math.is_nan(weights.values), 1.0, weights.values)
        values = tf.clip_by_value(values, -LARGEST_ITEM_WEIGHT, LARGEST_ITEM_WEIGHT)
        return tf.tensor_scatter_nd_update(tf.ones_like(items.values, tf.float32), weighted, values)
