"""Opens events and users as a recommender was trained to read them."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

from widedeep.config import DataConfig, EventsConfig, Overrides, Section, override, validate
from widedeep.core import WideDeepError, listed, logger
from widedeep.core.columns import quoted
from widedeep.data.events.engine import engine_for, is_spark
from widedeep.data.events.log import EventLog, Table
from widedeep.data.events.requests import PastEvents, Requests
from widedeep.data.events.training import Together
from widedeep.data.progress import with_progress
from widedeep.evaluation.inputs import path_of, table_options
from widedeep.evaluation.recommendations.recommender import Recommender

# The keys of `[events]` that describe a file, and not the model.
_OF_FILES = ("time", "time_format")


class _Sections(Section):
    data: DataConfig
    events: EventsConfig


class EventInputs:
    """The first of the `recommenders` decides how events are read. Each reads the users its way."""

    def __init__(
        self,
        recommenders: Sequence[Recommender],
        events: Any,
        users: Any,
        overrides: Overrides,
        later: Any = None,
    ) -> None:
        self._first, given = recommenders[0], tables_in(events)
        sections = _sections(self._first, overrides)
        in_spark = next((data for data in (*given, later) if is_spark(data)), None)
        engine = engine_for(in_spark, sections.data)
        of_files = {key: getattr(sections.events, key) for key in _OF_FILES}
        self.logs = [
            EventLog(engine, each.schema, each.events.model_copy(update=of_files))
            for each in recommenders
        ]
        self.events = [self.logs[0].open(data) for data in given]
        self.users = None if users is None else self.logs[0].open(users)
        self.later = None if later is None else self.logs[0].open(later)
        # For each recommender, the name in SQL of the users.
        self.loaded_users = [log.load_users(self.users) for log in self.logs]

    @cached_property
    def past(self) -> PastEvents:
        return PastEvents(self.logs[0], self.events)

    def requests(self, later: str | None = None) -> Iterator[Requests]:
        """As `PastEvents.requests`, with a note of the progress now and then."""
        return with_progress(self.past.requests(self.loaded_users, later), unit="users")

    def check_users(self, events: str) -> None:
        """Reports what the requests for the users of `events`, a name in SQL, will lack."""
        log, users = self.logs[0], self.loaded_users[0]
        if self.users:
            log.check_users(events, users, self.users.source.name)
        recommender = log.schema.recommender
        assert recommender
        sent = {log.events.user, recommender.history, *log.events.user_features}
        if absent := [name for name in log.schema.context if name not in sent]:
            message = "A user is asked once, so the events' own context is missing: %s."
            logger.info(message, listed(absent))

    def check_items(self) -> None:
        """Reports the items of histories that the model does not know."""
        ids, counts = self.past.item_counts()
        unknown, example = self._first.unknown_among(ids, counts)
        if not unknown:
            return
        finding = (
            f"{self._first.model.name} does not know the item of about {unknown:,} of the "
            f"{counts.sum():,} positive events in {self.past.name}, such as {quoted(example)}."
        )
        if 2 * unknown > counts.sum():
            # A long log may be mostly of items that the model has forgotten.
            ids, counts = self.past.item_counts(last=1)
            if 2 * self._first.unknown_among(ids, counts)[0] > counts.sum():
                raise WideDeepError(
                    f"{finding} Check that the ids are spelled as in training, or train on newer "
                    "events."
                )
        logger.warning("%s A user with no known item gets the popular ones.", finding)


def tables_in(events: Any) -> tuple[Any, ...]:
    return events.tables if isinstance(events, Together) else (events,)


def reusable(table: Table) -> Any:
    """A generator cannot be read twice, but its source can."""
    return table.data if path_of(table.data) or is_spark(table.data) else table.source


def _sections(recommender: Recommender, overrides: Overrides) -> _Sections:
    data = table_options(recommender.schema, (), recommender.metadata.config.data)
    trained = {"data": data, "events": recommender.events}
    values = {name: section.model_dump(exclude_unset=True) for name, section in trained.items()}
    sections = override(validate(_Sections, values, "the export's config"), overrides)
    for key, value in sections.events:
        if key not in _OF_FILES and value != getattr(recommender.events, key):
            raise WideDeepError(
                f"events.{key} is fixed by training. Here --set takes the keys of data, "
                "events.time and events.time_format."
            )
    return sections
