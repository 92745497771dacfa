"""TFRecord files as a source, whoever wrote them."""

import dataclasses
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from widedeep.core import CellRules, Fault, Field, Kind, WideDeepError, logger
from widedeep.core.misspellings import is_near_miss
from widedeep.data import arrays
from widedeep.data.cells import WIRE_TYPE, assemble, interpreted
from widedeep.data.decoding import Column, Examples, as_field
from widedeep.data.encoding import encode_examples
from widedeep.data.locations import RowLocations, cell_error
from widedeep.data.parallel import ordered_map
from widedeep.data.shards.manifest import Manifest, Shard
from widedeep.data.shards.records import read_framed
from widedeep.data.sources.base import MAX_COLUMNS, Batch, Chunk, Source
from widedeep.data.sources.listing import Listing
from widedeep.data.sources.messages import holds_lists
from widedeep.data.storage import DataFile


@dataclass(frozen=True)
class RecordFile:
    file: DataFile
    # Its entry in the manifest beside it, if there is one.
    shard: Shard | None = None


class ParsedRecords(ABC):
    """Records that another parser than the decoder has found to fit some fields."""

    # False if a scalar may be a typed empty list.
    plain: bool

    @abstractmethod
    def cells(self, field: Field) -> tuple[pa.Array, np.ndarray]:
        """A field's values, and how many of them each record has."""


# Serialized records, their places, and the same records framed if a file holds them so.
Read = tuple[pa.Array, RowLocations, pa.Array | None]
# It gives None for the records that it leaves to the decoder, which can say where a fault lies.
RecordParser = Callable[[pa.Array, Sequence[Field]], ParsedRecords | None]


