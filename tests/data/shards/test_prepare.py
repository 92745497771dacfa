"""Shuffled shards: their order, their reuse and their manifest."""

import json
import os
import subprocess
import sys
import threading
import time
from contextlib import closing

import numpy as np
import pyarrow as pa
import pytest

from widedeep import api
from widedeep.core import WideDeepError
from widedeep.data.inference.infer import infer_config
from widedeep.data.shards import shuffle
from widedeep.data.shards.prepare import prepare_shards
from widedeep.data.shards.records import ShardWriter
from widedeep.data.shards.shuffle import Shuffler

TABLE = "day,tags,n,y\n" + "".join(
    f"{13 + n % 9}/01/2024,a|b|{n % 3},{n if n % 5 else '-'},{n % 2}\n" for n in range(30)
)
OPTIONS = ["data.missing=-", "data.shard_rows=10"]


@pytest.fixture
def converted(write, tmp_path):
    return api.convert(input=write("t.csv", TABLE), label="y", set=OPTIONS, output=tmp_path / "out")


def shuffled(records, buffer_bytes, step, folder, seed=0):
    with closing(Shuffler(seed, buffer_bytes, folder)) as shuffler:
        for start in range(0, len(records), step):
            shuffler.add(pa.array(records[start : start + step], pa.large_binary()))
        return [record for piece in shuffler.drain() for record in piece.to_pylist()]


def test_the_order_depends_on_the_seed_and_not_on_memory_or_batches(tmp_path):
    records = [b"%d" % n * (1 + n % 4) for n in range(3000)] + [b"x" * 50_000]
    in_memory = shuffled(records, 1 << 20, 5000, tmp_path)
    assert sorted(in_memory) == sorted(records)
    assert shuffled(records, 20_000, 70, tmp_path) == in_memory
    assert shuffled(records, 1 << 20, 5000, tmp_path, seed=1) != in_memory
    assert not list(tmp_path.iterdir())


def test_spilled_records_come_back_whole_from_a_file_with_holes(tmp_path):
    """Each run spans many pages, which are given back as they are read."""
    records = [b"%07d" % n * 100 for n in range(5000)]
    assert shuffled(records, 800_000, 100, tmp_path) == shuffled(records, 1 << 24, 100, tmp_path)


def test_a_failed_write_stops_the_reading_before_the_spill_closes(write, tmp_path, monkeypatch):
    events, drain, close = [], Shuffler.drain, Shuffler.close
    is_reading = threading.Event()

    def slow_drain(self):
        yield from drain(self)
        is_reading.set()
        time.sleep(0.2)
        events.append("read")

    def fail(*_):
        assert is_reading.wait(30)  # a read that has not begun is cancelled
        raise WideDeepError("disk full")

    monkeypatch.setattr(Shuffler, "drain", slow_drain)
    monkeypatch.setattr(Shuffler, "close", lambda self: (events.append("closed"), close(self)))
    monkeypatch.setattr(ShardWriter, "write_framed", fail)
    with pytest.raises(WideDeepError, match="disk full"):
        api.convert(input=write("t.csv", TABLE), label="y", set=OPTIONS, output=tmp_path / "out")
    assert events == ["read", "closed"]


def test_a_range_of_keys_that_exceeds_the_memory_is_taken_in_parts(tmp_path, monkeypatch):
    """With four ranges, 90 kB stand for terabytes."""
    records = [b"%030d" % n for n in range(3000)]
    expected = shuffled(records, 1 << 20, 5000, tmp_path)
    monkeypatch.setattr(shuffle, "_RANGE_BITS", 2)
    monkeypatch.setattr(shuffle, "_RANGE_STARTS", np.arange(4, dtype=np.uint64) << np.uint64(62))
    with closing(Shuffler(0, 20_000, tmp_path)) as shuffler:
        for start in range(0, len(records), 50):
            shuffler.add(pa.array(records[start : start + 50], pa.large_binary()))
        pieces = list(shuffler.drain())
    assert pa.concat_arrays(pieces).to_pylist() == expected
    assert max(map(len, pieces)) * 30 < 10_000


