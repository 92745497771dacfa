"""What any TensorFlow Serving must answer, asked with the official stubs.

It is asked once with models built here, and once with TensorFlow Serving's own. See servers.py for
which server that is.
"""

from collections import Counter

import pytest
import tensorflow as tf
from prometheus_client.parser import text_string_to_metric_families
from tensorflow_serving.apis.classification_pb2 import ClassificationRequest
from tensorflow_serving.apis.get_model_metadata_pb2 import GetModelMetadataRequest, SignatureDefMap
from tensorflow_serving.apis.inference_pb2 import MultiInferenceRequest
from tensorflow_serving.apis.regression_pb2 import RegressionRequest

from . import half_plus
from .caller import eventually, example_list, model_spec, refused
from .servers import TARGET, conformance_server, edited_config, modes

UPSTREAM = {
    "two": "half_plus_two_cpu",
    "tf2": "half_plus_two_tf2_cpu",
    "multi": "half_plus_two_2_versions",
    "three": "half_plus_three",
}
IA = "INVALID_ARGUMENT"
both = pytest.mark.parametrize("name", ["two", "tf2"])


@pytest.fixture(scope="module", params=["built"] if TARGET else ["built", "upstream"])
def models(request):
    if request.param == "built":
        return {name: request.getfixturevalue("built_models") / name for name in half_plus.NAMES}
    folder = request.getfixturevalue("external_data") / "models"
    return {name: folder / source for name, source in UPSTREAM.items()}


@pytest.fixture(scope="module", params=modes(embedded=["plain"]))
def server(request, tmp_path_factory, serving, models):
    folder = tmp_path_factory.mktemp("conformance")
    with conformance_server(serving, folder, models, request.param) as caller:
        yield caller


@pytest.fixture
def config_file(server):
    with edited_config(server) as edited:
        yield edited


def described(spec):
    return spec.name, spec.version.value, spec.signature_name


def assert_error(reply, status):
    assert reply.status_code == status
    assert isinstance(reply.json()["error"], str)


def test_01_predict_with_a_filter(server):
    reply = server.predict("two", {"x": [2.0]}, ["y"], signature_name="serving_default")
    assert list(reply.outputs) == ["y"]
    assert reply.outputs["y"].dtype == tf.float32.as_datatype_enum
    assert reply.outputs["y"].float_val == [3.0]
    assert described(reply.model_spec) == ("two", 123, "serving_default")


@both
def test_02_predict_fills_in_the_signature(server, name):
    reply = server.predict(name, {"x": [2.0]})
    assert reply.outputs["y"].float_val == [3.0]
    assert described(reply.model_spec) == (name, 123, "serving_default")


def test_03_config_file_with_two_models(server):
    assert (server.y("two"), server.y("three")) == (3.0, 4.0)


@both
def test_04_classify(server, name):
    spec = model_spec(name, signature_name="classify_x_to_y")
    reply = server.prediction.Classify(
        ClassificationRequest(model_spec=spec, input=example_list(2.0))
    )
    (row,) = reply.result.classifications
    assert [(item.label, item.score) for item in row.classes] == [("", 3.0)]
    assert described(reply.model_spec) == (name, 123, "classify_x_to_y")


@both
def test_05_regress(server, name):
    spec = model_spec(name, signature_name="regress_x_to_y")
    reply = server.prediction.Regress(RegressionRequest(model_spec=spec, input=example_list(2.0)))
    assert [row.value for row in reply.result.regressions] == [3.0]
    assert described(reply.model_spec) == (name, 123, "regress_x_to_y")


@both
def test_06_multi_inference(server, name):
    tasks = [
        {
            "model_spec": model_spec(name, signature_name=f"{method}_x_to_y"),
            "method_name": f"tensorflow/serving/{method}",
        }
        for method in ("regress", "classify")
    ]
    request = MultiInferenceRequest(tasks=tasks, input=example_list(2.0))
    first, second = server.prediction.MultiInference(request).results
    assert first.regression_result.regressions[0].value == 3.0
    assert second.classification_result.classifications[0].classes[0].score == 3.0
    assert described(first.model_spec) == (name, 123, "regress_x_to_y")
    assert described(second.model_spec) == (name, 123, "classify_x_to_y")


