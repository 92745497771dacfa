"""What the client's log holds."""

import asyncio
import hashlib
import random
import time
import uuid
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import tensorflow as tf

from widedeep.serving import AsyncClient, Client, ServingError, WideDeepError

from ..ranking_server import ranking_schema
from ..scripted_server import failing, schema_with
from .reading import files_in, ids_in, logged, own_keys, row_of


def example(**values):
    features = {name: {"int64_list": {"value": [value]}} for name, value in values.items()}
    return tf.train.Example(features={"feature": features})


def test_a_row_is_logged_with_its_call_and_its_score(scripted, tmp_path):
    scripted.constants = {
        "probabilities": lambda xs: [[0.0, x.int64_list.value[0] / 64] for x in xs]
    }
    before = int(time.time())
    with Client(scripted.target, "m", log_to=tmp_path, batch_size=100) as client:
        result = client.predict([{"x": x, "unread": 1} for x in range(300)], request_id=7)
        scripted.schemas[2] = schema_with("int64")
        unnamed = client.predict({"x": 16})
        client.predict([])
        scripted.script = [failing("INTERNAL")]
        with pytest.raises(ServingError):
            client.predict({"x": 1})
    rows = logged(tmp_path)
    times = [row.pop("widedeep/time") for row in rows]
    assert before <= min(times) <= max(times) <= time.time()
    assert files_in(tmp_path)[0].parent.name == f"{datetime.fromtimestamp(times[0], UTC):%F}"
    calls = [*((result.request_id, x, 1, x) for x in range(300)), (unnamed.request_id, 0, 2, 16)]
    assert result.request_id == "7"
    assert rows == [
        {"widedeep/request_id": id, "widedeep/row": row, "widedeep/version": version}
        | {"x": x, "widedeep/score": x / 64}
        for id, row, version, x in calls
    ]
    assert not list(tmp_path.glob(".*"))


def test_ids_are_text_and_new_ones_ignore_the_programs_seed(scripted):
    named = uuid.uuid4()
    given = [np.int64(2**62 + 1), 0, 7.0, b"a", "北 ", named]
    with Client(scripted.target, "m") as client:
        texts = [client.predict({"x": 1}, request_id=one).request_id for one in given]
        assert texts == [str(2**62 + 1), "0", "7", "a", "北 ", str(named)]
        made = set()
        for nothing in (None, None, "", float("nan")):
            random.seed(0)
            made.add(client.predict([], request_id=nothing).request_id)
    assert list(map(len, made)) == [32] * 4


@pytest.mark.parametrize("rate", [0, 0.3])
def test_whole_calls_are_sampled_by_the_documented_hash(scripted, tmp_path, rate):
    with Client(scripted.target, "m", log_to=tmp_path, log_rate=rate) as client:
        ids = [client.predict([{"x": 1}] * 2, request_id=n or None).request_id for n in range(60)]
    hashes = {id: hashlib.sha256(f"widedeep/{id}".encode()).hexdigest() for id in ids}
    chosen = [id for id in ids if int(hashes[id][:16], 16) < rate * 2**64]
    assert ids_in(tmp_path) == [id for id in chosen for _ in range(2)]
    assert len(chosen) == pytest.approx(60 * rate, abs=6)


@pytest.mark.parametrize("make", [Client, AsyncClient])
@pytest.mark.parametrize(
    "options",
    [
        *({"log_rate": rate} for rate in (-0.1, 1.5, float("nan"), "0.5", None)),
        *({"log_to": folder} for folder in ("s3://bucket/log", "", 3)),
    ],
)
def test_wrong_arguments_are_refused_at_once(make, options):
    with pytest.raises(WideDeepError, match=f"{next(iter(options))} must be"):
        make("127.0.0.1:1", "m", **options)


@pytest.mark.parametrize(
    ("task", "outputs", "score"),
    [
        (
            "multiclass",
            {"probabilities": [[0.25, 0.25, 0.5]], "logits": [[1.0]]},
            [0.25, 0.25, 0.5],
        ),
        ("regression", {"predictions": [[3.5]]}, 3.5),
        ("binary", {"scores": [[0.25, 0.75]]}, 0.75),
        ("binary", {"outputs": [[0.75]]}, 0.75),
        (None, {"probabilities": [[0.25, 0.75]], "logits": [[1.0]]}, 0.75),
        (None, {"scores": [[0.75, 0.25]]}, [0.75, 0.25]),
        (None, {"y": np.float64([2.5]), "loss": 1.0}, 2.5),
        (None, {"a": [1.0], "b": [2.0]}, None),
    ],
)
def test_the_score_of_each_kind_of_model(scripted, tmp_path, task, outputs, score):
    scripted.constants, scripted.schemas = outputs, {1: schema_with("int64", task=task)}
    if not task:
        del scripted.signatures.signature_def["schema"]
    with Client(scripted.target, "m", log_to=tmp_path) as client:
        client.predict({"x": 1, "widedeep/row": 9})
    (row,) = logged(tmp_path)
    assert (row["x"], row["widedeep/row"], row.get("widedeep/score")) == (1, 0, score)


def test_each_label_has_a_score(ranker, tmp_path):
    ranker.constants = {
        "probabilities": [[0.75, 0.25]],
        "seen/probabilities": [[0.75, 0.25]],
        "a/b 北/probabilities": [[0.5, 0.125, 0.375]],
    }
    with Client(ranker.target, "m", log_to=tmp_path) as client:
        client.predict({"item": 2})
    assert {key: value for key, value in logged(tmp_path)[0].items() if "score" in key} == {
        "widedeep/score": 0.25,
        "widedeep/seen/score": 0.25,
        "widedeep/a/b 北/score": [0.5, 0.125, 0.375],
        "widedeep/minutes/score": 20,
    }


