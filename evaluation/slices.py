"""Splitting rows by the values of a column, at four bytes a row."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from widedeep.config.features import ColumnType
from widedeep.core import CellRules, WideDeepError
from widedeep.data import arrays
from widedeep.data.cells import clean, decoded, is_text

MISSING, OTHER = "(missing)", "(other)"
# Numbers with more distinct values than this are cut into deciles. Whole numbers that the model
# does not know as quantities may well be ids, so they get more room.
MAX_NUMBERS, MAX_WHOLE_NUMBERS = 32, 1000
MAX_SLICES = 200


class ColumnValues:
    """Collects a column batch by batch, as a code for each value and the text of each code."""

    def __init__(self, name: str, rules: CellRules, column_type: ColumnType | None = None) -> None:
        self.name, self._rules, self._type = name, rules, column_type
        self._chunks: list[pa.Array] = []
        # The number of items in each row; None for a batch of scalars.
        self._sizes: list[np.ndarray | None] = []

    def add(self, column: pa.Array | pa.ChunkedArray) -> None:
        column, sizes = decoded(column), None
        if arrays.is_list(column.type):
            sizes = arrays.list_sizes(column)
            # A row without items gets one missing item.
            places = np.repeat(sizes.cumsum() - sizes, np.maximum(sizes, 1))
            empty, sizes = np.repeat(sizes == 0, np.maximum(sizes, 1)), np.maximum(sizes, 1)
            places += np.arange(len(places)) - np.repeat(sizes.cumsum() - sizes, sizes)
            column = decoded(column.flatten()).take(pa.array(places, mask=empty))
        self._chunks.append(self._as_bytes(column).dictionary_encode())
        self._sizes.append(sizes if sizes is not None and len(sizes) < len(column) else None)

    def groups(self) -> np.ndarray:
        """A code for each row's value, and -1 where it is missing."""
        if self._has_lists:
            raise WideDeepError(f"{self.name!r} holds lists, but a row can be in one group only.")
        return self._codes()[0]

    def text_of(self, code: int) -> str:
        return self._codes()[1][code].as_py().decode(errors="backslashreplace")

    def slices(self, keep_rows: int | None = None) -> Iterator[tuple[str, np.ndarray]]:
        """Each slice's name and rows. A row with a list is in the slice of each of its items.

        Past the largest `MAX_SLICES`, slices are pooled, unless they have `keep_rows` rows.
        """
        codes, values = self._codes()
        if self._type == "date":
            days = pc.binary_slice(values, 0, len("2000-01-01")).dictionary_encode()
            codes, values = np.append(days.indices, np.int32(-1))[codes], days.dictionary
        numbers = None if self._type in ("categorical", "date") else self._numbers(values)
        counts = np.bincount(codes + 1, minlength=len(values) + 1)[1:]
        if numbers is not None and len(np.unique(numbers)) > self._most_distinct(numbers):
            names, slice_of_code = _deciles(numbers, counts)
        else:
            order = np.argsort(-counts, kind="stable")
            large = np.count_nonzero(counts >= keep_rows) if keep_rows else 0
            order = order[: max(MAX_SLICES, large)]
            if numbers is not None:
                order = order[np.argsort(numbers[order])]
            elif self._type == "date":
                order = order[pc.sort_indices(values.take(order))]
            names = [name.decode(errors="backslashreplace") for name in values.take(order).tolist()]
            slice_of_code = np.full(len(values), len(names), np.int32)
            slice_of_code[order] = np.arange(len(names))
        # The code -1 picks the last entry.
        slice_of_item = np.append(slice_of_code, np.int32(len(names) + 1))[codes]
        ends = np.bincount(slice_of_item, minlength=len(names) + 2).cumsum()
        items = np.argsort(slice_of_item, kind="stable")
        del codes, slice_of_item
        rows = self._rows_of_items()[items] if self._has_lists else items
        for name, part in zip([*names, OTHER, MISSING], np.split(rows, ends[:-1]), strict=True):
            if len(part):
                yield name, np.unique(part) if self._has_lists else part

    @property
    def _has_lists(self) -> bool:
        return any(sizes is not None for sizes in self._sizes)

    def _rows_of_items(self) -> np.ndarray:
        pairs = zip(self._chunks, self._sizes, strict=True)
        sizes = np.concatenate([np.ones(len(c), np.int32) if s is None else s for c, s in pairs])
        return np.repeat(np.arange(len(sizes)), sizes)

    def _as_bytes(self, column: pa.Array) -> pa.Array:
        if is_text(column.type) or pa.types.is_null(column.type):
            return clean(column, self._rules).view(pa.binary())
        if self._type == "date" and pa.types.is_integer(column.type):
            column = column.cast(pa.timestamp("s"))
        if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
            self._type = "date"
        elif pa.types.is_floating(column.type):
            column = pc.if_else(pc.is_nan(column), None, column)
        try:
            return column.cast(pa.string()).view(pa.binary())
        except pa.ArrowNotImplementedError:
            raise WideDeepError(
                f"Cannot split rows by {self.name!r}, which holds {column.type}. "
                "Choose a column of text, numbers or dates."
            ) from None

    def _codes(self) -> tuple[np.ndarray, pa.Array]:
        unified = pa.chunked_array(self._chunks).unify_dictionaries()
        codes = np.concatenate([chunk.indices.fill_null(-1) for chunk in unified.chunks])
        return codes, unified.chunk(0).dictionary

    def _numbers(self, values: pa.Array) -> np.ndarray | None:
        text = pc.replace_substring(values, self._rules.decimal or ".", ".")
        try:
            numbers = text.cast(pa.string()).cast(pa.float64()).to_numpy()
        except pa.ArrowInvalid:
            return None
        return None if np.isnan(numbers).any() else numbers

    def _most_distinct(self, numbers: np.ndarray) -> int:
        may_be_ids = self._type is None and (numbers == numbers.round()).all()
        return MAX_WHOLE_NUMBERS if may_be_ids else MAX_NUMBERS


def _deciles(numbers: np.ndarray, counts: np.ndarray) -> tuple[list[str], np.ndarray]:
    """Names for ranges with about equal numbers of rows, and the range of each number."""
    tenths = np.arange(1, 11) / 10
    highs = np.unique(np.quantile(numbers, tenths, weights=counts, method="inverted_cdf"))
    ranges = np.searchsorted(highs, numbers).astype(np.int32)
    names = []
    for index, high in enumerate(highs):
        low = numbers[ranges == index].min()
        names.append(f"{low:.12g}" if low == high else f"{low:.12g} to {high:.12g}")
    return names, ranges
