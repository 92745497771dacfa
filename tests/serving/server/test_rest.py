import gzip
import json
from pathlib import Path

import pytest
from hypothesis import given, settings, strategies as st

from .caller import refused


def predict(caller, signature, **body):
    return caller.post("odd:predict", data=json.dumps({"signature_name": signature, **body}))


def test_named_rows_and_columns(odd):
    rows = [{"n": 2**61, "s": "é"}, {"n": -1, "s": {"b64": "aGk="}}]
    assert predict(odd, "pair", instances=rows).json()["predictions"] == [
        {"twice": 2**62, "text": "é", "raw_bytes": {"b64": "w6k="}},
        {"twice": -2, "text": "hi", "raw_bytes": {"b64": "aGk="}},
    ]
    columns = {"n": [[1], [2]], "s": "", "ignored": 1}
    assert predict(odd, "pair", inputs=columns).json()["outputs"] == {
        "twice": [[2], [4]],
        "text": "",
        "raw_bytes": {"b64": ""},
    }


@pytest.mark.parametrize(
    ("signature", "sent", "returned"),
    [
        ("float32", "[0.1,1,16777217,0.333333333333]", "[0.1,1.0,16777216.0,0.333333343]"),
        ("float32", "[NaN,Infinity,-Infinity,1e300]", "[NaN,Infinity,-Infinity,Infinity]"),
        ("float32", "[]", "[]"),
        ("float32", '{"x":[[],[]]}', "[[],[]]"),
        ("int32", "-2147483648", "-2147483648"),
        ("bool", "[true,false]", "[true,false]"),
        ("string", '{"b64":"aGk"}', '"hi"'),
    ],
)
def test_values_as_written(odd, signature, sent, returned):
    body = f' {{"signature_name": "{signature}", "inputs": {sent}, "unknown": 1}} trailing text'
    assert odd.post("odd:predict", data=body).text == f'{{"outputs":{returned}}}'


def test_bytes_that_are_not_utf8_pass_through(odd):
    reply = odd.post("odd:predict", data=b'{"signature_name": "string", "inputs": "\xff"}')
    assert reply.content == b'{"outputs":"\xff"}'


@pytest.mark.parametrize(
    ("signature", "body", "text"),
    [
        ("float32", {"inputs": 1, "instances": [1]}, "either"),
        ("float32", {"instances": []}, "not empty"),
        ("float32", {"instances": [[1], [2, 3]]}, "ragged"),
        ("float32", {"instances": [1, [2]]}, "a number"),
        ("float32", {"instances": [None]}, "a number"),
        ("float32", {"instances": ["1"]}, "a number"),
        ("float32", {"instances": [True]}, "a number"),
        ("float32", {"instances": [10**400]}, "range"),
        ("int32", {"instances": [1.0]}, "an integer"),
        ("int32", {"instances": [2**31]}, "range"),
        ("bool", {"instances": [1]}, "true or false"),
        ("string", {"instances": [1]}, "a string"),
        ("string", {"instances": [{"b64": "!!"}]}, "base64"),
        ("string", {"instances": ["\ud800"]}, "surrogate"),
        ("pair", {"instances": [1]}, "Name the inputs"),
        ("pair", {"instances": [{"n": 1}]}, "lacks ['s']"),
        ("pair", {"instances": [{"n": 1, "s": "", "z": 1}]}, "unknown ['z']"),
        ("pair", {"inputs": {"n": 1}}, "lacks ['s']"),
        ("total", {"instances": [1]}, "do not split into rows"),
        ("nope", {"instances": [1]}, "no signature"),
    ],
)
def test_predict_faults(odd, signature, body, text):
    reply = predict(odd, signature, **body)
    assert reply.status_code == 400
    assert text in reply.json()["error"]


def test_classify_with_a_context(odd):
    context = {"x": 0.25, "unread": [True, 2], "empty": [], "text": ["a", {"b64": "aGk="}]}
    body = {"signature_name": "labelled", "context": context, "examples": [{}, {"x": [0.1]}]}
    assert odd.post("odd:classify", body).json()["results"] == [
        [["no", 0.75], ["yes", 0.25]],
        [["no", 0.9], ["yes", 0.1]],
    ]


