"""An Estimator with the columns that a team would usually write, for TensorFlow 2.15.

    usual_estimator.py FOLDER

FOLDER holds `rows.tfrecord` and `job.json`, which describes its columns, and gets `export`.
"""

import json
import sys
import tempfile
from itertools import combinations
from pathlib import Path
from typing import Any

import tensorflow as tf

fc = tf.feature_column
BATCH_SIZE = 128


def feature_columns(job: dict[str, Any]) -> tuple[list[Any], list[Any]]:
    wide, deep = [], []
    for name, each in job["numbers"].items():
        scale = (lambda x, e=each: (x - e["mean"]) / e["spread"]) if job["scaled"] else None
        deep.append(fc.numeric_column(name, default_value=each["mean"], normalizer_fn=scale))
        raw = fc.numeric_column(name, default_value=each["mean"])
        wide.append(fc.bucketized_column(raw, each["boundaries"]))
    for name, values in job["categories"].items():
        if values:
            wide.append(column := fc.categorical_column_with_vocabulary_list(name, values))
            deep.append(fc.indicator_column(column))
        else:
            wide.append(column := fc.categorical_column_with_hash_bucket(name, 10_000))
            deep.append(fc.embedding_column(column, 8))
    pairs = list(combinations(job["categories"], 2))[:3]
    return wide + [fc.crossed_column(pair, 10_000) for pair in pairs], deep


def main(folder: Path) -> None:
    job = json.loads((folder / "job.json").read_text(encoding="utf-8"))
    wide, deep = feature_columns(job)
    spec = fc.make_parse_example_spec(wide + deep)
    label = tf.io.FixedLenFeature([], tf.int64 if job["classes"] else tf.float32)

    def parse(examples: tf.Tensor) -> tuple[dict[str, Any], tf.Tensor]:
        features = tf.io.parse_example(examples, spec | {"label": label})
        return features, features.pop("label")

    def batches() -> tf.data.Dataset:
        rows = tf.data.TFRecordDataset(str(folder / "rows.tfrecord")).shuffle(50_000, seed=0)
        return rows.repeat(job["epochs"]).batch(BATCH_SIZE).map(parse).prefetch(2)

    # The 1.x classes sum the loss over a batch, which these usual step sizes assume.
    classes = tf.compat.v1.estimator
    make = (
        classes.DNNLinearCombinedClassifier
        if job["classes"]
        else classes.DNNLinearCombinedRegressor
    )
    with tempfile.TemporaryDirectory() as model_dir:
        estimator = make(
            model_dir=model_dir,
            linear_feature_columns=wide,
            linear_optimizer=tf.compat.v1.train.FtrlOptimizer(0.05),
            dnn_feature_columns=deep,
            dnn_optimizer=tf.compat.v1.train.AdagradOptimizer(0.02),
            dnn_hidden_units=[100, 50],
            config=tf.estimator.RunConfig(tf_random_seed=0, save_summary_steps=0),
            **({"n_classes": job["classes"]} if job["classes"] else {}),
        )
        estimator.train(batches)
        receiver = tf.estimator.export.build_parsing_serving_input_receiver_fn(spec)
        estimator.export_saved_model(str(folder / "export"), receiver)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
