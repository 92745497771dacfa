"""All four clients, against a server that changes versions and fails on cue."""

import http.server
import socket
import ssl
import threading
import time
from contextlib import suppress

import grpc
import numpy as np
import pytest
import tensorflow as tf

from . import builds
from .drivers import Refusal, tag_rows
from .scripted_server import ScriptedServer, failing, schema_with

pytestmark = pytest.mark.slow

ROWS = [{"x": 3, "y": 1}]


@pytest.fixture
def connected(client, scripted):
    """A client that has learned version 1, whose x is int64."""
    client.connect(scripted.target, "model")
    assert client.predict(ROWS)["kind"] == ["int64_list"]
    return client


def test_the_schema_is_fetched_once_and_the_label_is_not_sent(connected, scripted):
    connected.predict(ROWS)
    assert scripted.signatures_called() == ["schema", "predict", "predict"]
    assert b"y" not in scripted.requests[-1].inputs["examples"].string_val[0]


def test_an_answer_from_a_version_with_another_schema_is_discarded(connected, scripted):
    scripted.schemas = {2: schema_with("float")}
    result = connected.predict(ROWS)
    assert (result["version"], result["kind"]) == (2, ["float_list"])


def test_a_version_with_the_same_schema_is_not_asked_twice(connected, scripted):
    scripted.schemas = {2: schema_with("int64")}
    assert [connected.predict(ROWS)["version"] for _ in range(2)] == [2, 2]
    assert scripted.signatures_called()[2:] == ["predict", "schema", "predict"]


def test_a_refusal_by_a_newer_version_is_mended(connected, scripted):
    scripted.schemas = {2: schema_with("float")}
    scripted.script = [failing("INVALID_ARGUMENT")]
    assert connected.predict(ROWS)["kind"] == ["float_list"]


def test_a_value_that_only_the_newer_schema_takes_is_scored(connected, scripted):
    with pytest.raises(Refusal, match=r"^ROW"):
        connected.predict([{"x": "red"}])
    scripted.schemas = {2: schema_with("bytes")}
    assert connected.predict([{"x": "red"}])["kind"] == ["bytes_list"]


def test_a_schema_that_changes_with_every_request_gives_no_score(connected, scripted):
    def publish(context):
        version = max(scripted.schemas) + 1
        scripted.schemas = {version: schema_with("int64", missing=[str(version)])}

    scripted.script = [publish] * 100
    with pytest.raises(Refusal, match=r"^ABORTED"):
        connected.predict(ROWS)


def test_a_newer_schema_format_is_refused(client, scripted):
    scripted.schemas = {1: schema_with("int64", version=2)}
    client.connect(scripted.target, "model")
    with pytest.raises(Refusal, match="format version 2"):
        client.predict(ROWS)


@pytest.mark.parametrize("key", ["features", "label"])
def test_an_unknown_kind_is_refused(client, scripted, key):
    field = {"name": "x", "kind": "decimal"}
    scripted.schemas[1][key] = [field] if key == "features" else field
    client.connect(scripted.target, "model")
    with pytest.raises(Refusal, match=r"unknown kind .decimal"):
        client.predict(ROWS)
    assert not scripted.batch_sizes()


@pytest.mark.parametrize("inputs", [{"inputs": tf.string}, {"x": tf.int64, "z": tf.string}])
def test_predict_is_chosen_whatever_the_default_signature_is(client, scripted, inputs):
    scripted.declare("serving_default", inputs, {"scores": tf.TensorSpec([None, 2])})
    scripted.declare("predict", {}, {"kind": tf.TensorSpec([None], tf.string)})
    client.connect(scripted.target, "model")
    client.predict(ROWS)
    assert scripted.signatures_called() == ["schema", "predict"]
    assert client.predict([]).keys() - {"version", "examples"} == {"kind"}


@pytest.mark.parametrize("option", ["timeout", "batch_size"])
def test_options_that_cannot_work_are_refused(client, scripted, option, request):
    # In C++ a batch size cannot be negative, and in Go 0 means the default.
    value = -1 if request.node.callspec.params["client"] == "go" else 0
    with pytest.raises(Refusal, match=r"(?i)timeout and batch_?size must"):
        client.connect(scripted.target, "model", **{option: value})


