"""Vocabularies over a chain of warm starts, without the training in between."""

from dataclasses import replace

import numpy as np
import pytest
import tensorflow as tf

from widedeep.config import Config
from widedeep.model.features import fingerprint
from widedeep.model.features.reader import FeatureReader
from widedeep.trainer.plan.vocabularies import Vocabularies, VocabularyLearner
from widedeep.trainer.stored.plan import CarriedCounts


def days(*counts_by_day, decay=None, **keys):
    """Each day's vocabulary, and the last counts. A day has 100 rows, unless it says `rows`."""
    label = {"column": "y", "task": "regression", "kind": "float"}
    item = {"type": "categorical", "kind": "bytes", **keys}
    reader = FeatureReader(Config.from_dict({"label": label, "features": {"item": item}}))
    learned, found = Vocabularies(), []
    for counts in map(dict, counts_by_day):
        rows = counts.pop("rows", 100)
        stored = CarriedCounts.from_bytes(learned.counts.to_bytes())
        carried = replace(learned, counts=stored.scaled(stored.decay_factor(rows, decay)))
        learner, text = VocabularyLearner(reader, 5000, carried), tf.constant(list(counts))
        learner.add("item", fingerprint(text).numpy(), np.array(list(counts.values())), text)
        learned = learner.vocabularies(rows)
        values = [value.decode() for value in learned.values["item"].to_pylist()]
        assert (
            fingerprint(tf.constant(values, tf.string)).numpy().tolist()
            == learned.keys["item"].tolist()
        )
        found.append(values)
    return found, lambda name: learned.counts.features["item"].of(fingerprint([name]).numpy())[0]


def test_an_id_seen_four_times_a_day_enters_and_a_dead_one_leaves():
    day = {"steady": 20, "slow": 4, "rare": 1}
    found, count = days(day | {"dead": 7}, day, day, day)
    # 7 decays to 4.9, 3.43 and 2.401, which is under half of 5.
    assert found == [["steady", "dead"], *[["steady", "slow", "dead"]] * 2, ["steady", "slow"]]
    assert count("slow") == pytest.approx(4 * (1 + 0.7 + 0.49 + 0.343))
    assert count("dead") == pytest.approx(2.401)


def test_within_max_size_the_dead_make_room_first():
    found, _ = days({"a": 50, "b": 30, "c": 6}, {"b": 1, "new": 4}, {"b": 1, "new": 4}, max_size=2)
    assert found == [["a", "b"], ["b", "a"], ["b", "new"]]


def test_a_small_update_forgets_little():
    update = {"rows": 10, "other": 1}
    found, count = days({"rows": 1000, "old": 5}, update, update, update)
    assert found[-1] == ["old"] and count("old") == pytest.approx(5 * 0.99**3)


@pytest.mark.parametrize(("decay", "last"), [(0, ["b"]), (1, ["b", "a"])])
def test_the_decay_can_be_set(decay, last):
    assert days({"a": 5}, *[{"b": 9}] * 3, decay=decay)[0][-1] == last


def test_counting_takes_a_parents_spellings_as_their_usual_keys():
    known = Vocabularies(spellings={"city": np.array([[3, 30], [5, 50]])})
    keys = tf.constant([[3, 3], [4, 5]], tf.int64)
    assert known.usual_keys(keys, ["item", "city"]).numpy().tolist() == [[3, 30], [4, 50]]
    assert known.usual_keys(keys[:, 0], ["city"]).numpy().tolist() == [30, 4]
