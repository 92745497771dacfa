"""The cell rules for one value. They define what `data/cells.py` does to whole columns."""

import enum
import math
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal, InvalidOperation
from typing import Any, Protocol

import numpy as np

from widedeep.core.errors import WideDeepError
from widedeep.core.schema import Field, Schema

WHITE_SPACE = " \t\n\v\f\r"
# Above this, a float no longer tells neighbouring integers apart.
EXACT_FLOAT_LIMIT = 2**53
BOOLEANS = {"false": 0, "true": 1}
NUMBER = r"[+-]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?|(?i:inf|infinity|nan))"
ISO_DATE = (
    r"[0-9]{4}-[0-9]{2}-[0-9]{2}"
    r"(?:[T ][0-9]{2}:[0-9]{2}(?::[0-9]{2}(?:\.[0-9]+)?)?)?(?:Z|[+-][0-9]{2}(?::?[0-9]{2})?)?"
)
_NUMBER, _ISO_DATE = re.compile(NUMBER), re.compile(ISO_DATE)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Fault(enum.Enum):
    """The faults of a cell for which a message offers a fix."""

    NOT_WHOLE, NOT_NUMBER, NOT_COMMA_NUMBER, NOT_DATE, WRONG_KIND = range(5)


class BadValue(ValueError):
    def __init__(self, reason: str, fault: Fault | None = None) -> None:
        super().__init__(reason)
        self.fault = fault


class CellRules(Protocol):
    """How text is read. A `Schema` and a `DataConfig` both say so."""

    @property
    def trim(self) -> bool: ...
    @property
    def missing(self) -> Sequence[str]: ...
    @property
    def decimal(self) -> str | None: ...


def to_builtin(value: Any) -> Any:
    """A NumPy or pandas value as the built-in one, with None for every way of saying missing."""
    if isinstance(value, np.datetime64):
        value = value.astype("datetime64[s]")
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, float | Decimal) and math.isnan(value):
        return None
    return None if type(value).__name__ in ("NAType", "NaTType") else value


def clean_text(text: str, rules: CellRules) -> str | None:
    text = text.strip(WHITE_SPACE) if rules.trim else text
    return None if not text or text in rules.missing else text


def wire_value(value: Any, field: Field, rules: CellRules) -> int | float | bytes | None:
    """One scalar in `field`'s kind, or None if missing. A BadValue says why it is neither."""
    value = to_builtin(value)
    if isinstance(value, bytes | bytearray):
        value = value.decode(errors="surrogateescape")
    if isinstance(value, str):
        value = clean_text(value, rules)
    if value is None:
        return None
    if field.date and isinstance(value, str | date):
        return _seconds(read_date(value, field.date_format) if isinstance(value, str) else value)
    if not isinstance(value, str | int | float | Decimal):
        raise BadValue(f"is a {type(value).__name__}, which cannot be sent as {field.kind}")
    if field.kind == "bytes":
        if isinstance(value, float | Decimal) and math.isfinite(value) and value != int(value):
            raise BadValue("is not a whole number, so it cannot be a category; give it as text")
        if not isinstance(value, str):
            value = str(value).lower() if isinstance(value, bool) else str(_whole(value))
        return value.encode(errors="surrogateescape")
    if isinstance(value, str) and (value := to_builtin(_read_number(value, rules))) is None:
        return None
    if field.kind == "float":
        return float(Decimal(value))  # an integer too large for a float becomes inf
    if not -(2**63) <= value < 2**63:
        raise BadValue("does not fit in 64 bits")
    return _whole(value)


def class_values(schema: Schema) -> list[Any]:
    """Each class as the label holds it on the wire: "true" is 1 where the kind is int64."""
    verbatim, values = schema.model_copy(update={"trim": False, "missing": (), "decimal": "."}), []
    for name in schema.classes:
        try:
            values.append(wire_value(name, schema.label, verbatim))
        except BadValue as error:
            raise WideDeepError(
                f"label.classes: {name!r} {error}, but {schema.label.name!r} holds "
                f"{schema.label.kind} values."
            ) from None
    return values


def _whole(number: int | float | Decimal) -> int:
    is_exact = -EXACT_FLOAT_LIMIT <= number <= EXACT_FLOAT_LIMIT
    if (isinstance(number, float) or abs(number) == math.inf) and not is_exact:
        raise BadValue("is a float too large to be an exact integer; give it as integer or text")
    if number != int(number):
        raise BadValue("is not a whole number", Fault.NOT_WHOLE)
    return int(number)


def _read_number(text: str, rules: CellRules) -> Decimal:
    if text.lower() in BOOLEANS:
        return Decimal(BOOLEANS[text.lower()])
    if rules.decimal == ",":
        if "." in text:
            raise BadValue("is not a number with a decimal comma", Fault.NOT_COMMA_NUMBER)
        text = text.replace(",", ".")
    with suppress(InvalidOperation):  # an exponent of some twenty digits
        if _NUMBER.fullmatch(text):
            return Decimal(text)
    raise BadValue("is not a number", Fault.NOT_NUMBER)


def read_date(text: str, date_format: str | None) -> datetime:
    with suppress(ValueError):
        if date_format:
            return datetime.strptime(text, date_format)
    with suppress(ValueError):
        if _ISO_DATE.fullmatch(text):
            has_time = text[10:11] in ("T", " ")
            return datetime.fromisoformat(text if has_time else f"{text[:10]}T00:00{text[10:]}")
    example = date_format or "2024-01-31 or 2024-01-31T23:59:59Z"
    raise BadValue(f"is not a date like {example}", Fault.NOT_DATE)


def _seconds(moment: date) -> int:
    if not isinstance(moment, datetime):
        moment = datetime(moment.year, moment.month, moment.day)
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // timedelta(seconds=1)
