"""Reads the user's tables into the few columns that an engine sorts and joins.

A row's features travel as a serialized Example, so no name or type of the user's reaches the SQL.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from widedeep.config import DataConfig
from widedeep.core import Field, Schema, WideDeepError, task_of
from widedeep.data import arrays, labels
from widedeep.data.cells import WIRE_TYPE
from widedeep.data.encoding import encode_examples
from widedeep.data.events.times import read_times, with_time_format
from widedeep.data.progress import with_progress
from widedeep.data.sources import Batch, Source


@dataclass(frozen=True)
class SideConverter:
    """A table of users or of items, as each row's `id` and `example`."""

    key: Field
    features: Sequence[Field]
    rules: DataConfig

    @property
    def columns(self) -> list[str]:
        return [field.name for field in (self.key, *self.features)]

    @property
    def schema(self) -> pa.Schema:
        return pa.schema({"id": WIRE_TYPE[self.key.kind], "example": pa.binary()})

    def __call__(self, source: Source) -> Iterator[pa.Table]:
        for batch in source.batches([self.key, *self.features], self.rules):
            ids = _required(batch, self.key.name, batch.wire(self.key.name), "an id")
            yield pa.table([ids, _examples(batch, self.features)], self.schema)


@dataclass(frozen=True)
class EventConverter:
    """`fields` go into the `example`. `label` is the schema of the first label, if there is one."""

    user: Field
    item: Field
    time: Field
    label: Schema | None
    group: Field | None
    fields: Sequence[Field]
    rules: DataConfig

    @property
    def columns(self) -> list[str]:
        return [self.time.name, *(field.name for field in self._read)]

    @property
    def schema(self) -> pa.Schema:
        keys = {"user_id": WIRE_TYPE[self.user.kind], "item_id": WIRE_TYPE[self.item.kind]}
        numbers = dict.fromkeys(["seconds", "nanos", "positive"], pa.int64())
        return pa.schema(keys | numbers | {"request": pa.binary(), "example": pa.binary()})

    @property
    def _read(self) -> list[Field]:
        others = filter(None, [self.label.label if self.label else None, self.group])
        return list({f.name: f for f in (self.user, self.item, *others, *self.fields)}.values())

    def __call__(self, source: Source) -> Iterator[pa.Table]:
        for batch in with_progress(source.batches(self._read, self.rules, [self.time.name])):
            user = _required(batch, self.user.name, batch.wire(self.user.name), "a user")
            item = _required(batch, self.item.name, batch.wire(self.item.name), "an item")
            request = pa.nulls(len(batch), pa.binary())
            if self.group:
                request = batch.wire(self.group.name)
                request = request if self.group.kind == "bytes" else request.cast(pa.string())
            rest = self._positive(batch), request, _examples(batch, self.fields)
            yield pa.table([user, item, *self._times(batch), *rest], self.schema)

    def _times(self, batch: Batch) -> tuple[pa.Array, np.ndarray]:
        name = self.time.name
        try:
            with batch.locations.locating_errors(name):
                seconds, nanos = read_times(batch.kept[name], self.time, self.rules)
        except WideDeepError as error:
            raise with_time_format(error, name) from None
        return _required(batch, name, seconds, "a time"), nanos

    def _positive(self, batch: Batch) -> np.ndarray:
        """Every event is, unless a binary label says otherwise."""
        if not (self.label and task_of(self.label).has_positive_class):
            return np.ones(len(batch), np.int64)
        rows = labels.labelled(batch, self.label) | (not self.rules.skip_unlabelled)
        positive = np.zeros(len(batch), np.int64)
        positive[rows] = labels.targets(batch, self.label, rows)
        return positive


def _required(batch: Batch, column: str, values: pa.Array, what: str) -> pa.Array:
    if values.null_count:
        raise WideDeepError(
            f"{batch.locate(int(arrays.present(values).argmin()))}, column {column!r}: it is empty "
            f"or marked as missing, but every row needs {what}. Fill it in, or remove the row."
        )
    return values


def _examples(batch: Batch, fields: Sequence[Field]) -> pa.Array:
    if not fields:
        return pa.repeat(b"", len(batch))
    return encode_examples({field.name: batch.wire(field.name) for field in fields})
