"""Categories, alone or in a list, as 64-bit keys."""

from collections.abc import Mapping, Sequence

import numpy as np
import tensorflow as tf

from widedeep.config import CategoricalConfig
from widedeep.core import MISSING_INT64, CellRules
from widedeep.core.cells import missing_numbers
from widedeep.model.features.base import (
    FEATURE_TYPES,
    FeatureType,
    FeatureValues,
    ListItems,
    fingerprint,
    keep_items,
    kept_splits,
    most_recent,
)
from widedeep.model.features.list_text import split_joined, split_weights
from widedeep.model.features.parsing import is_present
from widedeep.model.layers import item_rows

_LARGEST_ITEM_WEIGHT = 1e12
_INT64 = r"-?\d{1,19}"
_PARSED_FORMS = (
    (r"^(?:\+|(-))?0*(\d+)(?:\.0*)?$", r"\1\2"),
    ("^(?i:true)$", "true"),
    ("^(?i:false)$", "false"),
)


def normalized(text: tf.Tensor) -> tf.Tensor:
    """Text as it comes back from a reader that parses it: 00501 and 501.0 as 501, TRUE as true."""
    for pattern, parsed in _PARSED_FORMS:
        text = tf.strings.regex_replace(text, pattern, parsed)
    return text


@FEATURE_TYPES.register("categorical")
class Categorical(FeatureType[CategoricalConfig]):
    tensor_dtype = tf.string
    keys_each_value = True

    def __init__(self, rules: CellRules) -> None:
        super().__init__(rules)
        self._markers = ["", str(MISSING_INT64), *rules.missing, *missing_numbers(rules, "bytes")]
        self._marker_keys = fingerprint(self._markers).numpy()
        self._normalized_marker_keys = fingerprint(normalized(self._markers)).numpy()

    def missing_keys(self, feature: CategoricalConfig) -> np.ndarray:
        if feature.identity_buckets:
            return np.array([MISSING_INT64])
        keys = self._normalized_marker_keys if feature.normalize else self._marker_keys
        values = {*feature.not_missing, *map(str.encode, feature.not_missing)}
        return np.unique(keys[[marker not in values for marker in self._markers]])

    def stack(self, feature: CategoricalConfig) -> int:
        return 1 if feature.identity_buckets else 2 if feature.normalize else 0

    def read(self, values: tf.Tensor, features: Sequence[CategoricalConfig]) -> FeatureValues:
        keys, text = self._keys_and_text(values, features[0])
        return FeatureValues(keys=keys, text=text)

    def read_list(
        self, name: str, feature: CategoricalConfig, lists: Mapping[str, tf.RaggedTensor]
    ) -> FeatureValues:
        raw = lists[name]
        # Feature columns read the items as they are, so no text may fail their request.
        if raw.dtype == tf.string and feature.unwrap_items and feature.side != "feature_columns":
            raw = split_joined(raw, feature.separator, name)
        values, weights = raw.values, None
        if feature.weight_separator:
            values, weights = split_weights(values, feature.weight_separator, self.rules)
            weights = _usable(weights)
        elif feature.weights:
            weights = _item_weights(raw, lists[feature.weights], name, feature.weights)
        keys, text = self._keys_and_text(values, feature)
        present = tf.reduce_all(tf.not_equal(keys[:, None], self.missing_keys(feature)), 1)
        present = most_recent(present, raw, feature.kept_items)
        weights = tf.ones_like(keys, tf.float32) if weights is None else weights
        kept, splits = tf.where(present)[:, 0], kept_splits(raw, present)
        keys = tf.RaggedTensor.from_row_splits(tf.gather(keys, kept), splits, validate=False)
        items = ListItems(keys, tf.gather(text, kept), tf.gather(weights, kept))
        return FeatureValues(lists={name: items})

    def raw_from_tensor(
        self, values: tf.RaggedTensor, feature: CategoricalConfig
    ) -> tf.RaggedTensor:
        if feature.kind == "bytes":
            return keep_items(values, is_present(values.values))
        text = normalized(values.values)
        digits = keep_items(values.with_values(text), tf.strings.regex_full_match(text, _INT64))
        return digits.with_values(tf.strings.to_number(digits.values, tf.int64))

    def _keys_and_text(
        self, values: tf.Tensor, feature: CategoricalConfig
    ) -> tuple[tf.Tensor, ...]:
        if values.dtype != tf.string:
            text = tf.strings.as_string(values)
            return values if feature.identity_buckets else fingerprint(text), text
        trims = self.rules.trim and not (feature.list and feature.side == "feature_columns")
        text = tf.strings.strip(values) if trims else values
        # The `features` signature takes integers as text too.
        parsed = normalized(text) if feature.normalize or feature.kind == "int64" else text
        if not feature.identity_buckets:
            return fingerprint(parsed), text
        digits = tf.where(tf.strings.regex_full_match(parsed, r"\d{1,18}"), parsed, "-1")
        missing = tf.reduce_any(tf.equal(text[..., None], self._markers), -1)
        ids = tf.strings.to_number(digits, tf.int64)
        return tf.where(missing, tf.constant(MISSING_INT64, tf.int64), ids), text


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
        weighted = tf.where(tf.gather(given > 0, item_rows(items)))
        ones = tf.ones_like(items.values, tf.float32)
        return tf.tensor_scatter_nd_update(ones, weighted, _usable(weights.values))


def _usable(weights: tf.Tensor) -> tf.Tensor:
    weights = tf.where(tf.math.is_nan(weights), 1.0, weights)
    return tf.clip_by_value(weights, -_LARGEST_ITEM_WEIGHT, _LARGEST_ITEM_WEIGHT)
