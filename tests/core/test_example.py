import pytest
import tensorflow as tf

from widedeep.core.example import encode_example


def test_tensorflow_reads_what_is_encoded():
    features = [
        ("a", "int64", [-(2**63), 7]),
        ("é", "float", [0.5]),
        ("c", "bytes", [b"\xff"]),
    ]
    parsed = tf.train.Example.FromString(encode_example(features)).features.feature
    for name, kind, values in features:
        assert getattr(parsed[name], f"{kind}_list").value == values


def test_a_value_of_another_kind_names_its_feature():
    with pytest.raises(ValueError, match=r"feature 'a': \[b'x'\] is not int64"):
        encode_example([("a", "int64", [b"x"])])
