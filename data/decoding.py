"""Reads serialized Examples into Arrow columns, with no TensorFlow and no Python work for each row.

All messages of one nesting level are split into fields in lock step, the first field of each,
then the second, and so on. Values are only read for the columns that are asked for.
"""

from collections.abc import Sequence
from functools import partial
from types import SimpleNamespace
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from widedeep.core import MISSING_INT64, Fault, Field, Kind
from widedeep.core.schema import FRACTION_PREFIX
from widedeep.core.wire import MAX_VARINT_BYTES, read_varints
from widedeep.data import arrays
from widedeep.data.cells import WIRE_TYPE, CellError, assemble, by_row, to_wire
from widedeep.data.encoding import BYTES_LIST, FLOAT_LIST, INT64_LIST

_KINDS: dict[int, Kind] = {BYTES_LIST: "bytes", FLOAT_LIST: "float", INT64_LIST: "int64"}
_VARINT, _FIXED64, _DELIMITED, _FIXED32 = 0, 1, 2, 5
_AS_STORED = SimpleNamespace(trim=False, missing=(), decimal=".", interpret_numbers=False)


class _Spans(NamedTuple):
    """Fields in the order of their bytes, each with the index of the message that holds it."""

    parent: np.ndarray
    tag: np.ndarray
    start: np.ndarray
    end: np.ndarray

    def pick(self, which: np.ndarray) -> Self:
        return type(self)(*(part[which] for part in self))

    def messages(self, number: int) -> Self:
        wanted = self.tag == number << 3 | _DELIMITED
        return self if wanted.all() else self.pick(wanted)


class Column(NamedTuple):
    """One key of a batch of Examples."""

    # A list for each record: null if the key is absent or has no kind, else maybe empty.
    # Integers are float64 if any record gives them fractions.
    lists: pa.Array
    kind: Kind | None
    # The first record that shows the kind.
    first_row: int


