from datetime import UTC, datetime

import numpy as np
import pytest
import tensorflow as tf

from widedeep.config import Config
from widedeep.core.schema import MISSING_INT64
from widedeep.model.features import fingerprint
from widedeep.model.features.binning import Binning, find_knots
from widedeep.model.features.date import date_parts
from widedeep.model.spec import NetworkSpec
from widedeep.model.statistics import Statistics
from widedeep.model.tables.layers import EmbeddingTable, WideTable
from widedeep.model.tables.layout import SparseFeature, TableSpec
from widedeep.trainer.plan.statistics import describe_numbers
from widedeep.trainer.plan.vocabularies import KeyCounter
from widedeep.trainer.stored.plan import KeyCounts


def spec_of(features, numbers=(), crosses=()):
    label = {"column": "y", "task": "regression", "kind": "float"}
    config = Config.from_dict(
        {"label": label, "features": features, "crosses": crosses, "model": {"type": "wide"}}
    )
    columns = np.array(numbers, np.float32).reshape(-1, 1) if numbers else np.empty((0, 0))
    vocabularies = {
        name: fingerprint(keys["vocabulary"]).numpy()
        for name, keys in features.items()
        if "vocabulary" in keys
    }
    described = describe_numbers(columns, [8] * columns.shape[1], 2)
    return NetworkSpec(config, Statistics(*described, vocabularies, np.array([0.0, 1.0]), 1.0))


def example(**features):
    built = tf.train.Example()
    for name, (kind, values) in features.items():
        feature = built.features.feature[name]
        if kind:
            getattr(feature, f"{kind}_list").SetInParent()
            getattr(feature, f"{kind}_list").value.extend(values)
    return built.SerializeToString()


def rows_of(spec, examples):
    encoded = spec.transform(spec.reader.from_examples(tf.constant(examples)))
    return encoded[spec.layout.lookups[0].name].numpy().ravel().tolist()


def test_a_vocabulary_has_rows_for_missing_and_unseen_values():
    spec = spec_of({"c": {"type": "categorical", "kind": "bytes", "vocabulary": ["a", "b"]}})
    given = [example(c=("bytes", [value])) for value in (b"a", b" b\t", b"c", b"?", b"", b"\xff")]
    absent = [example(), example(c=(None, [])), example(c=("bytes", []))]
    assert rows_of(spec, given + absent) == [2, 3, 1, 0, 0, 1, 0, 0, 0]
    assert rows_of(spec, absent) == [0, 0, 0]


def test_identity_ids_out_of_range_are_unseen():
    spec = spec_of({"c": {"type": "categorical", "kind": "int64", "identity_buckets": 3}})
    examples = [example(c=("int64", [n])) for n in (0, 2, 3, -1, 2**32)]
    assert rows_of(spec, [*examples, example()]) == [2, 4, 1, 1, 1, 0]


def test_an_integer_hashes_as_its_text_and_the_hash_is_pinned():
    feature = {"type": "categorical", "hash_buckets": 10**6}
    ids = [7, 2**24, 2**24 + 1, 2**53, 2**53 + 1]
    integers = rows_of(
        spec_of({"c": feature | {"kind": "int64"}}), [example(c=("int64", [n])) for n in ids]
    )
    texts = rows_of(
        spec_of({"c": feature | {"kind": "bytes"}}),
        [example(c=("bytes", [str(n).encode()])) for n in ids],
    )
    assert integers == texts
    assert len(set(integers)) == len(ids)
    # FarmHash's Fingerprint64 of "a", as TensorFlow's own tests have it.
    assert fingerprint(["a"]).numpy()[0] == 12917804110809363939 % (2**63 - 1)


def test_given_boundaries_make_the_estimators_buckets():
    spec = spec_of({"x": {"type": "numeric", "kind": "float", "boundaries": [0, 10]}}, [1])
    values = [-np.inf, -1, 0, 9.9, 10, 3e38, np.inf, np.nan]
    assert rows_of(spec, [example(x=("float", [v])) for v in values]) == [
        0,
        0,
        1,
        1,
        2,
        2,
        2,
        3,
    ]


