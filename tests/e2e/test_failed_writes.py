"""Every command that writes names the path when the disk takes no more."""

import errno
import json
import shutil
import subprocess
from pathlib import Path

import pytest

from widedeep import api
from widedeep.data.storage import naming_failed_writes

# Runs each command with a limit on the size of files, and prints its status and its last line.
COMMANDS = """
import contextlib, io, json, resource, sys
from widedeep.cli.main import main

sys.dont_write_bytecode = True  # truncated bytecode would break every later import
for limit, command in json.loads(sys.argv[1]):
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, resource.RLIM_INFINITY))
    with contextlib.redirect_stderr(io.StringIO()) as log, contextlib.redirect_stdout(log):
        status = main(command.split())
    print(status, log.getvalue().splitlines()[-1])
"""
TRAIN = "train --train shards --config config.toml --model_dir"
ONE_CHECKPOINT = "--set train.max_steps=49 --set train.checkpoint_seconds=999"


@pytest.mark.slow
def test_each_command_names_the_path_that_it_could_not_write(tmp_path, quick_python):
    shutil.unpack_archive(Path(__file__).parents[1] / "stored" / "version-1-wide.zip", tmp_path)
    for number in "12":
        shutil.copytree(tmp_path / "export" / "1", tmp_path / "live" / number)
        (tmp_path / "live" / number / "notes").write_text(number)  # or they would count as one
    (tmp_path / "out").mkdir()
    cases = [
        (200, "example out", "out/train.csv.gz"),
        (200, "init --data scores.csv --label prediction --output out/a.toml", "out/a.toml"),
        (200, "convert --input shards --config config.toml --output out/shards", "out/shards"),
        (200, "predict --model export --data shards --output out/a.csv", "out/a.csv"),
        (200, "predict --model export --data shards --output out/a.parquet", "out/a.parquet"),
        (200, "evaluate --model export --data shards --report out/a.html", "out/a.html"),
        (200, "promote --model export --to live --data shards --allow rows,constant", "live"),
        (200, "rollback --to live", "live"),
        (200, f"{TRAIN} out/model", "out/model/statistics.npz"),
        (10_000, f"{TRAIN} model {ONE_CHECKPOINT}", "model/weights/checkpoint-49"),
        (10_000, "export --model_dir model --export_dir live", "live"),
    ]
    before = sorted(tmp_path.glob("live/*"))
    arguments = [*quick_python, "-c", COMMANDS, json.dumps([case[:2] for case in cases])]
    result = subprocess.run(arguments, cwd=tmp_path, capture_output=True, text=True, timeout=600)
    expected = [f"2 error: Cannot write {tmp_path / case[2]}: File too large." for case in cases]
    assert result.stdout.splitlines() == expected, result.stderr
    assert sorted(tmp_path.glob("live/*")) == before
    assert not [*tmp_path.glob("out/*"), *tmp_path.rglob(".tmp-*")]


def test_the_error_is_still_the_systems_and_one_about_the_input_passes(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(NotADirectoryError), naming_failed_writes(tmp_path / "output"):
        (tmp_path / "file" / "input").read_bytes()
    with pytest.raises(OSError, match=r"Cannot write .*/file/a/b: Not a directory\.") as caught:
        api.init(data={"x": [1.5, 2.5], "y": [0, 1]}, label="y", output=tmp_path / "file/a/b")
    assert isinstance(caught.value, api.WideDeepError) and caught.value.errno == errno.ENOTDIR
