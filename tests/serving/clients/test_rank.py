"""In all four clients, `rank` scores what `predict` would on the merged rows."""

import numpy as np
import pytest
import tensorflow as tf

from .drivers import Refusal
from .ranking_server import ranking_schema, values_in
from .scripted_server import failing

pytestmark = pytest.mark.slow

USER = {"user": 7, "history": ["a", "b"]}


@pytest.fixture
def connected(client, ranker):
    client.connect(ranker.target, "model")
    return client


def items(count):
    return [{"item": index} for index in range(count)]


def test_the_context_is_sent_once_and_each_label_gets_its_outputs(connected, ranker):
    candidates = [
        {"item": 4, "seen": "yes"},
        {"item": -1, "request": "r"},
        {"item": 0},
        {"item": 3},
    ]
    result = connected.rank(USER | {"request": "r"}, candidates)
    assert ranker.lists == [(USER, [{"item": 4}, {"item": -1}, {"item": 0}, {"item": 3}])]
    seen = {
        "logits": np.float32([[4], [-1], [0], [3]]),
        "class_ids": np.int64([[1], [0], [0], [1]]),
        "classes": np.array([["yes"], ["no"], ["no"], ["yes"]], object),
        "all_class_ids": np.int32([[0, 1]] * 4),
        "all_classes": np.array([["no", "yes"]] * 4, object),
    }
    expected = seen | {f"seen/{name}": array for name, array in seen.items()}
    expected |= {
        "a/b 北/logits": -np.float32([[4, 2, 0], [1, 3, 5], [0, 2, 4], [3, 1, 1]]),
        "a/b 北/class_ids": np.int64([[2], [0], [0], [1]]),
        "a/b 北/classes": np.array([["3"], ["1"], ["1"], ["2"]], object),
        "a/b 北/all_class_ids": np.int32([[0, 1, 2]] * 4),
        "a/b 北/all_classes": np.array([["1", "2", "3"]] * 4, object),
        "minutes/predictions": np.float32([[40], [-10], [0], [30]]),
    }
    assert result.keys() - {"version", "examples"} == expected.keys()
    for name, array in expected.items():
        np.testing.assert_array_equal(result[name], array, strict=True, err_msg=name)


MERGES = {
    "copied": (USER | {"slot": 1}, [{"item": 1}, {"item": 2}], "rank"),
    "overridden": (USER | {"slot": 1}, [{"slot": 2}, {"slot": None}, {}], "rank"),
    "lifted": ({}, [USER | {"item": 1}, USER | {"item": 2, "user": "7"}], "rank"),
    "replaced": (USER, [{"user": 8, "history": []}, {"user": 8, "history": None}], "rank"),
    "repeated_by_some": (USER, [{"item": 1}, {"item": 2, "user": 7}], "rank"),
    "no_context": ({"unread": 1}, [{"item": 1}], "rank"),
    "differing": (USER | {"slot": 1}, [{"user": 1}, {"user": 2}], "predict"),
    "replaced_by_some": (USER, [{"item": 1}, {"history": ["b", "a"]}], "predict"),
    "missing_in_some": (USER, [{"item": 1}, {"item": 2, "user": None}], "predict"),
    "given_by_some": ({}, [{"item": 1, "user": 7}, {"item": 2}], "predict"),
}


@pytest.mark.parametrize(("context", "candidates", "route"), MERGES.values(), ids=MERGES)
def test_the_model_sees_the_merged_rows(connected, ranker, context, candidates, route):
    for copies in (1, 70):  # Python has one encoder for a few rows and another for many
        connected.predict([context | row for row in candidates * copies])
        expected, ranker.scored = ranker.scored, []
        result = connected.rank(context, candidates * copies)
        assert (ranker.scored, ranker.scoring_calls()[-1]) == (expected, route)
        ranker.scored = []
    # TensorFlow's parser logs a key that occurs twice.
    for example in result.get("examples", []):
        assert all(example.count(name) <= 1 for name in (b"user", b"slot", b"history"))
    if "examples" in result:
        assert [values_in(tf.train.Example.FromString(e)) for e in result["examples"]] == expected
    for shared, own in ranker.lists:
        assert shared.keys() <= USER.keys() and USER.keys().isdisjoint(set().union(*own))


