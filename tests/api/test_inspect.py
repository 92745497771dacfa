import json

import pytest

from widedeep import api
from widedeep.cli.main import main
from widedeep.trainer.stored.model_dir import ModelDir


def test_describes_records(tmp_path, capsys):
    table = {
        "[bold]x": [0.5, None, 2.5, float("inf")],
        "tags": [["a\x1b[2J"], ["a", "b"], None, ["c"]],
        "y": ["no", "no", "no", "yes"],
    }
    api.convert(input=table, label="y", output=tmp_path)
    found = api.inspect(tmp_path, records=9)
    assert (found.format, found.rows, found.has_manifest) == ("Example", 4, True)
    assert [tuple(vars(column).values()) for column in found.columns] == [
        ("[bold]x", "float", False, 0.25, "0.5 to inf, median 2.5"),
        ("tags", "bytes", True, 0.25, "1 to 2 items"),
        ("y", "bytes", False, 0.0, "2 values: 'no' 75%, 'yes' 25%"),
    ]
    assert {"tags": ["a", "b"], "y": ["no"]} in found.first_rows

    assert main(["inspect", str(tmp_path), "--records=4"]) == 0
    printed = capsys.readouterr().out
    assert "4 Example records in 1 file" in printed
    assert "[bold]x" in printed
    assert "\x1b" not in printed
    assert main(["inspect", str(tmp_path), "--json"]) == 0
    assert json.loads(capsys.readouterr().out, parse_constant=pytest.fail)["rows"] == 4


def test_a_run_without_a_checkpoint_is_not_taken_for_data(tmp_path):
    with ModelDir(tmp_path).locked():
        api.convert(input={"x": [1.5, 2.5], "y": [0, 1]}, label="y", output=tmp_path / "shards/a")
    with pytest.raises(api.WideDeepError, match="has not reached a checkpoint"):
        api.inspect(tmp_path)


def test_describes_a_model_directory_and_an_export(census_model, capsys):
    model = api.inspect(census_model.model_dir)
    export = api.inspect(census_model.export.parent)
    assert model.schema.model_dump_json() == export.schema.model_dump_json()
    assert model.training["rows"] == export.training["rows"]
    assert export.versions == (1,)
    assert export.signatures["predict"]["inputs"] == {"examples": "string [?]"}
    for path in (census_model.model_dir, census_model.export):
        assert main(["inspect", str(path)]) == 0
        assert (
            "Predicts income: binary (<=50K, >50K; the positive class is '>50K')"
            in capsys.readouterr().out
        )
