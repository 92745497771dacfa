"""The cell rules for one value. They define what `data/cells.py` does to whole columns."""

import enum
import json
import math
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import date
from decimal import Decimal, InvalidOperation
from functools import lru_cache
from typing import Any, NamedTuple, Protocol

import numpy as np

from widedeep.core.dates import EPOCH_FORMAT, read_date, seconds_of
from widedeep.core.errors import WideDeepError
from widedeep.core.fractions import as_received
from widedeep.core.schema import Field, Kind, Schema

WHITE_SPACE = " \t\n\v\f\r"
# Above this, a float no longer tells neighbouring integers apart.
EXACT_FLOAT_LIMIT = 2**53
BOOLEANS = {"false": 0, "true": 1}
NUMBER = r"[+-]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?|(?i:inf|infinity|nan))"
_NUMBER = re.compile(NUMBER)
_EPOCH_COUNT = re.compile(r"-?[0-9]{1,19}(?:\.[0-9]*)?")
# A whole cell that is a list as Python or NumPy prints it. RE2 reads this pattern too.
PRINTED_LIST = r"(?s:\[(.*)\]|array\(\[(.*)\](?:,[^\]]*)?\))"
_PRINTED_LIST = re.compile(PRINTED_LIST)
_QUOTED = r"""[bu]?(?:"(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+')"""
_FLAGS = re.ASCII | re.DOTALL
# An item between brackets is quoted, or runs to the next comma.
_ITEM = re.compile(rf"np\.\w+\({_QUOTED}\)|{_QUOTED}|[^,\s][^,]*", _FLAGS)
# NumPy puts only spaces between items.
_SPACED = re.compile(rf"(?:{_QUOTED}|\.\.\.,|[-+.\d\seE]|nan|inf|True|False|None)*+", _FLAGS)
_WORD = re.compile(rf"{_QUOTED}|\S+", _FLAGS)
_NUMPY_SCALAR = re.compile(r"np\.(?:\w+\((.*)\)|(True|False)_)", _FLAGS)
_IN_QUOTES = re.compile(r"""[bu]?(?:"(.*)"|'(.*)')""", _FLAGS)
# Python's escapes and bare double quotes, as JSON spells them.
_JSON_ESCAPES = {"\\'": "'", "\\x": "\\u00", '"': '\\"'}
# A schema does not say which of its integers are quantities.
NOT_WHOLE_ADVICE = "If it is a quantity, export the model again: older exports take no fractions."


class Fault(enum.Enum):
    """The faults of a cell for which a message offers a fix."""

    NOT_WHOLE, NOT_NUMBER, NOT_COMMA_NUMBER, NOT_DATE, WRONG_KIND, CUT_SHORT = range(6)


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
    @property
    def interpret_numbers(self) -> bool: ...


def to_builtin(value: Any) -> Any:
    """A NumPy or pandas value as the built-in one, with None for every way of saying missing."""
    if value is None or type(value) in (str, int):
        return value
    if isinstance(value, np.datetime64):
        value = value.astype("datetime64[s]")
    elif hasattr(value, "toArray"):  # a Spark ML vector
        value = value.toArray()
    elif type(value).__name__ == "Interval":  # as pandas.cut gives
        value = str(value)
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, float | Decimal) and math.isnan(value):
        return None
    return None if type(value).__name__ in ("NAType", "NaTType") else value


class _FieldRules(NamedTuple):
    trim: bool
    missing: Sequence[str]
    decimal: str | None
    interpret_numbers: bool


def rules_of(not_missing: Sequence[str], rules: CellRules) -> CellRules:
    """The rules for a field in which some markers are values."""
    if not not_missing:
        return rules
    missing = [marker for marker in rules.missing if marker not in not_missing]
    return _FieldRules(rules.trim, missing, rules.decimal, rules.interpret_numbers)


def clean_text(text: str, rules: CellRules) -> str | None:
    text = text.strip(WHITE_SPACE) if rules.trim else text
    return None if not text or text in rules.missing else text


@lru_cache
def _marked_numbers(markers: tuple[str, ...]) -> tuple[Decimal, ...]:
    # A marker such as 00000 is a code, and does not make every zero missing.
    texts = (text.replace(",", ".") for text in markers if not re.match("0[0-9]", text))
    numbers = (Decimal(text) for text in texts if _NUMBER.fullmatch(text))
    return tuple(number for number in numbers if not number.is_nan())


