"""The `recommend` signature in pieces, in batches and at its limits, beside the graph run whole."""

import base64
import itertools
import shutil
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
import tensorflow as tf
from tensorflow_serving.apis.predict_pb2 import PredictRequest
from tensorflow_serving.apis.prediction_log_pb2 import PredictionLog

from widedeep.serving.runtime import Code, SavedModel, StatusError
from widedeep.serving.server import inference, pieces
from widedeep.serving.server.versions.live import WARMUP_FILE
from widedeep.serving.server.versions.servable import Servable

from .caller import model_spec, refused
from .test_traffic import MONITORING, Page

FORMATS = ["grpc", "instances", "inputs"]
# A batch runs only once it has four users.
FULL_BATCHES = "max_batch_size { value: 4 } batch_timeout_micros { value: 100000000 }"


def user(k=None, history=()):
    values = {"history": history} | ({} if k is None else {"widedeep/k": [k]})
    features = {name: {"int64_list": {"value": each}} for name, each in values.items()}
    return tf.train.Example(features={"feature": features}).SerializeToString()


def request_of(users):
    inputs = {"examples": tf.make_tensor_proto(users)}
    return PredictRequest(model_spec=model_spec("m", signature_name="recommend"), inputs=inputs)


def post(caller, users, form):
    strings = [{"b64": base64.b64encode(each).decode()} for each in users]
    return caller.post("m:predict", {"signature_name": "recommend", form: strings})


def recommend(caller, users, form="grpc", **options):
    """Each output as nested lists, with text as bytes."""
    if form == "grpc":
        inputs = {"examples": np.array(users, object)}
        reply = caller.predict("m", inputs, signature_name="recommend", **options)
        return {alias: tf.make_ndarray(proto).tolist() for alias, proto in reply.outputs.items()}
    reply = post(caller, users, form).json()
    if form == "inputs":
        outputs = reply["outputs"]
    else:
        rows = reply["predictions"]
        outputs = {alias: [row[alias] for row in rows] for alias in rows[0]}
    return outputs | {"items": [[item.encode() for item in row] for row in outputs["items"]]}


@pytest.fixture(scope="module")
def model(catalogues):
    with SavedModel(catalogues / "int64/1") as saved:
        yield saved


@pytest.fixture(scope="module")
def server(serving, catalogues):
    flags = {"max_request_bytes": 2**20, "monitoring_config_file": MONITORING}
    with serving(model_name="m", model_base_path=catalogues / "int64", **flags) as caller:
        yield caller


@pytest.fixture
def start_batching(start, catalogues, tmp_path):
    def start_with(parameters):
        (file := tmp_path / "batching.config").write_text(parameters)
        flags = {"enable_batching": True, "batching_parameters_file": file}
        return start(model_name="m", model_base_path=catalogues / "int64", **flags)

    return start_with


@pytest.fixture
def runs(monkeypatch, model):
    """The number of users in each run of a server's graph."""
    counts, run = [], SavedModel.run_tensors

    def recording(self, feeds, *arguments):
        if self is not model:
            counts.extend(map(len, feeds.values()))
        return run(self, feeds, *arguments)

    monkeypatch.setattr(SavedModel, "run_tensors", recording)
    return counts


def whole(model, users):
    outputs = model.run("recommend", {"examples": users})
    return {alias: array.tolist() for alias, array in outputs.items()}


@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize(
    ("ks", "counts"),
    [
        ([2, 30, 1], [3]),
        ([2] * 64 + [30] + [3] * 64, [64, 64, 1]),
        ([3] * 64 + [None], [64, 1]),
    ],
    ids=["whole", "pieces", "default_k"],
)
def test_pieces_are_padded_alike_and_joined(server, model, runs, ks, counts, form):
    users = [user(k, [at % 7, 2]) for at, k in enumerate(ks)]
    assert recommend(server, users, form) == whole(model, users)
    assert runs == counts


def test_the_last_k_of_an_example_counts(server, model):
    users = [user(3) + user(5), user(7) + user(2)]
    assert recommend(server, users) == whole(model, users)


