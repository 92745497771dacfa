"""All that can be checked of the Docker path without an engine."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from google.protobuf import text_format
from tensorflow_serving.config.model_server_config_pb2 import ModelServerConfig

from widedeep.cli.main import main
from widedeep.serving.server import config_files

from .caller import PATIENCE, eventually
from .servers import ROOT, tool

DOCKERFILE = ROOT / "docker/serving.Dockerfile"
GRPC_THREADS = "--grpc_max_threads=256"
RECORDER = f"""#!{sys.executable}
import json, os, sys
if sys.argv[1:3] == ["compose", "version"]:
    sys.exit(int(os.environ.get("NO_COMPOSE", 0)))
if sys.argv[1] == "version":
    print(os.environ["ENGINE"])
    sys.exit(not os.environ["ENGINE"])
with open(os.environ["CALLS"], "a") as calls:
    print(json.dumps([os.path.basename(sys.argv[0]), sys.argv[1:], dict(os.environ)]), file=calls)
"""


def write_program(path, text):
    path.write_text(text)
    path.chmod(0o755)


@pytest.fixture
def export(tmp_path):
    for name in ("9", "10", ".staging", ".widedeep", "11.bak"):
        (tmp_path / "my export" / name).mkdir(parents=True)
        (tmp_path / "my export" / name / "saved_model.pb").touch()
    return tmp_path / "my export"


@pytest.fixture
def make(tmp_path, export):
    """Runs a target with recorders in place of programs. Returns its stderr and their calls."""
    for name in ("docker", "widedeep", "python", "pytest"):
        write_program(tmp_path / name, RECORDER)
    calls = tmp_path / "calls"
    calls.touch()

    def run(*arguments, status=0, **environment):
        variables = [f"DOCKER={tmp_path}/docker", f"BIN={tmp_path}", "INSTALLED=", "DEV_INSTALLED="]
        variables += [f"EXPORT_DIR={os.path.relpath(export, ROOT)}", f"conformance={tmp_path}/c"]
        environment = {"PATH": os.environ["PATH"], "CALLS": str(calls)} | environment
        done = subprocess.run(
            ["make", *variables, *arguments],
            cwd=ROOT,
            env=environment,
            capture_output=True,
            text=True,
        )
        assert done.returncode == status, done.stderr
        return done.stderr, [json.loads(line) for line in calls.read_text().splitlines()]

    return run


def resolve_project(environment, tmp_path):
    """The project as Compose itself reads it. `config` needs no engine, and is given none."""
    command = [tool("docker-compose"), "--file", "serving/compose.yaml", "config", "--format=json"]
    environment = environment | {"DOCKER_HOST": f"unix://{tmp_path}/absent"}
    output = subprocess.check_output(command, cwd=ROOT, env=environment)
    return json.loads(output)


def resolve_compose(environment, tmp_path):
    return resolve_project(environment, tmp_path)["services"]["serving"]


def test_the_container_is_confined_by_default(tmp_path):
    service = resolve_compose({}, tmp_path)
    assert re.fullmatch(r"tensorflow/serving:\d+\.\d+\.\d+", service["image"])
    assert f"\nFROM {service['image']}\n" in DOCKERFILE.read_text()
    assert [port["host_ip"] for port in service["ports"]] == ["127.0.0.1"] * 2
    assert [volume["read_only"] for volume in service["volumes"]] == [True] * 3
    assert (service["user"], service["init"], service["read_only"]) == ("65534:65534", True, True)
    sources = {volume["target"]: Path(volume["source"]) for volume in service["volumes"]}
    assert sources[service["healthcheck"]["test"][-1]].is_file()
    assert (sources["/config"] / "monitoring.config").is_file()


def test_make_serve_starts_the_container_on_an_amd64_engine(make, export, tmp_path):
    settings = ["MODEL_NAME=ranker", "HOST=127.0.0.9", "PORT=9000", "BATCHING=1"]
    stderr, [(program, arguments, environment)] = make("serve", *settings, ENGINE="amd64")
    assert (stderr, program) == ("", "docker")
    assert arguments[:4] == ["compose", "--file", "serving/compose.yaml", "up"]
    service = resolve_compose(environment, tmp_path)
    assert {
        "--model_name=ranker",
        "--model_base_path=/models/ranker",
        "--enable_batching",
        "--batching_parameters_file=/config/batching.config",
    } <= set(service["command"])
    model = service["volumes"][0]
    assert (model["source"], model["target"]) == (str(export), "/models/ranker")
    ports = [(port["host_ip"], port["published"], port["target"]) for port in service["ports"]]
    assert ports == [("127.0.0.9", "9000", 8500), ("127.0.0.9", "8501", 8501)]
    assert not service["user"].startswith("0:")
    assert service["environment"]["TF_ENABLE_ONEDNN_OPTS"] == "0"
    turned_on = resolve_compose(environment | {"TF_ENABLE_ONEDNN_OPTS": "1"}, tmp_path)
    assert turned_on["environment"]["TF_ENABLE_ONEDNN_OPTS"] == "1"


@pytest.mark.parametrize(
    ("arguments", "environment", "reason"),
    [
        (["DOCKER=/absent/docker"], {}, "Docker is not installed"),
        ([], {"NO_COMPOSE": "1"}, "no Compose plugin"),
        ([], {"ENGINE": ""}, "No Docker engine answers"),
        ([], {"ENGINE": "arm64"}, "Docker runs on arm64"),
    ],
)
def test_make_serve_says_why_it_falls_back(make, export, arguments, environment, reason):
    stderr, [(program, flags, _)] = make("serve", *arguments, **environment)
    assert reason in stderr
    assert stderr.count("\n") == 1
    assert (program, flags[0]) == ("widedeep", "serve")
    values = dict(flag.split("=") for flag in flags[1:])
    assert (ROOT / values["--model_base_path"]).resolve() == export
    assert (values["--port"], values["--rest_api_port"]) == ("8500", "8501")


def test_each_server_is_a_compose_project_of_its_own(make, tmp_path):
    for settings in (["MODEL_NAME=a"], ["MODEL_NAME=Click.Model"], ["MODEL_NAME=a", "PORT=9000"]):
        _, calls = make("serve-docker", *settings)
    names = {resolve_project(environment, tmp_path)["name"] for _, _, environment in calls}
    assert len(names) == 3
    assert all(re.fullmatch(r"[a-z0-9_-]+", name) for name in names)


def test_the_container_listens_on_localhost(make, tmp_path):
    _, [(_, _, environment)] = make("serve-docker", "HOST=localhost")
    ports = resolve_compose(environment, tmp_path)["ports"]
    assert [port["host_ip"] for port in ports] == ["127.0.0.1"] * 2


def test_config_dir_is_taken_from_the_command_line_only(make, tmp_path):
    make("serve-docker", CONFIG_DIR="/etc")
    _, calls = make("serve-docker", f"CONFIG_DIR={tmp_path}")
    environments = [{"CONFIG_DIR": "/etc"}, *(environment for _, _, environment in calls)]
    sources = [resolve_compose(given, tmp_path)["volumes"][1]["source"] for given in environments]
    assert sources == [str(ROOT / "serving/config")] * 2 + [str(tmp_path)]


def test_both_servers_get_their_flags_with_equals_signs(make, tmp_path):
    flags = "SERVE_FLAGS=--enable_model_warmup --grpc_max_threads 3 --saved_model_tags 'a b'"
    make("serve-docker", flags, "BATCHING=1")
    _, [(_, _, environment), (_, local, _)] = make("serve-local", flags, "BATCHING=1")
    for given in (resolve_compose(environment, tmp_path)["command"], local[1:]):
        assert given[-3:] == [
            "--enable_model_warmup",
            "--grpc_max_threads=3",
            "--saved_model_tags=a b",
        ]
        assert all(flag.startswith("--") for flag in given)


def test_make_serve_needs_an_export(make):
    stderr, calls = make("serve-local", "EXPORT_DIR=absent", status=2)
    assert "absent holds no export" in stderr
    assert not calls


def test_make_test_docker_points_the_suite_at_the_container(make, tmp_path):
    _, calls = make("test-docker")
    assert [program for program, _, _ in calls] == ["python", "docker", "pytest", "docker"]
    assert calls[1][1][3:] == ["up", "--detach", "--wait"]
    assert calls[2][2]["WIDEDEEP_TEST_TARGET"] == "127.0.0.1:8500"
    assert calls[3][1][3:] == ["down"]
    service = resolve_compose(calls[1][2], tmp_path)
    assert service["volumes"][1]["source"] == calls[2][2]["WIDEDEEP_TEST_FOLDER"]
    assert "--model_config_file=/config/models.config" in service["command"]


def test_make_test_docker_can_batch(make, tmp_path):
    _, calls = make("test-docker", "BATCHING=1")
    assert "--enable_batching" in resolve_compose(calls[1][2], tmp_path)["command"]
    assert calls[2][2]["WIDEDEEP_TEST_BATCHING"] == "1"


def test_make_test_server_points_the_suite_at_the_program(make, tmp_path):
    stderr, _ = make("test-server", "SERVER=absent", status=2)
    assert "Set SERVER" in stderr
    _, [(program, arguments, environment)] = make("test-server", f"SERVER={tmp_path}/docker")
    assert (program, environment["WIDEDEEP_TEST_SERVER"]) == ("pytest", f"{tmp_path}/docker")
    assert "tests/serving/server/test_conformance_exports.py" in arguments


def test_make_gives_the_container_enough_grpc_threads(make, tmp_path):
    make("serve-docker")
    _, calls = make("test-docker")
    environments = [{}, *(environment for name, _, environment in calls if name == "docker")]
    for environment in environments:
        assert GRPC_THREADS in resolve_compose(environment, tmp_path)["command"]


def test_every_file_that_starts_tensorflow_serving_gives_it_enough_grpc_threads():
    """The workflow and the docs start it only through these."""
    patterns = ["*.md", "docs/*.md", ".github/workflows/*", "docker/*", "serving/*.yaml"]
    texts = {path.name: path.read_text() for each in patterns for path in ROOT.glob(each)}
    starts = r"tensorflow_model_server(\]| --)|(image:|docker run)[^`]*?tensorflow/serving"
    found = {name for name, text in texts.items() if re.search(starts, text)}
    assert found >= {"compose.yaml", "entrypoint.sh"}
    for name in {*found, "kubernetes.yaml"}:
        assert GRPC_THREADS in texts[name], name


def test_the_serving_image_takes_only_the_latest_version(make):
    _, [(_, arguments, _)] = make("image-serving")
    assert len([argument for argument in arguments if "my export" in argument]) == 1
    assert arguments[arguments.index("--build-context") + 1].endswith("my export/10")
    assert {"VERSION=10", "widedeep-census:10"} <= set(arguments)


def test_the_serving_image_under_podmans_builder(make, tmp_path):
    """Builds it on a stand-in for the base image, which sets MODEL_NAME as the real one does."""
    if not shutil.which("buildah") or os.geteuid():
        pytest.skip("needs buildah, and root")
    storage = [f"--root={tmp_path}/root", f"--runroot={tmp_path}/run", "--storage-driver=vfs"]

    def buildah(*arguments):
        command = ["buildah", *storage, *arguments]
        return subprocess.check_output(command, cwd=ROOT, text=True).strip()

    base = buildah("from", "scratch")
    buildah("config", "--env=MODEL_NAME=model", base)
    buildah("commit", base, re.search(r"FROM (\S+:\S+)", DOCKERFILE.read_text())[1])
    _, [(_, arguments, _)] = make("image-serving", "MODEL_NAME=clicks")
    buildah("build", "--pull-never", *arguments[1:])
    container = buildah("from", "--pull-never", "widedeep-clicks:10")
    assert (
        "MODEL_NAME=clicks" in json.loads(buildah("inspect", container))["OCIv1"]["config"]["Env"]
    )
    root = Path(buildah("mount", container))
    assert {str(path.relative_to(root)) for path in root.rglob("*") if path.is_file()} == {
        "models/clicks/10/saved_model.pb",
        "config/batching.config",
        "config/monitoring.config",
        "entrypoint.sh",
        "healthcheck.sh",
    }


def test_no_build_argument_is_named_as_a_variable_of_the_base_image():
    stage = DOCKERFILE.read_text().partition("\nFROM ")[2]
    arguments = set(re.findall(r"^ARG (\w+)", stage, re.MULTILINE))
    assert arguments
    assert not arguments & {"MODEL_NAME", "MODEL_BASE_PATH"}


def test_the_embedded_server_knows_every_flag_of_the_container(tmp_path, capsys):
    flags = resolve_compose({}, tmp_path)["command"]
    assert main(["serve", *flags, "--model_base_path="]) == 2
    assert "Give --model_base_path" in capsys.readouterr().err


def test_the_shipped_configs():
    folder = ROOT / "serving" / "config"
    models = text_format.Parse((folder / "models.config").read_text(), ModelServerConfig())
    assert config_files.check_models(models)["census"].base_path == "/models/census"
    assert config_files.read_batching(folder / "batching.config").request_rows == 4096
    assert config_files.read_metrics_path(folder / "monitoring.config")


def test_the_health_check(start, built_models):
    server = start(model_name="m", model_base_path=built_models / "two")

    def is_healthy(name):
        command = [ROOT / "docker/healthcheck.sh", server.rest_url.rpartition(":")[2]]
        environment = os.environ | {"MODEL_NAME": name}
        return subprocess.run(command, env=environment, timeout=PATIENCE).returncode == 0

    assert is_healthy("m")
    assert not is_healthy("other")
    server.reload()
    eventually(lambda: server.states("m") == {123: "END"})
    assert server.get("m").ok
    assert not is_healthy("m")


def test_the_entrypoint_passes_on_flags_and_sigterm(tmp_path):
    write_program(tmp_path / "tensorflow_model_server", '#!/bin/sh\necho "$@"\nexec sleep 1000\n')
    environment = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "MODEL_NAME": "m"}
    command = [ROOT / "docker/entrypoint.sh", "--enable_batching"]
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as entry:
        flags = entry.stdout.readline().split()
        entry.terminate()
        entry.communicate(timeout=PATIENCE)  # the pipe closes only if the server has ended too
    assert {"--model_base_path=/models/m", "--enable_batching", GRPC_THREADS} <= set(flags)
    assert entry.returncode == 0


def test_the_workflows():
    workflows = sorted((ROOT / ".github" / "workflows").glob("*.yml"))
    assert len(workflows) >= 2
    subprocess.run([tool("actionlint"), *workflows], cwd=ROOT, check=True)
