from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

from widedeep import api
from widedeep.config import override
from widedeep.data.shards.prepare import ShardFile, prepare_shards
from widedeep.model.spec import NetworkSpec
from widedeep.model.statistics import Statistics
from widedeep.trainer.input import batches as module
from widedeep.trainer.input.batches import InputPipeline
from widedeep.trainer.input.records import Records
from widedeep.trainer.input.work_queue import WorkQueue

ROWS = 1000


@pytest.fixture(scope="module")
def pipeline_of(tmp_path_factory):
    """Feeds whose targets are the rows' numbers."""
    config = api.Config.from_dict(
        {
            "label": {"column": "y", "task": "regression", "kind": "int64"},
            "features": {"c": {"type": "categorical", "kind": "int64", "identity_buckets": 3}},
        }
    )
    table = pd.DataFrame({"y": range(ROWS), "c": 1})
    records = Records.of(prepare_shards(table, config, tmp_path_factory.mktemp("shards")))
    statistics = Statistics([], [], np.empty((0, 2)), [], {}, np.array([0.0, 1.0]), 1.0)
    spec = NetworkSpec(override(config, ["model.type=wide"]), statistics)
    return lambda cache, pick=lambda records: records: InputPipeline(pick(records), spec, 64, cache)


def targets(batches, count=-1):
    return [batch.target.numpy().astype(int).tolist() for batch in batches.take(count)]


@pytest.mark.slow
def test_order_depends_only_on_the_seed_and_the_step(pipeline_of, monkeypatch):
    monkeypatch.setattr(module, "WINDOW_ROWS", 200)
    cached, uncached = pipeline_of(True), pipeline_of(False)
    whole = targets(cached.batches(7), 40)
    epochs = [[row for batch in whole[start : start + 16] for row in batch] for start in (0, 16)]
    assert sorted(epochs[0]) == sorted(epochs[1]) == list(range(ROWS))
    assert set(whole[0]) != set(whole[16])
    assert targets(uncached.batches(8), 1) != whole[:1]
    for step in (0, 5, 15, 16, 37):
        assert targets(uncached.batches(7, step), 40 - step) == whole[step:]
        assert targets(cached.batches(7, step), 40 - step) == whole[step:]
    assert targets(pipeline_of(True).batches(7, 5), 35) == whole[5:]


def test_held_out_rows_and_workers_shares_never_overlap(pipeline_of):
    picks = [lambda records: records.split(100)[0]]
    picks += [lambda records, n=n: records.split(100)[1].share(n, 3) for n in range(3)]
    parts = [sum(targets(pipeline_of(False, pick).first_rows(ROWS)), []) for pick in picks]  # noqa: RUF017
    assert [len(part) for part in parts] == [100, 300, 300, 300]
    assert sorted(row for part in parts for row in part) == list(range(ROWS))


def test_uneven_shards_are_shared_out_evenly():
    records = Records([ShardFile("a", 10, False), ShardFile("b", 2, False)], plain=True)
    assert records.share(0, 2).parts == [ShardFile("a", 6, False)]
    assert records.share(1, 2).parts == [
        ShardFile("a", 4, False, skip=6),
        ShardFile("b", 2, False),
    ]


def test_the_public_dataset_feeds_a_users_own_model(shop_table, shop_config):
    table = shop_table(100)
    data = api.dataset(data=table, config=api.Config.from_dict(shop_config), batch_size=100)
    [(features, labels)] = data.as_numpy_iterator()
    order = np.argsort(features["vector"][:, 0])
    table = table.iloc[np.argsort([vector[0] for vector in table["vector"]])]
    assert labels[order].tolist() == (table["bought"] == "yes").tolist()
    assert features["_id"][order].tolist() == [str(n).encode() for n in table["_id"]]
    np.testing.assert_allclose(features["unit price"][order], table["unit price"], rtol=1e-6)
    padded = [[int(item) for item in row if item] for row in features["history"][order]]
    assert padded == table["history"].tolist()


@pytest.mark.slow
def test_workers_of_any_speed_read_each_row_once_an_epoch(pipeline_of):
    def in_three_parts(records):
        [part] = records.parts
        runs = [replace(part, skip=a, rows=b - a) for a, b in ((0, 10), (10, 700), (700, ROWS))]
        return replace(records, parts=runs)

    def workers(count):
        taken = tf.Variable(0, dtype=tf.int64)
        own_batches = tf.function(lambda: queue.batches(7, taken), autograph=False)
        return [own_batches() for _ in range(count)], taken

    queue = WorkQueue(pipeline_of(False, in_three_parts), 2)
    assert [queue.piece_at(step) for step in (0, 3, 4, 16, 21)] == [0, 0, 1, 4, 5]
    [batches], _variable = workers(1)
    alone = targets(batches, 48)
    for epoch in (alone[:16], alone[16:32]):
        assert sorted(row for batch in epoch for row in batch) == list(range(ROWS))
    assert alone[0] != alone[16]

    datasets, _variable = workers(2)
    fast, slow = map(iter, datasets)
    read = [next(worker).target.numpy().tolist() for worker in [fast, fast, slow] * 4]
    assert len({alone.index(batch) for batch in read}) == 12
