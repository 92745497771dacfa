"""What was trained is what is live, and the gate knows a trained model's own rows."""

import shutil

import numpy as np
import pandas as pd
import pytest

from widedeep import api

pytestmark = pytest.mark.slow

QUICK = {"model.type": "wide", "model.members": 1, "model.auto_crosses": False}
QUICK |= {"train.wide.learning_rate": 0.5, "train.max_steps": 30}


def colours(seed, names=("red", "green", "blue")):
    """A table of so few categories that every row repeats."""
    random = np.random.default_rng(seed)
    codes = random.choice(3, 1000, p=[0.5, 0.3, 0.2])
    y = random.random(1000) < np.array([0.9, 0.5, 0.1])[codes]
    return pd.DataFrame({"colour": np.array(names)[codes], "y": y.astype(int)})


def refusals(model, data, to):
    result = api.promote(model=model, to=to, data=data)
    return [check.allowance for check in result.checks if not check.passed]


def test_the_last_model_trained_is_live_and_only_its_own_table_is_overlap(tmp_path):
    def train(table, **flags):
        folders = {"model_dir": tmp_path / "model", "export_dir": tmp_path / "export"}
        return api.train(train=table, label="y", set=QUICK, **folders, **flags).export.name

    misspelt, right = colours(0, ("rde", "gren", "bleu")), colours(0)
    assert [train(right), train(right)] == ["1", "1"]
    assert [train(misspelt, overwrite=True), train(right, overwrite=True)] == ["2", "3"]
    assert api.evaluate(model=tmp_path / "export", data=colours(1)).metrics["auc"] > 0.8

    api.export(model_dir=tmp_path / "model", export_dir=tmp_path / "export")
    assert [api.rollback(to=tmp_path / "export").restored for _ in range(2)] == [2, 1]

    right.to_csv(tmp_path / "copy.csv", index=False)
    for data, refused in ((right, True), (tmp_path / "copy.csv", True), (colours(1), False)):
        assert refusals(tmp_path / "export", data, tmp_path / "live") == ["overlap"] * refused
    with pytest.raises(api.WideDeepError, match="another folder than --model_dir"):
        api.train(train=right, label="y", model_dir=tmp_path / "a", export_dir=tmp_path / "a")


def test_the_gate_refuses_rows_of_training_and_of_a_warm_starts_parent(
    census_model, census_dir, tmp_path
):
    train, test = (pd.read_csv(census_dir / f"{name}.csv.gz") for name in ("train", "test"))
    mixed, to = pd.concat([test[:2700], train[:300]]), tmp_path / "live"
    for data in (census_dir / "train.csv.gz", train[5000:5300], mixed):
        assert refusals(census_model.export, data, to) == ["overlap"]

    warm = api.train(
        train=test[:3000],
        warm_start=census_model.export,
        model_dir=tmp_path / "warm",
        export_dir=tmp_path / "export",
        set={"train.max_steps": 2},
    )
    alone = shutil.copytree(warm.export, tmp_path / "copied" / "1")
    for data in (train[:1000], test[:1000]):
        assert refusals(alone, data, to) == ["overlap"]
    assert refusals(alone, test[3000:6000], to) == []