def missing_numbers(rules: CellRules, kind: Kind) -> list[Any]:
    """The numbers that `rules.missing` spells, such as -999, as values of `kind`."""
    numbers = _marked_numbers(tuple(rules.missing)) if rules.interpret_numbers else ()
    if kind == "float":
        return [float(number) for number in numbers]
    whole = [int(number) for number in numbers if abs(number) < 2**63 and number == int(number)]
    return whole if kind == "int64" else [str(number).encode() for number in whole]


def missing_quantities(rules: CellRules) -> list[float]:
    """`missing_numbers` as float64. -99.9 may have come in two parts, or as a float32."""
    numbers = missing_numbers(rules, "float")
    inexact = [number for number in numbers if math.isfinite(number) and number % 1]
    return [*numbers, *as_received(inexact).tolist(), *np.array(inexact, np.float32).tolist()]


def split_list(text: str, separator: str | None, unwrap: bool = True) -> list[str]:
    """The items in a list's text: in brackets, as `[1, 2]`, or else between its separators.

    With `unwrap`, the items `np.int64(1)` and `b'1'` are `1`, and `[deleted]` is a list even
    where there is a separator.
    """
    printed = _PRINTED_LIST.fullmatch(text)
    inner = printed[1] or printed[2] or "" if printed else ""
    is_separated = separator is not None and separator in inner
    is_word = bool(separator and inner) and not (unwrap or re.search("['\",]", inner))
    if not printed or is_word or (is_separated and "]" in inner):  # such as [a]|[b]
        return text.split(separator) if separator else [text]
    if _SPACED.fullmatch(inner):
        items = _WORD.findall(inner)
    elif is_separated and not re.search("['\"]|, ", inner):
        return inner.split(separator)
    else:
        items = [item.rstrip(WHITE_SPACE) for item in _ITEM.findall(inner)]
    if len(items) > 1 and ("..." in items or "...," in items):
        raise BadValue("is a list that NumPy cut short with '...'", Fault.CUT_SHORT)
    return [_unquoted(item) if unwrap or item[0] in "'\"" else item for item in items]


def _unquoted(item: str) -> str:
    if scalar := _NUMPY_SCALAR.fullmatch(item):
        item = scalar[1] or scalar[2] or ""
    if not (quoted := _IN_QUOTES.fullmatch(item)):
        return item
    if "\\" not in (text := quoted[1] or quoted[2] or ""):
        return text
    escaped = re.sub(r'\\.|"', lambda found: _JSON_ESCAPES.get(found[0], found[0]), text)
    with suppress(ValueError):
        if not (item[0] == "b" and "\\x" in text):  # which is a byte, and no character
            return json.loads(f'"{escaped}"')
    raise BadValue("holds an item with an unknown escape")


def wire_value(value: Any, field: Field, rules: CellRules) -> int | float | bytes | None:
    """One scalar in `field`'s kind, or None if missing. A BadValue says why it is neither.

    With `field.fractions`, a number that is not whole stays a float.
    """
    value = to_builtin(value)
    if isinstance(value, bytes | bytearray):
        value = value.decode(errors="surrogateescape")
    if isinstance(value, str):
        value = clean_text(value, rules_of(field.not_missing, rules))
    if value is None:
        return None
    if field.date and isinstance(value, str | date):
        return _date(value, field.date_format) if isinstance(value, str) else seconds_of(value)
    is_fraction = isinstance(value, float | Decimal) and abs(float(value)) < EXACT_FLOAT_LIMIT
    if is_fraction and field.date_format == EPOCH_FORMAT:
        return math.floor(value)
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
    if field.fractions and value == int(value):
        return int(value)
    is_exact = field.fractions and abs(float(value)) < EXACT_FLOAT_LIMIT
    return float(value) if is_exact else _whole(value)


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


def _date(text: str, date_format: str | None) -> int | None:
    if text == "NaT":  # as pandas writes a missing time
        return None
    if date_format == EPOCH_FORMAT and _EPOCH_COUNT.fullmatch(text):
        if abs(count := math.floor(Decimal(text))) < 2**63:
            return count
    elif moment := read_date(text, date_format):
        return seconds_of(moment)
    example = date_format or "2024-01-31 or 2024-01-31T23:59:59Z"
    raise BadValue(f"is not a date like {example}", Fault.NOT_DATE)
