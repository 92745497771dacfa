"""Installs the two wheels as users do, outside the checkout."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from widedeep import api
from widedeep.serving.clients.python.inputs import tables

pytestmark = pytest.mark.system

ROOT = Path(__file__).parents[2]
VERSION = (ROOT / "VERSION").read_text().strip()
PIP = [sys.executable, "-m", "pip", "--disable-pip-version-check"]
OFFLINE = ["--no-deps", "--no-index", "--no-build-isolation", "--no-cache-dir"]


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def files_under(folder):
    files = (path for path in folder.rglob("*") if "__pycache__" not in path.parts)
    return {path.relative_to(folder): path.read_bytes() for path in files if path.is_file()}


def test_the_sdists_wheel_and_a_git_url_install_one_package_that_trains(tmp_path):
    if not shutil.which("git"):
        pytest.skip("needs git")
    source, work = tmp_path / "source", tmp_path / "work"
    built = shutil.ignore_patterns(".*", "out", "build", "target", "*.egg-info", "__pycache__")
    shutil.copytree(ROOT, source, ignore=built)
    work.mkdir()
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for arguments in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--message=all"]):
        run(*git, *arguments, cwd=source)
    run(*PIP, "install", *OFFLINE, "--target=from-git", f"git+{source.as_uri()}", cwd=tmp_path)
    make_sdist = "import setuptools.build_meta as backend; backend.build_sdist('..')"
    run(sys.executable, "-c", make_sdist, cwd=source)
    run(*PIP, "wheel", *OFFLINE, f"widedeep-{VERSION}.tar.gz", cwd=tmp_path)
    assert (tmp_path / f"from-git/widedeep-{VERSION}.dist-info").is_dir()

    run(sys.executable, "-m", "venv", "--without-pip", "venv", cwd=tmp_path)
    [wheel], [packages] = tmp_path.glob("*.whl"), tmp_path.glob("venv/lib/*/site-packages")
    run(*PIP, "--python=venv/bin/python", "install", *OFFLINE, wheel, cwd=tmp_path)
    assert {name.partition("-")[0] for name in os.listdir(packages)} == {"widedeep"}
    assert files_under(packages / "widedeep") == files_under(tmp_path / "from-git/widedeep")

    # The dependencies are borrowed.
    # A path file adds the folder, but not the editable install that the folder's own files add.
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    (work / "data.py").write_text("raise SystemExit('a module of the user was imported')")
    widedeep = tmp_path / "venv/bin/widedeep"
    assert run(widedeep, "--version", cwd=work) == f"{VERSION}\n"
    run(widedeep, "example", ".", cwd=work)
    flags = ["--train=train.csv.gz", "--config=census.toml", "--model_dir=m", "--export_dir=e"]
    short = ["--set=train.max_steps=8", "--set=train.wide.learning_rate=0.3"]
    assert "Exported to e/1" in run(widedeep, "train", *flags, *short, cwd=work)
    run(widedeep, "evaluate", "--model=e", "--data=test.csv.gz", "--report=r.html", cwd=work)
    assert 'alt="ROC"' in (work / "r.html").read_text()
    where = "import widedeep.api as api; print(api.__file__)"
    assert str(packages) in run(tmp_path / "venv/bin/python", "-c", where, cwd=work)


POLARS_USER = """
import polars, pyarrow, sys
from widedeep import api

assert pyarrow.__file__.startswith(sys.argv[1])
frame = polars.DataFrame({"text": ["a", "longer than twelve bytes", None] * 20, "y": [0, 1] * 30})
api.convert(input=frame, label="y", output="shards")
print(api.inspect("shards").rows)
"""


def test_the_oldest_pyarrow_that_is_allowed_reads_polars_text(tmp_path, monkeypatch):
    [oldest] = re.findall(r'"pyarrow>=(\d+)', (ROOT / "setup.py").read_text())
    run(*PIP, "install", "--no-deps", "--target=old", f"pyarrow=={oldest}", cwd=tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(old := tmp_path / "old"))
    assert run(sys.executable, "-c", POLARS_USER, old, cwd=tmp_path) == "60\n"
    assert int(oldest) == tables._OLDEST_ARROW


CALLER = """
import asyncio, csv, gzip, itertools, json, sys
from widedeep.serving import AsyncClient, Client, RecordWriter