def test_no_users_and_an_output_filter(server):
    assert recommend(server, []) == {"items": [], "scores": [], "sizes": []}
    outputs = recommend(server, [user(1)] * 64 + [user(2)], output_filter=["scores"])
    assert outputs == {"scores": [[0, 0]] * 64 + [[0, -1]]}


def test_callers_share_a_batch_and_are_not_padded_to_each_other(start_batching, model, runs):
    caller = start_batching(FULL_BATCHES)
    calls = [([user(2), user(5, [1])], "grpc"), ([user(900)], "inputs"), ([user(1)], "instances")]
    with ThreadPoolExecutor(3) as pool:
        replies = list(pool.map(lambda call: recommend(caller, *call), calls))
    assert runs == [4]
    assert replies == [whole(model, users) for users, _ in calls]


def test_a_bad_k_fails_only_its_own_request(start_batching, model):
    caller, good = start_batching(FULL_BATCHES), [user(1), user(2), user(3)]
    with ThreadPoolExecutor(2) as pool:
        bad, fine = (pool.submit(recommend, caller, users) for users in ([user(2**40)], good))
    assert fine.result() == whole(model, good)
    with refused("INVALID_ARGUMENT", "k is out of range"):
        bad.result()
    with refused("INVALID_ARGUMENT", "max_batch_size"):
        recommend(caller, [b""] * 5)


def test_users_fit_the_batches_and_are_not_copied_to_fill_one(start_batching, model, runs):
    caller = start_batching(
        "max_batch_size { value: 10 } enable_large_batch_splitting { value: true } "
        "max_execution_batch_size { value: 4 } allowed_batch_sizes: [2, 4]"
    )
    users = [user(k) for k in (1, 2, 3, 4, 15)]
    assert recommend(caller, users) == whole(model, users)
    assert runs == [4, 1]


def test_too_many_users_are_refused_before_the_graph_runs(server, runs):
    with refused("INVALID_ARGUMENT", "8,193 Examples, and the limit is 8,192"):
        recommend(server, [b""] * 8193)
    assert runs == []


def test_a_reply_that_is_too_large_is_refused_after_one_piece(server, runs):
    users = [user(1)] * 999 + [user(1000)]
    with refused("RESOURCE_EXHAUSTED", "The reply to 1,000 rows"):
        recommend(server, users)
    assert post(server, users, "instances").status_code == 429
    assert runs == [64, 64]


def test_what_is_no_example_is_refused(server):
    with refused("INVALID_ARGUMENT", "Example 1 is not"):
        recommend(server, [b"", b"\xff"])
    for tensor in ([1.5], [[b""]], b""):
        with refused("INVALID_ARGUMENT", "a vector"):
            server.predict("m", {"examples": tensor}, signature_name="recommend")
    reply = server.post("m:predict", {"signature_name": "recommend", "instances": [{"age": 1}]})
    assert reply.status_code == 400
    assert "serialized tf.Examples" in reply.json()["error"]
    assert "'features'" not in reply.json()["error"]


def test_a_deadline_stops_a_long_request_between_pieces(model, monkeypatch):
    monkeypatch.setattr(pieces, "time", SimpleNamespace(monotonic=itertools.count().__next__))
    with pytest.raises(StatusError, match="after 64 of 200") as caught:
        inference.predict(Servable("m", 1, model, 2**20), request_of([b""] * 200), timeout=1.5)
    assert caught.value.code == Code.DEADLINE_EXCEEDED


def test_the_warm_up_runs_in_pieces_too(start, catalogues, tmp_path, runs):
    shutil.copytree(catalogues / "int64/1", tmp_path / "1")
    log = PredictionLog(predict_log={"request": request_of([user(2)] * 64 + [user(5)])})
    with tf.io.TFRecordWriter(str(tmp_path / "1" / WARMUP_FILE)) as writer:
        writer.write(log.SerializeToString())
    start(model_name="m", model_base_path=tmp_path)
    assert runs == [64, 1]


def test_users_are_not_counted_as_scored_rows(server):
    before = Page(server)
    for form in FORMATS:
        recommend(server, [user(2)], form)
    server.predict("m", {"examples": [b"", b""]}, signature_name="predict")
    assert Page(server, since=before).rows == 2
