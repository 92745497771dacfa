import json
import sys
from subprocess import run

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax
from sklearn import metrics as sk

from widedeep import api
from widedeep.api import WideDeepError
from widedeep.cli.main import main
from widedeep.core import Field


def auc(frame, west=0.1, weight=None):
    scores = np.where(frame.region == "west", west, 0.1) * frame.x
    return sk.roc_auc_score(frame.y == "yes", scores, sample_weight=weight and frame[weight])


def test_metrics_slices_and_differences_are_those_of_the_exports(handmade, clicks, clicks_csv):
    result = api.evaluate(
        model=handmade(west=-0.1), baseline=handmade().parent, data=clicks_csv, slice="region,w"
    )
    assert result.rows == 6000
    assert result.metrics["auc"] == pytest.approx(auc(clicks, west=-0.1), abs=1e-6)
    loss = sk.log_loss(clicks.y, expit(clicks.x / 10))
    assert result.baseline.metrics["log_loss"] == pytest.approx(loss, abs=1e-6)
    assert result.differences["auc"].interval[1] < 0
    assert [part.value for part in result.slices] == ["north", "south", "west", *"0123"]
    for part in result.slices:
        rows = clicks[clicks[part.column].astype(str) == part.value]
        assert part.rows == len(rows)
        assert part.differences["auc"].value == pytest.approx(auc(rows, -0.1) - auc(rows), abs=1e-6)


def test_every_kind_of_data_gives_the_same_result(handmade, clicks, write_records, tmp_path):
    clicks = clicks[:1500]
    (tmp_path / "parts").mkdir()
    clicks[:700].to_parquet(tmp_path / "parts" / "0.parquet")
    clicks[700:].to_parquet(tmp_path / "parts" / "1.parquet")
    clicks.to_csv(tmp_path / "clicks.csv", sep=";", index=False, encoding="utf-8-sig")
    records = write_records(clicks, tmp_path / "clicks.tfrecord")
    rows = iter(clicks.to_dict("records"))
    found = [
        api.evaluate(model=handmade(), data=data, slice=["x", "w"], group="user", weight="w")
        for data in (clicks, tmp_path / "parts", tmp_path / "clicks.csv", records, rows)
    ]
    for result in found[1:]:
        assert (result.metrics, result.slices) == (found[0].metrics, found[0].slices)


def test_the_weight_of_training_counts_unless_it_is_absent_or_turned_off(handmade, clicks, caplog):
    model = handmade(weight=Field(name="w", kind="float"))
    weighted = api.evaluate(model=model, data=clicks)
    assert weighted.metrics["auc"] == pytest.approx(auc(clicks, weight="w"), abs=1e-6)
    assert api.evaluate(model=model, data=clicks, weight="").metrics["auc"] == pytest.approx(
        auc(clicks)
    )
    assert not caplog.messages
    assert api.evaluate(model=model, data=clicks.drop(columns="w")).weight is None
    assert "no column 'w'" in caplog.text


def test_numbered_classes_are_matched_by_position_unless_the_rows_contradict_it(
    handmade, clicks, write_records, tmp_path
):
    records = write_records(clicks[:500], tmp_path / "records")
    same, reverse = (handmade(slope, classes=("0", "1"), foreign=True) for slope in (0.1, -0.1))
    result = api.evaluate(model=handmade(), baseline=same, data=records)
    assert result.baseline.metrics["auc"] == pytest.approx(auc(clicks[:500]), abs=1e-4)  # ties
    with pytest.raises(api.WideDeepError, match="behave as yes, no, not as no, yes"):
        api.evaluate(model=handmade(), baseline=reverse, data=records)
    reordered = handmade(-0.1, classes=("yes", "no"))
    result = api.evaluate(model=reordered, baseline=reverse, data=records)
    assert result.baseline.metrics["auc"] == pytest.approx(auc(clicks[:500]), abs=1e-4)  # ties


