"""The Python client in a program that forks."""

import json
import os
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from widedeep import api

from ..doubling import save_model
from ..scripted_server import ScriptedServer

pytestmark = pytest.mark.slow

CASES = ["unused", "used", "new", "closed", "discarded", "busy"]


@contextmanager
def forking(address, cases, fork_support=None):
    command = [sys.executable, Path(__file__).with_name("forking.py"), address, *cases]
    setting = {"GRPC_ENABLE_FORK_SUPPORT": fork_support} if fork_support else {}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=os.environ | setting, process_group=0, **pipes) as program:
        try:
            yield program
        finally:
            with suppress(ProcessLookupError):
                os.killpg(program.pid, signal.SIGKILL)


def outcomes(program):
    return json.loads(program.communicate(b"\n", timeout=120)[0])


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("doubling")
    save_model(folder / "1", "int64")
    with api.serve(model_base_path=folder, model_name="m", port=0, rest_api_port=-1) as server:
        yield server


@pytest.fixture
def doubling():
    with ScriptedServer() as server:
        server.constants = {"y": lambda xs: [2 * x.int64_list.value[0] for x in xs]}
        yield server


@pytest.mark.parametrize(
    ("address", "fork_support"), [("rest_url", None), ("target", None), ("target", "1")]
)
def test_every_process_gets_its_own_scores(server, address, fork_support):
    with forking(getattr(server, address), CASES, fork_support) as program:
        assert outcomes(program) == {case: ["ok"] for case in CASES}


def test_with_fork_support_off_a_child_is_refused_once_its_parent_used_grpc(server):
    with forking(server.target, ["unused", "used"], "0") as program:
        found = outcomes(program)
    assert found["unused"] == ["ok"]
    children, parent = found["used"]
    assert "GRPC_ENABLE_FORK_SUPPORT=0" in children
    assert parent == "ok"


def test_a_child_leaves_its_parents_connections_alone(doubling):
    with forking(doubling.target, ["discarded"]) as program:
        assert outcomes(program) == {"discarded": ["ok"]}
    assert len(set(doubling.peers)) == 2


def test_a_child_does_not_wait_for_a_thread_that_was_encoding_at_the_fork(doubling):
    with forking(doubling.target, ["reading_keys", "reading_a_date"]) as program:
        assert outcomes(program) == {"reading_keys": ["ok"], "reading_a_date": ["ok"]}


def test_a_request_that_is_held_at_the_fork_is_sent_again(doubling):
    held = threading.Event()
    doubling.script = [lambda context: None, lambda context: (held.set(), doubling.stopping.wait())]
    with forking(doubling.target, ["held"], "1") as program:
        assert held.wait(120)
        assert outcomes(program) == {"held": ["ok"]}
