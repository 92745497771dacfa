"""Attention over a history, against the formula in plain loops."""

import numpy as np
import pytest
import tensorflow as tf

from widedeep.config import Config, defaults
from widedeep.core import WideDeepError
from widedeep.model.attention import Attention, newest_first
from widedeep.model.blocks import BLOCKS, Block
from widedeep.model.network import WideDeep
from widedeep.model.spec import NetworkSpec
from widedeep.model.statistics import Statistics

MEMBERS, DIM = 2, 4
IDS = {"type": "categorical", "kind": "int64", "identity_buckets": 9, "shared_embedding": "ids"}
HISTORY = IDS | {"list": True, "attend_to": "item"}


def by_formula(layer, member, query, items, weights):
    products = []
    projections = (query @ layer.projection.numpy()[member]).reshape(-1, DIM)
    heads = zip(layer.sharpness[member], layer.recency[member], projections, strict=True)
    for sharpness, recency, projected in heads:
        shares = np.exp(sharpness.numpy() * (items @ query) + recency.numpy()[: len(items)][::-1])
        products.append((weights * shares / (shares.sum() or 1)) @ items * projected)
    return np.concatenate([*products, np.sum(products, 1)])


@pytest.mark.parametrize("lengths", [[3, 0, 5], [4], [0]])
def test_it_follows_the_formula_with_a_list_for_each_query_or_one_for_all(lengths):
    random, layer = np.random.default_rng(0), Attention("attention", MEMBERS, DIM, 6)
    for weight in layer.weights:
        weight.assign(random.normal(size=weight.shape))
    items = np.float32(random.normal(size=(MEMBERS, sum(lengths), DIM)))
    queries = np.float32(random.normal(size=(MEMBERS, 3, DIM)))
    weights = np.float32(random.uniform(0.5, 2, sum(lengths)))
    ragged = tf.RaggedTensor.from_row_lengths(weights, lengths)
    padded = newest_first(tf.constant(items.reshape(-1, DIM)), ragged, MEMBERS)
    owned = np.split(np.arange(sum(lengths)), np.cumsum(lengths)[:-1]) * (3 // len(lengths))
    expected = [
        by_formula(layer, member, query, items[member, own], weights[own])
        for member in range(MEMBERS)
        for query, own in zip(queries[member], owned, strict=True)
    ]
    np.testing.assert_allclose(layer(queries.reshape(-1, DIM), *padded), expected, atol=1e-5)


def spec_of(features, **model):
    label = {"column": "y", "task": "regression", "kind": "float"}
    config = Config.from_dict({"label": label, "features": features, "model": model})
    statistics = Statistics([], [], np.empty((0, 2)), [], {}, np.array([0.0, 1.0]), 1.0)
    return NetworkSpec(defaults.choose_settings(config, 100, 0, {}), statistics)


def test_max_length_keeps_the_last_items_that_are_present():
    features = {"item": IDS, "history": HISTORY | {"max_length": 2, "weights": "w"}}
    tensors = {
        "item": ["1", "1", "1"],
        "history": [["1", "2", "3", ""], ["", "", "", "4"], ["5", "6", "", "7"]],
        "w": [[0.1, 0.2, 0.3, 9], [9, 9, 9, 0.4], [0.5, 0.6, 9, 0.7]],
    }
    reader = spec_of(features).reader
    items = reader.from_tensors({k: tf.constant(v) for k, v in tensors.items()}).lists["history"]
    assert items.keys.to_list() == [[2, 3], [4], [6, 7]]
    np.testing.assert_allclose(items.weights, [0.2, 0.3, 0.4, 0.6, 0.7])


def test_a_block_is_given_the_sequence_oldest_first(monkeypatch):
    given = []

    class Spy(Block):
        def call(self, inputs):
            given.append(inputs["sequences"]["history"])
            return inputs["flat"]

    monkeypatch.setitem(BLOCKS, "spy", Spy)
    spec = spec_of({"item": IDS, "history": HISTORY}, block="spy", members=1, embedding_dim=1)
    network = WideDeep(spec)
    network.embedding_tables[0].values.assign(np.arange(-2.0, 9)[:, None])
    tensors = {"item": tf.constant(["1", "1"]), "history": tf.constant([["3", "5"], ["7", ""]])}
    network(spec.transform(spec.reader.from_tensors(tensors)))
    items, mask = given[-1]
    assert items.numpy()[:, :, 0].tolist() == [[3, 5], [0, 7]]
    assert mask.numpy().tolist() == [[True, True], [False, True]]


@pytest.mark.parametrize(
    ("features", "message"),
    [
        ({"items": IDS, "history": HISTORY}, "no feature. Did you mean 'items'"),
        ({"item": IDS | {"list": True}, "history": HISTORY}, "must be one category"),
        ({"item": IDS | {"side": "wide"}, "history": HISTORY}, "on the deep side"),
        ({"item": IDS | {"attend_to": "item"}}, "attend_to needs list = true"),
        (
            {"item": IDS | {"shared_embedding": None, "embedding_dim": 3}, "history": HISTORY},
            "differ in embedding_dim",
        ),
    ],
)
def test_configs_that_are_refused(features, message):
    with pytest.raises(WideDeepError, match=message):
        spec_of(features)
