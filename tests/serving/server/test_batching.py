import threading
import time
from concurrent.futures import ThreadPoolExecutor, as_completed

import numpy as np
import pytest
import tensorflow as tf

from widedeep.serving.runtime import Code, StatusError
from widedeep.serving.server import batching as batching_module
from widedeep.serving.server.batching import Batcher, BatchingParameters

from .caller import example, refused

# With so long a wait a batch runs only once it is full, whatever the machine's speed.
FULL_BATCHES = "max_batch_size { value: 4 } batch_timeout_micros { value: 100000000 }"


@pytest.fixture
def batching(start, built_models, tmp_path):
    def start_with(parameters):
        (tmp_path / "batching.config").write_text(parameters)
        return start(
            model_name="odd",
            model_base_path=built_models / "odd",
            enable_batching=True,
            batching_parameters_file=tmp_path / "batching.config",
        )

    return start_with


def call(server, x, signature="batch_size"):
    reply = server.predict("odd", {"x": np.float32(x)}, signature_name=signature)
    return {alias: tf.make_ndarray(proto).tolist() for alias, proto in reply.outputs.items()}


def test_requests_of_one_shape_share_a_run_and_get_their_own_rows(batching):
    server = batching(FULL_BATCHES)
    inputs = [[1], [[5, 6], [7, 8]], [2, 3], [[9, 10], [11, 12]], [4]]
    with ThreadPoolExecutor(len(inputs)) as pool:
        replies = list(pool.map(lambda x: call(server, x), inputs))
    assert replies == [{"y": x, "rows": [4] * len(x)} for x in inputs]


def test_one_bad_example_fails_only_its_own_request(batching):
    server = batching(FULL_BATCHES)

    def score(serialized):
        reply = server.predict("odd", {"inputs": [serialized]}, signature_name="labelled")
        return reply.outputs["scores"].float_val[1]

    with ThreadPoolExecutor(4) as pool:
        bad = pool.submit(score, b"not an example")
        good = pool.map(score, [example(x).SerializeToString() for x in (1, 2, 3)])
        assert list(good) == [1, 2, 3]
    with refused("INVALID_ARGUMENT", "parse"):
        bad.result()


def test_what_cannot_be_batched_is_refused(batching):
    server = batching("max_batch_size { value: 4 }")
    assert call(server, []) == {"y": [], "rows": []}
    with refused("INVALID_ARGUMENT", "max_batch_size"):
        call(server, [1, 2, 3, 4, 5])
    with refused("INVALID_ARGUMENT", "first dimension"):
        call(server, 1)
    with refused("FAILED_PRECONDITION", "first dimension"):
        call(server, [1, 2], "total")


def test_splitting_and_allowed_sizes(batching):
    server = batching(
        "max_batch_size { value: 10 } enable_large_batch_splitting { value: true } "
        "max_execution_batch_size { value: 4 } allowed_batch_sizes: [2, 4]"
    )
    assert call(server, [1, 2, 3, 4, 5]) == {"y": [1, 2, 3, 4, 5], "rows": [4, 4, 4, 4, 2]}


def test_a_full_queue_refuses_at_once():
    running, release = threading.Event(), threading.Event()

    class SlowModel:
        def run_tensors(self, feeds, fetches):
            running.set()
            release.wait()
            return [feeds["x"]]

    parameters = BatchingParameters(
        request_rows=1, batch_rows=1, queued_rows=2, wait_seconds=0, threads=1
    )
    arguments = (Batcher(parameters).run, SlowModel(), {"x": np.array([7])}, ["y"])
    with ThreadPoolExecutor(4) as pool:
        calls = [pool.submit(*arguments)]
        running.wait()
        calls += [pool.submit(*arguments) for _ in range(3)]
        first = next(as_completed(calls))
        release.set()
    assert isinstance(first.exception(), StatusError)
    assert first.exception().code == Code.UNAVAILABLE
    assert [call.result()[0].tolist() for call in calls if call is not first] == [[7]] * 3


def test_a_batch_of_lists_is_full_at_4096_padded_candidates():
    class CountingModel:
        def run_tensors(self, feeds, fetches):
            return [np.full(len(feeds["x"]), len(feeds["x"]))]

    parameters = BatchingParameters(
        request_rows=100, batch_rows=100, queued_rows=100, wait_seconds=100, threads=1
    )
    arguments = (Batcher(parameters).run, CountingModel(), {"x": np.array([b""])}, ["y"], 1024)
    with ThreadPoolExecutor(8) as pool:
        calls = [pool.submit(*arguments) for _ in range(8)]
    assert [call.result()[0].item() for call in calls] == [4] * 8


def test_a_batch_waits_for_as_many_requests_as_were_last_under_way(monkeypatch):
    monkeypatch.setattr(batching_module, "_PAUSE_SECONDS", 100)
    sizes, running, release = [], threading.Event(), threading.Event()

    class Model:
        def run_tensors(self, feeds, fetches):
            sizes.append(len(feeds["x"]))
            running.set()
            release.wait()
            return [feeds["x"]]

    parameters = BatchingParameters(
        request_rows=9, batch_rows=9, queued_rows=9, wait_seconds=0, threads=1
    )
    batcher, model = Batcher(parameters), Model()
    arguments = (batcher.run, model, {"x": np.array([7])}, ["y"])
    with ThreadPoolExecutor(4) as pool:
        calls = [pool.submit(*arguments)]
        assert running.wait(50)  # a request that is alone does not wait
        calls += [pool.submit(*arguments) for _ in range(2)]
        while batcher._under_way[model] < 3:
            time.sleep(0.001)
        release.set()
        assert [call.result()[0].item() for call in calls] == [7] * 3
        first = pool.submit(*arguments)
        with pytest.raises(TimeoutError):
            first.result(0.1)
        pool.submit(*arguments)
    assert sizes == [1, 2, 2]

    monkeypatch.setattr(batching_module, "_PAUSE_SECONDS", 0.001)
    batcher.run(*arguments[1:])  # the other caller has gone, which ends the wait
    assert batcher._expected[model] == 1
