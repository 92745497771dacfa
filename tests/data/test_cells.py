from datetime import date, datetime, timedelta, timezone
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings, strategies as st

from widedeep.config import DataConfig
from widedeep.core import Field
from widedeep.core.schema import MISSING_INT64
from widedeep.data.cells import CellError, from_values, to_wire

RULES = DataConfig()
INT, FLOAT, BYTES = (Field(name="x", kind=kind) for kind in ("int64", "float", "bytes"))
DATE = Field(name="x", kind="int64", date=True)
DAY_FIRST = Field(name="x", kind="int64", date=True, date_format="%d/%m/%Y")
EPOCH, COMPACT = (DATE.model_copy(update={"date_format": form}) for form in ("%s", "%Y%m%d"))
BRACKETED = Field(name="x", kind="int64", list=True)
TAGS = Field(name="x", kind="bytes", list=True, separator="|")
VECTOR = Field(name="x", kind="int64", list=True, separator=" ", length=2, keep_gaps=True)


def both_ways(values, field, rules=RULES):
    """What a column and what Python values give, which must agree."""
    outcomes = []
    for convert, cells in ((to_wire, pa.array(values)), (from_values, values)):
        try:
            outcomes.append(convert(cells, field, rules).to_pylist())
        except CellError as error:
            outcomes.append((error.row, error.reason))
    assert outcomes[0] == outcomes[1]
    return outcomes[0]


@pytest.mark.parametrize(
    ("field", "values", "expected"),
    [
        (INT, ["9007199254740993", "", " 7\t", "NA"], [2**53 + 1, None, 7, None]),
        (INT, ["3.0", "+4", "1e3", "TRUE", "-0"], [3, 4, 1000, 1, 0]),
        (INT, [3.0, float("nan"), 2.0**53], [3, None, 2**53]),
        (INT, [Decimal("9007199254740993.00")], [2**53 + 1]),
        (FLOAT, ["0.1", "-inf", "1e300", "NAN"], [float(np.float32(0.1)), -np.inf, np.inf, None]),
        (FLOAT, [16777217, None], [16777216.0, None]),
        (FLOAT, [True, False], [1.0, 0.0]),
        (BYTES, ["007", " é ", "?", "\u00a0"], [b"007", "é".encode(), None, b"\xc2\xa0"]),
        (BYTES, [b"\xff ", b"NULL"], [b"\xff", None]),
        (BYTES, [7.0, -0.0], [b"7", b"0"]),
        (BYTES, [True], [b"true"]),
        (BYTES, [["one"], [], None], [b"one", None, None]),
        (DATE, ["1970-01-02", "1970-01-01 00:01", "1969-12-31T23:59:59.5"], [86400, 60, -1]),
        (DATE, ["1970-01-01T02:00:00+02:00", "1970-01-01T00:00Z", "1970-01-02-01"], [0, 0, 90000]),
        (DATE, [date(1970, 1, 3)], [172800]),
        (DATE, [datetime(1970, 1, 1, 1, tzinfo=timezone(timedelta(hours=1)))], [0]),
        (DATE, [12345], [12345]),
        (DAY_FIRST, ["02/01/1970", "1970-01-03"], [86400, 172800]),
        (TAGS, ["a| b||NA", "|", "NA", "c"], [[b"a", b"b"], None, None, [b"c"]]),
        (TAGS, [[1, None, 2], []], [[b"1", b"2"], None]),
        (TAGS, [5, None], [[b"5"], None]),
        (DATE, ["NaT", "1970-01-02"], [None, 86400]),
        (DATE, [1709164800123, 253402214400], [1709164800, 253402214400]),
        (EPOCH, ["1709164800123", "86400.5", "31536000000"], [1709164800, 86400, 31536000]),
        (
            EPOCH,
            [1709164800123456789, 1709164800123456, 253402300799],
            [1709164800] * 2 + [253402300799],
        ),
        (EPOCH, [-0.5, 1709164800.75], [-1, 1709164800]),
        (COMPACT, [19700102, 1709164800, 20240229], [86400, 1709164800, 1709164800]),
        (COMPACT, ["19700102", "19700102.0"], [86400, 86400]),
        (BRACKETED, ["[1, 2]", "[3]", "[]", "4", "[5 6]"], [[1, 2], [3], None, [4], [5, 6]]),
        (BRACKETED, ["[1,2]", "[3, None]"], [[1, 2], [3]]),
        (VECTOR, ["1 NA", ""], [[1, MISSING_INT64], None]),
    ],
)
def test_converts(field, values, expected):
    assert both_ways(values, field) == expected


