"""The scores and missing rates on the metrics page, against the replies and counts by hand."""

import base64
import gc
import json
import re
import shutil
import threading
import weakref
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from prometheus_client.parser import text_string_to_metric_families
from tensorflow_serving.apis.classification_pb2 import ClassificationRequest
from tensorflow_serving.apis.inference_pb2 import MultiInferenceRequest
from tensorflow_serving.apis.input_pb2 import ExampleListWithContext
from tensorflow_serving.apis.regression_pb2 import RegressionRequest

from widedeep.serving.server.traffic import collector, sample
from widedeep.serving.server.traffic.monitor import PROBABILITY_BOUNDS, value_bounds
from widedeep.serving.server.traffic.replay import Replay

from .caller import PATIENCE, assert_healthy, eventually, model_config, model_spec, refused

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[3]
MONITORING = ROOT / "serving/config/monitoring.config"
NAN = float("nan")


def example(**values):
    def feature(items):
        kinds = {int: "int64_list", float: "float_list", bytes: "bytes_list"}
        return {kinds[type(items[0])]: {"value": items}} if items else {}

    features = {name: feature(items) for name, items in values.items()}
    return tf.train.Example(features={"feature": features})


def strings(messages):
    return np.array([message.SerializeToString() for message in messages], object)


def as_json(messages):
    return [{"b64": base64.b64encode(each).decode()} for each in strings(messages)]


def predict(server, examples, name="m", **options):
    reply = server.predict(name, {"examples": strings(examples)}, **options)
    return {alias: tf.make_ndarray(proto) for alias, proto in reply.outputs.items()}


TRAFFIC_SERIES = "widedeep_(?!request)"


class Page:
    """What a model's series are now, less what they were on the page `since`."""

    def __init__(self, server, name="m", since=None):
        reply = server.http("GET", "/monitoring/prometheus/metrics")
        assert reply.status_code == 200
        self.totals = {}
        for family in text_string_to_metric_families(reply.text):
            for series, labels, value, *_ in family.samples:
                if re.match(TRAFFIC_SERIES, series) and labels["model_name"] == name:
                    key = (series.removeprefix("widedeep_"), *sorted(labels.items()))
                    assert key not in self.totals
                    self.totals[key] = value
        self._before = since.totals if since else {}

    def by(self, series, key, **wanted):
        return {
            dict(labels)[key]: value - self._before.get((name, *labels), 0)
            for (name, *labels), value in self.totals.items()
            if name == series and wanted.items() <= set(labels)
        }

    @property
    def rows(self):
        return sum(self.by("rows_total", "version").values())

    @property
    def missing(self):
        return self.by("missing_rows_total", "feature")

    def assert_scores(self, label, scores):
        buckets = self.by("score_bucket", "le", label=label)
        assert buckets == pytest.approx({le: (scores <= float(le)).sum() for le in buckets})
        assert buckets["+Inf"] == self.by("score_count", "label")[label] == scores.size
        assert self.by("score_sum", "label")[label] == pytest.approx(scores.sum(), rel=1e-4)


@pytest.fixture(autouse=True)
def ample_budget(monkeypatch):
    """So that no count depends on the speed of the machine."""
    monkeypatch.setattr(collector, "_MOST_BORROWED", PATIENCE)


@pytest.fixture(scope="module", params=[False, True], ids=["alone", "batching"])
def server(request, serving, ranking_export):
    flags = {"monitoring_config_file": MONITORING, "enable_batching": request.param}
    if request.param:
        flags["batching_parameters_file"] = MONITORING.with_name("batching.config")
    with serving(model_name="m", model_base_path=ranking_export.parent, **flags) as caller:
        fresh = Page(caller)
        assert fresh.by("rows_total", "version") == {"1": 0}  # the warm-up does not count
        assert not fresh.by("missing_rate", "feature")
        yield caller


def stored_export(name, folder):
    shutil.unpack_archive(ROOT / "tests/stored" / f"{name}.zip", folder)
    return folder / "export"


