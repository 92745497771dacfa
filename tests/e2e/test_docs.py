"""Runs the `sh`, `python` and `toml` blocks of the manual, but not the `console` ones.

A page starts in a folder with `census/`, and the `out/model/` and `out/export/` trained on it,
beside a server of that export. test_walkthroughs.py runs the pages that start their own processes.
"""

import os
import re
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from widedeep import api
from widedeep.cli.exit_status import ExitStatus
from widedeep.cli.main import main
from widedeep.config import defaults
from widedeep.serving import Client
from widedeep.trainer.fit import trainer

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(sh|python|toml)\n(.*?)^```", re.MULTILINE | re.DOTALL)
STEP_LIMIT = defaults.step_limit
WALKTHROUGHS = ("tutorial", "tls", "canary", "production")
WITH_CODE = {
    page.stem: page
    for page in PAGES
    if BLOCK.search(page.read_text()) and page.stem not in WALKTHROUGHS
}


def free_ports():
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        return a.getsockname()[1], b.getsockname()[1]


def commands(script):
    """The words of each command, which may go on after a backslash or inside quotes."""
    pending = ""
    for line in script.replace("\\\n", "").splitlines():
        pending += line + "\n"
        if pending.count("'") % 2 == 0:
            yield shlex.split(pending, comments=True)
            pending = ""


@pytest.fixture(scope="module")
def ports(census_model):
    grpc_port, rest_port = free_ports()
    options = {"model_name": "census", "port": grpc_port, "rest_api_port": rest_port}
    with api.serve(model_base_path=census_model.export.parent, **options):
        yield {"8500": grpc_port, "8501": rest_port}


@pytest.mark.parametrize("name", WITH_CODE)
def test_a_page_runs(name, census_model, ports, tmp_path, monkeypatch):
    page = WITH_CODE[name]
    monkeypatch.chdir(tmp_path)
    # Small models, briefly trained, run the same code.
    monkeypatch.setattr(defaults, "choose_members", lambda config, _: config.model.members or 1)
    monkeypatch.setattr(defaults, "step_limit", lambda *given: min(STEP_LIMIT(*given), 128))
    monkeypatch.setattr(trainer.Trainer, "probed", lambda self, plan: (self, plan))
    api.example("census")
    shutil.copytree(census_model.model_dir, "out/model")
    shutil.copytree(census_model.export.parent, "out/export")
    text = re.sub(r"localhost:(850[01])", lambda m: f"127.0.0.1:{ports[m[1]]}", page.read_text())
    blocks, names = BLOCK.findall(text), {}
    if "\ncurl " in text and not shutil.which("curl"):
        pytest.skip("needs curl")
    if page.stem == "spark":  # its session and its settings must not reach other tests
        if not shutil.which("java"):
            pytest.skip("Spark needs Java 17 or later")
        monkeypatch.setenv("JAVA_TOOL_OPTIONS", "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC")
        subprocess.run([sys.executable, "-c", "".join(code for _, code in blocks)], check=True)
        return
    for language, code in blocks:
        if language == "python":
            exec(code, names)
        elif language == "toml":
            config = api.Config.from_dict(tomllib.loads(code))
            assert api.train(train="census/test.csv.gz", config=config, model_dir="toml").steps
        else:
            for program, *arguments in commands(code):
                if program == "widedeep":
                    assert main(arguments) == 0, arguments
                elif program != "make":  # the next test runs those
                    subprocess.run([program, "--fail", "--noproxy", "*", *arguments], check=True)


@pytest.mark.system
def test_the_readmes_make_targets(census_model, tmp_path):
    shown = re.findall(r"[\n`]make ([a-z]+)(?: +#|`)", (ROOT / "README.md").read_text())
    assert shown == ["train", "serve", "predict", "evaluate", "test", "help", "docs"]
    shutil.copytree(census_model.model_dir.parent, tmp_path, dirs_exist_ok=True)  # trained already
    port, rest_port = free_ports()
    make = ["make", f"OUT={tmp_path}", f"PORT={port}", f"REST_PORT={rest_port}", "DOCKER=absent"]
    make += ["ARGS=", "INSTALLED=", f"BIN={Path(sys.executable).parent}"]
    options = {"cwd": ROOT, "env": os.environ | {"MAKEFLAGS": ""}, "text": True}

    def output_of(target):
        return subprocess.check_output([*make, target], **options)

    assert re.search(r"auc +0\.92.*--model_name=census .*make serve", output_of("train"), re.DOTALL)
    with subprocess.Popen([*make, "serve"], start_new_session=True, **options) as server:
        try:
            with Client(f"127.0.0.1:{port}", "census") as client:
                client.wait_until_ready(timeout=120)
            assert '"prediction","probability"' in output_of("predict")
        finally:
            os.killpg(server.pid, signal.SIGTERM)
    assert re.search(r"auc +0\.92", output_of("evaluate"))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)# ]*)#?([^) ]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in {re.sub(r"[^\w -]", "", t).replace(" ", "-") for t in titles}, path


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_no_example_writes_into_a_source_folder(page):
    paths = re.findall(r'(?:model_dir|export_dir|output|--to)[ =]"?([\w.-]+)', page.read_text())
    assert [path for path in paths if (ROOT / path / "py.typed").exists()] == []


@pytest.mark.parametrize("name", ["count_head", "cyclic_feature", "attention_block"])
def test_the_manual_shows_an_extension_as_it_is_tested(name):
    code = (ROOT / "tests" / "extension" / f"{name}.py").read_text()
    assert code in (ROOT / "docs" / "extending.md").read_text()


def test_the_manual_lists_every_exit_status():
    listed = re.findall(r"^\| (\d+) \|", (ROOT / "docs" / "production.md").read_text(), re.M)
    assert list(map(int, listed)) == list(ExitStatus)
