"""The towers together, as the network holds them."""

from collections.abc import Mapping

import keras
import tensorflow as tf

from widedeep.model.layers import BuiltinLayer
from widedeep.model.retrieval.towers import ItemTower, RepeatBonus, UserTower
from widedeep.model.spec import NetworkSpec


class Retrieval(keras.layers.Layer):
    """Scores items for users. Training, validation and the export all call it."""

    def __init__(self, spec: NetworkSpec) -> None:
        super().__init__(name="retrieval", autocast=False)
        assert spec.schema.recommender
        self.items, self.users, self.built = ItemTower(spec), UserTower(spec), True
        repeats = spec.schema.recommender.repeats
        self.bonus = RepeatBonus(self.users.dim, self.users.length) if repeats else None

    @property
    def layers(self) -> list[BuiltinLayer]:
        return [self.items, self.users, *([self.bonus] if self.bonus else [])]

    def call(
        self,
        parts: Mapping[str, tf.Tensor],
        history: tf.Tensor,
        vectors: tf.Tensor,
        candidates: tf.Tensor,
        seed: tf.Tensor | None = None,
    ) -> tf.Tensor:
        """Each user's scores of the `candidates`, which are the first rows of `vectors`.

        `history` is [N, L], newest first: rows of `vectors`, or else -1.
        """
        items = tf.gather(vectors, tf.maximum(history, 0))
        users = self.users(parts, items, history >= 0, seed=seed)
        scores = tf.matmul(users, candidates, transpose_b=True)
        return added_at(scores, history, self.bonus(history, items)) if self.bonus else scores


def added_at(scores: tf.Tensor, columns: tf.Tensor, values: tf.Tensor | float) -> tf.Tensor:
    """Adds `values` at each row's `columns`, [N, L], but for those that `scores` lacks."""
    cells = tf.where((columns >= 0) & (columns < tf.shape(scores)[1]))
    places = tf.stack([tf.cast(cells[:, 0], tf.int32), tf.gather_nd(columns, cells)], 1)
    updates = tf.gather_nd(tf.broadcast_to(values, tf.shape(columns)), cells)
    return tf.tensor_scatter_nd_add(scores, places, updates)
