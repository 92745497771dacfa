"""CSV, TSV and other delimited text. Every cell stays text.

The csv module defines the result, as it refuses a stray quote and counts lines. Blocks that hold
no quote at all go through Arrow, which is several times as fast.
"""

import csv
import io
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as pa_csv

from widedeep.config import DataConfig
from widedeep.core import WideDeepError, logger
from widedeep.core.cells import WHITE_SPACE
from widedeep.data.locations import RowLocations
from widedeep.data.sources.base import CHUNK_BYTES, Chunk
from widedeep.data.sources.text import MAX_LINE, Lines, open_lines
from widedeep.data.storage import DataFile

_SEPARATORS = ",\t;|\x01"
_HEAD_LINES = 300


class _FileLayout(NamedTuple):
    separator: str
    names: list[str]
    # The lines of the header and all above it.
    skip: int


class _Row(NamedTuple):
    cells: list[str]
    last_line: int

    @property
    def width(self) -> int:
        """The number of cells up to the last one that is filled."""
        return next((n for n in range(len(self.cells), 0, -1) if self.cells[n - 1].strip()), 0)


class DelimitedReader:
    def __init__(self, file: DataFile, options: DataConfig) -> None:
        self._file, self._options, self.name = file, options, file.name
        csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))

    def header(self) -> list[str]:
        return [name or f"Unnamed: {index}" for index, name in enumerate(self._layout.names)]

    def chunks(self, names: Sequence[str] | None) -> Iterator[Chunk]:
        with open_lines(self._file, self._options.encoding) as lines:
            for _ in range(self._layout.skip):
                lines.block(0)
            rows, before = 0, lines.count
            # Each column of a chunk has a fixed cost, so wide tables get larger ones.
            size = CHUNK_BYTES * (2 if len(self._layout.names) > 200 else 1)
            while block := lines.block(size):
                table, numbers = self._split_plain(block) or self._split(block, lines, before)
                unwanted = self._all(table, lambda cells, name: pc.equal(cells, ""))
                unwanted |= self._all(table, pc.equal)  # a header, in files that were joined
                if unwanted.any():
                    table, numbers = table.filter(~unwanted), numbers[~unwanted]
                yield Chunk(table, RowLocations(self.name, rows, lines=numbers + before))
                rows, before = rows + len(table), lines.count

    def _all(self, table: pa.Table, test: Callable[[pa.Array, str], Any]) -> np.ndarray:
        """The rows in which every trimmed cell passes `test(cell, column's name)`."""
        passing = np.ones(len(table), bool)
        for column, name in zip(table.itercolumns(), self._layout.names, strict=True):
            passing &= test(pc.utf8_trim(column, WHITE_SPACE + "\ufeff"), name).to_numpy()
            if not passing.any():
                break
        return passing

    def _split_plain(self, block: str) -> tuple[pa.Table, np.ndarray] | None:
        quote, separator = self._options.quote, self._layout.separator
        if (quote and quote in block) or separator == " ":
            return None
        data, names = block.encode(), self.header()
        size = len(data) + 1
        read = pa_csv.ReadOptions(use_threads=False, block_size=size, column_names=names)
        parse = pa_csv.ParseOptions(delimiter=separator, quote_char=False, ignore_empty_lines=False)
        as_text = dict.fromkeys(names, pa.string())
        convert = pa_csv.ConvertOptions(check_utf8=False, column_types=as_text)
        try:
            table = pa_csv.read_csv(pa.py_buffer(data), read, parse, convert)
        except pa.ArrowInvalid:
            return None
        return table, np.arange(1, len(table) + 1)

    def _split(self, block: str, lines: Lines, before: int) -> tuple[pa.Table, np.ndarray]:
        """Splits `block`, reading on from `lines` if it ends inside quotes."""
        width, named = len(self._layout.names), _Row(self._layout.names, 0).width
        last = block.count("\n") + (not block.endswith("\n"))
        reader = self._reader(chain(io.StringIO(block), lines), self._layout.separator, True)
        cells: list[str] = []
        numbers, line = [], 1
        try:
            for row in reader:
                if len(row) != width:
                    filled = _Row(row, line).width
                    if filled > width or (filled and len(row) < named):
                        raise WideDeepError(
                            f"{self.name}, line {before + line}: {len(row)} cells, but there are "
                            f"{width} columns. Complete or remove the row, or put quotes around "
                            f"a cell that holds {self._layout.separator!r}."
                        )
                    row = (row + [""] * width)[:width]
                cells += row
                numbers.append(line)
                line = reader.line_num + 1
                if line > last:
                    break
        except csv.Error as error:
            raise WideDeepError(
                f"{self.name}, line {before + line}: a quote is unclosed or misplaced ({error}). "
                "Correct it, or if quotes are ordinary text in this file, add --set data.quote="
            ) from None
        flat, starts = pa.array(cells, pa.string()), np.arange(0, len(cells), width)
        columns = [flat.take(starts + index) for index in range(width)]
        return pa.table(columns, self.header()), np.array(numbers)

    def _reader(self, lines: Iterable[str], separator: str, strict: bool) -> Any:
        return csv.reader(
            lines,
            delimiter=separator,
            quotechar=self._options.quote or None,
            quoting=csv.QUOTE_MINIMAL if self._options.quote else csv.QUOTE_NONE,
            skipinitialspace=self._options.trim,
            strict=strict,
        )

    @cached_property
    def _layout(self) -> _FileLayout:
        options = self._options
        skipped = options.skip_lines or 0
        with open_lines(self._file, options.encoding) as lines:
            head = list(islice(lines, skipped, skipped + _HEAD_LINES))
        candidates = {mark: self._rows(head, mark) for mark in options.separator or _SEPARATORS}
        separator = max(candidates, key=lambda mark: _regularity(candidates[mark]))
        if not (rows := candidates[separator]):
            return _FileLayout(separator, [], skipped + len(head))
        header = rows[0] if options.skip_lines is not None else _find_header(rows)
        names = [cell.strip() for cell in header.cells]
        if options.columns and not {*map(str.lower, options.columns)} <= {*map(str.lower, names)}:
            return _FileLayout(separator, list(options.columns), skipped)
        line = skipped + header.last_line
        if header is not rows[0]:
            message = "%s: the header is on line %d; what is above it is skipped."
            logger.info(message, self.name, line)
        return _FileLayout(separator, names, line)

    def _rows(self, head: list[str], separator: str) -> list[_Row]:
        reader = self._reader(head, separator, strict=False)
        try:
            return [_Row(cells, reader.line_num) for cells in reader if "".join(cells).strip()]
        except csv.Error as error:
            raise WideDeepError(f"{self.name}, line {reader.line_num}: {error}.") from None


def _regularity(rows: list[_Row]) -> tuple[float, int]:
    """The share of rows that a separator cuts into the same number of cells, and that number."""
    widths = Counter(len(row.cells) for row in rows)
    count, width = max(((count, width) for width, count in widths.items()), default=(0, 0))
    return (count / len(rows), width) if width > 1 else (0, len(widths))


def _find_header(rows: list[_Row]) -> _Row:
    """The first row that is as wide as most and mostly filled, which a title is not."""
    usual = Counter(row.width for row in rows)
    width = max(usual, key=lambda width: (usual[width], width))
    for row in rows:
        if row.width >= width and 2 * sum(bool(cell.strip()) for cell in row.cells) > width:
            return row
    return rows[0]
