import logging
import os
import pty
import subprocess
import sys
from contextlib import suppress

from widedeep.data import progress
from widedeep.data.progress import stage, with_progress

ON_A_TERMINAL = """
import logging, sys
from widedeep.data.progress import stage
log = logging.getLogger("widedeep")
log.setLevel(logging.INFO)

def wait_to_be_seen():
    sys.stdin.readline()

with stage("Outer"):
    with stage("Counting", 2000) as counting:
        counting.advance(1500)
        wait_to_be_seen()
    print("x" * 200, file=sys.stderr)
    wait_to_be_seen()
    raise SystemExit(3)
"""


def test_a_log_gets_notes_only_from_a_stage_that_lasts(caplog, monkeypatch):
    caplog.set_level(logging.INFO, "widedeep")
    with stage("Quick", 5):
        assert list(with_progress(["ab", "cde"])) == ["ab", "cde"]
    assert caplog.messages == []
    monkeypatch.setattr(progress, "SECONDS_BETWEEN_NOTES", -1)
    with stage("Slow", 3000):
        with stage("Inner", unit="steps") as inner:
            inner.advance(4)
        list(with_progress([1000, 2000, 1], size=int))
    list(with_progress(["ab"], unit="users"))
    assert caplog.messages == [
        "Inner: 4 steps...",
        "Slow: 1,000 of 3,000 rows...",
        "Slow: 3,000 of 3,000 rows...",
        "Slow: 3,001 rows...",
        "Read: 2 users...",
    ]


def test_a_terminal_shows_the_innermost_stage_and_then_erases_it():
    screen, terminal = pty.openpty()
    settings = os.environ | {"TERM": "xterm", "COLUMNS": "60"}
    command, shown = [sys.executable, "-c", ON_A_TERMINAL], b""
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=terminal, env=settings) as process:
        os.close(terminal)
        for wanted in (b"Counting: 1,500 of 2,000 rows...", b"Outer..."):
            start = len(shown)
            while wanted not in shown[start:]:
                shown += os.read(screen, 4096)
            os.write(process.stdin.fileno(), b"\n")
        with suppress(OSError):  # as the terminal closes
            while more := os.read(screen, 4096):
                shown += more
    os.close(screen)
    assert process.returncode == 3
    assert b"x" * 200 in shown  # a long line is not cut, so a path in it can be copied
    end = shown.rpartition(b"Outer...")[2]
    assert b"\x1b[?25h" in end  # the cursor shows again
    assert end.endswith(b"\x1b[2K")  # and the line is erased
