"""What a model directory, or a folder of converted events, keeps of the events."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import pyarrow as pa
import pyarrow.parquet as pq

from widedeep.data.events.catalogue import Catalogue, parquet_bytes
from widedeep.data.shards.manifest import LEARNED_FILES

_CATALOGUE, _HISTORIES = LEARNED_FILES


@dataclass(frozen=True)
class LearnedEvents:
    catalogue: Catalogue
    # Parquet, with each user's last events, from which a warm start's histories go on.
    histories: bytes

    @classmethod
    def of(cls, catalogue: Catalogue, last_events: pa.Table, last_time: Sequence[int]) -> Self:
        table = last_events.replace_schema_metadata({"last_time": json.dumps(last_time)})
        return cls(catalogue, parquet_bytes(table))

    @classmethod
    def read(cls, parsed: Callable[[str, Callable[[bytes], Any]], Any]) -> Self:
        """`parsed` applies a function to the content of one of `LEARNED_FILES`."""
        return cls(parsed(_CATALOGUE, Catalogue.from_bytes), parsed(_HISTORIES, bytes))

    def files(self) -> dict[str, bytes]:
        return {_CATALOGUE: self.catalogue.to_bytes(), _HISTORIES: self.histories}

    def last_events(self) -> pa.Table:
        """The columns `user_id`, `item_id`, `seconds` and `nanos`, oldest first for each user."""
        return pq.ParquetFile(pa.BufferReader(self.histories)).read().replace_schema_metadata()

    @property
    def last_time(self) -> tuple[int, ...]:
        """The seconds and nanoseconds of the last event."""
        return tuple(
            json.loads(pq.read_schema(pa.BufferReader(self.histories)).metadata[b"last_time"])
        )
