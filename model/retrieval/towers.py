"""The user's tower and the item's. An item's score is the dot product of their vectors.

Both read the embeddings and curves that the ranker reads. A history's items pass through the item's
tower too, so an item without events still informs it, by its features.
"""

from collections.abc import Collection, Mapping
from itertools import groupby
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from widedeep.config.events import HISTORY
from widedeep.model.layers import BuiltinLayer, seeded_uniform, stable_name
from widedeep.model.retrieval.histories import Histories
from widedeep.model.spec import NetworkSpec

# Each sum of a history starts out weighing an item by its age to the power of minus this.
_RECENCY = (0.0, 1.0, 2.5)
_HIDDEN_UNITS = 128
# The size of an embedding's values, to which a feature's numbers are scaled together.
_NUMBERS_SCALE = 1.0
# The bonus of a seen item must move by several nats, in the steps that suit the other weights.
_BONUS_SCALE = 10.0


class Span(NamedTuple):
    """The columns that one feature has in a part of the deep side's input."""

    part: str
    start: int
    stop: int
    kind: str
    feature: str


def spans_of(spec: NetworkSpec, features: Collection[str]) -> list[Span]:
    """Without crosses and attention, which need both a user and an item."""
    spans = []
    for part, inputs in spec.layout.deep_inputs().items():
        start = 0
        for (kind, feature), alike in groupby(inputs, lambda each: each[0][:2]):
            stop = start + sum(width for _, width in alike)
            if kind in ("category", "curve", "scaled") and feature in features:
                spans.append(Span(part, start, stop, kind, feature))
            start = stop
    return spans


class Tower(BuiltinLayer):
    """It has a kernel for each of its features, so a warm start may add or drop some."""

    def __init__(self, name: str, spec: NetworkSpec, features: Collection[str]) -> None:
        super().__init__(name)
        assert spec.config.events
        self.dim = spec.config.features[spec.config.events.item].embedding_dim or 0
        self._seed, self.spans = spec.config.train.seed, spans_of(spec, features)
        self._kernels = [
            self._matrix(
                stable_name(each.kind, each.feature), each.stop - each.start, self.dim, 0.1
            )
            for each in self.spans
        ]

    @property
    def parts(self) -> set[str]:
        """Those of `Layout.deep_inputs` that it reads."""
        return {span.part for span in self.spans}

    def _matrix(self, name: str, inputs: int, units: int, gain: float) -> tf.Variable:
        weight = self.add_weight((inputs, units), "zeros", name=f"{self.name}.{name}")
        limit = gain * (6 / inputs) ** 0.5
        weight.assign(seeded_uniform(weight.shape, limit, self._seed, weight.name))
        return weight

    def _features(self, parts: Mapping[str, tf.Tensor]) -> list[tf.Tensor]:
        """Each feature's term, [N, dim]."""
        terms = []
        for (part, start, stop, kind, _), kernel in zip(self.spans, self._kernels, strict=True):
            scale = _NUMBERS_SCALE / (stop - start) ** 0.5 if kind == "scaled" else 1.0
            terms.append(tf.matmul(_columns(parts[part], start, stop), kernel * scale))
        return terms


class ItemTower(Tower):
    """An item's vector is its id's embedding, plus a linear term for each of its features."""

    def __init__(self, spec: NetworkSpec) -> None:
        assert spec.schema.recommender
        super().__init__("item_tower", spec, spec.schema.recommender.item_features)
        [self._id] = spans_of(spec, [spec.schema.recommender.item])

    @property
    def parts(self) -> set[str]:
        return super().parts | {self._id.part}

    def call(self, parts: Mapping[str, tf.Tensor], uses_id: tf.Tensor) -> tf.Tensor:
        """[N, dim]. `uses_id` is False for an item whose embedding has learned nothing."""
        own = _columns(parts[self._id.part], self._id.start, self._id.stop)
        return tf.add_n([own * tf.cast(uses_id, tf.float32)[:, None], *self._features(parts)])


