"""All four clients make the same Examples of the same cells."""

import json
import random
from datetime import timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

from widedeep import api

from .drivers import EPOCH, Refusal

pytestmark = pytest.mark.slow

NAME = "价格 (net)"
DTYPES = {"int64": tf.int64, "float": tf.float32, "bytes": tf.string}


def untag(value):
    match value:
        case {"float": text}:
            return float(text)
        case {"hex": text}:
            return bytes.fromhex(text)
        case {"millis": count}:
            return EPOCH + timedelta(milliseconds=count)
        case {"range": count}:
            return list(range(count))
    return value


VECTORS = json.loads(Path(__file__).with_name("vectors.json").read_bytes(), object_hook=untag)


def schema_of(case):
    return {
        "version": 1,
        "task": "binary",
        "features": [{"name": NAME, "from_the_future": 1, **case["field"]}],
        "label": {"name": "label", "kind": "bytes"},
        "from_the_future": [],
        **case.get("rules", {}),
    }


def assert_holds(example, kind, expected):
    features = dict(tf.train.Example.FromString(example).features.feature)
    if isinstance(expected, dict):
        fractions = features.pop(f"widedeep.fraction/{NAME}").float_list.value
        assert list(fractions) == expected["fractions"]
        expected = expected["whole"]
    assert list(features) == [NAME] * bool(expected)
    parsed = tf.io.parse_single_example(example, {NAME: tf.io.VarLenFeature(DTYPES[kind])})
    expected = [item.encode() if isinstance(item, str) else item for item in expected or []]
    np.testing.assert_equal(parsed[NAME].values.numpy().tolist(), expected)


@pytest.mark.parametrize("case", VECTORS["cases"].values(), ids=VECTORS["cases"])
def test_cells_are_encoded_by_declared_type(client, case):
    rows = [{NAME: cell, "unread": 1} for cell, _ in case["gives"]]
    # Python has one encoder for a few rows and another for many.
    for padding in ([], [{NAME: None}] * 100):
        examples = client.encode(rows + padding, schema_of(case))
        assert len(examples) == len(rows + padding)
        for example, (_, expected) in zip(examples, case["gives"], strict=False):
            assert_holds(example, case["field"]["kind"], expected)

    for cell, reason in case.get("refuses", []):
        with pytest.raises(Refusal, match=r"^ROW [Rr]ow 1, feature .价格 \(net\).: ") as refusal:
            client.encode([{NAME: None}, {NAME: cell}], schema_of(case))
        assert reason in str(refusal.value), cell


def test_a_quantity_in_two_parts_is_the_same_float32_as_in_one(client):
    numbers = [hundredths / 100 for hundredths in range(-400, 400) if hundredths % 100]
    schema = schema_of(VECTORS["cases"]["lists_of_quantities"])
    for copies in (1, 70):
        example = client.encode([{NAME: numbers}] * copies, schema)[0]
        features = tf.train.Example.FromString(example).features.feature
        fractions = features[f"widedeep.fraction/{NAME}"].float_list.value
        added = np.array(features[NAME].int64_list.value) + np.array(list(fractions), float)
        np.testing.assert_array_equal(np.float32(added), np.float32(numbers))
        np.testing.assert_allclose(added, numbers, rtol=0, atol=1e-7)


def test_each_label_keeps_its_fractions(client):
    labels = [{"name": n, "kind": "int64", "task": "regression", "fractions": True} for n in "ab"]
    schema = schema_of(VECTORS["cases"]["integers"]) | {"label": labels[0], "labels": labels}
    (example,) = client.encode([{NAME: 1, "a": 1.5, "b": 2.25}], schema)
    features = tf.train.Example.FromString(example).features.feature
    assert [features[f"widedeep.fraction/{n}"].float_list.value for n in "ab"] == [[0.5], [0.25]]


