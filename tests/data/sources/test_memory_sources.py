from collections import namedtuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import tensorflow as tf

from widedeep.config import DataConfig
from widedeep.core import WideDeepError
from widedeep.data.encoding import encode_examples
from widedeep.data.inference.infer import infer_config
from widedeep.data.shards.prepare import prepare_shards
from widedeep.data.sources.opening import open_source

COLUMNS = {"n": [1, 2, 3], "v": [[0.5, 1.0], [2.0, 3.0], [4.0, 5.0]], "y": ["a", "b", "a"]}
EXPECTED = COLUMNS | {"y": [b"a", b"b", b"a"]}
ROWS = pa.table(COLUMNS).to_pylist()


def serialized():
    columns = {"n": pa.array([1, 2, 3]), "v": pa.array(COLUMNS["v"], pa.list_(pa.float32()))}
    return encode_examples(columns | {"y": pa.array(EXPECTED["y"])}).to_pylist()


def one_dict_refilled():
    row = {}
    for values in ROWS:
        row.update(values)
        yield row


def dataset():
    return tf.data.Dataset.from_tensor_slices(COLUMNS)


SOURCES = {
    "DataFrame": lambda: pd.DataFrame(COLUMNS, index=[7, 7, 1]).astype({"y": "category"}),
    "Arrow": lambda: pa.table(COLUMNS),
    "arrays": lambda: {name: np.array(values) for name, values in COLUMNS.items()},
    "tensors": lambda: {name: tf.constant(values) for name, values in COLUMNS.items()},
    "list of rows": lambda: ROWS,
    "named tuples": lambda: (namedtuple("Row", row)(**row) for row in ROWS),
    "generator": one_dict_refilled,
    "serialized": lambda: iter(serialized()),
    "protos": lambda: map(tf.train.Example.FromString, serialized()),
    "dataset": dataset,
    "batched dataset": lambda: dataset().batch(2),
    "evenly batched dataset": lambda: dataset().batch(3, drop_remainder=True),
    "dataset of Examples": lambda: tf.data.Dataset.from_tensor_slices(serialized()),
    "batched Examples": lambda: tf.data.Dataset.from_tensor_slices(serialized()).batch(2),
}


@pytest.mark.parametrize("kind", SOURCES)
def test_every_source_gives_the_same_rows(kind, read_wire):
    assert read_wire(SOURCES[kind]()) == EXPECTED


def test_text_lines_map_and_filter_compose(write, read_wire):
    def parse(line):
        y, words = tf.io.decode_csv(line, [0, ""])
        words = tf.strings.split(words)
        return {"y": y, "words": words, "sparse": tf.sparse.from_dense(tf.strings.length(words))}

    lines = tf.data.TextLineDataset(write("t", "0,a bb\n9,x\n1,ccc\n"))
    assert read_wire(lines.map(parse).filter(lambda row: row["y"] < 2)) == {
        "words": [[b"a", b"bb"], [b"ccc"]],
        "sparse": [[1, 2], [3]],
        "y": [0, 1],
    }


def test_the_second_of_a_pair_is_the_column_label():
    pairs = dataset().map(lambda row: ({"n": row["n"]}, row["y"])).batch(2)
    assert infer_config(pairs, label="label").config.label.classes == ("a", "b")


def test_a_generator_is_read_once_and_gives_the_same_shards_again(tmp_path):
    fingerprints = set()
    for data in (iter(ROWS), iter(ROWS), pd.DataFrame(COLUMNS)):
        source = open_source(data, DataConfig())
        config = infer_config(source, label="y").config
        fingerprints.add(prepare_shards(source, config, tmp_path).fingerprint)
    assert len(fingerprints) == len(list(tmp_path.iterdir())) == 1


def test_a_dataframe_keeps_its_ids_exact(read_wire):
    frame = pd.DataFrame(
        {
            "a_id": pd.array([2**53 + 1, None], "Int64"),
            "b_id": pd.Series([2**53 + 1, np.nan], dtype=object),
            "c_id": [7.0, np.nan],
            "y": [0, 1],
        }
    )
    columns = read_wire(frame)
    assert [columns[f"{c}_id"] for c in "abc"] == [[2**53 + 1, None]] * 2 + [[7, None]]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (lambda: dataset().repeat(), "never ends"),
        (lambda: tf.data.Dataset.range(3), "must yield serialized Examples or dicts"),
        (lambda: {"x": [1, 2], "y": [1]}, "'y' has 1 values, but 'x' has 2"),
        (lambda: {"x": 1, "y": 0}, "'x' must be an array"),
        (lambda: [(1, 2)], "row 1: expected a dict"),
        (lambda: [b"not an Example"], "record 1: .* is not a serialized tf.train.Example"),
        (lambda: iter([]), "no rows"),
        (lambda: pd.DataFrame({"x": [], "y": []}), "no rows"),
        (lambda: 5, "got int"),
    ],
)
def test_refuses(data, message):
    with pytest.raises(WideDeepError, match=message):
        infer_config(data(), label="y")
