import dataclasses
import html
import json
import os
import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest

from widedeep import api
from widedeep.evaluation.report.figures import Figures, confusion_of
from widedeep.evaluation.report.page import drift_report, render_report
from widedeep.evaluation.report.wording import unmoved_text
from widedeep.evaluation.results import DataDrift, Drift
from widedeep.metrics.metric_sets import GroundTruth

MARKUP = "</td><script>document.title='run'</script><img src=x> {{ 7*7 }} $\\frac$ &amp; 年"
# Frames the report at a phone's width, and writes what the browser made of it.
INSPECTOR = """<!doctype html><meta charset="utf-8"><pre></pre>
<iframe src="report.html" width="400" onload="
  const page = this.contentDocument;
  document.querySelector('pre').textContent = JSON.stringify({
    title: page.title,
    text: page.body.innerText,
    scripts: page.scripts.length,
    drawn: [...page.images].map(image => [image.alt, image.naturalWidth > 0]),
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
  })"></iframe>
"""


def charts(page):
    return re.findall(r'<img alt="([^"]+)" src="data:image/svg', page.read_text())


def parts(text):
    return re.findall(r'<(?:section|details) id="([\w-]+)"', text)


@pytest.fixture
def chromium():
    if not (found := shutil.which("chromium") or shutil.which("google-chrome")):
        required = os.environ.get("WIDEDEEP_REQUIRE_TOOLS") == "1"
        (pytest.fail if required else pytest.skip)("chromium is not installed")
    return found


@pytest.mark.slow
def test_in_a_browser_charts_are_drawn_and_markup_stays_text(chromium, handmade, clicks, tmp_path):
    model = handmade(classes=("no", MARKUP))
    data = clicks.assign(**{MARKUP: clicks.y.replace("yes", MARKUP)})
    report = tmp_path / "report.html"
    result = api.evaluate(model=model, data=data, label=MARKUP, slice=[MARKUP], report=report)
    (tmp_path / "inspector.html").write_text(INSPECTOR)
    flags = [
        *("--headless", "--no-sandbox", "--disable-gpu", "--allow-file-access-from-files"),
        *("--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"),
        *(f"--user-data-dir={tmp_path}/profile", "--dump-dom"),
    ]
    command = [chromium, *flags, (tmp_path / "inspector.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=300, check=True).stdout
    seen = json.loads(html.unescape(re.search("<pre>(.*?)</pre>", dom, re.S)[1]))

    assert (seen["title"], seen["scripts"]) == (f"Model evaluation: {MARKUP}", 0)
    titles = ["ROC", "Precision and recall", "Calibration", "Score distribution"]
    assert seen["drawn"] == [[title, True] for title in titles]
    # The heading, the positive class, two heads of the confusion matrix, a column and its slice.
    assert seen["text"].count(MARKUP) == 6
    assert f"{result.metrics['auc']:.4f}" in seen["text"]
    assert seen["overflow"] == 0


def test_the_report_of_a_trained_model_is_whole_and_needs_no_network(
    census_model, census_dir, tmp_path
):
    page, data = tmp_path / "report.html", pd.read_csv(census_dir / "test.csv.gz", nrows=500)
    api.evaluate(model=census_model.export, data=data, slice="age", importance=True, report=page)
    assert parts(page.read_text()) == [
        *("summary", "metrics", "charts", "confusion", "slices", "importance", "training", "stable")
    ]
    assert charts(page)[-1] == "Training curves"
    assert not re.search(r"https?://|url\(|<link", page.read_text())


def drift_of(feature, level):
    return Drift(feature, level, 0, 0, 0, 0, 0, ("", 0, 0), column=feature.partition(" ")[0])


def test_features_that_moved_come_early_and_the_others_fold_away(handmade, three_heads, clicks):
    drift = [drift_of("when (hour)", "large")]
    drift += [drift_of(name, "stable") for name in ("when (month)", "calm", "still")]
    about = {"model": "m", "data": None, "rows": 99, "independent_rows": 99, "scores": []}
    pages = {"summary": [drift_report(DataDrift(**about, drifted=["when"], features=drift), "")]}
    for first, model in (("summary", handmade()), ("labels", three_heads)):
        result = dataclasses.replace(api.evaluate(model=model, data=clicks[:300]), drift=drift)
        pages.setdefault(first, []).append(render_report(result, Figures()))
    for first, page in ((first, page) for first, some in pages.items() for page in some):
        found = parts(page)
        assert (found[:2], found[-1], found.count("drift")) == ([first, "drift"], "stable", 1)
        shown, folded = page.split('<details id="stable">')
        assert "<summary>2 other features show no drift</summary>" in folded
        assert ">when (hour)<" in shown and ">calm<" not in shown and ">calm<" in folded


def test_too_few_rows_are_not_called_stable():
    line = unmoved_text([drift_of("a", "too few rows")], [])
    assert line == "1 feature shows no drift, but there are too few rows to be sure"


def test_the_summary_names_a_slice_that_lost(handmade, clicks, tmp_path):
    page = tmp_path / "report.html"
    api.evaluate(
        model=handmade(west=-0.1), baseline=handmade(), data=clicks, slice="region", report=page
    )
    assert "worse than the baseline's where region is west." in html.unescape(page.read_text())


@pytest.mark.parametrize(
    ("model", "rows", "expected"),
    [
        (
            {"classes": ()},
            {"y": 1.5, "x": 3},
            ["Residuals", "Residuals by prediction", "Calibration"],
        ),
        (
            {"classes": ("a", "b", "c")},
            {"y": "a"},
            ["ROC", "Precision and recall", "Calibration", "Score distribution"],
        ),
        ({}, {"y": "no", "x": -900}, ["Calibration", "Score distribution"]),
        ({"west": float("nan")}, {}, []),
        ({}, {"w": 0}, []),
    ],
    ids=["constant regression", "multiclass", "one class", "not finite", "no weight"],
)
@pytest.mark.filterwarnings("error")
@pytest.mark.slow
def test_degenerate_data_still_gives_a_report(handmade, clicks, tmp_path, model, rows, expected):
    page, data = tmp_path / "report.html", clicks[:200].assign(**rows)
    api.evaluate(
        model=handmade(**model), data=data, slice="region", weight="w", group="user", report=page
    )
    assert charts(page) == expected
    assert "undefined" in page.read_text()


def test_the_confusion_matrix_sums_weights_and_pools_rare_classes():
    truth = GroundTruth(np.array([0, 0, 1, 1]), np.array([1, 2, 4, 8.0]))
    assert confusion_of("ab", truth, np.array([0, 1, 1, 1])).cells == [[1, 2], [0, 12]]
    many = GroundTruth(np.arange(20), np.arange(20.0))
    found = confusion_of([f"c{n}" for n in range(20)], many, np.full(20, 19))
    assert (found.classes[0], found.classes[-1], found.cells[-1][-2]) == ("c5", "(other)", 10)
