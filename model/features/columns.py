"""Finds a feature's values in a batch of whole rows, or in a request."""

from collections.abc import Sequence

import tensorflow as tf

from widedeep.model.features.base import FeatureValues, RawValues
from widedeep.model.features.reader import FeatureReader, NumberColumn
from widedeep.model.layers import pick_columns


class Columns:
    """A batch of whole rows, or a request's context and its candidates, each with its reader.

    Features that are asked for together must all be the context's, or all the candidates'.
    """

    def __init__(self, sources: Sequence[tuple[FeatureReader, FeatureValues]]) -> None:
        self.is_request = len(sources) > 1
        self._parts = [values for _, values in sources]
        self._sources = {name: source for source in sources for name in source[0].config.features}
        self.lists = {name: items for _, values in sources for name, items in values.lists.items()}

    def raw(self) -> RawValues:
        """What feature columns read. A context's one row is repeated for each candidate."""
        first, last = self._parts[0], self._parts[-1]
        if not (self.is_request and (rows := last.row_counts())):
            return first.raw
        firsts = tf.zeros(rows[:1], tf.int32)
        return {name: tf.gather(each, firsts) for name, each in first.raw.items()} | {**last.raw}

    def keys(self, names: Sequence[str]) -> tf.Tensor:
        reader, values = self._sources[names[0]]
        return pick_columns(values.keys, [reader.categories.index(name) for name in names])

    def numbers(self, numbers: Sequence[NumberColumn]) -> tuple[tf.Tensor, list[int]]:
        """The matrix that holds `numbers`, and their columns in it."""
        reader, values = self._sources[numbers[0].feature]
        columns = {number: column for column, number in enumerate(reader.numbers)}
        return values.numbers, [columns[number] for number in numbers]
