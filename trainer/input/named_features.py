"""Parsed batches with a tensor for each feature, for users who bring their own model."""

import tensorflow as tf

from widedeep.config import Config
from widedeep.core import MISSING_INT64, MISSING_VALUE, Field, WideDeepError
from widedeep.data.shards.prepare import Shards
from widedeep.model.features.parsing import Parsed, is_present, is_ragged, parse_fields
from widedeep.model.features.reader import FeatureReader
from widedeep.model.heads import Head
from widedeep.model.heads.multi import head_of
from widedeep.trainer.input.batches import WINDOW_ROWS
from widedeep.trainer.input.records import Records, without_autograph


def named_dataset(shards: Shards, config: Config, batch_size: int) -> tf.data.Dataset:
    if batch_size < 1:
        raise WideDeepError(f"batch_size must be at least 1, got {batch_size}.")
    reader = FeatureReader(config)
    schema, specs = reader.schema, reader.tensor_specs()
    heads = {name: head_of(label, schema) for name, label in config.labels.items()}

    def column(parsed: Parsed, field: Field) -> tf.Tensor:
        if is_ragged(field):
            gap = MISSING_VALUE["float" if field.fractions else field.kind]
            return parsed.lists[field.name].to_tensor(gap)
        return parsed.matrix([field]) if field.length else parsed[field.name]

    def to_batch(examples: tf.Tensor) -> tuple:
        parsed = parse_fields(examples, schema.training_fields, plain=shards.plain)
        columns = {field.name: column(parsed, field) for field in schema.training_fields}
        features = {name: _cast(columns[name], spec.dtype) for name, spec in specs.items()}
        labels = {name: _label(columns[name], head) for name, head in heads.items()}
        weights = [tf.cast(columns[schema.weight.name], tf.float32)] if schema.weight else []
        return features, labels if schema.labels else labels[schema.label.name], *weights

    examples = Records.of(shards).examples().shuffle(WINDOW_ROWS, seed=config.train.seed)
    batches = examples.apply(tf.data.experimental.assert_cardinality(shards.rows)).batch(batch_size)
    return batches.map(without_autograph(to_batch), tf.data.AUTOTUNE).prefetch(2)


def _label(values: tf.Tensor, head: Head) -> tf.Tensor:
    """The class's index or the value; -1 or NaN where a row lacks one of several labels."""
    if head.schema.classes:
        return tf.where(is_present(values), head.targets(values), -1)
    return _cast(values, tf.float64 if head.schema.label.offset else tf.float32)


def _cast(values: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
    if values.dtype != tf.int64:
        return tf.cast(values, dtype)
    missing = tf.equal(values, MISSING_INT64)
    if dtype == tf.string:
        return tf.where(missing, "", tf.strings.as_string(values))
    return tf.where(missing, tf.constant(float("nan"), dtype), tf.cast(values, dtype))
