"""The items that a model knows: their ids, their features and how often they were chosen."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from widedeep.config import DataConfig
from widedeep.core import Field, Schema, WideDeepError
from widedeep.core.columns import quoted
from widedeep.data import arrays
from widedeep.data.cells import WIRE_TYPE
from widedeep.data.encoding import encode_examples
from widedeep.data.events.converters import SideConverter
from widedeep.data.sources import Source

MAX_ITEMS = 10_000_000


@dataclass(frozen=True)
class Catalogue:
    """The first `offered` items may be recommended. The others only inform histories."""

    ids: pa.Array
    # An Example of each item's features, without its id.
    features: pa.Array
    offered: int
    # Each item's positive events: all, and those before the ones that validate.
    counts: np.ndarray
    earlier_counts: np.ndarray

    def __post_init__(self) -> None:
        if len(self.ids) > MAX_ITEMS:
            raise WideDeepError(
                f"There are {len(self.ids):,} items, and the limit is {MAX_ITEMS:,}. Check that "
                "--item names the items' column, or leave out the rarest."
            )

    @classmethod
    def of(cls, ids: pa.Array, features: pa.Array | None = None) -> Self:
        """Items that are all offered, and have no events yet."""
        features = pa.repeat(b"", len(ids)) if features is None else features
        zeros = np.zeros(len(ids), np.float32)
        return cls(ids, features.cast(pa.large_binary()), len(ids), zeros, zeros)

    @classmethod
    def read(cls, source: Source, schema: Schema, options: DataConfig) -> Self:
        """From a table of items."""
        assert schema.recommender
        key, features = item_field(schema), fields_named(schema, schema.recommender.item_features)
        table = pa.concat_tables(SideConverter(key, features, options)(source))
        ids = arrays.single_chunk(table["id"])
        distinct, counts = pc.value_counts(ids).flatten()
        if len(repeated := distinct.filter(pc.greater(counts, 1))):
            raise repeated_ids(source.name, key.name, repeated[0].as_py(), len(repeated))
        return cls.of(ids, arrays.single_chunk(table["example"].cast(pa.large_binary())))

    @classmethod
    def empty(cls, schema: Schema) -> Self:
        return cls.of(pa.array([], WIRE_TYPE[item_field(schema).kind]))

    def __len__(self) -> int:
        return len(self.ids)

    def examples(self, item: str, rows: slice = slice(None)) -> pa.Array:
        """Each item as a candidate: its features, and its id under the name `item`."""
        return arrays.joined([encode_examples({item: self.ids[rows]}), self.features[rows]])

    def places(self, ids: pa.Array) -> np.ndarray:
        """-1 for an id that it lacks."""
        return pc.index_in(ids, self.ids).fill_null(-1).to_numpy()

    def offering(self, items: "Catalogue") -> "Catalogue":
        """With only `items` offered, by their features there. The counts stay."""
        then, retired = self.places(items.ids), np.flatnonzero(items.places(self.ids) < 0)
        counts = [
            np.concatenate([np.append(each, np.float32(0))[then], each[retired]])
            for each in (self.counts, self.earlier_counts)
        ]
        ids = pa.concat_arrays([items.ids, self.ids.take(retired)])
        features = pa.concat_arrays([items.features, self.features.take(retired)])
        return Catalogue(ids, features, len(items), *counts)

    def including(self, ids: pa.Array, offered: bool) -> "Catalogue":
        """With those of the distinct `ids` that it lacks, which have no features."""
        new = Catalogue.of(ids.filter(self.places(ids) < 0))
        joined = Catalogue(
            pa.concat_arrays([self.ids, new.ids]),
            pa.concat_arrays([self.features, new.features]),
            self.offered,
            np.append(self.counts, new.counts),
            np.append(self.earlier_counts, new.counts),
        )
        is_offered = np.append(np.arange(len(self)) < self.offered, [offered] * len(new)) > 0
        return joined.taken(np.argsort(~is_offered, kind="stable"), int(is_offered.sum()))

    def taken(self, places: np.ndarray, offered: int) -> "Catalogue":
        counts = self.counts[places], self.earlier_counts[places]
        return Catalogue(self.ids.take(places), self.features.take(places), offered, *counts)

    def checksum(self) -> str:
        """Of the offered items' ids and features."""
        crc = 0
        for column in (self.ids[: self.offered], self.features[: self.offered]):
            parts = [column.to_numpy()] if column.type == pa.int64() else arrays.buffers_of(column)
            for part in parts:
                crc = zlib.crc32(part.data, crc)
        return f"{crc:08x}"

    def to_bytes(self) -> bytes:
        columns = {"id": self.ids, "features": self.features, "count": self.counts}
        columns |= {"earlier_count": self.earlier_counts}
        return parquet_bytes(pa.table(columns | {"offered": np.arange(len(self)) < self.offered}))

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        table = pq.ParquetFile(pa.BufferReader(content)).read()
        ids, features, counts, earlier, offered = map(arrays.single_chunk, table.columns)
        return cls(ids, features, offered.true_count, counts.to_numpy(), earlier.to_numpy())


def parquet_bytes(table: pa.Table) -> bytes:
    pq.write_table(table, file := pa.BufferOutputStream(), compression="zstd")
    return file.getvalue().to_pybytes()


def item_field(schema: Schema) -> Field:
    assert schema.recommender
    return next(field for field in schema.features if field.name == schema.recommender.item)


def fields_named(schema: Schema, names: Sequence[str]) -> list[Field]:
    return [field for field in schema.features if field.name in names]


def repeated_ids(origin: str, column: str, first: object, count: int) -> WideDeepError:
    more = f", and so do {count - 1:,} more" if count > 1 else ""
    return WideDeepError(
        f"{origin}, column {column!r}: {quoted(first)} has several rows{more}. Keep one row for "
        "each id, as a join would otherwise multiply its events."
    )
