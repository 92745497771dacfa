"""Finds how a column of text spells its dates."""

from contextlib import suppress
from datetime import datetime

import pyarrow as pa
import pyarrow.compute as pc

from widedeep.core.cells import ISO_DATE

_MONTH = "(?i:(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*)"
DATE_LIKE = (
    rf"{ISO_DATE}|(?:\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/]\d\d?[-/](?:\d\d)?\d\d"
    rf"|\d\d?\.\d\d?\.\d{{4}}|\d\d\.\d\d\.\d\d"
    rf"|\d\d?[- ]{_MONTH}[- ](?:\d\d)?\d\d|{_MONTH} \d\d?,? \d{{4}})"
    r"(?:,? \d\d?:\d\d(?::\d\d)?(?: (?i:[ap]m)| UTC)?)?"
)
_DAYS = (
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%d.%m.%y", "%y-%m-%d"),
    *("%d/%m/%Y", "%m/%d/%Y", "%d/%m/%y", "%m/%d/%y"),
    *("%d-%m-%Y", "%m-%d-%Y", "%d-%m-%y", "%m-%d-%y"),
    *("%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d-%b-%y", "%d %b %y"),
    *("%b %d, %Y", "%B %d, %Y", "%b %d %Y", "%B %d %Y"),
)
_TIMES = ("%H:%M", "%H:%M:%S", "%I:%M %p", "%I:%M:%S %p", "%H:%M:%S UTC")
_FORMATS = (*_DAYS, *(day + gap + time for day in _DAYS for gap in (" ", ", ") for time in _TIMES))
_MAX_UNREADABLE = 20


class DateFormats:
    """Narrows the known formats down to those that read a column's dates. ISO 8601 needs none."""

    def __init__(self) -> None:
        self._fitting = list(_FORMATS)
        self._example: str | None = None
        self._unreadable = 0

    def add(self, dates: pa.Array) -> None:
        if len(self._fitting) == 1:
            return
        spelled = pc.invert(pc.match_substring_regex(dates, f"^{ISO_DATE}$"))
        for text in dates.filter(spelled).to_pylist():
            if len(self._fitting) == 1 or self._unreadable > _MAX_UNREADABLE:
                return
            # A date that fits no format is left for the conversion to refuse, with its row.
            if fitting := [form for form in self._fitting if _fits(text, form)]:
                self._fitting, self._example = fitting, self._example or text
            else:
                self._unreadable += 1

    @property
    def unreadable(self) -> bool:
        return self._unreadable > 0 and self._example is None

    @property
    def choices(self) -> list[str]:
        """None if all dates are ISO 8601; several if day and month cannot be told apart."""
        if self._example is None:
            return []
        # Dates that are all in May fit both %b and %B.
        return list({form.replace("%B", "%b"): form for form in reversed(self._fitting)}.values())


def _fits(text: str, date_format: str) -> bool:
    with suppress(ValueError):
        return bool(datetime.strptime(text, date_format))
    return False
