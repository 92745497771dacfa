"""Failed requests: their lines in the log, and their counts by version."""

import logging
import threading
from pathlib import Path

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families
from tensorflow_serving.apis.model_pb2 import ModelSpec

from widedeep.serving.runtime import Code, StatusError
from widedeep.serving.server import failure_log, inference, reasons, version_counts
from widedeep.serving.server.request_record import RequestRecord

from . import wire
from .caller import PATIENCE, eventually, model_config, refused

MONITORING = Path(__file__).parents[3] / "serving/config/monitoring.config"
SECRET = "987654321"


class Lines(logging.Handler):
    def __init__(self):
        super().__init__()
        self.lines = []

    def emit(self, record):
        self.lines.append(f"{record.levelname} {record.getMessage()}")

    def pop(self):
        eventually(lambda: self.lines)
        return self.lines.pop(0)


@pytest.fixture
def log():
    logger, handler = logging.getLogger("widedeep.requests"), Lines()
    logger.addHandler(handler)
    yield handler
    logger.removeHandler(handler)


@pytest.fixture(scope="module")
def server(serving, built_models):
    flags = {
        "max_request_bytes": 10_000,
        "max_pending_requests": 1,
        "rest_api_timeout_in_ms": 10**6,
    }
    with serving(model_name="odd", model_base_path=built_models / "odd", **flags) as caller:
        yield caller


def test_a_line_names_the_request_and_the_reason(server, log):
    assert server.post("odd:predict", {"signature_name": "total", "inputs": 1}).ok
    assert server.http("GET", "/readyz").ok
    server.post("odd:predict", {"signature_name": "float32", "inputs": ["1"]})
    assert log.pop() == (
        'WARNING Request failed: protocol=REST call="predict" model="odd" version=1 '
        """status=INVALID_ARGUMENT reason="'x' takes a number, not this str.\""""
    )
    with refused("INVALID_ARGUMENT"):
        server.predict("odd", {}, version_label="canary")
    assert log.pop() == (
        'WARNING Request failed: protocol=gRPC call="Predict" model="odd" version=- label="canary" '
        """status=INVALID_ARGUMENT reason="Model 'odd' has no version label 'canary'.\""""
    )


@pytest.mark.parametrize(
    ("path", "body", "text"),
    [
        (
            "odd:predict",
            {"signature_name": "labelled", "inputs": [f"SECRET {SECRET}"]},
            "Could not parse",
        ),
        (
            "odd:predict",
            {"signature_name": "write", "inputs": [f"{__file__}/{SECRET}"] * 2},
            "at the node",
        ),
        ("odd:predict", {"signature_name": "string", "inputs": int(SECRET)}, "not this int"),
        ("odd:predict", {"signature_name": "string", "inputs": {"b64": f"{SECRET}!"}}, "base64"),
        ("odd:classify", {"signature_name": "labelled", "examples": [{"x": SECRET}]}, "Key: x"),
        ("odd:classify", {"examples": [SECRET]}, "must be a JSON object"),
        ("odd:classify", {"examples": [{"x": [1, SECRET]}]}, "only integers"),
        ("odd:classify", {"examples": [{"x": int(SECRET * 3)}]}, "does not fit"),
        (f"odd:predict?x={SECRET}", {}, '"POST /v1/models/odd:predict?"'),
    ],
)
def test_values_stay_out_of_the_log(server, log, path, body, text):
    assert not server.post(path, body).ok
    assert text in (line := log.pop())
    assert SECRET not in line


@pytest.mark.parametrize(
    ("message", "is_widedeep", "is_logged"),
    [
        ("assertion failed: [age takes 1 or none.]\n\t [[{{node Assert}}]]", True, True),
        ("assertion failed: [age takes 1 or none.]\n\t [[{{node Assert}}]]", False, False),
        ("assertion failed: [Too old.] [age] [39]\n\t [[{{node Assert}}]]", True, False),
        ("Cannot convert: assertion failed: [age 39.]\n", True, False),
    ],
)
def test_only_widedeeps_own_assertions_are_logged(message, is_widedeep, is_logged):
    error = reasons.graph_error(StatusError(message), is_widedeep)
    assert (str(error), "age " in error.reason.replace("message", "")) == (message, is_logged)


