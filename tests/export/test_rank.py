"""The `rank` signature, against `predict` on whole Examples."""

import numpy as np
import pytest
import tensorflow as tf
from tensorflow_serving.apis import input_pb2

from widedeep import api
from widedeep.data.sources import open_source
from widedeep.export.metadata import read_metadata
from widedeep.serving.runtime import SavedModel, StatusError

pytestmark = pytest.mark.slow
CONTEXT = ["Age", "age", "history", "recency", "vector", "shop"]


@pytest.fixture(scope="module")
def export(train_once, shop_table, shop_config):
    """Every feature option on both sides, crosses and encodings that span them, and three heads."""
    features = {
        name: keys | {"context": name in CONTEXT} for name, keys in shop_config["features"].items()
    }
    features["history"] |= {"attend_to": "item", "max_length": 3}
    labels = {"bought": {}, "signal": {"loss": "huber"}, "size": {}}
    crosses = [*shop_config["crosses"], {"features": ["history", "shop"], "hash_buckets": 50}]
    config = shop_config | {"features": features, "labels": labels, "crosses": crosses}
    config["target_encodings"] = [
        *shop_config["target_encodings"],
        {"features": ["shop", "history"], "label": "signal"},
        {"features": ["unit price", "age"], "label": "size"},
    ]
    table = shop_table(2000)
    table["size"] = np.array(["s", "m", "l", None])[table["item"] % 4]
    config = api.Config.from_dict(config)
    return train_once("shop-rank", optimizer="on", train=table, config=config).export


@pytest.fixture(scope="module")
def model(export):
    with SavedModel(export) as saved:
        yield saved


@pytest.fixture(scope="module")
def rows(export, shop_table):
    schema = read_metadata(export).schema
    [batch] = open_source(shop_table(40, seed=1)).batches(schema.features, schema)
    return [
        dict(tf.train.Example.FromString(e).features.feature) for e in batch.examples.to_pylist()
    ]


def example(features):
    return tf.train.Example(features={"feature": features})


def side(row, context):
    return {name: value for name, value in row.items() if (name in CONTEXT) == context}


def request(context, candidates):
    message = input_pb2.ExampleListWithContext(examples=map(example, candidates))
    if context:
        message.context.CopyFrom(example(context))
    return message.SerializeToString()


def test_it_scores_as_predict_does_and_pads(model, rows):
    candidates = [side(row, False) for row in rows]
    lists = [
        (side(rows[0], True), candidates[:7]),
        (side(rows[1], True), []),
        ({}, [{}, candidates[3]]),
        *((side(row, True), candidates[5:9]) for row in rows[2:12]),
    ]
    ranked = model.run("rank", {"examples": [request(*each) for each in lists]})
    assert ranked.pop("sizes").tolist() == [7, 0, 2] + [4] * 10
    whole = [example(c | own).SerializeToString() for c, owns in lists for own in owns]
    predicted = model.run("predict", {"examples": whole})
    assert ranked.keys() == {name for name in predicted if predicted[name].dtype == np.float32}
    assert {"logistic", "bought/logistic", "signal/predictions", "size/logits"} <= ranked.keys()
    filled = np.arange(7) < np.array([len(owns) for _, owns in lists])[:, None]
    for name, values in ranked.items():
        assert predicted[name].std() > 0.05
        np.testing.assert_allclose(values[filled], predicted[name], atol=1e-5)
        assert not values[~filled].any()


def test_a_list_of_several_pieces_keeps_its_order(model, rows):
    context, candidates = side(rows[0], True), [side(row, False) for row in rows]
    few, many = (
        model.run("rank", {"examples": [request(context, candidates * n)]})["logits"][0]
        for n in (1, 200)
    )
    np.testing.assert_allclose(many, np.tile(few, (200, 1)), atol=1e-5)


def test_a_context_in_parts_is_merged_as_protobuf_would(model, rows):
    context, candidates = side(rows[0], True), [side(rows[1], False)]
    parts = b"".join(request({name: value}, []) for name, value in context.items())
    lists = [request(context, candidates), parts + request({}, candidates)]
    np.testing.assert_array_equal(*model.run("rank", {"examples": lists})["logits"])


def test_no_lists_give_empty_outputs(model):
    ranked = model.run("rank", {"examples": np.empty(0, object)})
    assert (ranked["sizes"].shape, ranked["size/probabilities"].shape) == ((0,), (0, 0, 3))


def test_a_feature_on_the_wrong_side_is_named(model, rows):
    with pytest.raises(StatusError, match="Age belongs in the context"):
        model.run("rank", {"examples": [request({}, [{"Age": rows[0]["Age"]}])]})
    with pytest.raises(StatusError, match="item belongs in each candidate"):
        model.run("rank", {"examples": [request({"item": rows[0]["item"]}, [{}])]})
    both, plain = request(rows[0], rows[:1]), request(side(rows[0], True), [side(rows[0], False)])
    np.testing.assert_array_equal(*model.run("rank", {"examples": [both, plain]})["logits"])


EMPTY_CANDIDATE = b"\x0a\x00"


@pytest.mark.parametrize(
    ("lists", "message"),
    [
        (lambda: [b""] * 4097, "at most 4,096 lists"),
        (lambda: [EMPTY_CANDIDATE * (2**23 + 1)], "at most 16 MiB"),
        (lambda: [EMPTY_CANDIDATE * 10_000] + [b""] * 1000, "padded to the longest"),
        (
            lambda: [
                request({"note": {"bytes_list": {"value": [bytes(2**20)]}}}, [])
                + EMPTY_CANDIDATE * 5000
            ],
            "context times the candidates",
        ),
    ],
)
def test_costly_requests_are_refused(model, lists, message):
    with pytest.raises(StatusError, match=message):
        model.run("rank", {"examples": lists()})


def test_a_model_without_context_has_no_rank(shop_model):
    assert "rank" not in api.inspect(shop_model.export).signatures
