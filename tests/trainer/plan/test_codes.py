import pytest
import tensorflow as tf

from widedeep.config import Config, schema_of
from widedeep.core.example import encode_example
from widedeep.trainer.input.sample import Sample
from widedeep.trainer.plan.vocabularies import with_normalize


def chosen(columns, **keys):
    features = {name: {"type": "categorical", "kind": "bytes", **keys} for name in columns}
    label = {"column": "y", "task": "regression", "kind": "float"}
    config = Config.from_dict({"label": label, "features": features})
    examples = [
        encode_example(
            (name, "bytes", [cell.encode()]) for name, cell in zip(columns, row, strict=True)
        )
        for row in zip(*columns.values(), strict=True)
    ]
    after = with_normalize(config, Sample.of(tf.constant(examples), schema_of(config)))
    return [name for name, feature in after.features.items() if feature.normalize]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["00501", "90210"], True),
        (["1.0", "2.0", "3+"], True),
        (["True", "maybe"], True),
        (["501", "A7"], False),
        (["00123456", *(f"{n}abcdef0" for n in range(20))], False),
    ],
)
def test_only_text_that_a_parser_would_change_is_normalized(values, expected):
    assert bool(chosen({"x": values})) == expected
    assert not chosen({"x": values}, normalize=False)


def test_codes_that_differ_in_their_zeros_stay_apart():
    assert not chosen({"x": ["007", "7"]})


def test_features_that_share_an_embedding_are_read_alike():
    assert chosen({"a": ["007"], "b": ["12"]}, shared_embedding="s") == ["a", "b"]
