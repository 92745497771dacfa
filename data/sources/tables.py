"""One or more tables as a source. Columns are picked by name, in each file."""

from collections import defaultdict
from collections.abc import Collection, Generator, Iterator, Mapping, Sequence
from contextlib import closing
from functools import cached_property, partial

import pyarrow as pa

from widedeep.config.features import MAX_LENGTH
from widedeep.core import CellRules, Field, WideDeepError, normalize_name
from widedeep.data import arrays
from widedeep.data.cells import category_text, decoded, to_wire
from widedeep.data.encoding import encode_examples
from widedeep.data.parallel import prefetched
from widedeep.data.sources import base
from widedeep.data.sources.base import Batch, Chunk, Declared, Reader, Source, no_column
from widedeep.data.sources.delimited import DelimitedReader
from widedeep.data.sources.listing import Listing
from widedeep.data.vectors import from_parts, longest, part_columns, with_vectors_as_lists

# A reader, and the columns that its folders (`day=2024-01-31/`) add to each of its rows.
Part = tuple[Reader, Mapping[str, str | None]]
_KEY_BYTES, _ENTRY_BYTES = 8 << 20, 16


class TableSource(Source):
    is_table = True

    def __init__(
        self,
        name: str,
        parts: Sequence[Part],
        stamp: str | None = None,
        listing: Listing | None = None,
    ) -> None:
        self.name, self._parts, self.stamp = name, parts, stamp
        self.listing = listing or Listing()

    @cached_property
    def columns(self) -> list[str]:
        # A vector stands before its fields, which stay columns of their own.
        firsts = {parts[0]: name for name, parts in self.vectors.items()}
        names = (each for name in self._stored for each in (firsts.get(name), name))
        return [name for name in names if name is not None]

    @cached_property
    def vectors(self) -> dict[str, list[str]]:
        stored = self._stored
        found = (name.removesuffix(".type") for name in stored if name.endswith(".type"))
        whole = (name for name in found if name not in stored and self._is_vector(name, stored))
        return {name: part_columns(name, stored) for name in whole}

    @cached_property
    def _stored(self) -> dict[str, None]:
        names: dict[str, None] = {}
        for header in self._headers():
            # Another file's `AGE` is this one's `age`, but one file may hold both.
            unmatched = {normalize_name(name) for name in names.keys() - set(header)}
            names |= dict.fromkeys(name for name in header if normalize_name(name) not in unmatched)
            if len(names) > (limit := base.MAX_COLUMNS):
                raise WideDeepError(f"{self.name} is over the limit of {limit:,} columns.")
        if not names:
            raise self.no_rows()
        return names

    @cached_property
    def declared(self) -> Declared:
        """What any of the files declares."""
        with self.listing.explaining_errors():
            each = [reader.declared() for reader, _ in self._parts]
        return Declared(*(frozenset().union(*names) for names in zip(*each, strict=True)))

    def or_blank(self, names: Sequence[str]) -> Source:
        if not (blank := dict.fromkeys(name for name in names if not self.has_column(name))):
            return self
        parts = [(reader, {**constants, **blank}) for reader, constants in self._parts]
        return TableSource(self.name, parts, self.stamp, self.listing)

    def chunks(self, names: Sequence[str]) -> Iterator[Chunk]:
        for table, locations in self._chunks(list(dict.fromkeys(names))):
            for part in with_vectors_as_lists(table):
                yield Chunk(part, locations)
                locations = locations.skip(len(part))

    def _is_vector(self, name: str, names: Collection[str]) -> bool:
        """Whether `name` holds Spark ML vectors that are short enough to be one feature."""
        if not (parts := part_columns(name, names)):
            return False
        with closing(self._chunks(parts)) as chunks:
            for table, _ in chunks:
                if (found := from_parts(table, name)) is None:
                    return False
                if size := longest(found):  # the first rows may have no vector
                    return size <= MAX_LENGTH
        return True

    def _chunks(self, names: list[str]) -> Generator[Chunk, None, None]:
        self._require_somewhere(names)
        rows = 0
        with self.listing.unchanged():
            for reader, constants in self._parts:
                if (header := reader.header()) == []:
                    continue
                stored = header and _stored_names(reader, header, constants, names)
                for table, locations in prefetched(reader.chunks(stored)):
                    if len(table):
                        rows += len(table)
                        yield Chunk(_select(table, constants, names, reader.name), locations)
        if not rows:
            raise self.no_rows()
        self.counted_rows = rows

    def batches(
        self, fields: Sequence[Field], rules: CellRules, keep: Sequence[str] = ()
    ) -> Iterator[Batch]:
        kept_schema = self._common_schema(keep)
        # Every Example repeats its keys, so a wide table of short cells grows many times over.
        step = _KEY_BYTES // (1 + sum(len(field.name) + _ENTRY_BYTES for field in fields)) + 1
        for table, locations in self.chunks([*(field.name for field in fields), *keep]):
            wire = {}
            for field in fields:
                with locations.locating_errors(field.name):
                    column = table[field.name]
                    if field.name in self.declared.categorical:
                        column = category_text(decoded(column), field)
                    wire[field.name] = to_wire(column, field, rules)
            kept = table.select(kept_schema.names).cast(kept_schema)
            for start in range(0, len(table), step):
                part = {name: column[start : start + step] for name, column in wire.items()}
                rows, encode = min(step, len(table) - start), partial(encode_examples, part)
                kept_part = kept.slice(start, step)
                yield Batch(locations.skip(start), rows, part.__getitem__, encode, kept_part)

    def _headers(self) -> Iterator[list[str]]:
        with self.listing.explaining_errors():
            for reader, constants in self._parts:
                if (header := reader.header()) is not None:
                    yield [*header, *(name for name in constants if name not in header)]
                    continue
                for table, _ in reader.chunks(None):
                    yield list(dict.fromkeys([*filter(None, table.column_names), *constants]))

    def _require_somewhere(self, names: Sequence[str]) -> None:
        """Rows may leave keys out, but a key that no row has is probably misspelled."""
        unseen, seen = set(names), set()
        for header in self._headers():
            seen.update(header)
            unseen -= _match(header, names, self.name).keys()
            unseen -= {name for name in unseen if part_columns(name, header)}
            if not unseen:
                return
        if not seen:
            raise self.no_rows()
        raise self.no_column(next(name for name in names if name in unseen))

    def no_column(self, name: str) -> WideDeepError:
        return _no_column(self._parts[0][0], self.name, name, self.columns)

    def _common_schema(self, names: Sequence[str]) -> pa.Schema:
        """One type for each column: its own if that is the same throughout, else text."""
        if not names or all(isinstance(reader, DelimitedReader) for reader, _ in self._parts):
            return pa.schema(dict.fromkeys(names, pa.string()))
        types = defaultdict(set)
        for table, _ in self.chunks(names):
            for field in table.schema:
                types[field.name].add(field.type)
        return pa.schema({name: _common_type(types[name], name) for name in names})


