import gzip
import io
import os
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
import tensorflow as tf

from widedeep.serving import RecordWriter, WideDeepError

EXAMPLE = tf.train.Example(features={"feature": {"x": {"int64_list": {"value": [1]}}}})


def records_in(path, compression=""):
    return [record.numpy() for record in tf.data.TFRecordDataset(str(path), compression)]


@pytest.mark.parametrize(("name", "compression"), [("log", ""), ("log.gz", "GZIP")])
def test_tensorflow_reads_the_file_which_appears_whole(tmp_path, name, compression):
    path = tmp_path / "new" / name
    with RecordWriter(path) as writer:
        writer.write(iter([b"", b"\xff" * 300]))
        writer.write(EXAMPLE)
        writer.write(b"last")
        assert [name[0] for name in os.listdir(path.parent)] == ["."]
    writer.close()
    assert os.listdir(path.parent) == [name]
    expected = [b"", b"\xff" * 300, EXAMPLE.SerializeToString(), b"last"]
    assert records_in(path, compression) == expected
    with pytest.raises(WideDeepError, match="is closed"):
        writer.write(b"")


def test_threads_share_an_open_file_which_stays_open(tmp_path):
    records = [bytes([number]) * 5000 for number in range(200)]
    with gzip.open(tmp_path / "log", "wb") as file:
        with RecordWriter(file) as writer, ThreadPoolExecutor(8) as pool:
            list(pool.map(writer.write, records))
        assert not file.closed
    assert sorted(records_in(tmp_path / "log", "GZIP")) == records


def test_a_block_that_raises_leaves_nothing(tmp_path):
    with pytest.raises(ZeroDivisionError), RecordWriter(tmp_path / "log") as writer:
        writer.write(b"a")
        writer.write([1 / 0])
    assert os.listdir(tmp_path) == []


def test_no_file_is_replaced(tmp_path):
    first, second = RecordWriter(tmp_path / "log"), RecordWriter(tmp_path / "log")
    first.write(b"first")
    second.write(b"second")
    first.close()
    with pytest.raises(WideDeepError, match="another writer") as refusal:
        second.close()
    assert records_in(re.search(r"is in (.*)\.$", str(refusal.value))[1]) == [b"second"]
    with pytest.raises(WideDeepError, match="already exists"):
        RecordWriter(tmp_path / "log")
    assert records_in(tmp_path / "log") == [b"first"]


def test_nothing_follows_half_a_record():
    class SmallDisk(io.BytesIO):
        room = 20

        def write(self, data):
            if self.tell() >= self.room:
                raise OSError("No space left")
            return super().write(data[: self.room - self.tell()])

    writer = RecordWriter(disk := SmallDisk())
    with pytest.raises(OSError, match="No space"):
        writer.write(b"a" * 100)
    disk.room = 1000
    with pytest.raises(WideDeepError, match="An earlier write failed"):
        writer.write(b"b")
    assert len(disk.getvalue()) == 20


def test_a_forked_child_leaves_its_parents_file_alone(tmp_path, monkeypatch):
    with RecordWriter(tmp_path / "log") as writer, monkeypatch.context() as child:
        writer.write(b"a")
        child.setattr(os, "getpid", lambda: -1)
        with pytest.raises(WideDeepError, match="after the fork"):
            writer.write(b"b")
        writer.close()
        assert not (tmp_path / "log").exists()
    assert records_in(tmp_path / "log") == [b"a"]


def test_what_is_no_example_is_refused_and_spoils_nothing(tmp_path):
    with RecordWriter(tmp_path / "log") as writer:
        for given, index in [({"x": 1}, 0), ([b"a", "text"], 1)]:
            with pytest.raises(WideDeepError, match=f"^Record {index} is .*Client.encode"):
                writer.write(given)
        writer.write(b"b")
    assert records_in(tmp_path / "log") == [b"b"]


@pytest.mark.parametrize(
    ("file", "message"), [("memory://log", "no local path"), (io.StringIO(), '"wb"'), (3, '"wb"')]
)
def test_what_is_no_file_is_refused(file, message):
    with pytest.raises(WideDeepError, match=message):
        RecordWriter(file)
