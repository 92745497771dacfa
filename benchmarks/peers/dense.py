"""The dense layers alone, on one batch held in memory: no parsing, hashing or tables."""

import keras
import tensorflow as tf
from job import Job

STEPS_PER_CALL = 20


def main(job: Job) -> None:
    width = len(job.numbers) + len(job.buckets) * job.embedding_dim
    inputs = tf.random.normal([job.batch_size, width])
    labels = tf.round(tf.random.uniform([job.batch_size, 1]))
    layers = [keras.layers.Dense(units, "relu") for units in job.hidden_units]
    model = keras.Sequential([*layers, keras.layers.Dense(1)])
    model.compile(
        keras.optimizers.Adagrad(job.deep_rate),
        keras.losses.BinaryCrossentropy(from_logits=True),
        steps_per_execution=STEPS_PER_CALL,
    )
    model.fit(
        tf.data.Dataset.from_tensors((inputs, labels)).repeat(),
        steps_per_epoch=max(2, job.steps // STEPS_PER_CALL) * STEPS_PER_CALL,
        callbacks=[
            keras.callbacks.LambdaCallback(on_train_batch_end=lambda step, logs: job.tick(step + 1))
        ],
        verbose=0,
    )
    job.write_summary()


if __name__ == "__main__":
    main(Job())
