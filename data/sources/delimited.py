"""CSV, TSV and other delimited text. Every cell stays text.

The csv module defines the result, as it refuses a stray quote and counts lines. Blocks that hold
no quote at all go through Arrow, which is several times as fast.
"""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain, islice
from operator import methodcaller
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as pa_csv

from widedeep.config import DataConfig
from widedeep.core import WideDeepError, logger, normalize_name
from widedeep.core.cells import WHITE_SPACE
from widedeep.data.locations import RowLocations
from widedeep.data.sources.base import CHUNK_BYTES, Chunk, Reader
from widedeep.data.sources.header import (
    HeadRow,
    find_header,
    is_like_data,
    regularity,
    table_above,
    usual_width,
)
from widedeep.data.sources.text import MAX_LINE, Lines, open_lines
from widedeep.data.storage import DataFile

_SEPARATORS = (*",\t;|\x01", "::")
# Both parsers split at one character, so this one stands in for a longer separator.
_STAND_IN = "\x1f"
_HEAD_LINES = 300
_FRACTION = r"-?[0-9]*\.[0-9]{2,}"
_NAME_THE_COLUMNS = "If the file has no header, name its columns: --set data.columns=a,b,c"


class _FileLayout(NamedTuple):
    separator: str
    names: list[str]
    # The lines of the header and all above it.
    skip: int


