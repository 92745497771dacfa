"""Follows the manual's pages that start servers or scripts, in real processes, with the defaults.

A `text` block shows what the block before it prints. Its numbers may differ, and `...` is anything.
"""

import os
import re
import shutil
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

from widedeep import api

pytestmark = pytest.mark.system

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r"^```(sh|python|text)\n(.*?)^```", re.MULTILINE | re.DOTALL)
NUMBER = re.compile(r"\d[\d,]*(\.\d+)?(e-\d+)?")


def missing_lines(shown, printed):
    def shape(text):
        return re.sub(r"[ \t]+", "", NUMBER.sub("0", text))

    def pattern(line):
        return "^" + ".*".join(re.escape(shape(part)) for part in line.split("...")) + "$"

    lines, printed = shown.splitlines(), shape(printed)
    return [line for line in lines if not re.search(pattern(line), printed, re.MULTILINE)]


def test_shown_lines_match_but_for_their_numbers():
    printed = "auc   0.9283\nFound a, b and 2 more\n"
    assert missing_lines("auc 0.91\nFound a, ...\n...", printed) == []
    assert missing_lines("auc\nloss 0.9283\nFound a", printed) == ["auc", "loss 0.9283", "Found a"]


def start_server(command, stack):
    """Returns what the server has printed once it serves."""
    log = Path("server.log")
    with log.open("w") as file:
        server = subprocess.Popen(["bash", "-c", f"exec {command}"], stdout=file, stderr=file)
    stack.enter_context(server)
    stack.callback(server.terminate)
    deadline = time.monotonic() + 120
    while "Serving." not in log.read_text():
        assert server.poll() is None and time.monotonic() < deadline, log.read_text()
        time.sleep(0.1)
    return log.read_text()


@pytest.mark.parametrize("name", ["tutorial", "tls", "canary", "production"])
def test_a_walkthrough_prints_what_it_shows(name, request, tmp_path, monkeypatch):
    if not (shutil.which("curl") and shutil.which("openssl")):
        pytest.skip("needs curl and openssl")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("no_proxy", "*")
    if name != "tutorial":  # the other pages go on from what it leaves
        model = request.getfixturevalue("census_model")
        api.example("census")
        shutil.copytree(model.model_dir, "out/model")
        shutil.copytree(model.export.parent, "out/export")
        for folder in ("examples", "serving"):
            Path(folder).symlink_to(ROOT / folder)
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        ports = {"8500": str(a.getsockname()[1]), "8501": str(b.getsockname()[1])}
    text = (ROOT / "docs" / f"{name}.md").read_text()
    text = text.replace("widedeep serve --", "widedeep serve --port=8500 --")
    text = re.sub(r"(?<=[:=])850[01]\b", lambda port: ports[port[0]], text)
    with ExitStack() as stack:
        printed = ""
        for language, code in BLOCK.findall(text):
            if language == "text":
                assert missing_lines(code, printed) == [], printed
            elif code.startswith("widedeep serve"):
                printed = start_server(code, stack)
            else:
                program = ["bash", "-euo", "pipefail"] if language == "sh" else [sys.executable]
                done = subprocess.run([*program, "-c", code], capture_output=True, text=True)
                printed = f"{done.stdout}\n{done.stderr}"
                assert done.returncode == 0, code + printed
                print(printed)