ROWS = [
    example(user=[1], history=[2, 3], item=[4], price=[0.5]),
    example(user=[7], history=[], item=[11], price=[NAN]),
    example(item=[0]),
    example(user=[3], item=[9]),
]
MISSING = {"user": 1, "history": 3, "item": 0, "price": 3}
COLUMNS = {
    "user": ["1", "7", "NA", "3"],
    "history": [["2", "3"], ["", ""], ["", " ? "], ["", ""]],
    "item": ["4", "11", "0", "9"],
    "price": [0.5, -1e38, -1e38, -1e38],
}
PLAIN = [
    {"user": 1, "history": [2, 3], "item": 4, "price": 0.5},
    {"user": 7, "item": 11},
    {"item": 0},
    {"user": 3, "item": 9},
]
INPUT = {"example_list": {"examples": ROWS}}
TASKS = [
    {
        "model_spec": model_spec("m", signature_name=name),
        "method_name": f"tensorflow/serving/{verb}",
    }
    for name, verb in [("classification", "classify"), ("regression", "regress")]
]
CALLS = {
    "Predict": lambda server: predict(server, ROWS),
    "filtered": lambda server: predict(server, ROWS, output_filter=["class_ids"]),
    "row by row": lambda server: [predict(server, [row]) for row in ROWS],
    "Classify": lambda server: server.prediction.Classify(
        ClassificationRequest(model_spec=TASKS[0]["model_spec"], input=INPUT), PATIENCE
    ),
    "Regress": lambda server: server.prediction.Regress(
        RegressionRequest(model_spec=TASKS[1]["model_spec"], input=INPUT), PATIENCE
    ),
    "MultiInference": lambda server: server.prediction.MultiInference(
        MultiInferenceRequest(tasks=TASKS, input=INPUT), PATIENCE
    ),
    "features": lambda server: server.predict("m", COLUMNS, signature_name="features"),
    ":predict": lambda server: server.post("m:predict", {"instances": as_json(ROWS)}),
    ":classify": lambda server: server.post(
        "m:classify", {"signature_name": "classification", "examples": PLAIN}
    ),
    ":regress": lambda server: server.post(
        "m:regress", {"signature_name": "regression", "examples": PLAIN}
    ),
    ":predict features": lambda server: [
        server.post("m:predict", {"signature_name": "features", "instances": [row]})
        for row in (
            {name: column[at] for name, column in COLUMNS.items()}
            | {"history": [["2", "3"], [""], ["", "?", ""], [""]][at]}
            for at in range(4)
        )
    ],
}


def assert_all_scores(page, outputs):
    page.assert_scores("seen", outputs["seen/probabilities"][:, 1])
    page.assert_scores("size/北", outputs["size/北/probabilities"].max(1))
    page.assert_scores("minutes", outputs["minutes/predictions"])


@pytest.mark.parametrize("call", CALLS)
def test_every_way_of_calling_counts_alike(server, call):
    outputs, before = predict(server, ROWS), Page(server)
    CALLS[call](server)
    page = Page(server, since=before)
    assert (page.rows, page.missing) == (4, MISSING)
    assert_all_scores(page, outputs)


@pytest.mark.parametrize("protocol", ["grpc", "rest"])
def test_rank_counts_each_candidate_with_its_context(server, protocol):
    # The last candidates hold a feature of the context, where `rank` does not read it.
    items = [example(item=[1], price=[0.25]), example(item=[2]), example(item=[3], user=[5])]
    lists = [
        ExampleListWithContext(context=example(user=[1]), examples=items[:1]),
        ExampleListWithContext(context=example(user=[2], history=[1])),
        ExampleListWithContext(context=example(history=[4], price=[0.5]), examples=items),
    ]
    before = Page(server)
    outputs = predict(server, lists, signature_name="rank")
    if protocol == "rest":
        before = Page(server)
        assert server.post("m:predict", {"signature_name": "rank", "inputs": as_json(lists)}).ok
    page = Page(server, since=before)
    assert (page.rows, page.missing) == (4, {"user": 3, "history": 1, "item": 0, "price": 2})
    real = np.arange(3) < outputs.pop("sizes")[:, None]
    assert_all_scores(page, {alias: values[real] for alias, values in outputs.items()})


def test_requests_that_run_in_pieces_count_once_and_exactly(server):
    before = Page(server)
    predict(server, ROWS * 300)
    source = {"example_list": {"examples": ROWS * 300}}
    request = RegressionRequest(model_spec=TASKS[1]["model_spec"], input=source)
    server.prediction.Regress(request, PATIENCE)
    listed = ExampleListWithContext(context=example(user=[1]), examples=[example(item=[1])] * 1200)
    predict(server, [listed], signature_name="rank")
    page = Page(server, since=before)
    assert page.by("sampled_rows_total", "version") == {"1": 3600}
    assert page.missing == {"user": 600, "history": 3000, "item": 0, "price": 3000}


