"""A catalogue as training holds it."""

from collections.abc import Iterator

import numpy as np
import tensorflow as tf

from widedeep.data.events.catalogue import Catalogue
from widedeep.model.features.base import spans_at
from widedeep.model.features.reader import FeatureReader
from widedeep.model.features.transform import Encoded
from widedeep.model.network import WideDeep
from widedeep.model.retrieval.items import Items, read_items
from widedeep.model.retrieval.retriever import item_inputs, item_pieces

_ITEMS_AT_ONCE = 1 << 14


def item_arrays(reader: FeatureReader, catalogue: Catalogue) -> dict[str, np.ndarray]:
    assert reader.schema.recommender
    name = reader.schema.recommender.item

    def batches() -> Iterator[list[bytes]]:
        for start in range(0, len(catalogue), _ITEMS_AT_ONCE):
            yield catalogue.examples(name, slice(start, start + _ITEMS_AT_ONCE)).to_pylist()

    return read_items(reader, batches())


class TrainingItems:
    """Every item is encoded for its tower once, and a step gathers those that it needs."""

    def __init__(self, network: WideDeep, catalogue: Catalogue) -> None:
        spec, self.catalogue, self.network = network.spec, catalogue, network
        self.items = Items(spec.reader, item_arrays(spec.reader, catalogue))
        pieces = [
            item_inputs(network, spec.transform, self.items, places)
            for places in item_pieces(network, len(catalogue))
        ]
        self._inputs = {name: tf.concat([each[name] for each in pieces], 0) for name in pieces[0]}

    def inputs(self, places: tf.Tensor) -> Encoded:
        return {name: _rows(values, places) for name, values in self._inputs.items()}


def _rows(values: tf.Tensor | tf.RaggedTensor, places: tf.Tensor) -> tf.Tensor | tf.RaggedTensor:
    if not isinstance(values, tf.RaggedTensor):
        return tf.gather(values, places)
    spans = spans_at(values.row_splits, places)
    return spans.with_values(tf.gather(values.values, spans.values))
