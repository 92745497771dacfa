"""TFRecords that other tools wrote."""

import pytest
import tensorflow as tf
from google.protobuf.empty_pb2 import Empty

from widedeep import api
from widedeep.config import schema_of
from widedeep.core import WideDeepError
from widedeep.core.schema import REQUEST_ID
from widedeep.core.wire import field_header
from widedeep.data.inference.infer import infer_config
from widedeep.data.shards.prepare import prepare_shards
from widedeep.data.sources import example_lists
from widedeep.data.sources.opening import open_source

NO_KIND, EMPTY = tf.train.Feature(), tf.train.Feature(int64_list={})


def feature(values):
    if isinstance(values, tf.train.Feature):
        return values
    values = values if isinstance(values, list) else [values]
    kind = {int: "int64_list", float: "float_list", bytes: "bytes_list"}[type(values[0])]
    return tf.train.Feature(**{kind: {"value": values}})


def example(**features):
    return tf.train.Example(features={"feature": {k: feature(v) for k, v in features.items()}})


@pytest.fixture
def records(tmp_path):
    def write(name, examples, compression=""):
        path = tmp_path / "in" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        with tf.io.TFRecordWriter(str(path), compression) as writer:
            for message in examples:
                writer.write(message.SerializeToString())
        return path

    return write


def test_a_messy_folder_is_one_dataset(records, write, read_wire, tmp_path):
    records("a.gz", [example(y=0, age=30, word=b" NA")])
    records("deep/er/b.csv", [example(y=1, age=NO_KIND, word=b"x", tags=[b"a", b"b"])], "GZIP")
    records("empty", [])
    records("empty.gz", [], "GZIP")
    records("z", [example(y=1, age=EMPTY, tags=b"c"), example(y=0, age=40)])
    for marker in ("_SUCCESS", ".a.crc", "_temporary/0/part-0"):
        write(f"in/{marker}", "junk")
    assert read_wire(tmp_path / "in") == {
        "age": [30, None, None, 40],
        "tags": [None, [b"a", b"b"], [b"c"], None],
        "word": [b" NA", b"x", None, None],
        "y": [0, 1, 1, 0],
    }
    config = infer_config(tmp_path / "in", label="y").config
    assert (config.data.trim, config.data.missing) == (False, ())
    shards = prepare_shards(tmp_path / "in", config, tmp_path / "work")
    assert (shards.rows, shards.plain) == (4, False)

    in_place = infer_config(tmp_path / "in", label="y", overrides=["data.reshuffle=false"]).config
    files = prepare_shards(tmp_path / "in", in_place, tmp_path / "unused").files
    assert [(f.path.name, f.rows, f.gzip) for f in files] == [
        ("a.gz", 1, False),
        ("b.csv", 1, True),
        ("z", 2, False),
    ]
    assert not (tmp_path / "unused").exists()

    age = api.inspect(tmp_path / "in").columns[0]
    assert (age.name, age.kind, age.missing) == ("age", "int64", 0.5)


def test_a_kind_that_differs_names_both_files(records):
    first = records("a", [example(y=0, price=3), example(y=1, price=4)])
    second = records("b", [example(y=1), example(y=1, price=3.5)])
    with pytest.raises(WideDeepError, match=r"b, record 2, column 'price': 'float'.*a, record 1"):
        infer_config(first.parent, label="y")
    schema = schema_of(infer_config(first, label="y").config)
    (batch,) = open_source(second).batches(schema.features, schema)
    assert batch.wire("price").to_pylist() == [None, 3.5]
    text = records("d", [example(y=1), example(y=1, price=b"3")])
    with pytest.raises(WideDeepError, match=r"d, record 2, column 'price'.*must be 'int64'"):
        list(open_source(text).batches(schema.features, schema))
    with pytest.raises(WideDeepError, match=r"c, record 1, column 'price'.*has 2 values"):
        list(open_source(records("c", [example(price=[1, 2])])).batches(schema.features, schema))
    with pytest.raises(WideDeepError, match="no column 'price'"):
        list(open_source(records("d", [example(cost=1)])).batches(schema.features, schema))


def test_faults_name_the_file(records, write, tmp_path):
    with pytest.raises(WideDeepError, match="in has no rows"):
        infer_config(records("empty", []).parent, label="y")
    good = records("good", [example(y=n % 2, x=n) for n in range(9)])
    with pytest.raises(WideDeepError, match="no column 'label'"):
        infer_config(good, label="label")
    for content, message in [
        (good.read_bytes()[:-1], "bad, record 9: truncated"),
        (b"\1" + good.read_bytes()[1:], "bad is corrupt"),
        (b"a,b\n1,2\n", r"both TFRecords .*bad"),
    ]:
        write("in/bad", content)
        with pytest.raises(WideDeepError, match=message):
            infer_config(tmp_path / "in", label="y")


def test_feature_lists_become_lists_and_say_so(records, caplog, tmp_path):
    def sequence(y, *steps):
        lists = {"clicks": {"feature": [feature(step) for step in steps]}}
        context = example(y=y).features
        return tf.train.SequenceExample(context=context, feature_lists={"feature_list": lists})

    path = records("s", [sequence(0, [b"a", b"b"], b"c"), sequence(1), sequence(1, b"a")])
    assert api.inspect(path).format == "SequenceExample"
    config = infer_config(path, label="y", overrides=["data.reshuffle=false"]).config
    assert "feature lists (clicks)" in caplog.text
    [file] = prepare_shards(path, config, tmp_path / "work").files
    written = next(iter(tf.data.TFRecordDataset(file.path).batch(9)))
    clicks = tf.io.parse_example(written, {"clicks": tf.io.RaggedFeature(tf.string)})["clicks"]
    assert sorted(clicks.to_list()) == [[], [b"a"], [b"a", b"b", b"c"]]


