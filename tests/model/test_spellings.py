"""Other spellings of a known word, from the counts to the rows that the network reads."""

from dataclasses import replace

import numpy as np
import pytest
import tensorflow as tf

from widedeep.config import Config
from widedeep.core.example import encode_example
from widedeep.model.features import fingerprint
from widedeep.model.features.profile import build_profile, count_profile, sketched_values
from widedeep.model.features.reader import FeatureReader
from widedeep.model.spec import NetworkSpec
from widedeep.model.statistics import Statistics
from widedeep.trainer.plan.vocabularies import Vocabularies, VocabularyLearner

WORD = {"type": "categorical", "kind": "bytes"}
CITIES = ["Paris", "Zürich", "new york", "St. Louis", "Acme Inc.", "PayPal", "서울", "11th"]


def config_of(features, **sections):
    label = {"column": "y", "task": "regression", "kind": "float"}
    return Config.from_dict({"label": label, "features": features, **sections})


def learned(config, values, carried=None):
    """Each feature has `values`, the commonest first."""
    learner = VocabularyLearner(FeatureReader(config), 1000, carried or Vocabularies())
    for name in learner.owners:
        text = tf.constant(values)
        learner.add(name, fingerprint(text).numpy(), 100 - np.arange(len(values)), text)
    return learner.vocabularies(1000)


def spec_of(config, found):
    numbers = [], [], np.empty((0, 2)), []
    statistics = Statistics(*numbers, dict(found.keys), np.array([0.0, 1.0]), 1.0)
    stored = replace(statistics, spellings=dict(found.spellings)).to_bytes()
    return NetworkSpec(config, Statistics.from_bytes(stored))


def read_as(values, given, carried=None, **keys):
    """The value whose row `given` gets."""
    config = config_of({"c": WORD | keys}, model={"type": "wide"})
    found = learned(config, values, carried)
    spec = spec_of(config, found)
    read = spec.reader.from_tensors({"c": tf.constant([given])})
    row = spec.transform.category_rows(read.keys, ["c"])[0, 0]
    return ["missing", "unseen", *(v.decode() for v in found.values["c"].to_pylist())][row]


@pytest.mark.parametrize(
    ("values", "given", "expected"),
    [
        *((CITIES, given, "Paris") for given in ("paris", "PARIS", "paris.", "Ｐａｒｉｓ")),
        *((CITIES, given, "Zürich") for given in ("Zu\u0308rich", "ZU\u0308RICH", "zürich")),
        *((CITIES, given, "new york") for given in ("New York", "New york", "NEW YORK")),
        (CITIES, "acme inc", "Acme Inc."),
        (CITIES, "paypal", "PayPal"),
        (CITIES, "\u1109\u1165\u110b\u116e\u11af", "서울"),
        (CITIES, "11TH", "11th"),
        (CITIES, "Pari", "unseen"),
        (["Zu\u0308rich"], "Zürich", "Zu\u0308rich"),
        # Training had both.
        (["Zürich", "zürich"], "zürich", "zürich"),
        (["Zürich", "zürich"], "zu\u0308rich", "zürich"),
        (["zürich", "Zürich"], "ZÜRICH", "zürich"),
        (["Na", "Cl"], "NA", "missing"),
        # Ids.
        (["aB3x", "Qr7t", "other"], "ab3x", "unseen"),
        (["aBcX", "qrsT", "abcd"], "ABCD", "unseen"),
        (["sku-1", "sku-2"], "SKU-1", "unseen"),
        (["007", "7", "00501"], "501", "00501"),
        (["007", "7"], "7", "7"),
        (["007", "07"], "7", "unseen"),
    ],
)
def test_the_value_that_a_spelling_is_read_as(values, given, expected):
    assert read_as(values, given) == expected


def test_the_config_is_followed():
    assert read_as(["00501"], "501", normalize=False) == "unseen"
    assert read_as([], "RED", vocabulary=["red"]) == "red"
    assert not learned(config_of({"c": WORD | {"hash_buckets": 9}}), CITIES).spellings


def test_bytes_that_are_no_text_stay_exact():
    found = learned(config_of({"c": WORD}), [b"caf\xe9", b"tea"])
    assert set(found.spellings["c"][:, 1]) == {fingerprint("tea").numpy()}


def test_a_day_in_lower_case_goes_on_training_the_known_words():
    config = config_of({"c": WORD})
    second = learned(config, ["rome", "lyon", "paris"], learned(config, ["Paris", "Rome"]))
    assert second.values["c"].to_pylist() == [b"Rome", b"Paris", b"lyon"]
    counts = second.counts.features["c"].of(second.keys["c"])
    assert counts.tolist() == [99 + 100, 100 + 98, 99]
    assert read_as(["LYON"], "paris", second) == "Paris"


def test_the_profile_counts_the_requests_that_hold_each_word():
    config = config_of({"c": WORD | {"list": True}}, model={"type": "wide"})
    spec = spec_of(config, learned(config, CITIES))
    rows = [
        ["Paris", "paris"],
        ["Paris", "Zürich"],
        ["", ""],
        ["PARIS", ""],
        ["Lyon", ""],
        ["", ""],
    ]
    values = spec.reader.from_tensors({"c": tf.constant(rows)})
    [entry] = build_profile(spec, values, np.array([7, 7, 8, 9, 5, 5]))
    assert entry.counts == [2, 1, 4, 1, 0]
    expected = {"by_cell": [2, 1, 2, 1, 0], "with_a_value": 3, "with_another_value": 2}
    assert entry.requests.model_dump() == expected | {"total": 4}


@pytest.mark.parametrize("in_function", [False, True])
def test_crosses_lists_and_drift_read_a_spelling_as_its_word(in_function):
    shared = WORD | {"shared_embedding": "cities", "embedding_dim": 2}
    features = {"city": shared, "visited": shared | {"list": True}}
    features["hashed"] = WORD | {"hash_buckets": 10**6, "embedding_dim": 2}
    crosses = [{"features": [name, "hashed"]} for name in ("city", "visited")]
    config = config_of(features, crosses=crosses)
    spec = spec_of(config, learned(config, CITIES))

    def rows(city, visited, hashed="a"):
        cells = {"city": [city], "visited": visited, "hashed": [hashed]}
        fields = ((name, "bytes", [v.encode() for v in cell]) for name, cell in cells.items())
        return tf.constant([encode_example(fields)])

    usual, odd = rows("Paris", ["Zürich", "Paris"]), rows("PARIS", ["zu\u0308rich", "paris"])
    profile = build_profile(spec, spec.reader.from_examples(odd), np.arange(1))
    assert profile[0].keys == [fingerprint("Paris")] and profile[0].counts == [0, 0, 1, 0]

    def encode(examples):
        transform, values = spec.new_transform(in_function), spec.reader.from_examples(examples)
        drift = (
            count_profile(profile, spec, transform, values),
            sketched_values(spec, transform, values),
        )
        return tf.nest.flatten((transform(values), drift), expand_composites=True)

    encode = tf.function(encode, autograph=False) if in_function else encode
    others = rows("Lyon", ["Zürich", "Paris"]), rows("Paris", ["Zürich", "Paris"], "A")
    first, same, *differing = (
        [t.numpy().tolist() for t in encode(e)] for e in (usual, odd, *others)
    )
    assert same == first and first not in differing