@pytest.mark.parametrize("signature", [None, "other"])
def test_rank_logs_whole_examples(ranker, tmp_path, signature):
    context = {"user": 5, "history": ["a", "b"], "slot": 1, "request": "r", "weight": 2}
    candidates = [{"item": 1, "seen": "yes"}, {"item": 2, "slot": 3, "weight": None}, {"item": 3}]
    options = {"log_to": tmp_path, "signature": signature, "batch_size": 2}
    with Client(ranker.target, "m", **options) as client:
        client.rank(context, candidates, request_id="r")
    assert ranker.scoring_calls() == [signature or "rank"] * 2
    rows = logged(tmp_path)
    merged = [context | candidate for candidate in candidates]
    assert own_keys(rows) == [{k: v for k, v in row.items() if v is not None} for row in merged]
    found = [(row["widedeep/row"], row["widedeep/minutes/score"]) for row in rows]
    assert found == [(0, 10), (1, 20), (2, 30)]


def test_a_candidates_label_wins_if_either_side_is_serialized(ranker, tmp_path):
    label = "a/b 北"
    context, candidates = {"user": 5, label: 1}, [{"item": 1, label: 2}, {"item": 2}]
    with Client(ranker.target, "m", log_to=tmp_path) as client:
        client.rank(example(**context), candidates)
        client.rank(context, [example(**candidate) for candidate in candidates])
    assert own_keys(logged(tmp_path)) == [context | candidate for candidate in candidates] * 2


def test_a_replayed_log_has_only_the_new_calls_keys(scripted, tmp_path):
    old = {"x": 1, "y": 0, "widedeep/row": 9, "widedeep/version": 9, "widedeep/old/score": 9}
    scripted.schemas = {1: schema_with("int64", group={"name": "widedeep/row", "kind": "int64"})}
    with Client(scripted.target, "m", log_to=tmp_path) as client:
        client.predict(example(**old), request_id="a")
        client.predict(old, request_id="a")
    new = {"widedeep/request_id": "a", "widedeep/row": 0, "widedeep/version": 1}
    for row in (rows := logged(tmp_path)):
        del row["widedeep/time"]
    assert rows == [{"x": 1, "y": 0} | new] * 2


def labelled_columns():
    return {
        "item": np.arange(80),
        "Seen": np.array(["yes", "no", None, " yes"] * 20, object),
        "minutes": np.arange(80) / 4,
        "weight": np.arange(80.0),
        "request": np.arange(80) // 8,
    }


def overwrite(columns):
    for column in columns.values():
        column[:] = column[-1]


@pytest.mark.parametrize("form", ["arrays", "frame", "arrow", "dicts"])
def test_labels_are_kept_as_by_encode_whatever_the_caller_does_next(ranker, tmp_path, form):
    columns = labelled_columns()
    rows = {
        "arrays": lambda: columns,
        "frame": lambda: pd.DataFrame(columns, copy=False),
        "arrow": lambda: pa.table(columns),
        "dicts": lambda: pa.table(columns).to_pylist(),
    }[form]()
    with Client(ranker.target, "m", log_to=tmp_path) as client:
        expected = list(map(row_of, client.encode(rows)))
        scores = client.predict(rows)["minutes/predictions"]
        overwrite(columns | ({"scores": scores} if scores.flags.writeable else {}))
        for row in rows if form == "dicts" else ():
            row.clear()
    assert expected[3] == {"item": 3, "seen": "yes", "minutes": 0.75, "weight": 3, "request": "0"}
    assert own_keys(logged(tmp_path)) == expected
    assert [row["widedeep/minutes/score"] for row in logged(tmp_path)] == list(range(0, 800, 10))


def test_a_nested_label_is_copied_too(ranker, tmp_path):
    ranker.schemas = {1: ranking_schema() | {"weight": {"name": "of.row.weight", "kind": "float"}}}
    inner = {"weight": [2]}
    with Client(ranker.target, "m", log_to=tmp_path) as client:
        client.predict([{"item": 1, "of": {"row": inner}}, {"item": 2, "of": None}])
        inner["weight"][0] = 3
    assert own_keys(logged(tmp_path)) == [{"item": 1, "of.row.weight": 2}, {"item": 2}]


def test_a_bad_label_is_left_out_with_a_warning(ranker, tmp_path, caplog):
    bad = [{"minutes": "long", "seen": "no"}, {"minutes": object()}, {"Seen": "no", "SEEN": "no"}]
    with Client(ranker.target, "m", log_to=tmp_path) as client:
        client.predict([{"item": 1} | row for row in (*bad, {"minutes": 3})])
        client.predict({"item": [1, 2], "minutes": [3]})
    items = [{"item": 1, "seen": "no"}, {"item": 1}, {"item": 1}, {"item": 1, "minutes": 3}]
    assert own_keys(logged(tmp_path)) == [*items, {"item": 1}, {"item": 2}]
    assert "in 'minutes'" in caplog.text and "unequal length" in caplog.text


def test_the_async_client_logs_each_calls_rows_together(ranker, tmp_path):
    async def call():
        async with AsyncClient(ranker.target, "m", log_to=tmp_path) as client:
            items = [{"item": item} for item in range(3)]
            calls = [client.rank({"user": n}, items, request_id=n) for n in range(20)]
            calls.append(client.predict([{"user": 20} | item for item in items], request_id=20))
            return [result.request_id for result in await asyncio.gather(*calls)]

    ids = asyncio.run(call())
    rows = [(r["widedeep/request_id"], r["user"], r["item"]) for r in logged(tmp_path)]
    assert sorted(id for id, _, _ in rows[::3]) == sorted(ids)
    assert rows == [(id, int(id), item) for id, _, _ in rows[::3] for item in range(3)]