@pytest.mark.parametrize(
    ("field", "values", "reason"),
    [
        (INT, ["1", "3.5"], "not a whole number"),
        (INT, ["1", "0x1f"], "not a number"),
        (INT, ["1", "1_000"], "not a number"),
        (INT, ["1", str(2**63)], "64 bits"),
        (INT, ["1", "1e999999999"], "64 bits"),
        (INT, [1.0, 2.0**53 + 2], "too large"),
        (BYTES, [1.0, 0.5], "not a whole number"),
        (FLOAT, ["1", "1,5"], "not a number"),
        (FLOAT, [[1], [1, 2]], "has 2 values"),
        (DATE, ["2024-01-31", "2024-02-30"], "not a date"),
        (DATE, ["2024-01-31", "20240131"], "not a date"),
        (COMPACT, [20240229, 20230229], "not a date like %Y%m%d"),
        (VECTOR, ["1 2", "1 2 3"], "has 3 values"),
        (VECTOR, ["1 2", "x 4"], "not a number"),
    ],
)
def test_refuses_with_the_row(field, values, reason):
    row, given_reason = both_ways(values, field)
    assert row == 1
    assert reason in given_reason


def test_follows_the_rules_given():
    comma = DataConfig(decimal=",")
    assert both_ways(["1,5", "2"], FLOAT, comma) == [1.5, 2.0]
    assert both_ways(["1.500"], FLOAT, comma) == (0, "is not a number with a decimal comma")
    verbatim = DataConfig(trim=False, missing=())
    assert both_ways([" NA", "NA", ""], BYTES, verbatim) == [b" NA", b"NA", None]


@pytest.mark.parametrize("values", [[-999, 0], [-999.0, 0.0], ["-999.0", "0"]])
def test_a_marker_makes_its_number_missing(values):
    rules = DataConfig(missing=["-999", "000"])
    assert both_ways(values, INT, rules) == both_ways(values, FLOAT, rules) == [None, 0]
    as_they_are = rules.model_copy(update={"interpret_numbers": False})
    assert both_ways(values, INT, as_they_are) == [-999, 0]


def test_an_id_has_one_form_whatever_its_type():
    values = [7, "7", 7.0, np.int8(7), np.float32(7), Decimal(7), b"7", pd.NA, pd.NaT, np.nan]
    assert from_values(values, BYTES, RULES).to_pylist() == [b"7"] * 7 + [None] * 3


@settings(derandomize=True, deadline=None, max_examples=400, database=None)
@given(
    st.lists(
        st.none()
        | st.text("019.,-+eEx |", max_size=5)
        | st.text("01.,e n'", max_size=5).map("[{}]".format)
        | st.sampled_from(["inf", "nan(1)", "true", "NA ", "1.0", "-.0", str(-(2**63))])
        | st.from_regex(
            r"(0000|1969|2024)-0[02]-(01|30)([T ](00|24):00(:60|:01\.5)?)?Z?", fullmatch=True
        ),
        min_size=1,
        max_size=2,
    ),
    st.sampled_from([INT, FLOAT, BYTES, DATE, TAGS, EPOCH, COMPACT, BRACKETED]),
    st.sampled_from([RULES, DataConfig(decimal=",", trim=False)]),
)
@pytest.mark.slow
def test_the_fast_paths_agree_with_the_rules_for_one_value(values, field, rules):
    assert both_ways(values, field, rules) is not None
