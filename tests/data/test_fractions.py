"""A whole quantity's fractions, from tables and records to Examples and back."""

import pyarrow as pa
import pytest
import tensorflow as tf

from widedeep.config import DataConfig
from widedeep.core import Field
from widedeep.core.columns import CellError
from widedeep.data.cells import to_wire
from widedeep.data.decoding import Examples, decode_examples
from widedeep.data.encoding import encode_examples

HEAT = Field(name="heat", kind="int64", fractions=True)
FRACTION = "widedeep.fraction/heat"


def written(examples):
    parsed = (tf.train.Example.FromString(each).features.feature for each in examples.to_pylist())
    return [
        {k: [*row[k].int64_list.value, *row[k].float_list.value] for k in row} for row in parsed
    ]


def record(**features):
    built = tf.train.Example()
    for name, values in features.items():
        kind = "float_list" if isinstance(values[0], float) else "int64_list"
        getattr(built.features.feature[name], kind).value.extend(values)
    return built.SerializeToString()


@pytest.mark.parametrize(
    "cells",
    [
        ["97", "-97.5", "", "1700000000.25", "-9.5"],
        ["97.0", "-975e-1", "nan", "1700000000.25", "-9.50"],
        [97.0, -97.5, None, 1700000000.25, -9.5],
    ],
)
def test_only_a_number_with_a_fraction_has_the_second_key(cells):
    examples = encode_examples(
        {"heat": to_wire(pa.array(cells), HEAT, DataConfig(missing=["-9.5"]))}
    )
    assert written(examples) == [
        {"heat": [97]},
        {"heat": [-97], FRACTION: [-0.5]},
        {},
        {"heat": [1700000000], FRACTION: [0.25]},
        {},
    ]
    assert Examples(examples).names == ["heat"]
    decoded = decode_examples(examples, [HEAT])["heat"]
    assert decoded.to_pylist() == [97, -97.5, None, 1700000000.25, None]


def test_a_vector_keeps_its_gaps():
    field = HEAT.model_copy(update={"list": True, "length": 2, "keep_gaps": True})
    cells = pa.array([[None, 0.5], None, [1, 2]])
    examples = encode_examples({"heat": to_wire(cells, field, DataConfig())})
    expected = [{"heat": [-(2**63), 0], FRACTION: [0, 0.5]}, {}, {"heat": [1, 2]}]
    assert (
        written(examples)
        == written(encode_examples(decode_examples(examples, [field])))
        == expected
    )


def test_records_may_hold_a_quantity_as_floats():
    records = pa.array([record(heat=[97.5]), record(heat=[float("nan")]), record(heat=[98.0])])
    assert decode_examples(records, [HEAT])["heat"].to_pylist() == [97.5, None, 98]


@pytest.mark.parametrize(
    ("field", "fractions", "message"),
    [
        (Field(name="heat", kind="int64"), [0.5], "97.5 is not a whole number"),
        (HEAT, [0.5, 0.5], "one float for each"),
        (HEAT, [1], "one float for each"),
    ],
)
def test_fractions_that_cannot_be_read_are_not_dropped(field, fractions, message):
    records = pa.array([record(heat=[1]), record(heat=[97], **{FRACTION: fractions})])
    with pytest.raises(CellError, match=message) as refusal:
        decode_examples(records, [field])
    assert refusal.value.row == 1
