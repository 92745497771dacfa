"""The numbers that the model derives from a date."""

from collections.abc import Sequence

import tensorflow as tf

from widedeep.config import DateConfig
from widedeep.core import MISSING_INT64
from widedeep.core.dates import integer_seconds, is_integer_format
from widedeep.model.features.base import FEATURE_TYPES, FeatureType, FeatureValues

DATE_PARTS = ("time", "hour", "weekday", "day", "month")
_DAY = 86_400
_FARTHEST = 2**50  # keeps the calendar arithmetic from overflowing


@FEATURE_TYPES.register("date")
class Date(FeatureType[DateConfig]):
    order = 1
    tensor_dtype = tf.float64  # seconds as a float32 would be minutes off

    def parts(self, feature: DateConfig) -> Sequence[str]:
        return DATE_PARTS

    def tracks_drift(self, part: str) -> bool:
        return part != "time"  # which always moves on

    def stack(self, feature: DateConfig) -> str:
        return self._integer_format(feature)

    def read(self, values: tf.Tensor, features: Sequence[DateConfig]) -> FeatureValues:
        if self.rules.interpret_numbers:
            values = integer_seconds(values, self._integer_format(features[0]), tf.where)
        return FeatureValues(date_parts(values))

    def from_tensor(self, values: tf.Tensor) -> tf.Tensor:
        seconds = tf.cast(tf.clip_by_value(tf.floor(values), -(2.0**62), 2.0**62), tf.int64)
        return tf.where(tf.math.is_nan(values), tf.constant(MISSING_INT64, tf.int64), seconds)

    def _integer_format(self, feature: DateConfig) -> str:
        """The feature's format, if that changes what an integer means."""
        applies = self.rules.interpret_numbers and is_integer_format(feature.date_format)
        return str(feature.date_format) if applies else ""


def date_parts(seconds: tf.Tensor) -> tf.Tensor:
    """int64 UTC seconds [N, D] -> float32 [N, D * 5], each date's DATE_PARTS, NaN if missing.

    `time` is in days since 1970, Monday is weekday 0, and `day` and `month` count from 1.
    """
    bounded = tf.clip_by_value(seconds, -_FARTHEST, _FARTHEST)
    days = bounded // _DAY
    # Years that start on 1 March end with their leap day, and repeat every 146,097 days.
    day_of_era = (days + 719_468) % 146_097
    year = (day_of_era - day_of_era // 1460 + day_of_era // 36_524 - day_of_era // 146_096) // 365
    day_of_year = day_of_era - (365 * year + year // 4 - year // 100)
    months_since_march = (5 * day_of_year + 2) // 153
    whole_parts = [
        bounded % _DAY // 3600,
        (days + 3) % 7,
        day_of_year - (153 * months_since_march + 2) // 5 + 1,
        (months_since_march + 2) % 12 + 1,
    ]
    time = tf.cast(bounded, tf.float64) / _DAY
    parts = tf.stack([tf.cast(part, tf.float32) for part in (time, *whole_parts)], 2)
    parts = tf.where(tf.equal(seconds, MISSING_INT64)[:, :, None], float("nan"), parts)
    return tf.reshape(parts, [-1, seconds.shape[1] * len(DATE_PARTS)])
