"""The type mapping, checked against TensorFlow's own reader and messages."""

import datetime as dt
import math
from decimal import Decimal

import pyarrow as pa
import pytest
import tensorflow as tf
from google.protobuf import text_format
from hypothesis import given, settings, strategies as st
from pyspark.ml.linalg import VectorUDT
from pyspark.sql import types as T

from widedeep.core import WideDeepError
from widedeep.core.tfrecord import frame
from widedeep.data.encoding import encode_examples
from widedeep.data.shards.manifest import Manifest
from widedeep.data.spark.records import Serializer


def records_in(folder, compression=""):
    files = sorted(map(str, folder.glob("part-*")))
    return list(tf.data.TFRecordDataset(files, compression).as_numpy_iterator())


def values_of(feature):
    kind = feature.WhichOneof("kind")
    return kind.removesuffix("_list"), list(getattr(feature, kind).value)


def features_of(record):
    features = tf.train.Example.FromString(record).features.feature
    return {name: values_of(feature) for name, feature in features.items()}


def write_examples(path, *texts):
    path.parent.mkdir(parents=True, exist_ok=True)
    with tf.io.TFRecordWriter(str(path)) as writer:
        for text in texts:
            features = text_format.Parse(text, tf.train.Features())
            writer.write(tf.train.Example(features=features).SerializeToString())
    return path


def x(kind, values):
    return f'feature {{ key: "x" value {{ {kind}_list {{ value: {values} }} }} }}'


TYPES = [
    (pa.bool_(), True, ("int64", [1])),
    (pa.int8(), -128, ("int64", [-128])),
    (pa.int16(), 300, ("int64", [300])),
    (pa.int32(), 2**31 - 1, ("int64", [2**31 - 1])),
    (pa.int64(), 2**53 + 1, ("int64", [2**53 + 1])),
    (pa.float32(), 1.5, ("float", [1.5])),
    (pa.float64(), -0.25, ("float", [-0.25])),
    (pa.decimal128(6, 2), Decimal("12.50"), ("float", [12.5])),
    (pa.string(), " NA é ", ("bytes", [" NA é ".encode()])),
    (pa.string(), "", ("bytes", [b""])),
    (pa.binary(), b"\xff\0", ("bytes", [b"\xff\0"])),
    (pa.date32(), dt.date(1969, 12, 31), ("int64", [-86_400])),
    (pa.timestamp("us"), dt.datetime(1970, 1, 2, 0, 0, 1), ("int64", [86_401])),
    (pa.timestamp("us", "UTC"), dt.datetime(1970, 1, 1, 1, tzinfo=dt.UTC), ("int64", [3_600])),
]


@pytest.mark.parametrize(("arrow_type", "value", "expected"), TYPES, ids=str)
def test_each_type_is_written_and_read_back(
    tmp_path, save, load, schema_of, arrow_type, value, expected
):
    columns = {
        "one": pa.array([value, None, None], arrow_type),
        "many": pa.array([[value, value], None, []], pa.list_(arrow_type)),
    }
    save(columns, tmp_path)
    kind, values = expected
    assert list(map(features_of, records_in(tmp_path))) == [
        {"one": expected, "many": (kind, values * 2)},
        {},
        {"many": (kind, [])},
    ]
    assert load(tmp_path, schema_of(columns)).to_pydict() == pa.table(columns).to_pydict()


def test_a_null_inside_an_array_keeps_its_position(tmp_path, save, load):
    save({"i": [[1, None]], "f": [[None, 2.0]], "s": [[None, "a"]]}, tmp_path)
    (written,) = map(features_of, records_in(tmp_path))
    assert written["i"] == ("int64", [1, -(2**63)])
    assert written["s"] == ("bytes", [b"", b"a"])
    assert math.isnan(written["f"][1][0]) and written["f"][1][1] == 2
    assert load(tmp_path)["i"].to_pylist() == [[1, None]]


def test_a_long_sparse_vector_is_expanded_a_few_rows_at_a_time():
    serializer = Serializer(T.StructType().add("v", VectorUDT()), "Example")
    size = 1 << 21
    rows = [{"type": 0, "size": size, "indices": [row], "values": [7.0]} for row in range(3)]
    parts = list(serializer.records(pa.record_batch({"v": rows})))
    assert list(map(len, parts)) == [2, 1]
    _, last = features_of(parts[1][0].as_py())["v"]
    assert len(last) == size and last[:4] == [0, 0, 7, 0]


