"""What one column holds, counted over every row."""

import math
import re
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from widedeep.core import MISSING_INT64, CellRules, Kind
from widedeep.core.cells import EXACT_FLOAT_LIMIT, NUMBER, missing_numbers
from widedeep.data import arrays
from widedeep.data.cells import KIND_OF_TYPE, clean, decoded, is_text, split_lists
from widedeep.data.inference.columns.dates import DATE_LIKE, DateFormats
from widedeep.data.locations import FORMATTED_NUMBER, RowLocations

MANY_WORDS = 10
_PROBED_VALUES, _LONGEST_DATE = 64, 100
# Arrow would compile it anew for each chunk, which takes far longer than a probe.
_NO_WORD = re.compile(f"{NUMBER}|{DATE_LIKE}|{FORMATTED_NUMBER}", re.ASCII)
Locate = Callable[[int], str]


class Cell(NamedTuple):
    value: Any
    place: str


class ColumnStats:
    """Counts of a column's values, or of its lists' items, by what they look like."""

    def __init__(self, rules: CellRules, typed: bool, separator: str | None = None) -> None:
        # Typed values are in TFRecords: their kind is given, and their text is not read.
        self.rules, self.typed = rules, typed
        # If not None, text is split into lists; by an empty one, at its brackets.
        self.separator = separator
        self.stored_kind: Kind | None = None
        self.unusable_type: pa.DataType | None = None
        self.filled_rows = 0
        self.varies = False
        self._first: Any = None

        self.nested = False
        self.min_size, self.max_size = math.inf, 0

        # "number", "formatted" (1,5 or $5), "date", "gap" (NaT) or "word": how many, and the first.
        self.counts: Counter[str] = Counter()
        self.firsts: dict[str, Cell] = {}
        self.words: set[bytes] = set()  # up to MANY_WORDS of them
        self.date_formats = DateFormats()

        self.low, self.high = math.inf, -math.inf
        self.booleans = 0
        self.fractional = self._marked_fraction = False
        # Whole numbers that int64 would change: 007, or twenty digits.
        self.padded = self.oversized = False

    @property
    def is_list(self) -> bool:
        return self.max_size > 1 if self.typed else self.nested

    @property
    def only_numbers(self) -> bool:
        return self.counts["number"] == self.counts.total()

    @property
    def number_kind(self) -> Kind:
        needs_float = self.fractional or self.oversized or self._marked_fraction
        return self.stored_kind or ("float" if needs_float else "int64")

    @property
    def is_code(self) -> bool:
        """Whole numbers that cannot be a quantity: with leading zeros, or too long."""
        large = self.oversized or max(-self.low, self.high) > EXACT_FLOAT_LIMIT
        return not self.fractional and (self.padded or large)

    @property
    def category_kind(self) -> Kind:
        exact = self.only_numbers and not (self.fractional or self.padded or self.oversized)
        return self.stored_kind or ("int64" if exact and self.counts else "bytes")

    def add(self, column: pa.Array, locations: RowLocations) -> tuple[pa.Array, Locate]:
        """Counts a chunk. Returns its values that are not missing, and where each of them is."""
        column = decoded(column)
        if self.separator is not None and is_text(column.type):
            column = split_lists(clean(column, self.rules), self.separator)
        sizes = arrays.list_sizes(column) if arrays.is_list(column.type) else None
        items = column if sizes is None else decoded(column.flatten())
        if self.typed:
            self.stored_kind = KIND_OF_TYPE.get(items.type, self.stored_kind)
        if (marked := without_marked_numbers(items, self.rules)) is not items:
            # A caller may send such a marker as a number, which int64 could not hold.
            self._marked_fraction |= any(n % 1 for n in missing_numbers(self.rules, "float"))
            items = marked
        if is_text(items.type):
            items = clean(items, self.rules)
        elif pa.types.is_floating(items.type):
            items = pc.if_else(pc.is_nan(wide := items.cast(pa.float64())), None, wide)
        elif self.typed and items.type == pa.int64():
            items = pc.if_else(pc.equal(items, MISSING_INT64), None, items)
        values = items.drop_null()

        def locate(index: int) -> str:
            item = int(np.flatnonzero(arrays.present(items))[index])
            row = item if sizes is None else np.searchsorted(np.cumsum(sizes), item, "right")
            return locations.locate(int(row))

        if len(values):
            self._add_sizes(sizes, len(values))
            self._add_values(values, locate)
        return values, locate

    def _add_sizes(self, sizes: np.ndarray | None, values: int) -> None:
        filled = np.ones(1, int) if sizes is None else sizes[sizes > 0]
        self.nested |= sizes is not None
        self.filled_rows += values if sizes is None else min(values, len(filled))
        self.min_size = min(self.min_size, int(filled.min()))
        self.max_size = max(self.max_size, int(filled.max()))

    def _add_values(self, values: pa.Array, locate: Locate) -> None:
        kind = values.type
        if is_text(kind):
            self._add_text(values, locate)
        elif pa.types.is_timestamp(kind) or pa.types.is_date(kind):
            self.counts["date"] += len(values)
        elif pa.types.is_decimal(kind):
            self.counts["number"] += len(values)
            self._add_digits(values.cast(pa.string()))
        elif pa.types.is_primitive(kind) and not pa.types.is_temporal(kind):
            self.counts["number"] += len(values)
            self.booleans += len(values) if pa.types.is_boolean(kind) else 0
            self._add_numbers(values.to_numpy(zero_copy_only=False))
        else:
            self.unusable_type = kind
            return
        if not self.varies:
            distinct = pc.unique(values.view(pa.binary()) if is_text(kind) else values)
            self._first = distinct[0].as_py() if self._first is None else self._first
            self.varies = len(distinct) > 1 or distinct[0].as_py() != self._first

    def _add_numbers(self, numbers: np.ndarray) -> None:
        self.low = min(self.low, numbers.min().item())
        self.high = max(self.high, numbers.max().item())
        if numbers.dtype.kind == "f" and not self.fractional:
            inexact = max(-self.low, self.high) > EXACT_FLOAT_LIMIT
            self.fractional = inexact or bool((numbers != np.floor(numbers)).any())
        self.oversized |= numbers.dtype.kind == "u" and self.high >= 2**63

    def _add_digits(self, text: pa.Array) -> None:
        """Takes the text of numbers with a decimal point."""
        if self.fractional or full_match(text, r"[+-]?[0-9]+(\.0*)?").false_count:
            self.fractional = True
            self._add_numbers(np.nan_to_num(text.cast(pa.float64()).to_numpy()))
            return
        self.padded |= bool(full_match(text, r"0[0-9].*").true_count)
        digits = pc.replace_substring_regex(text, r"^\+|\.0*$", "")
        try:
            self._add_numbers(digits.cast(pa.int64()).to_numpy())
        except pa.ArrowInvalid:
            self.oversized = True

    def _add_plain_integers(self, text: pa.Array) -> bool:
        """Takes the commonest case, nothing but digits, without any regular expression."""
        data, offsets = arrays.buffers_of(text)
        sizes = np.diff(offsets)
        if (data - ord("0")).max() > 9 or sizes.max() > 18:
            return False
        self.counts["number"] += len(text)
        self.padded |= bool(((data[offsets[:-1]] == ord("0")) & (sizes > 1)).any())
        self._add_numbers(text.cast(pa.int64()).to_numpy())
        return True

    def _is_plainly_text(self, text: pa.Array) -> bool:
        """Whether most values so far are words, and most of these too: the rows may be sorted."""
        words = self.counts["word"]
        if len(self.words) < MANY_WORDS or words <= max(1000, self.counts.total() / 2):
            return False
        probe = text.take(np.random.default_rng(0).integers(len(text), size=_PROBED_VALUES))
        cells = (each for each in probe.view(pa.binary()).to_pylist() if len(each) <= _LONGEST_DATE)
        others = sum(bool(_NO_WORD.fullmatch(each.decode(errors="replace"))) for each in cells)
        return others < _PROBED_VALUES / 2

    def _add_text(self, text: pa.Array, locate: Locate) -> None:
        if self.typed or self._is_plainly_text(text):
            self.counts["word"] += len(text)
            return
        if self.firsts.get("number") and self._add_plain_integers(text):
            return
        encoded = text.dictionary_encode()
        distinct, indices = encoded.dictionary, encoded.indices.to_numpy()
        frequency = np.bincount(indices)
        unread = np.ones(len(distinct), bool)

        def count_matches(sort: str, pattern: str) -> tuple[pa.Array, int]:
            if not unread.any():
                return distinct[:0], 0
            matched = unread.copy()
            if pattern:
                matched &= full_match(distinct, pattern).to_numpy(zero_copy_only=False)
            if count := int(frequency[matched].sum()):
                unread[matched] = False
                self.counts[sort] += count
                if sort not in self.firsts:
                    index = int(matched[indices].argmax())
                    self.firsts[sort] = Cell(text[index].as_buffer().to_pybytes(), locate(index))
            return distinct.filter(matched), count

        comma = self.rules.decimal == ","
        number = NUMBER.replace(r"\.", ",") if comma else NUMBER
        if len(numbers := count_matches("number", number)[0]):
            self._add_digits(pc.replace_substring(numbers, ",", ".") if comma else numbers)
        self.booleans += count_matches("number", "(?i:true|false)")[1]
        count_matches("gap", "NaT")
        self.date_formats.add(count_matches("date", DATE_LIKE)[0])
        count_matches("formatted", FORMATTED_NUMBER)
        for word in count_matches("word", "")[0][:MANY_WORDS].view(pa.binary()).to_pylist():
            if len(self.words) < MANY_WORDS:
                self.words.add(word)


def full_match(text: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(text, f"^(?:{pattern})$")


def share_matching(cells: pa.Array, pattern: str) -> float:
    return pc.match_substring_regex(cells, pattern).true_count / max(len(cells), 1)


def without_marked_numbers(values: pa.Array, rules: CellRules) -> pa.Array:
    """Null for each number that `rules.missing` lists, however spelled. Else `values` itself."""
    if not (markers := missing_numbers(rules, "float")):
        return values
    numbers = values
    if is_text(values.type):
        text = pc.ascii_trim_whitespace(values.cast(pa.binary()).view(pa.string()))
        text = pc.replace_substring(text, rules.decimal or ".", ".")
        numbers = pc.if_else(full_match(text, NUMBER), text, None)
    elif not (pa.types.is_integer(values.type) or pa.types.is_floating(values.type)):
        return values
    exact = pa.float32() if values.type == pa.float32() else pa.float64()
    marked = pc.is_in(numbers.cast(exact, safe=False), pa.array(markers, exact))
    return pc.if_else(marked, None, values) if marked.true_count else values
