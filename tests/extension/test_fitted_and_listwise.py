"""A target encoding, a tokenizer and a listwise head, each added by one file."""

import json
from math import log

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

from widedeep import api
from widedeep.config import schema_of
from widedeep.data.shards.prepare import prepare_shards
from widedeep.model.batch import TrainingBatch
from widedeep.model.features import fingerprint
from widedeep.model.heads import HEADS
from widedeep.model.spec import NetworkSpec
from widedeep.serving.runtime import SavedModel
from widedeep.trainer.input import batches, groups, split
from widedeep.trainer.input.batches import InputPipeline
from widedeep.trainer.input.work_queue import WorkQueue
from widedeep.trainer.plan.planner import make_plan
from widedeep.trainer.stored.model_dir import ModelDir

EXTENSIONS = ("target_encoding.py", "tokenizer.py", "listwise_head.py")
CHOICE = {"column": "picked", "task": "choice", "kind": "int64", "classes": [0, 1]}
SELLER, TITLE = {"type": "label_rate", "kind": "bytes"}, {"type": "words", "kind": "bytes"}
CONFIG = {
    "label": CHOICE,
    "features": {"seller": SELLER, "title": TITLE},
    "data": {"group": "request"},
    "model": {"hidden_units": [8], "members": 2},
    "train": {"max_steps": 96, "wide": {"learning_rate": 0.1}},
}


def offers(requests, seed=0):
    """Requests of two to six offers, scattered over the table. The best `appeal` tends to win."""
    random = np.random.default_rng(seed)
    request = np.repeat(np.arange(requests), random.integers(2, 7, requests))
    seller, word = random.integers(0, 40, len(request)), random.integers(0, 4, len(request))
    titles = np.array(["The BROKEN one", "the old one", "The new one.", "the Great! one"])
    table = pd.DataFrame({"request": request, "seller": seller.astype(str), "title": titles[word]})
    table["appeal"] = word + 2.0 * (seller % 2)
    utility = table["appeal"] + random.gumbel(size=len(table))
    table["picked"] = (utility == utility.groupby(request).transform("max")).astype(int)
    return table.sample(frac=1, random_state=seed)


def train(folder, table=None, **arguments):
    table = offers(1000) if table is None else table
    return api.train(
        train=table, config=api.Config.from_dict(CONFIG), model_dir=folder, **arguments
    )


def planned(table, config, folder):
    config = api.Config.from_dict(config)
    rows = split.split_rows(config, prepare_shards(table, config, folder))
    plan = make_plan(config, rows)
    return NetworkSpec(plan.config, plan.statistics), rows


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("extension")
    return train(folder / "model", export_dir=folder / "export")


@pytest.mark.slow
def test_the_export_ranks_in_a_process_without_the_extensions(model, run_cli, tmp_path):
    (table := offers(300, seed=1)).to_csv(tmp_path / "new.csv", index=False)
    flags = ["--model", model.export, "--data", tmp_path / "new.csv"]
    assert run_cli("predict", *flags, "--output", tmp_path / "scores.csv").returncode == 0
    scores = pd.read_csv(tmp_path / "scores.csv")["probability"].to_numpy()
    assert np.corrcoef(np.log(scores / (1 - scores)), table["appeal"])[0, 1] > 0.95
    report = json.loads(run_cli("evaluate", *flags, "--json").stdout)
    assert report["metrics"]["gauc"] > 0.8
    assert {each["feature"]: each["level"] for each in report["drift"]}["title"] == "stable"

    titles = np.array([b"great", b"The GREAT one!", b"broken", b""], object)
    with SavedModel(model.export) as saved:
        inputs = {"title": titles, "seller": np.array([b"1"] * 4, object)}
        great, spelled, broken, _ = saved.run("features", inputs)["logits"][:, 0]
    assert spelled == pytest.approx(great, abs=1e-5) and great > broken + 1
    assert set(model.model.embeddings("title").index) == {"broken", "old", "new", "great"}
    assert (api.load(model.export).explain(table[:50])[["seller", "title"]].std() > 0.3).all()


@pytest.mark.slow
def test_they_resume_and_warm_start(model, tmp_path, final_weights):
    train(tmp_path / "resumed", set={"train.max_steps": 40})
    assert final_weights(train(tmp_path / "resumed").model_dir) == final_weights(model.model_dir)

    today = offers(1000, seed=2).assign(title="great")  # which is no stop word to the parent
    warm = train(tmp_path / "warm", today, warm_start=model.model_dir, set={"train.max_steps": 1})
    then, now = (ModelDir(each.model_dir).read_statistics().states for each in (model, warm))
    assert sorted(now["title"]["stop_words"]) == sorted(fingerprint(["the", "one"]).numpy())
    rows = [state["seller"]["sums"][..., 1].sum() for state in (then, now)]
    assert rows == pytest.approx([len(offers(1000)), 0.7 * len(offers(1000)) + len(today)])
    summary = ModelDir(warm.model_dir).read_summary()
    assert summary["curve"][0]["validation_loss"] < 0.9 * summary["validation"]["constant_loss"]