def test_features_are_merged_by_their_own_names(connected, ranker):
    ranker.schemas = {1: ranking_schema(["user", "shop.id"], ["shop.id", "shop.shelf"])}
    connected.rank({"USER": 7, "Slot": 1, "shop": {"id": 3}}, [{"SLOT": 2, "shop": {"shelf": 4}}])
    assert ranker.lists == [({"user": 7, "shop.id": 3}, [{"slot": 2, "shop.shelf": 4}])]


@pytest.mark.parametrize("lacks", ["rank", "schema"])
def test_other_models_get_whole_examples(connected, ranker, lacks):
    del ranker.signatures.signature_def[lacks]
    result = connected.rank(USER, [{"item": 1}, {"item": 2, "user": None}])
    assert result["logits"].tolist() == [[1], [2]]
    assert ranker.scored == [USER | {"item": 1}, {"history": ["a", "b"], "item": 2}]
    connected.rank(USER, items(1))
    assert ranker.scoring_calls() == ["predict"] * 2


def test_a_chosen_signature_is_kept(client, ranker):
    for signature in ("other", "predict", "rank"):
        client.connect(ranker.target, "model", signature=signature)
        client.rank(USER, items(2))
    client.rank({}, [{"user": 1}, {"user": 2}])
    assert ranker.scoring_calls() == ["other", "rank", "rank", "predict"]


def test_no_candidates_are_never_sent(connected, ranker):
    result = connected.rank(USER, [])
    assert (result["version"], result["logits"].shape, ranker.scoring_calls()) == (1, (0, 1), [])


def test_a_long_list_is_split_by_rows(connected, ranker):
    result = connected.rank(USER, items(2100))
    assert result["logits"][:, 0].tolist() == list(range(2100))
    assert result["a/b 北/classes"].shape == (2100, 1)
    assert [(shared, len(own)) for shared, own in ranker.lists] == [
        (USER, size) for size in (1000, 1000, 100)
    ]


def test_the_context_counts_once_towards_a_requests_bytes(connected, ranker):
    ranker.schemas[1]["features"].append({"name": "text", "kind": "bytes"})
    connected.rank({"history": ["a" * 1_200_000]}, [{"text": "b" * 400_000}] * 3)
    assert [len(own) for _, own in ranker.lists] == [2, 1]


@pytest.mark.parametrize(
    ("unloaded", "version", "shared"), [(False, 1, USER), (True, 2, {"user": 7})]
)
def test_one_version_scores_all_pieces(client, ranker, unloaded, version, shared):
    def publish(context):
        ranker.schemas = ({} if unloaded else ranker.schemas) | {2: ranking_schema(["user"])}

    ranker.script = [lambda context: None, publish]
    client.connect(ranker.target, "model", batch_size=1)
    assert client.rank(USER, items(3))["version"] == version
    assert [context for context, _ in ranker.lists[-3:]] == [shared] * 3


def test_a_new_version_may_have_another_context_or_none(connected, ranker):
    for version, context in enumerate([["user", "history"], ["slot"], [], ["user"]], 1):
        ranker.schemas = {version: ranking_schema(context)}
        ranker.declare("rank", {"examples": tf.string})
        if not context:
            del ranker.signatures.signature_def["rank"]
        assert connected.rank(USER | {"slot": 1}, [{"item": 5}])["version"] == version
        assert ranker.scored[-1] == USER | {"slot": 1, "item": 5}
        assert ranker.scoring_calls()[-1] == ("rank" if context else "predict")


def test_an_unavailable_server_is_asked_again(connected, ranker):
    ranker.script = [failing("UNAVAILABLE")]
    assert connected.rank(USER, items(2))["logits"].tolist() == [[0], [1]]
    assert ranker.scoring_calls() == ["rank", "rank"]


def test_a_call_has_a_deadline(client, ranker):
    client.connect(ranker.target, "model", timeout=1)
    ranker.script = [lambda context: ranker.stopping.wait()]
    with pytest.raises(Refusal, match=r"^DEADLINE_EXCEEDED"):
        client.rank(USER, items(2))


