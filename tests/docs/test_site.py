"""The site builds from pages that were written for a Git host, and works with no server."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from repository_pages import Repository

ROOT = Path(__file__).parents[2]


def pages_of(root, files):
    for name, text in ({"README.md": "# Home\n", "CHANGELOG.md": "# Changes\n"} | files).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return Repository(root).pages()


def test_linked_files_become_pages(tmp_path):
    links = "[a](../README.md#x) [`b`](../run/it.sh) [c](../data/README.md) [d](../.ci/run)"
    pages = pages_of(
        tmp_path,
        {
            "README.md": "[guide](docs/guide.md#use) ![plot](docs/images/plot.png)",
            "docs/guide.md": links,
            "docs/images/plot.png": "",
            "run/it.sh": "echo '```'\n",
            "data/README.md": "[terms](../LICENSE)",
            "LICENSE": "Terms",
            ".ci/run": "make",
            "unlinked.txt": "",
        },
    )
    assert pages == {
        "index.md": "[guide](guide.md#use) ![plot](images/plot.png)",
        "guide.md": "[a](index.md#x) [`b`](files/run/it.sh.md) [c](files/data/README.md) "
        "[d](files/dot-ci/run.md)",
        "files/CHANGELOG.md": "# Changes\n",
        "files/run/it.sh.md": "# run/it.sh\n\n`````sh\necho '```'\n`````\n",
        "files/data/README.md": "[terms](../LICENSE.md)",
        "files/LICENSE.md": "# LICENSE\n\n`````text\nTerms\n`````\n",
        "files/dot-ci/run.md": "# .ci/run\n\n`````text\nmake\n`````\n",
    }


def test_code_and_other_links_stay_as_they_are(tmp_path):
    (tmp_path / "outside.txt").write_text("")
    text = (
        "`f[0](../README.md)` [gone](../gone.py) [web](https://example.com/a) [here](#top)\n"
        "[outside](../../outside.txt)\n\n```py\nf[0](../README.md)\n  g()\n| `a\\|b`\n```\n"
    )
    assert pages_of(tmp_path / "clone", {"docs/a.md": text})["a.md"] == text


def test_nested_blocks_and_pipes_are_written_as_mkdocs_reads_them(tmp_path):
    text = "1. Run\n\n   ```sh\n   a \\\n     b\n   ```\n\n- x\n  - y\n\n| `a\\|b` | c \\| d |\n"
    assert pages_of(tmp_path, {"docs/a.md": text})["a.md"] == (
        "1. Run\n\n    ```sh\n    a \\\n      b\n    ```\n\n- x\n    - y\n\n| `a|b` | c \\| d |\n"
    )


def test_a_notebook_shows_its_saved_outputs(tmp_path):
    outputs = [
        {"text": ["\x1b[1m<b>\x1b[0m\n"]},
        {"data": {"text/html": ["<p>", "</p>"], "text/plain": ["a model"]}},
        {"data": {"image/png": "AAAA\n", "text/plain": ["a figure"]}},
    ]
    cells = [
        {"cell_type": "markdown", "source": ["# Tour\n", "[home](../README.md)"]},
        {"cell_type": "code", "source": ["raise SystemExit"], "outputs": outputs},
    ]
    files = {"README.md": "[tour](ex/t.ipynb)", "ex/t.ipynb": json.dumps({"cells": cells})}
    assert pages_of(tmp_path, files)["files/ex/t.ipynb.md"] == (
        "# Tour\n[home](../../index.md)\n\n````python\nraise SystemExit\n````\n\n"
        '<div class="output"><pre>&lt;b&gt;</pre>'
        '<div><template shadowrootmode="open"><p></p></template></div>'
        '<img alt="A plot" src="data:image/png;base64,AAAA"></div>\n'
    )


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A broken link or anchor, or a page that the navigation lacks, fails the build."""
    folder = tmp_path_factory.mktemp("site")
    command = [sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", folder]
    built = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert built.returncode == 0, built.stderr
    return folder


@pytest.mark.system
def test_the_site_links_to_the_reference_and_loads_nothing_from_the_network(site):
    overview = (site / "reference.html").read_text().partition("<article")[2]
    for page in ("commands/train", "python/client", "config/features-text"):
        assert f'href="reference/{page}.html"' in overview
    for page in site.rglob("*.html"):
        remote = re.findall(r'<(?:script|link|img)\b[^>]*"(?:https?:)?//[^>]*', page.read_text())
        assert remote == [], page
    assert list(site.rglob("*.py")) == []


@pytest.mark.system
def test_search_works_from_a_file(site, tmp_path):
    if not shutil.which("chromium"):
        required = os.environ.get("WIDEDEEP_REQUIRE_TOOLS") == "1"
        (pytest.fail if required else pytest.skip)("chromium is not installed")
    options = ["--headless", "--no-sandbox", "--disable-gpu", f"--user-data-dir={tmp_path}"]
    options += ["--host-resolver-rules=MAP * ~NOTFOUND", "--virtual-time-budget=30000"]
    command = ["chromium", *options, "--dump-dom", f"{site.as_uri()}/index.html?q=stop_rise"]
    shown = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    assert "reference/config/train.html?h=stop_rise#train.stop_rise" in shown
