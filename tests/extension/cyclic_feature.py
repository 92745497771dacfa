"""The feature type `cyclic`: a number, such as an hour, that repeats after `period`."""

import math

import tensorflow as tf
from pydantic import PositiveFloat

from widedeep.config import FEATURE_CONFIGS, FeatureConfig
from widedeep.model.features import FEATURE_TYPES, FeatureType, FeatureValues
from widedeep.model.features.numeric import as_float


@FEATURE_CONFIGS.register("cyclic")
class CyclicConfig(FeatureConfig):
    column_type = "numeric"
    possible_kinds = ("int64", "float")
    period: PositiveFloat


@FEATURE_TYPES.register("cyclic")
class Cyclic(FeatureType):
    def parts(self, feature):
        return ("sine", "cosine")

    def read(self, values, features):
        periods = tf.constant([feature.period for feature in features])
        angles = as_float(values) % periods * (2 * math.pi / periods)
        parts = tf.stack([tf.sin(angles), tf.cos(angles)], 2)
        return FeatureValues(numbers=tf.reshape(parts, [-1, 2 * len(features)]))
