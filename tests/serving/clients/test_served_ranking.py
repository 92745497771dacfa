"""The clients against a real server that batches, with a model that has `rank`."""

import numpy as np
import pandas as pd
import pytest

from widedeep import api
from widedeep.serving import Client
from widedeep.serving.runtime import SavedModel

pytestmark = pytest.mark.slow

CONTEXT = {"user": 3, "history": [1, 5, 7], "price": 0.5}
CANDIDATES = [{"item": item} for item in range(13)] + [{"item": 2, "price": None}, {}]


@pytest.fixture(scope="module")
def server(ranking_export):
    flags = {"model_name": "m", "port": 0, "rest_api_port": -1, "enable_batching": True}
    with api.serve(model_base_path=ranking_export.parent, **flags) as server:
        yield server


@pytest.fixture
def fed(monkeypatch):
    """How many strings each run of the graph was given."""
    counts, run = [], SavedModel.run_tensors

    def counting(self, feeds, *arguments):
        counts.extend(map(len, feeds.values()))
        return run(self, feeds, *arguments)

    monkeypatch.setattr(SavedModel, "run_tensors", counting)
    return counts


def assert_same(ranked, predicted):
    assert ranked.keys() == predicted.keys()
    for name in predicted.keys() - {"version", "examples"}:
        if predicted[name].dtype == np.float32:
            np.testing.assert_allclose(ranked[name], predicted[name], atol=1e-4, strict=True)
        else:
            np.testing.assert_array_equal(ranked[name], predicted[name], strict=True)


def test_rank_gives_every_output_of_predict(client, server, fed):
    client.connect(server.target, "m", batch_size=6)
    ranked = client.rank(CONTEXT, CANDIDATES)
    assert set(fed) == {1}
    predicted = client.predict([CONTEXT | row for row in CANDIDATES])
    assert set(predicted["classes"].flat) == {"no", "yes"}
    assert set(predicted["size/北/classes"].flat) == {"s", "m", "l"}
    assert_same(ranked, predicted)
    assert_same(client.rank(CONTEXT, []), client.predict([]))
    assert_same(client.rank({}, CANDIDATES[:3]), client.predict(CANDIDATES[:3]))
    if "examples" in ranked:
        assert_same(client.predict_examples(ranked["examples"]), predicted)


def test_rest_gives_the_same(server):
    table = pd.DataFrame(CANDIDATES * 70)
    with Client(server.rest_url, "m", timeout=60) as rest, Client(server.target, "m") as grpc:
        predicted = grpc.predict(table.assign(user=3))
        assert_same(rest.rank({"user": 3}, table), predicted)
        assert_same(rest.predict(table.assign(user=3)), predicted)
