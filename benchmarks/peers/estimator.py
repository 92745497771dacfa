"""DNNLinearCombinedClassifier, for TensorFlow 2.15: the last release that has it."""

from typing import Any

import tensorflow as tf
from job import Job

from examples import batches, feature_spec, scale


class Clock(tf.estimator.SessionRunHook):
    """Times the steps, and then writes the run's only checkpoint."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.steps_done = 0

    def after_run(self, *_: Any) -> None:
        self.steps_done += 1
        self.job.tick(self.steps_done)

    def end(self, session: Any) -> None:
        (saver,) = session.graph.get_collection(tf.compat.v1.GraphKeys.SAVERS)
        path = str(self.job.model_dir / "model.ckpt")
        saver.save(session, path, global_step=self.steps_done, write_meta_graph=False)


def main(job: Job) -> None:
    columns = tf.feature_column
    ids = [columns.categorical_column_with_hash_bucket(*pair) for pair in job.buckets.items()]
    numbers = [columns.numeric_column(n, dtype=tf.int64, normalizer_fn=scale) for n in job.numbers]
    embeddings = [columns.embedding_column(column, job.embedding_dim) for column in ids]
    estimator = tf.estimator.DNNLinearCombinedClassifier(
        model_dir=str(job.model_dir),
        linear_feature_columns=ids,
        linear_optimizer=lambda: tf.keras.optimizers.legacy.Ftrl(job.wide_rate),
        dnn_feature_columns=numbers + embeddings,
        dnn_optimizer=lambda: tf.keras.optimizers.legacy.Adagrad(job.deep_rate),
        dnn_hidden_units=job.hidden_units,
        # Summaries and periodic checkpoints would count against it.
        config=tf.estimator.RunConfig(
            save_summary_steps=0,
            save_checkpoints_steps=None,
            save_checkpoints_secs=None,
            log_step_count_steps=None,
        ),
    )
    clock = Clock(job)
    estimator.train(lambda: batches(job).prefetch(tf.data.AUTOTUNE), [clock], steps=job.steps)
    job.write_summary()
    if job.export_dir:
        receiver = tf.estimator.export.build_parsing_serving_input_receiver_fn(feature_spec(job))
        estimator.export_saved_model(str(job.export_dir), receiver)


if __name__ == "__main__":
    main(Job())