def test_schema_calls_and_failures_do_not_count(server):
    before = Page(server)
    predict(server, ROWS, signature_name="schema")
    with refused("INVALID_ARGUMENT"):  # in its second piece
        predict(server, [*ROWS * 300, example(price=[1.0, 2.0])])
    with refused("INVALID_ARGUMENT"):
        predict(server, [ExampleListWithContext(examples=ROWS)], signature_name="rank")
    assert Page(server).totals == before.totals


def test_a_scrape_holds_up_neither_health_checks_nor_predictions(server, monkeypatch):
    entered, released, run = threading.Event(), threading.Event(), Replay.run

    def held(*arguments):
        entered.set()
        assert released.wait(PATIENCE)
        return run(*arguments)

    before = Page(server)
    predict(server, ROWS)
    monkeypatch.setattr(Replay, "run", held)
    with ThreadPoolExecutor(1) as pool:
        scrape = pool.submit(Page, server, since=before)
        try:
            assert entered.wait(PATIENCE)
            assert_healthy(server, "m")
            predict(server, ROWS[:1])
        finally:
            released.set()
    assert scrape.result().rows == 4
    assert Page(server, since=before).rows == 5


def test_a_fault_in_counting_fails_no_request_and_no_scrape(server, monkeypatch):
    before = Page(server)
    predict(server, ROWS)
    monkeypatch.setattr(Replay, "run", None)
    monkeypatch.setattr(sample.RowSample, "add", None)
    assert predict(server, ROWS)["probabilities"].shape == (4, 2)
    assert Page(server, since=before).rows == 0


def test_heavy_traffic_is_scaled_up_from_a_sample(start, ranking_export, monkeypatch):
    monkeypatch.setattr(collector, "_MOST_SAVED", 0)
    monkeypatch.setattr(collector, "_CPU_SHARE", 0)
    base = ranking_export.parent
    server = start(model_name="m", model_base_path=base, monitoring_config_file=MONITORING)
    for rows in ([ROWS[0]] * 15_000, [ROWS[2]] * 5000):
        predict(server, rows, output_filter=["logistic"])
    page = Page(server)
    assert page.rows == page.by("score_count", "label")["seen"] == 20_000
    assert page.by("sampled_rows_total", "version") == {"1": 256}  # the least that a scrape counts
    assert page.missing["item"] == 0
    # The standard error is 0.027.
    assert page.by("missing_rate", "feature")["user"] == pytest.approx(0.25, abs=0.15)
    assert page.missing["user"] == pytest.approx(5000, abs=3000)

    predict(server, ROWS * 200)
    assert Page(server, since=page).missing == pytest.approx(
        {k: 200 * n for k, n in MISSING.items()}
    )


def test_missing_means_what_the_model_means(start, visit_model):
    base = visit_model.export.parent
    server = start(model_name="m", model_base_path=base, monitoring_config_file=MONITORING)
    columns = {
        "age": tf.constant([-999, -999.5, NAN]),
        "price": tf.constant([-999, -1e38, -999.0]),
        "zip": ["00501", " -999 ", "new"],
        "day": np.array([20240131, NAN, 1.7e9]),
        "seen": np.array([-1e38, -999, 1.7e12]),
        "paid": np.array([1.7e9, 0, 1.7e9]),
        "tags": [["a", ""], ["", "-999"], ["", "b"]],
        "vector": tf.constant([[1, 2], [NAN, NAN], [0, 0]]),
        "user.x": [0.0, 1.0, 2.0],
        "user.home.city": ["", "p", " "],
    }
    reply = server.predict("m", columns, signature_name="features")
    page = Page(server)
    expected = {"age": 2, "price": 3, "zip": 1, "day": 1, "seen": 2, "paid": 0, "tags": 1}
    expected |= {"vector": 1, "user.x": 0, "user.home.city": 2}
    assert page.missing == expected
    assert page.by("missing_rate", "feature") == {name: n / 3 for name, n in expected.items()}
    page.assert_scores("y", tf.make_ndarray(reply.outputs["logistic"]))