def test_groups_that_are_left_out_are_counted(handmade):
    data = pd.DataFrame(
        {
            "user": ["a", "a", "a", "b", "b", "c", "c", "d", None, None],
            "y": ["yes", "no", "no", "yes", "yes", "no", "no", "yes", "yes", "no"],
            "x": [2, 3, 1, 1, 2, 1, 2, 1, 1, 2],
            "region": "north",
        }
    )
    result = api.evaluate(model=handmade(), data=data, group="user", k=2)
    assert (result.groups.count, result.groups.rows_without_group) == (4, 2)
    assert result.groups.left_out == {"gauc": 3, "ndcg@2": 2}
    assert result.metrics["gauc"] == 0.5
    assert result.metrics["ndcg@2"] == pytest.approx((1 / np.log2(3) + 1) / 2)


def test_lift_is_that_of_each_tenth_by_score(handmade):
    """x from 49 down to -50: the first 15 rows are positive, and 5 of the last ten."""
    positive = (np.arange(100) < 15) | (np.arange(100) >= 95)
    data = pd.DataFrame({"x": 49 - np.arange(100), "y": np.where(positive, "yes", "no")})
    data["region"] = "west"
    lift = api.evaluate(model=handmade(), baseline=handmade(west=-0.1), data=data).lift
    expected = [5, 2.5, *[0] * 7, 2.5]
    assert [tenth.lift for tenth in lift] == pytest.approx(expected)
    assert [tenth.baseline_lift for tenth in lift] == pytest.approx(expected[::-1])
    assert (lift[1].decile, lift[1].label_mean, lift[1].cumulative_recall) == (2, 0.5, 0.75)
    assert lift[1].mean_score == pytest.approx(expit(np.arange(30, 40) / 10).mean())


def test_each_model_reads_a_table_by_its_own_schema(handmade, clicks):
    """To the baseline, x is a float and "west" means missing, so its western slope is not used."""
    baseline = handmade(west=-0.1, kind="float", missing=("west",))
    data = clicks.assign(y=clicks.y.mask(clicks.index % 7 == 0))
    result = api.evaluate(
        model=handmade(west=-0.1), baseline=baseline, data=data, set="data.skip_unlabelled=true"
    )
    labelled = data.dropna()
    assert result.rows == len(labelled)
    assert result.metrics["auc"] == pytest.approx(auc(labelled, west=-0.1), abs=1e-6)
    assert result.baseline.metrics["auc"] == pytest.approx(auc(labelled), abs=1e-6)


def test_classes_are_matched_by_name(handmade, clicks):
    result = api.evaluate(
        model=handmade(), baseline=handmade(-0.1, classes=("yes", "no")), data=clicks
    )
    assert result.differences["log_loss"].value == pytest.approx(0, abs=1e-6)
    with pytest.raises(WideDeepError, match="cannot be compared"):
        api.evaluate(model=handmade(), baseline=handmade(classes=()), data=clicks)


