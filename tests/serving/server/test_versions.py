"""Versions come and go, and configs change, while the server answers."""

import os
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import fsspec
import pytest
import tensorflow as tf
from tensorflow_serving.apis.model_management_pb2 import ReloadConfigRequest
from tensorflow_serving.apis.prediction_log_pb2 import PredictionLog

from widedeep import api
from widedeep.api import WideDeepError
from widedeep.export.versions import resolve_version
from widedeep.serving.runtime import SavedModel

from .caller import eventually, example_list, model_config, refused


@pytest.fixture
def base(tmp_path):
    (tmp_path / "base").mkdir()
    return tmp_path / "base"


@pytest.fixture
def publish(base, built_models):
    """Publishes `two` (x = 2 gives 3) or `three` (gives 4), after `damage` has had its way."""

    def publish_version(number, model="two", damage=lambda folder: None):
        shutil.copytree(built_models / model / "00000123", base / ".staging")
        damage(base / ".staging")
        (base / ".staging").rename(base / str(number))

    publish_version(1)
    return publish_version


@pytest.fixture
def server(start, base, publish):
    return start(model_name="m", model_base_path=base, max_num_load_retries=0)


def corrupt(folder):
    (folder / "saved_model.pb").write_bytes(b"corrupt")


def drop_variables(folder):
    shutil.rmtree(folder / "variables")


def truncate_variables(folder):
    (folder / "variables" / "variables.data-00000-of-00001").write_bytes(b"")


def drop_graph(folder):
    (folder / "saved_model.pb").unlink()


def garble_variables(folder):
    file = folder / "variables" / "variables.data-00000-of-00001"
    file.write_bytes(bytes(byte ^ 1 for byte in file.read_bytes()))


def truncate_warm_up(folder):
    warm_up_with(regress_log("regress_x_to_y"))(folder)
    os.truncate(folder / "assets.extra/tf_serving_warmup_requests", 20)


def warm_up_with(*records):
    def write(folder):
        (folder / "assets.extra").mkdir()
        with tf.io.TFRecordWriter(str(folder / "assets.extra/tf_serving_warmup_requests")) as file:
            for record in records:
                file.write(record)

    return write


def regress_log(signature):
    request = {"model_spec": {"signature_name": signature}, "input": example_list(1.0)}
    return PredictionLog(regress_log={"request": request}).SerializeToString()


@pytest.mark.slow
def test_no_request_fails_while_versions_good_and_bad_are_published(server, publish):
    stop = threading.Event()

    def load_grpc():
        seen = set()
        while not stop.wait(0.001):
            reply = server.predict("m", {"x": [2.0]})
            seen.add((reply.model_spec.version.value, reply.outputs["y"].float_val[0]))
        return seen

    def load_rest():
        while not stop.wait(0.001):
            assert server.post("m:predict", {"inputs": 2}).json().get("outputs") in (3.0, 4.0)

    broken = {5: corrupt, 10: drop_variables, 15: truncate_variables}
    with ThreadPoolExecutor(3) as pool:
        loads = [pool.submit(load) for load in (load_grpc, load_grpc, load_rest)]
        try:
            for number in range(2, 25):
                if number in broken:
                    publish(number, damage=broken[number])
                else:
                    publish(number, "two" if number % 2 else "three")
                goal = "END" if number in broken else "AVAILABLE"
                eventually(lambda n=number, goal=goal: server.states("m").get(n) == goal)
        finally:
            stop.set()
    loads[2].result()
    seen = loads[0].result() | loads[1].result()
    assert seen
    assert seen <= {(n, 3.0 if n % 2 else 4.0) for n in range(1, 25) if n not in broken}
    eventually(lambda: server.states("m") == dict.fromkeys(range(1, 24), "END") | {24: "AVAILABLE"})
    assert {v.version for v in server.status("m") if v.status.error_message} == set(broken)


def test_a_half_copied_version_loads_once_it_is_whole(start, base, publish, built_models):
    server = start(model_name="m", model_base_path=base)
    publish(2, "three", drop_variables)
    eventually(lambda: server.states("m").get(2) == "LOADING")
    assert (server.y("m"), server.y("m", version=2)) == (3.0, None)
    shutil.copytree(built_models / "three/00000123/variables", base / "2/variables")
    eventually(lambda: server.y("m") == 4.0)


def test_a_failed_load_is_retried_and_then_ends(start, base, publish, caplog):
    flags = {"max_num_load_retries": 2, "load_retry_interval_micros": 1}
    server = start(model_name="m", model_base_path=base, **flags)
    publish(2, damage=corrupt)
    eventually(lambda: server.states("m").get(2) == "END")
    assert caplog.text.count("Cannot load") == 3
    assert server.y("m") == 3.0


