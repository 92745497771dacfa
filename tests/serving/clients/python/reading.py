"""Reads a client's log with TensorFlow."""

import time

import tensorflow as tf

from widedeep.core.messages import build_classes

# Unlike a map, a list of entries shows a key that is there twice.
_Keys = build_classes(
    Example={"features": (1, "Features")},
    Features={"feature": (1, ["Entry"])},
    Entry={"key": (1, "string")},
)["Example"]


def files_in(folder):
    return sorted(folder.glob("*/*.tfrecord"))


def row_of(record):
    """A feature's one value, or else its list."""
    keys = [entry.key for entry in _Keys.FromString(record).features.feature]
    assert len(keys) == len(set(keys)), keys
    row = {}
    for name, feature in tf.train.Example.FromString(record).features.feature.items():
        values = list(getattr(feature, feature.WhichOneof("kind")).value)
        values = [value.decode() if isinstance(value, bytes) else value for value in values]
        row[name] = values[0] if len(values) == 1 else values
    return row


def rows_in(*files):
    records = tf.data.TFRecordDataset(list(map(str, files))).as_numpy_iterator() if files else ()
    return list(map(row_of, records))


def logged(folder):
    return rows_in(*files_in(folder))


def ids_in(folder):
    return [row["widedeep/request_id"] for row in logged(folder)]


def own_keys(rows):
    return [{k: v for k, v in row.items() if not k.startswith("widedeep/")} for row in rows]


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)
