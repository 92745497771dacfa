"""Says which stage is running and how far it is: in one line on a terminal, or else in the log."""

import logging
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any, TypeVar

from widedeep.core import logger

Item = TypeVar("Item")
SECONDS_BETWEEN_NOTES = 10.0
REFRESHES_PER_SECOND = 4


@dataclass
class Stage:
    title: str
    total: int | None = None
    unit: str = "rows"
    done: int = 0
    # The running stages, of which a terminal shows the last. Empty if there is no terminal.
    shown: list["Stage"] = field(default_factory=list, repr=False)
    _noted: float = field(default_factory=time.monotonic)

    def advance(self, count: int) -> None:
        self.done += count
        if not self.shown and time.monotonic() - self._noted > SECONDS_BETWEEN_NOTES:
            logger.info("%s", str(self))
            self._noted = time.monotonic()

    def __str__(self) -> str:
        if not self.done:
            return f"{self.title}..."
        of_total = f" of {self.total:,}" if self.total and self.done <= self.total else ""
        return f"{self.title}: {self.done:,}{of_total} {self.unit}..."


_running = ContextVar[Stage | None]("stage", default=None)


def shows_on_terminal() -> bool:
    return sys.stderr.isatty() and logger.isEnabledFor(logging.INFO)


@contextmanager
def stage(title: str, total: int | None = None, unit: str = "rows") -> Iterator[Stage]:
    """Until it ends, it takes the place of any stage that is running."""
    outer = _running.get()
    own = Stage(title, total, unit, shown=outer.shown if outer else [])
    is_first = not outer and shows_on_terminal()
    token = _running.set(own)
    if is_first or own.shown:
        own.shown.append(own)
    try:
        with _status_line(own.shown) if is_first else nullcontext():
            yield own
    finally:
        _running.reset(token)
        del own.shown[-1:]


def with_progress(
    items: Iterable[Item], size: Callable[[Any], int] = len, unit: str = "rows"
) -> Iterator[Item]:
    """Counts the items' sizes towards the running stage, from 0."""
    own = _running.get() or Stage("Read")
    own.done, own.unit = 0, unit
    for item in items:
        yield item
        own.advance(size(item))


def _status_line(stages: list[Stage]) -> AbstractContextManager:
    """It is erased at the end. A thread redraws it, so its clock runs while nothing advances."""
    from rich.console import Console  # slow to import
    from rich.live import Live
    from rich.text import Text

    started = time.monotonic()

    def line() -> Text:
        elapsed = timedelta(seconds=int(time.monotonic() - started))
        return Text(f"{elapsed} {stages[-1]}")

    return Live(
        get_renderable=line,
        console=Console(stderr=True, soft_wrap=True),  # which leaves the log's lines whole
        refresh_per_second=REFRESHES_PER_SECOND,
        transient=True,
        redirect_stdout=False,
    )
