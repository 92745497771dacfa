"""The rules that choose a column's type."""

import re
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from widedeep.core import Fault
from widedeep.core.cells import EXACT_FLOAT_LIMIT, NUMBER
from widedeep.data.cells import quoted
from widedeep.data.inference.column_stats import MANY_WORDS, ColumnStats, full_match
from widedeep.data.locations import cell_error
from widedeep.data.sources import normalize_name

_ID_WORDS = {"id", "ids", "uid", "uuid", "guid", "key", "code", "codes", "sku", "phone"}
_ID_WORDS |= {"zip", "zipcode", "postcode", "plz", "fips", "indices"}
_ID_WORDS |= {f"{thing}id" for thing in ("user", "item", "row", "movie", "product", "customer")}
_ROW_NUMBER = re.compile(
    r"(?i)unnamed: \d+|__index_level_\d+__|index|idx|row ?_?(num(ber)?)?|no\.?|#"
)
# With fewer rows, distinct values prove nothing.
_FEW_ROWS = 20
_FEW_CATEGORIES = 500


@dataclass
class Choice:
    """A feature's config keys, or none if the column is left out, and why."""

    reason: str
    keys: dict[str, Any] = field(default_factory=dict)
    warn: bool = False


def is_id_name(name: str) -> bool:
    """user_id, userId, ZIP and id_user, but not paid or valid."""
    words = re.findall(r"[A-Z]+s?(?![a-z])|[A-Z]?[a-z]+", name) or [""]
    return words[-1].lower() in _ID_WORDS or words[0].lower() == "id"


def reason_to_leave_out(name: str, stats: ColumnStats, sample: pa.Array, rows: int) -> str | None:
    if not stats.filled_rows:
        return "it is empty"
    if not stats.varies and stats.filled_rows == rows and stats.min_size == stats.max_size:
        return "it is constant"
    if stats.is_list or stats.counts["date"] or not _unique(sample):
        return None
    if stats.only_numbers:
        coded = is_id_name(name) or _ROW_NUMBER.fullmatch(name) or _is_code(stats)
        if not coded or (stats.fractional and not stats.typed):
            return None
    elif stats.counts["word"] < stats.counts.total() / 2 and not is_id_name(name):
        return None
    return "it is different in every row, like a row id"


def find_separator(stats: ColumnStats, sample: pa.Array) -> str | None:
    """What splits a column's text into items that recur, if anything does."""
    cells = sample.drop_null()
    if stats.typed or stats.is_list or not stats.counts["word"] or not len(cells):
        return None
    if _share(cells, r"^[\[{(]|://") > 0.5 or stats.counts["date"] > stats.counts["word"]:
        return None
    distinct = pc.unique(cells)
    for separator in "|;,":
        holding = pc.match_substring(cells, separator).true_count
        if holding < max(3, len(cells) * (0.2 if separator == "," else 0.02)):
            continue
        lists = pc.split_pattern(distinct, separator)
        items = pc.ascii_trim_whitespace(lists.flatten())
        numbers = _share(items, f"^(?:{NUMBER})?$") == 1
        # Commas split only uneven lists of recurring items, so not "Austin, TX" or a sentence.
        uneven = len(pc.unique(lists.value_lengths())) > 1
        recurring = len(pc.unique(items)) <= len(items) / 2
        if numbers or (recurring and (uneven or separator != ",")):
            return separator
    words = pc.split_pattern(distinct, " ").flatten()
    wordy = len(words) >= 3 * len(distinct) and len(distinct) >= max(_FEW_ROWS, len(cells) / 4)
    return " " if wordy and len(pc.unique(words)) < len(words) * 0.75 else None


