"""What all readers of tables share."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

import pyarrow as pa

from widedeep.data.locations import RowLocations

# A chunk ends at about this many rows or bytes, whichever comes first.
CHUNK_ROWS, CHUNK_BYTES = 16_384, 3 << 20
MAX_COLUMNS = 20_000


class Chunk(NamedTuple):
    """Consecutive rows of one file."""

    table: pa.Table
    locations: RowLocations


class Reader(Protocol):
    """A table that can be read any number of times."""

    name: str

    def header(self) -> list[str] | None:
        """The columns, or None if each row brings its own keys."""

    def chunks(self, names: Sequence[str] | None) -> Iterator[Chunk]:
        """The rows, with at least the columns `names` of the header."""


def flattened(table: pa.Table) -> pa.Table:
    """Each field of a struct as a column `parent.field`."""
    while any(pa.types.is_struct(column_type) for column_type in table.schema.types):
        table = table.flatten()
    return table


def rows_per_chunk(rows: int, size: int) -> int:
    return max(1, min(CHUNK_ROWS, CHUNK_BYTES * rows // max(size, 1)))