def _stored_names(
    reader: Reader, header: list[str], constants: Mapping[str, object], names: Sequence[str]
) -> list[str]:
    columns = [*header, *(name for name in constants if name not in header)]
    found = _match(columns, names, reader.name)
    for name in names:
        if name not in found and not part_columns(name, header):
            raise _no_column(reader, reader.name, name, columns)
    parts = [part for name in names if name not in found for part in part_columns(name, header)]
    return [stored for stored in [*found.values(), *parts] if stored in header]


def _common_type(types: set[pa.DataType], name: str) -> pa.DataType:
    types = types - {pa.null()} or types
    if len(types) == 1:
        return next(iter(types))
    if all(map(arrays.is_list, types)):
        return pa.list_(_common_type({lists.value_type for lists in types}, name))
    if any(map(pa.types.is_nested, types)):
        raise WideDeepError(f"Cannot keep {name!r}: only some of its cells are lists or objects.")
    return pa.string()


def _no_column(reader: Reader, origin: str, name: str, header: Sequence[str]) -> WideDeepError:
    return no_column(origin, name, header, reader.advice(name, header))


def _match(header: Sequence[str], names: Sequence[str], origin: str) -> dict[str, str]:
    """How `header` spells each of `names` that it has."""
    spellings = defaultdict(list)
    for stored in header:
        spellings[normalize_name(stored)].append(stored)
    wanted, found = set(names), {}
    for name in names:
        alike = spellings.get(normalize_name(name), [])
        matches = [s for s in alike if s == name] or [s for s in alike if s not in wanted]
        if len(matches) > 1:
            raise WideDeepError(f"{origin} has {len(matches)} columns named {name!r}. Rename one.")
        if matches:
            found[name] = matches[0]
    return found


def _select(
    table: pa.Table, constants: Mapping[str, str | None], names: Sequence[str], origin: str
) -> pa.Table:
    for name, value in constants.items():
        if name not in table.column_names:
            table = table.append_column(name, pa.repeat(pa.scalar(value, pa.string()), len(table)))
    found = _match(table.column_names, names, origin)
    columns = {}
    for name in names:
        column = decoded(table[found[name]]) if name in found else from_parts(table, name)
        if column is None and part_columns(name, table.column_names):
            raise WideDeepError(f"{origin}: {name!r} holds something other than Spark ML vectors.")
        columns[name] = pa.nulls(len(table)) if column is None else column
    return pa.table(columns)