def test_stored_exports_count_and_take_their_series_with_them(
    start, built_models, tmp_path, monkeypatch
):
    replays, initialize = weakref.WeakSet(), Replay.__init__

    def noting(self, *arguments):
        replays.add(self)
        initialize(self, *arguments)

    monkeypatch.setattr(Replay, "__init__", noting)
    name, base = 'a "b"\\\n北', stored_export("version-1-regression", tmp_path / "old")
    server = start(model_name=name, model_base_path=base, monitoring_config_file=MONITORING)
    full = {"unit price": [1.0], "年龄": [2], "when": [1_650_000_000], "vector": [1.0, 2.0, 3.0]}
    rows = [example(**full, ratings=[1.0], tags=[b"a", b"b"]), example(tags=[b"NA"], Age=[30])]
    outputs, page = predict(server, rows, name), Page(server, name)
    once = dict.fromkeys([*full, "ratings", "tags", "Age"], 1)
    assert page.missing == once | dict.fromkeys(["age", "_id", "item", "history", "shop"], 2)
    page.assert_scores("spent", outputs["predictions"])

    predict(server, rows, name)  # which no scrape has counted when the version goes
    (stored_export("version-1-wide", tmp_path / "new") / "1").rename(base / "2")
    eventually(lambda: server.states(name) == {1: "END", 2: "AVAILABLE"})
    outputs, page = predict(server, rows[:1], name), Page(server, name)
    assert page.by("rows_total", "version") == {"2": 1}
    assert {dict(labels)["version"] for _, *labels in page.totals} == {"2"}
    page.assert_scores("size", outputs["probabilities"].max(1))

    server.reload(model_config("foreign", built_models / "two"))
    eventually(lambda: server.states(name)[2] == "END")
    assert server.y("foreign") == 3.0
    assert not re.search(TRAFFIC_SERIES, server.http("GET", "/monitoring/prometheus/metrics").text)
    gc.collect()
    assert not replays


def test_an_export_with_damaged_metadata_is_served_without_series(start, tmp_path, caplog):
    base = stored_export("version-1-wide", tmp_path)
    (base / "1/assets.extra/widedeep.json").write_text(json.dumps({"version": 1}))
    server = start(model_name="m", model_base_path=base, monitoring_config_file=MONITORING)
    assert predict(server, [example()])["probabilities"].shape == (1, 3)
    assert not Page(server).totals
    assert "gets no scores or missing rates" in caplog.text


def offer(rows, row, count, size=0):
    rows.add("predict", count, size, lambda positions: [row] * len(positions))


def test_a_row_has_one_chance_whatever_its_request_and_its_turn():
    rows = sample.RowSample()
    offer(rows, b"early", 40_000)
    for _ in range(40_000):
        offer(rows, b"alone", 1)
    for _ in range(80):
        offer(rows, b"late", 500)
    kept, offered = rows.drain()
    assert offered == 120_000
    assert sample.MAX_ROWS / 5 < len(kept) <= sample.MAX_ROWS
    shares = {row: count / len(kept) for (_, row), count in Counter(kept).items()}
    assert shares == pytest.approx(dict.fromkeys([b"early", b"alone", b"late"], 1 / 3), abs=0.06)
    assert rows.drain() == ([], 0)


def test_the_sample_is_bounded_in_bytes_before_and_after_rows_are_copied():
    rows, large, asked = sample.RowSample(), bytes(2**20), []
    for _ in range(100):
        offer(rows, large, 1)
        assert len(rows) <= 16
    rows.drain()
    rows.add("rank", 4096, 4096 * len(large), lambda at: asked.extend(at) or [large] * len(at))
    assert 0 < len(asked) < 64  # 16 are expected


def test_buckets_suit_the_scale():
    def around(bounds, value):
        at = np.searchsorted(bounds, value)
        return bounds[at - 1 : at + 1]

    assert around(PROBABILITY_BOUNDS, 0.0021) == [0.002, 0.003]
    assert around(value_bounds(250_000, 90_000), 410_000) == [300_000, 500_000]
    assert around(value_bounds(0.0001, 0.004), -0.0025) == [-0.003, -0.002]
    assert around(value_bounds(1013, 12), 1004) == [1000, 1010]
    assert around(value_bounds(0, 0), 2.5) == [2, 3]
    assert value_bounds(31, 20) == value_bounds(44, 27)
