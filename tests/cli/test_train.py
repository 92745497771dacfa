import numpy as np
import pandas as pd
import pytest

from widedeep import api
from widedeep.cli.main import main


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
