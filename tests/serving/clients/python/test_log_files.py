"""The log's files, when disks fail and processes fork or die."""

import os
import shutil
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest

from widedeep.serving import Client
from widedeep.serving.clients.python.log import call_log, files, writer

from .reading import files_in, ids_in, rows_in, wait_for

ROWS = [{"x": 0}, {"x": 1}]


@contextmanager
def running(server, folder, case):
    script = Path(__file__).with_name("logging_program.py")
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    command = [sys.executable, script, server.target, folder, case]
    with subprocess.Popen(command, text=True, **pipes) as program:
        try:
            yield program
        finally:
            program.kill()


def twice(*ids):
    return [id for id in ids for _ in ROWS]


@pytest.mark.slow
def test_an_open_clients_calls_become_readable(scripted, tmp_path):
    with Client(scripted.target, "m", log_to=tmp_path) as client:
        for number in range(20):
            client.predict(ROWS, request_id=number)
        wait_for(lambda: ids_in(tmp_path) == twice(*map(str, range(20))))
        assert len(files_in(tmp_path)) < 5


def test_a_file_ends_at_its_size_and_at_midnight_but_not_within_a_call(
    scripted, tmp_path, monkeypatch
):
    monkeypatch.setattr(files, "_FILE_BYTES", 2000)
    monkeypatch.setattr(writer, "_WRITE_BYTES", 1)
    clock = iter([86_397, 86_398, 86_399, 86_400])
    monkeypatch.setattr(call_log, "time", SimpleNamespace(time=clock.__next__))
    with Client(scripted.target, "m", log_to=tmp_path) as client:
        for size in (1, 100, 2, 3):
            client.predict([{"x": 1}] * size)
    sizes = [(file.parent.name, len(rows_in(file))) for file in files_in(tmp_path)]
    assert sizes == [("1970-01-01", 101), ("1970-01-01", 2), ("1970-01-02", 3)]


def test_logging_recovers_once_the_folder_can_be_written(scripted, tmp_path, caplog):
    (folder := tmp_path / "log").write_text("in the way")
    with Client(scripted.target, "m", log_to=folder) as client:
        client.predict(ROWS, request_id="dropped")
        wait_for(lambda: "Dropped 1 call(s)" in caplog.text)
        assert folder.read_text() == "in the way"
        folder.unlink()
        client.predict(ROWS, request_id="removed")
        wait_for(lambda: list(folder.rglob("*")))
        shutil.rmtree(folder)
        client.predict(ROWS, request_id="kept")
    assert ids_in(folder) == twice("kept")


@pytest.mark.slow
def test_a_hung_disk_holds_up_no_call_and_no_close(scripted, tmp_path, monkeypatch, caplog):
    disk, append = threading.Event(), files.LogFile.append
    monkeypatch.setattr(files.LogFile, "append", lambda *given: disk.wait() and append(*given))
    monkeypatch.setattr(writer, "_QUEUE_BYTES", 4000)
    with Client(scripted.target, "m", log_to=tmp_path / "a") as client:
        try:
            for number in range(30):
                client.predict(ROWS, request_id=number)
            assert caplog.text.count("Dropped") == 1
            with monkeypatch.context() as patch:
                patch.setattr(writer, "_FLUSH_SECONDS", 0.05)
                with Client(scripted.target, "m", log_to=tmp_path / "b") as other:
                    other.predict(ROWS, request_id="late")
            assert "was not written within" in caplog.text
        finally:
            disk.set()
        wait_for(lambda: files_in(tmp_path / "a") and files_in(tmp_path / "b"))
        client.predict([{"x": 1}] * 500, request_id="larger than the queue")
    assert ids_in(tmp_path / "a") == twice("0", "1", "2", "3") + ["larger than the queue"] * 500
    assert "Dropped 25 call(s)" in caplog.text


@pytest.mark.slow
def test_a_full_disk_drops_whole_calls(scripted, tmp_path):
    with running(scripted, tmp_path, "full") as program:
        assert any("File too large" in line for line in program.stderr)
        program.communicate("\n", timeout=60)
    assert program.returncode == 0
    assert ids_in(tmp_path) == twice("before", "after")
    assert not list(tmp_path.glob(".*"))


@pytest.mark.slow
def test_every_process_writes_its_own_calls_at_its_exit(scripted, tmp_path):
    with running(scripted, tmp_path, "children") as program:
        assert program.wait(120) == 0
    names = ["parent", "parent again", "forked", "fork", "forkserver"]
    assert sorted(ids_in(tmp_path)) == sorted(twice(*names, *(f"pool {n}" for n in range(4))))
    assert not list(tmp_path.glob(".*"))


@pytest.mark.slow
def test_a_hung_disk_does_not_keep_a_program_from_ending(scripted, tmp_path):
    with running(scripted, tmp_path, "hung") as program:
        assert program.communicate(timeout=60)[1].count("was not written within") == 1
    assert (program.returncode, files_in(tmp_path)) == (0, [])


@pytest.mark.slow
def test_a_killed_writers_file_is_recovered_but_not_a_live_ones(scripted, tmp_path):
    def visit():
        Client(scripted.target, "m", log_to=tmp_path).close()

    with running(scripted, tmp_path, "held") as program:
        assert program.stdout.readline() == "written\n"
        visit()
        assert files_in(tmp_path) == []
    (hidden,) = tmp_path.iterdir()
    whole = hidden.read_bytes()
    hidden.write_bytes(whole + bytes(12) + whole[12:-20])  # as if it was killed within a write
    elsewhere = tmp_path / ".widedeep-2024-01-31-000000000000-00000000-00000000.open"
    elsewhere.write_bytes(whole + whole[:40])
    (not_ours := tmp_path / ".widedeep-notes.open").write_text("keep")
    visit()
    assert ids_in(tmp_path) == twice("held")
    for path in (elsewhere, not_ours):
        os.utime(path, (time.time() - 600,) * 2)
    visit()
    assert len(rows_in(*tmp_path.glob("2024-01-31/*"))) == 2
    assert list(tmp_path.glob(".*")) == [not_ours]
