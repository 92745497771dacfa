"""The feature type `label_rate`: a category as its share of positive labels, out of fold."""

import numpy as np
import tensorflow as tf

from widedeep.config import FEATURE_CONFIGS, FeatureConfig
from widedeep.model.features import FEATURE_TYPES, FeatureType, FeatureValues, fingerprint


@FEATURE_CONFIGS.register("label_rate")
class LabelRateConfig(FeatureConfig):
    column_type = "categorical"
    possible_kinds = ("bytes",)
    buckets: int = 1 << 14


@FEATURE_TYPES.register("label_rate")
class LabelRate(FeatureType):
    fits_on = "all rows"
    tensor_dtype = tf.string

    def parts(self, feature):
        return ("rate",)

    def fit(self, feature, values, rows, state):
        # For each bucket and fold, the weight of the positives and of all rows.
        sums = state.get("sums", np.zeros((feature.buckets, rows.folds + 1, 2))).copy()
        labels = next(iter(rows.labels.values()))
        weighted = np.stack([labels == 1, ~np.isnan(labels)], 1) * rows.weights[:, None]
        np.add.at(sums, (fingerprint(values) % feature.buckets, rows.fold), weighted)
        return {"sums": sums}

    def carry(self, state, decay):
        # The parent's rows move to the last place, which is no new row's fold.
        sums = np.zeros_like(state["sums"])
        sums[:, -1] = decay * state["sums"].sum(1)
        return {"sums": sums}

    def read_alone(self, name, feature, values, state, fold):
        sums, buckets = np.float32(state["sums"]), fingerprint(values) % feature.buckets
        known = tf.gather(sums.sum(1), buckets)
        if fold is not None:
            known -= tf.gather_nd(sums, tf.stack([buckets, tf.cast(fold, tf.int64)], 1))
        prior = sums[..., 0].sum() / sums[..., 1].sum()
        return FeatureValues(numbers=(known[:, :1] + 3 * prior) / (known[:, 1:] + 3))
