"""The `rank` signature in pieces, in batches and at the limits, against the graph run whole."""

import base64
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensorflow as tf
from tensorflow_serving.apis.input_pb2 import ExampleListWithContext
from tensorflow_serving.apis.predict_pb2 import PredictRequest

from widedeep.serving.runtime import Code, SavedModel, StatusError
from widedeep.serving.server import inference
from widedeep.serving.server.versions.servable import Servable

from .caller import model_spec, refused

pytestmark = pytest.mark.slow

FORMATS = ["grpc", "instances", "inputs"]
EMPTY_CANDIDATE = b"\n\x00"
# A batch runs only once it has four lists, or the candidates of four long ones.
FULL_BATCHES = "max_batch_size { value: 4 } batch_timeout_micros { value: 100000000 }"


def example(**values):
    features = {name: {"int64_list": {"value": each}} for name, each in values.items()}
    return tf.train.Example(features={"feature": features})


def listed(size, user=1, history=(2, 3)):
    items = [example(item=[item]) for item in range(11)]
    examples = [items[(at + user) % 11] for at in range(size)]
    context = example(user=[user], history=history)
    return ExampleListWithContext(examples=examples, context=context).SerializeToString()


def post(caller, lists, form):
    strings = [{"b64": base64.b64encode(each).decode()} for each in lists]
    return caller.post("m:predict", {"signature_name": "rank", form: strings})


def rank(caller, lists, form="grpc", **options):
    if form == "grpc":
        inputs = {"examples": np.array(lists, object)}
        reply = caller.predict("m", inputs, signature_name="rank", **options)
        return {alias: tf.make_ndarray(proto) for alias, proto in reply.outputs.items()}
    reply = post(caller, lists, form).json()
    if form == "inputs":
        return {alias: np.array(values) for alias, values in reply["outputs"].items()}
    rows = reply["predictions"]
    return {alias: np.array([row[alias] for row in rows]) for alias in rows[0]}


@pytest.fixture(scope="module")
def model(ranking_export):
    with SavedModel(ranking_export) as saved:
        yield saved


@pytest.fixture(scope="module")
def server(serving, ranking_export):
    flags = {"model_base_path": ranking_export.parent, "max_request_bytes": 20 * 2**20}
    with serving(model_name="m", **flags) as caller:
        yield caller


@pytest.fixture(scope="module")
def batching(serving, ranking_export, tmp_path_factory):
    file = tmp_path_factory.mktemp("rank") / "batching.config"
    file.write_text(FULL_BATCHES)
    flags = {"enable_batching": True, "batching_parameters_file": file}
    with serving(model_name="m", model_base_path=ranking_export.parent, **flags) as caller:
        yield caller


@pytest.fixture
def runs(monkeypatch, model):
    """The sizes of the lists in each run of a server's graph."""
    sizes, run = [], SavedModel.run_tensors

    def recording(self, feeds, *arguments):
        if self is not model:
            (lists,) = feeds.values()
            sizes.append(sorted(len(ExampleListWithContext.FromString(x).examples) for x in lists))
        return run(self, feeds, *arguments)

    monkeypatch.setattr(SavedModel, "run_tensors", recording)
    return sizes


def assert_as_if_whole(outputs, model, lists):
    expected = model.run("rank", {"examples": lists})
    assert outputs.keys() == expected.keys() >= {"sizes", "size/北/probabilities"}
    for alias, array in expected.items():
        assert outputs[alias].shape == array.shape
        np.testing.assert_allclose(outputs[alias], array, atol=1e-4)


@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize(
    ("sizes", "pieces"),
    [
        ([2, 0, 3], [[0, 2, 3]]),
        ([3, 500, 1, 7, 2], [[3, 500], [1, 7], [2]]),
        ([5, 1030, 0, 1024], [[5], [1024], [6], [0], [1024]]),
    ],
    ids=["whole", "some_lists", "part_of_a_list"],
)
def test_pieces_are_padded_alike_and_joined(server, model, runs, sizes, pieces, form):
    lists = [listed(size, user) for user, size in enumerate(sizes)]
    assert_as_if_whole(rank(server, lists, form), model, lists)
    assert runs == pieces


def test_no_lists_and_no_candidates(server, model):
    assert_as_if_whole(rank(server, [b"", listed(0)]), model, [b"", listed(0)])
    assert post(server, [b""], "instances").json()["predictions"][0]["logits"] == []
    assert post(server, [], "inputs").json()["outputs"]["sizes"] == []
    assert rank(server, [])["logits"].shape == (0, 0, 1)


