"""The rules that choose a column's type."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from widedeep.config.data import MISSING_MARKERS
from widedeep.core import Fault, WideDeepError
from widedeep.core.cells import NUMBER
from widedeep.core.columns import quoted
from widedeep.core.dates import EPOCH_FORMAT, digit_count, reads_integers
from widedeep.core.names import normalize_spelling
from widedeep.data.inference.column_stats import (
    MANY_WORDS,
    ColumnStats,
    full_match,
    share_matching,
)
from widedeep.data.inference.columns import names
from widedeep.data.inference.columns.choice import Choice, SampledColumn
from widedeep.data.inference.columns.dates import integer_date_format, is_day_serial
from widedeep.data.inference.columns.lists import has_weights
from widedeep.data.inference.columns.numbers import choose_for_numbers, choose_time
from widedeep.data.inference.columns.texts import is_free_text
from widedeep.data.locations import cell_error

# With fewer rows, distinct values prove nothing.
_FEW_ROWS = 20
_FEW_CATEGORIES = 500
_MANY_AMOUNTS = 12
_WITH_UNIT = r"-?[\d.]+ ?[a-zA-Zµ°/]{1,12}(,? [-+]?[\d:.]+| ?\d+ ?[a-z]+)*"
# Namibia or North America, and the lowest of a few levels: what the other values look like, and
# how many there may be.
_MARKERS_AS_VALUES = {
    "NA": ("[A-Z]{2}|APAC|EMEA|LATAM|ASIA|MEA|ANZ", 300),
    "None": (r"[A-Z][a-z].*", 20),
}
# What is written as text, but would say more as something else.
_HINTS = {
    rf"^({_WITH_UNIT}|\d+:\d\d(:[\d.]+)?|PT?\d.*[DHMS])$": (
        "it holds durations or numbers with a unit; to use their order, save them as plain numbers"
    ),
    r"^\([0-9]+,\[.*\],\[.*\]\)$": "it holds Spark's sparse vectors as text; save them as Parquet",
    r"^[\[{(].*,.*[\]})]$": "it holds lists or objects that cannot be split; write a|b|c or [a, b]",
}


def choose(column: SampledColumn, wanted: bool, is_categorical: bool) -> Choice:
    """Raises if the column is ambiguous. One that is `wanted` is never left out."""
    stats, counts = column.stats, column.stats.counts
    time = choose_time(column) if stats.only_numbers and not is_categorical else None
    if not is_categorical and _is_text(column):
        return Choice("free text, as words and word pairs", {"type": "text", "kind": "bytes"})
    if not wanted and (reason := _reason_to_leave_out(column, bool(time))):
        return Choice(reason, warn=True)
    if is_categorical:
        return Choice(
            "stored as categorical",
            column.keys("categorical", stats.category_kind) | marker_keys(column),
        )
    if stats.only_numbers:
        return time or choose_for_numbers(column)
    if counts["date"] > (counts.total() - counts["gap"]) / 2 and not stats.is_list:
        return _for_dates(column)
    return _for_text(column)


def _is_text(column: SampledColumn) -> bool:
    stats = column.stats
    if stats.is_list or stats.counts["word"] <= stats.counts.total() / 2:
        return False
    return (
        not names.is_id_name(column.name)
        and is_free_text(column.sample)
        and not _hint(column.sample)
    )


def _reason_to_leave_out(column: SampledColumn, is_time: bool) -> str | None:
    name, stats, rows = column.name, column.stats, column.table_stats.rows
    if not stats.filled_rows:
        return "it is empty"
    if not stats.varies and stats.filled_rows == rows and stats.min_size == stats.max_size:
        return "it is constant"
    if stats.is_list or stats.counts["date"] or is_time or not _unique(column.sample):
        return None
    if stats.only_numbers:
        coded = names.is_id_name(name) or names.is_row_number_name(name) or stats.is_code
        coded |= names.is_thing_name(name)
        if not coded or (stats.fractional and not stats.typed):
            return None
    elif stats.counts["word"] < stats.counts.total() / 2 and not names.is_id_name(name):
        return None
    return _hint(column.sample) or "it is different in every row, like a row id"


def _for_dates(column: SampledColumn) -> Choice:
    name, stats = column.name, column.stats
    if stats.date_formats.unreadable:
        cell, reason = stats.firsts["date"], "looks like a date, but is in no known format"
        fix = "Save the column like 2024-01-31, or put it under --categorical or --ignore."
        raise cell_error(cell.place, name, cell.value, reason, fix)
    for sort in ("word", "formatted", "number"):
        if stray := stats.firsts.get(sort):
            reason = "is not a date, unlike most here"
            raise cell_error(stray.place, name, stray.value, reason, Fault.NOT_DATE)
    return Choice("dates", {"type": "date", "kind": "int64", **date_keys(name, stats)})


def _for_text(column: SampledColumn) -> Choice:
    name, stats, counts = column.name, column.stats, column.stats.counts
    category = column.keys("categorical", stats.category_kind)
    if stats.is_list:
        if counts["date"] and not stats.firsts:
            return Choice("lists of dates are not supported", warn=True)
        items = column.table_stats.sample_items(name, stats.separator)
        if not stats.typed and has_weights(*items):
            return Choice("lists of tags with weights", category | {"weight_separator": ":"})
        return Choice("lists of text", category)
    sample = column.sample
    if not names.is_id_name(name):
        if not _is_codes(name, stats):
            numbers = len(pc.unique(sample.filter(full_match(sample, NUMBER))))
            refuse_non_numbers(name, stats, numbers)
        if counts["number"] >= counts.total() / 2 and not _is_hex(stats):
            example = quoted(min(stats.words, default=b""))
            return Choice(f"it mixes numbers and text such as {example}", category, warn=True)
        if not _is_hex(stats) and (hint := _hint(sample)):
            return Choice(hint, category, warn=True)
    if markers := marker_keys(column):
        reason = f"text in which {markers['not_missing'][0]} is a value, as it is like the others"
        return Choice(reason, category | markers, tell=True)
    if twins := _spelled_two_ways(sample):
        return Choice(
            f"text in which {twins} are different values, if both recur", category, warn=True
        )
    return Choice("categories", category)


def marker_keys(column: SampledColumn) -> dict[str, list[str]]:
    """`not_missing`, if a marker is spelled like the column's values. A user's markers all hold."""
    stats = column.stats
    if stats.rules.missing != MISSING_MARKERS or stats.is_list or not stats.counts["word"]:
        return {}
    distinct = pc.unique(column.sample.drop_null())
    for marker, (like, most) in _MARKERS_AS_VALUES.items():
        is_alike = len(distinct) <= most and share_matching(distinct, f"^(?:{like})$") > 0.6
        if is_alike and column.table_stats.holds_text(column.name, marker):
            return {"not_missing": [marker]}
    return {}


def _hint(sample: pa.Array) -> str | None:
    distinct = pc.unique(sample.drop_null()[:2000])
    hints = (hint for pattern, hint in _HINTS.items() if share_matching(distinct, pattern) > 0.8)
    return next(hints, None) if len(distinct) > _MANY_AMOUNTS else None


def _is_codes(name: str, stats: ColumnStats) -> bool:
    """Whole numbers among which some have letters, as A1017, and not as a typo or a unit has."""
    if stats.fractional or stats.counts["formatted"] or names.is_quantity_name(name):
        return False
    prefixed = [word for word in stats.words if re.fullmatch(rb"[A-Za-z][-A-Za-z./ ]*\d{2,}", word)]
    lettered = [word for word in stats.words if re.search(rb"(?i)[a-z]\d|\d[a-z]", word)]
    is_named = names.is_thing_name(name)
    return bool(lettered and is_named) or bool(prefixed and stats.counts["word"] >= 3)


def _spelled_two_ways(sample: pa.Array) -> str | None:
    distinct = pc.unique(sample.drop_null().view(pa.binary()))
    seen: dict[str, str] = {}
    for value in distinct.to_pylist() if len(distinct) <= _FEW_CATEGORIES else ():
        text = value.decode(errors="backslashreplace")
        if (twin := seen.setdefault(normalize_spelling(text), text)) != text and len(text) > 2:
            return f"{twin!a} and {text!a}"
    return None


def date_keys(name: str, stats: ColumnStats) -> dict[str, str]:
    choices = stats.date_formats.choices
    if len(choices) > 1:
        fixes = " or ".join(f"--set 'features.{name}.date_format={form}'" for form in choices)
        cell, reason = stats.firsts["date"], "is ambiguous, as no row tells the day from the month"
        raise cell_error(cell.place, name, cell.value, reason, f"Add {fixes}")
    return {"date_format": choices[0]} if choices else {}


def declared_date_keys(column: SampledColumn, given_format: str | None) -> dict[str, str]:
    """The format of a column that the config calls a date, unless it gives that too."""
    stats = column.stats
    is_numbers = bool(stats.counts) and stats.only_numbers and stats.rules.interpret_numbers
    if given_format:
        is_unreadable = digit_count(given_format) and not reads_integers(given_format)
        if is_unreadable and is_numbers and not stats.firsts:  # only text has firsts
            raise WideDeepError(
                f"{column.name!r} holds integers, which in the format {given_format} cannot be "
                "told from seconds. Store it as text or as times."
            )
        return {}
    if not is_numbers:
        return date_keys(column.name, stats)
    values = column.numbers[1]
    if is_day_serial("date", values):
        raise WideDeepError(
            f"{column.name!r} looks like a spreadsheet's day numbers. Save it as dates, or if it "
            f"counts seconds, add --set features.{column.name}.date_format={EPOCH_FORMAT}"
        )
    return {"date_format": integer_date_format("date", (), values) or EPOCH_FORMAT}


def refuse_non_numbers(name: str, stats: ColumnStats, distinct_numbers: int) -> None:
    """Refuses a column of numbers in which some cells are not, unless it is plainly codes."""
    counts, total = stats.counts, stats.counts.total()
    numbers = counts["number"] + counts["formatted"]
    if counts["formatted"] and numbers >= 0.9 * total:
        sort = "formatted"
    elif len(stats.words) == MANY_WORDS or _is_hex(stats):
        if counts["word"] > total / 200 or _is_hex(stats):
            return
        sort = "word"
    else:
        # 0, 1, 2 and 3+ are categories; a thousand prices and "unknown" are not.
        few = distinct_numbers <= 10 and total - numbers >= max(5, total / 50)
        mostly = numbers >= total / 2 or (distinct_numbers > 20 and len(stats.words) <= 3)
        if few or not mostly:
            return
        sort = "word" if counts["word"] else "gap" if counts["gap"] else "date"
    if stray := stats.firsts.get(sort):
        raise cell_error(stray.place, name, stray.value, "is not a number", Fault.NOT_NUMBER)


def _is_hex(stats: ColumnStats) -> bool:
    return bool(stats.words) and all(re.fullmatch(rb"(?i)[0-9a-f]{8,}", w) for w in stats.words)


def _unique(sample: pa.Array) -> bool:
    cells = sample.drop_null()
    return len(cells) >= max(_FEW_ROWS, 0.9 * len(sample)) and len(pc.unique(cells)) == len(cells)
