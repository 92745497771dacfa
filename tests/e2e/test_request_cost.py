"""Small inputs that could take gigabytes: through the export alone, the server and `predict`."""

import base64
import json
import pickle
import re
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import grpc
import numpy as np
import pytest
import requests
from tensorflow_serving.apis.classification_pb2 import ClassificationRequest
from tensorflow_serving.apis.inference_pb2 import MultiInferenceRequest
from tensorflow_serving.apis.predict_pb2 import PredictRequest
from tensorflow_serving.apis.prediction_service_pb2_grpc import PredictionServiceStub

from widedeep.core.example import encode_example
from widedeep.serving.runtime import SavedModel

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads memory from /proc")

MOST_MB = 150
# Runs the export as TensorFlow Serving does: the C++ runtime, given the whole batch at once.
RUNNER = """
import pickle, sys
from widedeep.serving.runtime import SavedModel, StatusError
model = SavedModel(sys.argv[1])
while True:
    examples = pickle.load(sys.stdin.buffer)
    try:
        answer = model.run("predict", {"examples": examples}, ["logits"])["logits"]
    except StatusError as error:
        answer = str(error)
    pickle.dump(answer, sys.stdout.buffer)
    sys.stdout.flush()
"""


def lists(tags, history):
    return encode_example([("tags", "bytes", [b"a"] * tags), ("history", "int64", [3] * history)])


@contextmanager
def bounded(process):
    """Fails if the process's peak memory rises by more than MOST_MB meanwhile."""

    def megabytes(key):
        status = Path(f"/proc/{process.pid}/status").read_text()
        return int(re.search(rf"{key}:\s*(\d+)", status)[1]) / 1024

    Path(f"/proc/{process.pid}/clear_refs").write_text("5")  # resets the peak
    before = megabytes("VmRSS")
    yield
    assert megabytes("VmHWM") - before < MOST_MB


@pytest.fixture(scope="module")
def run_export(shop_model):
    command = [sys.executable, "-c", RUNNER, shop_model.export]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:

        def run(examples):
            pickle.dump(examples, process.stdin)
            process.stdin.flush()
            return pickle.load(process.stdout)

        def run_bounded(examples):
            with bounded(process):
                return run(examples)

        run([b""])
        yield run_bounded
        process.kill()


def test_the_export_refuses_many_values_for_a_scalar_by_name(run_export):
    many = encode_example([("age", "bytes", [b""] * 300_000)])
    assert "feature age, which takes 1" in run_export([many] + [b""] * 5000)


def test_the_export_refuses_too_large_a_cross_by_name(run_export):
    assert "tags and history and age has over 100,000" in run_export([b"", lists(20_000, 20_000)])


@pytest.mark.parametrize(
    ("example", "count", "blanks"),
    [(b"", 400_000, 0), (lists(316, 316), 100, 0), (lists(1, 100_000), 1, 5000)],
    ids=["empty Examples", "large crosses", "one long list"],
)
def test_the_export_scores_each_row_as_it_would_alone(run_export, example, count, blanks):
    alone = run_export([example] + [b""] * bool(blanks))
    expected = np.repeat(alone, [count, blanks][: len(alone)], 0)
    np.testing.assert_allclose(run_export([example] * count + [b""] * blanks), expected, 1e-5, 1e-5)


@pytest.mark.system
def test_predict_scores_a_csv_file_with_one_long_list(
    shop_model, shop_table, widedeep_command, tmp_path
):
    def peak_megabytes(history):
        table = shop_table(2000).assign(recency="", tags="a", vector="", ratings="")
        table["history"] = [json.dumps(history), *["[1]"] * 1999]
        table.to_csv(tmp_path / "rows.csv", index=False)
        flags = ["--model", shop_model.export, "--data", "rows.csv", "--output", "scores.csv"]
        # A child's peak starts at its parent's, so the parent must be small.
        measure = (
            "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
            "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
        )
        command = [sys.executable, "-c", measure, widedeep_command, "predict", *flags]
        return int(subprocess.check_output(command, cwd=tmp_path).split()[-1]) / 1024

    assert peak_megabytes([11] * 100_000) - peak_megabytes([11]) < MOST_MB


class Server:
    def __init__(self, process, channel, url):
        self.process, self.stub, self._url = process, PredictionServiceStub(channel), url

    def predict(self, examples, signature="predict", rows=None, timeout=300):
        shape = {"dim": [{"size": rows or len(examples)}]}
        request = PredictRequest(
            model_spec={"name": "default", "signature_name": signature},
            inputs={"examples": {"dtype": 7, "tensor_shape": shape, "string_val": examples}},
        )
        return self.stub.Predict(request, timeout).outputs

    def post(self, route, body):
        with requests.Session() as session:
            session.trust_env = False
            return session.post(f"{self._url}/v1/models/default:{route}", json=body, timeout=300)