def test_an_output_filter_takes_names_with_slashes(server):
    lists = [listed(1030), listed(2)]
    outputs = rank(server, lists, output_filter=["size/北/logits"])
    assert {alias: array.shape for alias, array in outputs.items()} == {
        "size/北/logits": (2, 1030, 3)
    }
    assert rank(server, lists, output_filter=["sizes"])["sizes"].tolist() == [1030, 2]
    reply = server.predict("m", {"examples": [b""]}, ["seen/classes"], signature_name="predict")
    assert list(reply.outputs) == ["seen/classes"]


def test_callers_share_a_batch_and_are_not_padded_to_each_other(batching, model, runs):
    calls = [([listed(2, 1), listed(5, 2)], "grpc"), ([listed(900, 3)], "inputs")]
    calls.append(([listed(1, 4)], "instances"))
    with ThreadPoolExecutor(3) as pool:
        replies = list(pool.map(lambda call: rank(batching, *call), calls))
    assert runs == [[1, 2, 5, 900]]
    for (lists, _), outputs in zip(calls, replies, strict=True):
        assert_as_if_whole(outputs, model, lists)


def test_a_bad_list_fails_only_its_own_request(batching, model):
    misplaced = ExampleListWithContext(examples=[example(user=[1])]).SerializeToString()
    good = [listed(size) for size in (1, 2, 3)]
    with ThreadPoolExecutor(2) as pool:
        bad, fine = pool.submit(rank, batching, [misplaced]), pool.submit(rank, batching, good)
    assert_as_if_whole(fine.result(), model, good)
    with refused("INVALID_ARGUMENT", "user belongs in the context"):
        bad.result()
    with refused("INVALID_ARGUMENT", "max_batch_size"):
        rank(batching, [b""] * 5)


def test_lists_fit_the_batches_and_are_not_copied_to_fill_one(
    start, ranking_export, model, tmp_path, runs
):
    (tmp_path / "batching.config").write_text(
        "max_batch_size { value: 10 } enable_large_batch_splitting { value: true } "
        "max_execution_batch_size { value: 4 } allowed_batch_sizes: [2, 4]"
    )
    flags = {"enable_batching": True, "batching_parameters_file": tmp_path / "batching.config"}
    caller = start(
        model_name="m", model_base_path=ranking_export.parent, enable_model_warmup=False, **flags
    )
    lists = [listed(size) for size in (1, 2, 3, 4, 20)]
    assert_as_if_whole(rank(caller, lists), model, lists)
    assert runs == [[1, 2, 3, 4], [20]]


@pytest.mark.parametrize(
    ("lists", "text"),
    [
        (lambda: [b""] * 4097, "4,097 lists"),
        (lambda: [b"", bytes(16 * 2**20 + 1)], "List 1 is over 16 MiB"),
        (lambda: [EMPTY_CANDIDATE * 1_000_001], "more than 1,000,000 rows"),
        (lambda: [EMPTY_CANDIDATE * 1001] + [b""] * 999, "more than 1,000,000 candidates"),
        (lambda: [EMPTY_CANDIDATE * 1000] + [b""] * 999, "The reply to 1,000,000 rows"),
        (lambda: [listed(5000, history=[1] * 5000)], "The contexts, once for each candidate"),
    ],
    ids=["lists", "bytes", "candidates", "padded", "reply", "context"],
)
def test_too_much_is_refused_before_the_graph_runs(server, runs, lists, text):
    with refused("RESOURCE_EXHAUSTED", text):
        rank(server, lists())
    assert runs == []


def test_json_is_counted_as_larger(server):
    reply = post(server, [EMPTY_CANDIDATE * 1000] + [b""] * 199, "inputs")
    assert reply.status_code == 429
    assert "The reply to 200,000 rows" in reply.json()["error"]


def test_what_is_no_list_is_refused(server):
    with refused("INVALID_ARGUMENT", "List 1 is not"):
        rank(server, [b"", b"\xff"])
    with refused("INVALID_ARGUMENT", "2 contexts"):
        rank(server, [listed(1) * 2])
    for tensor in ([1.5], [[b""]], b""):
        with refused("INVALID_ARGUMENT", "a vector"):
            server.predict("m", {"examples": tensor}, signature_name="rank")
    reply = server.post("m:predict", {"signature_name": "rank", "instances": [{"item": 1}]})
    assert reply.status_code == 400
    assert "ExampleListWithContext" in reply.json()["error"]


def test_a_deadline_stops_a_long_list_between_pieces(model):
    inputs = {"examples": tf.make_tensor_proto([listed(3000)])}
    request = PredictRequest(model_spec=model_spec("m", signature_name="rank"), inputs=inputs)
    with pytest.raises(StatusError, match="after 1,024 of 3,000") as caught:
        inference.predict(Servable("m", 1, model, 2**20), request, timeout=1e-9)
    assert caught.value.code == Code.DEADLINE_EXCEEDED
