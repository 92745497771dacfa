"""What a write leaves in its folder, whatever fails."""

import json
import shutil
from datetime import date

import pyarrow as pa
import pytest
from fsspec.implementations.local import LocalFileSystem

from widedeep import api
from widedeep.core import WideDeepError
from widedeep.data.shards.manifest import Manifest


def contents(folder):
    return {str(p.relative_to(folder)): p.is_file() and p.read_bytes() for p in folder.rglob("*")}


def batches(*values):
    return iter([pa.record_batch({"a": list(values)})])


@pytest.fixture
def writer(source, schema_of):
    return lambda path, overwrite: source(path).writer(schema_of({"a": [1]}), overwrite)


def test_only_the_reported_attempt_is_kept(tmp_path, writer, load):
    def dies_midway():
        yield from batches(1)
        raise ConnectionError

    job = writer(tmp_path, overwrite=False)
    with pytest.raises(ConnectionError):
        job.write(dies_midway())
    reported = job.write(batches(1, 2))
    job.write(batches(1, 2))  # a speculative twin
    job.commit([reported])
    assert load(tmp_path)["a"].to_pylist() == [1, 2]
    assert sorted(contents(tmp_path)) == [
        "_SUCCESS",
        "_manifest.json",
        reported.shards[0].shard.name,
    ]


@pytest.mark.parametrize("overwrite", [True, False])
def test_a_commit_that_fails_changes_nothing(tmp_path, save, writer, monkeypatch, overwrite):
    before = contents(save({"a": [1]}, tmp_path))
    job = writer(tmp_path, overwrite)
    messages = [job.write(batches(2))]
    move = LocalFileSystem.mv

    def move_all_but_the_manifest(fs, source, target):
        if target.endswith("_manifest.json"):
            raise OSError("the disk is full")
        move(fs, source, target)

    monkeypatch.setattr(LocalFileSystem, "mv", move_all_but_the_manifest)
    with pytest.raises(OSError, match="full"):
        job.commit(messages)
    job.abort(messages)
    assert contents(tmp_path) == before


def test_overwrite_replaces_a_connectors_files_and_keeps_hidden_notes(tmp_path, save, load):
    (shard,) = save({"a": [1]}, tmp_path / "first").glob("part-*")
    folder = tmp_path / "out"
    (folder / "day=1").mkdir(parents=True)
    shutil.copy(shard, folder / "day=1" / "part-r-00000")
    for name in ("day=1/.part-r-00000.crc", "part-r-00001", "_SUCCESS", "_notes.txt"):
        (folder / name).touch()
    assert load(save({"b": [2]}, folder, overwrite=True)).to_pydict() == {"b": [2]}
    files = {path.name for path in folder.rglob("*") if path.is_file()}
    assert files == {
        "_SUCCESS",
        "_manifest.json",
        "_notes.txt",
        Manifest.load(folder).shards[0].name,
    }


@pytest.mark.parametrize("target", ["", "table.csv"])
def test_other_files_are_never_replaced(tmp_path, save, target):
    (tmp_path / "table.csv").write_text("a,b\n1,2\n")
    with pytest.raises(WideDeepError, match=r"table\.csv"):
        save({"a": [1]}, tmp_path / target, overwrite=True)
    assert contents(tmp_path) == {"table.csv": b"a,b\n1,2\n"}


def test_append_extends_the_manifest(tmp_path, save, load):
    save({"a": [1]}, tmp_path)
    save({"b": ["x"], "a": [2]}, tmp_path, codec="gzip")
    assert Manifest.load(tmp_path).rows == 2
    assert load(tmp_path).sort_by("a").to_pydict() == {"a": [1, 2], "b": [None, "x"]}
    with pytest.raises(WideDeepError, match=r"'a' is int64 in .*, but float in the DataFrame"):
        save({"a": [0.5]}, tmp_path)


def test_append_to_a_connectors_files_writes_no_manifest(tmp_path, save, load):
    (save({"a": [1]}, tmp_path) / "_manifest.json").unlink()
    save({"a": [2]}, tmp_path)
    assert Manifest.load(tmp_path) is None
    assert sorted(load(tmp_path)["a"].to_pylist()) == [1, 2]


def test_no_rows_still_have_a_schema(tmp_path, save, source):
    save({"a": pa.array([], pa.int64())}, f"file:{tmp_path}")
    assert source(tmp_path).schema().simpleString() == "struct<a:bigint>"


def test_a_missing_shard_is_noticed(tmp_path, save, load):
    save({"a": [1]}, tmp_path)
    next(save({"a": [2]}, tmp_path).glob("part-*")).unlink()
    with pytest.raises(WideDeepError, match="in its manifest, but missing"):
        load(tmp_path)


def test_an_executor_with_a_disk_of_its_own_is_refused(tmp_path, writer):
    job = writer(tmp_path / "out", overwrite=False)
    shutil.rmtree(tmp_path / "out")
    with pytest.raises(WideDeepError, match="does not see the driver's"):
        job.write(batches(1))


def by(*columns):
    return {"widedeep.partitionBy": json.dumps(columns)}


def test_partitions_train_as_one_table(save, load, tmp_path, monkeypatch):
    monkeypatch.setattr("widedeep.data.spark.writer._MAX_OPEN_FILES", 1)
    columns = {"_y": [0, 1, 0], "day": [date(1970, 1, n) for n in (1, 2, 3)]}
    save(columns, tmp_path, **by("_y"))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["%5Fy=0", "%5Fy=1", "_SUCCESS"]
    assert load(tmp_path).to_pydict() == {"_y": [0, 0, 1], "day": [0, 172800, 86400]}
    assert api.init(data=tmp_path, label="_y").config.features["day"].type == "date"


def test_a_partitioned_save_that_does_not_fit_is_refused(save, load, tmp_path):
    save({"day": [1], "x": [1]}, tmp_path, **by("day"))
    for columns, names, message in [
        ({"day": [2], "x": [1]}, ["x"], "not partitioned by x"),
        ({"day": [2], "x": ["a"]}, ["day"], "'x' is int64"),
        ({"day": [[2]], "x": [1]}, ["day"], "Cannot partition by 'day'"),
        ({"day": [2], "x": [1]}, ["dai"], "Did you mean 'day'"),
    ]:
        with pytest.raises(WideDeepError, match=message):
            save(columns, tmp_path, **by(*names))
    assert load(tmp_path).to_pydict() == {"day": [1], "x": [1]}
    with pytest.raises(WideDeepError, match="passes the filter"):
        load(tmp_path, pathGlobFilter="*.gz")
