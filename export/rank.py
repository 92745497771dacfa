"""The graph of the `rank` signature: a context that is sent once, and its candidates."""

from typing import Any

import tensorflow as tf
from google.protobuf import descriptor_pb2

from widedeep.core import Schema
from widedeep.core.example import LIST_FIELDS, MAX_LIST_BYTES, MAX_LISTS
from widedeep.core.messages import describe_messages
from widedeep.export.pieces import PiecewiseScorer
from widedeep.model.features.parsing import parse
from widedeep.model.heads import Head

MAX_REPLY_VALUES = 2**25
# A cross may read the context again for each candidate, so this bounds the time of a call.
MAX_REPEATED_BYTES = 4 * 2**30

_LIST = describe_messages(List=LIST_FIELDS)
_DESCRIPTORS = b"bytes://" + descriptor_pb2.FileDescriptorSet(file=[_LIST]).SerializeToString()


def rank_outputs(
    lists: tf.Tensor, scorer: PiecewiseScorer, head: Head, schema: Schema
) -> dict[str, tf.Tensor]:
    """The float outputs for [B] serialized lists, as [B, L, ...] padded with 0, and `sizes`."""
    no_rows = _floats(head.predict(tf.zeros([0, head.width])))
    width = sum(output.shape[1] for output in no_rows.values())
    logits, sizes = _score_lists(lists, scorer, schema, head.width, width)
    count, longest = tf.size(lists), tf.maximum(tf.reduce_max(sizes), 0)
    cells = tf.where(tf.range(longest) < sizes[:, None])
    outputs = _floats(head.predict(logits))
    padded = {
        output.ref(): tf.scatter_nd(
            tf.cast(cells, tf.int32), output, [count, longest, output.shape[1]]
        )
        for output in {each.ref(): each for each in outputs.values()}.values()
    }
    return {name: padded[output.ref()] for name, output in outputs.items()} | {"sizes": sizes}


def _floats(outputs: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
    return {name: output for name, output in outputs.items() if output.dtype.is_floating}


def _score_lists(
    lists: tf.Tensor, scorer: PiecewiseScorer, schema: Schema, logits: int, outputs: int
) -> tuple[tf.Tensor, tf.Tensor]:
    """All candidates' logits, and each list's size. Decoding pads, so it takes a list at a time."""
    count = tf.size(lists)
    most_candidates = MAX_REPLY_VALUES // outputs // tf.maximum(count, 1)

    def add_list(index: tf.Tensor, repeated: tf.Tensor, scores: Any, sizes: Any) -> tuple:
        context, candidates = _decode(lists[index])
        size = tf.size(candidates)
        repeated += tf.cast(size, tf.int64) * tf.cast(tf.strings.length(context), tf.int64)
        checks = [
            require(
                size <= most_candidates,
                f"The reply would hold over {MAX_REPLY_VALUES:,} numbers, with each list padded "
                "to the longest. Send fewer candidates in a call.",
            ),
            require(
                repeated <= tf.constant(MAX_REPEATED_BYTES, tf.int64),
                f"The size of the context times the candidates is over {MAX_REPEATED_BYTES >> 30} "
                "GiB. Send fewer candidates in a call.",
            ),
            _check_sides(context, candidates, schema),
        ]
        with tf.control_dependencies(checks):
            scored = scorer.score_request(tf.identity(context), tf.identity(candidates))
        return index + 1, repeated, scores.write(index, scored), sizes.write(index, size[None])

    checks = [
        require(count <= MAX_LISTS, f"The signature rank takes at most {MAX_LISTS:,} lists."),
        require(
            tf.reduce_all(tf.strings.length(lists) <= MAX_LIST_BYTES),
            f"A list of candidates may take at most {MAX_LIST_BYTES >> 20} MiB. Split it.",
        ),
    ]
    with tf.control_dependencies(checks):
        arrays = [
            # The last element is empty, as an array without any cannot be joined.
            tf.TensorArray(dtype, count + 1, infer_shape=False, element_shape=[None, *shape]).write(
                count, tf.zeros([0, *shape], dtype)
            )
            for dtype, shape in ((tf.float32, [logits]), (tf.int32, []))
        ]
    first = tf.constant(0), tf.constant(0, tf.int64), *arrays
    *_, scores, sizes = tf.while_loop(lambda index, *_: index < count, add_list, first)
    return tf.ensure_shape(scores.concat(), [None, logits]), tf.ensure_shape(sizes.concat(), [None])


def _decode(serialized: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The context's Example, which may be empty, and the candidates'."""
    counts, (candidates, context) = tf.io.decode_proto(
        serialized, "List", ["examples", "context"], [tf.string, tf.string], _DESCRIPTORS
    )
    return tf.strings.reduce_join(context), tf.ensure_shape(candidates[: counts[0]], [None])


def _check_sides(context: tf.Tensor, candidates: tf.Tensor, schema: Schema) -> tf.Operation:
    """Refuses a feature that is sent only where it is not read. The first candidate tells."""
    fields = [field.model_copy(update={"fractions": False}) for field in schema.features]
    pair = tf.concat([context[None], candidates[:1], context[None]], 0)[:2]
    parsed = parse(pair, [], fields).lists
    splits = tf.stack([parsed[field.name].row_splits for field in fields])
    in_context, in_candidate = tf.unstack(splits[:, 1:] > splits[:, :-1], 2, axis=1)
    belongs = [field.name in schema.context for field in fields]
    wrong = tf.not_equal(in_context, in_candidate) & tf.equal(in_candidate, belongs)
    messages = [
        f"The feature {field.name} belongs in the context, not in the candidates."
        if is_context
        else f"The feature {field.name} belongs in each candidate, not in the context."
        for field, is_context in zip(fields, belongs, strict=True)
    ]
    return require(~tf.reduce_any(wrong), tf.gather(messages, tf.argmax(wrong)))


def require(condition: tf.Tensor, message: str | tf.Tensor) -> tf.Operation:
    return tf.raw_ops.Assert(condition=condition, data=[message])
