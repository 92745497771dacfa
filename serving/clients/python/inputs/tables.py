"""A caller's rows, as a table or as dicts, read a column at a time."""

import math
import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from decimal import Decimal
from typing import Any

import numpy as np

from widedeep.core import Field, WideDeepError
from widedeep.core.names import NameMatcher

_OLDEST_ARROW = 24


def _load_arrow() -> Any:
    """widedeep-client does not install pyarrow, and its user may have an old one."""
    try:
        import pyarrow
    except ImportError:
        return None
    if int(pyarrow.__version__.partition(".")[0]) < _OLDEST_ARROW:
        return None
    from widedeep.serving.clients.python.inputs import arrow

    return arrow


arrow = _load_arrow()


@dataclass(frozen=True)
class Wording:
    """What messages call an input that is a table, and a row, whose number fills the braces."""

    table: str
    row: str


@dataclass(frozen=True)
class Frame:
    """A table of any library. Only the columns that the model reads are ever converted."""

    # Returns the column at a position in `names`, as the caller holds it.
    stored_at: Callable[[int], Any]
    names: list[str]
    size: int
    # The features that are under another spelling, or inside a column of objects.
    found: Mapping[str, Any]
    wording: Wording

    def __len__(self) -> int:
        return self.size

    @property
    def keys(self) -> Sequence[Collection[str]]:
        """The names that each row gives. A table has one entry, for all its rows."""
        return [[*self.names, *self.found]]

    def where(self, index: int) -> str:
        """What messages call an entry of `keys`."""
        return self.wording.table

    def column(self, name: str, wanted: Field | None = None, in_arrow: bool = False) -> Any:
        """A list of cells, or an Arrow array if it is one already, or if `in_arrow` allows it."""
        if isinstance(stored := self.found.get(name, name), list):
            return stored
        if stored not in self.names:
            return [None] * len(self)
        if self.names.count(stored) > 1:
            table = self.wording.table
            raise WideDeepError(f"{table} has several columns named {stored!r}. Keep one.")
        return _cells_of(self.stored_at(self.names.index(stored)), wanted, in_arrow)

    def matched(self, matcher: NameMatcher, others: list[str]) -> "Frame":
        """`others` are the columns that are no feature themselves, but may hold one."""
        found = features_in(matcher, {name: name for name in self.names}, self.wording.table)
        for name in filter(matcher.is_parent, others):
            cells = self.column(name)
            cells = cells if isinstance(cells, list) else []
            rows = [features_in(matcher, {name: cell}, self.wording.table) for cell in cells]
            for inner in set().union(*rows) - found.keys():
                found[inner] = [row.get(inner) for row in rows]
        return replace(self, found=found)


@dataclass(frozen=True)
class Dicts:
    rows: list[Mapping[str, Any]]
    wording: Wording
    # The one dict was given in no list, so it may be a dict of arrays.
    is_bare: bool = False
    names: frozenset[str] = field(init=False)

    def __post_init__(self) -> None:
        # No cached_property: in Python 3.11 it takes a lock, which a forked child may find held.
        object.__setattr__(self, "names", frozenset().union(*self.rows))

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def keys(self) -> Sequence[Collection[str]]:
        return self.rows

    def where(self, index: int) -> str:
        return self.wording.row.format(index)

    def column(self, name: str, wanted: Field | None = None, in_arrow: bool = False) -> list[Any]:
        return [row.get(name) for row in self.rows]

    def matched(self, matcher: NameMatcher, others: list[str]) -> "Dicts":
        where, numbered = self.wording.row.format, enumerate(self.rows)
        rows = [{**row, **features_in(matcher, row, where(at))} for at, row in numbered]
        return Dicts([*rows], self.wording)


def features_in(matcher: NameMatcher, row: Mapping[str, Any], where: str) -> dict[str, Any]:
    try:
        return matcher.cells(row)
    except WideDeepError as error:
        raise WideDeepError(f"{where} {error}.") from None


def is_of(value: Any, library: str, *classes: str) -> bool:
    # The library is not imported here, and another thread may be halfway through importing it.
    module = sys.modules.get(library)
    return isinstance(value, tuple(getattr(module, name, ()) for name in classes))


def series_values(series: Any) -> list[Any]:
    return series.to_pylist() if hasattr(series, "to_pylist") else series.to_list()


def is_series(value: Any) -> bool:
    """Whether it is a column of pandas, Polars or Arrow."""
    return (
        is_of(value, "pandas", "Series")
        or is_of(value, "polars", "Series")
        or is_of(value, "pyarrow", "Array", "ChunkedArray")
    )


def as_frame(data: Any, wording: Wording) -> Frame | None:
    """None if `data` is no table."""
    if is_of(data, "pandas", "DataFrame"):
        names = [str(name) for name in data.columns]
        return Frame(lambda at: data.iloc[:, at], names, len(data), {}, wording)
    if is_of(data, "polars", "LazyFrame"):
        data = data.collect()
    if is_of(data, "polars", "DataFrame"):
        return Frame(data.to_series, data.columns, len(data), {}, wording)
    if not hasattr(data, "__arrow_c_stream__"):
        return None
    if not arrow:
        raise _needs_arrow(data)
    table = arrow.table_of_stream(data)
    return Frame(table.column, table.column_names, len(table), {}, wording)


def _cells_of(stored: Any, wanted: Field | None, in_arrow: bool) -> Any:
    if is_of(stored, "pyarrow", "Array", "ChunkedArray"):
        if not arrow:
            raise _needs_arrow(stored)
        return arrow.cells_of(stored, wanted)
    if is_of(stored, "pandas", "Series"):
        values = stored.cat.categories if stored.dtype == "category" else stored
        if values is not stored and values.dtype.kind in "fM" and wanted and wanted.kind == "bytes":
            return category_texts(stored)
        # A column of objects may mix types, which Arrow would refuse or cast.
        is_typed = values.dtype not in (object, "interval")
        return arrow.from_pandas(stored) if in_arrow and is_typed else stored.tolist()
    if is_of(stored, "polars", "Series"):
        is_typed = not stored.dtype.is_object()
        return arrow.from_polars(stored) if in_arrow and is_typed else stored.to_list()
    # The tolist() of times may be bare counts of nanoseconds.
    if not isinstance(stored, np.ndarray) or stored.dtype.kind in "Mm":
        return list(stored)
    is_typed = stored.ndim == 1 and stored.dtype in (np.int64, np.int32, np.float64, np.float32)
    return arrow.from_numpy(stored) if in_arrow and is_typed else stored.tolist()


def _needs_arrow(data: Any) -> WideDeepError:
    return WideDeepError(
        f"Reading the {type(data).__name__} needs pyarrow {_OLDEST_ARROW} or later. Install that, "
        "or pass dicts or a DataFrame."
    )


def category_texts(series: Any) -> list[str | None]:
    """A categorical's fractions and times, as `data.cells.category_text` has Arrow write them."""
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