def choose(name: str, stats: ColumnStats, sample: pa.Array) -> Choice:
    """Raises if the column is ambiguous."""
    counts = stats.counts
    listed: dict[str, Any] = {"list": True} if stats.is_list else {}
    if stats.separator:
        listed["separator"] = stats.separator
    category = {"type": "categorical", "kind": stats.category_kind, **listed}
    if stats.only_numbers:
        return _for_numbers(name, stats, category, listed)
    if stats.is_list:
        if counts["date"] and not stats.firsts:
            return Choice("lists of dates are not supported", warn=True)
        reason = "free text, as words" if stats.separator == " " else "lists of text"
        return Choice(reason, category)
    if counts["date"] > counts.total() / 2:
        if stats.date_formats.unreadable:
            return Choice("it looks like dates, but in no known format", category, warn=True)
        for sort in ("word", "formatted", "number"):
            if stray := stats.firsts.get(sort):
                reason = "is not a date, unlike most here"
                raise cell_error(stray.place, name, stray.value, reason, Fault.NOT_DATE)
        return Choice("dates", {"type": "date", "kind": "int64", **date_keys(name, stats)})
    if not is_id_name(name):
        refuse_non_numbers(name, stats, len(pc.unique(sample.filter(full_match(sample, NUMBER)))))
        if counts["number"] >= counts.total() / 2 and not _is_hex(stats):
            example = quoted(min(stats.words, default=b""))
            return Choice(f"it mixes numbers and text such as {example}", category, warn=True)
    if _share(sample.drop_null(), r"^\[.*\]$") > 0.5:
        reason = "it holds lists in brackets, which are read as text; write a|b|c to split them"
        return Choice(reason, category, warn=True)
    if twins := _spelled_two_ways(sample):
        return Choice(f"text in which {twins} are different values", category, warn=True)
    return Choice("text", category)


def normalize_spelling(text: str) -> str:
    """What a value has in common with its likely misspellings."""
    return normalize_name(text).strip(". \u200b'\"") or text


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
        sort = "word" if counts["word"] else "date"
    if stray := stats.firsts.get(sort):
        raise cell_error(stray.place, name, stray.value, "is not a number", Fault.NOT_NUMBER)


def _for_numbers(
    name: str, stats: ColumnStats, category: dict[str, Any], listed: dict[str, Any]
) -> Choice:
    whole = not stats.fractional and stats.stored_kind != "float"
    if whole and is_id_name(name):
        return Choice("whole numbers, but named like an id", category)
    if whole and _is_code(stats):
        return Choice("leading zeros" if stats.padded else "too large for floats", category)
    keys = {"type": "numeric", "kind": stats.number_kind, **listed}
    if stats.is_list and stats.min_size == stats.max_size and 1 < stats.max_size <= 10_000:
        return Choice(f"always {stats.max_size} numbers", keys | {"length": stats.max_size})
    if stats.is_list:
        return Choice("lists of numbers", keys)
    if stats.booleans == stats.counts["number"]:
        return Choice("true and false, as 1 and 0", keys)
    # A 32-bit float has 24 bits, so this range holds fewer than a thousand distinct ones.
    if stats.varies and 0 < stats.high - stats.low < max(-stats.low, stats.high) / 2**14:
        reason = "its values differ too little for 32-bit floats; subtract an offset, or if they "
        return Choice(reason + "are ids, use --categorical", keys, warn=True)
    kind = "numbers" if stats.fractional else "whole numbers"
    return Choice(f"{kind} from {stats.low:.10g} to {stats.high:.10g}", keys)


def _is_code(stats: ColumnStats) -> bool:
    large = stats.oversized or max(-stats.low, stats.high) > EXACT_FLOAT_LIMIT
    return not stats.fractional and (stats.padded or large)


def _is_hex(stats: ColumnStats) -> bool:
    return bool(stats.words) and all(re.fullmatch(rb"(?i)[0-9a-f]{8,}", w) for w in stats.words)


def _unique(sample: pa.Array) -> bool:
    cells = sample.drop_null()
    return len(cells) >= max(_FEW_ROWS, 0.9 * len(sample)) and len(pc.unique(cells)) == len(cells)


def _share(cells: pa.Array, pattern: str) -> float:
    return pc.match_substring_regex(cells, pattern).true_count / max(len(cells), 1)
