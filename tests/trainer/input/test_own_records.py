"""Training on a user's TFRecords where they lie."""

import json
import logging

import numpy as np
import pyarrow as pa
import pytest
import tensorflow as tf

from widedeep import api
from widedeep.config import Config, schema_of
from widedeep.core import WideDeepError
from widedeep.data.encoding import encode_examples
from widedeep.data.shards import prepare, records
from widedeep.data.sources import open_source
from widedeep.trainer.input.record_parser import parse_records

ROWS = 24_000
CONFIG = {
    "label": {"column": "y", "task": "binary", "kind": "int64", "classes": ["0", "1"]},
    "features": {
        "price": {"type": "numeric", "kind": "float"},
        "city": {"type": "categorical", "kind": "bytes"},
        "day": {"type": "date", "kind": "int64", "date_format": "%Y%m%d"},
        "place": {"type": "numeric", "kind": "float", "length": 2},
        "seen": {"type": "categorical", "kind": "int64", "list": True, "weights": "stays"},
    },
    "model": {"type": "wide", "members": 1},
    "train": {"max_steps": 8, "wide": {"learning_rate": 0.1}},
}


@pytest.fixture(autouse=True)
def small_files_count_as_large(monkeypatch, caplog):
    monkeypatch.setattr(prepare, "LARGE_BYTES", 1)
    monkeypatch.setattr(records, "_READ_BYTES", 1 << 18)
    caplog.set_level(logging.INFO, "widedeep")


@pytest.fixture(scope="module")
def table():
    random = np.random.default_rng(0)
    sizes = random.integers(0, 4, ROWS)
    return pa.table(
        {
            "y": (random.random(ROWS) < 0.1).astype(int),
            "price": pa.array(random.random(ROWS, np.float32), mask=random.random(ROWS) < 0.2),
            "city": pa.array(random.choice([b"a", b"b", b"c"], ROWS).tolist(), pa.binary()),
            "day": 20240101 + random.integers(0, 28, ROWS),
            "place": pa.array(random.random((ROWS, 2)).tolist(), pa.list_(pa.float32())),
            "seen": pa.array([list(range(n)) for n in sizes], pa.list_(pa.int64())),
            "stays": pa.array([[0.5] * n for n in sizes], pa.list_(pa.float32())),
        }
    )


def write(folder, table, changed=()):
    """Two files, of which one is compressed. `changed` maps a row to other bytes."""
    examples = encode_examples({name: table[name] for name in table.column_names}).to_pylist()
    for row, example in dict(changed).items():
        examples[row] = example
    folder.mkdir()
    for name, codec, part in (("a", "", examples[:-4000]), ("b", "GZIP", examples[-4000:])):
        with tf.io.TFRecordWriter(str(folder / name), codec) as writer:
            for example in part:
                writer.write(example)
    return folder


def shards_of(folder, parser=parse_records, **data):
    source = open_source(folder)
    source.parser = parser
    return prepare.prepare_shards(source, Config.from_dict(CONFIG | {"data": data}), folder / ".w")


def one_row(table, **cells):
    columns = {name: table[name][:1] for name in table.column_names}
    return encode_examples(columns | cells)[0].as_py()


def test_the_parser_reads_what_the_decoder_reads(table, tmp_path):
    schema = schema_of(Config.from_dict(CONFIG))
    decoded, parsed = open_source(write(tmp_path / "in", table)), open_source(tmp_path / "in")
    results = []

    def parser(*arguments):
        results.append(parse_records(*arguments))
        return results[-1]

    parsed.parser = parser
    batches = (source.batches(schema.training_fields, schema) for source in (decoded, parsed))
    for expected, actual in zip(*batches, strict=True):
        for field in schema.training_fields:
            assert actual.wire(field.name).to_pylist() == expected.wire(field.name).to_pylist()
    assert len(results) > 8
    assert all(result.plain for result in results)


