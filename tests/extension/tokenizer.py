"""The feature type `words`: a text as its lower-cased words, without those in most rows."""

import numpy as np
import tensorflow as tf

from widedeep.config import FEATURE_CONFIGS, KeysConfig
from widedeep.model.features import FEATURE_TYPES, FeatureType, FeatureValues, ListItems


@FEATURE_CONFIGS.register("words")
class WordsConfig(KeysConfig):
    column_type = "categorical"
    possible_kinds = ("bytes",)

    @property
    def gives_list(self):
        return True


def words_of(texts):
    return tf.strings.split(tf.strings.regex_replace(tf.strings.lower(texts), r"\W+", " "))


@FEATURE_TYPES.register("words")
class Words(FeatureType):
    fits_on = "sample"
    tensor_dtype = tf.string

    def fit(self, feature, values, rows, state):
        keys, counts = np.unique(ListItems.of(words_of(values)).keys.values, return_counts=True)
        return state or {"stop_words": keys[counts > len(values) / 2]}  # a warm start keeps its own

    def read_alone(self, name, feature, values, state, fold):
        words = words_of(values)
        keys = ListItems.of(words).keys
        kept = tf.reduce_all(tf.not_equal(keys.values[:, None], state["stop_words"]), 1)
        words = tf.ragged.boolean_mask(words, keys.with_values(kept))
        return FeatureValues(lists={name: ListItems.of(words)})
