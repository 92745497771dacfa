import json
import shutil

import pytest

from widedeep import api
from widedeep.cli.main import main
from widedeep.export.lineage.listing import warm_start_dir
from widedeep.export.metadata import METADATA_FILE
from widedeep.trainer.stored.run import _without_secrets


@pytest.fixture
def serving(census_model, census_dir, tmp_path):
    smaller = api.export(model_dir=census_model.model_dir, export_dir=tmp_path / "e", table_bits=8)
    for model in (census_model.export, smaller.export):
        api.promote(model=model, to=tmp_path / "live", data=census_dir / "test.csv.gz")
    api.rollback(to=tmp_path / "live")
    return tmp_path / "live"


def assert_paths_lie_beside(serving, model_dir, data_dir):
    content = b"".join(file.read_bytes() for file in serving.glob("[0-9]/**/*") if file.is_file())
    for path in (model_dir.parents[1], data_dir.parent, serving.parent):
        assert str(path).encode() not in content
    assert warm_start_dir(serving, serving.with_name("next"), overwrite=False) == str(model_dir)

    alone = shutil.copytree(serving / "3", serving.with_name("image") / "3")
    lineage = api.inspect(alone).lineage
    assert (lineage.model_dir, lineage.data.paths, lineage.gate.data) == (None, None, None)
    assert lineage.data.rows == 32_561 and main(["versions", str(alone.parent)]) == 0
    with pytest.raises(api.WideDeepError, match="copied without"):
        warm_start_dir(alone, serving.with_name("next"), overwrite=False)


def test_versions_and_inspect_show_data_config_metrics_and_verdict(
    census_model, census_dir, serving, capsys
):
    assert_paths_lie_beside(serving, census_model.model_dir, census_dir)
    capsys.readouterr()
    (serving / "4").mkdir()
    (serving / "2" / METADATA_FILE).write_text("{")
    unfinished, live, damaged, first = api.versions(serving)
    assert [each.is_live for each in (unfinished, live, damaged, first)] == [0, 1, 0, 0]
    assert "does not load" in unfinished.fault and METADATA_FILE in damaged.fault
    lineage = live.lineage
    assert lineage == api.inspect(serving).lineage
    assert (lineage.data.paths, lineage.data.rows) == ([str(census_dir / "train.csv.gz")], 32_561)
    assert (lineage.model_dir, lineage.parent) == (str(census_model.model_dir), None)
    assert (lineage.metrics, lineage.restores) == (census_model.metrics, 1)
    assert lineage.gate == first.lineage.gate and (lineage.gate.live, lineage.gate.rows) == (
        None,
        16_281,
    )
    assert lineage.data == api.inspect(census_model.model_dir).lineage.data

    assert main(["versions", str(serving), "--json"]) == 0
    listed = json.loads(capsys.readouterr().out)["versions"]
    assert listed[1]["lineage"]["config"]["label"]["column"] == "income"
    for command in ("versions", "inspect"):
        assert main([command, str(serving)]) == 0
        printed = capsys.readouterr().out
        assert "32,561 rows of" in printed and "a copy of version 1" in printed
        assert f"auc {lineage.gate.metrics['auc']:.4f}" in printed
    assert "features.age: type='numeric'" in printed
    for path, message in ((serving / "1", "is one version"), (serving / "none", "does not exist")):
        with pytest.raises(api.WideDeepError, match=message):
            api.versions(path)


def test_a_warm_start_needs_the_very_model_that_the_version_holds(
    visit_model, census_model, tmp_path
):
    folder = shutil.copytree(visit_model.model_dir, tmp_path / "model")
    export = api.export(model_dir=folder, export_dir=tmp_path / "export", table_bits=8).export
    for given in (export, export.parent):
        assert warm_start_dir(given, tmp_path / "next", overwrite=False) == str(folder)
    shutil.rmtree(folder)
    with pytest.raises(api.WideDeepError, match="which is gone"):
        warm_start_dir(export, tmp_path / "next", overwrite=False)
    shutil.copytree(census_model.model_dir, folder)
    with pytest.raises(api.WideDeepError, match="overwritten or trained further"):
        warm_start_dir(export, tmp_path / "next", overwrite=False)


@pytest.mark.parametrize(
    ("path", "recorded"),
    [
        ("ftp://me:secret@host/day=1/a?.csv", "ftp://host/day=1/a?.csv"),
        ("https://host/a.csv?sig=se/cret&x=1", "https://host/a.csv"),
        ("abfs://box@account/a.csv", "abfs://box@account/a.csv"),
    ],
)
def test_a_uri_is_recorded_without_its_secrets(path, recorded):
    assert _without_secrets(path) == recorded
