"""The arguments by which `init`, `convert`, `train` and `tune` take events in place of rows."""

from typing import Any, NamedTuple

from widedeep.core import WideDeepError
from widedeep.data.events.training import EventTables


class EventArguments(NamedTuple):
    events: Any
    user: str | None
    item: str | None
    time: str | None
    users: Any
    items: Any

    @property
    def columns(self) -> dict[str, str | None]:
        """As `with_flags` takes them."""
        return {"user": self.user, "item": self.item, "time": self.time}

    def or_rows(self, flag: str, rows: Any, **for_rows: Any) -> Any:
        """The events' tables, or the `rows` of `--flag`. `for_rows` are flags that need rows."""
        if (rows is None) == (self.events is None):
            raise WideDeepError(f"Give either --{flag} or --events.")
        unusable = for_rows if rows is None else self._asdict()
        for name in (name for name, value in unusable.items() if value is not None):
            reason = (
                "is for rows: events are split by their time" if rows is None else "needs --events"
            )
            raise WideDeepError(f"--{name} {reason}.")
        return EventTables(self.events, self.users, self.items) if rows is None else rows
