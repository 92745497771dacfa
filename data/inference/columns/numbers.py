"""The rules for a column of numbers: a quantity, ids or times."""

import shlex
from typing import Any

import numpy as np

from widedeep.config.features import MAX_LENGTH
from widedeep.core import WideDeepError
from widedeep.core.dates import EPOCH_FORMAT
from widedeep.data.inference.columns import integers, names
from widedeep.data.inference.columns.choice import Choice, SampledColumn
from widedeep.data.inference.columns.dates import integer_date_format, is_day_serial


def choose_time(column: SampledColumn) -> Choice | None:
    """A date feature, if the numbers are times that one can hold."""
    stats = column.stats
    if stats.is_list or not stats.rules.interpret_numbers or stats.stored_kind == "float":
        return None
    ends = stats.low, np.inf if stats.oversized else stats.high
    if not (date_format := integer_date_format(column.name, ends, column.numbers[1])):
        return None
    if not names.is_time_name(column.name) and _are_ids_after_all(column, date_format):
        return None
    spelled = "counted from 1970" if date_format == EPOCH_FORMAT else f"written as {date_format}"
    keys = {"type": "date", "kind": "int64", "date_format": date_format}
    return Choice(f"times {spelled}", keys, tell=True)


def _are_ids_after_all(column: SampledColumn, date_format: str) -> bool:
    """Ids of ten digits lie where the seconds of our time do."""
    if date_format != EPOCH_FORMAT or column.stats.fractional:
        return False
    rows, values = column.numbers
    evidence = integers.held_out_evidence(values, column.targets[rows])
    return names.is_thing_name(column.name) or evidence.for_ids


def choose_for_numbers(column: SampledColumn) -> Choice:
    stats, category = column.stats, column.keys("categorical", column.stats.category_kind)
    keys = column.keys("numeric", stats.number_kind) | quantity_keys(column)
    is_vector = stats.is_list and stats.min_size == stats.max_size and stats.max_size > 1
    if not stats.fractional and stats.stored_kind != "float":
        if names.is_id_name(column.name):
            return Choice("whole numbers, but named like an id", category)
        if stats.is_code:
            return Choice("leading zeros" if stats.padded else "too large for floats", category)
        if reason := _reason_for_ids(column, is_vector):
            fix = f"if they are a quantity, set features.{column.name}.type=numeric"
            return Choice(f"whole numbers, but {reason}; {fix}", category, tell=True)
    if is_vector and stats.max_size <= MAX_LENGTH:
        return Choice(f"always {stats.max_size} numbers", keys | {"length": stats.max_size})
    if stats.is_list:
        return Choice("lists of numbers", keys)
    if stats.booleans == stats.counts["number"]:
        return Choice("true and false, as 1 and 0", keys)
    return _quantity(column, keys)


def _reason_for_ids(column: SampledColumn, is_vector: bool) -> str | None:
    name, stats = column.name, column.stats
    uneven = stats.is_list and not is_vector
    if names.is_quantity_name(name) or (names.is_plural(name) and not stats.is_list):
        return None
    if stats.low < -1 or stats.booleans or (stats.high - stats.low < 2 and not uneven):
        return None
    rows, values = column.numbers
    if stats.is_list:  # an item that a row repeats is no second witness
        rows, values = np.unique([rows, values], axis=1)
    distinct = len(np.unique(values))
    for_ids, for_quantity = integers.held_out_evidence(values, column.targets[rows.astype(int)])
    for_ids &= integers.recur(values, column.table_stats.rows / len(column.targets))
    if uneven:
        is_quantity = for_quantity and not for_ids and distinct > integers.SOME_VALUES
        return None if is_quantity else "in lists of different sizes, as ids are"
    is_thing = names.is_thing_name(name.removesuffix("s") if is_vector else name)
    if integers.is_spread_like_a_quantity(values) and not (is_thing and for_ids):
        return None
    if for_ids and not (for_quantity and distinct <= integers.SOME_VALUES):
        return "held-out rows are predicted by each value and not by its neighbours, as with ids"
    if for_quantity:
        return None
    if is_thing:
        return "named like something that has ids, and the label shows no trend along them"
    if not is_vector and integers.is_spread_like_ids(values):
        return "spread like ids, and the label shows no trend along them"
    return None


def _quantity(column: SampledColumn, keys: dict[str, Any]) -> Choice:
    stats, values = column.stats, column.numbers[1]
    if is_day_serial(column.name, values):
        raise WideDeepError(
            f"{column.name!r} looks like a spreadsheet's day numbers. Save it as dates, or if it "
            f"is a quantity, add --set {shlex.quote(f'features.{column.name}.type=numeric')}"
        )
    if names.is_time_name(column.name) and (
        date_format := integer_date_format(column.name, (), values)
    ):
        reason = f"most of it looks like times in the format {date_format}; to read it so, add any "
        return Choice(reason + "fillers to data.missing, and store it as integers", keys, warn=True)
    kind = "numbers" if stats.fractional else "whole numbers"
    return Choice(f"{kind} from {stats.low:.10g} to {stats.high:.10g}", keys)


def quantity_keys(column: SampledColumn) -> dict[str, Any]:
    """Its kind, and an offset if most of its numbers lie too close together for 32 bits."""
    stats = column.stats
    values = column.numbers[1][np.isfinite(column.numbers[1])]
    if len(values) and stats.stored_kind != "float" and max(-stats.low, stats.high) < 2**63:
        low, middle, high = np.quantile(values, [0.05, 0.5, 0.95])
        is_exact = not stats.fractional and abs(middle) < 2**24
        # A 32-bit float has 24 bits, so this range holds fewer than a thousand distinct ones.
        if 0 < high - low < abs(middle) / 2**14 and abs(middle) >= 1 and not is_exact:
            return {"kind": "int64", "offset": int(middle)}
    return {"kind": stats.number_kind}
