import numpy as np
import pandas as pd
import pytest

from widedeep import api
from widedeep.cli.main import main
from widedeep.evaluation.explanations import explainer

QUICK = {"train.wide.learning_rate": 0.1, "train.max_steps": 160}


def logits_of(model, rows):
    probabilities = model.predict(rows)["probability"].to_numpy(float)
    return np.log(probabilities / (1 - probabilities))


@pytest.fixture(scope="module")
def census(census_model, census_dir):
    return api.load(census_model.export), pd.read_csv(census_dir / "test.csv.gz")[:200]


def test_census_contributions_add_up_to_the_logit_from_one_baseline(census):
    model, rows = census
    found = model.explain(rows[::-1])
    assert found.index.equals(rows.index[::-1])
    assert set(found) == {*rows.columns.drop("income"), "baseline"}
    np.testing.assert_allclose(found.sum(axis=1), logits_of(model, rows[::-1]), atol=0.01)
    assert np.ptp(found["baseline"]) < 1e-5
    assert found["capital_gain"][rows["capital_gain"] > 10_000].min() > 2
    assert found["fnlwgt"].abs().mean() < found["age"].abs().mean() / 2


def test_a_rows_explanation_depends_on_no_other_row_nor_on_how_calls_are_cut(census, monkeypatch):
    model, rows = census
    together = model.explain(rows[:40])
    monkeypatch.setattr(explainer, "_CALL_BYTES", 2**20)  # under one row's coalitions
    pd.testing.assert_frame_equal(model.explain(rows[7:9]), together[7:9], atol=1e-5)


def test_the_command_writes_each_rows_strongest_features(census, census_model, tmp_path, capsys):
    model, rows = census
    rows[:20].to_csv(data := tmp_path / "rows.csv", index=False)
    command = ["predict", "--data", str(data), "--output", str(tmp_path / "out.csv")]
    assert main([*command, "--model", str(census_model.export), "--explain", "2"]) == 0
    written = pd.read_csv(tmp_path / "out.csv")
    added = ["baseline", "feature_1", "contribution_1", "feature_2", "contribution_2"]
    assert list(written) == ["prediction", "probability", *added]
    for at, row in model.explain(rows[:20]).drop(columns="baseline").iterrows():
        names = row.abs().nlargest(2).index
        assert written.loc[at, added[1::2]].tolist() == names.tolist()
        assert written.loc[at, added[2::2]].tolist() == pytest.approx(row[names].tolist(), abs=1e-5)
    assert main([*command, "--target", "127.0.0.1:1", "--model_name", "m", "--explain", "2"]) == 2
    assert "give --model" in capsys.readouterr().err


def test_every_kind_of_feature_is_explained(shop_model, shop_table, shop_config):
    model, rows = api.load(shop_model.export), shop_table(60, seed=4)
    found = model.explain(rows)
    assert list(found) == [*shop_config["features"], "baseline"]
    np.testing.assert_allclose(found.sum(axis=1), logits_of(model, rows), atol=1e-3)
    assert found["shop"].abs().max() > 0  # it is in a cross, and nowhere else
    assert np.corrcoef(found["unit price"], np.log(rows["unit price"]).fillna(0))[0, 1] < -0.7


@pytest.mark.slow
def test_the_wide_side_is_exact_and_a_cross_is_shared_equally(tmp_path):
    random = np.random.default_rng(0)
    table = pd.DataFrame({name: random.choice(list("pq"), 2000) for name in ("baseline", *"abc")})
    effect = 2.0 * (table["baseline"] == "p") + 3.0 * ((table.a == table.b) == (table.c == "p"))
    table["y"] = 100 + 10 * effect
    crossed = {"type": "categorical", "side": "crosses"}
    config = {
        "label": {"column": "y", "task": "regression"},
        "features": {"baseline": {"type": "categorical"}, **dict.fromkeys("abc", crossed)},
        "crosses": [{"features": list("abc"), "hash_buckets": 1000}],
        "model": {"type": "wide"},
    }
    options = {"config": api.Config.from_dict(config), "set": QUICK}
    model = api.train(train=table, model_dir=tmp_path, **options).model
    rows = pd.DataFrame(map(list, ["pppp", "qppp", "pppq"]), columns=["baseline", *"abc"])
    found, predicted = model.explain(rows), model.predict(rows)["prediction"]
    np.testing.assert_allclose(found.sum(axis=1), predicted, atol=1e-3)
    own, shared = predicted[0] - predicted[1], (predicted[0] - predicted[2]) / 3
    assert (own, shared) == pytest.approx((20, 10), abs=1)
    np.testing.assert_allclose(found.loc[0] - found.loc[1], [own, 0, 0, 0, 0], atol=1e-3)
    np.testing.assert_allclose(found.loc[0] - found.loc[2], [0, *[shared] * 3, 0], atol=1e-3)
    assert found["baseline_"][0] == pytest.approx(table.y.mean(), abs=3)
