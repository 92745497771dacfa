"""The rows of events, as a source that shards are written from."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

import pyarrow as pa

from widedeep.core import CellRules, Field
from widedeep.core.schema import LOG_PREFIX
from widedeep.data import arrays
from widedeep.data.decoding import decode_examples
from widedeep.data.encoding import encode_examples
from widedeep.data.events.log import EventLog, Rows
from widedeep.data.locations import RowLocations
from widedeep.data.parallel import prefetched
from widedeep.data.sources import Batch, Listing, Source
from widedeep.data.sources.base import Chunk

# 1 for the events that validate, which equal times would not tell apart from the others.
LATEST = Field(name=f"{LOG_PREFIX}latest", kind="int64")
SECONDS = Field(name=f"{LOG_PREFIX}event_time", kind="int64")


class EventSource(Source):
    """Its Examples hold `LATEST` and the fields of `traced` only if they are asked for."""

    is_table = True

    def __init__(
        self, name: str, log: EventLog, rows: Callable[[], Iterable[Rows]], stamp: str | None = None
    ) -> None:
        self.name, self.stamp, self.listing = name, stamp, Listing()
        self._log, self._rows = log, rows

    @property
    def traced(self) -> list[Field]:
        """The user and the time, by which a row can be traced to its event."""
        written = {field.name for field in self._log.schema.training_fields}
        return [field for field in (self._log.user_field, SECONDS) if field.name not in written]

    @property
    def columns(self) -> list[str]:
        return list(self._fields)

    @property
    def _fields(self) -> dict[str, Field]:
        return {f.name: f for f in (*self._log.schema.training_fields, *self.traced, LATEST)}

    def chunks(self, names: Sequence[str]) -> Iterator[Chunk]:
        for batch in self.batches([], self._log.options, names):
            yield Chunk(batch.kept, batch.locations)

    def batches(
        self, fields: Sequence[Field], rules: CellRules, keep: Sequence[str] = ()
    ) -> Iterator[Batch]:
        known, done = self._fields, 0
        for name in (name for name in keep if name not in known):
            raise self.no_column(name)
        wanted = {*keep, *(field.name for field in fields)}
        added = [field.name for field in (*self.traced, LATEST) if field.name in wanted]
        for rows in prefetched(iter(self._rows())):
            columns = {self._log.user_field.name: rows.users, SECONDS.name: rows.seconds}
            columns[LATEST.name] = rows.is_latest.cast(pa.int64())
            others = [encode_examples({name: columns[name] for name in added})] if added else []
            examples = arrays.joined([rows.examples, *others]).cast(pa.binary())
            wire = partial(_decoded, examples, known, {})
            locations = RowLocations(f"{self.name}, sorted by user and time", done)
            kept = pa.table({name: wire(name) for name in keep})
            yield Batch(locations, len(examples), wire, examples.slice, kept)
            done += len(examples)
        if not done:
            raise self.no_rows()


def _decoded(
    examples: pa.Array, fields: dict[str, Field], cache: dict[str, pa.Array], name: str
) -> pa.Array:
    if name not in cache:
        cache |= decode_examples(examples, [fields[name]])
    return cache[name]
