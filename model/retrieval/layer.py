"""The towers together, as the network holds them."""

from collections.abc import Mapping

import keras
import tensorflow as tf

from widedeep.model.layers import BuiltinLayer
from widedeep.model.retrieval.histories import Histories
from widedeep.model.retrieval.towers import ItemTower, RepeatBonus, UserTower
from widedeep.model.spec import NetworkSpec


class Retrieval(keras.layers.Layer):
    """Scores items for users. Training, validation and the export all call it."""

    def __init__(self, spec: NetworkSpec) -> None:
        super().__init__(name="retrieval", autocast=False)
        assert spec.schema.recommender
        self.items, self.users, self.built = ItemTower(spec), UserTower(spec), True
        repeats = spec.schema.recommender.repeats
        self.bonus = RepeatBonus(self.users.dim, spec.config.history_length) if repeats else None

    @property
    def layers(self) -> list[BuiltinLayer]:
        return [self.items, self.users, *([self.bonus] if self.bonus else [])]

    def call(
        self,
        parts: Mapping[str, tf.Tensor],
        histories: Histories,
        vectors: tf.Tensor,
        candidates: tf.Tensor,
        seed: tf.Tensor | None = None,
    ) -> tf.Tensor:
        """Each user's scores of the `candidates`, which are the first rows of `vectors`."""
        users = self.users(parts, histories, vectors, seed=seed)
        scores = tf.matmul(users, candidates, transpose_b=True)
        if not self.bonus:
            return scores
        return histories.added_to(scores, self.bonus(histories, vectors, training=seed is not None))