def test_shuffled_records_get_no_copy(table, tmp_path):
    shards = shards_of(write(tmp_path / "in", table))
    files = [(file.path.name, file.rows, file.gzip) for file in shards.files]
    assert files == [("a", 20_000, False), ("b", 4000, True)]
    assert (shards.folder, shards.plain) == (None, True)
    assert shards_of(tmp_path / "in", reshuffle=True).folder


@pytest.mark.parametrize("column", ["y", "price", "city", "day"])
@pytest.mark.parametrize("rows_sorted_together", [ROWS, 4000])
def test_ordered_records_get_a_copy(table, tmp_path, caplog, column, rows_sorted_together):
    starts = range(0, ROWS, rows_sorted_together)
    parts = [table.slice(start, rows_sorted_together).sort_by(column) for start in starts]
    assert shards_of(write(tmp_path / "in", pa.concat_tables(parts))).folder
    assert f"{column!r} changes along" in caplog.text
    assert not shards_of(tmp_path / "in", reshuffle=False).folder


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ({"y": pa.array([2])}, "'y': 2 is not one of the label's classes"),
        ({"y": pa.array([None], pa.int64())}, "'y': the label is empty"),
        ({"price": pa.array([3])}, "'price': 'int64' is its kind"),
        ({"city": pa.array([[b"a", b"b"]])}, "'city'.* has 2 values"),
        ({"day": pa.array([20240231])}, "'day': 20240231 is not a date"),
        ({"seen": pa.array([[1] * 9])}, "'stays'.* weights for the 9 values"),
    ],
)
def test_a_fault_is_named_as_the_decoder_names_it(table, tmp_path, cells, message):
    folder = write(tmp_path / "in", table, {20_006: one_row(table, **cells)})
    for parser in (parse_records, None):
        with pytest.raises(WideDeepError, match=f"b, record 7, column {message}"):
            shards_of(folder, parser)


def test_bytes_that_are_no_example_are_named(table, tmp_path):
    with pytest.raises(WideDeepError, match=r"a, record 10: .* is not a serialized"):
        shards_of(write(tmp_path / "in", table, {9: b"\x0a\xff"}))


def test_a_typed_empty_list_is_missing(table, tmp_path):
    empty = one_row(table, price=pa.array([[]], pa.list_(pa.float32())))
    shards = shards_of(write(tmp_path / "in", table, {15_000: empty}))
    assert (shards.folder, shards.plain) == (None, False)


def test_one_feature_list_among_examples_is_not_skipped(table, tmp_path, caplog):
    context = tf.train.Example.FromString(one_row(table.drop(["seen", "stays"]))).features
    steps = {"seen": {"int64_list": {"value": [7]}}, "stays": {"float_list": {"value": [1]}}}
    lists = {"feature_list": {name: {"feature": [step]} for name, step in steps.items()}}
    sequence = tf.train.SequenceExample(context=context, feature_lists=lists)
    without_lists = table.drop(["seen", "stays"])
    folder = write(tmp_path / "in", without_lists, {15_000: sequence.SerializeToString()})
    assert shards_of(folder).folder
    assert "holds SequenceExamples" in caplog.text


def test_a_key_that_no_record_has_is_warned_of(table, tmp_path, caplog):
    shards_of(write(tmp_path / "in", table.drop(["price"])))
    assert "has 'price'." in caplog.text


@pytest.mark.parametrize("began_on_a_copy", [False, True])
def test_a_run_resumes_on_the_rows_that_it_began_with(table, tmp_path, began_on_a_copy):
    folder, model_dir = write(tmp_path / "in", table), tmp_path / "model"
    arguments = {"train": folder, "config": Config.from_dict(CONFIG), "model_dir": model_dir}
    api.train(**arguments, set={"data.reshuffle": True} if began_on_a_copy else {})
    before = json.loads((model_dir / "model.json").read_text())["inputs"]
    assert api.train(**arguments, set={"train.max_steps": 16}).steps == 16
    assert json.loads((model_dir / "model.json").read_text())["inputs"] == before
    assert (model_dir / "shards").exists() == began_on_a_copy