def test_a_cross_of_lists_has_an_item_for_each_pair():
    tags = {
        "type": "categorical",
        "kind": "bytes",
        "hash_buckets": 9,
        "side": "crosses",
        "list": True,
    }
    spec = spec_of({"a": tags, "b": tags}, crosses=[{"features": ["a", "b"]}])
    both = rows_of(spec, [example(a=("bytes", [b"p", b"q", b"NA"]), b=("bytes", [b"p", b"r"]))])
    assert len(set(both)) == 4
    assert rows_of(spec, [example(a=("bytes", [b"q"]), b=("bytes", [b"p"]))]) == [both[2]]
    with pytest.raises(tf.errors.InvalidArgumentError, match="over 100,000 items"):
        rows_of(spec, [example(a=("bytes", [b"p"] * 400), b=("bytes", [b"p"] * 400))])


def test_two_values_for_a_scalar_are_refused_by_name():
    spec = spec_of(
        {
            "first": {"type": "categorical", "kind": "bytes", "hash_buckets": 9},
            "second": {"type": "numeric", "kind": "int64"},
        },
        [1],
    )
    with pytest.raises(tf.errors.InvalidArgumentError, match="second"):
        rows_of(spec, [example(second=("int64", [1, 2]))])


def test_dates_agree_with_the_calendar():
    seconds = np.random.default_rng(0).integers(-(10**10), 10**10, 2000)
    seconds[:2] = 951_782_400, -1  # 29 February 2000, and the last second of 1969
    dates = [datetime.fromtimestamp(second, UTC) for second in seconds]
    parts = date_parts(tf.constant(seconds[:, None])).numpy()
    assert parts[:, 1:].tolist() == [[d.hour, d.weekday(), d.day, d.month] for d in dates]
    np.testing.assert_allclose(parts[:, 0], seconds / 86_400, rtol=1e-6)
    assert np.isnan(date_parts(tf.constant([[MISSING_INT64]], tf.int64))).all()


def test_numbers_are_interpolated_within_bins_and_held_beyond_them():
    binning = Binning([0], [np.array([0, 10, 30], np.float32)])
    cells, fractions = binning.locate(tf.constant([[-5.0], [5.0], [25.0], [1e37], [np.nan]]))
    scaled = binning.interpolate([np.array([1.0, 2.0, 6.0])], cells, fractions)
    np.testing.assert_allclose(scaled[:, 0], [1, 1.5, 5, 6, 0], rtol=1e-6)


def test_a_frequent_value_takes_one_bin_and_leaves_the_rest():
    knots = find_knots(np.concatenate([np.zeros(9000), np.arange(1, 1001)]), 11)
    np.testing.assert_allclose(knots, [0, *range(1, 1000, 100), 1000], atol=1)
    assert find_knots(np.array([3.0, 1.0, 3.0]), 11).tolist() == [1, 3]


def test_the_key_counter_keeps_frequent_keys_in_bounded_memory():
    frequent, every = KeyCounter(1000, 12, KeyCounts()), KeyCounter(1000, 1, KeyCounts())
    for start in range(0, 1_000_000, 100_000):
        keys = np.concatenate([np.arange(start, start + 100_000), [-2, -1, -3]])
        counts = np.concatenate([np.ones(100_000, int), [2, 3, 1]])
        for counter in (frequent, every):
            counter.add(keys, counts, tf.strings.as_string(keys))
    assert frequent.counted().of(np.array([-1, -2])).tolist() == [30, 20]
    assert frequent.text_of(np.array([-1, -2, -3])).to_pylist() == [b"-1", b"-2", None]
    assert len(kept := every.counted().keys) == 1000
    assert list(map(int, every.text_of(kept).to_pylist())) == kept.tolist()


@pytest.mark.parametrize(
    ("combiner", "expected"), [("sum", 43), ("mean", 43 / 7), ("sqrtn", 43 / 5)]
)
def test_combiners(combiner, expected):
    """Rows 1 and 10 with weights 3 and 4, then an empty list."""
    table = TableSpec(True, 1, 9, {SparseFeature("category", ("c",), 9, True, combiner): 0})
    [lookup] = table.lookups()
    batch = {f"{lookup.name}_weights": tf.ragged.constant([[3.0, 4.0], []])}
    rows = {lookup.name: tf.constant([[1.0], [10.0]])}
    np.testing.assert_allclose(EmbeddingTable(table, 1, 0)(rows, batch), [[[expected], [0]]], 1e-6)
    np.testing.assert_array_equal(WideTable(table, 1, 1)(rows, batch), [[[43], [0]]])
