"""What users stored with an earlier format must still open, and score as it did.

Each archive in `stored/` holds a config of every feature type, shards of generated rows, the model
directory and the export made from them, and that export's scores. Never rewrite one: add another.
"""

import shutil
from pathlib import Path

import pandas as pd
import pytest

from widedeep import api

ARCHIVES = sorted(Path(__file__).with_name("stored").glob("*.zip"))


@pytest.mark.parametrize("archive", ARCHIVES, ids=lambda archive: archive.stem)
def test_stored_files_score_export_and_resume(archive, tmp_path, monkeypatch):
    shutil.unpack_archive(archive, tmp_path)
    monkeypatch.chdir(tmp_path)
    expected = pd.read_csv("scores.csv")
    api.export(model_dir="model", export_dir="again")
    for model in ("export", "again"):
        api.predict(model=model, data="shards", output="now.csv")
        pd.testing.assert_frame_equal(pd.read_csv("now.csv"), expected, atol=1e-5)
    assert api.evaluate(model="export", data="shards").drift

    longer = {"train.max_steps": 50}
    assert (
        api.train(train="shards", config="config.toml", model_dir="model", set=longer).steps == 50
    )
