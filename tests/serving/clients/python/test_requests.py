"""What only the Python client does: headers, REST's faults and its choice of version.

What it shares with the other clients is tested in tests/serving/clients.
"""

import http.server
import json
import pickle
import socket
import sys
import threading
import time
import types

import grpc
import pytest
import tensorflow as tf

from widedeep import api
from widedeep.serving import Client, ServingError, VersionStatus
from widedeep.serving.clients.python import refresher

from ..doubling import save_model
from ..scripted_server import ScriptedServer, schema_with


@pytest.fixture
def scripted():
    with ScriptedServer() as server:
        yield server


def test_a_client_that_was_suspended_fetches_the_schema_first(scripted, monkeypatch):
    with Client(scripted.target, "model") as client:
        client.predict({"x": 1})
        scripted.schemas = {1: schema_with("float")}
        monkeypatch.setattr(refresher, "_TRUSTED_SECONDS", -1)
        assert client.predict({"x": 1})["kind"] == ["float_list"]


@pytest.mark.parametrize("ending", ["closed", "dropped", "idle"])
def test_the_refreshing_thread_ends(scripted, monkeypatch, ending):
    monkeypatch.setattr(refresher, "_INTERVAL_SECONDS", 0.05)
    others = set(threading.enumerate())
    client = Client(scripted.target, "model")
    client.predict({"x": 1})
    (thread,) = (one for one in set(threading.enumerate()) - others if "widedeep" in one.name)
    if ending == "closed":
        client.close()
    elif ending == "dropped":
        del client
    else:
        monkeypatch.setattr(refresher, "_IDLE_SECONDS", -1)
    thread.join(60)
    assert not thread.is_alive()
    if ending == "idle":
        scripted.schemas = {1: schema_with("float")}
        assert client.predict({"x": 1})["kind"] == ["float_list"]


def test_pandas_may_be_half_imported_by_another_thread(scripted, monkeypatch):
    with Client(scripted.target, "model") as client:
        monkeypatch.setitem(sys.modules, "pandas", types.ModuleType("pandas"))
        assert client.predict([{"x": 1}])["kind"] == ["int64_list"]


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


def test_status_lists_each_version_and_why_one_failed(tmp_path):
    save_model(tmp_path / "1", "int64")
    flags = {"port": 0, "rest_api_port": -1, "file_system_poll_wait_seconds": 0.02}
    with api.serve(
        model_base_path=tmp_path, model_name="m", max_num_load_retries=0, **flags
    ) as one:
        (tmp_path / "staged").mkdir()
        (tmp_path / "staged" / "saved_model.pb").write_bytes(b"\xff")
        (tmp_path / "staged").rename(tmp_path / "2")
        for address in (one.target, one.rest_url):
            with Client(address, "m") as client, Client(address, "m", version=1) as pinned:
                deadline = time.monotonic() + 60
                while client.status()[0].state != "END" and time.monotonic() < deadline:
                    time.sleep(0.02)
                failed, served = client.status()
                assert (failed.version, failed.state) == (2, "END")
                assert failed.error
                assert pinned.status() == [served] == [VersionStatus(1, "AVAILABLE", "")]


def test_rest_rides_over_a_connection_that_closes_as_a_request_leaves():
    class OneAnswerAConnection(http.server.BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        answered = False

        def do_GET(self):
            self.close_connection, self.answered = self.answered, True
            if not self.close_connection:
                body = json.dumps(
                    {"model_spec": {"version": "1"}, "metadata": {"signature_def": {}}}
                )
                self.send_response(200)
                self.send_header("Content-Length", len(body))
                self.end_headers()
                self.wfile.write(body.encode())

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), OneAnswerAConnection) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        with Client(f"http://127.0.0.1:{server.server_port}", "model", retries=0) as client:
            assert [client.schema() for _ in range(3)] == [None] * 3
        server.shutdown()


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
