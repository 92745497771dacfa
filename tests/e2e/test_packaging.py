"""Installs the project as users do, outside the checkout. Only its dependencies are borrowed."""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PIP = [sys.executable, "-m", "pip", "--disable-pip-version-check"]
OFFLINE = ["--no-deps", "--no-index", "--no-build-isolation", "--no-cache-dir"]


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def files_under(folder):
    files = (path for path in folder.rglob("*") if "__pycache__" not in path.parts)
    return {path.relative_to(folder): path.read_bytes() for path in files if path.is_file()}


@pytest.mark.slow
def test_a_wheel_and_a_git_url_install_one_package_that_trains(tmp_path):
    if not shutil.which("git"):
        pytest.skip("needs git")
    source, work = tmp_path / "source", tmp_path / "work"
    built = shutil.ignore_patterns(".*", "out", "build", "target", "*.egg-info", "__pycache__")
    shutil.copytree(ROOT, source, ignore=built)
    work.mkdir()
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for arguments in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--message=all"]):
        run(*git, *arguments, cwd=source)
    run(*PIP, "install", *OFFLINE, "--target=from-git", f"git+{source.as_uri()}", cwd=tmp_path)
    run(*PIP, "wheel", *OFFLINE, source, cwd=tmp_path)

    run(sys.executable, "-m", "venv", "--without-pip", "venv", cwd=tmp_path)
    [wheel], [packages] = tmp_path.glob("*.whl"), tmp_path.glob("venv/lib/*/site-packages")
    run(*PIP, "--python=venv/bin/python", "install", *OFFLINE, wheel, cwd=tmp_path)
    assert {name.partition("-")[0] for name in os.listdir(packages)} == {"widedeep"}
    assert files_under(packages / "widedeep") == files_under(tmp_path / "from-git/widedeep")

    # A path file adds the folder, but not the editable install that the folder's own files add.
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    (work / "data.py").write_text("raise SystemExit('a module of the user was imported')")
    widedeep = tmp_path / "venv/bin/widedeep"
    run(widedeep, "example", ".", cwd=work)
    flags = ["--train=train.csv.gz", "--config=census.toml", "--model_dir=m", "--export_dir=e"]
    short = ["--set=train.max_steps=8", "--set=train.wide.learning_rate=0.3"]
    assert "Exported to e/1" in run(widedeep, "train", *flags, *short, cwd=work)
    where = "import widedeep.api as api; print(api.__file__)"
    assert str(packages) in run(tmp_path / "venv/bin/python", "-c", where, cwd=work)
