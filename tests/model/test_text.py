"""How the graph splits a text, and which columns are taken as text."""

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

from widedeep import api
from widedeep.config import Config
from widedeep.data.inference.infer import infer_config
from widedeep.model.features import fingerprint
from widedeep.model.features.reader import FeatureReader


def read(texts, **keys):
    label = {"column": "y", "task": "regression", "kind": "float"}
    features = {"t": {"type": "text", "kind": "bytes", **keys}}
    reader = FeatureReader(Config.from_dict({"label": label, "features": features}))
    return reader.from_tensors({"t": tf.constant(texts, tf.string)}).lists["t"]


def items_of(texts, **keys):
    items = read(texts, **keys)
    np.testing.assert_array_equal(items.keys.values, fingerprint(items.text))
    return [
        "|".join(map(bytes.decode, row)) for row in items.keys.with_values(items.text).to_list()
    ]


CASES = {
    "great": "great",
    "  GREAT.": "great",
    "Great!": "great|great !|!",
    "not good, NOT good": "not|not good|good|good not",
    "Don't": "dont",
    "don\u2019t": "dont",
    "ÜBER-Maß": "über|über maß|maß",
    "Привет\tмир\n": "привет|привет мир|мир",
    "नमस्ते": "नमस्ते",
    "很好，4K": "很|很 好|好|好 4k|4k",
    "ok👍": "ok|ok 👍|👍",
    b"a\xff\x00B": "a|a b|b",
    "": "",
    " NA ": "",
    "...": "",
}


def test_a_text_gives_each_lower_cased_word_and_pair_once():
    assert items_of(list(CASES)) == list(CASES.values())
    assert items_of([]) == []
    assert items_of([""]) == [""]


def test_a_long_text_keeps_its_first_words_and_they_weigh_less():
    assert items_of(["a b c", "d e " + "f " * 10**6], max_length=2) == ["a|a b|b", "d|d e|e"]
    weights = read(["a", " ".join(map(str, range(41)))]).weights.numpy()
    np.testing.assert_allclose(weights, [3] + [1] * 81, 1e-6)


def phrases(words, sizes, count, glue=" "):
    random = np.random.default_rng(0)
    distinct = [glue.join(random.choice(words, random.choice(sizes))) for _ in range(count)]
    return np.resize(distinct, 3000)


WORDS = [a + b + c for a in "bcdfghklmn" for b in "aeiou" for c in "prstv"]
COLUMNS = {
    "review": (phrases(WORDS, range(5, 40), 3000), "text"),
    "query": (phrases(WORDS, [1, 2, 3], 3000), "text"),
    "title": (phrases(WORDS[:60], [2, 3], 100), "text"),
    "notice": (phrases(WORDS[:60], [12], 25), "text"),
    "comment": (phrases(list("这个很好不太喜欢质量差快递"), range(5, 20), 3000, ""), "text"),
    "city": (phrases(list("北京上海广州深圳"), [3], 100, ""), "categorical"),
    "job": (phrases(WORDS[:10], [2, 3], 15), "categorical"),
    "product_id": (phrases(WORDS[:60], [3], 100), "categorical"),
    "seen": (phrases([f"i{n}" for n in range(300)], range(2, 9), 3000), "list"),
}


def test_free_text_is_inferred_however_short_or_repeated():
    table = pd.DataFrame({name: cells for name, (cells, _) in COLUMNS.items()})
    table["y"] = np.random.default_rng(1).integers(2, size=len(table))
    features = infer_config(table, None, ["y"]).config.features
    found = {name: "list" if each.is_list else each.type for name, each in features.items()}
    assert found == {name: wanted for name, (_, wanted) in COLUMNS.items()}
    features = infer_config(table, None, ["y"], ["title"], (), {"features.query.normalize": False})
    assert {features.config.features[name].type for name in ("title", "query")} == {"categorical"}


@pytest.mark.slow
def test_a_model_learns_word_pairs_from_raw_strings(tmp_path):
    random = np.random.default_rng(0)
    denied, good = random.integers(2, size=(2, 3000))
    texts = [
        f"{start} {'not ' * no}{('bad', 'good')[yes]}"
        for start, no, yes in zip(phrases(WORDS, [4], 3000), denied, good, strict=True)
    ]
    keys = {"model.type": "wide", "model.members": 1, "train.wide.learning_rate": 0.5}
    table = pd.DataFrame({"review": texts, "y": denied != good})
    model = api.train(
        train=table, label="y", set=keys | {"train.epochs": 4}, model_dir=tmp_path
    ).model
    rows = pd.DataFrame({"review": ["It is GOOD.", "Not good", "so bad...", "not bad at all"]})
    assert model.predict(rows)["prediction"].tolist() == [True, False, False, True]


@pytest.mark.slow
def test_texts_that_were_learned_by_heart_do_not_make_new_scores_look_moved(tmp_path):
    labels = np.random.default_rng(1).integers(2, size=3000)
    table = pd.DataFrame({"review": phrases(WORDS, [30], 3000), "y": labels})
    keys = {"model.type": "wide", "model.auto_crosses": False, "train.wide.learning_rate": 0.1}
    keys |= {"train.epochs": 3, "train.patience": 0}
    folders = {"model_dir": tmp_path / "model", "export_dir": tmp_path / "export"}
    export = api.train(train=table[:1500], label="y", set=keys, **folders).export
    seen, new = (api.drift(model=export, data=rows) for rows in (table[:1500], table[1500:]))
    assert seen.scores[0].shift > 5 * new.scores[0].shift