def test_a_file_sorted_by_label_is_mixed_evenly(tmp_path, read_wire):
    rows = 40_000
    table = {"n": np.arange(rows), "y": np.arange(rows) >= rows // 2}
    config = api.convert(
        input=table, label="y", output=tmp_path, set=["data.shard_rows=9000"]
    ).config
    columns = read_wire(tmp_path, config)
    assert sorted(columns["n"]) == list(range(rows))
    # A batch of 400 fair coins has a standard deviation of 0.025.
    shares = np.reshape(columns["y"], (-1, 400)).mean(axis=1)
    assert 0.018 < shares.std() < 0.032
    assert abs(np.corrcoef(columns["n"][1:], columns["n"][:-1])[0, 1]) < 0.02


def test_a_converted_folder_is_used_in_place_with_its_config(converted, tmp_path):
    assert converted.config.features["day"].date_format == "%d/%m/%Y"
    for options in ({"label": "y"}, {}, {"config": tmp_path / "out"}):
        assert infer_config(tmp_path / "out", **options).config == converted.config
    shards = prepare_shards(tmp_path / "out", converted.config, tmp_path / "work")
    assert [(file.path.parent, file.rows) for file in shards.files] == [(tmp_path / "out", 10)] * 3
    direct = prepare_shards(tmp_path / "t.csv", converted.config, tmp_path / "work")
    assert direct.fingerprint == shards.fingerprint


def test_a_config_of_ones_own_inherits_how_the_shards_were_written(converted, tmp_path):
    own = {
        "label": {"column": "y"},
        "features": {"day": {"type": "date"}, "tags": {"type": "categorical"}},
    }
    config = infer_config(tmp_path / "out", config=api.Config.from_dict(own)).config
    assert config.features == {name: converted.config.features[name] for name in ("day", "tags")}
    assert (config.label, config.data.missing) == (converted.config.label, ("-",))
    corrected = infer_config(tmp_path / "out", label="y", categorical=["n"], ignore=["tags"]).config
    assert {name: f.type for name, f in corrected.features.items()} == {
        "day": "date",
        "n": "categorical",
    }
    assert (
        infer_config(tmp_path / "out", label="n").config.features["day"].date_format == "%d/%m/%Y"
    )


def test_a_converted_folder_needs_no_heavy_import(converted, tmp_path):
    script = (
        "import sys; from widedeep.data.shards.prepare import *;"
        "from widedeep.data.inference.infer import infer_config;"
        "prepare_shards('out', infer_config('out', label='y').config, Path('work'));"
        "print({'pandas', 'tensorflow', 'pyarrow.parquet'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path) == b"set()\n"


def test_work_is_reused_and_a_changed_source_does_not_destroy_it(write, tmp_path):
    path = write("t.csv", TABLE)
    config = infer_config(path, label="y", overrides=OPTIONS).config
    first = prepare_shards(path, config, tmp_path / "work")
    inode = first.files[0].path.stat().st_ino
    assert prepare_shards(path, config, tmp_path / "work") == first
    changed = prepare_shards(
        write("t.csv", TABLE + "20/01/2024,a,1,1\n"), config, tmp_path / "work"
    )
    assert changed.fingerprint != first.fingerprint
    assert first.files[0].path.stat().st_ino == inode
    changed.files[0].path.write_bytes(b"")
    assert prepare_shards(path, config, tmp_path / "work").files[0].path.stat().st_size


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("1,1,yes.", r"row 3 \(line 4\), column 'y': 'yes\.' is not one of .*Did you mean 'yes'"),
        ("1,1,", "row 3 .*the label is empty"),
        ("1,-2,no", "row 3 .*column 'w': -2.0 is not a weight"),
        ("1,,no", "row 3 .*column 'w': None is not a weight"),
        ("3.5.,1,no", "row 3 .*column 'x': '3.5.' is not a number"),
    ],
)
def test_rows_are_checked_and_nothing_is_left_behind(write, tmp_path, row, message):
    good = "x,w,y\n1,1,no\n2,0,yes\n"
    config = infer_config(write("a.csv", good), label="y", overrides=["label.weight=w"]).config
    with pytest.raises(WideDeepError, match=message):
        prepare_shards(write("b.csv", good + row), config, tmp_path / "work")
    assert not list(tmp_path.glob("work/*"))


def test_unlabelled_rows_can_be_skipped(tmp_path, caplog):
    table = {"x": [1, 2, 3], "y": [0, None, 1]}
    config = infer_config(table, label="y", overrides=["data.skip_unlabelled=true"]).config
    assert prepare_shards(table, config, tmp_path).rows == 2
    assert "Skipped 1 of 3 rows" in caplog.text


def cut_at_a_record(path):
    data = path.read_bytes()
    path.write_bytes(data[: 16 + int.from_bytes(data[:8], "little")])


def flip_a_byte(path):
    data = bytearray(path.read_bytes())
    data[20] ^= 1
    path.write_bytes(data)
    os.utime(path, (0, path.stat().st_mtime + 5))  # file times are coarse


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (cut_at_a_record, "00001-of-00003.tfrecord is truncated"),
        (flip_a_byte, "00001-of-00003.tfrecord is corrupt"),
        (lambda path: path.unlink(), "00001-of-00003.tfrecord is in its manifest, but missing"),
        (lambda path: os.link(path, path.with_name("copy")), "copy is not in the _manifest"),
        (lambda path: path.with_name("_manifest.json").write_text("{"), "json is damaged"),
        (
            lambda path: path.with_name("_manifest.json").write_text(json.dumps({"version": 2})),
            "format version 2",
        ),
    ],
)
def test_a_damaged_folder_is_refused(converted, tmp_path, damage, message):
    damage(tmp_path / "out" / "part-00001-of-00003.tfrecord")
    with pytest.raises(WideDeepError, match=message):
        prepare_shards(tmp_path / "out", converted.config, tmp_path / "work")