@dataclass(eq=False)
class ExampleSource(Source):
    """Files of records, from which `_read` gives an Example for each row."""

    is_table = False

    name: str
    files: Sequence[RecordFile]
    manifest: Manifest | None = None
    stamp: str | None = None
    listing: Listing = dataclasses.field(default_factory=Listing)
    owner: object = None  # keeps temporary files alive
    parser: RecordParser | None = None

    def __post_init__(self) -> None:
        # What reading has shown so far.
        self.rows: dict[str, int] = {}
        self.sequence_names: set[str] = set()
        self.drawn: tuple[ExampleSource, int] | None = None  # what `draw_examples` has returned
        self._names: set[str] = set()
        self._read_through = False
        self._kinds: dict[str, tuple[Kind, str]] = {}

    @property
    def columns(self) -> list[str]:
        if self.manifest:
            return [column.name for column in self.manifest.columns]
        if not self._read_through:
            deque(self.chunks([]), maxlen=0)
        return sorted(self._names)  # writers order keys as they please

    @property
    def size(self) -> int:
        """In bytes, as stored."""
        return sum(entry.file.size for entry in self.files)

    def records(self) -> Iterator[tuple[pa.Array, RowLocations]]:
        """The serialized Examples, with their checksums and the manifest's counts verified."""
        with self.listing.unchanged():
            yield from ((records, locations) for records, locations, _ in self._read())

    @abstractmethod
    def _read(self) -> Iterator[Read]: ...

    def _stored(self, are_lists: bool) -> Iterator[Read]:
        """The records as the files hold them."""
        for entry in self.files:
            rows, name = 0, entry.file.name
            with entry.file.open() as file:
                for records, framed in read_framed(file, name):
                    if not entry.shard and holds_lists(records) not in (None, are_lists):
                        kinds = ["Example", "ExampleListWithContext"]
                        raise WideDeepError(
                            f"{name} holds {kinds[not are_lists]} records, where "
                            f"{kinds[are_lists]} records are being read. Give one kind at a time."
                        )
                    yield records, RowLocations(name, rows, "record"), framed
                    rows += len(records)
            if entry.shard and entry.shard.rows != rows:
                raise WideDeepError(
                    f"{name} has {rows:,} records, but its manifest lists {entry.shard.rows:,}. "
                    "Copy or write it again."
                )
            self.rows[name] = rows
        if not any(self.rows.values()):
            raise self.no_rows()
        self.counted_rows = sum(self.rows.values()) if not are_lists else None

    def chunks(self, names: Sequence[str]) -> Iterator[Chunk]:
        return self._chunks(lambda present: names)

    def chunks_without(self, names: Collection[str]) -> Iterator[Chunk]:
        return self._chunks(lambda present: sorted(set(present).difference(names)))

    def _chunks(self, choose: Callable[[list[str]], Sequence[str]]) -> Iterator[Chunk]:
        def decode(read: tuple[pa.Array, RowLocations]) -> tuple[dict[str, Column], RowLocations]:
            examples, locations = self._parse(*read), read[1]
            self._names.update(examples.names)
            if len(self._names) > MAX_COLUMNS:
                raise WideDeepError(f"{self.name} is over the limit of {MAX_COLUMNS:,} keys.")
            columns = {name: _column(examples, name, locations) for name in choose(examples.names)}
            return columns, locations

        for columns, locations in ordered_map(decode, self.records()):
            for name, column in columns.items():
                self._check_kind(name, column, locations)
            table = pa.table({name: column.lists for name, column in columns.items()})
            yield Chunk(table, locations)
        self._read_through = True

    def declares(self, fields: Sequence[Field]) -> bool:
        """Whether the manifest states that every record fits `fields`."""
        declared = {field.name: field for field in self.manifest.columns} if self.manifest else {}
        return all(
            (column := declared.get(field.name))
            and (column.kind, column.list) == (field.kind, field.list)
            and field.length in (None, column.length)
            and (field.fractions or not column.fractions)
            for field in fields
        )

    def batches(
        self, fields: Sequence[Field], rules: CellRules, keep: Sequence[str] = ()
    ) -> Iterator[Batch]:
        kept_fields = self._stored_fields(keep)
        by_name = {field.name: field for field in fields}
        declared = self.declares(fields)
        unseen = set() if declared else set(by_name)

        def parsed_batch(
            parsed: ParsedRecords, records: pa.Array, at: RowLocations, framed: pa.Array | None
        ) -> Batch:
            @cache
            def wire(name: str) -> pa.Array:
                values = assemble(*parsed.cells(field := by_name[name]), field, ())
                with at.locating_errors(name):
                    return values if field.list else interpreted(values, field, rules)

            for field in fields:
                if field.date:  # the parser takes any integer
                    wire(field.name)
            unseen.difference_update([n for n in [*unseen] if parsed.cells(by_name[n])[1].any()])
            return Batch(
                at, len(records), wire, lambda: records, pa.table({}), parsed.plain, framed
            )

        def batch(read: Read) -> Batch:
            records, locations, framed = read
            if self.parser and not (declared or keep) and (parsed := self.parser(records, fields)):
                return parsed_batch(parsed, records, locations, framed)
            examples = cache(lambda: self._parse(records, locations))
            column = cache(lambda name: _column(examples(), name, locations))

            @cache
            def wire(field: Field) -> pa.Array:
                with locations.locating_errors(field.name):
                    values = as_field(column(field.name), field)
                    return values if field.list else interpreted(values, field, rules)

            plain = self.manifest.plain if self.manifest and declared else True
            for field in () if declared else fields:
                plain &= wire(field).null_count == column(field.name).lists.null_count or field.list
            if not declared:
                unseen.difference_update(examples().names)

            is_as_stored = declared or not (
                examples().sequence_names
                or any(column(field.name).kind not in (None, field.kind) for field in fields)
            )

            def encode() -> pa.Array:
                if is_as_stored:
                    return records
                return encode_examples({field.name: wire(field) for field in fields})

            kept = pa.table({f.name: wire(f).cast(to) for f, to in kept_fields.items()})
            made = Batch(locations, len(records), lambda n: wire(by_name[n]), encode, kept, plain)
            made.framed = framed if is_as_stored else None
            return made

        with self.listing.unchanged():
            yield from ordered_map(batch, self._read())
        absent = [name for name in by_name if name in unseen]
        if absent and len(absent) == len(fields):
            raise self.no_column(absent[0])
        if absent:
            self._refuse_misspelled(absent, by_name)
            message = "No record of %s has %s. It counts as missing in every row."
            logger.warning(message, self.name, ", ".join(map(repr, absent)))

    def _refuse_misspelled(self, absent: Sequence[str], known: Collection[str]) -> None:
        """Any key may be absent, but not while an unknown key is spelled almost like it."""
        unknown = [key for key in self.columns if key not in known]
        for name in absent:
            if key := next((key for key in unknown if is_near_miss(key, name)), None):
                raise WideDeepError(
                    f"No record of {self.name} has {name!r}, but some have {key!r}. In TFRecords a "
                    "key must be spelled exactly, so write them with the model's spelling."
                )

    def _parse(self, records: pa.Array, locations: RowLocations) -> Examples:
        with locations.locating_errors():
            examples = Examples(records)
        if examples.sequence_names and not self.sequence_names:
            logger.warning(
                "%s holds SequenceExamples. Their feature lists (%s) are read as plain lists, the "
                "values of all steps in a row, and a model takes them so in an Example.",
                self.name,
                ", ".join(sorted(examples.sequence_names)),
            )
        self.sequence_names.update(examples.sequence_names)
        return examples

    def _check_kind(self, name: str, column: Column, locations: RowLocations) -> None:
        if column.kind:
            place = locations.locate(column.first_row)
            kind, first_place = self._kinds.setdefault(name, (column.kind, place))
            if kind != column.kind:
                reason = f"is its kind here, but {kind!r} in {first_place}"
                raise cell_error(place, name, column.kind, reason, Fault.WRONG_KIND)

    def _stored_fields(self, names: Sequence[str]) -> dict[Field, pa.DataType]:
        """Each key's field, and the type that shows it best: bytes are text if they all can be."""
        listed, binary, found, exact = set(), set(), set(), set()
        for table, _ in self.chunks(names) if names else ():
            for name in names:
                lists = arrays.single_chunk(table[name])
                if lists.null_count < len(lists):
                    found.add(name)
                if arrays.list_sizes(lists).max() > 1:
                    listed.add(name)
                if lists.type.value_type == pa.binary() and not _is_utf8(lists.flatten()):
                    binary.add(name)
                if lists.type.value_type == pa.float64():  # integers with fractions
                    exact.add(name)
        fields = {}
        for name in names:
            if name not in found and name not in self.columns:
                raise self.no_column(name)
            kind = self._kinds[name][0] if name in found else "bytes"
            shown = pa.string() if kind == "bytes" and name not in binary else WIRE_TYPE[kind]
            shown = pa.float64() if name in exact else shown
            field = Field(name=name, kind=kind, list=name in listed, fractions=name in exact)
            fields[field] = pa.list_(shown) if field.list else shown
        return fields


class RecordSource(ExampleSource):
    """Each record is one row, so TensorFlow may read the files where they lie."""

    def _read(self) -> Iterator[Read]:
        return self._stored(are_lists=False)


def _column(examples: Examples, name: str, locations: RowLocations) -> Column:
    with locations.locating_errors(name):
        return examples.column(name)


def _is_utf8(values: pa.Array) -> bool:
    try:
        pc.cast(values, pa.string())
    except pa.ArrowInvalid:
        return False
    return True
