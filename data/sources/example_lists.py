"""Records of ExampleListWithContext, as a row for each candidate and a group for each record."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count

import numpy as np
import pyarrow as pa
from google.protobuf.message import DecodeError

from widedeep.core import WideDeepError
from widedeep.core.example import ExampleList, encode_example
from widedeep.core.schema import REQUEST_ID
from widedeep.data.decoding import Examples
from widedeep.data.locations import RowLocations
from widedeep.data.shards.records import read_records
from widedeep.data.sources.base import CHUNK_BYTES
from widedeep.data.sources.messages import holds_lists
from widedeep.data.sources.tfrecords import ExampleSource, Read, RecordSource


@dataclass(frozen=True)
class _CandidateLocations(RowLocations):
    """`rows_before` counts records, and `starts` has each record's first row."""

    starts: list[int] = field(default_factory=list)

    def locate(self, row: int) -> str:
        record = int(np.searchsorted(self.starts, row, "right")) - 1
        return f"{super().locate(record)}, candidate {row - self.starts[record] + 1}"


class ListSource(ExampleSource):
    @property
    def own_group(self) -> str:
        """The key under which a client's log names the request too."""
        return REQUEST_ID

    @cached_property
    def own_context(self) -> list[str]:
        """The keys that contexts have, and no candidate."""
        shared, own = set[str](), {REQUEST_ID}
        with self.listing.unchanged():
            for records, locations, _ in self._stored(are_lists=True):
                contexts, candidates = zip(*_split(records, locations), strict=True)
                with locations.locating_errors():
                    shared.update(_keys(list(contexts)))
                    own.update(_keys([b"".join(each) for each in candidates]))
        return sorted(shared - own)

    def _read(self) -> Iterator[Read]:
        numbers, empty = count(1), True
        for records, at, _ in self._stored(are_lists=True):
            rows, starts, size = list[bytes](), list[int](), 0
            for place, (context, candidates) in enumerate(_split(records, at), 1):
                # The checksum keeps apart the lists of files that are converted one by one.
                name = b"%d-%08x" % (next(numbers), zlib.crc32(b"".join([context, *candidates])))
                group = encode_example([(REQUEST_ID, "bytes", [name])])
                starts.append(len(rows))
                # Serialized Examples merge when they are joined, and a key's last value holds.
                rows += (context + candidate + group for candidate in candidates)
                size += sum(map(len, rows[starts[-1] :]))
                if rows and (size > CHUNK_BYTES or place == len(records)):
                    before = at.rows_before + place - len(starts)
                    locations = _CandidateLocations(at.origin, before, at.unit, starts=starts)
                    yield pa.array(rows, pa.binary()), locations, None
                    rows, starts, size, empty = [], [], 0, False
        if empty:
            raise self.no_rows()


def lists_or_examples(source: RecordSource) -> ExampleSource:
    """The first record decides. Reading refuses a later file of the other kind."""
    if any(entry.shard for entry in source.files) or not _starts_with_list(source):
        return source
    return ListSource(source.name, source.files, None, source.stamp, source.listing, source.owner)


def _starts_with_list(source: RecordSource) -> bool:
    with source.listing.explaining_errors():
        for entry in source.files:
            with entry.file.open() as file:
                for records in read_records(file, entry.file.name):
                    return bool(holds_lists(records))
    return False


def _split(records: pa.Array, locations: RowLocations) -> Iterator[tuple[bytes, list[bytes]]]:
    """Each record's context and candidates, as serialized Examples."""
    for index, record in enumerate(records.to_pylist()):
        try:
            message = ExampleList.FromString(record)
        except DecodeError:
            place = locations.locate(index)
            raise WideDeepError(f"{place}: not a serialized ExampleListWithContext.") from None
        yield b"".join(message.context), list(message.examples)


def _keys(examples: list[bytes]) -> list[str]:
    return Examples(pa.array(examples, pa.binary())).names
