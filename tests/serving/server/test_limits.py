"""Bad and excessive requests get their status, and leave the server answering."""

import gzip
import socket
from contextlib import suppress

import numpy as np
import pytest
from tensorflow_serving.apis.classification_pb2 import ClassificationRequest
from tensorflow_serving.apis.predict_pb2 import PredictRequest

from .caller import PATIENCE, model_spec, refused

LIMIT = 2**20
GZIP = {"Content-Encoding": "gzip"}
TOTAL = {"signature_name": "total", "inputs": [1, 2]}


@pytest.fixture(scope="module")
def limited(serving, built_models):
    flags = {"max_request_bytes": LIMIT, "model_base_path": built_models / "odd"}
    with serving(model_name="odd", **flags) as caller:
        yield caller


@pytest.fixture
def server(limited):
    yield limited
    assert total(limited) == 3.0
    assert limited.post("odd:predict", TOTAL).json() == {"outputs": 3.0}


def total(caller, x=(1.0, 2.0)):
    return caller.predict("odd", {"x": x}, signature_name="total").outputs["y"].float_val[0]


def first_reply(address, data):
    host, port = address.removeprefix("http://").split(":")
    with socket.create_connection((host, int(port)), PATIENCE) as connection:
        connection.sendall(data)
        return connection.recv(4096)


def test_junk_bytes(server):
    junk = np.random.default_rng(0).bytes(2000)
    assert b" 400 " in first_reply(server.rest_url, junk + b"\r\n\r\n")
    with suppress(ConnectionResetError):
        first_reply(server.target, junk)
    with refused("INTERNAL", "not a PredictRequest"):
        server.channel.unary_unary("/tensorflow.serving.PredictionService/Predict")(junk)


@pytest.mark.parametrize(
    ("body", "headers", "text"),
    [
        (b"\xff\x00junk", {}, "not JSON"),
        (b'{"inputs": [1, 2', {}, "not JSON"),
        (b"[1]", {}, "JSON object"),
        (b'{"inputs": ' + b"[" * 500_000, {}, "nested too deeply"),
        (
            b'{"signature_name": "total", "inputs": ' + b"[" * 99 + b"]" * 99 + b"}",
            {},
            "dimensions",
        ),
        (b'{"inputs": ' + b"1" * 500_000 + b"}", {}, "not JSON"),
        (b"{}", GZIP, "not gzip"),
        (gzip.compress(b"{}")[:-5], GZIP, "not gzip"),
        (gzip.compress(b" " * 20 * LIMIT), GZIP, "inflates"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_malformed_bodies(server, body, headers, text):
    reply = server.post("odd:predict", data=body, headers=headers)
    assert reply.status_code == 400
    assert text in reply.json()["error"]


def test_an_oversized_body_is_refused_before_it_is_sent(server):
    head = f"POST /v1/models/odd:predict HTTP/1.1\r\nHost: a\r\nContent-Length: {10**12}\r\n\r\n"
    assert b" 413 " in first_reply(server.rest_url, head.encode())


def test_an_oversized_chunked_body(server):
    reply = server.post("odd:predict", data=(b" " * LIMIT for _ in range(2)))
    assert reply.status_code == 413
    assert "--max_request_bytes" in reply.json()["error"]


def test_an_oversized_message(server):
    with refused("RESOURCE_EXHAUSTED"):
        total(server, np.ones(LIMIT, np.float32))


@pytest.mark.parametrize(
    ("signature", "size", "values"),
    [
        ("float32", 2**50, {"dtype": "DT_FLOAT", "float_val": [1]}),
        ("string", 10_000, {"dtype": "DT_STRING", "string_val": [b"x" * 10_000]}),
    ],
)
def test_a_small_message_that_declares_a_huge_tensor(server, signature, size, values):
    tensor = {"tensor_shape": {"dim": [{"size": size}]}, **values}
    spec = model_spec("odd", signature_name=signature)
    with refused("RESOURCE_EXHAUSTED", "--max_request_bytes"):
        server.prediction.Predict(PredictRequest(model_spec=spec, inputs={"x": tensor}))


def test_a_large_context_repeated_for_many_examples(server):
    context = {"features": {"feature": {"x": {"bytes_list": {"value": [b"x" * 10_000]}}}}}
    source = {"example_list_with_context": {"context": context, "examples": [{}] * 10_000}}
    spec = model_spec("odd", signature_name="labelled")
    with refused("RESOURCE_EXHAUSTED"):
        server.prediction.Classify(ClassificationRequest(model_spec=spec, input=source))


def test_too_many_pending_requests(start, built_models, held_request):
    server = start(model_name="odd", model_base_path=built_models / "odd", max_pending_requests=1)
    with held_request(server, "grpc") as held, refused("RESOURCE_EXHAUSTED"):
        total(server)
    assert "text" in held.result().outputs
    with held_request(server, "rest") as held:
        assert server.post("odd:predict", TOTAL).status_code == 429
    assert held.result().json() == {"outputs": "done"}
    assert server.post("odd:predict", TOTAL).ok


def test_a_body_that_never_ends_times_out(start, built_models):
    server = start(model_base_path=built_models / "two", rest_api_timeout_in_ms=50)
    head = b"POST /v1/models/default:predict HTTP/1.1\r\nHost: a\r\nContent-Length: 9\r\n\r\n{"
    assert b" 504 " in first_reply(server.rest_url, head)
