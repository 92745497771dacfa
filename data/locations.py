"""Says where a row is, and what to do about a cell that its field cannot take."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from widedeep.core import Fault, WideDeepError
from widedeep.core.cells import NOT_WHOLE_ADVICE
from widedeep.core.columns import CellError, quoted

# Digits with marks that Python's float() would not take: 1,5 or 1 234 or $5 or 12% or (7).
FORMATTED_NUMBER = (
    "[-+−(]?(?:[$€£¥₹] ?)?[-−]?"
    "(?:[0-9]{1,3}(?:[,.' ’\u00a0\u202f][0-9]{3})+|[0-9]+)(?:[.,][0-9]+)?"
    "(?:[ \u00a0]?[%$€£¥₹])?[-)]?"
)


@dataclass(frozen=True)
class RowLocations:
    """Where consecutive rows came from."""

    origin: str
    rows_before: int
    unit: str = "row"
    # Each row's line in a text file.
    lines: np.ndarray | None = None

    def locate(self, row: int) -> str:
        line = "" if self.lines is None else f" (line {self.lines[row]})"
        return f"{self.origin}, {self.unit} {self.rows_before + row + 1}{line}"

    def skip(self, rows: int) -> "RowLocations":
        lines = None if self.lines is None else self.lines[rows:]
        return RowLocations(self.origin, self.rows_before + rows, self.unit, lines)

    @contextmanager
    def locating_errors(self, column: str | None = None) -> Iterator[None]:
        """Gives a `CellError` its file, row and column."""
        try:
            yield
        except CellError as error:
            place = self.locate(error.row)
            raise cell_error(place, column, error.value, error.reason, error.fault) from None


class RefusedCell(WideDeepError):
    """`finding` is the message without its fix, for a caller that knows a better one."""

    finding: str
    column: str | None
    fault: Fault | None


def cell_error(
    place: str, column: str | None, value: object, reason: str, fix: str | Fault | None = None
) -> WideDeepError:
    """`fix` is a sentence, or a fault whose usual fix to offer."""
    where = place if column is None else f"{place}, column {column!r}"
    finding, fault = f"{where}: {quoted(value)} {reason}.", fix if isinstance(fix, Fault) else None
    error = RefusedCell(
        f"{finding} {_usual_fix(column, value, fault) if fault else fix or ''}".rstrip()
    )
    error.finding, error.column, error.fault = finding, column, fault
    return error


def _usual_fix(column: str | None, value: object, fault: Fault) -> str:
    text = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
    if fault is Fault.NOT_WHOLE:
        return f'{NOT_WHOLE_ADVICE} Otherwise correct it, or train a category with kind = "bytes".'
    if fault is Fault.CUT_SHORT:
        return "Its other items are lost. Save the table as Parquet, or each array's tolist()."
    if fault is Fault.NOT_DATE:
        return f"Correct it, add it to data.missing, or set features.{column}.date_format."
    if fault is Fault.WRONG_KIND:
        return "A feature must have one kind in all records and in the model."
    if fault is Fault.NOT_NUMBER and re.fullmatch(r"[-+]?[0-9]*,[0-9]+", text):
        return (
            "If the comma is a decimal mark, add --set data.decimal=, and if it groups "
            "thousands, save the numbers without it."
        )
    if re.fullmatch(FORMATTED_NUMBER, text):
        return (
            "Save the numbers plainly, like -1234.5, with no currency, percent or thousands marks; "
            "or train with the column under --categorical or --ignore."
        )
    return (
        "Correct it; or, if it means missing, add it to data.missing; or train with the column "
        "under --categorical or --ignore."
    )
