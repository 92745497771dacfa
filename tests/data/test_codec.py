"""The Example codec and the record framing, against TensorFlow's."""

import gzip
import io
import math

import numpy as np
import pyarrow as pa
import pytest
import tensorflow as tf
from hypothesis import given, settings, strategies as st

from widedeep.core import Field, WideDeepError
from widedeep.data.cells import WIRE_TYPE, CellError
from widedeep.data.decoding import Examples, decode_examples
from widedeep.data.encoding import encode_examples
from widedeep.data.shards.records import ShardWriter, read_records

quick = settings(derandomize=True, deadline=None, max_examples=60, database=None)
VALUES = {
    "int64": st.integers(-(2**63), 2**63 - 1),
    "float": st.floats(width=32, allow_nan=False),
    # Sizes on both sides of the points where a length takes another byte.
    "bytes": st.binary(max_size=8) | st.sampled_from([b"x" * n for n in (119, 127, 128, 16384)]),
}
DTYPE = {"int64": tf.int64, "float": tf.float32, "bytes": tf.string}


@st.composite
def tables(draw):
    rows, table = draw(st.integers(1, 6)), {}
    names = st.text(min_size=1, max_size=5) | st.just("k" * 200)
    for name in draw(st.sets(names, min_size=1, max_size=4)):
        field = Field(name=name, kind=draw(st.sampled_from(list(VALUES))), list=draw(st.booleans()))
        cell = st.lists(VALUES[field.kind], max_size=4) if field.list else VALUES[field.kind]
        table[field] = draw(st.lists(st.none() | cell, min_size=rows, max_size=rows))
    return table


def as_list(field, cell):
    return cell if field.list or cell is None else [cell]


def encode(table):
    columns = {}
    for field, cells in table.items():
        item = WIRE_TYPE[field.kind]
        # A slice, as offsets into buffers are the easiest thing to get wrong.
        columns[field.name] = pa.array(cells * 2, pa.list_(item) if field.list else item)[
            len(cells) :
        ]
    return encode_examples(columns)


def protos(table):
    examples = [tf.train.Example() for _ in next(iter(table.values()))]
    for field, cells in table.items():
        for example, cell in zip(examples, cells, strict=True):
            example.features.SetInParent()
            if cell is not None:
                values = getattr(example.features.feature[field.name], f"{field.kind}_list")
                values.SetInParent()
                values.value.extend(as_list(field, cell))
    return examples


@quick
@given(tables())
def test_tensorflow_parses_what_is_encoded(table):
    serialized = encode(table).to_pylist()
    assert [tf.train.Example.FromString(record) for record in serialized] == protos(table)
    spec = {field.name: tf.io.RaggedFeature(DTYPE[field.kind]) for field in table}
    parsed = tf.io.parse_example(serialized, spec)
    for field, cells in table.items():
        assert parsed[field.name].to_list() == [as_list(field, cell) or [] for cell in cells]


@quick
@given(tables())
def test_decodes_what_protobuf_serializes(table):
    serialized = pa.array([example.SerializeToString() for example in protos(table)])
    decoded = decode_examples(serialized, list(table))
    for field, cells in table.items():
        assert decoded[field.name].to_pylist() == [None if c == [] else c for c in cells]


def test_decodes_unpacked_numbers_swapped_entries_and_repeated_keys():
    def field(number, body):
        return bytes([number << 3 | 2, len(body)]) + body

    def entry(key, feature):
        return field(1, field(2, feature) + field(1, key))

    floats = field(2, b"\x0d" + np.float32(1.5).tobytes() + b"\x0d" + np.float32(-2).tobytes())
    record = field(1, entry(b"i", field(3, b"\x08\x07")) + entry(b"f", floats))
    record += field(1, entry(b"i", field(3, b"\x08\x01\x08\xac\x02")))
    assert tf.train.Example.FromString(record).features.feature["i"].int64_list.value == [1, 300]
    examples = Examples(pa.array([record]))
    assert examples.column("i").lists.to_pylist() == [[1, 300]]
    assert examples.column("f").lists.to_pylist() == [[1.5, -2.0]]


def test_damaged_examples_are_read_or_refused_at_their_row():
    good = encode_examples({"i": pa.array([[-1, 5]]), "f": pa.array([0.5], pa.float32())})[
        0
    ].as_py()
    random, refused = np.random.default_rng(0), 0
    for _ in range(300):
        damaged = bytearray(good[: random.integers(len(good) // 2, len(good) * 2)])
        damaged[random.integers(len(damaged))] = random.integers(256)
        try:
            examples = Examples(pa.array([good, bytes(damaged)]))
            assert examples.column("i").lists[0].as_py() == [-1, 5]
            assert examples.column("f").lists[0].as_py() == [0.5]
        except CellError as error:
            assert error.row == 1
            refused += 1
    assert refused > 100


def test_nan_survives():
    record = encode_examples({"x": pa.array([math.nan], pa.float32())})[0].as_py()
    assert math.isnan(tf.train.Example.FromString(record).features.feature["x"].float_list.value[0])


# The first record's length spells gzip's magic number, and one record spans several reads.
RECORDS = [b"a" * 0x088B1F, b"", b"b" * (9 << 20), *(b"%d" % n for n in range(100))]


@pytest.mark.parametrize("compression", ["", "GZIP", "ZLIB"])
def test_reads_tensorflows_files(tmp_path, compression):
    with tf.io.TFRecordWriter(str(tmp_path / "f"), compression) as writer:
        for record in RECORDS:
            writer.write(record)
    with open(tmp_path / "f", "rb") as file:
        assert [r for batch in read_records(file, "f") for r in batch.to_pylist()] == RECORDS


@pytest.mark.parametrize("compressed", [False, True])
def test_tensorflow_reads_our_files(tmp_path, compressed):
    with open(tmp_path / "f", "wb") as file:
        writer = ShardWriter(file, compressed)
        writer.write(pa.array(RECORDS[:3]))
        writer.write(pa.array(RECORDS)[3:])
        shard = writer.finish("f")
    dataset = tf.data.TFRecordDataset(tmp_path / "f", "GZIP" if compressed else "")
    assert list(dataset.as_numpy_iterator()) == RECORDS
    assert (shard.rows, shard.size) == (len(RECORDS), (tmp_path / "f").stat().st_size)


def test_every_flipped_byte_and_every_cut_inside_a_record_is_noticed():
    file = io.BytesIO()
    ShardWriter(file).write(pa.array([b"first", b"other"]))
    data = file.getvalue()
    for at in range(len(data)):
        flipped = data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]
        for damaged in [flipped, data[:at]] if at % 21 else [flipped]:
            with pytest.raises(WideDeepError, match=f"shard, record {at // 21 + 1}: "):
                list(read_records(io.BytesIO(damaged), "shard"))
    with pytest.raises(WideDeepError, match="shard is truncated"):
        list(read_records(io.BytesIO(gzip.compress(data)[:-5]), "shard"))
