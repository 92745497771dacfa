"""What users stored with an earlier release must still open, score and train as it did.

Each archive in `tests/stored/` holds a config of every feature type, shards of generated rows, the
model directory and the export made from them, and that export's scores. The `.npz` file beside it
holds the weights that the same release reached by resuming for 8 steps, and by a warm start of 4
steps. Never rewrite one: add another.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from widedeep import api
from widedeep.data.sources import open_source

ARCHIVES = sorted((Path(__file__).parents[1] / "stored").glob("*.zip"))
DATA = {"train": "shards", "config": "config.toml"}


@pytest.fixture(params=ARCHIVES, ids=lambda archive: archive.stem)
def archive(request, tmp_path, monkeypatch):
    shutil.unpack_archive(request.param, tmp_path)
    monkeypatch.chdir(tmp_path)
    return request.param


def checkpoint(model_dir):
    """The step of the last checkpoint, and its arrays by name."""
    progress = json.loads(Path(model_dir, "model.json").read_text())["progress"]
    files = Path(model_dir, "weights", progress["checkpoint"]).iterdir()
    return progress["step"], {file.stem: np.load(file) for file in files}


def pinned(archive, run):
    with np.load(archive.with_suffix(".npz")) as arrays:
        return {key.partition("/")[2]: arrays[key] for key in arrays if key.startswith(run)}


def assert_weights(found, expected):
    assert expected
    for name, values in expected.items():
        # Another kind of CPU rounds differently, by up to 3e-5 after 48 steps.
        np.testing.assert_allclose(found[name], values, rtol=2e-4, atol=2e-4, err_msg=name)


def assert_scores(model):
    api.predict(model=model, data="shards", output="now.csv")
    now, then = pd.read_csv("now.csv"), pd.read_csv("scores.csv")
    pd.testing.assert_frame_equal(now, then, rtol=1e-6, atol=1e-6)


@pytest.mark.slow
def test_a_stored_export_scores_as_it_did(archive):
    assert_scores("export")
    assert api.evaluate(model="export", data="shards").drift


@pytest.mark.slow
def test_a_stored_export_gets_the_drift_checks_that_it_can(archive):
    schema = (model := api.load("export")).schema
    assert api.drift(model=model, data="shards").drifted == []
    batch = next(open_source("shards").batches(schema.features, schema))
    rows = pa.table({field.name: batch.wire(field.name) for field in schema.features})
    name = next(f.name for f in schema.features if f.kind == "bytes" and not f.list)
    stuck = rows.drop_columns(name).append_column(
        name, rows[name].drop_null().take([0] * len(rows))
    )
    assert api.drift(model=model, data=stuck).drifted == [name]


def test_a_stored_export_is_listed_but_names_no_model_directory(archive):
    (version,) = api.versions("export")
    assert version.is_live and version.lineage.config and "loss" in version.lineage.metrics
    assert (version.lineage.data, version.lineage.gate) == (None, None)
    with pytest.raises(api.WideDeepError, match="does not record its model directory"):
        api.train(train="shards", warm_start="export", model_dir="warm")


@pytest.mark.slow
def test_a_stored_model_exports_to_the_same_scores_and_explains(archive):
    """`load` writes an export's `predict` alone, which is quicker than a whole export."""
    now, then = (model := api.load("model")).predict("shards"), pd.read_csv("scores.csv")
    scores = [name for name in then if name.startswith("probability")] or ["prediction"]
    np.testing.assert_allclose(now[scores], then[scores], rtol=1e-6, atol=1e-6)
    if archive.stem == "version-1":
        with pytest.raises(api.WideDeepError, match="Export its model directory again"):
            api.load("export").explain("shards")
        logits = model.explain("shards").sum(axis=1)
        np.testing.assert_allclose(1 / (1 + np.exp(-logits)), then["probability"], atol=1e-4)


@pytest.mark.slow
def test_a_stored_run_resumes_to_the_same_weights(archive):
    step, before = checkpoint("model")
    assert api.train(**DATA, model_dir="model", set={"train.max_steps": step + 8}).steps == step + 8
    after = checkpoint("model")[1]
    assert after.keys() == before.keys()
    assert_weights(after, pinned(archive, "resumed"))


@pytest.mark.slow
def test_a_warm_start_from_a_stored_model_reaches_the_same_weights(archive):
    api.train(train="shards", warm_start="model", model_dir="warm", set={"train.max_steps": 4})
    assert_weights(checkpoint("warm")[1], pinned(archive, "warm"))
