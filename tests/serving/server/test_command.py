"""`widedeep serve`: its flags, and the life of its process."""

import re
import signal
import socket
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit

import grpc
import pytest
import tensorflow as tf

from widedeep.api import WideDeepError
from widedeep.cli.main import main

from .caller import PATIENCE, Caller, eventually, model_config

pytestmark = pytest.mark.slow

WEIGHTS_MB = 32


@pytest.fixture(scope="module")
def process(widedeep_command, built_models):
    """A real server, with a relative base path. The last test of this file stops it."""
    flags = "--model_name=odd --model_base_path=odd --port=0 --rest_api_port=-1"
    command = [widedeep_command, "serve", *flags.split(), "--file_system_poll_wait_seconds=0.02"]
    with subprocess.Popen(command, cwd=built_models, stdout=subprocess.PIPE, text=True) as server:
        try:
            ready = re.fullmatch(r"Serving. gRPC: (\S+)  REST: (\S+)\n", server.stdout.readline())
            server.caller = Caller(*ready.groups())
            yield server
        finally:
            server.kill()


@pytest.mark.parametrize(
    ("flags", "file", "message"),
    [
        ("--xla_cpu_compilation_enabled=true", "", "not support --xla_cpu_compilation_enabled"),
        ("--model_base_path=", "", "Give --model_base_path"),
        ("--model_base_path=two/00000123", "", "the folder above"),
        ("--model_base_path=nope://bucket", "", "nope://"),
        ("--port=70000", "", "--port must be from 0 to 65535"),
        ("--port=9000 --rest_api_port=9000", "", "must differ"),
        ("--batching_parameters_file=FILE", "", "needs --enable_batching"),
        ("--enable_batching --batching_parameters_file=FILE", "max_batch_size: 8", "1:17"),
        ("--enable_batching --batching_parameters_file=FILE", "allowed_batch_sizes: 8", "end at"),
        ("--monitoring_config_file=absent.config", "", "absent.config"),
        ("--ssl_config_file=FILE", "", "server_key"),
        ("--model_config_file=FILE", "", "no model_config_list"),
        (
            "--model_config_file=FILE",
            'model_config_list { config { name: "a" base_path: "/a" model_platform: "tensorflow" '
            'version_labels { key: "stable" value: 1 } } }',
            "--allow_version_labels_for_unavailable_models",
        ),
    ],
)
def test_mistakes(flags, file, message, built_models, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(built_models)
    monkeypatch.setattr(signal, "signal", lambda *arguments: None)
    (tmp_path / "file").write_text(file)
    flags = flags.replace("FILE", str(tmp_path / "file")).split()
    assert main(["serve", "--model_base_path=two", "--port=0", *flags]) == 2
    assert message in capsys.readouterr().err


@pytest.mark.parametrize("flag", ["port", "rest_api_port"])
def test_a_port_in_use(start, odd, built_models, flag):
    port = int(odd.target.rpartition(":")[2])
    with pytest.raises(WideDeepError, match=f"Cannot listen on 127.0.0.1:{port}.*--{flag}"):
        start(model_base_path=built_models / "two", **{flag: port})


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux routes all of 127.0.0.0/8")
def test_it_listens_on_one_address_only(process):
    for address in (process.caller.target, process.caller.rest_url):
        port = int(address.rpartition(":")[2])
        socket.create_connection(("127.0.0.1", port)).close()
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(("127.0.0.2", port))


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_memory_levels_off_over_reloads(process, built_models, tmp_path):
    root = tf.Module()
    root.table = tf.Variable(tf.ones(WEIGHTS_MB * 2**18))
    spec = [tf.TensorSpec(None, tf.float32)]
    root.call = tf.function(lambda x: {"y": x * root.table[-1]}, spec, autograph=False)
    tf.saved_model.save(root, str(tmp_path / "model"), root.call)
    (tmp_path / "1").symlink_to("model")
    caller = process.caller
    caller.reload(model_config("odd", built_models / "odd"), model_config("big", tmp_path))
    resident_mb = []
    for number in range(2, 22):
        (tmp_path / str(number)).symlink_to("model")
        eventually(lambda old=number - 1: caller.states("big")[old] == "END")
        assert caller.y("big") == 2.0
        status = Path(f"/proc/{process.pid}/status").read_text()
        resident_mb.append(int(re.search(r"RssAnon:\s*(\d+)", status)[1]) / 1024)
    assert resident_mb[-1] - resident_mb[2] < WEIGHTS_MB


def test_sigterm_drains(process, held_request):
    caller = process.caller
    rest = ("127.0.0.1", urlsplit(caller.rest_url).port)

    def is_refused(call, error):
        try:
            call()
        except error:
            return True
        return False

    with held_request(caller, "grpc") as by_grpc, held_request(caller, "rest") as by_rest:
        process.terminate()
        eventually(lambda: is_refused(lambda: caller.status("odd"), grpc.RpcError))
        eventually(
            lambda: is_refused(lambda: socket.create_connection(rest).close(), ConnectionError)
        )
        assert process.poll() is None
    assert "text" in by_grpc.result().outputs
    assert by_rest.result().json() == {"outputs": "done"}
    assert process.wait(PATIENCE) == 0
