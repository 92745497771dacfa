"""Shares out the records among workers that may come and go.

An epoch is cut into pieces, and a worker that needs rows takes the next one. So a faster worker
reads more, and one that dies loses only the pieces that it has begun.

A resumed run starts at the piece that its step implies, so it may repeat or skip some rows.
"""

import math

import numpy as np
import tensorflow as tf

from widedeep.model.batch import TrainingBatch
from widedeep.trainer.input.batches import InputPipeline
from widedeep.trainer.input.groups import WholeGroups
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
        if isinstance(records, WholeGroups):  # whose pieces are read as one window
            self._piece_rows = min(self._piece_rows, pipeline.window_rows)
        starts = np.arange(0, records.stored_rows, self._piece_rows)
        self._edges = np.unique(records.cuts(np.append(starts, records.stored_rows)))
        self.pieces = len(self._edges) - 1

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
            start, stop = (tf.gather(self._edges, number % self.pieces + end) for end in (0, 1))
            piece = pipeline.records.windows(pipeline.window_rows, start, stop)

            def encode(index: tf.Tensor, window: tuple) -> tuple[tf.Tensor, TrainingBatch]:
                first = number * self._piece_rows + index * pipeline.window_rows
                return first, pipeline.encode(transform, *window)

            return piece.enumerate().map(without_autograph(encode))

        numbers = tf.data.Dataset.counter().map(without_autograph(take))
        numbered = numbers.flat_map(without_autograph(windows))
        return with_options(pipeline.shuffled(numbered, seed).prefetch(2))
