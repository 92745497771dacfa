import shutil
from pathlib import Path

import pytest

from widedeep.trainer.stored.model_dir import ModelDir


@pytest.fixture
def released(tmp_path):
    """A model directory of 0.1.0, beside its `config.toml`, `shards` and `export`."""
    shutil.unpack_archive(Path(__file__).parents[2] / "stored" / "version-1.zip", tmp_path)
    return ModelDir(tmp_path / "model")