def example_list(context, *candidates):
    """An ExampleListWithContext, which has its candidates in field 1 and its context in 2."""
    parts = [(1, each.SerializeToString()) for each in candidates]
    parts += [(2, context.SerializeToString())] if context else []
    data = b"".join(field_header(number, len(part)) + part for number, part in parts)
    return Empty.FromString(data)


LISTS = [
    example_list(example(user=b"u0")),
    example_list(example(user=b"u1", item=9), example(y=1, item=4), example(y=0)),
    example_list(None, example(y=0, item=5)),
]


@pytest.mark.parametrize("chunk_bytes", [1, 1000])
def test_lists_give_a_row_a_candidate_and_a_group_a_record(
    records, read_wire, monkeypatch, tmp_path, chunk_bytes
):
    monkeypatch.setattr(example_lists, "CHUNK_BYTES", chunk_bytes)
    records("a", LISTS)
    folder = records("b", LISTS[1:2], "GZIP").parent
    source = open_source(folder)
    assert (source.own_group, source.own_context) == (REQUEST_ID, ["user"])
    settings = [f"data.group={REQUEST_ID}", "data.reshuffle=false"]
    config = infer_config(folder, label="y", overrides=settings).config
    columns = read_wire(folder, config)
    groups = columns.pop(REQUEST_ID)
    assert [groups.index(group) for group in groups] == [0, 0, 2, 3, 3]
    assert columns == {
        "item": [4, 9, 5, 4, 9],
        "user": [b"u1", b"u1", None, b"u1", b"u1"],
        "y": [1, 0, 0, 1, 0],
    }
    found = api.inspect(folder)
    assert (found.format, found.rows) == ("ExampleListWithContext", 5)
    assert list(found.files.values()) == [3, 1]

    [file] = prepare_shards(folder, config, tmp_path / "work").files
    written = next(iter(tf.data.TFRecordDataset(file.path).batch(9)))
    parsed = tf.io.parse_example(written, {"item": tf.io.FixedLenFeature([], tf.int64)})
    assert sorted(parsed["item"].numpy()) == [4, 4, 5, 9, 9]

    bad = records("c", [*LISTS, example_list(None, example(y=1), example(y=0, item=[1, 2]))])
    with pytest.raises(WideDeepError, match="c, record 4, candidate 2, column 'item'"):
        read_wire(bad, config)


def test_lists_and_examples_do_not_mix(records):
    lists, examples = records("a", LISTS), records("b", [example(y=1, item=3)])
    with pytest.raises(WideDeepError, match="b holds Example records, where ExampleListWith"):
        infer_config([lists, examples], label="y")
    with pytest.raises(WideDeepError, match="a holds ExampleListWithContext records, where"):
        infer_config([examples, lists], label="y")
    with pytest.raises(WideDeepError, match="c has no rows"):
        infer_config(records("c", LISTS[:1]), label="y")


def test_a_key_may_be_absent_but_not_misspelled(records, read_wire):
    config = infer_config(records("a", [example(y=n, age=n) for n in (0, 1)]), label="y").config
    assert read_wire(records("b", [example(y=1, height=3)]), config)["age"] == [None]
    with pytest.raises(WideDeepError, match="has 'age', but some have 'Age'"):
        read_wire(records("c", [example(y=1, Age=3)]), config)
    with pytest.raises(WideDeepError, match="has 'age', but some have 'aeg'"):
        read_wire(records("d", [example(y=1, aeg=3)]), config)


def test_warns_of_sorted_records_that_are_not_reshuffled(records, caplog, tmp_path):
    path = records("s", [example(y=n // 100, x=n % 7) for n in range(200)])
    config = infer_config(path, label="y", overrides=["data.reshuffle=false"]).config
    prepare_shards(path, config, tmp_path)
    assert "sorted by its label" in caplog.text


def test_a_float_label_may_have_classes_and_ids_may_have_weights(records):
    rows = [
        example(y=float(n % 2), q_indices=[n, 7][: 1 + n % 2], q_values=[0.5, n + 1.0][: 1 + n % 2])
        for n in range(6)
    ]
    config = infer_config(records("a", rows), label="y").config
    assert (config.label.kind, config.label.classes) == ("float", ("0", "1"))
    assert {name: f.weights for name, f in config.features.items()} == {"q_indices": "q_values"}


@pytest.mark.parametrize(
    ("name", "label"),
    [
        ("tfx_taxi", "tips"),
        ("tfx_external", "payment_type"),
        ("spotify_taxi", "tips"),
        ("gdmix/test.tfrecord", "response"),
        ("tfx_sequence", "i"),
    ],
)
@pytest.mark.slow
def test_real_records_are_all_kept(external_data, name, label, tmp_path):
    path = external_data / "tfrecords" / name
    config = infer_config(path, label=label, overrides=["data.skip_unlabelled=true"]).config
    files = sorted(path.iterdir()) if path.is_dir() else [path]
    original = tf.data.TFRecordDataset(files, "GZIP" if files[0].suffix == ".gz" else "")
    dtype = {"int64": tf.int64, "float": tf.float32, "bytes": tf.string}[config.label.kind]

    def labels(dataset):
        spec = {label: tf.io.RaggedFeature(dtype)}
        parsed = tf.io.parse_example(next(iter(dataset.batch(100_000))), spec)
        return sorted(parsed[label].flat_values.numpy())

    shards = prepare_shards(path, config, tmp_path)
    assert labels(tf.data.TFRecordDataset([f.path for f in shards.files])) == labels(original)
