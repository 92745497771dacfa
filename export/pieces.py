"""Scores a batch inside the graph, a piece at a time, so that memory does not grow with it."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from widedeep.model.feature_counts import FeatureProfile
from widedeep.model.features.base import FeatureValues
from widedeep.model.features.parsing import is_ragged
from widedeep.model.features.profile import count_profile
from widedeep.model.features.reader import Fill
from widedeep.model.features.transform import cross_sizes
from widedeep.model.network import WideDeep

# Estimates of working memory, in bytes. They decide only where a batch is cut.
_PIECE_BYTES = 32 * 2**20
_PER_COLUMN = 100
_PER_HIDDEN_VALUE = 12
_PER_PADDED_VALUE = 4
_PER_LIST_ITEM = 128  # which may be one byte of an Example
_PER_WIRE_BYTE = 32  # without lists: a string of two bytes becomes a few copies of 24


class PiecewiseScorer:
    """Adds the ops from an export's inputs to its logits to the graph under construction."""

    def __init__(self, network: WideDeep, fill: Fill | None = None) -> None:
        self._network, self._spec = network, network.spec
        self.reader = self._spec.reader.filled_by(fill)
        self.transform = self._spec.new_transform()
        reader, layout = self._spec.reader, self._spec.layout
        lists = [lookup.features[0] for lookup in layout.lookups if lookup.is_list]
        self._list_crosses = list(dict.fromkeys(each for each in lists if each.kind == "cross"))
        # How large a cross of lists is shows only once they are parsed.
        kinds = {column.type for column in self._spec.config.feature_columns.values()}
        self._cuts_again = bool(self._list_crosses) or "crossed" in kinds
        columns = len(reader.numbers) + sum(len(lookup.features) for lookup in layout.lookups)
        hidden = [*layout.deep_widths().values(), *(self._spec.config.model.hidden_units or ())]
        values = self._spec.members * sum(hidden) + len(layout.lookups) * self._spec.head.width
        self.row_bytes = _PER_COLUMN * columns + _PER_HIDDEN_VALUE * values
        # A list that is attended to is padded to the longest in its piece.
        padded = sum(each.length * (each.dim + 4) for each in layout.attention.values())
        self.row_bytes += _PER_PADDED_VALUE * self._spec.members * padded

    def score_examples(
        self, examples: tf.Tensor, profile: list[FeatureProfile], counting: tf.Tensor, inline: bool
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """The logits, and the counts in the cells of `profile`, which are 0 unless `counting`.

        `inline` makes a short call quicker, and takes twice as long to trace.
        """
        zeros = tf.zeros([1, sum(len(entry.labels) for entry in profile)], tf.int64)

        def score(start: tf.Tensor, stop: tf.Tensor) -> list[tf.Tensor]:
            reader = self.reader
            values = reader.read(parsed := reader.parse(examples[start:stop]), to_score=True)

            def count() -> tf.Tensor:
                whole = reader.read(parsed) if reader.only_raw and profile else values
                return count_profile(profile, self._spec, self.transform, whole)[None]

            # The runtime prunes what is not fetched from a graph, but not from a loop.
            counts = tf.cond(counting, count, lambda: zeros)
            if self._cuts_again:
                return [self._score_values(values, stop - start), counts]
            return [self._network(self.transform(values)), counts]

        outputs = [self._logits_spec(), tf.TensorSpec.from_tensor(zeros)]
        in_pieces = first_piece_inline if inline else _in_pieces
        logits, counts = in_pieces(score, self.costs(examples), outputs)
        return logits, tf.reduce_sum(counts, 0)

    def score_request(self, context: tf.Tensor, candidates: tf.Tensor) -> tf.Tensor:
        """The logits of the candidates' Examples with the one Example `context`."""
        context_reader, reader = self.reader.request_readers()
        shared = context_reader.from_examples(context[None], to_score=True)

        def score(start: tf.Tensor, stop: tf.Tensor) -> list[tf.Tensor]:
            values = reader.from_examples(candidates[start:stop], to_score=True)
            if self._cuts_again:
                return [self._score_values(values, stop - start, shared)]
            return [self._logits(values, stop - start, shared)]

        return _in_pieces(score, self.costs(candidates), [self._logits_spec()])[0]

    def score_tensors(self, tensors: dict[str, tf.Tensor]) -> tf.Tensor:
        """The logits for the inputs of the `features` signature."""
        values = self.reader.from_tensors(tensors)
        rows = values.row_counts()
        check = tf.raw_ops.Assert(
            condition=tf.reduce_all(tf.equal(rows, rows[0])),
            data=["The features differ in their number of rows."],
        )
        with tf.control_dependencies([check]):
            return self._score_values(values, tf.identity(rows[0]))

    def costs(self, examples: tf.Tensor) -> tf.Tensor:
        wire_bytes = tf.cast(tf.strings.length(examples), tf.float64)
        has_lists = self._spec.reader.lists or any(map(is_ragged, self._spec.schema.features))
        return self.row_bytes + wire_bytes * (_PER_LIST_ITEM if has_lists else _PER_WIRE_BYTE)

    def _logits(
        self, values: FeatureValues, rows: tf.Tensor, context: FeatureValues | None
    ) -> tf.Tensor:
        if context is None:
            return self._network(self.transform(values))
        logits = self._network(self.transform.request(context, values))
        return tf.broadcast_to(logits, [rows, logits.shape[1]])  # if all features are context

    def _score_values(
        self, values: FeatureValues, rows: tf.Tensor, context: FeatureValues | None = None
    ) -> tf.Tensor:
        def score(start: tf.Tensor, stop: tf.Tensor) -> list[tf.Tensor]:
            return [self._logits(values.rows(start, stop), stop - start, context)]

        items = tf.zeros([rows], tf.float64)
        for each in values.ragged.values():
            items += tf.cast(each.row_lengths(), tf.float64)
        for cross in self._list_crosses:
            if not (context and cross.context):
                items += cross_sizes(cross, values.lists | (context.lists if context else {}))
        raw = {**values.raw, **(context.raw if context else {})}
        items = sum(self.transform.crossed_items(raw), items)
        costs = self.row_bytes + _PER_LIST_ITEM * items
        return _in_pieces(score, costs, [self._logits_spec()])[0]

    def _logits_spec(self) -> tf.TensorSpec:
        return tf.TensorSpec([None, self._spec.head.width])


def first_piece_inline(
    function: Callable[[tf.Tensor, tf.Tensor], list[tf.Tensor]],
    costs: tf.Tensor,
    outputs: list[tf.TensorSpec],
) -> list[tf.Tensor]:
    """As `_in_pieces`, but a batch of one piece enters no loop, which saves a short call time."""
    # `function` is traced twice. As a tf.function, a call to it from the loop could wait for ever
    # for the thread that the loop holds.
    rows = tf.size(costs)
    stop = tf.reduce_sum(tf.cast(tf.cumsum(costs, exclusive=True) < _PIECE_BYTES, tf.int32))
    first = function(tf.constant(0), stop)

    def others() -> list[tf.Tensor]:
        return _in_pieces(lambda low, up: function(stop + low, stop + up), costs[stop:], outputs)

    def nothing() -> list[tf.Tensor]:
        widths = (tf.shape(own)[1] if own.shape[1] is None else own.shape[1] for own in first)
        return [tf.zeros([0, n], own.dtype) for n, own in zip(widths, first, strict=True)]

    # Joined outside of the `cond`, the first piece computes only what is fetched.
    rest = tf.cond(stop < rows, others, nothing)
    return [tf.concat(pair, 0) for pair in zip(first, rest, strict=True)]


def _in_pieces(
    function: Callable[[tf.Tensor, tf.Tensor], list[tf.Tensor]],
    costs: tf.Tensor,
    outputs: list[tf.TensorSpec],
) -> list[tf.Tensor]:
    """Joins the results of `function(start, stop)` over ranges of rows that cost a piece each.

    A piece ends with the row that fills it. An empty batch is one empty piece.
    """
    rows, before = tf.size(costs), tf.cumsum(tf.pad(costs, [[1, 0]]))

    def has_more(index: tf.Tensor, start: tf.Tensor, _: Any) -> tf.Tensor:
        return (start < rows) | tf.equal(index, 0)

    def add_piece(index: tf.Tensor, start: tf.Tensor, arrays: list[tf.TensorArray]) -> tuple:
        full = tf.searchsorted(before[None], tf.reshape(before[start] + _PIECE_BYTES, [1, 1]))
        stop = tf.minimum(tf.maximum(tf.reshape(full, []), start + 1), rows)
        results = zip(arrays, function(start, stop), strict=True)
        return index + 1, stop, [array.write(index, result) for array, result in results]

    empty = [
        tf.TensorArray(spec.dtype, 0, True, infer_shape=False, element_shape=spec.shape)
        for spec in outputs
    ]
    arrays = tf.while_loop(has_more, add_piece, (tf.constant(0), tf.constant(0), empty))[2]
    return [
        tf.ensure_shape(array.concat(), [None, *spec.shape[1:]])
        for array, spec in zip(arrays, outputs, strict=True)
    ]
