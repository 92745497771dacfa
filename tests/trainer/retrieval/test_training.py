import json
import shutil

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

from widedeep import api
from widedeep.core import WideDeepError
from widedeep.model.retrieval.histories import Histories
from widedeep.model.retrieval.towers import RepeatBonus
from widedeep.trainer.retrieval.sampler import Sampler
from widedeep.trainer.retrieval.validation import best_weight
from widedeep.trainer.stored.model_dir import ModelDir
from widedeep.trainer.stored.trained import TrainedModel

COLUMNS = {"user": "user", "item": "film", "time": "time"}


def test_both_kinds_of_events_beat_popularity(recommender, impressions):
    assert recommender.metrics["hit_rate@10"] > 0.55 > 0.2 > recommender.popular["hit_rate@10"]
    assert impressions.metrics["hit_rate@10"] > 0.85 > 0.35 > impressions.popular["hit_rate@10"]
    assert impressions.metrics["auc"] > 0.9 and "auc" not in recommender.metrics
    assert recommender.validated_on.startswith("the latest 206 events") and recommender.refit_steps


def test_a_candidates_chance_is_how_often_it_is_one():
    counts = np.array([90, 0, *[4] * 20, *[1] * 30], np.float32)
    sampler, random = Sampler(counts), np.random.default_rng(0)
    times, chances, steps = np.zeros(len(counts)), np.zeros(len(counts)), 600
    candidates = tf.function(lambda chosen, seed: sampler.candidates(chosen, 16, seed))
    for step in range(steps):
        chosen = random.choice(len(counts), 8, p=counts / counts.sum()).astype(np.int32)
        places, logs = (each.numpy() for each in candidates(chosen, np.array([0, step])))
        assert set(chosen) <= set(places) and len(set(places)) == len(places)
        times[places] += 1
        chances[places] = np.exp(logs)
    assert times[1] == 0
    for alike in (slice(0, 1), slice(2, 22), slice(22, None)):
        assert times[alike].mean() / steps == pytest.approx(chances[alike].mean(), rel=0.04)


def test_a_small_catalogue_is_used_whole():
    places, logs = Sampler(np.array([3.0, 0, 1])).candidates(tf.constant([0]), 16, [0, 0])
    assert (list(places.numpy()), list(logs.numpy())) == ([0, 2], [0, 0])


def test_a_repeat_bonus_grows_with_the_log_of_the_count():
    histories = Histories(*map(tf.constant, ([0, 0, 0, 1], [2, 1, 0, 0], [1, 2, 1, 1], 2)))
    bonus = RepeatBonus(4, 3)(histories, tf.ones([3, 4]))
    scores = histories.added_to(tf.zeros([2, 2]), bonus)
    assert scores.numpy() == pytest.approx(np.array([[0, 2 + np.log(2)], [0, 2]]))
    assert histories.hold(tf.constant([[0, 2], [1, 2]])).numpy().tolist() == [[0, 1], [1, 0]]


def test_the_ranker_is_used_only_for_a_sure_gain():
    gains = np.zeros((400, 3))
    gains[:3, 1], gains[:2, 2] = 1, 1
    assert best_weight(gains) == 0
    gains[:9, 2] = 1
    assert best_weight(gains) == 2


@pytest.mark.slow
def test_converted_events_resume_to_the_weights_of_an_unbroken_run(
    film_tables, tmp_path, final_weights
):
    events = film_tables[0]
    settings = {"train.patience": 0, "events.softmax_items": 16, "events.ranker_weight": 0}
    api.convert(events=events, **COLUMNS, output=tmp_path / "shards", set=settings)
    for name, steps in (("broken", 8), ("broken", 16), ("whole", 16)):
        limit = {"train.max_steps": steps}
        api.train(train=tmp_path / "shards", model_dir=tmp_path / name, set=limit)
    assert final_weights(tmp_path / "broken") == final_weights(tmp_path / "whole")


def test_a_warm_start_takes_in_new_users_and_items(recommender, tmp_path):
    """New users watch f120, which had no events, and a film that the parent has never seen."""
    start, items = recommender.past["time"].max() + 1, recommender.items
    films = ["f0", "f6", "f120", "fresh"]
    day = [(1000 + n, film, start + n) for n in range(40) for film in films]
    arguments = {
        "events": pd.DataFrame(day, columns=["user", "film", "time"]),
        "users": pd.concat(
            [recommender.users, recommender.users[:40].assign(user=range(1000, 1040))]
        ),
        "items": pd.concat([items, items[:1].assign(film="fresh")]),
        "warm_start": recommender.export.parent,
        "model_dir": tmp_path,
        "set": {"train.max_steps": 24},
    }
    result = api.train(**arguments)
    first = json.loads((tmp_path / "summary.json").read_text())["curve"][0]
    assert result.metrics["loss"] < first["validation_loss"] - 0.5

    asked = pd.DataFrame({"user": [0, 0, 0, 3, 3], "film": [*films[:3], "f3", "f9"], "time": 1})
    found = result.model.recommend(asked, users=recommender.users.iloc[[0, 3]], k=7)
    assert found["film"][0] == "fresh"
    others = [film for film in found["film"][7:] if film not in films]
    assert {int(film[1:]) % 6 for film in others} == {3}  # as the parent learned
    assert api.train(**arguments).steps == result.steps  # a retry finds the same rows


def test_events_and_rows_do_not_mix(recommender, census_model, tmp_path):
    rows = recommender.past.assign(y=recommender.past["time"] % 2)
    config = TrainedModel.read(ModelDir(recommender.model_dir)).run.config
    events = {"events": recommender.past, **COLUMNS}
    for arguments, message in [
        ({"train": rows, "warm_start": recommender.model_dir}, "give the new ones as --events"),
        ({"train": rows, "config": config}, "give the DataFrame as --events"),
        ({"train": rows, "label": "y", "user": "user"}, "--user needs --events"),
        (events | {"warm_start": census_model.model_dir}, "no catalogue to go on from"),
        (events | {"split_key": "user"}, "--split_key is for rows"),
        (events | {"config": config, "items": recommender.items}, "Give them as --users"),
        (events | {"config": config, "users": recommender.users}, "Give them as --items"),
        (events | {"set": {"train.stop_metric": "auc"}}, "have no metric 'auc'"),
    ]:
        with pytest.raises(WideDeepError, match=message):
            api.train(**arguments, model_dir=tmp_path / "model")
    assert not list(tmp_path.iterdir())


def test_a_run_does_not_resume_with_another_catalogue(recommender, tmp_path):
    """The item that is gone has no events, so the rows are the same."""
    shutil.copytree(recommender.model_dir, tmp_path / "model")
    config = ModelDir(recommender.model_dir).read_run().config
    tables = {
        "events": recommender.past,
        "users": recommender.users,
        "items": recommender.items[:-1],
    }
    with pytest.raises(WideDeepError, match="the catalogue changed, from 132 items"):
        api.train(**tables, config=config, model_dir=tmp_path / "model")


def test_a_damaged_catalogue_is_named(recommender, tmp_path):
    shutil.copytree(recommender.model_dir, tmp_path / "model")
    (tmp_path / "model" / "_catalogue.parquet").write_bytes(b"PAR1")
    with pytest.raises(WideDeepError, match=r"_catalogue\.parquet is missing or damaged"):
        api.load(tmp_path / "model")
