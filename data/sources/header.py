"""Finds the header among the first rows of a delimited file."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import dropwhile, groupby, pairwise
from typing import NamedTuple

from widedeep.core.cells import NUMBER

_NUMBER = re.compile(f"{NUMBER}|[-+]?[0-9]+,[0-9]+")
_FEW_ROWS, _TABLE_ROWS = 5, 3


class HeadRow(NamedTuple):
    cells: list[str]
    last_line: int

    @property
    def width(self) -> int:
        """The number of cells up to the last one that is filled."""
        return next((n for n in range(len(self.cells), 0, -1) if self.cells[n - 1].strip()), 0)


def regularity(rows: list[HeadRow]) -> tuple[float, int]:
    """The share of rows that a separator cuts into the same number of cells, and that number."""
    widths = Counter(len(row.cells) for row in rows)
    count, width = max(((count, width) for width, count in widths.items()), default=(0, 0))
    return (count / len(rows), width) if width > 1 else (0, len(widths))


def usual_width(rows: list[HeadRow]) -> int:
    usual = Counter(row.width for row in rows)
    return max(usual, key=lambda width: (usual[width], width), default=0)


def find_header(rows: list[HeadRow]) -> int:
    """The first row that is as wide as most and mostly filled, which a title is not."""
    width = usual_width(rows)
    wide = [
        index
        for index, row in enumerate(rows)
        if row.width >= width and 2 * sum(bool(cell.strip()) for cell in row.cells) > width
    ]
    for index in wide:
        # A header may itself start with #, so a comment needs a header below it.
        if rows[index].cells[0].startswith("#") and _starts_with_names(rows[index + 1 :]):
            continue
        # A header that lacks a name is narrower than its rows.
        if index and rows[index - 1].width == width - 1 and is_like_data(rows[index:]):
            return index - 1
        return index
    return 0


def table_above(rows: list[HeadRow], header: int) -> HeadRow | None:
    """The first row of a narrower table above the header. None if only a title is there."""
    above = [row for row in rows[:header] if not row.cells[0].startswith("#")]
    names = _names(rows[header])
    for row in above[:-1]:
        if len(_names(row) & names) > max(1, row.width / 2):
            return row
    for width, alike in groupby(above, lambda row: row.width):
        run = list(alike)
        # Lines of prose, and pairs such as `Year,2024`, each start with words of their own.
        words = {cell for row in run if not _NUMBER.fullmatch(cell := row.cells[0].strip())}
        if len(run) >= _TABLE_ROWS and (width > 2 or len(words) <= len(run) / 2):
            return run[0]
    return None


def _names(row: HeadRow) -> set[str]:
    return {cell.strip().casefold() for cell in row.cells} - {""}


def is_like_data(rows: list[HeadRow]) -> bool:
    """Whether the first row fits into the columns below it, as names would not."""
    if False in _fits(rows):  # as the first name of a real header shows, so the rest is not read
        return False
    numbers = [float(cell) for cell in rows[0].cells if cell.strip().isdecimal()]
    # Columns may be named 0, 1, 2, or by years.
    counted = len(numbers) > 1 and all(b - a == 1 for a, b in pairwise(numbers))
    counted &= not any("." in cell for cell in rows[0].cells)
    return True in _fits(rows) and not (counted and len(numbers) > len(rows[0].cells) / 2)


def _starts_with_names(rows: list[HeadRow]) -> bool:
    """Whether the first row that is no comment is unlike all that is below it."""
    rows = list(dropwhile(lambda row: row.cells[0].startswith("#"), rows))
    fits = list(_fits(rows)) if rows else []
    return False in fits and True not in fits


def _fits(rows: list[HeadRow]) -> Iterator[bool | None]:
    """For each cell of the first row, whether it is like those below; None if they do not say."""
    for index, cell in enumerate(cell.strip() for cell in rows[0].cells):
        column = (row.cells[index].strip() for row in rows[1:] if index < len(row.cells))
        below = [value for value in column if value]
        counts = Counter(below)
        if not cell or not below:
            yield None
        elif sum(n for value, n in counts.items() if _NUMBER.fullmatch(value)) > 0.8 * len(below):
            yield bool(_NUMBER.fullmatch(cell)) or counts[cell] > _FEW_ROWS
        elif counts[cell] > _FEW_ROWS:  # joined files repeat their header a few times
            yield True
        else:
            yield False if not counts[cell] and len(below) > 20 * len(counts) else None