class UserTower(Tower):
    """Some sums of the history by recency, and the context's features, through a hidden layer."""

    def __init__(self, spec: NetworkSpec) -> None:
        assert spec.config.events
        super().__init__("user_tower", spec, set(spec.schema.context) - {HISTORY})
        self._of_user = frozenset(spec.config.events.user_features)
        self._dropout = spec.config.model.dropout or 0.0
        # Items of the ages 0, 1, 2 to 3, 4 to 7 and so on are added up first, and weighed together.
        self._ranges = np.array([age.bit_length() for age in range(spec.config.history_length)])
        logs = np.bincount(self._ranges, np.log1p(range(len(self._ranges)))) / np.bincount(
            self._ranges
        )
        self.recency = self.add_weight((len(_RECENCY), len(logs)), name=f"{self.name}.recency")
        self.recency.assign(-np.outer(_RECENCY, logs[::-1]))
        width = len(_RECENCY) * self.dim
        self.hidden = self._matrix("hidden", width, _HIDDEN_UNITS, 1.0)
        self.hidden_bias = self.add_weight((_HIDDEN_UNITS,), "zeros", name=f"{self.name}.shift")
        self.context = self._matrix("context", self.dim, _HIDDEN_UNITS, 1.0)
        self.last = self._matrix("last", _HIDDEN_UNITS, self.dim, 0.3)
        self.skip = self._matrix("skip", width, self.dim, 0.3)
        self.bias = self.add_weight((self.dim,), "zeros", name=f"{self.name}.bias")

    def call(
        self,
        parts: Mapping[str, tf.Tensor],
        histories: Histories,
        items: tf.Tensor,
        seed: tf.Tensor | None = None,
    ) -> tf.Tensor:
        """[N, dim]. `items` are the items' vectors. A `seed` turns dropout on."""

        def dropped(values: tf.Tensor, number: int) -> tf.Tensor:
            if seed is None or not self._dropout:
                return values
            return tf.nn.experimental.stateless_dropout(values, self._dropout, seed + number)

        history = dropped(self._by_recency(histories, items), 1)
        hidden = tf.nn.bias_add(tf.matmul(history, self.hidden), self.hidden_bias)
        vectors = tf.nn.bias_add(tf.matmul(history, self.skip), self.bias)
        if self.spans:
            context = dropped(self._context(parts, histories), 2)
            hidden, vectors = hidden + tf.matmul(context, self.context), vectors + context
        return vectors + tf.matmul(dropped(tf.nn.relu(hidden), 3), self.last)

    def _context(self, parts: Mapping[str, tf.Tensor], histories: Histories) -> tf.Tensor:
        """A user's own features fade as the history grows. They would only tell who the user is."""
        fade = tf.math.rsqrt(1 + tf.cast(histories.lengths(), tf.float32))[:, None]
        terms = zip(self.spans, self._features(parts), strict=True)
        return tf.add_n([t * fade if span.feature in self._of_user else t for span, t in terms])

    def _by_recency(self, histories: Histories, items: tf.Tensor) -> tf.Tensor:
        """[N, sums * dim]. Each sum is scaled to one size, as a long history says no less."""
        count, ranges = self.recency.shape[1], tf.constant(self._ranges, tf.int32)
        # They must rise, and a history is oldest first.
        segments = histories.users * count + (count - 1 - tf.gather(ranges, histories.ages))
        sums = tf.sparse.segment_sum(
            items, histories.places, segments, num_segments=histories.size * count
        )
        sums = tf.einsum(
            "hr,nrd->nhd", tf.exp(self.recency), tf.reshape(sums, [-1, count, self.dim])
        )
        sums *= tf.math.rsqrt(tf.reduce_mean(tf.square(sums), 2, keepdims=True) + 1e-6)
        return tf.reshape(sums, [-1, self.skip.shape[0]])


class RepeatBonus(BuiltinLayer):
    """What an item's score gains by being in the history: by how often, how lately, and which."""

    def __init__(self, dim: int, length: int) -> None:
        super().__init__("repeat_bonus")
        self.ages = self.add_weight((length,), "zeros", name=f"{self.name}.ages")
        self.line = self.add_weight((2,), "zeros", name=f"{self.name}.line")
        self.line.assign([2 / _BONUS_SCALE, 1 / _BONUS_SCALE])
        self.kernel = self.add_weight((dim, 1), "zeros", name=f"{self.name}.kernel")

    def call(self, histories: Histories, items: tf.Tensor, training: bool = False) -> tf.Tensor:
        """For each item of the histories. A bonus is shared out among an item's repeats."""
        users, places = (tf.cast(each, tf.int64) for each in (histories.users, histories.places))
        _, pairs, repeats = tf.unique_with_counts(users * 2**31 + places)
        weights = tf.gather(tf.exp(_BONUS_SCALE * self.ages), histories.ages)
        totals = tf.math.unsorted_segment_sum(weights, pairs, tf.size(repeats))
        base, slope = tf.unstack(_BONUS_SCALE * self.line)
        if training:  # a step has fewer items than its histories, and a catalogue has more
            own = tf.gather(tf.matmul(items, self.kernel), histories.places)
        else:
            own = tf.matmul(tf.gather(items, histories.places), self.kernel)
        bonus = (
            base + slope * tf.gather(tf.math.log(totals + 1e-9), pairs) + _BONUS_SCALE * own[:, 0]
        )
        return bonus / tf.cast(tf.gather(repeats, pairs), tf.float32)


def _columns(matrix: tf.Tensor, start: int, stop: int) -> tf.Tensor:
    return matrix if stop - start == matrix.shape[1] else matrix[:, start:stop]