def test_each_kind_of_rest_failure(server, log, held_request):
    server.get("nope/versions/7")
    assert 'call="status" model="nope" version=7 status=NOT_FOUND' in log.pop()
    server.http("GET", "/other")
    assert 'call="GET /other" model=- version=- status=NOT_FOUND' in log.pop()
    server.post("odd:predict", data=b" " * 10_001)
    assert 'version=1 status=RESOURCE_EXHAUSTED reason="The body is over' in log.pop()
    with wire.connect(server.rest_url, b"GET / HTTP/9\r\n\r\n"):
        assert "is not valid HTTP" in log.pop()
    with held_request(server, "rest"):
        server.post("odd:predict", {})
        assert 'version=1 status=RESOURCE_EXHAUSTED reason="1 requests are pending' in log.pop()
    with wire.connect(server.rest_url, wire.post("total", [1])[:-1]):
        assert server.get("odd").ok  # the server reads its connections in order
    assert "version=1 status=CANCELLED" in log.pop()


def test_each_kind_of_grpc_failure(server, log, held_request):
    with refused("RESOURCE_EXHAUSTED"):
        server.predict("odd", {"x": np.ones(10_000, np.float32)})
    assert "over --max_request_bytes, which is 10000" in log.pop()
    with refused("UNIMPLEMENTED"):
        server.channel.unary_unary("/a/b")(b"")
    assert 'call="/a/b" model=- version=- status=UNIMPLEMENTED' in log.pop()
    with refused("NOT_FOUND"):
        server.status("nope")
    assert 'call="GetModelStatus" model="nope"' in log.pop()
    with refused("INTERNAL"):  # it is named although it cannot be parsed
        server.channel.unary_unary(wire.PREDICT)(wire.predict_request("total") + b"\xff")
    assert 'model="odd" version=1 status=INTERNAL' in log.pop()
    with held_request(server), refused("RESOURCE_EXHAUSTED"):
        server.predict("odd", {})
    assert "1 requests are pending" in log.pop()


def test_a_reply_that_comes_too_late_is_a_failure(server, log, monkeypatch):
    entered, released = threading.Event(), threading.Event()
    run = inference.run_piece

    def slowly(*arguments):
        entered.set()
        released.wait(PATIENCE)
        return run(*arguments)

    monkeypatch.setattr(inference, "run_piece", slowly)
    request = wire.predict_request("total", x=np.float32(7))
    call = server.channel.unary_unary(wire.PREDICT).future(request)
    assert entered.wait(PATIENCE)
    call.cancel()
    server.status("odd")  # this follows the cancellation down the connection
    released.set()
    assert 'version=1 status=CANCELLED reason="The caller gave up before' in log.pop()


def test_an_internal_error_is_logged_by_its_place(server, log, monkeypatch):
    def broken(*arguments):
        raise ValueError(SECRET)

    monkeypatch.setattr(inference, "run_signature", broken)
    assert server.post("odd:predict", {"signature_name": "total", "inputs": 1}).status_code == 500
    with refused("INTERNAL", SECRET):
        server.predict("odd", {"x": 1.0}, signature_name="total")
    for line in (log.pop(), log.pop()):
        assert line.startswith("ERROR") and "ValueError at test_failures.py:" in line
        assert SECRET not in line


