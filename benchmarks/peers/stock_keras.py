"""The same model in stock Keras 3: a layer a feature, `fit`, and a hand-written receiver."""

from typing import Any

import keras
import tensorflow as tf
from job import Job

from examples import batches, feature_spec, scale


def build_model(job: Job) -> keras.Model:
    numbers = keras.Input([len(job.numbers)], name="numbers")
    ids = {name: keras.Input([], dtype="int64", name=name) for name in job.buckets}
    wide, deep = [], [numbers]
    for name, buckets in job.buckets.items():
        wide.append(keras.layers.Embedding(buckets, 1, "zeros", name=f"wide_{name}")(ids[name]))
        deep.append(keras.layers.Embedding(buckets, job.embedding_dim)(ids[name]))
    hidden = keras.layers.Concatenate()(deep)
    for units in job.hidden_units:
        hidden = keras.layers.Dense(units, "relu")(hidden)
    logits = keras.layers.Add()([keras.layers.Dense(1)(hidden), *wide])
    return keras.Model({"numbers": numbers, **ids}, logits)


def main(job: Job) -> None:
    hashers = {name: keras.layers.Hashing(buckets) for name, buckets in job.buckets.items()}

    def preprocess(features: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        numbers = scale(tf.concat([features[name] for name in job.numbers], axis=1))
        return {"numbers": numbers, **{n: hashers[n](features[n])[:, 0] for n in hashers}}

    model = build_model(job)
    optimizers = keras.optimizers.OptimizerMap(
        default_optimizer=keras.optimizers.Adagrad(job.deep_rate),
        optimizer_map={"wide_.*": keras.optimizers.Ftrl(job.wide_rate)},
    )
    model.compile(
        keras.optimizers.MultiOptimizer(optimizers),
        keras.losses.BinaryCrossentropy(from_logits=True),
    )
    dataset = batches(job).map(lambda x, y: (preprocess(x), y), tf.data.AUTOTUNE)
    clock = keras.callbacks.LambdaCallback(on_train_batch_end=lambda step, logs: job.tick(step + 1))
    model.fit(
        dataset.prefetch(tf.data.AUTOTUNE), steps_per_epoch=job.steps, callbacks=[clock], verbose=0
    )
    job.write_summary()
    if not job.export_dir:
        return

    def predict(examples: tf.Tensor) -> dict[str, Any]:
        features = preprocess(tf.io.parse_example(examples, feature_spec(job)))
        return {"logistic": tf.sigmoid(model(features, training=False))}

    archive = keras.export.ExportArchive()
    archive.track(model)
    archive.add_endpoint("predict", predict, [tf.TensorSpec([None], tf.string, "examples")])
    archive.write_out(str(job.export_dir / "1"), verbose=False)


if __name__ == "__main__":
    main(Job())
