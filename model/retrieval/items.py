"""A catalogue inside the graph: from an item's id to its place, and from there to its features."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import tensorflow as tf

from widedeep.config.events import HISTORY
from widedeep.model.features.base import FeatureValues, ListItems, spans_at
from widedeep.model.features.key_tables import key_table
from widedeep.model.features.reader import FeatureReader, is_among
from widedeep.model.layers import item_rows
from widedeep.model.retrieval.histories import Histories

# By name: `numbers` and `keys`, and each list's `items`, `weights` and `splits`.
ItemArrays = Mapping[str, Any]


def read_items(reader: FeatureReader, examples: Iterable[Sequence[bytes]]) -> dict[str, np.ndarray]:
    """Each item as a candidate, from batches of Examples. No text is kept."""
    own, found = reader.request_readers()[1], dict[str, list[np.ndarray]]()
    for batch in examples:
        values = own.from_examples(tf.constant(batch, tf.string))
        tensors = {"numbers": values.numbers, "keys": values.keys}
        for at, items in enumerate(values.lists.values()):
            tensors |= {f"items{at}": items.keys.values, f"weights{at}": items.weights}
            tensors[f"splits{at}"] = items.keys.row_lengths()
        for name, tensor in tensors.items():
            if tensor is not None:
                found.setdefault(name, []).append(tensor.numpy())
    arrays = {name: np.concatenate(parts) for name, parts in found.items()}
    return arrays | {n: np.append(0, a.cumsum()) for n, a in arrays.items() if "splits" in n}


class Items:
    """It holds a lookup table, so it belongs to the graph, or the eager context, that built it.

    `tensors` are `arrays` as that graph's variables. Without them, it makes tensors of its own.
    """

    def __init__(
        self, reader: FeatureReader, arrays: ItemArrays, tensors: ItemArrays | None = None
    ) -> None:
        assert reader.schema.recommender
        self._item = reader.schema.recommender.item
        self._filled = set(reader.schema.recommender.item_features)
        self.context_reader, self.reader = reader.request_readers()
        self.keys = keys = arrays["keys"][:, self.reader.categories.index(self._item)]
        self._table = key_table(keys, np.arange(len(keys), dtype=np.int32), -1, in_function=False)
        self._tensors = tensors or {name: tf.constant(each) for name, each in arrays.items()}

    def places(self, keys: tf.Tensor) -> tf.Tensor:
        """-1 for an item that it lacks."""
        return self._table.lookup(keys)

    def own_keys(self, reader: FeatureReader, values: FeatureValues) -> tf.Tensor:
        """The key of each row's item."""
        assert values.keys is not None
        return values.keys[:, reader.categories.index(self._item)]

    def histories(self, context: FeatureValues) -> Histories:
        """Without the items that it lacks."""
        keys = context.lists[HISTORY].keys
        users, splits = item_rows(keys), tf.cast(keys.row_splits, tf.int32)
        ages = tf.gather(splits[1:], users) - 1 - tf.range(splits[-1])
        known = tf.where((places := self.places(keys.values)) >= 0)[:, 0]
        users, ages, places = (tf.gather(each, known) for each in (users, ages, places))
        return Histories(users, ages, places, tf.size(splits) - 1)

    def take(self, places: tf.Tensor) -> FeatureValues:
        """The items at [N] places, as candidates."""
        numbers = self._tensors.get("numbers")
        return FeatureValues(
            numbers=None if numbers is None else tf.gather(numbers, places),
            keys=tf.gather(self._tensors["keys"], places),
            lists={name: self._lists(name, places) for name in self.reader.lists},
        )

    def fill(self, reader: FeatureReader, values: FeatureValues) -> FeatureValues:
        """What `reader` has read, with a known item's features where they were not sent."""
        names = self._filled & reader.config.features.keys()
        if not names or self._item not in reader.categories:
            return values
        places, sent = self.places(self.own_keys(reader, values)), values.as_sent
        is_known, known = places >= 0, self.take(tf.maximum(places, 0))
        numbers, keys, lists = [values.numbers, sent.numbers], [values.keys, sent.keys], {}
        if any(wanted := [number.feature in names for number in reader.numbers]):
            stored = _columns(known.numbers, self.reader.numbers, reader.numbers)
            takes = tf.math.is_nan(sent.numbers) & is_known[:, None] & wanted
            numbers = [tf.where(takes, stored, each) for each in numbers]
        if any(wanted := [name in names for name in reader.categories]):
            stored = _columns(known.keys, self.reader.categories, reader.categories)
            missing = [reader.missing_keys(name) for name in reader.categories]
            takes = is_among(sent.keys, missing) & is_known[:, None] & wanted
            keys = [tf.where(takes, stored, each) for each in keys]
        for name, own in values.lists.items():
            takes = tf.equal(own.keys.row_lengths(), 0) & is_known
            lists[name] = _either(takes, known.lists[name], own) if name in names else own
        filled = replace(values, numbers=numbers[0], keys=keys[0], lists=lists)
        if values.before_defaults is None:
            return filled
        before = replace(sent, numbers=numbers[1], keys=keys[1], lists=lists)
        return replace(filled, before_defaults=before)

    def _lists(self, name: str, places: tf.Tensor) -> ListItems:
        at = self.reader.lists.index(name)
        spans = spans_at(self._tensors[f"splits{at}"], places)
        return ListItems.within(spans, self._tensors[f"items{at}"], self._tensors[f"weights{at}"])


def _columns(matrix: tf.Tensor, held: Sequence, wanted: Sequence) -> tf.Tensor:
    """The columns `wanted`, and any column for each that is not `held`."""
    places = {name: at for at, name in enumerate(held)}
    return tf.gather(matrix, [places.get(name, 0) for name in wanted], axis=1)


def _either(takes_first: tf.Tensor, first: ListItems, second: ListItems) -> ListItems:
    splits = first.keys.row_splits, second.keys.row_splits + first.keys.row_splits[-1]
    starts = tf.where(takes_first, splits[0][:-1], splits[1][:-1])
    spans = tf.ragged.range(starts, tf.where(takes_first, splits[0][1:], splits[1][1:]))
    keys = tf.concat([first.keys.values, second.keys.values], 0)
    return ListItems.within(spans, keys, tf.concat([first.weights, second.weights], 0))
