"""From past events to one request for each user, as `recommend` takes it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from widedeep.config.events import HISTORY
from widedeep.core import WideDeepError
from widedeep.core.columns import quoted
from widedeep.core.schema import MAX_LISTED_ITEMS
from widedeep.data import arrays
from widedeep.data.cells import WIRE_TYPE
from widedeep.data.encoding import encode_examples
from widedeep.data.events.catalogue import Catalogue, item_field
from widedeep.data.events.log import AGE, EventLog, Part, Rows, Table, union

# A user's rows in the sorted stream: one with the features, then the history, then the targets.
_USER, _HISTORY, _TARGET = range(3)
_USERS_AT_ONCE = 1024


@dataclass(frozen=True)
class Requests:
    """Some users, in the order of their ids."""

    users: pa.Array
    # Lists of items: the past positive ones, oldest first, and the distinct later positive ones.
    histories: pa.Array
    targets: pa.Array
    # For each table of users, an Example of each user's features.
    features: Sequence[pa.Array]

    def __len__(self) -> int:
        return len(self.users)

    def examples(self, log: EventLog, features: pa.Array) -> pa.Array:
        """What the model of `log` is sent, with one of `self.features`."""
        own = {HISTORY: self.histories}
        if any(field.name == log.events.user for field in log.schema.features):
            own[log.events.user] = self.users
        return arrays.joined([encode_examples(own), features]).cast(pa.binary())


class PastEvents:
    """The events that give histories. `later` is always the name in SQL of other events."""

    def __init__(self, log: EventLog, tables: Sequence[Table]) -> None:
        self.name = " and ".join(table.source.name for table in tables)
        self._log, self._engine = log, log.engine
        self._parts = [Part(log.load_events(table, as_rows=False)) for table in tables]
        self.sql = union(self._parts)

    def item_counts(self, last: int | None = None) -> tuple[pa.Array, np.ndarray]:
        """The items and their positive events: all, or those among each user's `last` ones."""
        events = self._last(last) if last else f"(SELECT * FROM {self.sql} e WHERE positive = 1)"
        found = self._engine.table(
            f"SELECT item_id, count(*) AS n FROM {events} c GROUP BY item_id ORDER BY item_id"
        )
        if found is None:
            return pa.array([], WIRE_TYPE[item_field(self._log.schema).kind]), np.empty(0, np.int64)
        return arrays.single_chunk(found["item_id"]), found["n"].to_numpy()

    def requests(self, users: Sequence[str], later: str | None = None) -> Iterator[Requests]:
        """For the users with a positive `later` event, or else for all who have events or features.

        `users` are loaded tables of users.
        """
        waiting: list[pa.Table] = []
        for table in self._engine.stream(self._requests_query(users, later)):
            # The last user's rows may go on in the next table.
            if len(starts := np.flatnonzero(table["role"].to_numpy() == _USER)):
                yield from _requests_in(pa.concat_tables([*waiting, table[: starts[-1]]]))
                waiting, table = [], table[starts[-1] :]
            waiting.append(table)
        if waiting:
            yield from _requests_in(pa.concat_tables(waiting))

    def rows(self, later: str, users: str, length: int) -> Iterator[Rows]:
        """The `later` events as training would see them, but without the items' features."""
        parts = [*self._parts, Part(later, "TRUE")]
        ids = self._engine.table(f"SELECT DISTINCT item_id FROM {union(parts)} e ORDER BY item_id")
        assert ids
        catalogue = Catalogue.of(arrays.single_chunk(ids["item_id"]))
        return self._log.rows(parts, users, catalogue, length)

    def refuse_leaks(self, later: str, name: str) -> None:
        """A history must not hold what it is to predict, nor anything that came after that."""
        same = " AND ".join(f"l.{c} = p.{c}" for c in ("user_id", "item_id", "seconds", "nanos"))
        last = f"(SELECT * FROM (SELECT user_id, seconds, nanos, {AGE} FROM {self.sql} e) a "
        last += "WHERE age = 1)"
        before = "l.user_id = p.user_id AND "
        before += "(l.seconds < p.seconds OR (l.seconds = p.seconds AND l.nanos < p.nanos))"
        faults = {
            f"are in {self.name} too": f"{self.sql} p ON {same}",
            f"are earlier than their user's last event in {self.name}": f"{last} p ON {before}",
        }
        for fault, join in faults.items():
            query = f"SELECT count(*) AS n, min(l.user_id) AS id FROM {later} l SEMI JOIN {join}"
            if (found := self._engine.row(query)) and found[0]:
                raise WideDeepError(
                    f"{found[0]:,} events of {name} {fault}, such as one of the user "
                    f"{quoted(found[1])}. The histories would give them away. Split the events by "
                    "time: the earlier ones are --events, and only the later ones are --data. "
                    "Both must write their times in the same unit."
                )

    def _last(self, count: int) -> str:
        """Each user's last positive events, as a subquery. The newest has the `age` 1."""
        aged = f"SELECT user_id, item_id, {AGE} FROM {self.sql} e WHERE positive = 1"
        return f"(SELECT * FROM ({aged}) a WHERE age <= {count})"

    def _requests_query(self, users: Sequence[str], later: str | None) -> str:
        asked = f"SELECT user_id FROM {self.sql} e UNION SELECT id AS user_id FROM {users[0]}"
        if later:
            asked = f"SELECT DISTINCT user_id FROM {later} WHERE positive = 1"
        features = ", ".join(f"u{at}.example AS example{at}" for at in range(len(users)))
        joins = (f"LEFT JOIN {name} u{at} ON a.user_id = u{at}.id" for at, name in enumerate(users))
        nulls = ", ".join(["NULL"] * len(users))
        selects = [
            f"SELECT a.user_id, {_USER} AS role, 0 AS age, NULL AS item_id, {features} "
            f"FROM asked a {' '.join(joins)}",
            f"SELECT h.user_id, {_HISTORY}, age, item_id, {nulls} "
            f"FROM {self._last(MAX_LISTED_ITEMS)} h SEMI JOIN asked a ON h.user_id = a.user_id",
        ]
        if later:
            targets = f"SELECT DISTINCT user_id, item_id FROM {later} WHERE positive = 1"
            selects.append(f"SELECT user_id, {_TARGET}, 0, item_id, {nulls} FROM ({targets}) t")
        return (
            f"WITH asked AS ({asked}) SELECT * FROM ({' UNION ALL '.join(selects)}) r "
            "ORDER BY user_id, role, age DESC"
        )


def _requests_in(table: pa.Table) -> Iterator[Requests]:
    """`table` has all rows of its users."""
    starts = np.flatnonzero(table["role"].to_numpy() == _USER)[::_USERS_AT_ONCE]
    for start, stop in zip(starts, [*starts[1:], len(table)], strict=False):
        rows = table[start:stop]
        roles, items = rows["role"].to_numpy(), arrays.single_chunk(rows["item_id"])
        owners, users = np.cumsum(roles == _USER) - 1, rows.filter(roles == _USER)
        lists = []
        for role in (_HISTORY, _TARGET):
            sizes = np.bincount(owners[roles == role], minlength=len(users))
            lists.append(arrays.lists_of(items.filter(roles == role), sizes, sizes == 0))
        names = [name for name in rows.column_names if name.startswith("example")]
        features = [arrays.single_chunk(users[name]).fill_null(b"") for name in names]
        yield Requests(arrays.single_chunk(users["user_id"]), lists[0], lists[1], features)
