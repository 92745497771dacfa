"""Models with several labels."""

import html
import json
import re

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax
from sklearn import metrics as sk

from widedeep import api
from widedeep.api import WideDeepError
from widedeep.cli.main import main
from widedeep.core import Field

YES = ("no", "yes")
MARKUP = "<b>[/x]\x1b{{7*7}}"


def log_loss(rows, label, slope, weight=None):
    rows = rows.dropna(subset=label)
    weights = rows[weight] if weight else None
    return sk.log_loss(rows[label] == "yes", expit(slope * rows.x), sample_weight=weights)


def test_each_head_is_measured_on_the_rows_that_have_its_label(three_heads, actions):
    result = api.evaluate(model=three_heads, data=actions, slice="region", weight="w")
    y, bought, spent = result.labels.values()
    assert [y.rows, bought.rows, spent.rows] == [5600, 4000, 3000]
    assert (result.rows, result.metrics, result.slices) == (y.rows, y.metrics, y.slices)
    assert y.metrics["log_loss"] == pytest.approx(log_loss(actions, "y", 0.1, "w"))
    rows = actions.dropna(subset="spent")
    error = sk.mean_absolute_error(rows.spent, rows.x / 2, sample_weight=rows.w)
    assert spent.metrics["mae"] == pytest.approx(error)
    assert [part.value for part in bought.slices] == ["north", "south", "west"]
    for part in bought.slices:
        expected = log_loss(actions[actions.region == part.value], "bought", 0.05, "w")
        assert part.metrics["log_loss"] == pytest.approx(expected)


def test_a_head_gives_what_a_model_of_that_label_alone_does(three_heads, handmade, actions):
    options = {"slice": "region", "group": "user", "weight": "w"}
    alone = handmade(0.05, label="bought")
    expected = api.evaluate(model=alone, data=actions.dropna(subset="bought"), **options)
    found = api.evaluate(model=three_heads, data=actions, importance=True, **options).labels
    bought = found["bought"]
    assert bought.groups == expected.groups
    # Equal rows may score a last bit apart, by their place in a batch.
    assert bought.metrics == pytest.approx(expected.metrics, abs=1e-3)
    assert bought.intervals["gauc"] == pytest.approx(expected.intervals["gauc"], abs=1e-3)
    assert bought.lift[0].lift == pytest.approx(expected.lift[0].lift, abs=1e-3)
    assert not expected.labels

    x, region = found["spent"].importance
    rows = actions[(actions.w > 0) & actions.spent.notna()]
    assert (x.feature, x.metric, x.rows, region.increase) == ("x", "rmse", len(rows), 0)
    # Shuffled, the error is the difference of two independent values of x / 2.
    assert x.increase == pytest.approx(np.sqrt(2) * rows.x.std() / 2 - 1, rel=0.06)


@pytest.mark.parametrize("kind", ["int64", "float"], ids=["one pass", "two passes"])
def test_heads_are_matched_by_name(three_heads, handmade, actions, caplog, kind):
    others = (("other", 0.1, YES), ("y", -0.2, YES[::-1]))
    baseline = handmade(0.02, kind=kind, label="bought", others=others)
    actions = pd.concat([actions] * 3)  # several batches
    found = api.evaluate(model=three_heads, baseline=baseline, data=actions).labels
    for label, slope in (("y", 0.2), ("bought", 0.02)):
        expected = log_loss(actions, label, slope)
        assert found[label].baseline.metrics["log_loss"] == pytest.approx(expected)
    assert found["spent"].baseline is None
    assert "Only the baseline predicts 'other'" in caplog.text


def test_a_model_of_one_label_is_compared_with_that_head(three_heads, handmade, actions):
    alone, rows = handmade(0.05, label="bought"), actions.dropna(subset="bought")
    result = api.evaluate(model=alone, baseline=three_heads, data=rows)
    assert result.differences["log_loss"].value == pytest.approx(0, abs=1e-6)
    result = api.evaluate(model=three_heads, baseline=alone, data=rows)
    assert result.baseline is None
    assert result.labels["bought"].differences["log_loss"].value == pytest.approx(0, abs=1e-6)
    with pytest.raises(WideDeepError, match="cannot be compared"):
        api.evaluate(model=three_heads, baseline=handmade(label="other"), data=rows)


