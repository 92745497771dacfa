"""The file VERSION gives the version of every client."""

import re
import shutil
import zipfile

import pytest

from . import builds
from .builds import CLIENTS

ROOT = builds.SERVING.parent
VERSION = (ROOT / "VERSION").read_text().strip()
COPIES = ("go/version.go", "java/pom.xml")


def written(clients):
    go, pom = ((clients / name).read_text() for name in COPIES)
    return re.search('Version = "(.*)"', go)[1], re.search("<version>(.*)</version>", pom)[1]


def test_the_generated_copies_are_current():
    assert written(CLIENTS) == (VERSION, VERSION), "Run `make client-versions`."


def test_make_copies_a_new_version_and_changes_nothing_else(tmp_path):
    builds.require("make")
    clients = tmp_path / "serving/clients"
    for name in COPIES:
        (clients / name).parent.mkdir(parents=True)
        shutil.copy(CLIENTS / name, clients / name)
    (tmp_path / "VERSION").write_text("31.4.1rc5\n")
    builds.run("make", "-f", CLIENTS / "clients.mk", "client-versions", cwd=tmp_path)
    assert written(clients) == ("31.4.1rc5", "31.4.1rc5")
    for name in COPIES:
        text = (clients / name).read_text()
        assert text.replace("31.4.1rc5", VERSION) == (CLIENTS / name).read_text()


@pytest.mark.system
def test_the_go_package_has_it():
    builds.require("go")
    assert f'Version = "{VERSION}"' in builds.run("go", "doc", ".", "Version", cwd=CLIENTS / "go")


@pytest.mark.system
def test_the_jar_has_it():
    builds.java()
    with zipfile.ZipFile(CLIENTS / f"java/target/widedeep-client-{VERSION}.jar") as jar:
        manifest = jar.read("META-INF/MANIFEST.MF").decode()
    assert f"Implementation-Version: {VERSION}" in manifest.splitlines()


@pytest.mark.system
def test_a_cpp_program_prints_it():
    [driver] = builds.cpp().driver
    assert builds.run(driver, "--version") == f"{VERSION}\n"