class Examples:
    """A batch of serialized Examples, indexed by key. Faults are raised as `CellError`.

    A SequenceExample's feature lists read as lists, with the values of all steps in a row.
    """

    def __init__(self, serialized: pa.Array) -> None:
        data, self._offsets = arrays.buffers_of(arrays.single_chunk(serialized))
        # Padding lets a damaged last record be read past its end before it is refused.
        self._data = np.concatenate([data, np.zeros(2 * MAX_VARINT_BYTES, np.uint8)])
        self.rows = len(serialized)
        top = self._split(self._offsets[:-1], self._offsets[1:])
        self._context = self._index(top.messages(1))
        self._sequences = self._index(top.messages(2))
        for name in self._sequences.keys() & self._context.keys():
            row = self._sequences[name].parent[0]
            raise CellError(row, name, "is both a context feature and a feature list")

    @property
    def names(self) -> list[str]:
        keys = (*self._context, *self._sequences)
        return [key for key in keys if not key.startswith(FRACTION_PREFIX)]

    @property
    def sequence_names(self) -> list[str]:
        return list(self._sequences)

    def column(self, name: str) -> Column:
        if name in self._sequences:
            features = self._children(self._sequences[name]).messages(1)
        else:
            features = self._context.get(name) or _Spans(*np.empty((4, 0), np.int64))
        column = self._column(features, self.rows)
        if column.kind == "int64" and (second := self._context.get(FRACTION_PREFIX + name)):
            return _with_fractions(column, self._column(second, self.rows))
        return column

    def steps(self, name: str) -> Column:
        """A feature list, with a list of lists for each record."""
        holders = self._sequences[name]
        features = self._children(holders).messages(1)
        count = len(features.parent)
        try:
            steps, kind, first = self._column(features._replace(parent=np.arange(count)), count)
        except CellError:
            self.column(name)  # fails alike, but names the record and not the step
            raise
        sizes = np.bincount(features.parent, minlength=self.rows)
        missing = np.bincount(holders.parent, minlength=self.rows) == 0
        first_row = int(features.parent[first]) if kind else 0
        return Column(arrays.lists_of(steps, sizes, missing), kind, first_row)

    def _column(self, features: _Spans, rows: int) -> Column:
        lists = self._children(features)
        lists = lists.pick(np.isin(lists.tag, [number << 3 | _DELIMITED for number in _KINDS]))
        if not len(lists.tag):
            return Column(pa.nulls(rows, pa.list_(pa.null())), None, 0)
        kind = _KINDS[lists.tag[0] >> 3]
        if len(other := np.flatnonzero(lists.tag != lists.tag[0])):
            row = lists.parent[other[0]]
            found = _KINDS[lists.tag[other[0]] >> 3]
            reason = f"is its kind here, but {kind!r} in a record nearby"
            raise CellError(row, found, reason, Fault.WRONG_KIND)
        values = self._children(lists)
        values = values.pick(values.tag >> 3 == 1)
        items, counts = self._values(values, kind)
        sizes = np.bincount(values.parent, counts, rows).astype(np.int64)
        missing = np.bincount(lists.parent, minlength=rows) == 0
        return Column(arrays.lists_of(items, sizes, missing), kind, int(lists.parent[0]))

    def _values(self, values: _Spans, kind: Kind) -> tuple[pa.Array, np.ndarray]:
        """The values of packed or unpacked fields, and how many each field holds."""
        payloads = arrays.spans_of(self._data, values.start, values.end)
        if kind == "bytes":
            self._refuse(values.tag & 7 != _DELIMITED, values.start)
            return payloads.cast(pa.binary()), np.ones(len(payloads))
        data, offsets = arrays.buffers_of(payloads)
        if kind == "float":
            typed = np.isin(values.tag & 7, (_DELIMITED, _FIXED32))
            self._refuse(~typed | (np.diff(offsets) % 4 != 0), values.start)
            return pa.array(data.view("<f4")), np.diff(offsets) // 4
        unfinished = (self._data[values.end - 1] > 0x7F) & (values.end > values.start)
        self._refuse(unfinished | ~np.isin(values.tag & 7, (_DELIMITED, _VARINT)), values.start)
        ends = np.flatnonzero(data <= 0x7F) + 1
        numbers, _ = read_varints(data, np.concatenate([[0], ends])[:-1])
        return pa.array(numbers), np.diff(np.searchsorted(ends, offsets, side="right"))

    def _index(self, maps: _Spans) -> dict[str, _Spans]:
        """The value of each key in each record that has it."""
        entries = self._children(maps).messages(1)
        bounds = self._keys_and_values(entries)
        keys = arrays.spans_of(self._data, bounds[0], bounds[1]).dictionary_encode()
        ids = keys.indices.to_numpy().astype(np.min_scalar_type(len(keys.dictionary)))
        order = np.argsort(ids, kind="stable")
        groups = np.split(order, np.cumsum(np.bincount(ids))[:-1])
        values, index = entries._replace(start=bounds[2], end=bounds[3]), {}
        for key, group in zip(keys.dictionary.to_pylist(), groups, strict=False):
            rows = entries.parent[group]
            group = group[np.append(rows[1:] != rows[:-1], True)]  # a repeated key's last value
            index[key.decode(errors="replace")] = values.pick(group)
        return index

    def _keys_and_values(self, entries: _Spans) -> Sequence[np.ndarray]:
        """Where each entry's key starts and ends, and where its value does."""
        data, start, end = self._data, entries.start, entries.end
        # Writers put a short key first and the value second, which allows this shortcut.
        key_end = np.minimum(start + 2 + (key_size := data[start + 1]), end)
        size, value_start = read_varints(data, key_end + 1)
        usual = (data[start] == 1 << 3 | _DELIMITED) & (data[key_end] == 2 << 3 | _DELIMITED)
        if (usual & (key_size < 0x80) & (size >= 0) & (value_start + size == end)).all():
            return start + 2, key_end, value_start, end
        parts = self._split(start, end)
        bounds = [start.copy() for _ in range(4)]  # a key or value that is left out is empty
        for at, spans in ((0, parts.messages(1)), (2, parts.messages(2))):
            bounds[at][spans.parent], bounds[at + 1][spans.parent] = spans.start, spans.end
        return bounds

    def _children(self, messages: _Spans) -> _Spans:
        """The fields of `messages`, which inherit their parents."""
        fields = self._split(messages.start, messages.end)
        return fields._replace(parent=messages.parent[fields.parent])

    def _split(self, position: np.ndarray, limit: np.ndarray) -> _Spans:
        counts = np.zeros(len(position), np.int64)
        parent, steps = np.arange(len(position)), []
        while (unread := position < limit).any():
            if not unread.all():
                parent, position, limit = parent[unread], position[unread], limit[unread]
            tag, start = read_varints(self._data, position)
            size, after = read_varints(self._data, start)
            wire_type = tag & 7
            if (wire_type != _DELIMITED).any():
                cases = [wire_type == known for known in (_DELIMITED, _VARINT, _FIXED32, _FIXED64)]
                size = np.select(cases, [size, after - start, 4, 8], -1)
                after = np.where(wire_type == _DELIMITED, after, start)
            self._refuse((size < 0) | (size > limit - after) | (tag < 8), position)
            position = after + size
            steps.append(_Spans(parent, tag, after, position))
            counts[parent] = len(steps)
        if len(steps) == 1:
            return steps[0]
        offsets = arrays.offsets_of(counts)
        fields = _Spans(*np.empty((4, offsets[-1]), np.int64))
        for number, step in enumerate(steps):
            places = offsets[step.parent] + number
            for target, part in zip(fields, step, strict=True):
                target[places] = part
        return fields

    def _refuse(self, faulty: np.ndarray, positions: np.ndarray) -> None:
        if faulty.any():
            row = min(np.searchsorted(self._offsets, positions[faulty][0], "right"), self.rows) - 1
            record = self._data[self._offsets[row] : self._offsets[row + 1]].tobytes()
            raise CellError(row, record, "is not a serialized tf.train.Example")