def test_07_status(server):
    (entry,) = server.status("two")
    assert (entry.version, entry.state, entry.status.error_code) == (123, entry.AVAILABLE, 0)
    assert entry.HasField("status")


def test_08_metadata(server):
    request = GetModelMetadataRequest(model_spec={"name": "two"}, metadata_field=["signature_def"])
    reply = server.prediction.GetModelMetadata(request)
    assert described(reply.model_spec) == ("two", 123, "")
    assert list(reply.metadata) == ["signature_def"]
    signatures = SignatureDefMap()
    assert reply.metadata["signature_def"].Unpack(signatures)
    assert len(signatures.signature_def) == 5


def test_09_unknown_model_version_and_label(server):
    with refused("NOT_FOUND"):
        server.predict("nope", {"x": [2.0]})
    with refused("NOT_FOUND"):
        server.predict("two", {"x": [2.0]}, version=50)
    with refused(IA):
        server.predict("two", {"x": [2.0]}, version_label="nope")


def test_10_unknown_signature(server):
    with refused("FAILED_PRECONDITION"):
        server.predict("two", {"x": [2.0]}, signature_name="nope")


@pytest.mark.parametrize("inputs", [{}, {"x": [2.0], "z": [2.0]}, {"z": [2.0]}, {"x": [2]}])
def test_11_wrong_inputs(server, inputs):
    with refused(IA):
        server.predict("two", inputs)


def test_12_no_examples(server):
    spec = model_spec("two", signature_name="regress_x_to_y")
    with refused(IA):
        server.prediction.Regress(RegressionRequest(model_spec=spec, input=example_list()))


@pytest.mark.parametrize("junk", [b"not an example", b"\xff\xfe" * 5000], ids=["text", "binary"])
def test_13_bytes_that_are_no_example(server, junk):
    with refused(IA):
        server.predict("two", {"inputs": [junk]}, signature_name="regress_x_to_y")


def test_14_rest_rows(server):
    reply = server.post("two:predict", {"instances": [2.0, 3.0, 4.0]})
    assert reply.json() == {"predictions": [3.0, 3.5, 4.0]}
    assert reply.headers["Content-Type"] == "application/json"


def test_15_rest_columns(server):
    reply = server.post("two:predict", {"inputs": [2.0, 3.0, 4.0]})
    assert reply.json() == {"outputs": [3.0, 3.5, 4.0]}


def test_16_rest_matrix(server):
    reply = server.post("two:predict", {"instances": [[1.0, 2.0], [3.0, 4.0]]})
    assert reply.json() == {"predictions": [[2.5, 3.0], [3.5, 4.0]]}


def test_17_rest_classify(server):
    body = {"signature_name": "classify_x_to_y", "examples": [{"x": 2.0}]}
    assert server.post("two:classify", body).json() == {"results": [[["", 3.0]]]}


def test_18_rest_regress_on_a_version(server):
    body = {"signature_name": "regress_x_to_y", "examples": [{"x": 80.0}]}
    assert server.post("two/versions/123:regress", body).json() == {"results": [42.0]}


def test_19_rest_integer_for_a_float_feature(server):
    body = {"signature_name": "regress_x_to_y", "examples": [{"x": 80}]}
    assert_error(server.post("two/versions/123:regress", body), 400)


def test_20_reload_with_a_label(server, config_file):
    models, rewrite = config_file
    models["two"].version_labels["stable"] = 123
    rewrite(*models.values())  # or the next poll would undo the reload
    assert server.reload(*models.values()).status.error_code == 0
    body = {"instances": [1.0, 2.0]}
    expected = {"predictions": [2.5, 3.0]}
    eventually(lambda: server.post("two/labels/stable:predict", body).json() == expected)
    assert_error(server.post("two/labels/nope:predict", body), 400)


