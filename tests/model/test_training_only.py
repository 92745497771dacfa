"""A training-only feature's config, values and terms, with arithmetic done by hand."""

import logging
from math import log

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

from widedeep.config import Config, schema_of
from widedeep.core import WideDeepError
from widedeep.data.inference.infer import infer_config
from widedeep.model.features.parsing import parse_fields
from widedeep.model.statistics import KnownValues
from widedeep.model.training_only import MAX_VALUES, TrainingOnlyReader, TrainingOnlyTerm

LABEL = {"column": "y", "task": "binary", "kind": "int64", "classes": [0, 1]}
NUMBER = {"type": "numeric", "kind": "float"}
CATEGORY = {"type": "categorical", "kind": "bytes"}


def config_with(slot, **sections):
    features = {"x": NUMBER, "slot": slot | {"training_only": True}}
    return Config.from_dict({"label": LABEL, "features": features} | sections)


def parsed(config, values):
    examples = [tf.train.Example() for _ in values]
    for example, value in zip(examples, values, strict=True):
        if isinstance(value, bytes):
            example.features.feature["slot"].bytes_list.value.append(value)
        elif value is not None:
            example.features.feature["slot"].float_list.value.append(value)
    serialized = tf.constant([each.SerializeToString() for each in examples])
    return parse_fields(serialized, schema_of(config).training_fields)


def test_the_schema_lists_it_apart_from_the_features():
    schema = schema_of(config_with(NUMBER))
    assert [field.name for field in schema.features] == ["x"]
    assert [field.name for field in schema.training_fields] == ["x", "slot", "y"]
    without = Config.from_dict({"label": LABEL, "features": {"x": NUMBER}})
    assert "training_only" not in schema_of(without).model_dump_json()


@pytest.mark.parametrize(
    ("slot", "sections", "message"),
    [
        (NUMBER | {"side": "deep"}, {}, "side does not apply with training_only"),
        (NUMBER | {"context": True}, {}, "context does not apply"),
        (CATEGORY | {"list": True}, {}, "one number or one category a row"),
        ({"type": "date"}, {}, "one number or one category a row"),
        (NUMBER, {"crosses": [{"features": ["x", "slot"]}]}, "a cross cannot use 'slot'"),
        (NUMBER, {"target_encodings": [{"features": ["slot"]}]}, "encoding cannot use 'slot'"),
        (
            NUMBER,
            {"feature_columns": {"c": {"type": "numeric", "feature": "slot", "side": "deep"}}},
            "a feature column cannot use 'slot'",
        ),
        (NUMBER, {"features": {"x": NUMBER | {"training_only": True}}}, "every feature is"),
    ],
)
def test_any_other_use_is_refused(slot, sections, message):
    with pytest.raises(WideDeepError, match=message):
        config_with(slot, **sections)


@pytest.mark.parametrize(
    ("slot", "a", "b", "rare"), [(NUMBER, 31, 32, 0), (CATEGORY, b"top", b"side", b"foot")]
)
def test_common_values_get_places_that_a_warm_start_keeps(slot, a, b, rare):
    reader = TrainingOnlyReader(config := config_with(slot), "slot")
    rows = parsed(config, [a] * 20 + [None] * 30 + [rare] * 19)
    known = reader.count(rows, np.repeat([4.5, 1, 1], [20, 30, 19]))
    np.testing.assert_allclose(known.shares, [0.25, 0.75])
    each = parsed(config, [None, a, b, rare])
    assert reader.places(each, known).numpy().tolist() == [0, 1, MAX_VALUES, MAX_VALUES]

    later = reader.count(parsed(config, [b] * 45 + [a] * 5), np.ones(50), known)
    np.testing.assert_allclose(later.shares, [0, 0.1, 0.9])
    assert reader.places(each, later).numpy().tolist() == [0, 1, 2, MAX_VALUES]


def test_large_numbers_that_are_close_share_a_key():
    config = config_with(NUMBER)
    keys = TrainingOnlyReader(config, "slot").keys(parsed(config, [*range(33), 33, 34])).numpy()
    assert len(set(keys[:33])) == 33
    assert keys[32] == keys[33] != keys[34]


def test_the_terms_leave_the_mean_score_as_it_is():
    """A quarter of the rows have log(5), and the others 0. That is 2 times on average."""
    known = KnownValues(np.arange(2), np.array([0.25, 0.75]))
    layer = TrainingOnlyTerm("slot", known, members=1, curvature=np.array([0.0, 1.0]))
    layer.terms.assign(np.pad([[log(5) / 10] * 2], [(0, MAX_VALUES - 1), (0, 0)]))
    added, multiplied = layer(tf.constant([0, 1, MAX_VALUES])).numpy().T
    np.testing.assert_allclose(added, [0.75 * log(5), -0.25 * log(5), 0], atol=1e-4)
    np.testing.assert_allclose(np.exp(multiplied), [2.5, 0.5, 1], 1e-5)


@pytest.mark.parametrize(
    ("group", "given", "is_named"),
    [("request", None, True), ("request", True, False), ("request", False, False), (None,) * 3],
)
def test_a_position_in_a_grouped_log_is_pointed_out(group, given, is_named, caplog):
    random, rows = np.random.default_rng(0), np.arange(200)
    table = pd.DataFrame({"request": rows // 4, "position": rows % 4, "x": random.random(200)})
    keys = {"data.group": group, "features.position.training_only": given}
    keys = {key: value for key, value in keys.items() if value is not None}
    with caplog.at_level(logging.WARNING, "widedeep"):
        table = table.assign(y=random.integers(2, size=200))
        config = infer_config(table, None, ["y"], overrides=keys).config
    assert ("features.position.training_only=true" in caplog.text) == bool(is_named)
    assert config.features["position"].training_only == bool(given)
