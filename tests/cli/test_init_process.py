"""The command as process 1 of a namespace of its own, as in a container."""

import os
import pty
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

UNSHARE = ["unshare", "--map-root-user", "--pid", "--kill-child"]
# The command, with `BODY` as its work.
PROGRAM = """
import itertools, signal, sys, time
from widedeep.cli import main
from widedeep.trainer.cluster.base import deferring_signals

def run(argv):
    BODY

main._dispatch = run
sys.exit(main.main())
"""
# No handler of Python's runs until this call into C returns.
STUCK = "print('ready', flush=True); sum(itertools.repeat(0))"
CHECKPOINTING = """with deferring_signals() as noted:
        print('ready', flush=True)
        while not noted:
            time.sleep(0.01)
        time.sleep(0.3)  # a second signal would end it here
    return 40 + noted[0]"""


@pytest.fixture(autouse=True)
def namespaces():
    if not shutil.which("unshare") or subprocess.run([*UNSHARE, "true"]).returncode:
        pytest.skip("needs unshare, and the right to make a namespace")


@contextmanager
def container(body, *prefix, **options):
    """Yields `unshare`, which ends with the status of process 1, and that process's id outside."""
    command = [*UNSHARE, *prefix, sys.executable, "-c", PROGRAM.replace("BODY", body)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, **options) as outer:
        try:
            assert outer.stdout.readline() == b"ready\n"
            yield outer, int(Path(f"/proc/{outer.pid}/task/{outer.pid}/children").read_text())
        finally:
            outer.kill()


@pytest.mark.parametrize(
    ("body", "number", "status"),
    [
        (STUCK, signal.SIGTERM, 143),
        (CHECKPOINTING, signal.SIGTERM, 55),
        (CHECKPOINTING, signal.SIGINT, 42),
    ],
    ids=["stuck", "checkpointing", "interrupted"],
)
@pytest.mark.slow
def test_a_signal_acts_as_in_any_other_process(body, number, status):
    with container(body) as (outer, first):
        os.kill(first, number)
        assert outer.wait(30) == status


def test_a_terminals_ctrl_c_arrives_once():
    keyboard, terminal = pty.openpty()
    with (
        open(keyboard, "wb", buffering=0) as keys,
        open(terminal) as stdin,
        container(CHECKPOINTING, "setsid", "--ctty", stdin=stdin) as (outer, _),
    ):
        keys.write(b"\x03")
        assert outer.wait(30) == 42


def test_the_commands_status_and_message_come_through(widedeep_command):
    done = subprocess.run([*UNSHARE, widedeep_command, "trian"], capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("error: ")) == (2, 1)
