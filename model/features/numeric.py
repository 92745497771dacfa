"""Numbers: alone, as a vector, or as a list that is summarized."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from widedeep.config import FeatureConfig, NumericConfig
from widedeep.core import MISSING_INT64
from widedeep.model.features.base import (
    FEATURE_TYPES,
    FeatureType,
    FeatureValues,
    keep_items,
    most_recent,
)
from widedeep.model.features.parsing import ABSENT_FLOAT, is_present
from widedeep.model.layers import item_rows

# Numbers are clipped to this, so that their differences stay finite in float32.
LARGEST_NUMBER = 1e37
_VECTOR_PARTS_TRACKED = 8


@FEATURE_TYPES.register("numeric")
class Numeric(FeatureType[NumericConfig]):
    order = 0

    def parts(self, feature: NumericConfig) -> Sequence[str]:
        if feature.length:
            return [str(index) for index in range(feature.length)]
        return ("mean", "max", "count") if feature.list else ("",)

    def tracks_drift(self, part: str) -> bool:
        # A long vector would crowd the other features out of the report.
        return not part.isdigit() or int(part) < _VECTOR_PARTS_TRACKED

    def stack(self, feature: NumericConfig) -> int:
        return bool(feature.offset)

    def from_tensor(self, values: tf.Tensor) -> tf.Tensor:
        """A float64 loses the digits that it would in an Example, so that both score alike."""
        if values.dtype != tf.float64:
            return values
        values = tf.clip_by_value(values, -LARGEST_NUMBER, LARGEST_NUMBER)
        whole = tf.sign(values) * tf.floor(tf.abs(values))
        return whole + tf.cast(tf.cast(values - whole, tf.float32), tf.float64)

    def raw_from_tensor(self, values: Any, feature: NumericConfig) -> Any:
        if isinstance(values, tf.RaggedTensor):
            return keep_items(values, is_present(values.values))
        if feature.kind == "int64":
            return tf.cast(values, tf.float64)
        values = tf.cast(values, tf.float32)
        return tf.where(is_present(values), values, ABSENT_FLOAT)

    def read(self, values: tf.Tensor, features: Sequence[NumericConfig]) -> FeatureValues:
        if features[0].offset:
            values -= np.array([each.offset for each in features for _ in self.parts(each)], float)
        return FeatureValues(as_float(values))

    def read_list(
        self, name: str, feature: NumericConfig, lists: Mapping[str, tf.RaggedTensor]
    ) -> FeatureValues:
        values, rows = lists[name].values, item_rows(lists[name])
        values = as_float(values - float(feature.offset) if feature.offset else values)
        kept = most_recent(~tf.math.is_nan(values), lists[name], feature.max_length)
        present = tf.where(kept)[:, 0]
        values, rows = tf.gather(values, present), tf.gather(rows, present)
        size = lists[name].nrows()
        count = tf.math.unsorted_segment_sum(tf.ones_like(values), rows, size)
        mean = tf.math.unsorted_segment_sum(values / tf.gather(count, rows), rows, size)
        parts = tf.stack([mean, tf.math.unsorted_segment_max(values, rows, size), count], 1)
        return FeatureValues(tf.where(count[:, None] > 0, parts, float("nan")))


def as_float(values: tf.Tensor) -> tf.Tensor:
    """Wire numbers as float32, with NaN for missing."""
    if values.dtype == tf.int64:
        return tf.where(tf.equal(values, MISSING_INT64), float("nan"), tf.cast(values, tf.float32))
    values = tf.cast(values, tf.float32)
    return tf.clip_by_value(values, -LARGEST_NUMBER, LARGEST_NUMBER)  # NaN stays NaN


def offset_of(feature: FeatureConfig, part: str = "") -> int:
    """What has been subtracted from one of the numbers that a feature gives."""
    return feature.offset or 0 if isinstance(feature, NumericConfig) and part != "count" else 0
