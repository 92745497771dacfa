"""What a notebook shows of an Evaluation and of a Model."""

import dataclasses
import html
import pickle
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from widedeep import api
from widedeep.core.tasks import Binary
from widedeep.evaluation.report.model_page import model_fragment
from widedeep.evaluation.report.plots import prediction_plots
from widedeep.evaluation.results import Drift, Importance
from widedeep.export.metadata import ExportedFeature
from widedeep.metrics.metric_sets import GroundTruth

MARKUP = "</style></td><script>alert(1)</script><img src=x> {{ 7*7 }}"


def charts(fragment):
    return re.findall(r'<img alt="([^"]+)" src="(data:image/svg[^"]+)', fragment)


def text(fragment):
    body = re.sub(r"<style>.*?</style>|<[^>]+>", " ", fragment, flags=re.S)
    return " ".join(html.unescape(body).split())


@pytest.fixture(scope="module")
def evaluated(handmade, clicks, tmp_path_factory):
    report = tmp_path_factory.mktemp("fragment") / "report.html"
    return api.evaluate(model=handmade(), data=clicks, slice="region", report=report), report


def test_an_evaluation_shows_the_reports_charts_even_after_pickling(evaluated):
    result, report = evaluated
    copy = pickle.loads(pickle.dumps(result))
    fragment = copy._repr_html_()
    assert len(charts(fragment)) == 4 and charts(fragment) == charts(report.read_text())
    low, high = result.intervals["auc"]
    assert f"AUC {result.metrics['auc']:.4f} {low:.4f} to {high:.4f}" in text(fragment)
    assert "By region" in text(fragment) and "No feature has drifted" in text(fragment)

    bare = dataclasses.replace(result)
    assert copy == result == bare and bare.to_dict() == result.to_dict()
    assert charts(bare._repr_html_()) == []


def test_a_fragment_cannot_restyle_the_notebook(evaluated):
    fragment = dataclasses.replace(evaluated[0])._repr_html_()
    [css] = re.findall("<style>(.*?)</style>", fragment, re.S)
    css = re.sub(r"/\*.*?\*/|:is\(.*?\)", "", css)
    selectors = [each for rule in re.findall(r"([^{}]+)\{", css) for each in rule.split(",")]
    assert len(selectors) > 50 and all(each.strip().startswith(".widedeep") for each in selectors)
    assert not re.search(r"<(script|link|html|body|h1|h2|a)\b| id=|https?://|url\(", fragment)


def test_an_evaluation_holds_no_rows(handmade, clicks, evaluated):
    more = api.evaluate(model=handmade(), data=pd.concat([clicks] * 5), slice="region")
    assert len(pickle.dumps(more)) < 1.05 * len(pickle.dumps(evaluated[0])) < 30_000


def test_the_plots_of_four_rows():
    truth = GroundTruth(np.array([1, 0, 1, 0]), np.array([1.0, 1, 3, 3]))
    roc, recall, _, scores = prediction_plots(Binary(), truth, [np.array([1, 0.61, 0.31, 0])], 0.5)
    assert roc.series[1].x.tolist() == [0, 0, 0.25, 0.25, 1]
    assert roc.series[1].y.tolist() == [0, 0.25, 0.25, 1, 1]
    assert (recall.series[0].y.tolist(), recall.level) == ([1, 1, 0.5, 0.8, 0.5], 0.5)
    bars = [{at: share for at, share in enumerate(each.y) if share} for each in scores.series]
    assert bars == [{0: 0.75, 24: 0.25}, {12: 0.75, 39: 0.25}]


def test_values_too_large_to_tell_apart_are_still_evaluated(handmade, clicks):
    result = api.evaluate(model=handmade(classes=()), data=clicks[:50].assign(x=0, y=2.0**70))
    assert result.metrics["mae"] == 2.0**70


def test_thousands_of_slices_and_features_stay_small_and_stay_text(evaluated):
    result, numbers = evaluated[0], range(3000)
    part = result.slices[0]
    fragment = dataclasses.replace(
        result,
        label=MARKUP,
        classes=["no", MARKUP * 10_000],
        data="\udcff.csv",
        slices=[
            dataclasses.replace(part, column=f"{MARKUP}{n // 200}", value=f"v{n}", rows=n)
            for n in numbers
        ],
        importance=[Importance(MARKUP, "log_loss", 1 / (n + 1), None, 9) for n in numbers],
        drift=[Drift(MARKUP, "large", 1, 0, 0, 0, 0, (MARKUP, 0, 1)) for _ in numbers],
    )._repr_html_()
    assert len(fragment.encode()) < 200_000
    assert "<script" not in fragment and "<img" not in fragment and MARKUP in text(fragment)
    assert ">v175<" in fragment and ">v174<" not in fragment
    for note in ("175 smaller slices", "9 more columns", "2,975 features that matter less"):
        assert f"And {note}." in text(fragment)


def test_each_label_is_shown(three_heads, actions):
    result = api.evaluate(model=three_heads, data=actions)
    shown = text(dataclasses.replace(result)._repr_html_())
    assert re.findall(r"Summary: (\w+)", shown) == ["y", "bought", "spent"]
    assert f"RMSE {result.labels['spent'].metrics['rmse']:.4f}" in shown
    model = text(api.load(three_heads)._repr_html_())
    assert "bought : binary, and the positive class is “yes” Label spent : regression" in model


def test_a_foreign_model_shows_its_task_and_signatures(handmade):
    shown = text(api.load(handmade(foreign=True, classes=("a", MARKUP, "c")))._repr_html_())
    assert f"one of 3 classes: a, {MARKUP}, c" in shown and "predict examples" in shown


def test_a_model_of_thousands_of_features_stays_small(handmade):
    exported = api.load(handmade())._source
    features = {f"{MARKUP}{n}": ExportedFeature(type="numeric") for n in range(3000)}
    exported.metadata.config.features = features
    fragment = model_fragment(exported)
    assert len(fragment) < 30_000 and "<script" not in fragment
    assert "And 2,975 more features." in text(fragment)


def test_a_model_shows_its_shape_from_its_directory_and_from_its_export(shop_model):
    fragments = [api.load(path)._repr_html_() for path in (shop_model.model_dir, shop_model.export)]
    assert shop_model._repr_html_() == fragments[0]
    for fragment in fragments:
        assert [title for title, _ in charts(fragment)] == ["Training curves"]
        for fact in (
            "Wide and deep, an ensemble of 2",
            "16 → 8 units, relu, batch norm, dropout 0.2",
            f"loss {shop_model.metrics['loss']:.4f}",
            "Age numeric 3 bins wide and deep",
            "age categorical 3 values",
            "_id categorical 30 hash buckets",
            "vector numeric 3 items 2 wide and deep",
            "shop × Age × unit price given 100 hash buckets wide",
        ):
            assert fact in text(fragment)
    assert "item categorical, shares “items” 20 values 4 wide and deep" in text(fragments[0])


@pytest.mark.slow
def test_only_showing_imports_matplotlib_and_it_leaves_its_settings(handmade, clicks_csv):
    program = """
import sys
from widedeep import api
result = api.evaluate(model=sys.argv[1], data=sys.argv[2])
assert not {"matplotlib", "jinja2"} & set(sys.modules)
import matplotlib
matplotlib.use("pdf")
matplotlib.rcParams["lines.linewidth"] = 9
before = dict(matplotlib.rcParams)
assert "<img" in result._repr_html_()
assert dict(matplotlib.rcParams) == before and "matplotlib.pyplot" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program, handmade(), clicks_csv], check=True)
