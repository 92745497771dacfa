"""`widedeep init`."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from widedeep.api._events import EventArguments
from widedeep.config import Config, Overrides
from widedeep.core import StrPath
from widedeep.data.events.inference import infer_events
from widedeep.data.inference.config_text import check_replaceable, config_text
from widedeep.data.inference.infer import infer_config
from widedeep.data.inference.partial_config import Labels, with_flags
from widedeep.data.storage import staged


@dataclass(frozen=True)
class InitResult:
    """The inferred config, as an object and as commented TOML."""

    config: Config
    text: str


def init(
    *,
    data: Any = None,
    label: Labels | None = None,
    events: Any = None,
    user: str | None = None,
    item: str | None = None,
    time: str | None = None,
    users: Any = None,
    items: Any = None,
    group: str | None = None,
    output: StrPath | None = None,
    positive: str | int | None = None,
    categorical: Iterable[str] = (),
    ignore: Iterable[str] = (),
    include: Iterable[str] = (),
    set: Overrides = (),
) -> InitResult:
    """Infers a config from all rows of `data` or `events`, and writes it to any `output`."""
    if output is not None:
        check_replaceable(output, "init")
    log = EventArguments(events, user, item, time, users, items)
    overrides = with_flags(set, positive, group=group, **log.columns)
    given = log.or_rows("data", data), None, label, categorical, ignore, overrides, include
    inferred = infer_config(*given) if events is None else infer_events(*given)[0]
    text = config_text(inferred)
    if output is not None:
        with staged(output) as scratch:
            scratch.write_text(text, encoding="utf-8")
    return InitResult(inferred.config, text)