@pytest.mark.parametrize("value", [[1, 2.5], None, [[1]], {"a": 1}, 2**63])
def test_examples_are_converted_before_the_model_is_looked_up(odd, value):
    assert odd.post("nope:classify", {"examples": [{"x": value}]}).status_code == 400
    assert odd.post("nope:classify", {"examples": [{"x": 1}]}).status_code == 404


@pytest.mark.parametrize(
    ("verb", "path", "status"),
    [
        ("GET", "/v1/models/odd/labels/ignored", 200),
        ("GET", "/v1/models/odd/versions/1/metadata", 200),
        ("GET", "/v1/models/odd/versions/2", 404),
        ("GET", f"/v1/models/odd/versions/{2**63}", 400),
        ("GET", "/v1/models/odd/versions/1/labels/a", 400),
        ("GET", "/v1/models/%0A%FF", 404),
        ("POST", "/v1/models/odd:predict?a=1", 400),
        ("DELETE", "/v1/models/odd", 400),
        ("GET", "/", 404),
        ("GET", "/monitoring/prometheus/metrics", 404),
    ],
)
def test_paths(odd, verb, path, status):
    reply = odd.http(verb, path, json={"signature_name": "total", "inputs": 1})
    assert reply.status_code == status
    assert (reply.headers["Content-Type"] == "application/json") == path.startswith("/v1/")


def test_gzip(odd):
    body = gzip.compress(b'{"signature_name": "total", "inputs": [1, 2]}')
    reply = odd.post("odd:predict", data=body, headers={"Content-Encoding": "gzip"})
    assert reply.json() == {"outputs": 3.0}


@pytest.mark.parametrize("instances", [["not an example"], [{"age": 39}]])
def test_plain_values_sent_for_examples_get_a_hint(start, census_model, instances):
    server = start(model_base_path=census_model.export.parent, enable_model_warmup=False)
    reply = server.post("default:predict", {"instances": instances})
    assert reply.status_code == 400
    assert "set signature_name to 'features'" in reply.json()["error"]


KEYS = st.sampled_from(["x", "n", "s", "b64", "inputs", "\udc80"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | KEYS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=6,
)


@settings(derandomize=True, deadline=None, max_examples=200, database=None)
@given(st.sampled_from(["float32", "string", "pair", "labelled"]), st.booleans(), VALUES)
@pytest.mark.slow
def test_no_json_is_the_servers_fault(odd, signature, by_row, value):
    inputs = {"instances": [value]} if by_row else {"inputs": value}
    body = json.dumps({"signature_name": signature, "examples": [value], **inputs})
    for method in ("predict", "classify"):
        assert odd.post(f"odd:{method}", data=body).status_code in (200, 400)


def test_metrics(start, built_models):
    config = Path(__file__).parents[3] / "serving/config/monitoring.config"
    name = 'a "b"/c'
    server = start(
        model_name=name, model_base_path=built_models / "two", monitoring_config_file=config
    )
    assert server.y(name) == 3.0
    assert server.post("a%20%22b%22%2Fc:predict", {"inputs": 2}).json() == {"outputs": 3.0}
    with refused("INVALID_ARGUMENT"):
        server.predict(name, {})
    assert server.y("invented") is None
    text = server.http("GET", "/monitoring/prometheus/metrics").text
    model = r'model_name="a \"b\"/c"'
    for line in [
        f'request_count{{{model},status="OK"}} 2.0',
        f'request_count{{{model},status="INVALID_ARGUMENT"}} 1.0',
        'request_count{model_name="",status="NOT_FOUND"} 1.0',
        f'request_latency_count{{API="Predict",entrypoint="GRPC",{model}}} 1.0',
        f'request_latency_count{{API="predict",entrypoint="REST",{model}}} 1.0',
        f'runtime_latency_count{{API="Predict",{model},runtime="TF1"}} 2.0',
    ]:
        assert f":tensorflow:serving:{line}" in text.splitlines()
    assert "invented" not in text
