"""Fractions in whole quantities, and offsets, as the graph reads them."""

import numpy as np
import pytest
import tensorflow as tf

from widedeep.config import Config
from widedeep.core import MISSING_INT64, WideDeepError
from widedeep.model.features.reader import FeatureReader

NAN, EPOCH = float("nan"), 1_700_000_000


def reader_of(data=None, **features):
    label = {"column": "y", "task": "regression", "kind": "float"}
    features = {n: {"type": "numeric", "kind": "int64"} | keys for n, keys in features.items()}
    config = {"label": label, "features": features, "data": data or {}}
    return FeatureReader(Config.from_dict(config))


def example(**features):
    """Each feature is its whole parts, and then any fractions."""
    built = tf.train.Example()
    for name, (whole, *fractions) in features.items():
        built.features.feature[name].int64_list.value.extend(whole)
        for values in fractions:
            built.features.feature[f"widedeep.fraction/{name}"].float_list.value.extend(values)
    return built.SerializeToString()


def numbers(reader, *examples, plain=False):
    return reader.read(reader.parse(tf.constant(examples), plain=plain)).numbers.numpy()


@pytest.mark.parametrize("plain", [False, True])
def test_a_fraction_is_added_to_its_whole_part(plain):
    reader = reader_of(x={}, vector={"length": 2}, items={"list": True})
    read = numbers(
        reader,
        example(x=([97],), items=([1, 3],)),
        example(x=([97], [0.5]), vector=([MISSING_INT64, -2], [0, -0.25])),
        example(items=([1, 2, 3], [0.5, 0, 0.25])),
        example(vector=([1, 2],), items=([4],)),
        example(items=([0], [-0.5])),
        plain=plain,
    )
    expected = [  # x, the vector, and the list's mean, max and count
        [97, NAN, NAN, 2, 3, 2],
        [97.5, NAN, -2.25, NAN, NAN, NAN],
        [NAN, NAN, NAN, 2.25, 3.25, 3],
        [NAN, 1, 2, 4, 4, 1],
        [NAN, NAN, NAN, -0.5, -0.5, 1],
    ]
    np.testing.assert_allclose(read, expected, rtol=1e-6)


def test_a_list_needs_a_fraction_for_each_item_or_none():
    rows = example(items=([1, 2], [0.5])), example(items=([1], [0.5, 0.5]))
    with pytest.raises(tf.errors.InvalidArgumentError, match="one fraction for each item of items"):
        numbers(reader_of(items={"list": True}), *rows)


def test_a_marker_matches_the_whole_number_and_not_its_whole_part():
    reader = reader_of({"missing": ["-999", "-99.9"]}, x={})
    rows = ([-999],), ([-999], [-0.5]), ([-99], [-0.9]), ([-99],)
    read = numbers(reader, *(example(x=row) for row in rows))
    np.testing.assert_array_equal(read[:, 0], [NAN, -999.5, NAN, -99])


def test_an_offset_is_subtracted_from_values_and_defaults_but_not_from_markers():
    reader = reader_of(
        {"missing": ["-1"]},
        small={},
        x={"offset": EPOCH, "default": EPOCH + 2},
        vector={"offset": -EPOCH, "length": 2},
        items={"offset": EPOCH, "list": True},
    )
    first = {"small": ([5],), "x": ([EPOCH + 1], [0.25]), "vector": ([-EPOCH, -1], [-0.5, 0])}
    rows = example(**first), example(x=([-1],), items=([EPOCH - 1, EPOCH + 2, -1], [0, 0.5, 0]))
    expected = [[5, 1.25, -0.5, NAN, NAN, NAN, NAN], [NAN, 2, NAN, NAN, 0.75, 2.5, 2]]
    np.testing.assert_array_equal(numbers(reader, *rows), expected)

    given = {
        "small": [5, NAN],
        "x": [EPOCH + 1.25, -1e38],
        "vector": [[-EPOCH - 0.5, -1], [NAN, NAN]],
        "items": [[NAN, NAN], [EPOCH - 1, EPOCH + 2.5]],
    }
    specs = reader.tensor_specs()
    assert [name for name in specs if specs[name].dtype == tf.float32] == ["small"]
    tensors = {name: tf.constant(given[name], specs[name].dtype) for name in given}
    np.testing.assert_array_equal(reader.from_tensors(tensors).numbers, expected)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"features": {"x": {"type": "numeric", "kind": "float", "offset": 9}}}, 'kind = "int64"'),
        ({"label": {"column": "y", "kind": "float", "offset": 9}}, 'kind = "int64"'),
        ({"label": {"column": "y", "task": "binary", "offset": 9}}, "for a regression"),
        ({"label": {"column": "y", "loss": "poisson", "offset": 9}}, "takes no offset"),
    ],
)
def test_an_offset_that_could_not_work_is_refused(keys, message):
    with pytest.raises(WideDeepError, match=message):
        Config.from_dict({"label": {"column": "y"}} | keys)
