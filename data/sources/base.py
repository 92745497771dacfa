"""What every source of data offers, whether a table or TFRecords."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import pyarrow as pa

from widedeep.core import CellRules, Field, WideDeepError, normalize_name, suggest
from widedeep.data import arrays
from widedeep.data.locations import RowLocations
from widedeep.data.shards.manifest import Manifest
from widedeep.data.sources.listing import Listing

# A chunk ends at about this many rows or bytes, whichever comes first.
CHUNK_ROWS, CHUNK_BYTES = 16_384, 3 << 20
MAX_COLUMNS = 20_000


class Chunk(NamedTuple):
    """Consecutive rows of one file."""

    table: pa.Table
    locations: RowLocations


class Declared(NamedTuple):
    """What a table's writer has said about its columns."""

    categorical: frozenset[str] = frozenset()
    # The columns that hold a pandas index.
    indexes: frozenset[str] = frozenset()

    @classmethod
    def by(cls, schema: pa.Schema) -> Self:
        categorical = set()
        for field in flattened(pa.Table.from_batches([], schema)).schema:
            item = field.type.value_type if arrays.is_list(field.type) else field.type
            if pa.types.is_dictionary(item):
                categorical.add(field.name)
        of_pandas = schema.pandas_metadata or {}
        for column in of_pandas.get("columns", ()):
            if column.get("pandas_type") == "categorical":
                categorical.add(column.get("field_name") or column["name"])
        index = (name for name in of_pandas.get("index_columns", ()) if isinstance(name, str))
        return cls(frozenset(categorical), frozenset(index))


class Reader(ABC):
    """A table that can be read any number of times."""

    name: str

    def header(self) -> list[str] | None:
        """The columns, or None if each row brings its own keys."""
        return None

    def declared(self) -> Declared:
        return Declared()

    @abstractmethod
    def chunks(self, names: Sequence[str] | None) -> Iterator[Chunk]:
        """The rows, with at least the columns `names` of the header."""

    def advice(self, absent: str, columns: Sequence[str]) -> str:
        """What to add to the error that `columns` lack a name."""
        return ""


@dataclass(eq=False)
class Batch:
    """Consecutive rows of one file."""

    locations: RowLocations
    rows: int
    # Gives one of the fields as int64, float32 or binary, or lists of those; null if missing.
    wire: Callable[[str], pa.Array]
    encode: Callable[[], pa.Array]
    kept: pa.Table
    # False if a scalar may be a typed empty list.
    plain: bool = True
    # `examples` with their lengths and checksums, if a TFRecord file held them so.
    framed: pa.Array | None = None

    def __len__(self) -> int:
        return self.rows

    @cached_property
    def examples(self) -> pa.Array:
        """A serialized Example for each row."""
        return self.encode()

    def locate(self, row: int) -> str:
        return self.locations.locate(row)


class Source(ABC):
    """Rows that can be read any number of times, always in the same order."""

    name: str
    is_table: bool
    # Set if the source is exactly the shards of one manifest.
    manifest: Manifest | None = None
    # Equal only if the content is. None where that cannot be known without reading it.
    stamp: str | None = None
    # Every pass over the rows ends with a check that these files have not changed.
    listing: Listing
    # Set once a pass has counted them.
    counted_rows: int | None = None

    @property
    @abstractmethod
    def columns(self) -> list[str]: ...

    @property
    def declared(self) -> Declared:
        return Declared()

    @property
    def own_group(self) -> str | None:
        """The column that names a row's request, if the format itself has requests."""
        return None

    @property
    def vectors(self) -> dict[str, list[str]]:
        """The columns of Spark ML vectors, each with the columns that hold its fields."""
        return {}

    @abstractmethod
    def chunks(self, names: Sequence[str]) -> Iterator[Chunk]:
        """The columns `names` as they are stored; for TFRecords, as lists. No chunk is empty."""

    def chunks_without(self, names: Collection[str]) -> Iterator[Chunk]:
        """All other columns. A chunk may lack one that none of its rows has."""
        return self.chunks([name for name in self.columns if name not in names])

    @abstractmethod
    def batches(
        self, fields: Sequence[Field], rules: CellRules, keep: Sequence[str] = ()
    ) -> Iterator[Batch]:
        """The rows, checked against `fields`. No batch is empty, and no rows is an error."""

    def or_blank(self, names: Sequence[str]) -> "Source":
        """With an empty column for each of `names` that it lacks. Records may lack any key."""
        return self

    def has_column(self, name: str) -> bool:
        """In a table, case and the like do not count. In TFRecords they do."""
        spelled = normalize_name if self.is_table else str
        return spelled(name) in map(spelled, self.columns)

    def no_column(self, name: str) -> WideDeepError:
        return no_column(self.name, name, self.columns)

    def no_rows(self) -> WideDeepError:
        return WideDeepError(f"{self.name} has no rows.")


def flattened(table: pa.Table) -> pa.Table:
    """Each field of a struct as a column `parent.field`."""
    while any(pa.types.is_struct(column_type) for column_type in table.schema.types):
        table = table.flatten()
    return table


def rows_per_chunk(rows: int, size: int, scale: int = 1) -> int:
    return max(1, min(scale * CHUNK_ROWS, scale * CHUNK_BYTES * rows // max(size, 1)))


def no_column(origin: str, name: str, columns: Sequence[str], advice: str = "") -> WideDeepError:
    return WideDeepError(f"{origin} has no column {name!r}. {suggest(name, columns)}{advice}")
