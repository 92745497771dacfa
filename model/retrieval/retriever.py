"""From contexts to their best items, as validation and the export both find them."""

import numpy as np
import tensorflow as tf

from widedeep.model.features.base import FeatureValues
from widedeep.model.features.transform import Encoded, Transform
from widedeep.model.network import WideDeep
from widedeep.model.retrieval.histories import Histories
from widedeep.model.retrieval.items import Items
from widedeep.model.tables.layout import FIRST_KNOWN_ROW

# Bounds the values of an item's features that are embedded at once.
_VALUES_AT_ONCE = 1 << 22


def tower_inputs(encoded: Encoded, parts: set[str]) -> Encoded:
    """What the `parts` of the deep side's input are computed from."""
    suffixes = ("", "_weights", "_absent", "_cells", "_fractions")
    names = {part + suffix for part in parts for suffix in suffixes}
    return {name: values for name, values in encoded.items() if name in names}


def item_inputs(
    network: WideDeep, transform: Transform, items: Items, places: tf.Tensor
) -> Encoded:
    """What the item's tower reads of the items at `places`."""
    assert network.retrieval
    nobody = items.context_reader.from_examples(tf.constant([b""]))
    return tower_inputs(
        transform.request(nobody, items.take(places)), network.retrieval.items.parts
    )


def item_pieces(network: WideDeep, count: int) -> list[tf.Tensor]:
    """The places of a catalogue's items, in pieces of bounded memory."""
    step = max(1, _VALUES_AT_ONCE // sum(network.spec.layout.deep_widths().values()))
    return [tf.range(start, min(start + step, count)) for start in range(0, count, step)]


def learned_ids(network: WideDeep, items: Items, counts: np.ndarray) -> np.ndarray:
    """Which items have had events, and have an embedding of their own."""
    spec = network.spec
    assert spec.schema.recommender
    name = spec.schema.recommender.item
    if spec.reader.keyed[name].hash_buckets:
        return counts > 0
    rows = spec.transform.category_rows(tf.constant(items.keys[:, None]), [name])
    return (counts > 0) & (rows.numpy()[:, 0] >= FIRST_KNOWN_ROW)


class Retriever:
    """`vectors` has a row for each item. The offered ones are the first."""

    def __init__(
        self,
        network: WideDeep,
        transform: Transform,
        items: Items,
        vectors: tf.Tensor | tf.Variable,
        popularity: tf.Tensor | tf.Variable,
    ) -> None:
        """`popularity` is the log of each offered item's count, plus one."""
        assert network.retrieval
        self._network, self._retrieval, self._transform = network, network.retrieval, transform
        self._items, self._vectors, self._popularity = items, vectors, popularity

    def scores(self, context: FeatureValues, histories: Histories) -> tuple[tf.Tensor, tf.Tensor]:
        """[N, offered items], and which users have no known item, and so get the popular ones."""
        inputs = tower_inputs(self._transform.context(context), self._retrieval.users.parts)
        parts, offered = self._network.tower_parts(inputs), self._popularity.shape[0]
        # Once a variable has been gathered from, each read of the whole would copy it.
        vectors = tf.convert_to_tensor(self._vectors)
        scores = self._retrieval(parts, histories, vectors, vectors[:offered])
        is_new = tf.equal(histories.lengths(), 0)
        with_popular = tf.cond(
            tf.reduce_any(is_new),
            lambda: tf.where(is_new[:, None], self._popularity[None], scores),
            lambda: scores,
        )
        return with_popular, is_new

    def ranker_logits(self, context: FeatureValues, places: tf.Tensor) -> tf.Tensor:
        """The first label's logit for each of the items at `places`, [N, S]."""
        inputs = self._transform.requests(context, self._items.take(tf.reshape(places, [-1])))
        return tf.reshape(self._network(inputs)[:, 0], tf.shape(places))
