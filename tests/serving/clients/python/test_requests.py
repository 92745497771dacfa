"""What only the Python client does: splitting, headers, REST's faults and its choice of version.

What it shares with the other clients is tested in tests/serving/clients.
"""

import json
import pickle
import socket
import sys
import types

import grpc
import pytest
import tensorflow as tf

from widedeep import api
from widedeep.serving import Client, ServingError

from ..scripted_server import ScriptedServer, schema_with


@pytest.fixture
def scripted():
    with ScriptedServer() as server:
        yield server


def batch_sizes(server):
    return [len(request.inputs["examples"].string_val) for request in server.requests[1:]]


def test_input_is_split_by_rows_and_by_bytes(scripted):
    scripted.schemas = {1: schema_with("bytes")}
    sizes = [1, 1, 1, 1, 3_000_000, 1_500_000, 1_500_000]
    with Client(scripted.target, "model", batch_size=3) as client:
        assert len(client.predict({"x": "a" * size} for size in sizes)["kind"]) == 7
    assert batch_sizes(scripted) == [3, 1, 1, 1, 1]


@pytest.mark.parametrize(("unloaded", "kind"), [(False, "int64_list"), (True, "float_list")])
def test_one_version_scores_all_of_a_split_input(scripted, unloaded, kind):
    def publish(context):
        scripted.schemas = ({} if unloaded else scripted.schemas) | {2: schema_with("float")}

    scripted.script = [lambda context: None, publish]
    with Client(scripted.target, "model", batch_size=1) as client:
        assert client.predict(iter([{"x": 1}] * 3))["kind"].tolist() == [kind] * 3


def test_a_reused_version_number_is_noticed_once_the_schema_expires(scripted, monkeypatch):
    with Client(scripted.target, "model") as client:
        client.predict({"x": 1})
        scripted.schemas = {1: schema_with("float")}
        monkeypatch.setattr("widedeep.serving.clients.python.client._SCHEMA_SECONDS", -1)
        assert client.predict({"x": 1})["kind"] == ["float_list"]


def test_pandas_may_be_half_imported_by_another_thread(scripted, monkeypatch):
    with Client(scripted.target, "model") as client:
        client.predict({"x": 1})  # pyarrow imports pandas on first use
        monkeypatch.setitem(sys.modules, "pandas", types.ModuleType("pandas"))
        assert client.predict({"x": 1})["kind"] == ["int64_list"]


def test_headers_are_sent_and_retries_can_be_turned_off(scripted):
    def refuse(context):
        context.abort(grpc.StatusCode.UNAVAILABLE, dict(context.invocation_metadata())["x-token"])

    scripted.script = [refuse]
    with (
        Client(scripted.target, "model", retries=0, headers={"X-Token": "abc"}) as client,
        pytest.raises(ServingError, match=r"UNAVAILABLE: .*abc") as refusal,
    ):
        client.predict({"x": 1})
    assert pickle.loads(pickle.dumps(refusal.value)).code == "UNAVAILABLE"


def save_model(folder, kind):
    """It doubles x, which must have `kind`, and returns its Examples as they came."""
    spec = [tf.TensorSpec([None], tf.string, name="examples")]

    @tf.function(input_signature=spec)
    def predict(examples):
        feature = tf.io.FixedLenFeature([], {"int64": tf.int64, "float": tf.float32}[kind])
        return {"y": 2 * tf.io.parse_example(examples, {"x": feature})["x"], "seen_bytes": examples}

    @tf.function(input_signature=spec)
    def schema(examples):
        return {"schema": tf.fill(tf.shape(examples), json.dumps(schema_with(kind)))}

    tf.saved_model.save(tf.Module(), folder, {"predict": predict, "schema": schema})


@pytest.mark.parametrize("address", ["target", "rest_url"])
def test_a_new_version_with_another_schema_is_followed(tmp_path, address):
    save_model(tmp_path / "1", "int64")
    save_model(tmp_path / "staged", "float")
    flags = {"port": 0, "rest_api_port": -1, "file_system_poll_wait_seconds": 0.02}
    with (
        api.serve(model_base_path=tmp_path, model_name="m", **flags) as server,
        Client(getattr(server, address), "m") as client,
        Client(getattr(server, address), "m", version=2) as second,
    ):
        first = client.predict({"x": -(2**61) - 1})
        assert first["y"].tolist() == [-(2**62) - 2]
        assert tf.train.Example.FromString(first["seen_bytes"][0]).features.feature.keys() == {"x"}
        (tmp_path / "staged").rename(tmp_path / "2")
        second.wait_until_ready()
        result = client.predict({"x": 3})
        assert (result.version, result["y"].dtype, result["y"].tolist()) == (2, "float32", [6.0])


def test_rest_reports_a_closed_and_a_mute_port():
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{port.getsockname()[1]}"
        with pytest.raises(ServingError, match=f"^UNAVAILABLE: {url}"):
            Client(url, "model", retries=1).predict({"x": 1})
        port.listen()
        with pytest.raises(ServingError, match=r"^DEADLINE_EXCEEDED"):
            Client(url, "model", timeout=0.1).predict({"x": 1})


@pytest.mark.parametrize(
    ("target", "options", "message"),
    [
        ("127.0.0.1:1", {"version": 1, "label": "stable"}, "not both"),
        ("127.0.0.1:1", {"batch_size": 0}, "batch_size=0"),
        ("127.0.0.1:1", {"ca_file": "absent.pem"}, "absent.pem does not exist"),
        ("127.0.0.1:1", {"cert_file": __file__}, "both cert_file and key_file"),
        ("http://127.0.0.1:1", {"tls": True}, "not an https:// URL"),
    ],
)
def test_options_that_cannot_work_are_refused(target, options, message):
    with pytest.raises(api.WideDeepError, match=message):
        Client(target, "model", **options)
