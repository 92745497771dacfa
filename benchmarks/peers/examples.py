"""The input pipeline of the peers that read TFRecords. It runs under two versions of TensorFlow."""

from typing import Any

import tensorflow as tf
from job import Job


def feature_spec(job: Job) -> dict[str, Any]:
    """Dense features, which parse faster than sparse ones."""
    return {
        **{name: tf.io.FixedLenFeature([1], tf.int64, [0]) for name in job.numbers},
        **{name: tf.io.FixedLenFeature([1], tf.string, [""]) for name in job.buckets},
    }


def batches(job: Job) -> tf.data.Dataset:
    """Endless (features, labels): shuffled, batched, then parsed in parallel."""
    spec = {**feature_spec(job), job.label: tf.io.FixedLenFeature([1], tf.int64)}

    def parse(examples: tf.Tensor) -> tuple[dict[str, tf.Tensor], tf.Tensor]:
        features = tf.io.parse_example(examples, spec)
        return features, features.pop(job.label)

    shards = sorted(map(str, job.train.glob("[!_.]*")))
    return (
        tf.data.TFRecordDataset(shards, buffer_size=1 << 20)
        .repeat()
        .shuffle(8 * job.batch_size)
        .batch(job.batch_size, drop_remainder=True)
        .map(parse, num_parallel_calls=tf.data.AUTOTUNE)
    )


def scale(counts: tf.Tensor) -> tf.Tensor:
    """Brings counts near the unit range, with no pass over the data."""
    return 0.25 * tf.math.log1p(tf.maximum(tf.cast(counts, tf.float32), 0.0))
