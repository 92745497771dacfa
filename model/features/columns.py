"""Finds a feature's values in a batch of whole rows, or in a request."""

from collections.abc import Sequence

import tensorflow as tf

from widedeep.model.features.base import FeatureValues, ListItems, RawValues
from widedeep.model.features.reader import FeatureReader, NumberColumn
from widedeep.model.layers import pick_columns


class Columns:
    """A batch of whole rows, or a request's context and its candidates, each with its reader.

    Features that are asked for together must all be the context's, or all the candidates'.
    """

    def __init__(
        self,
        sources: Sequence[tuple[FeatureReader, FeatureValues]],
        owners: tf.Tensor | None = None,
    ) -> None:
        """`owners` has the number of each candidate's context, if there are several."""
        self.is_request, self.owners = len(sources) > 1, owners
        self._parts = [values for _, values in sources]
        self._sources = {name: source for source in sources for name in source[0].config.features}
        self.lists = {name: items for _, values in sources for name, items in values.lists.items()}

    def lists_by_row(self, names: Sequence[str]) -> dict[str, ListItems]:
        """Those of `names` that are lists, with keys whose rows broadcast with one another's."""
        lists = {name: self.lists[name] for name in names if name in self.lists}
        if self.owners is not None:
            for name in lists.keys() & self._parts[0].lists.keys():
                lists[name] = lists[name]._replace(keys=tf.gather(lists[name].keys, self.owners))
        return lists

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