class DelimitedReader(Reader):
    def __init__(self, file: DataFile, options: DataConfig, keep_blank: bool) -> None:
        self._file, self._options, self.name = file, options, file.name
        self._keep_blank, self._skips_reported = keep_blank, False
        csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))

    def header(self) -> list[str]:
        return [name or f"Unnamed: {index}" for index, name in enumerate(self._layout.names)]

    def chunks(self, names: Sequence[str] | None) -> Iterator[Chunk]:
        with open_lines(self._file, self._options.encoding) as lines:
            for _ in range(self._layout.skip):
                lines.block(0)
            rows, before, skipped = 0, lines.count, list[int]()
            # Each column of a chunk has a fixed cost, so wide tables get larger ones.
            size = CHUNK_BYTES * (2 if len(self._layout.names) > 200 else 1)
            # In one column, a blank line is how a missing value is written, even at the end.
            read = lines.block if len(self._layout.names) == 1 else lines.filled_block
            while block := read(size):
                table, numbers = self._split_plain(block) or self._split(block, lines, before)
                unwanted = self._all(table, pc.equal)  # a header, in files that were joined
                if not self._keep_blank:
                    unwanted |= self._all(table, lambda cells, name: pc.equal(cells, ""))
                if unwanted.any():
                    skipped += self._noteworthy(block, numbers[unwanted], before)
                    table, numbers = table.filter(~unwanted), numbers[~unwanted]
                yield Chunk(table, RowLocations(self.name, rows, lines=numbers + before))
                rows, before = rows + len(table), lines.count
        if skipped and not self._skips_reported:
            self._skips_reported = True
            what = "repeat the header" if self._keep_blank else "are blank or repeat the header"
            message = "%s: skipped %s rows that %s, from line %d on."
            logger.warning(message, self.name, f"{len(skipped):,}", what, skipped[0])

    def advice(self, absent: str, columns: Sequence[str]) -> str:
        wanted, layout = normalize_name(absent), self._layout
        for row in self._rows(self._head(), layout.separator):
            if row.last_line != layout.skip and wanted in map(normalize_name, row.cells):
                fix = f"--set data.skip_lines={row.last_line - 1}"
                return f" If line {row.last_line} is the header, add {fix}"
        if len(columns) == 1:
            return " If the separator was missed, set data.separator."
        numbers = any(cell.lstrip("-").replace(".", "").isdigit() for cell in columns)
        return f" {_NAME_THE_COLUMNS}" if numbers else ""

    def _noteworthy(self, block: str, numbers: np.ndarray, before: int) -> list[int]:
        """The skipped lines that others count as rows. An empty one is a row only in one column."""
        texts, alone = block.split("\n"), len(self._layout.names) == 1
        return [before + n for n in numbers.tolist() if alone or texts[n - 1].strip(" ")]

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
        if len(separator) > 1:
            block, separator = block.replace(separator, _STAND_IN), _STAND_IN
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
        width, named = len(self._layout.names), HeadRow(self._layout.names, 0).width
        last = block.count("\n") + (not block.endswith("\n"))
        reader = self._reader(chain(io.StringIO(block), lines), self._layout.separator, True)
        cells: list[str] = []
        numbers, line = [], 1
        try:
            for row in reader:
                if len(row) != width:
                    filled = HeadRow(row, line).width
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
        if len(self._layout.separator) > 1:  # it may stand in quotes
            flat = pc.replace_substring(flat, _STAND_IN, self._layout.separator)
        columns = [flat.take(starts + index) for index in range(width)]
        return pa.table(columns, self.header()), np.array(numbers)

    def _reader(self, lines: Iterable[str], separator: str, strict: bool) -> Any:
        if len(separator) > 1:
            lines, separator = map(methodcaller("replace", separator, _STAND_IN), lines), _STAND_IN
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
        head = self._head()
        marks = [options.separator] if options.separator else _SEPARATORS
        candidates = {mark: self._rows(head, mark) for mark in marks}
        separator = max(candidates, key=lambda mark: regularity(candidates[mark]))
        if not (rows := candidates[separator]):
            return _FileLayout(separator, [], skipped + len(head))
        at = 0 if options.skip_lines is not None else find_header(rows)
        names = [cell.strip().replace(_STAND_IN, separator) for cell in rows[at].cells]
        if options.columns and not {*map(str.lower, options.columns)} <= {*map(str.lower, names)}:
            return _FileLayout(separator, list(options.columns), skipped)
        line, below = rows[at].last_line, rows[at + 1 :]
        as_header = f"--set data.skip_lines={rows[at - 1].last_line if at else 0}"
        if first := table_above(rows, at):
            wide = max(rows[at : at + 2], key=lambda row: row.width)
            raise WideDeepError(
                f"{self.name}: the rows have {first.width} cells from line {first.last_line}, but "
                f"{wide.width} at line {wide.last_line}. Give all rows the same columns. Or, if "
                f"line {line} is the header and all above it is to be skipped, add {as_header}"
            )
        if self._has_row_names(names, below):
            names = ["", *names]
        elif not options.columns and options.skip_lines is None and is_like_data(rows[at:]):
            raise WideDeepError(
                f"{self.name}: line {line} looks like data, not like a header. If it is the "
                f"header, add {as_header}. {_NAME_THE_COLUMNS}{f' {as_header}' if at else ''}"
            )
        if at:
            message = "%s: the header is on line %d; what is above it is skipped."
            logger.info(message, self.name, line)
        return _FileLayout(separator, names, line)

    def _has_row_names(self, names: list[str], below: list[HeadRow]) -> bool:
        """Whether each row starts with a name that the header leaves out, as R writes them."""
        longer = all(len(row.cells) == len(names) + 1 for row in below)
        if not (longer and usual_width(below) == len(names) + 1):
            return False
        firsts = [row.cells[0] for row in below]
        if len(set(firsts)) < len(firsts) or any(re.fullmatch(_FRACTION, cell) for cell in firsts):
            raise WideDeepError(
                f"{self.name}: the header has {len(names)} names, but the rows have "
                f"{len(names) + 1} cells, and do not start with a row name. Add the missing name."
            )
        return True

    def _head(self) -> list[str]:
        skipped = self._options.skip_lines or 0
        with open_lines(self._file, self._options.encoding) as lines:
            return list(islice(lines, skipped, skipped + _HEAD_LINES))

    def _rows(self, head: list[str], separator: str) -> list[HeadRow]:
        reader, skipped = self._reader(head, separator, strict=False), self._options.skip_lines or 0
        try:
            filled = (cells for cells in reader if "".join(cells).strip())
            return [HeadRow(cells, skipped + reader.line_num) for cells in filled]
        except csv.Error as error:
            raise WideDeepError(f"{self.name}, line {reader.line_num}: {error}.") from None