def test_a_timeout_of_centuries_is_no_overflow(compiled_client, language, scripted):
    seconds = 9e9 if language == "go" else 9e15  # nearly the most that each type holds
    compiled_client.connect(scripted.target, "model", timeout=seconds)
    assert compiled_client.predict(ROWS)["version"] == 1


@pytest.mark.parametrize(("shape", "count"), [([2, 2], 3), ([-1, -1], 1), ([2**32, 2**32], 0)])
def test_an_output_that_does_not_fill_its_shape_is_refused(connected, scripted, shape, count):
    broken = tf.make_tensor_proto(0.0)
    broken.float_val[:] = [0.5] * count
    for size in shape:
        broken.tensor_shape.dim.add(size=size)
    scripted.constants = {"broken": broken}
    with pytest.raises(Refusal, match=r"^INTERNAL .*broken"):
        connected.predict(ROWS)


def test_version_and_label_are_sent(client, scripted):
    scripted.schemas[0] = schema_with("bytes")
    client.connect(scripted.target, "模型", version=0)
    assert client.predict(ROWS)["kind"] == ["bytes_list"]
    client.connect(scripted.target, "模型", label="stable")
    client.predict(ROWS)
    spec = scripted.requests[-1].model_spec
    assert (spec.name, spec.version_label) == ("模型", "stable")


def test_tensor_content_of_every_type_and_above_four_megabytes_is_read(connected, scripted):
    scripted.constants = {
        "floats": np.array([[0.5, -1], [2, 3]], np.float32),
        "doubles": np.array([0.1]),
        "ints": np.array([-7], np.int32),
        "longs": np.array(-(2**62) - 1),
        "flags": np.array([True, False]),
        "texts": np.array(["北京", "", "x" * 5_000_000], object),
        "empty": np.zeros((0, 2), np.float32),
    }
    result = connected.predict(ROWS)
    for name, expected in scripted.constants.items():
        np.testing.assert_array_equal(result[name], expected, strict=True)


@pytest.mark.parametrize(
    "code", ["INVALID_ARGUMENT", "PERMISSION_DENIED", "RESOURCE_EXHAUSTED", "INTERNAL"]
)
def test_the_servers_status_and_message_are_reported(connected, scripted, code):
    scripted.script = [failing(code, "原因 one")] * 2
    with pytest.raises(Refusal, match=f"^{code} .*原因 one"):
        connected.predict(ROWS)
    assert len(scripted.script) == 1


def test_unavailable_is_retried_three_times(connected, scripted):
    scripted.script = [failing("UNAVAILABLE")]
    assert connected.predict(ROWS)["version"] == 1
    scripted.script = [failing("UNAVAILABLE")] * 5
    with pytest.raises(Refusal, match=r"^UNAVAILABLE .*on cue"):
        connected.predict(ROWS)
    assert len(scripted.script) == 1


def test_a_large_request_is_retried_too(connected, scripted):
    scripted.script = [failing("UNAVAILABLE")]
    example = tf.train.Example()
    example.features.feature["x"].bytes_list.value.append(b"a" * 1_200_000)
    assert connected.predict_examples([example.SerializeToString()])["kind"] == ["bytes_list"]


def test_failing_calls_do_not_flood_a_server_with_connections(client):
    connections = []

    def hang_up():
        with suppress(OSError):
            while True:
                connections.append(port.accept()[0].close())

    with socket.create_server(("127.0.0.1", 0)) as port:
        threading.Thread(target=hang_up, daemon=True).start()
        client.connect(f"127.0.0.1:{port.getsockname()[1]}", "model")
        start = time.monotonic()
        with pytest.raises(Refusal, match=r"^UNAVAILABLE"):
            client.predict_many(64, ROWS)
        port.shutdown(socket.SHUT_RDWR)
    assert 0 < len(connections) <= 4 + 2 * (time.monotonic() - start)


