"""--ssl_config_file: both ports, the Python client, and mistakes in the file."""

import socket
import ssl
import subprocess
import traceback
from contextlib import ExitStack
from dataclasses import replace

import pytest
import requests

from widedeep import api
from widedeep.core import WideDeepError
from widedeep.serving import Client
from widedeep.serving.clients.python.protocol import ServingError
from widedeep.serving.server import config_files
from widedeep.serving.server.options import Limits

from . import wire
from .caller import PATIENCE, eventually, example
from .servers import tool

NEW_KEY = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
SIGNED = "-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tls")
    commands = [
        f"{NEW_KEY} -subj /CN={name} -keyout {name}.key -out {name}.pem {more}"
        for name, more in {
            "ca": "-addext keyUsage=keyCertSign",
            "server": f"{SIGNED} -addext subjectAltName=IP:127.0.0.1",
            "client": SIGNED,
            "stranger": "",
        }.items()
    ]
    commands.append("pkey -in server.key -aes128 -passout pass:word -out encrypted.key")
    commands.append("genpkey -algorithm ed25519 -out other.key")
    for command in commands:
        arguments = [tool("openssl"), *command.split()]
        subprocess.run(arguments, cwd=folder, check=True, capture_output=True)
    return folder


def config_text(folder, **files):
    files = {"server_key": "server.key", "server_cert": "server.pem", "custom_ca": "ca.pem"} | files
    texts = {
        field: (folder / name).read_text() if (folder / name).is_file() else name
        for field, name in files.items()
    }
    return "".join(f"{field}: {text!r}\n" for field, text in texts.items())


@pytest.fixture(scope="module")
def serve(folder, built_models):
    def start(client_verify=True, **flags):
        config = folder / "ssl.config"
        config.write_text(f"{config_text(folder)} client_verify: {client_verify}")
        flags = {"model_name": "odd", "model_base_path": built_models / "odd"} | flags
        return api.serve(port=0, rest_api_port=-1, ssl_config_file=config, **flags)

    return start


@pytest.fixture(scope="module")
def server(serve):
    with serve() as server:
        yield server


def get(server, folder, path):
    with requests.Session() as session:
        session.trust_env = False  # no proxy
        return session.get(server.rest_url + path, verify=folder / "ca.pem", timeout=PATIENCE)


def connect(server, folder):
    context = ssl.create_default_context(cafile=folder / "ca.pem")
    context.load_cert_chain(folder / "client.pem", folder / "client.key")
    return context.wrap_socket(wire.connect(server.rest_url), server_hostname="127.0.0.1")


@pytest.mark.parametrize("port", ["target", "rest_url"])
def test_both_ends_are_checked(server, folder, port):
    def predict(name=None, ca="ca.pem"):
        files = {"cert_file": folder / f"{name}.pem", "key_file": folder / f"{name}.key"}
        options = {"ca_file": folder / ca, "retries": 0, **(files if name else {})}
        with Client(getattr(server, port), "odd", signature="labelled", **options) as client:
            return client.predict([example(0.25)])["scores"].tolist()

    assert predict("client") == [[0.75, 0.25]]
    with pytest.raises(ServingError, match="client certificate" if port == "rest_url" else "UNAV"):
        predict()
    for wrong in [("stranger",), ("client", "stranger.pem")]:
        with pytest.raises(ServingError, match="UNAVAILABLE"):
            predict(*wrong)


def test_without_a_certificate_only_the_probes_answer(server, folder):
    paths = ["/healthz", "/readyz", "/v1/models/odd", "/monitoring/prometheus/metrics", "/"]
    assert [get(server, folder, path).status_code for path in paths] == [200, 200, 401, 401, 401]


def test_plain_text_is_refused_and_logged(server, caplog):
    assert server.rest_url.startswith("https://")
    with wire.connect(server.rest_url, wire.post("total", [1])) as connection:
        assert wire.read_to_end(connection) == b""
    eventually(lambda: "the caller used http:// in place of https://" in caplog.text)


def test_a_long_request_and_reply(server, folder):
    request = wire.post("string", "x" * 2**22).replace(b"Host", b"Connection: close\r\nHost", 1)
    with connect(server, folder) as connection:
        connection.sendall(request)
        assert wire.read_to_end(connection).endswith(b'{"outputs":"' + b"x" * 2**22 + b'"}')