@pytest.mark.parametrize(
    ("context", "candidates", "message"),
    [
        ({"user": "x"}, items(2), "[Tt]he context, feature .user.: .x. is not a number"),
        ({"item": "x"}, items(2), "[Tt]he context, feature .item."),
        ({"User": 1, "USER": 2}, items(2), "[Tt]he context has several keys"),
        (USER, [{"item": 1}, {"item": "x"}], "[Cc]andidate 1, feature .item.: .x. is not a number"),
        (USER, [{"item": 1}, {"user": "x"}], "[Cc]andidate 1, feature .user."),
        ({"unread": 1}, [{"item": 1}, {"film": 1}], "[Cc]andidate 1 has none of the model's"),
        ({"usre": 7}, items(2), "[Tt]he context has the unknown key .usre."),
        (USER, [{"item": 1}, {"itme": 2}], "[Cc]andidate 1 has the unknown key .itme."),
        (
            USER,
            [{"film": 1}, {"film": 2}],
            "[Cc]andidate 0 has no feature.*film.*wants.*item.*slot",
        ),
        ({}, [USER | {"film": 1}], "[Cc]andidate 0 has no feature.*film.*wants.*item.*slot"),
        (USER | {"slot": 1}, [{}, {}], "[Cc]andidate 0 has no feature of a candidate"),
    ],
)
def test_an_error_says_where_the_fault_is(connected, context, candidates, message):
    with pytest.raises(Refusal, match=f"^ROW {message}"):
        connected.rank(context, candidates)


@pytest.mark.parametrize(
    "output",
    [{"sizes": np.int64([1])}, {"logits": np.ones((1, 1, 1), "f")}, {"logits": np.ones(2, "f")}],
)
def test_a_reply_for_another_list_is_refused(connected, ranker, output):
    ranker.constants = output
    with pytest.raises(Refusal, match=r"^INTERNAL .*a list of 2 scores"):
        connected.rank(USER, items(2))


def test_a_similar_key_is_ignored_if_the_other_side_gives_the_feature(connected, ranker):
    connected.rank({"user": 7, "items": 3}, [{"item": 1, "users": 2}])
    assert ranker.scored == [{"user": 7, "item": 1}]


def test_a_value_takes_only_its_own_fraction(connected, ranker):
    for field in ranker.schemas[1]["features"][:3]:
        field["fractions"] = True
    candidates = [{"item": 1.25}, {"item": 2, "slot": 4}, {"item": 3, "slot": None}]
    connected.rank({"user": 7.5, "slot": -1.75}, candidates)
    connected.rank({"user": 7.5}, [{"item": 1, "user": 8}])
    connected.rank({"user": 7.5}, [{"item": 1}, {"item": 2, "user": 7}])
    user, item, slot = (f"widedeep.fraction/{name}" for name in ("user", "item", "slot"))
    own = [{"item": 1, item: 0.25, "slot": -1, slot: -0.75}, {"item": 2, "slot": 4}, {"item": 3}]
    assert ranker.lists == [({"user": 7, user: 0.5}, own), ({"user": 8}, [{"item": 1}])]
    assert ranker.scored[-2:] == [{"user": 7, user: 0.5, "item": 1}, {"user": 7, "item": 2}]


def test_predictions_may_be_float64(connected, ranker):
    ranker.constants = {"minutes/predictions": np.float64([[[1.7e9 + 0.5], [1.7e9 + 1], [0]]])}
    predictions = connected.rank(USER, items(2))["minutes/predictions"]
    np.testing.assert_array_equal(predictions, [[1.7e9 + 0.5], [1.7e9 + 1]], strict=True)


def test_the_schema_lists_the_labels_and_the_context(connected):
    labels = [
        ["seen/logits", "binary", ["no", "yes"]],
        ["a/b 北/logits", "multiclass", ["1", "2", "3"]],
        ["minutes/logits", "regression", []],
    ]
    assert connected.labels() == [labels, ["user", "history"]]


def test_training_rows_keep_every_label_and_the_group(compiled_client):
    rows = [
        {"item": 1, "Seen": "no", "a/b 北": "3", "minutes": 2, "weight": 0.5, "request": 12},
        {"item": 2, "seen": None, "MINUTES": "1.5", "position": "4"},
    ]
    schema = ranking_schema() | {"training_only": [{"name": "position", "kind": "int64"}]}
    examples = map(tf.train.Example.FromString, compiled_client.encode(rows, schema))
    assert list(map(values_in, examples)) == [
        {"item": 1, "seen": "no", "a/b 北": 3, "minutes": 2.0, "weight": 0.5, "request": "12"},
        {"item": 2, "minutes": 1.5, "position": 4},
    ]
