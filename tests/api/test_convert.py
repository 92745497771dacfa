import json
import os
from datetime import date, timedelta

import fsspec
import numpy as np
import pytest

from widedeep import api
from widedeep.cli.main import main
from widedeep.core import Field
from widedeep.data.decoding import decode_examples
from widedeep.data.sources.opening import open_source

ROWS = 2000
ORDER = np.random.default_rng(0).permutation(ROWS)
TABLE = {
    "n": ORDER,
    "user": [f"u{n % 200}" for n in ORDER],
    "day": [f"{date(2024, 1, 1) + timedelta(int(n) // 20):%d/%m/%Y}" for n in ORDER],
    "y": ORDER % 2,
}


def numbers(folder):
    field = Field(name="n", kind="int64")
    batches = open_source(folder).records()
    return [n for records, _ in batches for n in decode_examples(records, [field])["n"].to_pylist()]


def split(folder, **options):
    result = api.convert(input=TABLE, label="y", output=folder, **options)
    parts = [numbers(part.path) for part in result.folders]
    assert sorted(n for part in parts for n in part) == list(range(ROWS))
    return parts


def test_splits_at_random(tmp_path):
    parts = split(tmp_path, split="train=0.7,eval=0.2,test=0.1")
    assert [len(part) for part in parts] == pytest.approx([1400, 400, 200], abs=60)
    with pytest.raises(api.WideDeepError, match=r"holds a split\. Give one of .*train"):
        open_source(tmp_path)


def test_splits_by_a_key_that_need_not_be_a_feature(tmp_path):
    parts = split(tmp_path, split={"a": 0.5, "b": 0.5}, split_key="user", ignore=["user"])
    first, second = ({n % 200 for n in part} for part in parts)
    assert not first & second
    assert 75 < len(first) < 125


@pytest.mark.parametrize(
    ("column", "parts"),
    [
        ("day", "train=0.8,test=0.2"),
        ("day", "train=2024-03-21,test=rest"),
        ("n", "train=0.8,test=0.2"),
        ("n", "train=1600,test=rest"),
    ],
)
def test_splits_by_time(tmp_path, column, parts):
    train, test = split(tmp_path, split=parts, split_time=column)
    assert (max(train), min(test)) == (1599, 1600)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"split": "0.8,0.2"}, "named parts"),
        ({"split": "../a=0.8,b=0.2"}, "named parts"),
        ({"split": "a=0.8,b=0.3"}, "add up to 1"),
        ({"split_key": "user"}, "need --split"),
        ({"split": "a=0.5,b=0.5", "split_key": "usr"}, "no column 'usr'"),
        ({"split": "a=0.5,b=0.5", "split_time": "user"}, "row 1, column 'user'.*not a date"),
        ({"split": "a=soon,b=rest", "split_time": "day"}, "'soon' is not a date"),
        ({"split": "a=2020-01-01,b=rest", "split_time": "day"}, "no rows for 'a'"),
        ({"label": None}, "--label COLUMN or --config FILE"),
        ({"set": ["data.memory=1"]}, "memory_mb"),
    ],
)
def test_a_mistake_leaves_nothing(tmp_path, options, message):
    with pytest.raises(api.WideDeepError, match=message):
        api.convert(input=TABLE, output=tmp_path / "out", **{"label": "y"} | options)
    assert not list(tmp_path.iterdir())


def test_a_test_file_gets_the_training_files_schema(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.csv").write_text("x,code,y\n1.5,A,no\n2,7,yes\n")
    (tmp_path / "b.csv").write_text("y,code,x\nyes,7,3\n")
    assert main(["convert", "--input=a.csv", "--label=y", "--output=a", "--gzip"]) == 0
    assert main(["convert", "--input=b.csv", "--config=a", "--output=b"]) == 0
    assert capsys.readouterr().out.splitlines()[0] == "Wrote 2 rows in 1 shard to a"
    train, test = (json.loads((tmp_path / part / "_manifest.json").read_text()) for part in "ab")
    assert [column["kind"] for column in test["columns"]] == ["float", "bytes", "bytes"]
    assert (train["columns"], train["config"]) == (test["columns"], test["config"])
    assert train["shards"][0]["compression"] == "gzip"


@pytest.mark.parametrize("store", ["local", "memory"])
def test_replaces_its_own_output_and_nothing_else(tmp_path, store):
    output = f"{tmp_path}/out" if store == "local" else f"memory://{tmp_path.name}/out"
    fs, root = fsspec.core.url_to_fs(output)
    api.convert(input=TABLE, label="y", output=output, split="a=0.5,b=0.5")
    api.convert(input=TABLE, label="y", output=output)
    written = fs.cat(root, recursive=True, on_error="omit")
    assert sorted(map(os.path.basename, written)) == [
        "_manifest.json",
        "part-00000-of-00001.tfrecord",
    ]

    with pytest.raises(api.WideDeepError, match="label is empty"):
        api.convert(input={"x": [1, 2, 3], "y": [0, 1, None]}, label="y", output=output)
    with pytest.raises(api.WideDeepError, match="holds the input"):
        api.convert(input=output, output=output)
    fs.pipe(f"{root}/notes.txt", b"mine")
    with pytest.raises(api.WideDeepError, match=r"notes\.txt, which convert did not write"):
        api.convert(input=TABLE, label="y", output=output)
    with pytest.raises(api.WideDeepError, match="is a file"):
        api.convert(input=TABLE, label="y", output=f"{output}/notes.txt")
    assert fs.cat(fs.find(root)) == written | {f"{root}/notes.txt": b"mine"}


@pytest.mark.parametrize("first", [20240101, 1_704_067_200_000])
def test_a_split_by_time_cuts_integer_dates_where_it_cuts_others(tmp_path, first):
    step = 1 if first < 10**9 else 86_400_000
    table = {"day": [first + step * (n % 20) for n in range(200)], "y": [0, 1, 1, 0, 0] * 40}
    for split in ("train=0.75,test=0.25", "train=2024-01-16,test=rest"):
        result = api.convert(input=table, label="y", output=tmp_path, split=split, split_time="day")
        assert result.config.features["day"].type == "date"
        assert [folder.rows for folder in result.folders] == [150, 50]
