"""All that can be checked of the manifest without a cluster."""

import re
import tempfile
from concurrent.futures import ThreadPoolExecutor

import kubernetes_validate
import numpy as np
import pytest
import yaml

from widedeep.cli.commands import serve
from widedeep.cli.flags import define
from widedeep.serving.server.options import DRAIN_SECONDS

from .caller import PATIENCE, Caller, assert_grpc_healthy, refused
from .servers import PROGRAM, ROOT, free_ports, listening, real_server, tool

RESOURCES = list(yaml.safe_load_all((ROOT / "serving/kubernetes.yaml").read_text()))
SERVICE, PROXY_CONFIG, POLICY, UPSTREAM, EMBEDDED = RESOURCES
PROBES = ("startupProbe", "readinessProbe", "livenessProbe")


def pod(deployment):
    return deployment["spec"]["template"]["spec"]


def ports(container):
    return {port["name"]: port["containerPort"] for port in container["ports"]}


@pytest.mark.parametrize("resource", RESOURCES, ids=lambda each: each["kind"])
def test_the_published_schema(resource):
    assert kubernetes_validate.validate(resource, "1.34", strict=True) == "1.34"
    misspelt = resource | {"spec": resource.get("spec", {}) | {"replica": 1}}
    with pytest.raises(kubernetes_validate.ValidationError):
        kubernetes_validate.validate(misspelt, "1.34", strict=True)


@pytest.mark.parametrize("deployment", [UPSTREAM, EMBEDDED], ids=["tfs", "ours"])
def test_the_service_reaches_the_pods(deployment, caplog):
    labels = deployment["spec"]["template"]["metadata"]["labels"]
    [container] = pod(deployment)["containers"]
    assert SERVICE["spec"]["selector"].items() <= labels.items()
    [first, *_] = *pod(deployment).get("initContainers", ()), container
    assert [port["targetPort"] for port in SERVICE["spec"]["ports"]] == [
        ports(first)["grpc"],
        "http",
    ]
    assert "http" in ports(container)
    serve.check_spelling(container["args"])
    assert not caplog.text


def test_the_embedded_server_takes_its_flags_and_answers_its_probes(start, built_models):
    [container] = pod(EMBEDDED)["containers"]
    values = define(serve.FLAGS)
    assert values(container["args"]) == ["serve"]
    flags = values.flag_values_dict()
    assert ports(container) == {"grpc": flags["port"], "http": flags["rest_api_port"]}
    assert flags["host"] == "0.0.0.0"  # probes come to the pod's address
    assert flags["model_base_path"].startswith(container["volumeMounts"][0]["mountPath"])
    local = {"host": "127.0.0.1", "port": 0, "rest_api_port": -1}
    server = start(**flags | local | {"model_base_path": built_models / "two"})
    for probe in PROBES:
        assert container[probe]["httpGet"]["port"] == "http"
        assert server.http("GET", container[probe]["httpGet"]["path"]).status_code == 200
    assert server.y("census") == 3.0
    pause = container["lifecycle"]["preStop"]["sleep"]["seconds"]
    assert pod(EMBEDDED)["terminationGracePeriodSeconds"] > pause + DRAIN_SECONDS + 2


def test_the_serving_image_has_the_ports_and_the_script_that_are_probed():
    [container] = pod(UPSTREAM)["containers"]
    entrypoint = (ROOT / "docker/entrypoint.sh").read_text()
    assert ports(container) == {"http": int(re.search(r"--rest_api_port=(\d+)", entrypoint)[1])}
    [script] = container["readinessProbe"]["exec"]["command"]
    assert f'CMD ["{script}"]' in (ROOT / "docker/serving.Dockerfile").read_text()
    assert define(serve.FLAGS)(["server", *container["args"]]) == ["server"]


def test_tensorflow_servings_grpc_is_reached_only_through_the_proxy():
    [server], [proxy] = pod(UPSTREAM)["containers"], pod(UPSTREAM)["initContainers"]
    assert {"--port=0", "--grpc_socket_path=/tmp/grpc.sock"} <= set(server["args"])
    for container in (server, proxy):
        assert {"name": "tmp", "mountPath": "/tmp"} in container["volumeMounts"]
    config = pod(UPSTREAM)["volumes"][0]
    assert config["configMap"]["name"] == PROXY_CONFIG["metadata"]["name"]
    mounts = {mount["name"]: mount["mountPath"] for mount in proxy["volumeMounts"]}
    assert proxy["command"][-1] == f"{mounts[config['name']]}/nginx.conf"
    assert f"listen {ports(proxy)['grpc']};" in PROXY_CONFIG["data"]["nginx.conf"]


def test_the_policy_keeps_other_namespaces_from_the_grpc_port():
    labels = UPSTREAM["spec"]["template"]["metadata"]["labels"]
    assert POLICY["spec"]["podSelector"] == {"matchLabels": labels}
    admitted = {
        port["port"]: rule.get("from")
        for rule in POLICY["spec"]["ingress"]
        for port in rule["ports"]
    }
    assert admitted == {8500: [{"podSelector": {}}], 8501: None}
    for resource in (POLICY, PROXY_CONFIG):  # so that one `kubectl apply` takes them all
        assert resource["metadata"]["labels"] == UPSTREAM["metadata"]["labels"]


@pytest.fixture
def proxied(serving, built_models, tmp_path):
    """A caller through the manifest's nginx. The server behind it would accept a reload."""
    nginx, [port], [container] = tool("nginx"), free_ports(1), pod(UPSTREAM)["containers"]
    with tempfile.TemporaryDirectory(dir="/tmp") as shared:  # a socket's path must be short
        config = PROXY_CONFIG["data"]["nginx.conf"].replace("/tmp/", f"{shared}/")
        config = config.replace("listen 8500", f"listen 127.0.0.1:{port}")
        # Started by root, nginx would change to a user who cannot reach the socket.
        (tmp_path / "nginx.conf").write_text(f"user root;\n{config}")
        model = {"model_name": "m", "model_base_path": built_models / "two"}
        if PROGRAM:
            arguments = [each.replace("/tmp/", f"{shared}/") for each in container["args"]]
            server = real_server(tmp_path, *arguments, **model)
        else:
            server = serving(**model, grpc_socket_path=f"{shared}/grpc.sock")
        command = [nginx, *pod(UPSTREAM)["initContainers"][0]["command"][1:-1]]
        with server as direct, listening([*command, tmp_path / "nginx.conf"], port):
            if PROGRAM:
                with refused("UNAVAILABLE"):
                    direct.y("m")
            caller = Caller(f"127.0.0.1:{port}")
            with caller.channel:
                yield caller


@pytest.mark.slow
def test_the_proxy_passes_on_every_call_but_a_reload(proxied):
    with refused("PERMISSION_DENIED"):
        proxied.reload()
    with refused("PERMISSION_DENIED"):
        proxied.channel.unary_unary("/tensorflow.ProfilerService/Monitor")(b"", PATIENCE)
    assert_grpc_healthy(proxied, "m")
    assert proxied.y("absent") is None
    with ThreadPoolExecutor(32) as pool:
        assert set(pool.map(proxied.y, ["m"] * 200)) == {3.0}
    large = proxied.predict("m", {"x": np.full(2**21, 2, np.float32)}).outputs["y"].float_val
    assert (len(large), large[-1]) == (2**21, 3.0)