def test_deleting_versions(server, base, publish, caplog):
    publish(2, "three")
    eventually(lambda: server.y("m") == 4.0)
    (base / "2").rename(base / "2.old")
    eventually(lambda: server.y("m") == 3.0)
    moved = base.rename(base.with_name("moved"))
    eventually(lambda: "There is no folder" in caplog.text)
    assert server.y("m") == 3.0
    shutil.rmtree(moved / "1")
    moved.rename(base)
    eventually(lambda: server.y("m") is None)


def test_a_version_stays_loaded_for_a_request_under_way(start, base, built_models, held_request):
    (base / "1").symlink_to(built_models / "odd" / "1")
    server = start(model_name="odd", model_base_path=base)
    with held_request(server) as held:
        (base / "2").symlink_to(built_models / "odd" / "1")
        eventually(lambda: server.states("odd") == {2: "AVAILABLE", 1: "UNLOADING"})
    assert held.result().model_spec.version.value == 1
    eventually(lambda: server.states("odd")[1] == "END")


def test_start_waits_for_a_version_and_fails_on_a_bad_one(start, base, publish, caplog):
    (base / "1").rename(base / "later")
    with ThreadPoolExecutor(1) as pool:
        starting = pool.submit(start, model_name="m", model_base_path=base)
        eventually(lambda: "Waiting for a numbered version" in caplog.text)
        assert not starting.done()
        (base / "later").rename(base / "1")
    assert starting.result().y("m") == 3.0
    publish(2, damage=corrupt)
    corrupt(base / "1")
    with pytest.raises(WideDeepError, match=r"Cannot load .*/2"):
        start(model_base_path=base, max_num_load_retries=0)


@pytest.mark.parametrize(
    "damage",
    [drop_graph, drop_variables, truncate_variables, corrupt, garble_variables, truncate_warm_up],
)
@pytest.mark.slow
def test_server_and_commands_agree_on_the_newest_version_that_loads(
    start, base, publish, built_models, caplog, damage
):
    publish(2)
    publish(3, "three", damage)
    server = start(model_name="m", model_base_path=base, load_retry_interval_micros=10**12)
    assert (server.y("m"), server.states("m")) == (3.0, {3: "LOADING", 2: "AVAILABLE"})
    assert f"{base}/3" in server.status("m")[0].status.error_message
    eventually(lambda: "Serving version 2, as 3 does not load" in caplog.text)

    described = api.inspect(base)
    assert resolve_version(base) == described.path == f"{base}/2"
    assert described.versions == (1, 2)
    assert caplog.text.count("Skipping version 3") == 2

    shutil.rmtree(base / "3/assets.extra", ignore_errors=True)
    shutil.copytree(built_models / "three/00000123", base / "3", dirs_exist_ok=True)
    eventually(lambda: server.states("m") == {3: "AVAILABLE", 2: "END"})
    assert (server.y("m"), resolve_version(base)) == (4.0, f"{base}/3")
    assert not server.status("m")[0].status.error_message


@pytest.mark.parametrize(
    ("policy", "expected"),
    [
        ({"latest": {"num_versions": 2}}, {5: "END", 4: "AVAILABLE", 3: "END", 2: "AVAILABLE"}),
        ({"all": {}}, {5: "END", 4: "AVAILABLE", 3: "END", 2: "AVAILABLE", 1: "AVAILABLE"}),
        ({"specific": {"versions": [2, 5]}}, {5: "END", 2: "AVAILABLE"}),
    ],
)
def test_policies_pass_over_versions_that_do_not_load(server, base, publish, policy, expected):
    for number in (2, 4):
        publish(number)
        publish(number + 1, damage=corrupt)
    server.reload(model_config("p", base, model_version_policy=policy))
    assert server.states("p") == expected


def test_a_failed_version_is_given_up_once_a_newer_one_loads(start, base, publish):
    publish(2, damage=corrupt)
    server = start(model_name="m", model_base_path=base)
    publish(3)
    eventually(lambda: server.states("m") == {3: "AVAILABLE", 2: "END", 1: "END"})
    assert "Cannot load" in server.status("m", version=2)[0].status.error_message


def test_a_new_base_path_whose_newest_version_fails_is_served_from_an_older_one(
    start, base, publish, built_models
):
    publish(123, damage=corrupt)
    server = start(model_name="m", model_base_path=built_models / "three")
    server.reload(model_config("m", base))
    eventually(lambda: server.states("m") == {123: "LOADING", 1: "AVAILABLE"})
    assert server.y("m") == 3.0