def _with_fractions(whole: Column, fractions: Column) -> Column:
    sizes, counts = arrays.list_sizes(whole.lists), arrays.list_sizes(fractions.lists)
    if (wrong := (counts > 0) & ((counts != sizes) | (fractions.kind != "float"))).any():
        row = int(wrong.argmax())
        reason = "are its fractions, which must be one float for each of its values"
        raise CellError(row, fractions.lists[row].as_py(), reason)
    numbers = whole.lists.flatten().to_numpy().astype(np.float64)
    numbers[np.repeat(counts > 0, sizes)] += fractions.lists.flatten().cast("float32").to_numpy()
    items = pa.array(numbers, mask=numbers == MISSING_INT64)
    return whole._replace(lists=arrays.lists_of(items, sizes, ~arrays.present(whole.lists)))


def as_field(column: Column, field: Field) -> pa.Array:
    """`column` in `field`'s shape, with null for missing, refusing what a model would refuse."""
    item_type = WIRE_TYPE[field.kind]
    if column.kind is None:
        return pa.nulls(len(column.lists), pa.list_(item_type) if field.list else item_type)
    if column.kind != field.kind and not (field.fractions and column.kind == "float"):
        reason = f"is its kind, but must be {field.kind!r}"
        raise CellError(column.first_row, column.kind, reason, Fault.WRONG_KIND)
    items, sizes = column.lists.flatten(), arrays.list_sizes(column.lists)
    if items.type != item_type:  # numbers with fractions
        items = by_row(partial(to_wire, items, _item_of(field), _AS_STORED), sizes)
    return assemble(items, sizes, field, column.lists)


def _item_of(field: Field) -> Field:
    return Field(name=field.name, kind=field.kind, fractions=field.fractions)


def decode_examples(serialized: pa.Array, fields: Sequence[Field]) -> dict[str, pa.Array]:
    """The reverse of `encode_examples`. An empty list becomes null."""
    examples = Examples(serialized)
    return {field.name: as_field(examples.column(field.name), field) for field in fields}