steps = st.none() | st.lists(st.lists(st.integers(-(2**62), 2**62), max_size=40), max_size=4)


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.lists(steps, min_size=1, max_size=5))
def test_feature_lists_equal_tensorflows(rows):
    text = [row and [[str(n) for n in step] for step in row] for row in rows]
    schema = T.StructType()
    for name, item in (("n", T.LongType()), ("s", T.StringType())):
        schema.add(name, T.ArrayType(T.ArrayType(item)))
    batch = pa.record_batch(
        {
            "n": pa.array(rows, pa.list_(pa.list_(pa.int64()))),
            "s": pa.array(text, pa.list_(pa.list_(pa.string()))),
        }
    )
    (records,) = Serializer(schema, "SequenceExample").records(batch)
    for record, row in zip(records.to_pylist(), rows, strict=True):
        lists = tf.train.SequenceExample.FromString(record).feature_lists.feature_list
        assert {name: list(map(values_of, lists[name].feature)) for name in lists} == (
            {}
            if row is None
            else {
                "n": [("int64", step) for step in row],
                "s": [("bytes", [b"%d" % n for n in step]) for step in row],
            }
        )


def test_sequence_examples_round_trip(tmp_path, save, load):
    columns = {"id": [1, 2, 3], "steps": [[[0.5], [], [1.5, 2.5]], None, []]}
    save(columns, tmp_path, recordType="SequenceExample")
    first = tf.train.SequenceExample.FromString(records_in(tmp_path)[0])
    assert values_of(first.context.feature["id"]) == ("int64", [1])
    assert len(first.feature_lists.feature_list["steps"].feature) == 3
    assert load(tmp_path, recordType="SequenceExample").to_pydict() == columns


def test_byte_arrays_are_the_records(tmp_path, save, load):
    codec = "org.apache.hadoop.io.compress.GzipCodec"
    save({"raw": [b"\xff", b""]}, tmp_path, recordType="ByteArray", codec=codec)
    assert records_in(tmp_path, "GZIP") == [b"\xff", b""]
    assert load(tmp_path, recordType="ByteArray").to_pydict() == {"byteArray": [b"\xff", b""]}
    with pytest.raises(WideDeepError, match="'raw' holds a null"):
        save({"raw": [b"", None]}, tmp_path, recordType="ByteArray")


def test_rounded_whole_numbers_are_reported(tmp_path, save, caplog):
    save({"price": [0.1, 2.0**24], "id": [1.0, 2.0**24 + 1]}, tmp_path)
    (message,) = caplog.messages
    assert "'id'" in message and "16777217" in message


def test_numbers_that_floats_cannot_tell_apart_are_refused(tmp_path, save):
    with pytest.raises(WideDeepError, match=r"'time' runs from 1700000000\.5 to 1700000003, which"):
        save({"time": [1.7e9 + 0.5, None, 1.7e9 + 3]}, tmp_path / "close")
    assert not list((tmp_path / "close").glob("part-*"))
    save({"sum": [0.1 + 0.2, 0.3], "time": [1.7e9 + 0.5, 1.8e9]}, tmp_path / "apart")


def test_a_whole_quantity_with_fractions_is_read_as_doubles(tmp_path, load):
    examples = encode_examples({"heat": pa.array([97.0, 1.7e9 + 0.5])}).to_pylist()
    (tmp_path / "log.tfrecord").write_bytes(frame(examples))
    assert load(tmp_path).to_pydict() == {"heat": [97.0, 1.7e9 + 0.5]}


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"a": [{"b": 1}]}, {}, "'a' has the type struct<b:bigint>"),
        (
            {"a": pa.array([[("k", 1)]], pa.map_(pa.string(), pa.int8()))},
            {},
            "'a' has the type map",
        ),
        ({"a": [None]}, {}, "'a' has the type void"),
        ({"a": [[[1]]]}, {}, "array of arrays.*SequenceExample"),
        ({"a": [[[[1]]]]}, {"recordType": "SequenceExample"}, "'a' has the type array"),
        ({"a": ["text"]}, {"recordType": "ByteArray"}, "one binary column"),
        ({"a": [1]}, {"recordType": "Row"}, "recordType 'Row' is not supported"),
        ({"a": [1]}, {"codec": "snappy"}, "codec 'snappy' is not supported"),
        ({"a": [1]}, {"writeLocality": "local"}, "writeLocality 'local' is not supported"),
        ({"a": [1]}, {"recordtyp": "Example"}, "Did you mean 'recordType'"),
    ],
)
def test_refusals_come_before_any_work(tmp_path, source, schema_of, columns, options, message):
    with pytest.raises(WideDeepError, match=message):
        source(tmp_path / "out", **options).writer(schema_of(columns), False)
    assert not (tmp_path / "out").exists()