def test_21_rest_status(server):
    status = {"error_code": "OK", "error_message": ""}
    assert server.get("two").json() == {
        "model_version_status": [{"version": "123", "state": "AVAILABLE", "status": status}]
    }


def test_22_rest_metadata(server):
    reply = server.get("two/metadata").json()
    assert reply["model_spec"] == {"name": "two", "signature_name": "", "version": "123"}
    signature = reply["metadata"]["signature_def"]["signature_def"]["serving_default"]
    assert set(signature) == {"inputs", "outputs", "method_name", "defaults"}
    dims = [{"size": "-1", "name": ""}, {"size": "1", "name": ""}]
    assert signature["inputs"]["x"] == {
        "dtype": "DT_FLOAT",
        "name": "x:0",
        "tensor_shape": {"dim": dims, "unknown_rank": False},
    }


@pytest.mark.parametrize("body", ["", '{"instances": ["x", "y"]}', '{"signature_name": 100}'])
def test_23_rest_bad_bodies(server, body):
    assert_error(server.post("two:predict", data=body), 400)


@pytest.mark.parametrize("path", ["nope:predict", "nope/versions/50:predict"])
def test_24_rest_unknown_model(server, path):
    assert_error(server.post(path, {"instances": [1]}), 404)


@pytest.mark.parametrize(
    ("verb", "path"),
    [
        ("GET", "/v1/models"),
        ("GET", "/v1/models/two:predict"),
        ("POST", "/v1/models/two/metadata"),
        ("POST", "/v1/models/two/versions/abc:regress"),
    ],
)
def test_25_rest_malformed_paths(server, verb, path):
    assert_error(server.http(verb, path), 400)


@pytest.mark.slow
def test_26_config_file_is_polled(server, config_file):
    models, rewrite = config_file
    rewrite(models["two"])
    eventually(lambda: server.y("three") is None)
    rewrite(models["three"])
    eventually(lambda: server.y("three") == 4.0 and server.y("two") is None)


def test_27_prometheus(server):
    reply = server.http("GET", "/monitoring/prometheus/metrics")
    assert reply.status_code == 200
    assert "# TYPE" in reply.text


def test_only_the_latest_version_is_served(server):
    assert server.predict("multi", {"x": [2.0]}).model_spec.version.value == 124
    assert server.y("multi", version=123) is None


def test_an_input_with_a_default_may_be_left_out(server):
    assert server.predict("tf2", {}).outputs["y"].float_val == [2.0]


def test_which_calls_are_counted(server):
    """Not on `two`, whose status a container's health check asks for."""

    def totals():
        page = server.http("GET", "/monitoring/prometheus/metrics").text
        lines = [line for line in page.splitlines() if line.startswith(":tensorflow:serving:")]
        found = Counter()
        for family in text_string_to_metric_families("\n".join(lines)):
            for name, labels, value, *_ in family.samples:
                if name.endswith(":request_count"):
                    found[labels["model_name"], labels["status"]] += value
                elif name.endswith(":request_latency_count"):
                    found[labels["model_name"], labels["entrypoint"], labels["API"]] += value
        return found

    before = totals()
    server.y("multi")
    server.post("multi:predict", {"instances": [2.0]})
    server.post("multi:predict", {"instances": ["x"]})
    server.get("multi")
    server.get("multi/metadata")
    server.post("multi:explain")
    # None of these counts.
    server.http("GET", "/elsewhere")
    server.status("multi")
    spec = model_spec("multi", signature_name="regress_x_to_y")
    task = {"model_spec": spec, "method_name": "tensorflow/serving/regress"}
    server.prediction.MultiInference(MultiInferenceRequest(tasks=[task], input=example_list(2.0)))
    assert totals() - before == {
        ("multi", "OK"): 4,
        ("multi", IA): 1,
        ("", IA): 1,
        ("multi", "GRPC", "Predict"): 1,
        ("multi", "REST", "predict"): 1,
        ("multi", "REST", ""): 2,
    }
