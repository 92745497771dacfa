"""The commands against a real S3-compatible server: SeaweedFS, started here on loopback."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import pyarrow as pa
import pytest

from widedeep import api
from widedeep.data.shards.manifest import Manifest
from widedeep.data.storage import locate
from widedeep.export import versions
from widedeep.export.rollback import ROLLBACK_FILE
from widedeep.serving import Client
from widedeep.serving.server.versions.checksums import CHECKSUMS_FILE, write_checksums

pytestmark = pytest.mark.system

QUICK = {"train.max_steps": 40, "model.members": 1, "train.wide.learning_rate": 0.3}
# What each key may do. Its secret is its name and "-secret".
ACTIONS = {
    "test": ["Admin", "Read", "List", "Write"],
    "team": [f"{action}:lake/team/*" for action in ("Read", "List", "Write")],
}
# The command, which sends itself a signal ahead of one call to the store.
PUBLISHER = """
import os, sys, s3fs
from widedeep.cli.main import main

signal, stop_method, stop_key, *arguments = sys.argv[1:]
call = s3fs.S3FileSystem._call_s3
async def stopping(self, method, *rest, **keywords):
    if method == stop_method and stop_key in keywords["Key"]:
        os.kill(os.getpid(), int(signal))
    return await call(self, method, *rest, **keywords)
