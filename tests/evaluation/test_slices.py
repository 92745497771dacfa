from datetime import datetime

import numpy as np
import pyarrow as pa
import pytest

from widedeep.config import DataConfig
from widedeep.core import WideDeepError
from widedeep.evaluation.slices import MAX_SLICES, ColumnValues


def collect(*batches, role=None, **options):
    values = ColumnValues("c", DataConfig(**options), role)
    for batch in batches:
        values.add(batch if isinstance(batch, pa.Array) else pa.array(batch))
    return values


def slices(*batches, keep_rows=None, **options):
    return [(name, rows.tolist()) for name, rows in collect(*batches, **options).slices(keep_rows)]


def test_text_follows_the_cell_rules_across_batches_largest_first():
    assert slices(["b", " a", "?"], [None], [], ["a ", "", "a", "b"]) == [
        ("a", [1, 4, 6]),
        ("b", [0, 7]),
        ("(missing)", [2, 3, 5]),
    ]


def test_few_numbers_are_slices_in_numeric_order():
    assert slices(["10", "9", "10"]) == [("9", [1]), ("10", [0, 2])]
    assert slices([0.5, np.nan, -1.0]) == [("-1", [2]), ("0.5", [0]), ("(missing)", [1])]


def test_many_numbers_are_cut_into_deciles():
    halves = [f"{n},5" for n in range(100)]
    assert slices(halves, decimal=",")[:2] == [
        ("0.5 to 9.5", list(range(10))),
        ("10.5 to 19.5", list(range(10, 20))),
    ]
    mostly_zero = slices([0] * 360 + list(range(1, 41)), role="numeric")
    assert [(name, len(rows)) for name, rows in mostly_zero] == [("0", 360), ("1 to 40", 40)]


def test_whole_numbers_may_be_ids_and_stay_exact():
    ids = [2**53 + n for n in range(50)]
    assert sorted(name for name, _ in slices(ids)) == [str(n) for n in ids]


def test_small_slices_are_pooled_but_never_one_that_the_gate_needs():
    values = [f"v{n}" for n in range(MAX_SLICES + 5)] * 2 + ["rare"]
    assert [(name, len(rows)) for name, rows in slices(values)][-1] == ("(other)", 11)
    assert slices(values, keep_rows=2)[-1] == ("(other)", [len(values) - 1])


def test_a_row_is_in_the_slice_of_each_item_once():
    assert slices([["a", "b", "a"], [], None], [["b"]], [["c", "b"]]) == [
        ("b", [0, 3, 4]),
        ("a", [0]),
        ("c", [4]),
        ("(missing)", [1, 2]),
    ]


def test_times_are_sliced_by_day():
    times = [datetime(2024, 1, 2, 5), datetime(2024, 1, 1, 23), datetime(2024, 1, 2, 6)]
    assert slices(times) == [("2024-01-01", [1]), ("2024-01-02", [0, 2])]
    assert slices([86_399, 86_400], role="date") == [("1970-01-01", [0]), ("1970-01-02", [1])]


def test_groups_tell_apart_what_slices_would_show_as_one_day():
    times = [datetime(2024, 1, 1, 5), datetime(2024, 1, 1, 6), None, datetime(2024, 1, 1, 5)]
    assert collect(times).groups().tolist() == [0, 1, -1, 0]
    with pytest.raises(WideDeepError, match="one group only"):
        collect([["a", "b"]]).groups()


def test_a_column_that_is_always_missing_is_one_slice():
    assert slices([None, None]) == [("(missing)", [0, 1])]
