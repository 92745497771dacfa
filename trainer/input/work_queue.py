"""Shares out the records among workers that may come and go.

An epoch is cut into pieces, and a worker that needs rows takes the next one. So a faster worker
reads more, and one that dies loses only the pieces that it has begun.
"""

import math

import tensorflow as tf

from widedeep.model.features.transform import Encoded
from widedeep.trainer.input.pipeline import InputPipeline
from widedeep.trainer.input.records import with_options, without_autograph

_PIECES_PER_WORKER = 32
# A piece is found by reading past what its shard has before it, which short ones would do often.
_MAX_PIECES_PER_SHARD = 16
_MIN_PIECE_STEPS = 4


class WorkQueue:
    def __init__(self, pipeline: InputPipeline, workers: int) -> None:
        self._pipeline, records, batch_size = pipeline, pipeline.records, pipeline.batch_size
        shard_rows = records.stored_rows / len(records.parts)
        even = records.stored_rows / (_PIECES_PER_WORKER * workers)
        rows = max(min(even, shard_rows), shard_rows / _MAX_PIECES_PER_SHARD)
        self._piece_rows = batch_size * max(_MIN_PIECE_STEPS, math.ceil(rows / batch_size))
        self.pieces = math.ceil(records.stored_rows / self._piece_rows)

    def piece_at(self, step: int) -> int:
        """The piece that a lone worker would read after `step` steps, counted over all epochs."""
        return step * self.pieces // self._pipeline.steps_per_epoch

    def batches(self, seed: int, taken: tf.Variable) -> tf.data.Dataset:
        """A worker's batches, without end. `taken` counts the pieces, and all workers share it.

        Call it in a function that runs on the worker.
        """
        pipeline = self._pipeline
        transform = pipeline.spec.new_transform(in_function=True)

        def take(_: tf.Tensor) -> tf.Tensor:
            return tf.raw_ops.ResourceCountUpTo(resource=taken.handle, limit=2**62, T=tf.int64)

        def windows(number: tf.Tensor) -> tf.data.Dataset:
            start = number % self.pieces * self._piece_rows
            examples = pipeline.records.examples(start, start + self._piece_rows)

            def encode(window: tf.Tensor, serialized: tf.Tensor) -> tuple[tf.Tensor, Encoded]:
                offset = window * pipeline.window_rows
                rows = pipeline.encode(transform, start + offset, serialized)
                return number * self._piece_rows + offset, rows

            return examples.batch(pipeline.window_rows).enumerate().map(without_autograph(encode))

        numbers = tf.data.Dataset.counter().map(without_autograph(take))
        numbered = numbers.flat_map(without_autograph(windows))
        return with_options(pipeline.shuffled(numbered, seed).prefetch(2))
