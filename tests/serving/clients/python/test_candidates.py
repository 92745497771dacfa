"""The forms in which `Client.rank` takes a context and its candidates."""

import pandas as pd
import pyarrow as pa
import pytest
import tensorflow as tf

from widedeep.api import WideDeepError
from widedeep.serving import Client

from ..ranking_server import values_in


def example(row):
    features = {name: {"int64_list": {"value": [value]}} for name, value in row.items()}
    return tf.train.Example(features={"feature": features})


FORMS = {
    "dicts": iter,
    "pandas": pd.DataFrame,
    "arrays": lambda rows: pd.DataFrame(rows).to_dict("list"),
    "arrow": pa.Table.from_pylist,
    "examples": lambda rows: list(map(example, rows)),
    "bytes": lambda rows: [example(row).SerializeToString() for row in rows],
}


@pytest.fixture
def client(ranker):
    with Client(ranker.target, "model", timeout=60) as client:
        yield client


@pytest.mark.parametrize("candidates_as", FORMS.values(), ids=FORMS)
def test_every_form_is_merged_alike(client, ranker, candidates_as):
    cases = [
        ([{"item": 1}, {"item": 2}], "rank"),
        ([{"user": 8, "slot": 2}, {"user": 8, "slot": 3}] * 40, "rank"),
        ([{"user": 8}, {"user": 9}], "predict"),
    ]
    context = {"user": 7, "slot": 1}
    for context_as in FORMS.values():
        for candidates, route in cases:
            ranker.scored = []
            client.rank(context_as([context]), candidates_as(candidates))
            assert ranker.scored == [context | row for row in candidates]
            assert ranker.scoring_calls()[-1] == route


def test_a_dict_of_arrays_may_hold_no_candidates(client, ranker):
    assert client.rank({"user": 7}, {"item": pd.Series([])})["logits"].shape == (0, 1)
    assert ranker.scoring_calls() == []


def test_encoding_keeps_every_label_and_the_weight_and_the_group(client):
    row = {"item": 3, "seen": "yes", "a/b 北": 2, "minutes": 1.5, "weight": 2.0, "request": "r"}
    encoded = client.encode([row | {"unread": 1}, {"item": 4, "Seen": "no"}])
    examples = map(tf.train.Example.FromString, encoded)
    assert list(map(values_in, examples)) == [row, {"item": 4, "seen": "no"}]


def test_a_blank_cell_of_a_table_is_missing_whatever_the_context_says(client, ranker):
    client.rank(pd.Series({"user": 7, "slot": 1}), pd.DataFrame({"Slot": [2, None]}))
    assert ranker.scored == [{"user": 7, "slot": 2}, {"user": 7}]


def test_without_a_schema_one_float_makes_the_merged_feature_float(client, ranker):
    del ranker.signatures.signature_def["schema"]
    client.rank({"slot": 1.5}, [{"item": 1}, {"slot": 2}])
    assert [repr(row["slot"]) for row in ranker.scored] == ["1.5", "2.0"]
    client.rank(example({"user": 7, "item": 1}), pd.DataFrame({"item": [5]}))
    assert ranker.scored[-1] == {"user": 7, "item": 5}


def test_a_table_is_warned_of_only_for_what_the_context_lacks_too(client, ranker, caplog):
    more = [{"name": name, "kind": "int64"} for name in ("only_in_context", "nowhere")]
    ranker.schemas[1]["features"] += more
    client.rank({"only_in_context": 1}, pd.DataFrame({"item": [1]}))
    assert "'nowhere'" in caplog.text
    assert "only_in_context" not in caplog.text


@pytest.mark.parametrize(
    ("context", "candidates", "message"),
    [
        ([{"item": 1}, {"item": 2}], {"user": 7}, "The context must be one row, but has 2"),
        ([], [{"item": 1}], "The context must be one row, but has 0"),
        ({"user": [7, 8]}, [{"item": 1}], "The context, feature 'user': .* has 2 values"),
        (None, [{"item": 1}], "The context is None"),
        (b"\xff", [{"item": 1}], "The context is not a serialized"),
        ({"user": 7}, [3, 4], "Candidate 0 is 3"),
        ({"user": 7}, [b"", b"\xff"], "Candidate 1 is not a serialized"),
        ({"user": 7}, pd.DataFrame({"item": ["1"] * 99 + ["x"]}), "Candidate 99, feature 'item'"),
        ({}, pd.DataFrame({"film": [1]}), "The table of candidates has none"),
    ],
)
def test_bad_input_is_named(client, context, candidates, message):
    with pytest.raises(WideDeepError, match=f"^{message}"):
        client.rank(context, candidates)