@pytest.mark.parametrize(
    ("policy", "expected"),
    [
        ({"latest": {"num_versions": 2}}, {2, 10}),
        ({"all": {}}, {1, 2, 10}),
        ({"specific": {"versions": [1, 7]}}, {1}),
    ],
)
def test_policies(server, base, publish, policy, expected):
    publish(2)
    publish(10)
    server.reload(model_config("p", base, model_version_policy=policy))
    assert server.states("p") == dict.fromkeys(expected, "AVAILABLE")
    eventually(lambda: server.y("m") is None)


def test_labels(start, base, publish):
    server = start(
        model_name="m", model_base_path=base, allow_version_labels_for_unavailable_models=True
    )

    def label(**labels):
        every = {"all": {}}
        server.reload(model_config("m", base, model_version_policy=every, version_labels=labels))

    label(stable=1, canary=2)
    assert (server.y("m", version_label="stable"), server.y("m", version_label="canary")) == (
        3,
        None,
    )
    with refused("FAILED_PRECONDITION", "'stable'"):
        label(stable=2)
    publish(2, "three")
    eventually(lambda: server.y("m", version_label="canary") == 4.0)
    label(stable=2)
    assert server.predict("m", {"x": [2.0]}, version_label="stable").model_spec.version.value == 2


def test_a_refused_reload_changes_nothing(server, base):
    for configs, code in [
        ([model_config("a", base)] * 2, "INVALID_ARGUMENT"),
        ([model_config("a", "relative")], "INVALID_ARGUMENT"),
        ([model_config("a", "nope://bucket")], "INVALID_ARGUMENT"),
        ([model_config("a", base, model_platform="")], "INVALID_ARGUMENT"),
        ([model_config("m", base, version_labels={"next": 2})], "FAILED_PRECONDITION"),
    ]:
        with refused(code):
            server.reload(*configs)
    with refused("INVALID_ARGUMENT"):
        server.models.HandleReloadConfigRequest(ReloadConfigRequest())
    assert server.y("m") == 3.0


def test_reload_reports_a_new_model_that_fails_or_never_comes(server, base, publish):
    publish(2, damage=corrupt)
    with refused("UNKNOWN", "Cannot load"):
        server.reload(
            model_config("bad", base, model_version_policy={"specific": {"versions": [2]}})
        )
    with refused("DEADLINE_EXCEEDED"):
        server.reload(model_config("absent", base / "absent"), timeout=0.1)


def test_a_new_base_path_replaces_a_version_of_the_same_number(start, built_models):
    server = start(model_name="m", model_base_path=built_models / "two")
    server.reload(model_config("m", built_models / "three"))
    eventually(lambda: {3.0: False, 4.0: True}[server.y("m")])


def test_a_bad_config_file_is_only_logged_once_running(start, base, publish, tmp_path, caplog):
    config = tmp_path / "models.config"
    config.write_text(
        f'model_config_list {{ config {{ name: "m" base_path: "{base}" '
        'model_platform: "tensorflow" } }'
    )
    server = start(model_config_file=config, model_config_file_poll_wait_seconds=0.02)
    config.write_text("model_config_list { confg {} }")
    eventually(lambda: "confg" in caplog.text)
    publish(2, "three")
    eventually(lambda: server.y("m") == 4.0)


def test_warm_up_runs_before_a_version_answers(server, publish, monkeypatch):
    states, run = [], SavedModel.run_tensors

    def spy(*arguments):
        states.append(server.states("m")[2])
        return run(*arguments)

    monkeypatch.setattr(SavedModel, "run_tensors", spy)
    publish(2, damage=warm_up_with(regress_log("regress_x_to_y"), regress_log("regress_x_to_y2")))
    eventually(lambda: server.states("m").get(2) == "AVAILABLE")
    assert states == ["LOADING", "LOADING"]


@pytest.mark.parametrize(
    "records",
    [
        [regress_log("nope")],
        [b"\xff"],
        [PredictionLog(session_run_log={}).SerializeToString()],
        [regress_log("regress_x_to_y")] * 1001,
    ],
    ids=["failing", "corrupt", "session-run", "too-many"],
)
def test_a_bad_warm_up_fails_the_load_unless_it_is_off(start, base, publish, records):
    publish(2, "three", warm_up_with(*records))
    server = start(model_base_path=base)
    assert server.y("default") == 3.0
    assert "warm-up" in server.status("default")[0].status.error_message
    assert start(model_base_path=base, enable_model_warmup=False).y("default") == 4.0


def test_a_base_path_may_be_a_uri(start, built_models):
    store = fsspec.filesystem("memory")
    store.put(str(built_models / "two" / "00000123"), "/served/1", recursive=True)
    server = start(model_name="m", model_base_path="memory://served")
    assert server.y("m") == 3.0
    store.put(str(built_models / "three" / "00000123"), "/served/2", recursive=True)
    eventually(lambda: server.y("m") == 4.0)
