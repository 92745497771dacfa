"""Events' times as seconds and nanoseconds. A date feature's whole seconds would lose order."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from widedeep.config import DataConfig, EventsConfig
from widedeep.core import Field, WideDeepError
from widedeep.core.dates import EPOCH_FORMAT
from widedeep.core.names import spelled_as
from widedeep.data.cells import clean, decoded, is_text, to_wire
from widedeep.data.holdout.times import time_field
from widedeep.data.inference.table_stats import TableStats
from widedeep.data.sources import Source

_NANOS = 10**9
_NANOS_A_TICK = {"s": _NANOS, "ms": 10**6, "us": 10**3, "ns": 1}


def event_time_field(source: Source, events: EventsConfig, options: DataConfig) -> Field:
    """How to read one table's times: as dates, or else as numbers."""
    name = spelled_as(events.time, source.columns)
    if events.time_format:
        return Field(name=name, kind="int64", date=True, date_format=events.time_format)
    try:
        field = time_field(name, TableStats(source.chunks([name]), options, typed=False))
    except WideDeepError as error:
        raise with_time_format(error, name) from None
    return field if field.date else _number(name)


def with_time_format(error: WideDeepError, name: str) -> WideDeepError:
    """The error, with the key that sets the format of an event's time."""
    return WideDeepError(str(error).replace(f"features.{name}.date_format", "events.time_format"))


def read_times(column: pa.Array, field: Field, rules: DataConfig) -> tuple[pa.Array, np.ndarray]:
    """The seconds, null where they are missing, and the nanoseconds. Raises `CellError`."""
    seconds = to_wire(column := decoded(column), field, rules)
    if pa.types.is_floating(seconds.type):
        seconds = pc.floor(seconds).cast(pa.int64())
    if pa.types.is_timestamp(column.type):
        tick = _NANOS_A_TICK[column.type.unit]
        return seconds, _filled(column.cast(pa.int64())) % (_NANOS // tick) * tick
    if pa.types.is_temporal(column.type):
        return seconds, np.zeros(len(column), np.int64)
    if not field.date or field.date_format == EPOCH_FORMAT:
        numbers = to_wire(column, _number(field.name), rules)
        return seconds, _nanos_of_count(_filled(numbers), _filled(seconds))
    if not is_text(column.type):
        return seconds, np.zeros(len(column), np.int64)
    digits = pc.extract_regex(clean(column, rules), r":\d\d[.,](?P<digits>\d{1,9})")
    padded = pc.ascii_rpad(pc.struct_field(digits, "digits"), 9, "0")
    return seconds, _filled(padded.cast(pa.int64()))


def _nanos_of_count(ticks: np.ndarray, seconds: np.ndarray) -> np.ndarray:
    """`ticks` may count seconds, or any of the finer units."""
    nanos = np.zeros(len(ticks), np.int64)
    for tick in reversed(_NANOS_A_TICK.values()):
        whole, rest = np.divmod(ticks, _NANOS // tick)
        nanos = np.where(whole == seconds, (rest * tick).astype(np.int64), nanos)
    return nanos


def _number(name: str) -> Field:
    return Field(name=name, kind="int64", fractions=True)


def _filled(numbers: pa.Array) -> np.ndarray:
    return numbers.fill_null(0).to_numpy()
