"""`recommend` in all four clients. catalogue.py says what the served models answer."""

import asyncio

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import tensorflow as tf

from widedeep import api
from widedeep.serving import AsyncClient, Client, Recommendation, WideDeepError
from widedeep.serving.clients.python import rows

from ..catalogue import items_of, schema_of
from .drivers import Refusal
from .ranking_server import values_in
from .scripted_server import ScriptedServer, failing

BIG = 2**53 + 1
NEW_USER = {"history": []}


@pytest.fixture(scope="module")
def server(catalogues, tmp_path_factory):
    """Serves a model of each kind of id, under that kind's name."""
    models = " ".join(
        f'config {{ name: "{kind}" base_path: "{catalogues / kind}" model_platform: "tensorflow" }}'
        for kind in ("int64", "bytes")
    )
    file = tmp_path_factory.mktemp("recommend") / "models.config"
    file.write_text(f"model_config_list {{ {models} }}")
    with api.serve(model_config_file=file, port=0, rest_api_port=-1) as server:
        yield server


class PaddingServer(ScriptedServer):
    """Pads as if a larger k shared the batch. `users` has the Examples that it was sent."""

    def __init__(self):
        super().__init__()
        self.schemas, self.users = {1: schema_of("bytes")}, []
        self.constants = {
            "kind": ["unused"],  # else that of a feature x
            "items": [["a", "北", "", ""]],
            "scores": np.float32([[2, -1, 0, 0]]),
            "sizes": np.int32([2]),
        }
        self.declare("recommend", {"examples": tf.string})

    def Predict(self, request, context):
        if request.model_spec.signature_name == "recommend":
            self.users += map(tf.train.Example.FromString, request.inputs["examples"].string_val)
            request.model_spec.signature_name = "predict"  # which answers with `constants`
        return super().Predict(request, context)


@pytest.fixture
def padding():
    with PaddingServer() as server:
        yield server


@pytest.mark.parametrize("kind", ["int64", "bytes"])
def test_the_history_the_features_k_and_the_exclusions_reach_the_model(client, server, kind):
    client.connect(server.target, kind)
    context = {"History": [3, "1", " 2 ", None], "age": "0.5", "user": "u1"}
    assert client.recommend(context, 3, [0, "5", 6.0, "?", None]) == {
        "version": 1,
        "items": ["4", "7", "8"],
        "scores": [7.5, 4.5, 3.5],  # 0.5 + (3 + 2 * 1 + 3 * 2) - place
    }
    assert client.recommend({"history": "0|2"}, 2, "1")["items"] == ["3", "4"]


@pytest.mark.parametrize("kind", ["int64", "bytes"])
def test_the_catalogue_can_run_out(client, server, kind):
    client.connect(server.target, kind)
    everything = items_of(kind)
    assert client.recommend(NEW_USER, 1000)["items"] == everything
    assert client.recommend({"history": None}, 1000, [BIG])["items"] == everything[:-1]
    assert client.recommend(NEW_USER, 5, everything) == {"version": 1, "items": [], "scores": []}


def test_a_lone_text_is_one_id(client, server):
    client.connect(server.target, "bytes")
    for lone in ("17", "[a|b]"):
        left = client.recommend(NEW_USER, 1000, lone)["items"]
        assert left == [item for item in items_of("bytes") if item != lone]


def test_only_the_context_is_sent_and_the_padding_is_dropped(client, padding):
    client.connect(padding.target, "m", signature="predict")
    history = [str(item) for item in range(3000)]
    context = {"history": history, "item": "a", "year": "none", "years": 1, "y": 1}
    best = client.recommend(context, 2, ["b"])
    assert best == {"version": 1, "items": ["a", "北"], "scores": [2, -1]}
    sent = {"history": history, "widedeep/k": 2, "widedeep/exclude": "b"}
    assert list(map(values_in, padding.users)) == [sent]


@pytest.mark.parametrize(
    ("context", "k", "exclude", "code", "message"),
    [
        (NEW_USER, 0, [], "UNKNOWN", "k must be.* from 1 to 1,?000.*eceived 0"),
        (NEW_USER, 1001, [], "UNKNOWN", "k must be.*eceived 1001"),
        (NEW_USER, 1, ["a"] * 100_001, "UNKNOWN", "exclude may hold 100,?000 .*eceived 100,?001"),
        (NEW_USER, 1, [1.5], "ROW", "context, feature .widedeep/exclude.: 1.5 is not a whole"),
        ({"user": "u1"}, 1, [], "ROW", "context has no .history.*an empty list for a new user"),
        ({"age": 3}, 1, [], "ROW", "context has no .history"),
        ({"histroy": [1]}, 1, [], "ROW", "context has the unknown key .histroy"),
        (NEW_USER | {"aeg": 3}, 1, [], "ROW", "unknown key .aeg., and lacks the feature .age"),
        (NEW_USER | {"age": "old"}, 1, [], "ROW", "context, feature .age.: .old. is not a number"),
    ],
    ids=["low_k", "high_k", "many", "bad_id", "user", "age", "histroy", "aeg", "bad_age"],
)
def test_a_bad_call_is_refused_unsent(client, padding, context, k, exclude, code, message):
    client.connect(padding.target, "m")
    with pytest.raises(Refusal, match=message) as caught:
        client.recommend(context, k, exclude)
    assert (caught.value.code, padding.users) == (code, [])


