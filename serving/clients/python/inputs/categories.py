"""A pandas categorical's fractions and times as text, as only text makes them categories.

Training has Arrow write that text, in `data.cells.category_text`. This is the same without Arrow.
"""

import math
from datetime import datetime
from decimal import Decimal
from typing import Any


def category_texts(series: Any) -> list[str | None]:
    spell = _time_text if series.cat.categories.dtype.kind == "M" else _float_text
    texts = [*map(spell, series.cat.categories.tolist()), None]  # a missing value's code is -1
    return [texts[code] for code in series.cat.codes.tolist()]


def _float_text(number: float) -> str:
    if math.isinf(number):
        return str(number)
    shortest = Decimal(repr(number))
    text = f"{shortest:f}" if -6 <= shortest.adjusted() < 10 else f"{shortest:e}"
    digits, mark, exponent = text.partition("e")
    return (digits.rstrip("0").rstrip(".") if "." in digits else digits) + mark + exponent


def _time_text(moment: datetime) -> str:
    zone = "Z" if str(moment.tzinfo) == "UTC" else f"{moment:%z}"[: len("+0100")]
    return f"{moment.year:04}-{moment:%m-%d %H:%M:%S.%f}{zone}"