def test_the_softmax_by_hand_keeps_the_members_apart():
    """The picked rows have the odds 3:1 and 1:1:2 in the first member, and even in the second."""
    head = HEADS["choice"](schema_of(api.Config.from_dict(CONFIG)), np.array([0.5, 0.5]))
    requests = tf.constant([7, 9, 7, 9, 9], tf.int64)
    batch = TrainingBatch({}, tf.constant([1, 1, 0, 0, 0]), tf.ones(5), requests)
    logits = tf.math.log([[3.0], [1], [1], [1], [2], *[[1]] * 5])
    expected = [-log(3 / 4), -log(1 / 4), 0, 0, 0, -log(1 / 2), -log(1 / 3), 0, 0, 0]
    np.testing.assert_allclose(head.training_loss(logits, batch.by_members(2)), expected, 1e-6)


@pytest.mark.parametrize("members", [1, 3])
@pytest.mark.slow
def test_no_reader_shows_a_row_its_own_label(members, tmp_path, monkeypatch):
    """Each id has one row, so out of fold its rate is the prior, whatever its label."""
    monkeypatch.setattr(split, "SAMPLE_ROWS", 300)  # so that the counting pass is one of its own
    table = pd.DataFrame({"id": [f"id{n}" for n in range(1000)], "y": np.arange(1000) % 2})
    config = {
        "label": CHOICE | {"column": "y", "task": "binary"},
        "features": {"id": SELLER | {"buckets": 1 << 15}},
        "data": {"shard_rows": 350},
        "model": {"type": "wide", "members": members},
    }
    spec, rows = planned(table, config, tmp_path)
    assert spec.statistics.states["id"]["sums"][..., 1].sum() == rows.training.rows
    spec.__dict__["transform"] = lambda values: {"rate": values.numbers[:, 0]}
    monkeypatch.setattr(spec, "new_transform", lambda in_function: spec.transform)
    whole = InputPipeline(rows.training, spec, 50, False, rows.folds)
    share = InputPipeline(rows.training.share(1, 2), spec, 50, False, rows.folds)
    held_out = InputPipeline(rows.validation, spec, 50, False, rows.folds, validates=True)
    queue, taken = WorkQueue(whole, 2), tf.Variable(0, dtype=tf.int64)
    queued = tf.function(lambda: queue.batches(0, taken), autograph=False)()
    for dataset in (whole.batches(0), share.batches(0), held_out.first_rows(1000), queued):
        rates = np.concatenate([batch.inputs["rate"] for batch in dataset.take(20)])
        assert (np.abs(rates - 0.5) > 0.05).mean() < 0.06  # a few ids share a bucket
    own = spec.reader.read(rows.training_sample.columns).numbers
    assert (np.abs(own - 0.5) > 0.1).mean() > 0.94


@pytest.mark.slow
def test_every_reader_gives_whole_groups(tmp_path, monkeypatch):
    monkeypatch.setattr(batches, "WINDOW_ROWS", 256)
    table = pd.concat([offers(300), offers(30).assign(request=-1)])  # one spans several batches
    config = CONFIG | {"features": {"title": TITLE}, "model": {"type": "wide", "members": 1}}
    config["data"] = {"group": "request", "shard_rows": 500}
    spec, rows = planned(table, config, tmp_path)
    sizes = table["request"].value_counts()
    sizes.index = fingerprint(sizes.index.astype(str)).numpy()

    def requests(dataset, count=-1):
        found = [pd.Series(batch.group).value_counts() for batch in dataset.take(count)]
        assert all(len(each) and (each == sizes[each.index]).all() for each in found)
        return [sorted(each.index) for each in found]

    def epoch(pipeline):
        return sorted(np.concatenate(requests(pipeline.batches(0), pipeline.steps_per_epoch)))

    whole = InputPipeline(rows.training, spec, 32, False)
    held_out = np.concatenate(
        requests(InputPipeline(rows.validation, spec, 32, False).first_rows(999))
    )
    assert sorted([*epoch(whole), *held_out]) == sorted(sizes.index)
    shares = [InputPipeline(rows.training.share(n, 2), spec, 32, False) for n in range(2)]
    assert sorted([*epoch(shares[0]), *epoch(shares[1])]) == epoch(whole)
    order = requests(whole.batches(0), 2 * whole.steps_per_epoch)
    assert order[: whole.steps_per_epoch] != order[whole.steps_per_epoch :]
    assert requests(whole.batches(0, 21), len(order) - 21) == order[21:]
    queue, taken = WorkQueue(whole, 2), tf.Variable(0, dtype=tf.int64)
    queued = requests(tf.function(lambda: queue.batches(0, taken), autograph=False)(), 60)
    assert set(np.concatenate(queued)) == set(epoch(whole))


def test_a_listwise_loss_needs_groups_of_a_usual_size(tmp_path, monkeypatch):
    with pytest.raises(api.WideDeepError, match="Give its column as --group"):
        train(tmp_path, set={"data.group": None})
    with pytest.raises(api.WideDeepError, match="no column 'request', the group, which the loss"):
        train(tmp_path, eval=offers(10).drop(columns="request"))
    monkeypatch.setattr(groups, "MAX_GROUP_ROWS", 5)
    with pytest.raises(api.WideDeepError, match="One 'request' has 6 rows"):
        train(tmp_path)