def test_the_manifest_gives_the_schema_in_order(tmp_path, save, source):
    save({"z": [[1]], "day": [dt.date(2024, 1, 1)], "a": pa.nulls(1, pa.float64())}, tmp_path)
    assert source(tmp_path).schema().simpleString() == "struct<z:array<bigint>,day:bigint,a:float>"
    assert [column.date for column in Manifest.load(tmp_path).columns] == [False, True, False]


def test_inference_looks_at_every_file(tmp_path, load):
    write_examples(tmp_path / "part-r-00000", x("int64", [1]), 'feature { key: "never" value {} }')
    write_examples(tmp_path / "part-r-00001")
    late = 'feature { key: "late" value { bytes_list { value: "a" } } }'
    write_examples(tmp_path / "part-r-00002", x("float", [0.5, 2]) + late)
    (tmp_path / "_SUCCESS").touch()
    assert load(tmp_path).to_pydict() == {
        "late": [None, None, "a"],
        "never": [None, None, None],
        "x": [[1.0], None, [0.5, 2.0]],
    }
    write_examples(tmp_path / "part-r-00003", x("bytes", ["a"]))
    with pytest.raises(
        WideDeepError, match=r"'x' is int64 in .*00000, record 1 .* bytes in .*00003"
    ):
        load(tmp_path)


def test_partition_folders_become_columns(tmp_path, load):
    write_examples(tmp_path / "year=2024" / "city=a%2Fb" / "part-0", x("int64", [1]))
    assert load(tmp_path).to_pylist() == [{"x": 1, "year": 2024, "city": "a/b"}]


@pytest.mark.parametrize(
    ("second", "field", "message"),
    [
        (x("int64", [2, 3]), T.LongType(), r"record 2, column 'x': \[2, 3\] has 2 values"),
        (x("int64", [2**31]), T.IntegerType(), "record 2, column 'x': 2147483648 does not fit"),
        (x("int64", [1, 300]), T.ArrayType(T.ByteType()), "record 2, column 'x': 300 does not fit"),
        (x("int64", [2]), T.BooleanType(), "record 2, column 'x': 2 does not fit bool"),
        (x("int64", [2**50]), T.DateType(), "record 2, column 'x': .* does not fit date"),
        (x("int64", [2]), T.StringType(), "record 1, column 'x': 'int64' .* asks for bytes"),
        (x("int64", [2]), T.ArrayType(T.ArrayType(T.LongType())), "is no feature list"),
        ("", T.StructField("x", T.LongType(), False), "record 2, column 'x': None is not allowed"),
    ],
)
def test_what_does_not_fit_the_schema_is_located(tmp_path, load, second, field, message):
    path = write_examples(tmp_path / "data", x("int64", [1]), second)
    field = field if isinstance(field, T.StructField) else T.StructField("x", field)
    with pytest.raises(WideDeepError, match=message):
        load(path, T.StructType([field]))


@pytest.mark.parametrize("name", ["tfx_sequence/data_tfrecord_eval.gz", "gdmix/data.tfrecord"])
@pytest.mark.slow
def test_other_peoples_sequences_equal_tensorflows(external_data, load, name):
    path = external_data / "tfrecords" / name
    rows = load(path, recordType="SequenceExample").to_pylist()
    records = tf.data.TFRecordDataset(str(path), "GZIP" if name.endswith(".gz") else "")
    compared = 0
    for row, record in zip(rows, records.as_numpy_iterator(), strict=True):
        lists = tf.train.SequenceExample.FromString(record).feature_lists.feature_list
        for key in lists:
            expected = [
                values_of(f)[1] if f.WhichOneof("kind") else None for f in lists[key].feature
            ]
            read = [
                step and [v.encode() if isinstance(v, str) else v for v in step]
                for step in row[key]
            ]
            assert read == expected
            compared += 1
    assert compared