s3fs.S3FileSystem._call_s3 = stopping
sys.exit(main(arguments))
"""


def free_ports(count):
    with ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [listener.getsockname()[1] for listener in held]


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    """The store, with an empty bucket `lake`. widedeep finds it through the environment."""
    if os.environ.get("WIDEDEEP_REQUIRE_TOOLS") != "1":
        pytest.importorskip("s3fs")
        if not shutil.which("weed"):
            pytest.skip("SeaweedFS's `weed` is not on the PATH")
    import s3fs

    folder = tmp_path_factory.mktemp("seaweedfs")
    identities = [
        {
            "name": key,
            "credentials": [{"accessKey": key, "secretKey": f"{key}-secret"}],
            "actions": may,
        }
        for key, may in ACTIONS.items()
    ]
    (folder / "keys.json").write_text(json.dumps({"identities": identities}))
    services = ("s3", "master", "volume", "filer")
    names = [f"{service}.{port}" for service in services for port in ("port", "port.grpc")]
    flags = {
        **dict(zip(names, free_ports(len(names)), strict=True)),
        "ip": "127.0.0.1",
        "ip.bind": "127.0.0.1",
        "dir": ".",
        "s3.config": "keys.json",
        "s3.port.iceberg": 0,
        "s3.localSocket": "s3.sock",
        "filer.localSocket": "filer.sock",
        "master.peers": "none",  # or it waits for an election
        "master.telemetry": "false",
        "volume.minFreeSpace": 0,
    }
    environment = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{flags['s3.port']}",
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test-secret",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "no_proxy": "127.0.0.1",
    }
    with ExitStack() as stack:
        patch = stack.enter_context(pytest.MonkeyPatch.context())
        for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_"))]:
            patch.delenv(name)
        for name, value in {**environment, "AWS_EC2_METADATA_DISABLED": "true"}.items():
            patch.setenv(name, value)
        log = stack.enter_context((folder / "log").open("w"))
        command = ["weed", "server", "-s3", *(f"-{name}={value}" for name, value in flags.items())]
        server = stack.enter_context(subprocess.Popen(command, cwd=folder, stdout=log, stderr=log))
        for service in services:  # it leaves these behind
            path = Path(f"/tmp/seaweedfs-{service}-grpc-{flags[f'{service}.port.grpc']}.sock")
            stack.callback(path.unlink, missing_ok=True)
        stack.callback(server.kill)
        stack.callback(s3fs.S3FileSystem.clear_instance_cache)
        deadline = time.monotonic() + 120
        while not listens(flags["s3.port"]):
            assert server.poll() is None and time.monotonic() < deadline, (
                folder / "log"
            ).read_text()
            time.sleep(0.2)
        s3fs.S3FileSystem.clear_instance_cache()
        store = s3fs.S3FileSystem(use_listings_cache=False)
        store.mkdir("lake")
        yield store


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture
def uploads(s3, monkeypatch):
    """Each write of an object, as ("begin" or "end", key), in the order that they happen."""
    events, call = [], type(s3)._call_s3

    async def watched(self, method, *arguments, **keywords):
        writes = method in ("put_object", "complete_multipart_upload", "copy_object")
        events.extend([("begin", keywords["Key"])] if writes else [])
        result = await call(self, method, *arguments, **keywords)
        events.extend([("end", keywords["Key"])] if writes else [])
        return result

    monkeypatch.setattr(type(s3), "_call_s3", watched)
    return events


def test_from_a_table_to_a_promoted_model(s3, uploads, census_dir, tmp_path):
    s3.put_file(census_dir / "test.csv.gz", "lake/tables/census.csv.gz")
    table, config = "s3://lake/tables/census.csv.gz", census_dir / "census.toml"
    api.convert(input=table, output="s3://lake/shards", config=config)
    assert Manifest.load("s3://lake/shards").rows == 16_281

    model_dir = tmp_path / "model"
    api.train(train="s3://lake/shards", config=config, model_dir=model_dir, set=QUICK)
    api.export(model_dir=model_dir, export_dir="s3://lake/export")
    assert uploads[-2:] == [(event, "export/1/saved_model.pb") for event in ("begin", "end")]
    assert ("end", "export/1/variables/variables.index") in uploads

    gate = {"model": "s3://lake/export", "to": "s3://lake/live", "data": "s3://lake/tables/*.gz"}
    assert not api.promote(**gate).passed and api.promote(**gate, allow="overlap").passed
    assert api.versions("s3://lake/live")[0].lineage.model_dir == str(model_dir)
    assert uploads[-2:] == [(event, "live/1/saved_model.pb") for event in ("begin", "end")]
    s3.get("lake/live/1", str(tmp_path / "copy"), recursive=True)
    local = api.evaluate(model=tmp_path / "copy", data=census_dir / "test.csv.gz").metrics["auc"]
    remote = api.evaluate(model="s3://lake/live", data="s3://lake/shards").metrics["auc"]
    assert remote == pytest.approx(local, abs=1e-6) and remote > 0.8

    api.predict(model="s3://lake/live", data=table, output="s3://lake/scores.csv")
    assert s3.cat_file("lake/scores.csv").count(b"\n") == 1 + 16_281
    with (
        api.serve(model_base_path="s3://lake/live", model_name="census", port=0) as server,
        Client(server.target, "census") as client,
    ):
        assert client.predict([{"age": 40}])["probabilities"].shape == (1, 2)


@pytest.fixture(scope="module")
def stored_export(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    shutil.unpack_archive(Path(__file__).parents[1] / "stored" / "version-1.zip", folder)
    return folder / "export" / "1"


@pytest.fixture
def publish(stored_export):
    def write(folder):
        shutil.copytree(stored_export, folder, dirs_exist_ok=True)
        (folder / "notes").write_text(str(folder))  # a rollback passes over equal versions

    return partial(versions.publish, write)


def start_rollback(root, signal_number, method, key):
    arguments = [str(int(signal_number)), method, key, "rollback", f"--to={root}"]
    return subprocess.Popen([sys.executable, "-c", PUBLISHER, *arguments])


def files_of(s3, version):
    return {path.removeprefix(f"{version}/") for path in s3.find(version)}


def served_version(root):
    with (
        api.serve(model_base_path=root, model_name="m", port=0) as server,
        Client(server.target, "m") as client,
    ):
        return client.predict([{"shop": "north"}]).version


@pytest.mark.parametrize(
    ("method", "key", "shown", "follows"),
    [
        ("put_object", "saved_model.pb", [1, 2], 2),
        ("copy_object", "", [1, 2], 3),
        ("copy_object", "saved_model.pb", [1, 2, 3], 3),
    ],
    ids=["uploading", "claimed", "copying"],
)
def test_a_killed_publisher_stops_neither_servers_nor_publishers(
    s3, publish, method, key, shown, follows
):
    path = f"lake/killed-{len(shown)}-{follows}"
    root = f"s3://{path}"
    publish(root)
    publish(root)
    assert start_rollback(root, signal.SIGKILL, method, key).wait(120) == -signal.SIGKILL
    assert s3.ls(path) == [f"{path}/{name}" for name in (".widedeep", *shown)]
    assert served_version(root) == 2

    assert publish(root, may_follow=lambda live: live == follows) == f"{root}/{follows + 1}"
    assert versions.list_versions(root) == list(range(1, follows + 2))
    assert files_of(s3, f"{path}/3") >= files_of(s3, f"{path}/1")


def test_a_stalled_publisher_keeps_its_number(s3, publish):
    root, asked = "s3://lake/stalled", []
    publish(root)
    publish(root)
    with start_rollback(root, signal.SIGSTOP, "copy_object", "saved_model.pb") as stalled:
        try:
            assert os.WIFSTOPPED(os.waitpid(stalled.pid, os.WUNTRACED)[1])
            assert publish(root, may_follow=lambda live: not asked.append(live)) == f"{root}/4"
        finally:
            stalled.send_signal(signal.SIGCONT)
    assert (stalled.returncode, asked) == (0, [3])
    added = files_of(s3, "lake/stalled/3") - files_of(s3, "lake/stalled/4")
    assert added == {ROLLBACK_FILE, CHECKSUMS_FILE}
    assert not locate(f"{root}/.widedeep/uploads").files()


def test_publishers_at_once_each_follow_the_one_before(s3, publish):
    def follow(_):
        asked = []
        version = publish("s3://lake/race", may_follow=lambda live: not asked.append(live))
        return int(version.rpartition("/")[2]), asked[-1]

    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(follow, range(4))) == [(1, None), (2, 1), (3, 2), (4, 3)]


@pytest.fixture
def team_key(s3, monkeypatch):
    """widedeep gets a key that is limited to lake/team/. `s3` keeps its own."""
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "team")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "team-secret")
    type(s3).clear_instance_cache()
    yield
    type(s3).clear_instance_cache()


def test_a_key_for_one_prefix_writes_there_and_is_refused_elsewhere(team_key, publish):
    locate("s3://lake/team/shards").check_writable()  # it leaves nothing in convert's way
    for rows in (2, 3):
        table = {"x": [1.5, 2.5, 3.5][:rows], "y": [0, 1, 0][:rows]}
        api.convert(input=table, label="y", output="s3://lake/team/shards")
        assert api.inspect("s3://lake/team/shards").rows == rows
    versions.check_export_dir("s3://lake/team/export")
    publish("s3://lake/team/export")
    assert served_version("s3://lake/team/export") == 1
    with pytest.raises(api.WideDeepError, match="Cannot write to s3://lake/other: Access Denied"):
        versions.check_export_dir("s3://lake/other")


def test_a_promotion_that_is_killed_while_removing_is_finished_by_its_retry(
    s3, team_key, census_model, census_dir
):
    def write(folder):
        shutil.copytree(census_model.export, folder, dirs_exist_ok=True)
        (folder / "notes").write_text(str(folder))  # or the candidate would be live already
        write_checksums(folder)

    root, path = "s3://lake/team/pruned", "lake/team/pruned"
    gate = {"model": census_model.export, "to": root, "data": census_dir / "test.csv.gz"}
    assert not api.promote(**gate, min={"auc": 1}).passed
    for _ in range(3):
        versions.publish(write, root)
    flags = [f"--{name}={value}" for name, value in (gate | {"keep_versions": 1}).items()]
    stop = [str(int(signal.SIGKILL)), "delete_object", "1/variables/variables.index"]
    killed = subprocess.run([sys.executable, "-c", PUBLISHER, *stop, "promote", *flags])
    assert killed.returncode == -signal.SIGKILL
    assert versions.list_versions(root) == [4]
    assert "no version" in api.versions(root)[-1].fault

    again = api.promote(**gate, keep_versions=1)
    assert (again.already_live, again.pruning.removed) == (True, [1, 2, 3])
    assert {name.partition("/")[0] for name in files_of(s3, path)} == {".widedeep", "4"}
    listed = api.versions(root)
    assert ([version.number for version in listed], len(listed.refusals)) == ([4], 1)
    assert api.promote(**gate, keep_versions=1).pruning.removed == []


def test_sparks_writer_overwrites_and_appends(s3):
    pytest.importorskip("pyspark")
    from pyspark.sql.types import LongType, StructType

    from widedeep.data.spark import TFRecordsSource

    source = TFRecordsSource({"path": "s3a://lake/spark"})
    for value, overwrite in ((1, False), (2, True), (3, False)):
        writer = source.writer(StructType().add("a", LongType()), overwrite)
        writer.commit([writer.write(iter([pa.record_batch({"a": [value]})]))])
    reader = source.reader(source.schema())
    batches = [batch for partition in reader.partitions() for batch in reader.read(partition)]
    assert sorted(pa.Table.from_batches(batches)["a"].to_pylist()) == [2, 3]
    assert len(s3.find("lake/spark")) == 4  # two shards, the manifest and _SUCCESS


def test_a_wrong_key_is_one_message(s3, run_cli):
    environment = {**os.environ, "AWS_SECRET_ACCESS_KEY": "wrong"}
    result = run_cli("inspect", "s3://lake/tables/census.csv.gz", env=environment)
    assert result.returncode == 2
    assert "Cannot reach s3://lake/tables" in result.stderr and "Traceback" not in result.stderr


@pytest.mark.parametrize("flag", ["train", "eval", "test", "export_dir", "model_dir"])
def test_an_unknown_scheme_is_refused_before_training(census_dir, tmp_path, monkeypatch, flag):
    monkeypatch.chdir(tmp_path)
    arguments = {"train": census_dir / "train.csv.gz", "model_dir": "model", "export_dir": "export"}
    arguments[flag] = "s4://lake/x"
    with pytest.raises(api.WideDeepError, match="s4://"):
        api.train(**arguments, config=census_dir / "census.toml", set=QUICK)
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_a_missing_bucket_is_refused_before_training(s3, census_dir, tmp_path):
    with pytest.raises(api.WideDeepError, match="s3://lkae"):
        api.train(
            train=census_dir / "train.csv.gz",
            config=census_dir / "census.toml",
            model_dir=tmp_path,
            export_dir="s3://lkae/export",
            set=QUICK,
        )
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_a_mistyped_bucket_is_not_created(s3):
    with pytest.raises(api.WideDeepError, match="s3://lkae"):
        api.convert(input={"x": [1, 2, 3], "y": [0, 1, 0]}, label="y", output="s3://lkae/shards")
    assert not s3.exists("lkae")