def test_callers_text_neither_forges_nor_floods(log):
    failures = failure_log.FailureLog()
    failures.start()
    for name in ('a" status=OK\nERROR \x1b\u2028', "a" + "\\" * 10**6):
        failures.add(RequestRecord("REST", "", spec=ModelSpec(name=name)), StatusError(name))
    failures.close()
    assert r'model="a\" status=OK\nERROR \u001b\u2028" version' in log.pop()
    assert len(line := log.pop()) < 650 and line.endswith('..."')


def test_a_flood_is_counted_and_never_waits_for_the_log(log, monkeypatch):
    monkeypatch.setattr(failure_log, "LINES_A_PERIOD", 2)
    monkeypatch.setattr(failure_log, "PERIOD_SECONDS", 0.05)
    failures, record = failure_log.FailureLog(), RequestRecord("REST", "")
    for code in [Code.INVALID_ARGUMENT] * 1000 + [Code.INTERNAL]:
        failures.add(record, StatusError("bad", code))
    assert not log.lines  # only the log's own thread writes
    failures.start()
    eventually(lambda: len(log.lines) == 5)
    failures.add(record, StatusError("in the next period"))
    failures.close()
    assert "WARNING Left out of the log: 998 more requests that failed with INVALID_ARGUMENT." in (
        log.lines
    )
    assert sum("status=INTERNAL" in line for line in log.lines) == 1
    assert "in the next period" in log.lines[5]


def test_counts_by_version(start, built_models, monkeypatch):
    base = built_models / "multi"
    server = start(model_name="m", model_base_path=base, monitoring_config_file=MONITORING)
    both = model_config("m", base, model_version_policy={"all": {}})
    server.reload(both)
    eventually(lambda: server.states("m") == {123: "AVAILABLE", 124: "AVAILABLE"})
    server.reload(both | {"version_labels": {"stable": 123}})

    def page(name):
        text = server.http("GET", "/monitoring/prometheus/metrics").text
        samples = [each for one in text_string_to_metric_families(text) for each in one.samples]
        return {tuple(s.labels.values()): s.value for s in samples if s.name == name}

    assert page("widedeep_requests_total")["m", "INTERNAL", "123"] == 0
    assert server.y("m") == server.y("m", version_label="stable") == 3.0
    assert server.post("m/labels/stable:predict", {"inputs": 2}).ok
    assert server.get("m").ok  # no prediction
    assert not server.post("m/labels/stable:predict", data="{").ok
    with refused("INVALID_ARGUMENT"):
        server.predict("m", {})
    for number in range(3):
        assert server.y("m", version=number) is server.y(f"invented{number}") is None
    assert {key: count for key, count in page("widedeep_requests_total").items() if count} == {
        ("m", "OK", "123"): 2,
        ("m", "OK", "124"): 1,
        ("m", "INVALID_ARGUMENT", "123"): 1,
        ("m", "INVALID_ARGUMENT", "124"): 1,
        ("m", "NOT_FOUND", ""): 3,
        ("", "NOT_FOUND", ""): 3,
    }
    timed = {("m", "123"): 2, ("m", "124"): 1}
    assert page("widedeep_request_seconds_count") == timed

    server.reload(model_config("m", base))
    eventually(lambda: server.states("m")[123] == "END")
    assert page("widedeep_request_seconds_count") == timed
    monkeypatch.setattr(version_counts, "KEPT_SECONDS", 0)
    assert page("widedeep_request_seconds_count") == {("m", "124"): 1}


def test_latency_buckets():
    counts = version_counts.VersionCounts(set)
    for code, seconds in [(Code.OK, 0.001), (Code.OK, 0.25), (Code.OK, 40), (Code.INTERNAL, 1)]:
        counts.add(("m", 1), code, seconds)
    found = {s.labels.get("le", s.name[-3:]): s.value for s in counts.collect()[1].samples}
    assert [found[le] for le in ("0.0005", "0.001", "0.2", "0.3", "30.0", "+Inf")] == [
        0,
        1,
        1,
        2,
        2,
        3,
    ]
    assert found["sum"] == pytest.approx(40.251)
