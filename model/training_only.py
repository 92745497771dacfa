"""Features that only training reads, such as the position at which a row was shown.

Each adds a learned term for its value to the logits, and reaches no other layer. The terms are
centred, so a network that is not given the feature gives about the mean score over its values.
"""

import numpy as np
import tensorflow as tf

from widedeep.config import Config
from widedeep.core import MISSING_INT64
from widedeep.model.features.parsing import Parsed
from widedeep.model.features.reader import FeatureReader, is_among
from widedeep.model.layers import BuiltinLayer, stable_name
from widedeep.model.statistics import KnownValues

# The weights have this many rows, whatever the data, so a warm start can add values.
MAX_VALUES = 256
_MIN_COUNT = 20
# Of a float32's 23 bits of fraction, 4 stay. Whole numbers up to 32 then differ.
_DROPPED_BITS = 19
# The terms must learn faster than the network, which would otherwise take on their bias.
_GAIN = 10.0
_LEAST_CURVATURE = 1e-4


class TrainingOnlyReader:
    """Reads one such feature as a key a row. Large numbers that are close share a key."""

    def __init__(self, config: Config, name: str) -> None:
        feature = config.features[name].model_copy(update={"training_only": False})
        self._reader = FeatureReader(config.model_copy(update={"features": {name: feature}}))
        self.name, self.part = name, stable_name("training_only", name)

    def keys(self, parsed: Parsed) -> tf.Tensor:
        """[N], with MISSING_INT64 for an absent value."""
        values, missing = self._reader.read(parsed), tf.constant(MISSING_INT64, tf.int64)
        if values.keys is not None:
            is_absent = is_among(values.keys, [self._reader.missing_keys(self.name)])
            return tf.where(is_absent, missing, values.keys)[:, 0]
        keys = tf.bitwise.right_shift(tf.bitcast(values.numbers, tf.int32), _DROPPED_BITS)
        return tf.where(tf.math.is_nan(values.numbers), missing, tf.cast(keys, tf.int64))[:, 0]

    def count(
        self, parsed: Parsed, weights: np.ndarray, inherited: KnownValues | None = None
    ) -> KnownValues:
        """The commonest values of some rows. Those that are `inherited` keep their places."""
        found, places, counts = np.unique(
            self.keys(parsed).numpy(), return_inverse=True, return_counts=True
        )
        old, order = inherited.keys if inherited else found[:0], np.argsort(-counts, kind="stable")
        new = found[order][(counts[order] >= _MIN_COUNT) & ~np.isin(found[order], old)]
        keys = np.append(old, new)[:MAX_VALUES]
        totals = (keys[:, None] == found) @ np.bincount(places, weights)
        return KnownValues(keys, totals / (totals.sum() or 1))

    def places(self, parsed: Parsed, known: KnownValues) -> tf.Tensor:
        """Each row's place among the `known` values, or MAX_VALUES for any other: [N]."""
        order = np.argsort(known.keys)
        # The last entry is where a key above all known ones lands.
        rising = np.append(known.keys[order], np.iinfo(np.int64).max)
        at = tf.searchsorted(rising, keys := self.keys(parsed))
        places = tf.gather(np.append(order, MAX_VALUES).astype(np.int32), at)
        return tf.where(tf.equal(tf.gather(rising, at), keys), places, MAX_VALUES)


class TrainingOnlyTerm(BuiltinLayer):
    """What one such feature adds to each member's logits. A value that is not known adds 0."""

    def __init__(self, part: str, known: KnownValues, members: int, curvature: np.ndarray) -> None:
        super().__init__(part)
        self._shares = np.pad(known.shares, (0, MAX_VALUES - len(known.shares))).astype(np.float32)
        own = np.where(np.abs(curvature) < _LEAST_CURVATURE, _LEAST_CURVATURE, curvature)
        self._curvature = np.tile(own, members).astype(np.float32)
        shape = MAX_VALUES, len(self._curvature)
        self.terms = self.add_weight(shape, "zeros", name=f"{part}.terms")

    def call(self, places: tf.Tensor) -> tf.Tensor:
        """[N, members * logits], as a sum of wide weights is."""
        terms = _GAIN * self.terms.value
        terms -= self._mean(terms)
        # A score bends like exp(curvature * logit), so the mean logit misses the mean score.
        terms -= tf.math.log1p(self._mean(tf.math.expm1(self._curvature * terms))) / self._curvature
        return tf.gather(tf.pad(terms, [[0, 1], [0, 0]]), places)

    def _mean(self, terms: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(terms * self._shares[:, None], 0)
