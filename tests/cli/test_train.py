import json
import math
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from widedeep import api
from widedeep.cli.main import main
from widedeep.export.metadata import read_metadata


@pytest.mark.slow
def test_several_labels_and_a_group_are_printed(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    random, request = np.random.default_rng(0), np.arange(240) // 4
    table = pd.DataFrame({"request": request, "age": 18 + request, "price": random.random(240)})
    table["clicked"] = random.integers(0, 2, 240)
    table["minutes"] = pd.Series(random.random(240)).where(table.clicked == 1)
    table.to_csv("log.csv", index=False)
    table.drop(columns="request").to_csv("ungrouped.csv", index=False)
    command = (
        "train --train log.csv --eval ungrouped.csv --label clicked --label minutes "
        "--group request --model_dir model --export_dir export --set train.max_steps=2 "
        "--set model.members=1 --set model.auto_crosses=false --set train.wide.learning_rate=0.1 "
        "--set train.validate_every=2 --test"
    )
    assert main([*command.split(), "log.csv"]) == 0
    printed = capsys.readouterr().out
    by_title = dict(line.strip().partition(":")[::2] for line in printed.splitlines()[1:4])
    assert list(by_title) == ["Validation", "clicked", "minutes"]
    assert ["auc" in metrics for metrics in by_title.values()] == [False, True, False]
    assert "gauc" in printed
    tested = api.evaluate(
        model="export", data=iter(table.drop(columns="request").to_dict("records"))
    )
    assert (tested.rows, tested.groups) == (240, None)

    assert main(["inspect", "model"]) == 0
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    expected = {"Predicts minutes: regression", "Rows are grouped by request", "age int64 context"}
    assert expected <= set(lines)


def printed_json(capsys, command):
    def refuse(constant):
        pytest.fail(f"{constant} is not JSON")

    assert main([*command.split(), "--json"]) == 0
    return json.loads(capsys.readouterr().out, parse_constant=refuse)


@pytest.mark.system
def test_json_and_the_default_signature_of_fresh_finished_and_warm_runs(
    tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    x = np.random.default_rng(0).normal(size=300)
    pd.DataFrame({"x": x, "y": x > 0, "z": x.round(1)}).to_csv("t.csv", index=False)
    keys = "--set model.type=wide --set model.members=1 --set model.auto_crosses=false"
    keys += " --set train.max_steps=4 --set train.wide.learning_rate=0.1 --train t.csv"
    command = f"train {keys} --label y --label z --model_dir model --export_dir export"

    fresh = printed_json(capsys, f"{command} --test t.csv")
    [version] = api.versions("export")
    assert fresh["model_id"] == version.lineage.model_id
    assert fresh["metrics"] == version.lineage.metrics and "z/rmse" in fresh["metrics"]
    expected = {"version": 1, "model_dir": "model", "export": "export/1", "steps": 4, "rows": 300}
    assert expected.items() <= fresh.items()
    assert (fresh["parent"], fresh["test"]["rows"]) == (None, 300)
    assert printed_json(capsys, command) == fresh | {"test": None}

    # The speed would differ if it had trained again.
    changed = fresh | {"test": None, "export": "export/2"}
    for flag in ["--default_signature features"] * 2 + [""]:
        assert printed_json(capsys, f"{command} {flag}") == changed

    warm = f"{keys} --warm_start export --model_dir {{0}} --export_dir {{0}}-export"
    trained = printed_json(capsys, f"train {warm.format('warm')}")
    assert trained["parent"] == {"model_dir": f"{tmp_path}/model", "model_id": fresh["model_id"]}
    tuning = f"tune --trials 1 {warm.format('tuned')} --default_signature regression"
    tuned = printed_json(capsys, tuning)
    assert tuned["model_id"] == trained["model_id"]
    assert [(each["trial"], each["repeat_score"]) for each in tuned["trials"]] == [(0, None)]
    folders = ("export/1", "export/2", "warm-export/1", tuned["export"])
    signatures = [read_metadata(folder).default_signature for folder in folders]
    assert signatures == ["predict", "features", "features", "regression"]


def test_json_has_null_for_a_metric_that_is_undefined():
    result = api.TrainResult(Path("model"), None, 8, 4, {"auc": math.nan, "loss": 0.5}, math.inf)
    document = json.loads(json.dumps(result.to_dict(), allow_nan=False))
    assert document["metrics"] == {"auc": None, "loss": 0.5}
    assert (document["model_dir"], document["examples_per_second"]) == ("model", None)
