"""The daily loop's commands, with real training and a real server."""

import time

import numpy as np
import pandas as pd
import pytest

from widedeep import api
from widedeep.cli.main import main
from widedeep.serving import Client

pytestmark = pytest.mark.slow


def served_by(client, rows, version):
    deadline = time.monotonic() + 120
    while (answer := client.predict(rows)).version != version:
        assert time.monotonic() < deadline, f"version {version} is not served"
        time.sleep(0.05)
    return answer["probabilities"][:, 1]


def test_retraining_with_another_seed_passes_the_gate(census_dir, tmp_path):
    for seed in range(2):
        keys = {"model.hidden_units": [16], "train.wide.learning_rate": 0.5, "train.epochs": 3}
        trained = api.train(
            train=census_dir / "train.csv.gz",
            config=census_dir / "census.toml",
            set=keys | {"train.seed": seed, "data.seed": seed},
            model_dir=tmp_path / f"model{seed}",
            export_dir=tmp_path / "candidates",
        )
        result = api.promote(
            model=trained.export,
            to=tmp_path / "serving",
            data=census_dir / "test.csv.gz",
            slice=["sex", "race", "education", "age"],
        )
        assert [check for check in result.checks if not check.passed] == []
        assert result.live == (seed or None)


def test_warm_start_evaluate_promote_serve_and_roll_back(
    census_model, census_dir, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    rows = pd.read_csv(census_dir / "test.csv.gz")
    rows.loc[rows.occupation == "Sales", "income"] = ">50K"  # the world has changed
    rows[:4000].to_csv("new.csv", index=False)
    rows[4000:].to_csv("held_out.csv", index=False)
    gate = ["--to=serving", "--data=held_out.csv", "--slice=sex,race", "--min=auc=0.8"]
    assert api.promote(
        model=census_model.export, to="serving", data=census_dir / "test.csv.gz"
    ).passed

    options = {"port": 0, "file_system_poll_wait_seconds": 0.05}
    with (
        api.serve(model_base_path="serving", **options) as server,
        Client(server.target, "default") as client,
    ):
        yesterday = served_by(client, rows[:100], 1)
        training = [
            "--train=new.csv",
            f"--config={census_dir}/census.toml",
            "--set=train.max_steps=40",
            "--set=train.wide.learning_rate=0.3",
        ]
        folders = [
            f"--warm_start={census_model.model_dir}",
            "--model_dir=day2",
            "--export_dir=candidates",
        ]
        assert main(["train", *training, *folders]) == 0
        compared = api.evaluate(model="candidates", baseline="serving", data="held_out.csv")
        assert compared.differences["auc"].interval[0] > 0
        assert main(["promote", "--model=candidates", *gate]) == 0

        api.predict(model="candidates", data=rows[:100], output="today.parquet")
        today = served_by(client, rows[:100], 2)
        np.testing.assert_allclose(today, pd.read_parquet("today.parquet").probability, atol=1e-6)
        assert np.abs(today - yesterday).max() > 0.01

        assert main(["rollback", "--to=serving"]) == 0
        np.testing.assert_allclose(served_by(client, rows[:100], 3), yesterday, atol=1e-6)