@pytest.fixture(scope="module")
def server(census_model, widedeep_command):
    flags = ["--port=0", "--rest_api_port=-1", "--rest_api_timeout_in_ms=300000"]
    command = [widedeep_command, "serve", f"--model_base_path={census_model.export.parent}", *flags]
    options = [("grpc.max_receive_message_length", -1), ("grpc.enable_http_proxy", 0)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            *_, target, _, url = process.stdout.readline().split()
            with grpc.insecure_channel(target, options) as channel:
                yield Server(process, channel, url)
        finally:
            process.kill()


@pytest.mark.system
def test_every_call_gives_a_long_requests_rows_in_order(server, census_model):
    ages = np.random.default_rng(0).integers(17, 90, 9000).tolist()  # several pieces
    examples = [encode_example([("age", "int64", [age])]) for age in ages]
    with SavedModel(census_model.export) as model:
        expected = model.run("predict", {"examples": examples})["logistic"][:, 0]
    outputs = server.predict(examples)
    assert [dim.size for dim in outputs["all_classes"].tensor_shape.dim] == [9000, 2]
    assert outputs["all_classes"].string_val == [b"<=50K", b">50K"] * 9000

    tasks = [
        {"model_spec": {"name": "default", "signature_name": name}, "method_name": method}
        for name, method in [
            ("classification", "tensorflow/serving/classify"),
            ("regression", "tensorflow/serving/regress"),
        ]
    ]
    request = MultiInferenceRequest(tasks=tasks)
    for example in examples:
        request.input.example_list.examples.add().ParseFromString(example)
    classified, regressed = server.stub.MultiInference(request, 300).results
    b64 = [{"b64": base64.b64encode(example).decode()} for example in examples]
    plain = {"examples": [{"age": age} for age in ages]}
    by_row = server.post("predict", {"instances": b64}).json()["predictions"]
    pairs = server.post("classify", plain | {"signature_name": "classification"}).json()["results"]
    for scores in (
        outputs["logistic"].float_val,
        [row.classes[1].score for row in classified.classification_result.classifications],
        [row.value for row in regressed.regression_result.regressions],
        [row["logistic"][0] for row in by_row],
        np.ravel(server.post("predict", {"inputs": b64}).json()["outputs"]["logistic"]),
        [row[1][1] for row in pairs],
        server.post("regress", plain | {"signature_name": "regression"}).json()["results"],
    ):
        np.testing.assert_allclose(scores, expected, atol=1e-6)


@pytest.mark.system
def test_the_server_scores_a_million_empty_examples(server):
    (alone,) = server.predict([b""])["logits"].float_val
    with bounded(server.process):
        logits = server.predict([b""] * 1_000_000)["logits"].float_val
    np.testing.assert_allclose(np.array(logits), np.full(1_000_000, alone), atol=1e-5)


@pytest.mark.system
def test_a_long_json_reply_is_held_only_once(server):
    with bounded(server.process):
        reply = server.post("predict", {"instances": [{"b64": ""}] * 300_000})
    assert reply.content.count(b'"logits"') == 300_000


@pytest.mark.system
def test_the_server_refuses_what_is_past_its_limits(server):
    classify = ClassificationRequest(model_spec={"name": "default"})
    classify.input.example_list.MergeFromString(b"\n\0" * 5_000_000)
    for call, reason in [
        (lambda: server.predict([b""] * 5_000_000), "more than 1,000,000 rows"),
        (lambda: server.stub.Classify(classify, 300), "more than 1,000,000 rows"),
        (lambda: server.predict([b""], rows=10**7), "more than 1,000,000 rows"),
        (lambda: server.predict([b""], rows=10**6), "does not hold, most of them in 'examples'"),
        (lambda: server.predict([b""] * 100_000, "schema"), "The reply to 100,000 rows"),
    ]:
        with bounded(server.process), pytest.raises(grpc.RpcError) as refusal:
            call()
        assert refusal.value.code() == grpc.StatusCode.RESOURCE_EXHAUSTED
        assert reason in refusal.value.details()
    for route, body, reason in [
        ("classify", {"examples": [{}] * 3_000_000}, "more than 1,000,000 rows"),
        ("predict", {"instances": [""] * 700_000}, "The reply to 700,000 rows"),
    ]:
        with bounded(server.process):
            reply = server.post(route, body)
        assert reply.status_code == 429
        assert reason in reply.json()["error"]
