"""Finds how a column of text or of numbers spells its dates."""

import re
from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from widedeep.core.dates import EPOCH_FORMAT, ISO_DATE, ZONE, digit_count, read_date, read_digits
from widedeep.data.inference.columns import names

_MONTH = "(?i:(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*)"
_WEEKDAY = r"(?:(?i:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*)\.?,? +)?"
_MARK, _DAY = r"(?:[-/.,]| +|[.,] +| [-/] )", r"\d\d?(?:st|nd|rd|th)?"
_DAYS = (
    rf"\d{{4}}{_MARK}(?:\d\d?|{_MONTH}){_MARK}\d\d?|\d\d?{_MARK}\d\d?{_MARK}(?:19|20)\d\d"
    rf"|\d\d?[-/]\d\d?[-/](?:\d\d)?\d\d|\d\d\.\d\d\.\d\d"
    rf"|{_MONTH}{_MARK}\d{{4}}|\d{{4}}{_MARK}{_MONTH}"
    rf"|(?:{_DAY}{_MARK}?{_MONTH}{_MARK}?|{_MONTH}{_MARK}{_DAY}{_MARK})(?:\d\d)?\d\d"
)
DATE_LIKE = (
    rf"{ISO_DATE}|{_WEEKDAY}(?:{_DAYS})"
    rf"(?:(?:,? +|[T:]| at )\d\d?:\d\d(?::\d\d(?:\.\d+)?)?"
    rf"(?: ?(?i:[ap]m))?(?: UTC| GMT| ?{ZONE})?)?"
)
_CLOCK = re.compile(r"(,? +|[T:]| at )\d\d?:\d\d(:\d\d)?(\.\d+)?(?: ?(?i:[ap]m))?(.*)")
# Each with whether so many digits fit a date only if they are one.
_INTEGER_FORMATS = {
    **dict.fromkeys(("%Y%m%d", "%Y%m%d%H", "%Y%m%d%H%M", "%Y%m%d%H%M%S"), True),
    **dict.fromkeys(("%y%m%d%H", "%y%m%d", "%Y%m"), False),
}
_YEAR = 31_556_952
_MAX_UNREADABLE = 20


class DateFormats:
    """Narrows the formats down to those that read a column's dates. ISO 8601 needs none."""

    def __init__(self) -> None:
        self._fitting: Sequence[str] = ()
        self._unreadable = 0

    def add(self, dates: pa.Array) -> None:
        if len(self._fitting) == 1:
            return
        spelled = pc.invert(pc.match_substring_regex(dates, f"^{ISO_DATE}$"))
        for text in dates.filter(spelled).to_pylist():
            if len(self._fitting) == 1 or self._unreadable > _MAX_UNREADABLE:
                return
            # A date that fits no format is left for the conversion to refuse, with its row.
            if fitting := [f for f in self._fitting or _formats_like(text) if read_date(text, f)]:
                self._fitting = fitting
            else:
                self._unreadable += 1

    @property
    def unreadable(self) -> bool:
        return self._unreadable > 0 and not self._fitting

    @property
    def choices(self) -> list[str]:
        """None if all dates are ISO 8601; several if day and month cannot be told apart."""
        # Dates that are all in May fit both %b and %B.
        return list({form.replace("%B", "%b"): form for form in reversed(self._fitting)}.values())


def _formats_like(text: str) -> list[str]:
    """The formats that have the marks of a date, with each order of its parts that is in use."""
    time, clock = "", _CLOCK.search(text, 6)
    if clock:
        gap, seconds, fraction, zone = clock.groups()
        half = re.search("(?i)( ?)[ap]m", clock[0])
        time = f"{gap}%{'I' if half else 'H'}:%M" + ":%S" * bool(seconds) + ".%f" * bool(fraction)
        time += (f"{half[1]}%p" if half else "") + re.sub(f"{ZONE}$", "%z", zone)
    day = re.sub(" +", " ", text[: clock.start()] if clock else text)
    weekday = re.findall(f"^{_WEEKDAY}", day)[0]
    shape = re.sub(r"\d+|[A-Za-z]+", "%{}", day := day.removeprefix(weekday))
    parts = re.findall(r"\d+|[A-Za-z]+", day)
    weekday = re.sub("[A-Za-z]+", lambda name: "%a" if len(name[0]) == 3 else "%A", weekday)
    return [weekday + shape.format(*each) + time for each in _directives(day, parts)]


def _directives(day: str, parts: list[str]) -> Iterator[tuple[str, ...]]:
    """The letters that may stand for a day's parts."""
    if len(parts) == 2:
        orders = ["mY", "Ym"]
    elif re.match(r"\d{4}", day):
        orders = ["Ymd"]
    else:  # only those who put the day first write dots, and only dashes follow a short year
        orders = ["dmy"] + ["mdy"] * (not re.match(r"\d+\.", day))
        orders += ["ymd"] * bool(re.fullmatch(r"\d\d-\d+-\d\d?", day))
    for order in (order for order in orders if len(order) == len(parts)):
        pairs = list(zip(parts, order, strict=True))
        if all(letter == "m" for part, letter in pairs if part.isalpha()):
            yield from product(
                *("bB" if p.isalpha() else "Y" if p[3:] else letter for p, letter in pairs)
            )


def integer_date_format(name: str, ends: Sequence[float], sample: np.ndarray) -> str | None:
    """The format, if numbers are times. `ends` are the column's lowest and highest.

    Without them, it is enough that most of the sample are times.
    """
    distinct, named = np.unique(sample[np.abs(sample) < 2**63]), names.is_time_name(name)
    if len(distinct) < 2 or names.is_id_name(name) or (names.is_quantity_name(name) and not named):
        return None
    needed = 1 if ends else 0.9
    if (distinct == np.floor(distinct)).all() and all(abs(end) < 2**63 for end in ends):
        whole = np.append(distinct, ends).astype(np.int64)
        for date_format, is_telling in _INTEGER_FORMATS.items():
            fits, seconds = read_digits(whole, date_format, np.where)
            fits &= whole >= 10 ** (digit_count(date_format) - 1 - date_format.startswith("%y"))
            # 99991231 stands for "never".
            fits &= (seconds > -170 * _YEAR) & ((seconds < 130 * _YEAR) | (seconds > 8000 * _YEAR))
            if fits.mean() >= needed and (named or len(distinct) >= (20 if is_telling else 100)):
                return date_format
    return EPOCH_FORMAT if _is_epoch(sample, distinct, named) else None


def _is_epoch(sample: np.ndarray, distinct: np.ndarray, named: bool) -> bool:
    for ticks in (1, 10**3, 10**6, 10**9):
        years = 1970 + sample[sample != 0] / ticks / _YEAR
        if named:
            # Birthdays lie around 1970 too, but at midnight.
            at_midnight = len(distinct) >= 20 and (distinct % (86_400 * ticks) == 0).all()
            are_birthdays = at_midnight and np.abs(years - 1970).max() < 130
            if are_birthdays or ((years > 1990) & (years < 2050)).mean() > 0.9:
                return True
        elif len(distinct) >= max(20, len(sample) / 10) and 2000 < years.min() < years.max() < 2040:
            return bool(np.ptp(years) * _YEAR > 3600 and np.ptp(years) < 25)
    return False


def is_day_serial(name: str, sample: np.ndarray) -> bool:
    """Days since 1900, from 1954 to 2064, under a date's name."""
    in_range = len(sample) and sample.min() > 20_000 and sample.max() < 60_000
    return bool(in_range and names.is_time_name(name) and not names.is_duration_name(name))
