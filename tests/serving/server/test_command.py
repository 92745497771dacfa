"""`widedeep serve`: its flags, and the life of its process."""

import logging
import os
import re
import signal
import socket
import struct
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import SimpleNamespace

import grpc
import numpy as np
import pytest
import tensorflow as tf

from widedeep.api import WideDeepError
from widedeep.cli.commands import serve
from widedeep.cli.main import main
from widedeep.cli.timed_log import timed_log
from widedeep.core import logger
from widedeep.serving.server import config_files
from widedeep.serving.server.options import DRAIN_SECONDS

from . import wire
from .caller import PATIENCE, Caller, assert_healthy, eventually, model_config

pytestmark = pytest.mark.slow

WEIGHTS_MB = 32
DESCRIPTORS = 200
TIME = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z"


@pytest.fixture(scope="module")
def launch(widedeep_command, built_models):
    """Starts a real server with few file descriptors, on a base path that may be relative."""

    @contextmanager
    def run(base_path, **pipes):
        flags = f"--model_name=odd --model_base_path={base_path} --port=0 --rest_api_port=-1"
        command = ["sh", "-c", f'ulimit -n {DESCRIPTORS} && exec "$@"', "sh", widedeep_command]
        command += ["serve", *flags.split(), "--allow_reload"]
        command += ["--file_system_poll_wait_seconds=0.02"]
        options = {"cwd": built_models, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen(command, **options, **pipes) as server:
            try:
                yield server
            finally:
                server.kill()

    return run


def caller_of(server):
    ready = re.fullmatch(
        TIME + r" INFO Serving. gRPC: (\S+)  REST: (\S+)\n", server.stdout.readline()
    )
    return Caller(*ready.groups())


@pytest.fixture(scope="module")
def process(launch):
    """`test_sigterm_drains` stops it."""
    with launch("odd") as server:
        server.caller = caller_of(server)
        yield server


def is_refused(call, error):
    try:
        call()
    except error:
        return True
    return False


def has_closed_its_port(caller):
    return is_refused(lambda: wire.connect(caller.rest_url).close(), ConnectionError)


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
    ],
)
def test_mistakes(flags, file, message, built_models, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(built_models)
    monkeypatch.setattr(signal, "signal", lambda *arguments: None)
    (tmp_path / "file").write_text(file)
    flags = flags.replace("FILE", str(tmp_path / "file")).split()
    assert main(["serve", "--model_base_path=two", "--port=0", *flags]) == 2
    error = capsys.readouterr().err
    assert message in error
    assert re.fullmatch(f"{TIME} ERROR .*\n", error) or "not support" in message


@pytest.mark.parametrize(
    ("flags", "advice"),
    [
        ("--port=1 --enable_batching --enable_model_warmup=False --model_name=-port", None),
        ("--host 127.0.0.1 --max_pending_bytes 9 --noallow_remote_reload", None),
        ("--model_name a --rest_api_port -1", "--model_name=VALUE --rest_api_port=VALUE"),
        ("-port=1", "--port=VALUE"),
        ("--noenable_model_warmup", "--enable_model_warmup=false"),
        ("--enable_batching=t", "--enable_batching=true|false"),
    ],
)
def test_flags_that_tensorflow_serving_would_not_read(flags, advice, monkeypatch, capsys):
    started = []
    monkeypatch.setattr(serve, "run", lambda **values: started.append(values))
    assert main(["serve", *flags.split()]) == 0
    assert len(started) == 1
    warning = f"WARNING TensorFlow Serving reads these flags only as {advice}.\n"
    assert re.sub(f"^{TIME} ", "", capsys.readouterr().err) == (warning if advice else "")


@pytest.mark.parametrize(
    ("splits", "sizes", "outcome"),
    [
        (False, [2, 8], "both"),
        (False, [4, 2, 2, 8], "both"),
        (False, [2, 4], "neither"),
        (True, [2, 4, 8], "both"),
        (True, [2, 4], "ours"),
        (True, [2, 6], "neither"),
    ],
)
def test_which_servers_take_allowed_batch_sizes(splits, sizes, outcome, tmp_path, caplog):
    file = tmp_path / "batching.config"
    file.write_text(
        f"max_batch_size {{ value: 8 }} max_execution_batch_size {{ value: 4 }} "
        f"enable_large_batch_splitting {{ value: {splits} }} allowed_batch_sizes: {sizes}"
    )
    if outcome == "neither":
        with pytest.raises(WideDeepError, match="must end at max_batch_size, 8"):
            config_files.read_batching(file)
    else:
        assert config_files.read_batching(file).allowed_sizes == sizes
    assert ("TensorFlow Serving would not load" in caplog.text) == (outcome == "ours")


def test_every_log_line_has_a_utc_time_and_a_level(capsys, monkeypatch):
    handlers = list(logging.root.handlers)
    with monkeypatch.context() as patch, timed_log():
        patch.setattr(time, "time", lambda: 86400.25)
        patch.setattr(time, "time_ns", lambda: 86400_250_000_000)
        logger.warning("a\nb")
        logging.getLogger("library").error("first\nsecond\x1b")
    assert capsys.readouterr().err.splitlines() == [
        r"1970-01-02T00:00:00.250Z WARNING a\nb",
        "1970-01-02T00:00:00.250Z ERROR first",
        r"1970-01-02T00:00:00.250Z ERROR second\x1b",
    ]
    assert logging.root.handlers == handlers


@pytest.mark.parametrize("flag", ["port", "rest_api_port"])
def test_a_port_in_use(start, odd, built_models, flag):
    port = int(odd.target.rpartition(":")[2])
    with pytest.raises(WideDeepError, match=f"Cannot listen on 127.0.0.1:{port}.*--{flag}"):
        start(model_base_path=built_models / "two", **{flag: port})


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux routes all of 127.0.0.0/8")
@pytest.mark.system
def test_it_listens_on_one_address_only(process):
    for address in (process.caller.target, process.caller.rest_url):
        port = int(address.rpartition(":")[2])
        socket.create_connection(("127.0.0.1", port)).close()
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(("127.0.0.2", port))


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.system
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


@pytest.mark.skipif(sys.platform != "linux", reason="gRPC's connections are found through /proc")
@pytest.mark.parametrize("upload", [False, True], ids=["idle", "stalled"])
@pytest.mark.system
def test_health_with_more_connections_than_descriptors(process, upload):
    caller = process.caller
    by_rest = wire.post("total", [1])[:-1] if upload else b""
    by_grpc = wire.PREFACE + wire.headers(wire.PREDICT) * upload
    with ExitStack() as connections:
        for _ in range(DESCRIPTORS):
            connections.enter_context(wire.connect(caller.rest_url, by_rest))
            connections.enter_context(wire.connect(caller.target, by_grpc))
        assert_healthy(caller, "odd")
        assert len(os.listdir(f"/proc/{process.pid}/fd")) < DESCRIPTORS - 10  # to load models with


@pytest.mark.system
def test_sigterm_drains(process, held_request):
    caller = process.caller
    post = wire.post("total", [3, 4])
    call = wire.PREFACE + wire.headers(wire.PREDICT)
    call += wire.message(wire.predict_request("total", x=np.float32(7)))
    with ExitStack() as connections:

        def connect(*arguments):
            return connections.enter_context(wire.connect(*arguments))

        for sent in (b"", post[:9], post[:-9], post):  # none of these goes on, or hangs up
            connect(caller.rest_url, sent)
        watch = wire.PREFACE + wire.headers(wire.WATCH) + wire.message(b"")
        for sent in (
            b"",
            wire.PREFACE,
            call[:-9],
            watch,
            wire.PREFACE + wire.headers(wire.REFLECT),
        ):
            connect(caller.target, sent)
        by_rest, by_grpc = connect(caller.rest_url, post[:-9]), connect(caller.target, call[:-9])
        probe = connect(caller.rest_url, b"GET /readyz HTTP/1.1\r\n")
        assert_healthy(caller, "odd")  # so the server has seen all of that

        with held_request(caller, "grpc") as held_grpc, held_request(caller, "rest") as held_rest:
            process.terminate()
            eventually(lambda: has_closed_its_port(caller))
            by_rest.sendall(post[-9:])
            by_grpc.sendall(call[-9:])
            probe.sendall(b"Host: a\r\n\r\n")
            eventually(lambda: is_refused(lambda: caller.status("odd"), grpc.RpcError))
            assert wire.read_to_end(by_rest).endswith(b'{"outputs":7.0}')
            reply = next(data for kind, _, data in wire.frames(by_grpc) if kind == wire.DATA)
            assert struct.pack("<f", 7) in reply
            assert b" 503 " in wire.read_to_end(probe)
            assert process.poll() is None
        assert "text" in held_grpc.result().outputs
        assert held_rest.result().json() == {"outputs": "done"}
        assert process.wait(DRAIN_SECONDS - 7) == 0


@pytest.mark.system
def test_a_second_signal_does_not_wait(launch, held_request):
    with launch("odd") as server, held_request(caller := caller_of(server)):
        server.terminate()
        eventually(lambda: has_closed_its_port(caller))
        server.send_signal(signal.SIGINT)
        assert server.wait(DRAIN_SECONDS - 7) == 128 + signal.SIGINT


def test_an_echo_of_the_first_signal_is_ignored_and_time_runs_out(monkeypatch):
    handlers, exits, now = {}, [], [0.0]
    monkeypatch.setattr(signal, "signal", handlers.__setitem__)
    monkeypatch.setattr(serve, "os", SimpleNamespace(_exit=exits.append))
    monkeypatch.setattr(serve, "time", SimpleNamespace(monotonic=lambda: now[0]))
    monkeypatch.setattr(serve, "DRAIN_SECONDS", -2)  # no grace at all
    with pytest.raises(KeyboardInterrupt):
        serve._begin_stopping(signal.SIGTERM, None)
    eventually(lambda: exits == [1])
    for now[0] in (0.01, 1):
        handlers[signal.SIGTERM](signal.SIGTERM, None)
    assert exits == [1, 128 + signal.SIGTERM]


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.system
def test_sigterm_while_tensorflow_is_imported(launch):
    with launch("odd", stderr=subprocess.PIPE) as server:
        eventually(lambda: "libtensorflow" in Path(f"/proc/{server.pid}/maps").read_text())
        server.terminate()
        assert "Traceback" not in server.communicate(timeout=PATIENCE)[1]
        assert server.returncode == 0


@pytest.mark.system
def test_sigterm_while_it_waits_for_a_first_version(launch, tmp_path):
    with launch(tmp_path, stderr=subprocess.PIPE) as server:
        assert any("Waiting for a numbered version" in line for line in server.stderr)
        server.terminate()
        assert server.wait(PATIENCE) == 0
