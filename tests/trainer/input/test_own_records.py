"""Checking a user's TFRecords, and training on them or on a copy."""

import hashlib
import json
import logging
from collections import Counter

import google_crc32c
import keras
import numpy as np
import pyarrow as pa
import pytest
import tensorflow as tf

from widedeep import api
from widedeep.config import Config, schema_of
from widedeep.core import WideDeepError
from widedeep.data.decoding import Examples
from widedeep.data.encoding import encode_examples
from widedeep.data.inference.infer import infer_config
from widedeep.data.shards import prepare, records
from widedeep.data.sources import drawn, open_source, tfrecords
from widedeep.trainer.input.record_parser import parse_records
from widedeep.trainer.input.split import split_rows
from widedeep.trainer.resolve import TrainingRequest, resolve
from widedeep.trainer.resume import arguments_of
from widedeep.trainer.shard import shard
from widedeep.trainer.stored.model_dir import ModelDir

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


@pytest.fixture
def shard_again(tmp_path):
    """Runs the first two stages. Any `stored` keys make the `model.json` of a run to resume."""

    def run_stages(data, config, **stored):
        folder, request = ModelDir(tmp_path / "model"), TrainingRequest(train=data, config=config)
        if stored:
            values = config.model_dump(mode="json", exclude_none=True)
            folder.path.mkdir(exist_ok=True)
            content = {"version": 1, "config": values, "resolved": values} | stored
            (folder.path / "model.json").write_text(json.dumps(content))
        run = folder.read_run()
        return shard(request, resolve(request, folder, run), folder, run)

    return run_stages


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


def test_records_get_no_copy_if_the_user_says_so(table, tmp_path):
    shards = shards_of(write(tmp_path / "in", table), reshuffle=False)
    files = [(file.path.name, file.rows, file.gzip) for file in shards.files]
    assert files == [("a", 20_000, False), ("b", 4000, True)]
    assert (shards.folder, shards.plain, shards.shuffled) == (None, True, False)


def test_by_default_records_get_the_copy_that_a_reshuffle_makes(table, tmp_path):
    """Also those that look shuffled, as no test finds every order."""
    shards = shards_of(write(tmp_path / "in", table))
    assert shards.folder and shards.shuffled
    assert shards.fingerprint == shards_of(tmp_path / "in", None, reshuffle=True).fingerprint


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
@pytest.mark.slow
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
    folder = write(tmp_path / "in", table, {15_000: empty})
    assert not shards_of(folder).plain
    assert not shards_of(folder, reshuffle=False).plain


def test_one_feature_list_among_examples_is_not_skipped(table, tmp_path, caplog):
    context = tf.train.Example.FromString(one_row(table.drop(["seen", "stays"]))).features
    steps = {"seen": {"int64_list": {"value": [7]}}, "stays": {"float_list": {"value": [1]}}}
    lists = {"feature_list": {name: {"feature": [step]} for name, step in steps.items()}}
    sequence = tf.train.SequenceExample(context=context, feature_lists=lists)
    without_lists = table.drop(["seen", "stays"])
    folder = write(tmp_path / "in", without_lists, {15_000: sequence.SerializeToString()})
    assert shards_of(folder, reshuffle=False).folder
    assert "holds SequenceExamples" in caplog.text


def test_a_key_that_no_record_has_is_warned_of(table, tmp_path, caplog):
    shards_of(write(tmp_path / "in", table.drop(["price"])))
    assert "has 'price'." in caplog.text


@pytest.mark.parametrize("data", [{}, {"reshuffle": False}])
def test_a_run_resumes_on_the_rows_that_it_began_with(table, tmp_path, data, shard_again):
    folder, config = write(tmp_path / "in", table), Config.from_dict(CONFIG | {"data": data})
    first = shard_again(folder, config)
    again = shard_again(folder, config, inputs=first.inputs, arguments=arguments_of(config))
    assert again.train == first.train and again.train.shuffled == (not data)
    assert (tmp_path / "model" / "shards").exists() == (not data)


@pytest.mark.parametrize("data", [{}, {"reshuffle": False}])
def test_a_run_of_an_earlier_release_still_holds_out_the_start_of_each_file(
    table, tmp_path, data, shard_again
):
    folder, config = write(tmp_path / "in", table), Config.from_dict(CONFIG | {"data": data})
    checksums = [f"{google_crc32c.value((folder / name).read_bytes()):08x}" for name in "ab"]
    digest = hashlib.sha256(repr(checksums).encode()).hexdigest()[:24]
    before = f"24,000 rows with fingerprint {digest}"
    shards = shard_again(
        folder, config, inputs={"training data": before, "validation data": "none"}
    ).train
    assert shards.describe() == before and not (tmp_path / "model" / "shards").exists()
    held_out = split_rows(config, shards, members=1).validation.parts
    assert [(p.path.name, p.skip, p.rows) for p in held_out] == [("a", 0, 2000), ("b", 0, 400)]


