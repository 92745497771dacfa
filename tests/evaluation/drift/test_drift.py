"""`drift` on trained models."""

import json

import numpy as np
import pandas as pd
import pytest

from widedeep import api
from widedeep.cli.main import main
from widedeep.model.sketches import count_scores

pytestmark = pytest.mark.slow
MARKUP = "<b>x</b>"


def log(requests, seed, candidates=5):
    """A request has a user and a history of 30, and a rare click that depends on the price."""
    random = np.random.default_rng(seed)
    histories = random.integers(0, 500, (requests, 30)).tolist()
    users = [f"u{user}" for user in random.integers(0, 3000, requests)]
    shared = pd.DataFrame({"request": np.arange(requests), "user": users, "history": histories})
    rows = shared.loc[shared.index.repeat(candidates)].reset_index(drop=True)
    price = random.normal(size=len(rows))
    clicked = (random.logistic(size=len(rows)) < 3 * price - 4).astype(int)
    return rows.assign(item=random.integers(0, 2000, len(rows)), **{MARKUP: price}, clicked=clicked)


@pytest.fixture(scope="module")
def model(train_once):
    """Its training rows keep a fifth of the negatives."""
    features = {
        "user": {"type": "categorical", "hash_buckets": 100, "context": True},
        "history": {"type": "categorical", "list": True, "context": True},
        "item": {"type": "categorical"},
        MARKUP: {"type": "numeric"},
    }
    config = {"label": {"column": "clicked", "sampled_negatives": 0.2}, "features": features}
    config |= {"model": {"hidden_units": [8]}}
    config |= {"train": {"max_steps": 96, "wide": {"learning_rate": 0.1}}}
    rows = log(12_000, 0)
    rows = rows[(rows.clicked == 1) | (np.random.default_rng(0).random(len(rows)) < 0.2)]
    return train_once("drift", train=rows, config=api.Config.from_dict(config), group="request")


@pytest.fixture(scope="module")
def loaded(model):
    return api.load(model.export)


def test_unsampled_traffic_is_stable_whatever_its_requests_sizes(loaded):
    samples = [log(requests, requests) for requests in (*range(1, 12), 100, 3000)]
    for rows in [*samples, log(3, 0, 500), log(40, 0, 200)]:
        for data in (
            rows.sample(frac=1, random_state=0),
            rows.drop(columns=["request", "clicked"]),
        ):
            result = api.drift(model=loaded, data=data)
            level = "stable" if rows.request.nunique() >= 30 else "too few rows"
            assert (result.drifted, result.scores[0].level) == ([], level)
            assert (result.rows, result.independent_rows) == (len(rows), rows.request.nunique())


@pytest.mark.parametrize(
    ("column", "fault", "statistic", "after"),
    [
        ("item", lambda rows: 7, "commonest value", 1),
        ("user", lambda rows: "new " + rows.user, "new values", 1),
        ("history", lambda rows: rows.history.str[-1:], "mean length", 1),
        ("history", lambda rows: rows.history.mask(rows.request % 2 == 0), "missing", 0.5),
    ],
)
def test_a_broken_column_is_named_alone_by_drift_and_evaluate(
    loaded, column, fault, statistic, after
):
    rows = log(200, 1).assign(**{column: fault})
    result = api.drift(model=loaded, data=rows.drop(columns="clicked"))
    assert result.drifted == [column]
    assert {change.statistic: change.after for change in result.features[0].changes}[
        statistic
    ] == after
    assert loaded.evaluate(rows).drift == result.features
    assert api.drift(model=loaded, data=rows, ignore=column).drifted == []


def test_the_command_prints_writes_and_exits_3(model, loaded, tmp_path, capsys):
    rows = log(400, 2).drop(columns="clicked")
    rows.to_parquet(file := tmp_path / "rows.parquet")
    command = ["drift", f"--model={model.export}", f"--data={file}"]
    assert main(command) == 0
    assert "0 of 4 features have moved" in capsys.readouterr().out

    rows = rows.assign(history=rows.history.str[-18:], **{MARKUP: rows[MARKUP] + 2})
    rows.to_parquet(file)
    assert main([*command, f"--report={tmp_path}/drift.html"]) == 3
    assert ["history", "moderate", "mean", "length", "30.0", "18.0"] in [
        line.split() for line in capsys.readouterr().out.splitlines()
    ]
    assert main([*command, "--json"]) == 3
    found = json.loads(capsys.readouterr().out)
    assert (found["drifted"], found["scores"][0]["level"]) == ([MARKUP, "history"], "large")
    assert found["scores"][0]["mean"] == pytest.approx(loaded.predict(rows).probability.mean())
    for page in (
        (tmp_path / "drift.html").read_text(),
        api.drift(model=loaded, data=rows)._repr_html_(),
    ):
        assert "mean length: 30.0 → 18.0" in page and "&lt;b&gt;x" in page and MARKUP not in page


def test_mistakes_are_named(loaded, handmade):
    with pytest.raises(api.WideDeepError, match="Did you mean 'item'"):
        api.drift(model=loaded, data=log(5, 0), ignore="itme")
    with pytest.raises(api.WideDeepError, match="no column 'item'"):
        api.drift(model=loaded, data=log(5, 0).drop(columns="item"))
    with pytest.raises(api.WideDeepError, match="not exported by widedeep"):
        api.drift(model=handmade(foreign=True), data=log(5, 0))


def test_too_few_rows_are_not_called_stable(model, loaded, tmp_path, capsys):
    log(5, 0).to_parquet(file := tmp_path / "rows.parquet")
    assert main(["drift", f"--model={model.export}", f"--data={file}"]) == 4
    result = api.drift(model=loaded, data=file)
    assert {each["level"] for each in result.to_dict()["features"]} == {"too few rows"}
    for text in (capsys.readouterr().out, result._repr_html_()):
        assert "too few rows to tell" in text and "are stable" not in text


def test_every_feature_type_is_stable_on_fresh_rows_and_named_without_its_part(
    shop_model, shop_table
):
    rows = shop_table(2000, seed=5)
    assert api.drift(model=shop_model.export, data=rows).drifted == []
    later = rows.assign(when=pd.Timestamp("2024-03-01") + pd.to_timedelta(rows.index, unit="s"))
    assert api.drift(model=shop_model.export, data=later).drifted == []
    broken = rows.assign(when=pd.Timestamp("1970-01-01"), vector=[[0.0] * 3] * len(rows))
    assert set(api.drift(model=shop_model.export, data=broken).drifted) == {"when", "vector"}


def test_equal_scores_share_a_cell_however_they_are_rounded():
    scores = np.repeat([0.1, 0.1 + 1e-7, 0.5, 0.9], [30, 30, 25, 15])
    found = count_scores(scores, np.arange(100) // 4)
    assert (found.edges, found.counts) == (pytest.approx([0.3, 0.7]), [60, 25, 15])
    assert found.independent_rows == 25
    assert count_scores(np.ones(9), np.arange(9)).counts == [9]