def test_multiclass_and_regression(handmade, clicks):
    y = np.clip(clicks.x // 20 + 1, 0, 2)
    data = clicks.assign(y=np.array(["a", "b", "c"])[y])
    found = api.evaluate(model=handmade(classes=("a", "b", "c")), data=data).metrics
    expected = softmax(np.outer(clicks.x / 10, [0, 1, 2]), axis=1)
    assert found["log_loss"] == pytest.approx(sk.log_loss(y, expected), abs=1e-6)
    found = api.evaluate(model=handmade(classes=()), data=clicks, label="w").metrics
    assert found["rmse"] == pytest.approx(sk.root_mean_squared_error(clicks.w, clicks.x / 10))


def test_foreign_exports_on_tfrecords(handmade, clicks, write_records, tmp_path, caplog):
    clicks, foreign = clicks[:1000], handmade(west=-0.1, classes=("0", "1"), foreign=True)
    records = write_records(clicks.assign(n=(clicks.y == "yes") * 1), tmp_path / "records")
    alone = api.evaluate(model=foreign, data=records, label="n", slice="region")
    assert alone.metrics["auc"] == pytest.approx(auc(clicks, west=-0.1), abs=1e-6)
    assert (len(alone.slices), alone.drift) == (3, [])

    assert (
        api.evaluate(model=handmade(), baseline=foreign, data=records).baseline.metrics
        == alone.metrics
    )
    assert api.evaluate(model=foreign, baseline=handmade(), data=records).metrics == alone.metrics
    assert "taken to be ['no', 'yes']" in caplog.text
    with pytest.raises(WideDeepError, match="Name the column with --label"):
        api.evaluate(model=foreign, data=records)
    with pytest.raises(WideDeepError, match="Give TFRecords"):
        api.evaluate(model=handmade(), baseline=foreign, data=clicks)


def test_importance_finds_the_feature_that_matters(handmade, clicks):
    x, region = api.evaluate(model=handmade(), data=clicks, importance=True).importance
    scores, y = expit(clicks.x / 10), clicks.y == "yes"
    at_random = -(y.mean() * np.log(scores) + (1 - y.mean()) * np.log(1 - scores)).mean()
    assert x.feature == "x"
    # One shuffle differs from the mean of all shuffles by a standard error of about 0.012.
    assert x.increase == pytest.approx(at_random - sk.log_loss(y, scores), abs=0.04)
    assert x.interval == pytest.approx((x.increase - 0.024, x.increase + 0.024), abs=0.005)
    assert (region.feature, region.increase) == ("region", 0)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--slice", "regoin"], "no column 'regoin'. Did you mean 'region'?"),
        (
            ["--label", "id"],
            "row 1 (line 2), column 'id': '00000' is not one of the label's classes",
        ),
        (["--label", "x"], "'x' is a feature"),
        (["--weight", "x"], "is not a weight"),
        (["--threshold", "50"], "from 0 to 1"),
        (["--report", "report.pdf"], "end report.pdf in .html"),
        (["--set", "train.epochs=1"], "unknown key 'train'"),
        (["--baseline", "nowhere"], "no model at nowhere"),
    ],
)
def test_a_mistake_gets_one_message(handmade, clicks_csv, capsys, flags, message):
    assert main(["evaluate", "--model", str(handmade()), "--data", str(clicks_csv), *flags]) == 2
    assert message in capsys.readouterr().err


def test_the_terminal_shows_users_text_as_it_is(handmade, clicks, tmp_path, capsys):
    data = clicks.assign(**{"[b]c": np.where(clicks.y == "no", "[/red]", "\x1b[2J:smile:")})
    data.to_csv(tmp_path / "data.csv", index=False)
    flags = ["--model", handmade(), "--data", tmp_path / "data.csv", "--slice", "[b]c"]
    assert main(["evaluate", *map(str, flags)]) == 0
    printed = capsys.readouterr().out
    for text in (f"{auc(clicks):.4f}", "By [b]c", "[/red]", r"\x1b[2J:smile:", "one class only"):
        assert text in printed


@pytest.mark.slow
def test_json_needs_neither_tensorflow_nor_matplotlib(handmade, clicks, clicks_csv, tmp_path):
    script = """
import sys
from widedeep.cli.main import main
main(["evaluate", "--json", "--slice", "y", *sys.argv[2:]])
sys.stdout = sys.stderr
main(["predict", "--output", sys.argv[1], *sys.argv[2:]])
assert not {"tensorflow", "matplotlib", "sklearn"} & sys.modules.keys()
"""
    flags = [tmp_path / "out.csv", "--model", handmade(), "--data", clicks_csv]
    done = run([sys.executable, "-c", script, *flags], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    found = json.loads(done.stdout, parse_constant=pytest.fail)
    assert (found["rows"], found["metrics"]["auc"]) == (6000, pytest.approx(auc(clicks), abs=1e-6))
    assert found["slices"][0]["metrics"]["auc"] is None


def test_drift_of_a_trained_model(census_model, census_dir):
    data = pd.read_csv(census_dir / "test.csv.gz", nrows=4000)
    data.loc[:999, "education"] = "Bootcamp"
    data["age"] = data.age.mask(data.index < 2000)
    data["hours_per_week"] += 15
    drift = {d.feature: d for d in api.evaluate(model=census_model.export, data=data).drift}
    moved = {name for name, of_feature in drift.items() if of_feature.level != "stable"}
    assert moved == {"education", "age", "hours_per_week"}
    assert (drift["education"].unseen_rate, drift["age"].missing_rate) == (0.25, 0.5)
    assert drift["workclass"].missing_rate == (data.workclass == "?").mean()