@pytest.mark.slow
@pytest.mark.parametrize("converted", [False, True])
def test_nothing_is_kept_that_was_learned_after_a_file_changed(table, tmp_path, converted):
    """Whole records are appended, which no checksum of a record shows."""
    folder, config = write(tmp_path / "in", table[:5000]), Config.from_dict(CONFIG)
    if converted:
        api.convert(input=folder, config=config, output=(folder := tmp_path / "shards"))
    file = min(folder.glob("[!_]*"))

    def append(batch, logs):
        file.write_bytes(file.read_bytes() * (2 if batch == 3 else 1))

    with pytest.raises(WideDeepError, match=f"{file.name} changed while it was in use"):
        api.train(
            train=folder,
            config=config,
            model_dir=tmp_path / "model",
            set={"data.reshuffle": False, "train.checkpoint_seconds": 1000},
            callbacks=[keras.callbacks.LambdaCallback(on_train_batch_end=append)],
        )
    assert not (tmp_path / "model" / "model.json").exists()


def test_open_kinds_come_from_a_sample_but_classes_and_rare_keys_from_all(
    table, tmp_path, monkeypatch
):
    monkeypatch.setattr(drawn, "DRAWN_ROWS", 100)
    rare = one_row(table, y=pa.array([2]), coupon=pa.array([7]))
    features = {"price": "numeric", "city": "categorical", "coupon": "categorical"}
    features = {name: {"type": kind} for name, kind in features.items()}
    config = Config.from_dict({"label": {"column": "y"}, "features": features})
    decoded, column = Counter(), Examples.column

    def counted(examples, name):
        decoded[name] += examples.rows
        return column(examples, name)

    monkeypatch.setattr(Examples, "column", counted)
    inferred = infer_config(write(tmp_path / "in", table, {ROWS - 1: rare}), config).config
    assert decoded == {"price": 100, "city": 100, "coupon": 100 + ROWS, "y": ROWS}
    assert inferred.label.classes == ("0", "1", "2")
    assert [each.kind for each in inferred.features.values()] == ["float", "bytes", "int64"]

    other_kind = one_row(table, city=pa.array([5]), coupon=pa.array([7]))
    mixed = infer_config(write(tmp_path / "mixed", table, {ROWS - 1: other_kind}), config)
    with pytest.raises(WideDeepError, match=r"record 4,?000.*city"):
        prepare.prepare_shards(mixed.source, mixed.config, tmp_path / "work")


@pytest.mark.parametrize(
    ("label", "values", "rows_read", "classes"),
    [
        ({"task": "binary"}, [0, 1] * (ROWS // 2), 100, ("0", "1")),
        ({"classes": ["a", "b"]}, [b"a"] * (ROWS - 1) + [b"b"], 100, ("a", "b")),
        # The sample lacks a class.
        ({"task": "binary"}, [0] * (ROWS - 2) + [1, 1], 100 + ROWS, ("0", "1")),
        # The rarer word is the positive class, which only all rows show for sure.
        ({"task": "binary"}, ([b"a"] + [b"b"] * 4) * (ROWS // 5), 100 + ROWS, ("b", "a")),
    ],
)
def test_a_sample_gives_the_classes_where_no_other_row_could_change_them(
    table, tmp_path, monkeypatch, label, values, rows_read, classes
):
    monkeypatch.setattr(drawn, "DRAWN_ROWS", 100)
    folder, parsed, parse = write(tmp_path / "in", table.set_column(0, "y", [values])), [], Examples
    monkeypatch.setattr(tfrecords, "Examples", lambda rows: parsed.append(len(rows)) or parse(rows))
    given = {"label": {"column": "y", **label}, "features": {"price": {"type": "numeric"}}}
    inferred = infer_config(folder, Config.from_dict(given)).config.label
    assert (inferred.classes, sum(parsed)) == (classes, rows_read)
    assert inferred.kind == ("int64" if classes[0] == "0" else "bytes")


def test_a_third_class_that_the_sample_lacks_is_refused_with_its_record(
    table, tmp_path, monkeypatch
):
    monkeypatch.setattr(drawn, "DRAWN_ROWS", 100)
    folder = write(tmp_path / "in", table, {ROWS - 1: one_row(table, y=pa.array([2]))})
    given = {"label": {"column": "y", "task": "binary"}, "features": {"price": {"type": "numeric"}}}
    inferred = infer_config(folder, Config.from_dict(given))
    with pytest.raises(WideDeepError, match=r"record 4,?000.*not one of the label's classes"):
        prepare.prepare_shards(inferred.source, inferred.config, tmp_path / "work")
