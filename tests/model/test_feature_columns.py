"""Feature columns by hand. `tests/importer` compares them with real Estimators."""

import math

import numpy as np
import pytest
import tensorflow as tf

from widedeep.config import Config
from widedeep.core import WideDeepError
from widedeep.core.example import encode_example
from widedeep.model.feature_columns.normalizer import normalized
from widedeep.model.features.reader import FeatureReader
from widedeep.model.layers import scattered
from widedeep.model.spec import NetworkSpec
from widedeep.model.statistics import Statistics

FEATURES = {
    "x": {"type": "numeric", "kind": "float", "default": 1},
    "required": {"type": "numeric", "kind": "float"},
    "tags": {"type": "categorical", "kind": "bytes", "list": True},
    "weights": {"type": "numeric", "kind": "float", "list": True},
}
TAGS = {"type": "vocabulary", "feature": "tags", "vocabulary": ["a", "b"]}
WEIGHTED = {"tags": TAGS, "w": {"type": "weighted", "column": "tags", "weights": "weights"}}


def config_of(columns, **features):
    features = {n: keys | {"side": "feature_columns"} for n, keys in (FEATURES | features).items()}
    label = {"column": "y", "task": "binary", "classes": ["0", "1"], "kind": "int64"}
    return Config.from_dict({"label": label, "features": features, "feature_columns": columns})


def inputs(columns, *rows, part="wide_2", plain=False):
    """Each row's weight on each id. The numbers' mean in training was 7."""
    config = config_of(columns)
    count, knots = len(FeatureReader(config).numbers), [np.zeros(1, np.float32)]
    bins = knots * count, knots * count, np.full((count, 2), 7.0), knots * count
    spec = NetworkSpec(config, Statistics(*bins, {"tags": np.zeros(0, int)}, np.ones(2), 1.0))
    examples = [encode_example((n, FEATURES[n]["kind"], v) for n, v in r.items()) for r in rows]
    batch = spec.transform(spec.reader.read(spec.reader.parse(tf.constant(examples), plain=plain)))
    width = spec.layout.tables["wide"].rows
    return scattered(batch[part], batch[f"{part}_weights"], width).numpy()


@pytest.mark.parametrize(
    ("combiner", "expected"), [("sum", [3, 3]), ("mean", [3 / 7, 4 / 7]), ("sqrtn", [0.6, 0.8])]
)
def test_only_a_sum_counts_negative_weights_and_none_counts_strangers(combiner, expected):
    columns = WEIGHTED | {"w": WEIGHTED["w"] | {"side": "wide", "combiner": combiner}}
    row = {"tags": [b"a", b"z", b"b", b"b"], "weights": [3, 100, 4, -1]}
    np.testing.assert_allclose(inputs(columns, {}, row), [[0, 0], expected], 1e-6)


def test_weights_may_be_absent_but_not_too_few():
    columns = WEIGHTED | {"w": WEIGHTED["w"] | {"side": "wide"}}
    assert inputs(columns, {"tags": [b"b", b"b"]}).tolist() == [[0, 2]]
    with pytest.raises(tf.errors.InvalidArgumentError, match="one weight for each item"):
        inputs(columns, {"tags": [b"a", b"b"], "weights": [2]})


@pytest.mark.parametrize("plain", [False, True])
def test_a_sent_nan_is_in_the_last_bucket_and_an_absent_number_in_its_defaults(plain):
    column = {"type": "bucketized", "feature": "x", "boundaries": [1, 2], "side": "wide"}
    rows = {"x": [0.5]}, {}, {"x": [math.nan]}
    assert inputs({"b": column}, *rows, plain=plain).argmax(1).tolist() == [0, 1, 2]
    assert inputs({"b": column | {"absent_is_nan": True}}, {}).argmax() == 2


def test_a_number_without_a_default_counts_as_its_mean_where_it_is_absent_or_undefined():
    column = {"type": "numeric", "feature": "required", "normalizer": "log(x + 1)", "side": "wide"}
    rows = {"required": [1]}, {}, {"required": [-5]}
    np.testing.assert_allclose(inputs({"n": column}, *rows)[:, 0], np.log([2, 8, 8]), 1e-6)


def test_a_cross_has_a_limit():
    columns = {"raw": {"type": "raw", "feature": "tags"}}
    columns["c"] = {"type": "crossed", "columns": ["raw"] * 2, "hash_buckets": 1, "side": "wide"}
    assert inputs(columns, {"tags": [b"a"] * 300}).tolist() == [[90_000]]
    with pytest.raises(tf.errors.InvalidArgumentError, match="over 100,000 items in one row"):
        inputs(columns, {"tags": [b"a"] * 320})


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("-x ** 2 + [1, -1]", [-5.25, -50]),
        ("where((x > 0) & ~is_nan(x), 1, inf)", [math.inf, 1]),
        ("trunc(x) + x // 2 + x % 2", [-2.5, 11]),
        ("log(max(x, 1)) / log(7)", [0, 1]),
        ("3", [3, 3]),
    ],
)
def test_a_normalizer(formula, expected):
    np.testing.assert_allclose(normalized(formula, tf.constant([[-2.5, 7]]))[0], expected, 1e-6)


def test_a_normalizer_keeps_64_bits_until_it_casts():
    x = tf.constant([[1_700_000_001]], tf.float64)
    assert normalized("x - 1700000000", x) == 1
    assert normalized("float32(x) - 1700000000", x) == 0


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"normalizer": "__import__('os').getcwd()"}, "there is no function"),
        ({"normalizer": "x.real"}, "'x.real' is not arithmetic on x"),
        ({"normalizer": "y + 'a'"}, "'y' is not arithmetic on x"),
        ({"normalizer": "0 < x < 1"}, "is not arithmetic on x"),
        ({"normalizer": "max(x)"}, "max takes 2 values"),
        ({"normalizer": "x +"}, "is no formula"),
        ({"normalizer": "x" + " + x" * 70}, "nested more than 60 deep"),
        ({"normalizer": "where(x, 1, 2)"}, "'x' must be a comparison"),
        ({"normalizer": "(x > 0) * 2"}, "'x > 0' must be a number"),
        ({"normalizer": "x * [1, 2]"}, "'x' must be a vector of 2 numbers"),
        ({"feature": "tags"}, "'tags' must be a number"),
        ({"feature": "xx"}, "'xx' is no feature"),
        ({"type": "hashed", "hash_buckets": 3}, "'x' must be categorical, with list = true"),
        ({"type": "raw", "feature": "tags", "side": "wide"}, "can only be crossed"),
        (TAGS | {"side": "deep"}, "only through an indicator or an embedding"),
    ],
)
def test_a_wrong_column_is_refused(keys, cause):
    with pytest.raises(WideDeepError, match=f"feature_columns.c.*{cause}"):
        config_of({"c": {"type": "numeric", "feature": "x"} | keys})


def test_columns_cannot_be_made_of_each_other():
    cross = {"type": "crossed", "columns": ["w", "tags"], "hash_buckets": 3}
    with pytest.raises(WideDeepError, match="cannot be made of the weighted column 'w'"):
        config_of(WEIGHTED | {"w": WEIGHTED["w"] | {"column": "c"}, "c": cross})