with gzip.open(sys.argv[1], "rt") as file:
    rows = list(itertools.islice(csv.DictReader(file), 200))
columns = {name: [row[name] for row in rows] for name in rows[0]}

async def predict(address):
    async with AsyncClient(address, "census", timeout=60) as client:
        return await client.predict(columns)

results = []
for address in sys.argv[2:]:
    with Client(address, "census", timeout=60) as client:
        client.wait_until_ready(120)
        assert client.status()[0].state == "AVAILABLE"
        results += [client.predict(rows), asyncio.run(predict(address))]
        examples = client.encode(rows)
with open("log.tfrecord", "wb") as file:
    RecordWriter(file).write(examples)
print(json.dumps([result["probabilities"][:, 1].tolist() for result in results]))
"""


@pytest.fixture
def census_addresses(census_model, widedeep_command):
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        port, rest_port = a.getsockname()[1], b.getsockname()[1]
    flags = [f"--port={port}", f"--rest_api_port={rest_port}", "--model_name=census"]
    flags.append(f"--model_base_path={census_model.export.parent}")
    with subprocess.Popen([widedeep_command, "serve", *flags]) as server:
        yield f"127.0.0.1:{port}", f"http://127.0.0.1:{rest_port}"
        server.kill()


def test_the_client_wheel_alone_calls_a_server(
    census_model, census_addresses, census_dir, tmp_path
):
    make = ["make", "client-python", f"DIST={tmp_path}", f"PYTHON={sys.executable}"]
    run(*make, cwd=ROOT)
    [wheel] = tmp_path.glob(f"widedeep_client-{VERSION}-*.whl")
    run(sys.executable, "-m", "venv", "--without-pip", "venv", cwd=tmp_path)
    python, [packages] = tmp_path / "venv/bin/python", tmp_path.glob("venv/lib/*/site-packages")
    tested = f"--constraint={ROOT / 'constraints.txt'}"
    run(*PIP, f"--python={python}", "install", tested, wheel, cwd=tmp_path)
    assert int(run("du", "-sk", "venv", cwd=tmp_path).split()[0]) * 1024 < 150e6
    assert not {"tensorflow", "keras", "pyarrow", "pandas"} & set(os.listdir(packages))

    def scores(data):
        api.predict(model=census_model.export, data=data, output=tmp_path / "scores.parquet")
        return pd.read_parquet(tmp_path / "scores.parquet")["probability"]

    def check_calls(before="", after=""):
        arguments = [census_dir / "test.csv.gz", *census_addresses]
        printed = run(python, "-c", before + CALLER + after, *arguments, cwd=tmp_path)
        np.testing.assert_allclose(json.loads(printed), [expected] * 4, rtol=0, atol=1e-6)

    def errors_of(program):
        command = [python, "-c", program]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stderr

    expected = scores(pd.read_csv(census_dir / "test.csv.gz", nrows=200))
    check_calls()
    np.testing.assert_allclose(scores(tmp_path / "log.tfrecord"), expected, rtol=0, atol=1e-6)
    assert "ImportError: cannot import name 'api'" in errors_of("from widedeep import api")

    assert errors_of("from widedeep.serving import Client") == ""
    (full := packages / "widedeep-0.dist-info").mkdir()
    assert "pip uninstall" in errors_of("from widedeep.serving import Client")
    full.rmdir()

    # Beside tensorflow-serving-api and pyarrow, which are borrowed.
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    check_calls(
        before="import tensorflow_serving.apis.prediction_service_pb2_grpc",
        after=f"assert {str(packages)!r} in sys.modules['widedeep.data.encoding'].__file__",
    )