def test_similar_keys_can_be_allowed_but_the_history_is_still_needed(client, padding):
    client.connect(padding.target, "m", allow_similar_keys=True)
    assert client.recommend(NEW_USER | {"aeg": 3})["items"] == ["a", "北"]
    with pytest.raises(Refusal, match=r"has no .history"):
        client.recommend({"histroy": [1]})


def test_a_model_without_a_catalogue_is_refused(client, scripted):
    client.connect(scripted.target, "m")
    with pytest.raises(Refusal, match="has no catalogue"):
        client.recommend(NEW_USER)
    assert set(scripted.signatures_called()) == {"schema"}


def test_a_new_version_gets_its_own_encoding(client, padding):
    padding.schemas = {1: schema_of("bytes") | {"recommender": None}}
    padding.constants["items"] = [["8", "9", "", ""]]
    client.connect(padding.target, "m")
    client.classes()
    padding.schemas[2] = schema_of("bytes")
    assert client.recommend({"history": [1]}, 2, [7])["version"] == 2
    padding.schemas[3] = schema_of("int64")
    assert client.recommend({"history": [1]}, 2, [7])["version"] == 3
    assert [values_in(user)["widedeep/exclude"] for user in padding.users] == ["7", "7", 7]


def test_an_unavailable_server_is_asked_again_and_a_slow_one_is_given_up(client, padding):
    client.connect(padding.target, "m")
    padding.script = [failing("UNAVAILABLE")]
    assert client.recommend(NEW_USER)["items"] == ["a", "北"]
    assert len(padding.users) == 2
    client.connect(padding.target, "m", timeout=0.2)
    padding.script = [lambda _: padding.stopping.wait(60)]
    with pytest.raises(Refusal, match="DEADLINE_EXCEEDED"):
        client.recommend(NEW_USER)


@pytest.mark.parametrize("sizes", [[5], [-1], [1, 1]])
def test_a_reply_of_the_wrong_shape_is_an_error(client, padding, sizes):
    client.connect(padding.target, "m")
    padding.constants["sizes"] = np.int32(sizes)
    with pytest.raises(Refusal, match=r"INTERNAL.*one list of items"):
        client.recommend(NEW_USER)


def test_python_gives_items_in_their_kind_over_grpc_and_rest(server):
    for target in (server.target, server.rest_url):
        with Client(target, "int64") as numbers, Client(target, "bytes") as texts:
            best = numbers.recommend({"history": np.arange(17)}, k=np.int64(5))
            assert isinstance(best, Recommendation)
            assert (best.items, best.version, best.schema) == ([17, BIG], 1, numbers.schema())
            assert texts.recommend(NEW_USER).items == items_of("bytes")[:10]
            assert texts.recommend(NEW_USER, exclude=items_of("bytes")).items == []


def test_python_takes_any_iterable_of_ids_and_any_form_of_a_row(server):
    ids, row = [0, 2], {"history": [1], "age": 2.0}
    exclusions = [set(ids), np.array(ids), pd.Series(ids, ["x", "y"]), pa.array(ids), iter(ids)]
    exclusions += [range(0, 3, 2), pd.Series([0, None, 2]), pd.Index(ids)]
    with Client(server.target, "bytes") as client:
        for exclude in exclusions:
            assert client.recommend(row, 2, exclude).items == ["3", "4"]
        for exclude in (0, np.int64(0), np.array(0), b"0"):
            assert client.recommend(row, 2, exclude).items == ["2", "3"]
        for context in (pd.DataFrame([row]), pd.Series(row), [row], client.encode(row)):
            assert client.recommend(context, 2, None).scores == [3, 1]
        with pytest.raises(WideDeepError, match="once for each user"):
            client.recommend([row, row])
        with pytest.raises(WideDeepError, match="exclude is a DataFrame"):
            client.recommend(row, exclude=pd.DataFrame({"item": ids}))
        for k in (2.5, "2", True, None):
            with pytest.raises(WideDeepError, match="k must be an integer"):
                client.recommend(row, k)


def test_the_async_client_recommends(server):
    async def main():
        async with AsyncClient(server.target, "int64") as client:
            return await asyncio.gather(*(client.recommend(NEW_USER, k, {0}) for k in (1, 2)))

    assert [best.items for best in asyncio.run(main())] == [[1], [1, 2]]


def test_recommend_is_not_logged(server, tmp_path):
    with Client(server.target, "int64", log_to=tmp_path) as client:
        client.recommend(NEW_USER)
        client.predict({"item": 4})
    files = [str(file) for file in tmp_path.rglob("*") if file.is_file()]
    (record,) = tf.data.TFRecordDataset(files).as_numpy_iterator()
    assert values_in(tf.train.Example.FromString(record))["item"] == 4


def test_candidates_need_only_their_id(client, server):
    client.connect(server.target, "int64")
    assert client.rank(NEW_USER, [{"item": 1}, {"item": 2}])["probabilities"].shape == (2, 2)


def test_a_table_without_the_items_features_gets_no_warning(server, monkeypatch):
    warned = []
    monkeypatch.setattr(rows, "_warn_once", warned.append)
    with Client(server.target, "int64") as client:
        client.rank(NEW_USER, pd.DataFrame({"item": [1, 2]}))
        client.predict(pd.DataFrame({"item": [1], "history": [[2]]}))
    assert warned == ["age", "age"]
