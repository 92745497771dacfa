"""Tables of events and of users in an engine, and the rows with histories that they give."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from widedeep.config import DataConfig, EventsConfig
from widedeep.config.events import CHOSEN, HISTORY
from widedeep.core import Field, Schema, WideDeepError, logger
from widedeep.core.columns import quoted
from widedeep.core.sampling import row_keys
from widedeep.data import arrays
from widedeep.data.encoding import encode_examples
from widedeep.data.events.catalogue import Catalogue, fields_named, item_field, repeated_ids
from widedeep.data.events.converters import EventConverter, SideConverter
from widedeep.data.events.engine import Engine
from widedeep.data.events.times import event_time_field
from widedeep.data.sources import Source

# Equal times follow the order of the tables, and then of their rows.
ORDER = "seconds, nanos, part, place"
_NEWEST_FIRST = ", ".join(f"{column} DESC" for column in ORDER.split(", "))
# A user's newest event has the age 1.
AGE = f"row_number() OVER (PARTITION BY user_id ORDER BY {_NEWEST_FIRST}) AS age"
# The history's items in one batch of rows.
_ITEMS_AT_ONCE = 1 << 20
_BYTES_AT_ONCE = 8 << 20


class Table(NamedTuple):
    """A table as the user gave it, and as `Engine.open` reads it."""

    data: Any
    source: Source


class Part(NamedTuple):
    """Loaded events. The other fields are conditions in SQL."""

    table: str
    # The others only count for histories.
    is_row: str = "FALSE"
    is_latest: str = "FALSE"
    # Some of these become rows again.
    is_learned: str = "FALSE"


class Rows(NamedTuple):
    """Some events, by user and then in the order of time."""

    users: pa.Array
    seconds: pa.Array
    is_latest: pa.Array
    examples: pa.Array


@dataclass(frozen=True)
class EventLog:
    """It needs only what an export says of its model."""

    engine: Engine
    schema: Schema
    events: EventsConfig

    @property
    def options(self) -> DataConfig:
        return self.engine.options

    @property
    def user_field(self) -> Field:
        return Field(name=self.events.user, kind=self.events.user_kind or "bytes")

    def open(self, data: Any) -> Table:
        return Table(data, self.engine.open(data))

    def load_events(self, table: Table, as_rows: bool = True) -> str:
        """Their name in SQL, with the columns of `EventConverter` and `place`.

        Unless they are to be rows, only the columns that a history needs are read.
        """
        schema, events = self.schema, self.events
        elsewhere = {events.item, HISTORY, *events.user_features, *events.item_features}
        elsewhere |= {CHOSEN} if events.negatives else set()
        convert = EventConverter(
            self.user_field,
            item_field(schema),
            event_time_field(table.source, events, self.options),
            None if events.negatives else schema.by_label()[schema.label.name],
            schema.group if as_rows else None,
            [field for field in schema.training_fields if as_rows and field.name not in elsewhere],
            self.options,
        )
        return self.engine.load(*table, convert)

    def load_users(self, table: Table | None) -> str:
        """Their name in SQL, with the columns `id` and `example`. Without a table it is empty."""
        features = fields_named(self.schema, self.events.user_features)
        convert = SideConverter(self.user_field, features, self.options)
        if table is None:
            if features:
                names = ", ".join(field.name for field in features)
                raise WideDeepError(f"The model reads the users' {names}. Give them as --users.")
            return self.engine.put([], convert.schema)
        users = self.engine.load(*table, convert)
        repeated = f"SELECT id FROM {users} GROUP BY id HAVING count(*) > 1"
        found = self.engine.row(f"SELECT min(id) AS id, count(*) AS n FROM ({repeated}) r")
        if found and found[1]:
            raise repeated_ids(table.source.name, self.events.user, *found)
        return users

    def check_users(self, events: str, users: str, origin: str) -> None:
        """Reports the events whose user is not in the table `users`."""
        found = self.engine.row(
            "SELECT count(*) AS n, count(*) - count(u.id) AS unknown, "
            "min(CASE WHEN u.id IS NULL THEN e.user_id END) AS id "
            f"FROM {events} e LEFT JOIN {users} u ON e.user_id = u.id"
        )
        assert found
        events_count, unknown, example = found
        report_unknown(
            events_count,
            unknown,
            example,
            "user",
            origin,
            "They are kept, without the user's features.",
        )

    def rows(
        self,
        parts: Sequence[Part],
        users: str,
        catalogue: Catalogue,
        length: int,
        replayed: float = 0.0,
    ) -> Iterator[Rows]:
        """Each row has the last `length` positive events before it, or before its group.

        `catalogue` holds every item of the `parts`. `replayed` is the share of the learned events
        that are rows.
        """
        ids = pa.table({"id": catalogue.ids})
        items, carried = self.engine.put([ids], ids.schema), np.empty(0, np.int64)
        item_bytes = catalogue.features.nbytes // len(catalogue) + 1
        step = max(1, min(_ITEMS_AT_ONCE // length, _BYTES_AT_ONCE // item_bytes))
        done = 0
        for table in self.engine.stream(self._rows_query(parts, users, items)):
            item, positive, earlier, known = (
                table[name].to_numpy() for name in ("item", "positive", "earlier", "known")
            )
            # A user's positive events lie side by side here, from `first` on.
            chosen = np.concatenate([carried, item[positive > 0]])
            first = len(carried) + np.cumsum(positive) - positive - earlier
            carried, ends, sizes = chosen[first[-1] :], first + known, np.minimum(known, length)
            is_drawn = row_keys(done, len(table), self.options.seed) < replayed * 2.0**64
            is_row, done = table["is_row"].to_numpy(), done + len(table)
            wanted = np.flatnonzero(is_row | (table["is_learned"].to_numpy() & is_drawn))
            for start in range(0, len(wanted), step):
                rows = wanted[start : start + step]
                history = catalogue.ids.take(chosen[_spans(ends[rows], sizes[rows])])
                lists = arrays.lists_of(history, sizes[rows], sizes[rows] == 0)
                yield self._encoded(table.take(rows), lists, catalogue)

    def _rows_query(self, parts: Sequence[Part], users: str, items: str) -> str:
        known = "earlier"
        if self.schema.group:  # a click must not show in the rows that were shown beside it
            of_request = "min(earlier) OVER (PARTITION BY user_id, request)"
            known = f"CASE WHEN request IS NULL THEN earlier ELSE {of_request} END"
        so_far = f"PARTITION BY user_id ORDER BY {ORDER} ROWS UNBOUNDED PRECEDING"
        return f"""
            WITH counted AS (
                SELECT *, CAST(sum(positive) OVER ({so_far}) - positive AS BIGINT) AS earlier
                FROM {union(parts)} e
            ), windowed AS (SELECT *, {known} AS known FROM counted)
            SELECT user_id, seconds, positive, earlier, known, is_row, is_latest, is_learned,
                e.example, i.place AS item, u.example AS user_example
            FROM windowed e JOIN {items} i ON e.item_id = i.id
            LEFT JOIN {users} u ON e.user_id = u.id
            ORDER BY user_id, seconds, nanos, part, e.place
        """

    def _encoded(self, table: pa.Table, history: pa.Array, catalogue: Catalogue) -> Rows:
        columns = {name: arrays.single_chunk(table[name]) for name in table.column_names}
        own = {self.events.item: catalogue.ids.take(columns["item"]), HISTORY: history}
        own |= {CHOSEN: pa.array(np.ones(len(table), np.int64))} if self.events.negatives else {}
        sides = columns["user_example"].fill_null(b""), catalogue.features.take(columns["item"])
        # Examples merge when they are joined.
        examples = arrays.joined([encode_examples(own), columns["example"], *sides])
        return Rows(columns["user_id"], columns["seconds"], columns["is_latest"], examples)


def union(parts: Sequence[Part]) -> str:
    """The events of all `parts`, as a subquery."""
    selects = [
        f"SELECT *, {at} AS part, {each.is_row} AS is_row, {each.is_latest} AS is_latest, "
        f"{each.is_learned} AS is_learned FROM {each.table}"
        for at, each in enumerate(parts)
    ]
    return f"({' UNION ALL '.join(selects)})"


def report_unknown(
    events: int, unknown: int, example: object, kind: str, origin: str, outcome: str
) -> None:
    """`kind` is "user" or "item". If most are unknown, the two tables spell their ids otherwise."""
    if not unknown:
        return
    finding = f"{origin} lacks the {kind} of {unknown:,} of {events:,} events"
    finding += f", such as {quoted(example)}."
    if 2 * unknown > events:
        raise WideDeepError(
            f"{finding} Check that both tables spell the ids alike, and that it has the earlier "
            f"{kind}s too."
        )
    logger.warning("%s %s", finding, outcome)


def _spans(ends: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The `sizes[i]` numbers before each of `ends`, one span after another."""
    stops = np.cumsum(sizes)
    return np.arange(stops[-1]) + np.repeat(ends - stops, sizes)