@pytest.mark.system
def test_closing_the_java_client_lets_a_split_call_finish(driver_of, scripted):
    client = driver_of("java")
    client.connect(scripted.target, "model", batch_size=1)
    client.call("predict_and_close", rows=tag_rows(ROWS * 3))
    assert scripted.batch_sizes() == [1, 1, 1]
    with pytest.raises(Refusal, match=r"^UNAVAILABLE .*closed"):
        client.predict(ROWS)


def test_a_stuck_server_meets_the_deadline(client, scripted):
    scripted.script = [lambda context: scripted.stopping.wait()]
    client.connect(scripted.target, "model", timeout=0.3)
    with pytest.raises(Refusal, match=r"^DEADLINE_EXCEEDED"):
        client.predict(ROWS)


def test_a_closed_or_a_mute_port_is_an_error(client):
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        target = f"127.0.0.1:{port.getsockname()[1]}"
        client.connect(target, "model")
        with pytest.raises(Refusal, match=r"^UNAVAILABLE"):
            client.predict(ROWS)
        port.listen()
        client.connect(target, "model", timeout=0.2)
        # Channels of one process may share the memory of the refused connection.
        with pytest.raises(Refusal, match=r"^(DEADLINE_EXCEEDED|UNAVAILABLE)"):
            client.predict(ROWS)


def test_waiting_until_the_model_is_ready(client, scripted):
    schemas, scripted.schemas = scripted.schemas, {}
    client.connect(scripted.target, "model")
    with pytest.raises(Refusal, match=r"^DEADLINE_EXCEEDED .*not ready"):
        client.wait(0.2)
    threading.Timer(0.2, scripted.schemas.update, [schemas]).start()
    client.wait(60)
    assert client.predict(ROWS)["version"] == 1


def test_a_restarted_server_is_found_again(client):
    with ScriptedServer() as first:
        client.connect(first.target, "model")
        client.predict(ROWS)
    with pytest.raises(Refusal, match=r"^UNAVAILABLE"):
        client.predict(ROWS)
    with ScriptedServer(first.port):
        client.wait(60)
        assert client.predict(ROWS)["version"] == 1


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    builds.require("openssl")
    folder = tmp_path_factory.mktemp("tls")
    for name in ("server", "client"):
        builds.run(
            *f"openssl req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN={name}".split(),
            *f"-addext subjectAltName=IP:127.0.0.1 -keyout {name}.key -out {name}.pem".split(),
            cwd=folder,
        )
    return {file.name: file for file in folder.iterdir()}


def test_tls_checks_both_ends(client, certificates):
    pem = {name: file.read_bytes() for name, file in certificates.items()}
    path = {name: str(file) for name, file in certificates.items()}
    credentials = grpc.ssl_server_credentials(
        [(pem["server.key"], pem["server.pem"])], pem["client.pem"], require_client_auth=True
    )
    identity = {"cert": path["client.pem"], "key": path["client.key"]}
    with ScriptedServer(credentials=credentials) as server:
        client.connect(server.target, "model", ca=path["server.pem"], **identity)
        assert client.predict(ROWS)["version"] == 1
        client.connect(server.target, "model", ca=path["client.pem"], **identity)
        with pytest.raises(Refusal, match=r"^UNAVAILABLE"):
            client.predict(ROWS)


def test_pythons_rest_transport_checks_both_ends_too(driver_of, certificates):
    path = {name: str(file) for name, file in certificates.items()}
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=path["client.pem"])
    context.load_cert_chain(path["server.pem"], path["server.key"])
    context.verify_mode = ssl.CERT_REQUIRED
    identity = {"cert": path["client.pem"], "key": path["client.key"]}
    client = driver_of("python")
    # It answers everything with an HTML page, as a proxy with no backend might.
    with http.server.HTTPServer(("127.0.0.1", 0), http.server.BaseHTTPRequestHandler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url = f"https://127.0.0.1:{server.server_port}"
        for authority, message in [("server.pem", "HTTP 501"), ("client.pem", "VERIFY_FAILED")]:
            client.connect(url, "model", ca=path[authority], retries=0, **identity)
            with pytest.raises(Refusal, match=message):
                client.predict(ROWS)
        server.shutdown()