def test_nested_keys_and_other_letter_cases_find_their_features(client):
    case = VECTORS["rows"]
    fields = [{"name": name, "kind": "int64"} for name in case["features"]]
    schema = schema_of({"field": {}}) | {"features": fields}
    for row, expected in case["gives"]:
        features = tf.train.Example.FromString(client.encode([row], schema)[0]).features.feature
        assert {name: features[name].int64_list.value[0] for name in features} == expected, row
    for row, reason in case["refuses"]:
        with pytest.raises(Refusal, match=f"^ROW [Rr]ow 0.*{reason}"):
            client.encode([row], schema)


@pytest.mark.parametrize("language", ["python", "go", "java"])  # C++ folds ASCII only
def test_names_are_folded_by_unicodes_rules(driver_of, language):
    keys = {"straße": "STRASSE", "café": "cafe\u0301", "id": "ＩＤ", "οδος.x": "ΟΔΟΣ.X"}
    schema = schema_of({"field": {}}) | {"features": [{"name": n, "kind": "int64"} for n in keys]}
    (example,) = driver_of(language).encode([dict.fromkeys(keys.values(), 1)], schema)
    assert tf.train.Example.FromString(example).features.feature.keys() == keys.keys()


def test_without_a_schema_the_value_sets_the_kind(client):
    for cell, kind, expected in VECTORS["without_schema"]:
        assert_holds(client.encode([{NAME: cell}])[0], kind, expected)
    for cell in ([1, "a"], [1, {"a": 2}]):
        with pytest.raises(Refusal, match=r"^ROW [Rr]ow 0, feature .x."):
            client.encode([{"x": cell}])


@pytest.mark.parametrize("row", [{}, {"Price": 3}, {"label": "yes"}])
def test_a_row_with_no_known_feature_is_refused(client, row):
    with pytest.raises(Refusal, match=r"^ROW [Rr]ow 1 has none of the model's features"):
        client.encode([{NAME: 1}, row], schema_of(VECTORS["cases"]["integers"]))


@pytest.mark.parametrize(
    "name",
    [
        *(
            "integers",
            "quantities",
            "floats",
            "decimal_comma",
            "iso_dates",
            "day_first_dates",
            "worded_dates",
        ),
        *("dates_that_lost_a_zero", "epoch_times", "zone_offsets"),
        *("numbers_in_brackets", "text_in_brackets", "brackets_in_place_of_a_separator"),
        *("numbers_as_numpy_prints_them", "text_as_numpy_prints_it"),
    ],
)
def test_damaged_text_is_read_as_python_reads_it(compiled_client, driver_of, name):
    case = VECTORS["cases"][name]
    cells = [cell for cell, _ in case["gives"] + case.get("refuses", [])]
    # Each language's JSON library has its own way with half a surrogate pair.
    texts = [cell for cell in cells if isinstance(cell, str) and "\\ud" not in cell]
    chance = random.Random(0)

    def outcome(client, text):
        try:
            example = client.encode([{NAME: text}], schema_of(case))[0]
            return str(tf.train.Example.FromString(example).features)  # in which NaN equals NaN
        except Refusal as refusal:
            return refusal.code

    for _ in range(300):
        text = list(chance.choice(texts))
        for _ in range(chance.randint(1, 2)):
            at = chance.randint(0, len(text))
            text[at : at + chance.randint(0, 1)] = chance.choice(["", *"01239+-.,:eEtTZ "])
        text = "".join(text)
        assert outcome(compiled_client, text) == outcome(driver_of("python"), text), text


def test_a_row_scores_as_it_does_from_a_file(client, visit_model, visit_rows, tmp_path):
    rows = visit_rows(40, seed=2)
    api.predict(model=visit_model.export, data=rows, output=tmp_path / "scores.parquet")
    expected = pd.read_parquet(tmp_path / "scores.parquet")["probability"]
    retyped = [
        row | {"zip": row["zip"] and int(row["zip"]), "tags": str(row["tags"])} for row in rows
    ]
    with api.serve(model_base_path=visit_model.export.parent, model_name="m", port=0) as server:
        client.connect(server.target, "m")
        for given in (rows, retyped):
            np.testing.assert_allclose(
                client.predict(given)["probabilities"][:, 1], expected, atol=1e-6
            )
