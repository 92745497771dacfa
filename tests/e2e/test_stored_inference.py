"""What an earlier release inferred, and how it read numbers, holds for the model that it stored.

The archive has a generated table that today's rules read otherwise, the model and the export that
format 1's release made of it from the label alone, and the scores of that export, of a resumed run
and of a warm start. Never rewrite it: add another.
"""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from widedeep import api

pytestmark = pytest.mark.slow

ARCHIVE = Path(__file__).parents[1] / "stored" / "inferred" / "version-1.zip"
DATA = {"train": "table.parquet", "label": "y"}
TRAINING = {"train.wide.learning_rate": 0.1, "train.patience": 0}
SETTINGS = TRAINING | {"data.missing": ["-999"], "features.day.date_format": "%Y%m%d"}
SETTINGS |= {"model.members": 1, "model.hidden_units": [4]}


@pytest.fixture(autouse=True)
def unpacked(tmp_path, monkeypatch):
    shutil.unpack_archive(ARCHIVE, tmp_path)
    monkeypatch.chdir(tmp_path)


def assert_scores(model, stored, tolerance=1e-6):
    now = api.load(model).predict("table.parquet")
    np.testing.assert_allclose(
        now["probability"], pd.read_csv(stored)["probability"], atol=tolerance
    )


def test_the_export_and_a_new_one_score_as_before():
    assert_scores("export", "scores.csv")
    assert_scores(api.export(model_dir="model", export_dir="again").export, "scores.csv")


def test_the_same_command_resumes():
    api.train(**DATA, model_dir="model", set=SETTINGS | {"train.max_steps": 32})
    assert_scores("model", "resumed.csv", 1e-3)
    with pytest.raises(api.WideDeepError, match=r"holds another run: features\.age"):
        api.train(**DATA, model_dir="model", categorical=["age"], set=SETTINGS)


def test_a_warm_start_inherits_the_earlier_types():
    settings = TRAINING | {"train.max_steps": 8}
    api.train(**DATA, warm_start="model", model_dir="warm", set=settings)
    assert_scores("warm", "warm.csv", 1e-3)


def test_a_new_run_infers_afresh():
    features = api.init(data="table.parquet", label="y", set=SETTINGS).config.features
    assert {name: feature.type for name, feature in features.items()} == {
        **dict.fromkeys(["shop", "zip", "tags"], "categorical"),
        **dict.fromkeys(["day", "time"], "date"),
        **dict.fromkeys(["age", "v"], "numeric"),
    }
