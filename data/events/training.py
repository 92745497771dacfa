"""What training takes from events: rows, the ones that validate, a catalogue, and last events."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import pyarrow as pa

from widedeep.config import Config, DataConfig, defaults, schema_of
from widedeep.core import WideDeepError, logger
from widedeep.data import arrays
from widedeep.data.events.catalogue import Catalogue
from widedeep.data.events.engine import Engine, engine_for, open_table
from widedeep.data.events.learned import LearnedEvents
from widedeep.data.events.log import AGE, EventLog, Part, Rows, Table, report_unknown, union
from widedeep.data.events.source import LATEST, EventSource
from widedeep.data.holdout.choice import Holdout

# An item that is no longer offered is forgotten once its count has decayed below this.
_FORGOTTEN = 0.1
# A warm start learns up to this many earlier events again for each new one. On a day's events
# alone, a model forgets the tastes of everyone who was away that day.
_REPLAYED = 20
# Without any earlier events, the new ones must be this share of those that the parent has counted.
_ENOUGH_ALONE = 0.25
# From 1973 to 2286. Other numbers are no dates.
_DATES = range(10**8, 10**10)


@dataclass(frozen=True)
class EventTables:
    """What the user gives in place of training rows."""

    events: Any
    users: Any = None
    items: Any = None


@dataclass(frozen=True)
class Together:
    """Several tables of events, each in any form, as one log."""

    tables: tuple[Any, ...]


@dataclass(frozen=True)
class OpenTables:
    engine: Engine
    events: Table
    users: Table | None
    items: Table | None

    @classmethod
    def of(cls, tables: EventTables, options: DataConfig) -> Self:
        engine = engine_for(tables.events, options)
        events, users = (
            None if data is None else Table(data, engine.open(data))
            for data in (tables.events, tables.users)
        )
        assert events
        # The catalogue is held in memory, so Spark's is collected whole.
        items = None if tables.items is None else open_table(tables.items, options)
        return cls(engine, events, users, Table(tables.items, items) if items else None)


class TrainingEvents:
    """Nothing is read before it is needed, so a run whose shards are there sorts nothing.

    With a `parent`, the rows are the events after its last, and a sample of the earlier ones.
    """

    def __init__(
        self, tables: OpenTables, config: Config, parent: LearnedEvents | None = None
    ) -> None:
        assert config.events
        self._tables, self._config, self._parent = tables, config, parent
        self._engine, self._schema = tables.engine, schema_of(config)
        self._log = EventLog(tables.engine, self._schema, config.events)

    def with_config(self, config: Config) -> "TrainingEvents":
        """For a config that reads the tables alike. What is loaded stays so."""
        other = TrainingEvents(self._tables, config, self._parent)
        vars(other).update(vars(self) | vars(other))
        return other

    def source(self) -> EventSource:
        name = self._tables.events.source.name
        return EventSource(name, self._log, self._training_rows, self._stamp())

    def validation_source(self, data: Any) -> EventSource:
        """Other events, whose histories go on from these."""
        table = self._log.open(data)
        rows = partial(self._validation_rows, table)
        return EventSource(table.source.name, self._log, rows, self._stamp(table))

    @cached_property
    def holdout(self) -> Holdout:
        rows, seconds = defaults.held_out_rows(self._config, self._row_count), self._cut[0]
        since = ""
        if seconds in _DATES:
            since = f", from {datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M} UTC on"
        return latest_events(f"the latest {rows:,} events{since}")

    def inputs(self) -> dict[str, str]:
        """What a resumed run must share besides the rows, which hold no item without events."""
        if not (items := self._items):
            return {"catalogue": "the events' items"}
        return {"catalogue": f"{len(items):,} items with checksum {items.checksum()}"}

    def repeat_share(self) -> float:
        """The share of the positive events whose user had the same item at an earlier time."""
        pairs = "SELECT user_id, item_id, count(DISTINCT seconds) AS times "
        pairs += f"FROM {self._events} WHERE positive = 1 GROUP BY user_id, item_id"
        sums = "count(*) AS pairs, CAST(sum(times) AS BIGINT) AS times"
        distinct, times = self._row(f"SELECT {sums} FROM ({pairs}) p")
        return 1 - distinct / times if distinct else 0.0

    def learned(self) -> LearnedEvents:
        table = self._engine.table(
            f"SELECT user_id, item_id, seconds, nanos FROM (SELECT *, {AGE} "
            f"FROM {union(self._parts)} e WHERE positive = 1) a "
            f"WHERE age <= {self._length} ORDER BY user_id, age DESC"
        )
        assert table, "the catalogue is refused without positive events"
        return LearnedEvents.of(self.catalogue, table, self._time("DESC"))

    @cached_property
    def catalogue(self) -> Catalogue:
        sums = {"rows": "1", "latest": "CAST(is_latest AS INT)", "positives": "positive"}
        sums["latest"] += " * positive"
        columns = ", ".join(
            f"CAST(sum(CAST(is_row AS INT) * {value}) AS BIGINT) AS n_{name}"
            for name, value in sums.items()
        )
        found = self._engine.table(
            f"SELECT item_id, {columns} FROM {union(self._parts)} e "
            "GROUP BY item_id ORDER BY item_id"
        )
        assert found
        ids = arrays.single_chunk(found["item_id"])
        rows, latest, positives = (found[f"n_{name}"].to_numpy() for name in sums)
        self._refuse_no_positives(positives.sum() - latest.sum(), latest.sum())
        catalogue = self._known_items(ids, rows).including(ids, offered=not self._tables.items)
        places, carried = catalogue.places(ids), catalogue.counts
        kept = defaults.kept_counts(carried.sum(), positives.sum(), self._config.train.count_decay)
        counts, earlier = carried * np.float32(kept), carried * np.float32(kept)
        counts[places] += positives
        earlier[places] += positives - latest
        stays = (counts >= _FORGOTTEN) | (np.arange(len(catalogue)) < catalogue.offered)
        stays[places] = True
        counted = replace(catalogue, counts=counts, earlier_counts=earlier)
        return counted.taken(np.flatnonzero(stays), catalogue.offered)

    def _known_items(self, ids: pa.Array, rows: np.ndarray) -> Catalogue:
        """Those of the table and of the parent. `rows` counts the rows of each of `ids`."""
        known = self._parent.catalogue if self._parent else Catalogue.empty(self._schema)
        if not ((table := self._tables.items) and self._items):
            if names := ", ".join(self._log.events.item_features):
                raise WideDeepError(f"The model reads the items' {names}. Give them as --items.")
            return known
        known = known.offering(self._items)
        if len(unknown := np.flatnonzero((known.places(ids) < 0) & (rows > 0))):
            counts = int(rows.sum()), int(rows[unknown].sum()), ids[unknown[0]].as_py()
            outcome = "They are kept, but those items are not recommended."
            report_unknown(*counts, "item", table.source.name, outcome)
        return known

    def _refuse_no_positives(self, earlier: int, latest: int) -> None:
        if not (earlier and latest):
            which = "latest events, which validate," if earlier else "events to learn from"
            raise WideDeepError(
                f"None of the {which} in {self._tables.events.source.name} is positive. Give more "
                "events, or another train.validation_fraction."
            )

    def _training_rows(self) -> Iterator[Rows]:
        replayed = self._replayed_share(self._parent) if self._parent else 0.0
        return self._log.rows(self._parts, self._users, self.catalogue, self._length, replayed)

    def _replayed_share(self, parent: LearnedEvents) -> float:
        events = f"{union(self._parts)} e"
        [earlier] = self._row(f"SELECT count(*) AS n FROM {events} WHERE is_learned")
        [new] = self._row(f"SELECT count(*) AS n FROM {events} WHERE is_row AND positive = 1")
        if not earlier and new < _ENOUGH_ALONE * parent.catalogue.counts.sum():
            raise WideDeepError(
                f"{self._tables.events.source.name} has only {new:,} positive events, on which "
                "the model would forget the earlier ones. Give earlier events too, such as the "
                "whole log. Only a sample of them is learned again."
            )
        return _REPLAYED * self._row_count / max(earlier, 1)

    def _validation_rows(self, table: Table) -> Iterator[Rows]:
        events = self._log.load_events(table)
        same = " AND ".join(f"e.{c} = t.{c}" for c in ("user_id", "item_id", "seconds", "nanos"))
        query = f"SELECT count(*) AS n FROM {events} e SEMI JOIN {self._events} t ON {same}"
        [shared], [rows] = self._row(query), self._row(f"SELECT count(*) AS n FROM {events}")
        if 2 * shared > rows:
            raise WideDeepError(
                f"{shared:,} of the {rows:,} events of {table.source.name} are training events. "
                "Give later ones as --eval, or none."
            )
        ids = self._engine.table(f"SELECT DISTINCT item_id FROM {events} ORDER BY item_id")
        assert ids
        catalogue = self.catalogue.including(arrays.single_chunk(ids["item_id"]), offered=False)
        parts = [*(Part(part.table) for part in self._parts), Part(events, "TRUE")]
        return self._log.rows(parts, self._users, catalogue, self._length)

    @property
    def _length(self) -> int:
        return self._config.history_length

    @cached_property
    def _events(self) -> str:
        return self._log.load_events(self._tables.events)

    @cached_property
    def _items(self) -> Catalogue | None:
        table = self._tables.items
        return Catalogue.read(table.source, self._schema, self._log.options) if table else None

    @cached_property
    def _users(self) -> str:
        users = self._log.load_users(table := self._tables.users)
        if table:
            self._log.check_users(self._events, users, table.source.name)
        return users

    @cached_property
    def _is_new(self) -> str:
        """The condition for the events that the parent has not learned."""
        if not self._parent or self._time("ASC") >= (last := self._parent.last_time):
            return "TRUE"
        if self._time("DESC") <= last:
            logger.info("No event is later than the warm start's last, so all are learned again.")
            return "TRUE"
        return _after(last)

    @cached_property
    def _parts(self) -> list[Part]:
        is_new = self._is_new
        own = Part(self._events, is_new, f"({_after(self._cut)} AND {is_new})", f"(NOT {is_new})")
        if not self._parent:
            return [own]
        table = self._parent.last_events()
        others = {"positive": 1, "request": pa.scalar(None, pa.binary()), "example": b""}
        for name, value in others.items():
            table = table.append_column(name, pa.repeat(value, len(table)))
        stored = self._engine.put([table], table.schema)
        # From its first event on, the new table is the whole truth.
        seconds, nanos = self._time("ASC")
        before = f"(SELECT * FROM {stored} WHERE NOT {_after((seconds, nanos - 1))}) h"
        # They have no label and no weight, and only positive events are among them.
        are_whole = self._config.draws_negatives and not self._schema.weight
        return [Part(before, is_learned=str(are_whole).upper()), own]

    @cached_property
    def _row_count(self) -> int:
        return self._row(f"SELECT count(*) AS n FROM {self._events} WHERE {self._is_new}")[0]

    @cached_property
    def _cut(self) -> tuple[int, ...]:
        """The time and the place of the last event that does not validate."""
        held = min(defaults.held_out_rows(self._config, self._row_count), self._row_count - 1)
        return self._row(
            f"SELECT seconds, nanos, place FROM {self._events} WHERE {self._is_new} "
            f"ORDER BY seconds DESC, nanos DESC, place DESC LIMIT 1 OFFSET {held}"
        )

    def _time(self, direction: str) -> tuple[int, ...]:
        order = f"seconds {direction}, nanos {direction}"
        return self._row(f"SELECT seconds, nanos FROM {self._events} ORDER BY {order} LIMIT 1")

    def _row(self, sql: str) -> tuple:
        if (row := self._engine.row(sql)) is None:
            raise self._tables.events.source.no_rows()
        return row

    def _stamp(self, *others: Table) -> str | None:
        tables = self._tables.events, self._tables.users, self._tables.items, *others
        stamps = [table.source.stamp if table else "none" for table in tables]
        settings = self._log.events, self._length, self._config.train.validation_fraction
        # A parent's histories and catalogue are in the rows too.
        return repr((stamps, settings)) if all(stamps) and not self._parent else None


def latest_events(reason: str) -> Holdout:
    return Holdout(time=LATEST, since=1, reason=reason)


def _after(moment: tuple[int, ...]) -> str:
    """The condition for the events after some seconds, nanoseconds, and perhaps a place."""
    condition = "FALSE"
    for column, value in reversed(list(zip(("seconds", "nanos", "place"), moment, strict=False))):
        condition = f"({column} > {int(value)} OR ({column} = {int(value)} AND {condition}))"
    return condition
