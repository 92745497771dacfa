"""The API is quiet, and reports mistakes without waiting for TensorFlow."""

import json
import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.slow

TRAIN = "train --train rows.csv --label y --model_dir model"
MISTAKES = {
    "train --train none.csv --label y --model_dir model": "none.csv",
    f"{TRAIN} --eval none.csv": "none.csv",
    f"{TRAIN} --test none.csv --export_dir export": "none.csv",
    f"{TRAIN} --config none.toml": "none.toml",
    f"{TRAIN} --warm_start none": "not a model directory",
    f"{TRAIN} --export_dir rows.csv/export": "rows.csv",
    f"{TRAIN} --label z": "'z'",
    f"{TRAIN} --ignore z": "'z'",
    f"{TRAIN} --set train.epoch=3": "epoch",
    f"{TRAIN} --set train.stop_metric=aux": "aux",
    f"{TRAIN} --default_signature features": "needs --export_dir",
    f"{TRAIN} --export_dir export --default_signature rank": "not 'rank'",
    f"{TRAIN} --epochs 3": "--epochs",
    "train --train rows.csv --label y --model_dir rows.csv/model": "rows.csv",
    "export --model_dir none --export_dir export": "not a model directory",
    "export --model_dir trained --export_dir export --table_bits 7": "table_bits",
    "export --model_dir trained --export_dir export --default_signature x": "default signature",
    "train --train rows.csv --label z --model_dir model --warm_start trained": "'z'",
    "predict --model none --data rows.csv --output out.csv": "does not exist",
    "evaluate --model none --data rows.csv": "does not exist",
}
RUN_EACH = """
import contextlib, io, json, sys
from widedeep.cli.main import main
for command in sys.argv[1:]:
    with contextlib.redirect_stderr(io.StringIO()) as printed:
        status = main(command.split())
    print(json.dumps([status, "tensorflow" in sys.modules, printed.getvalue()]))
"""


def python(code, *arguments, **options):
    settings = {name: value for name, value in os.environ.items() if not name.startswith("TF_")}
    command = [sys.executable, "-c", code, *arguments]
    return subprocess.run(command, capture_output=True, text=True, env=settings, **options)


@pytest.fixture
def folder(tmp_path, visit_model):
    (tmp_path / "rows.csv").write_text(
        "x,y\n" + "".join(f"{n % 9},{n % 9 // 5 ^ (n % 7 == 0)}\n" for n in range(200))
    )
    (tmp_path / "trained").symlink_to(visit_model.model_dir)
    return tmp_path


def test_a_wrong_path_or_flag_is_reported_before_tensorflow_is_imported(folder):
    lines = python(RUN_EACH, *MISTAKES, cwd=folder).stdout.splitlines()
    for (command, named), line in zip(MISTAKES.items(), lines, strict=True):
        status, imported, message = json.loads(line)
        assert (status, imported, named in message) == (2, False, True), (command, message)
    assert sorted(os.listdir(folder)) == ["rows.csv", "trained"]


@pytest.mark.parametrize("first", ["", "api.load(sys.argv[1])"], ids=["python", "c"])
@pytest.mark.system
def test_the_api_prints_nothing_whichever_of_tensorflows_libraries_starts_first(
    folder, visit_model, first
):
    code = f"""
import sys
from widedeep import api
{first}
settings = {{"train.max_steps": 40, "model.members": 1, "train.wide.learning_rate": 0.1}}
api.train(train="rows.csv", label="y", model_dir="model", set=settings).model.explain("rows.csv")
"""
    result = python(code, visit_model.export, cwd=folder)
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")
