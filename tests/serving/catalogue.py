"""A tiny SavedModel with `recommend`, whose answer shows what it was sent.

An item scores `age + recency - place`, where `place` is its index in ITEMS, and `recency` sums
each history item's place times its position, counted from 1. So the order of ITEMS is the order of
every answer, and the scores tell the age and the history's order.
"""

import json

import tensorflow as tf

from widedeep.serving.runtime.saved_model import METADATA_FILE

# The last is no float64.
ITEMS = [*map(str, range(18)), "[a|b]", str(2**53 + 1)]


def schema_of(kind):
    features = [
        {"name": "history", "kind": kind, "list": True, "separator": "|"},
        {"name": "age", "kind": "float"},
        {"name": "item", "kind": kind},
        {"name": "year", "kind": "int64"},
    ]
    return {
        "version": 1,
        "task": "binary",
        "classes": ["0", "1"],
        "features": features,
        "label": {"name": "y", "kind": "int64"},
        "missing": ["?"],
        "context": ["history", "age"],
        "recommender": {"item": "item", "history": "history", "item_features": ["year"]},
    }


def items_of(kind):
    return [item for item in ITEMS if kind == "bytes" or item.isdigit()]


def save_model(folder, kind):
    """As in an export, all signatures of Examples share one input tensor."""
    v1, schema = tf.compat.v1, schema_of(kind)
    with tf.Graph().as_default(), v1.Session() as session:
        examples = v1.placeholder(tf.string, [None])
        tensors = {
            each["name"]: v1.placeholder(tf.float32 if each["kind"] == "float" else tf.string)
            for each in schema["features"]
        }
        count = tf.shape(examples)[0]
        calls = {
            "recommend": _recommend(examples, kind),
            "predict": {"probabilities": tf.fill([count, 2], 0.5)},
            "schema": {"schema": tf.fill([count], json.dumps(schema))},
        }
        signatures = {
            name: v1.saved_model.predict_signature_def({"examples": examples}, outputs)
            for name, outputs in calls.items()
        }
        signatures["features"] = v1.saved_model.predict_signature_def(
            tensors, {"probabilities": tf.fill([tf.size(tensors["age"]), 2], 0.5)}
        )
        profile = {"tensor": tf.zeros([1]).name, "features": []}
        builder = v1.saved_model.Builder(str(folder))
        builder.add_meta_graph_and_variables(session, ["serve"], signatures)
        builder.save()
    (folder / METADATA_FILE).parent.mkdir()
    (folder / METADATA_FILE).write_text(json.dumps({"schema": schema, "profile": profile}))


def _recommend(examples, kind):
    items = tf.constant(items_of(kind))
    ids = tf.io.RaggedFeature(tf.int64 if kind == "int64" else tf.string)
    features = {
        "history": ids,
        "age": tf.io.FixedLenFeature([], tf.float32, 0.0),
        "widedeep/exclude": ids,
        "widedeep/k": tf.io.FixedLenFeature([], tf.int64, 10),
    }
    parsed = tf.io.parse_example(examples, features)

    def matches(name):
        """[users, listed items, catalogue]"""
        texts = tf.strings.as_string(parsed[name]) if kind == "int64" else parsed[name]
        return tf.cast(tf.equal(texts.to_tensor()[:, :, None], items), tf.float32)

    seen, places = matches("history"), tf.range(items.shape[0], dtype=tf.float32)
    positions = tf.cast(tf.range(tf.shape(seen)[1]) + 1, tf.float32)
    recency = tf.reduce_sum(seen * positions[:, None] * places, [1, 2])
    is_left = tf.equal(tf.reduce_sum(tf.concat([seen, matches("widedeep/exclude")], 1), 1), 0.0)

    k = parsed["widedeep/k"]
    in_range = tf.reduce_all((k >= 1) & (k <= 1000))
    with tf.control_dependencies([tf.Assert(in_range, ["k is out of range"])]):
        is_best = is_left & (tf.cumsum(tf.cast(is_left, tf.int64), 1) <= k[:, None])
    count = tf.shape(examples, tf.int64)[0]
    sizes = tf.reduce_sum(tf.cast(is_best, tf.int32), 1)

    def best(values):
        kept = tf.boolean_mask(tf.broadcast_to(values, tf.shape(is_best)), is_best)
        shape = tf.stack([count, tf.reduce_max(tf.concat([k, [0]], 0))])
        return tf.RaggedTensor.from_row_lengths(kept, sizes, validate=False).to_tensor(shape=shape)

    scores = (parsed["age"] + recency)[:, None] - places
    return {"items": best(items), "scores": best(scores), "sizes": sizes}
