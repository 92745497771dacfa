"""Fixtures shared by all tests. Models are trained once a run."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

os.environ.update(
    SPARK_LOCAL_IP="127.0.0.1", AWS_EC2_METADATA_DISABLED="true", TF_CPP_MIN_LOG_LEVEL="3"
)

ROOT = Path(__file__).parent.parent


@pytest.fixture(scope="session")
def census_dir():
    return ROOT / "data" / "census"


@pytest.fixture(scope="session")
def external_data():
    """Other people's files, which the project may not ship."""
    folder = Path(os.environ.get("WIDEDEEP_TEST_DATA", "/nonexistent"))
    if not folder.is_dir():
        pytest.skip("WIDEDEEP_TEST_DATA names no folder of third-party test files")
    return folder


@pytest.fixture(scope="session")
def widedeep_command():
    return str(Path(sys.executable).with_name("widedeep"))


@pytest.fixture(scope="session")
def run_cli(widedeep_command):
    """Runs `widedeep ...` in a process of its own."""

    def run(*arguments, **options):
        command = [widedeep_command, *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, timeout=600, **options)

    return run


@pytest.fixture(scope="session")
def census_model(tmp_path_factory, census_dir):
    """The result of training on census: `.model_dir`, and `.export`, the version folder."""
    from widedeep import api

    folder = tmp_path_factory.mktemp("census")
    return api.train(
        train=census_dir / "train.csv.gz",
        config=census_dir / "census.toml",
        model_dir=folder / "model",
        export_dir=folder / "export",
    )
