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
    """The config that `init` inferred."""

    config: Config
    """The config, which `train` and `convert` take as `config=`."""
    text: str
    """The same as TOML, with comments that say why each choice was made."""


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
    """Infers a config from every row of the data, for you to read and edit.

        api.init(data="clicks.csv", label="clicked", output="clicks.toml")

    Args:
        data: The rows to infer from: a path, or data in memory. Give this or `events`.
        events: In place of `data`, a table of events for a recommender.
        output: A TOML file to write. A file that exists is replaced only if `init` wrote it and
            nobody has edited it.
        user: With `events`, the column that names an event's user.
        item: With `events`, the column that names an event's item.
        time: With `events`, the column that has an event's time.
        users: With `events`, a table with a row for each user, and the user's features.
        items: With `events`, a table with a row for each item to recommend, and its features.
        label: The column to predict, or a list of several.
        group: For ranking, the column that names each row's request. It is no feature.
        positive: The class of the first label whose probability the model gives.
        categorical: Columns to treat as categories, whatever they hold.
        ignore: Columns to leave out.
        include: Columns to keep although they look like leaks.
        set: Config keys to override, such as `{"features.zip.hash_buckets": 1000}`.
    """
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