def test_a_request_that_arrives_with_the_end_of_the_handshake(server, folder):
    incoming, outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
    context = ssl.create_default_context(cafile=folder / "ca.pem")
    secure = context.wrap_bio(incoming, outgoing, server_hostname="127.0.0.1")
    with wire.connect(server.rest_url) as connection:

        def complete(step):
            while True:
                try:
                    return step()
                except ssl.SSLWantReadError:
                    connection.sendall(outgoing.read())
                    assert incoming.write(connection.recv(2**16))

        complete(secure.do_handshake)
        secure.write(b"GET /healthz HTTP/1.1\r\nHost: a\r\n\r\n")
        assert complete(secure.read).startswith(b"HTTP/1.1 200")


def test_stalled_handshakes_make_way(serve, folder, monkeypatch):
    limits_of = Limits.of
    monkeypatch.setattr(Limits, "of", lambda options: replace(limits_of(options), connections=8))
    with serve(client_verify=False) as server, ExitStack() as stack:
        stalled = [stack.enter_context(wire.connect(server.rest_url, b"\x16")) for _ in range(12)]
        assert get(server, folder, "/v1/models/odd").ok
        for connection in stalled[:5]:
            connection.settimeout(20)  # less than the time after which they count as stalled
            assert wire.read_to_end(connection) == b""
        with pytest.raises(BlockingIOError):
            stalled[-1].setblocking(False)
            stalled[-1].recv(1, socket.MSG_PEEK)


@pytest.mark.slow
def test_stalled_and_idle_connections_are_closed(serve, folder):
    with serve(idle_timeout_seconds=0.2) as server, ExitStack() as stack:
        addresses = (server.rest_url, server.target)
        stalled = [wire.connect(address, sent) for address in addresses for sent in (b"", b"\x16")]
        for connection in map(stack.enter_context, stalled):
            connection.settimeout(20)  # less than the libraries' own timeouts
            assert wire.read_to_end(connection) == b""


def cut(text):
    """Leaves out the second line of the first PEM text."""
    lines = text.split("\\n")
    return "\\n".join(lines[:2] + lines[3:])


@pytest.mark.parametrize(
    ("files", "change", "message"),
    [
        ({"server_key": "/etc/none/key"}, str, "server_key holds a path"),
        ({"server_cert": "absent.crt"}, str, "server_cert holds a path"),
        ({"custom_ca": "absent.pem"}, str, "custom_ca holds a path"),
        ({"server_key": "server.pem", "server_cert": "server.key"}, str, "swapped"),
        ({"server_key": "client.key"}, str, "not the key of the first certificate"),
        ({"server_key": "other.key"}, str, "not the key of the first certificate"),
        ({"server_key": "encrypted.key"}, str, "server_key is encrypted"),
        ({"server_key": "garbage"}, str, "server_key holds no private key"),
        ({"custom_ca": "server.key"}, str, "custom_ca holds no certificate"),
        ({"custom_ca": ""}, lambda text: f"{text} client_verify: true", "needs custom_ca"),
        ({}, cut, "or it is damaged"),
        (
            {},
            lambda text: text.replace("CERTIFICATE-----\\nM", "CERTIFICATE-----\\n"),
            "server_cert is dam",
        ),
        ({}, lambda text: text.replace("\\n", "\n"), "runs over several lines"),
        ({}, lambda text: text.replace("\\n", " "), "lost its line breaks"),
        ({}, lambda text: text.replace("\\n", "\\\\n"), "lost its line breaks"),
        ({}, lambda text: text.replace("server_key", "key"), "line 1 is not valid"),
        ({}, lambda text: text.replace("'", "", 1), "line 1 is not valid"),
        ({}, lambda text: text.split("'")[1].replace("\\n", "\n"), "it is a PEM file"),
    ],
)
def test_mistakes_are_named_and_the_key_is_not_shown(folder, tmp_path, files, change, message):
    (tmp_path / "config").write_text(change(config_text(folder, **files)))
    with pytest.raises(WideDeepError, match=message) as caught:
        config_files.read_tls(tmp_path / "config")
    shown = "".join(traceback.format_exception(caught.value))
    assert not any(line in shown for line in (folder / "server.key").read_text().split("\n")[1:-2])


def test_the_config_given_to_another_flag_is_not_shown(folder, tmp_path):
    (tmp_path / "config").write_text(config_text(folder))
    with pytest.raises(WideDeepError, match="line 1 is not valid") as caught:
        config_files.read_metrics_path(tmp_path / "config")
    assert "BEGIN" not in str(caught.value)