def test_a_label_that_the_data_lacks_is_not_measured(
    three_heads, actions, write_records, tmp_path, caplog
):
    data = actions[:300].drop(columns="y").assign(spent=np.nan)
    records = write_records(data.drop(columns="spent").fillna(""), tmp_path / "records")
    for given, why in ((data, "no row has a value in"), (records, "the data has no column")):
        result = api.evaluate(model=three_heads, data=given, slice="w", group="user")
        assert set(result.metrics.values()) == {None}
        assert result.undefined["auc"] == "the data has no column 'y'"
        assert f"'spent' is not measured: {why} 'spent'" in caplog.text
        expected = log_loss(data, "bought", 0.05)
        assert result.labels["bought"].metrics["log_loss"] == pytest.approx(expected)
    with pytest.raises(WideDeepError, match="no column 'y'"):
        api.evaluate(model=three_heads, data=actions[["x", "region"]])


def test_a_row_needs_one_label(three_heads, actions):
    data = actions.assign(y=actions.y.mask(actions.index == 6))
    with pytest.raises(WideDeepError, match=r"row 7.*the label is empty"):
        api.evaluate(model=three_heads, data=data)
    assert api.evaluate(model=three_heads, data=data, set="data.skip_unlabelled=true").rows == 5599


def test_label_names_the_first_heads_column(three_heads, actions, caplog):
    result = api.evaluate(model=three_heads, data=actions.rename(columns={"y": "z"}), label="z")
    assert (list(result.labels), result.label) == (["y", "bought", "spent"], "z")
    assert result.metrics["log_loss"] == pytest.approx(log_loss(actions, "y", 0.1))
    result = api.evaluate(model=three_heads, data=actions.dropna(), label="bought")
    assert result.metrics["log_loss"] == pytest.approx(log_loss(actions.dropna(), "bought", 0.1))
    assert "--label is for the first head" in caplog.text


def test_the_group_of_training_counts_unless_it_is_absent_or_turned_off(handmade, clicks, caplog):
    model = handmade(group=Field(name="user", kind="int64"))
    expected = api.evaluate(model=handmade(), data=clicks, group="user")
    assert api.evaluate(model=model, data=clicks).metrics == expected.metrics
    assert api.evaluate(model=model, data=clicks, group="").groups is None
    assert api.evaluate(model=model, data=clicks, group="region").groups.count == 3
    assert not caplog.messages
    assert api.evaluate(model=model, data=clicks.drop(columns="user")).groups is None
    assert "no column 'user'" in caplog.text


@pytest.mark.slow
def test_the_terminal_the_json_and_the_report_show_every_head(handmade, actions, tmp_path, capsys):
    model = handmade(others=((MARKUP, 0.5, ()), ("absent", 0.1, YES)))
    actions.rename(columns={"spent": MARKUP}).to_parquet(tmp_path / "data.parquet")
    flags = ["evaluate", f"--model={model}", f"--data={tmp_path}/data.parquet", "--slice=region"]
    assert main([*flags, "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert found["metrics"] == found["labels"]["y"]["metrics"]
    rmse = f"{found['labels'][MARKUP]['metrics']['rmse']:.4f}"

    assert main([*flags, "--group=user", f"--report={tmp_path}/report.html"]) == 0
    printed, page = capsys.readouterr().out, (tmp_path / "report.html").read_text()
    for text in (rmse, r"By region, for <b>[/x]\x1b{{7*7}}", "no column 'absent'", "decile, for y"):
        assert text in printed
    assert MARKUP not in page
    for text in (rmse, f"Slices: {MARKUP}", "no column 'absent'", "Version 1, model id handmade"):
        assert text in html.unescape(page)
    assert re.search(r"Evaluated</dt><dd>\d{4}-\d\d-\d\d", page)
    for title in ("GAUC", "Calibration"):
        assert f'<div class="card">{title} <b>' in page
        assert f"<th>{title}</th>" in page


def test_predictions_have_each_heads_columns(handmade, clicks, tmp_path):
    model = handmade(others=(("size", 0.05, ("s", "m", "l")), ("spent", 0.5, ())))
    output = tmp_path / "out.parquet"
    api.predict(model=model, data=clicks, keep="id", output=output)
    found = pd.read_parquet(output)
    assert list(found) == [
        *("id", "prediction", "probability", "y/prediction", "y/probability", "size/prediction"),
        *("size/probability_s", "size/probability_m", "size/probability_l", "spent/prediction"),
    ]
    expected = np.column_stack(
        [*[expit(clicks.x / 10)] * 2, softmax(np.outer(clicks.x / 20, [0, 1, 2]), 1), clicks.x / 2]
    )
    np.testing.assert_allclose(found.select_dtypes("number"), expected, atol=1e-6)
    assert found["size/prediction"].tolist() == np.where(clicks.x > 0, "l", "s").tolist()
