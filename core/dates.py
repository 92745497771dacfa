"""Dates as text or as integers, and the UTC seconds that they mean."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache
from typing import Any

# The `date_format` of a count of seconds, milliseconds, microseconds or nanoseconds since 1970.
EPOCH_FORMAT = "%s"
DIRECTIVES = "YymdHIMSfpbBaAz"
ZONE = r"(?:Z|[+-][0-9]{2}(?::?[0-9]{2})?)"
ISO_DATE = (
    r"[0-9]{4}-[0-9]{2}-[0-9]{2}(?:[T ][0-9]{2}:[0-9]{2}(?::[0-9]{2}(?:\.[0-9]+)?)?)?" + f"{ZONE}?"
)
_ISO_DATE, _ZONE_AT_END = re.compile(ISO_DATE), re.compile(ZONE + r"\Z")
_DIGITS = re.compile(r"([0-9]+)(?:\.0*)?")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_DAY = 86_400
_YEAR_10000 = 253_402_300_800

# `numpy.where` or `tf.where`, so that the table readers and the graph run the same arithmetic.
Where = Callable[[Any, Any, Any], Any]


def read_date(text: str, date_format: str | None) -> datetime | None:
    """Reads text by a strptime format, or else as ISO 8601."""
    spellings = [text]
    if (width := digit_count(date_format)) and (digits := _DIGITS.fullmatch(text)):
        # A program that took 01022024 for a number has dropped its zero, or added .0.
        spellings.insert(0, digits[1].zfill(width))
    elif date_format and date_format.endswith("%z"):
        zone = _ZONE_AT_END.search(text.upper())
        spellings = [text.upper() + "00" * (len(zone[0]) == len("+02"))] if zone else []
    for spelling in spellings if date_format else ():
        with suppress(ValueError):
            return datetime.strptime(spelling, date_format or "")
    with suppress(ValueError):
        if _ISO_DATE.fullmatch(text):
            has_time = text[10:11] in ("T", " ")
            return datetime.fromisoformat(text if has_time else f"{text[:10]}T00:00{text[10:]}")
    return None


def seconds_of(moment: date) -> int:
    if not isinstance(moment, datetime):
        moment = datetime(moment.year, moment.month, moment.day)
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // timedelta(seconds=1)


@lru_cache
def digit_count(date_format: str | None) -> int:
    """How many digits a format such as %Y%m%d writes; 0 if it writes anything else."""
    if not re.fullmatch("(%[YymdHMS])+", date_format := date_format or ""):
        return 0
    return len(date_format) + 2 * date_format.count("Y")


def reads_integers(date_format: str | None) -> bool:
    """Whether an integer in this format can be told from seconds, which 1701011200 cannot."""
    digits = digit_count(date_format)
    return bool(digits) and (digits != 10 or str(date_format).startswith("%Y"))


def is_integer_format(date_format: str | None) -> bool:
    """Whether dates in this format are integers, so that it changes what an integer means."""
    return date_format == EPOCH_FORMAT or reads_integers(date_format)


def integer_seconds(values: Any, date_format: str | None, where: Where) -> Any:
    """int64 values as seconds: those that spell a date in the format, and finer counts by size."""
    size = abs(values)
    is_seconds = size < _YEAR_10000
    if date_format == EPOCH_FORMAT:
        # Milliseconds of the 1970s are likelier than a far year, but 9999-12-31 is a common filler.
        is_seconds &= (size < 10**10) | (values >= _YEAR_10000 - 2 * _DAY)
    finer = where(size < 10**16, values // 10**6, values // 10**9)
    seconds = where(is_seconds, values, where(size < 10**13, values // 10**3, finer))
    if not reads_integers(date_format):
        return seconds
    is_date, spelled = read_digits(values, str(date_format), where)
    return where(is_date, spelled, seconds)


def read_digits(values: Any, date_format: str, where: Where) -> tuple[Any, Any]:
    """Which int64 values spell a date in a format of digits, and the seconds of those."""
    zero, rest, digits = values * 0, values, digit_count(date_format)
    part = {"Y": zero + 1900, "m": zero + 1, "d": zero + 1, "H": zero, "M": zero, "S": zero}
    for directive in reversed(date_format.replace("%", "")):
        base = 10_000 if directive == "Y" else 100
        part[directive], rest = rest % base, rest // base
    year = 1969 + (part["y"] + 31) % 100 if "y" in part else part["Y"]
    # The fewer years count, the fewer real seconds are taken for a date.
    first, last = (1000, 9999) if date_format.startswith("%Y%m") else (1900, 2099)
    first, last = (1970, 2099) if digits == 10 else (first, last)
    month = 12 * year + part["m"]
    days = _days_before(month) + part["d"] - 1
    is_date = (values >= 0) & (rest < 1) & (year >= first) & (year <= last)
    is_date &= (part["m"] >= 1) & (part["m"] <= 12) & (part["d"] >= 1)
    is_date &= (days < _days_before(month + 1)) & (part["H"] < 24)
    is_date &= (part["M"] < 60) & (part["S"] < 60)
    return is_date, days * _DAY + part["H"] * 3600 + part["M"] * 60 + part["S"]


def _days_before(month: Any) -> Any:
    """The days from 1970 to a month's start, where `month` is 12 * year + month."""
    # Years that start on 1 March end with their leap day.
    year, since_march = (month - 3) // 12, (month - 3) % 12
    leap_days = year // 4 - year // 100 + year // 400
    return 365 * year + leap_days + (153 * since_march + 2) // 5 - 719_468
