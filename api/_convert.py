"""`widedeep convert`."""

import posixpath
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from widedeep.api._events import EventArguments
from widedeep.config import Config, Overrides, schema_of
from widedeep.core import StrPath, WideDeepError
from widedeep.core.names import normalize_name
from widedeep.data.events.converted import write_events
from widedeep.data.events.inference import infer_events
from widedeep.data.holdout.choice import Holdout
from widedeep.data.holdout.chooser import choose_holdout
from widedeep.data.inference.infer import InferredConfig, infer_config
from widedeep.data.inference.partial_config import Labels, with_flags
from widedeep.data.shards.conversion import write_shards
from widedeep.data.shards.folders import converted_files
from widedeep.data.shards.manifest import MANIFEST_NAME, Manifest
from widedeep.data.shards.splits import Splitter, parse_parts
from widedeep.data.sources import RecordSource
from widedeep.data.storage import locate


@dataclass(frozen=True)
class ConvertedFolder:
    """A folder of shards that `convert` wrote."""

    path: str
    """The folder's path or URI."""
    rows: int
    """The number of rows in it."""
    shards: int
    """The number of TFRecord files in it."""


@dataclass(frozen=True)
class ConvertResult:
    """What `convert` wrote."""

    config: Config
    """The config that every row was checked against, with all that was inferred."""
    folders: tuple[ConvertedFolder, ...]
    """The output folder, or with `split`, a subfolder for each part."""

    @property
    def rows(self) -> int:
        """The number of rows in all the folders."""
        return sum(folder.rows for folder in self.folders)


def convert(
    *,
    input: Any = None,
    output: StrPath,
    events: Any = None,
    user: str | None = None,
    item: str | None = None,
    time: str | None = None,
    users: Any = None,
    items: Any = None,
    config: StrPath | Config | None = None,
    label: Labels | None = None,
    group: str | None = None,
    positive: str | int | None = None,
    categorical: Iterable[str] = (),
    ignore: Iterable[str] = (),
    include: Iterable[str] = (),
    set: Overrides = (),
    gzip: bool = False,
    split: str | Mapping[str, Any] | None = None,
    split_key: str | None = None,
    split_time: str | None = None,
) -> ConvertResult:
    """Checks every row, and writes the rows as shuffled TFRecord shards with a manifest.

        api.convert(input="train.csv", label="clicked", output="shards/train")
        api.convert(input="test.csv", config="shards/train", output="shards/test")
        api.convert(input="all.csv", label="clicked", output="parts", split="train=0.9,test=0.1")

    `train` converts its data itself. Convert first to train more than once on the same rows, or to
    split them. The same rows and `data.seed` give the same bytes.

    Args:
        input: The rows to convert: a path, or data in memory. Give this or `events`.
        output: The folder or URI to write. An earlier conversion there is replaced, and a folder
            that holds anything else is refused.
        events: In place of `input`, a table of events for a recommender. It may be a Spark
            DataFrame.
        config: A TOML file, a `Config`, or a converted folder whose config to take.
        split: The parts to write as subfolders, each with its share of the rows, such as
            `"train=0.8,test=0.2"` or `{"train": 0.8, "test": 0.2}`.
        split_key: A column such as the user. All rows with one value of it go into one part, and
            the shares are then of its values. By default it is the group.
        split_time: A column by which earlier rows go into earlier parts. `split` may then give the
            time at which each part ends, as in `"train=2024-06-01,test=rest"`.
        gzip: Compresses the shards.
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
    log = EventArguments(events, user, item, time, users, items)
    data = log.or_rows("input", input, split=split)
    parts = parse_parts(split) if split else None
    if not parts and (split_key or split_time):
        raise WideDeepError("--split_key and --split_time need --split, as in train=0.8,test=0.2.")
    target = locate(output)
    replaced = [target / name for name in converted_files(target)]
    overrides = with_flags(set, positive, group=group, **log.columns)
    given = data, config, label, categorical, ignore, overrides, include
    if events is not None:
        inferred, training = infer_events(*given)
        with target.replacing(lambda: converted_files(target), MANIFEST_NAME) as folder:
            manifests = write_events(training, inferred.config, folder, gzip)
        return _result(inferred.config, output, manifests)
    inferred = infer_config(*given)
    if inferred.config.events:
        raise WideDeepError(
            f"{inferred.source.name} holds converted events. Give them as --events."
        )
    source = inferred.source
    if isinstance(source, RecordSource):
        inputs = {entry.file.location.identity for entry in source.files}
        if any(file.identity in inputs for file in replaced):
            raise WideDeepError(f"{output} holds the input. Give another folder.")
    holdout = _holdout(inferred, bool(parts))
    splitter = None
    if parts:
        splitter = Splitter(parts, source, inferred.config, split_key, split_time, holdout)
    with target.replacing(lambda: converted_files(target), MANIFEST_NAME) as folder:
        targets = {part: folder / (part or "") for part in parts or [None]}
        manifests = write_shards(source, inferred.config, targets, gzip, splitter, holdout=holdout)
    return _result(inferred.config, output, manifests)


def _result(config: Config, output: StrPath, manifests: list[Manifest]) -> ConvertResult:
    folders = (
        ConvertedFolder(posixpath.join(output, m.split or "").rstrip("/"), m.rows, len(m.shards))
        for m in manifests
    )
    return ConvertResult(config, tuple(folders))


def _holdout(inferred: InferredConfig, is_split: bool) -> Holdout:
    """`train` chooses from the shards, so they must hold a time or a key that is no feature."""
    source, config = inferred.source, inferred.config
    used = {normalize_name(field.name) for field in schema_of(config).training_fields}
    is_whole = source.is_table and used.issuperset(map(normalize_name, source.columns))
    has_lists = any(feature.is_list for feature in config.features.values())
    if is_whole and not (is_split or has_lists):
        return Holdout()
    return choose_holdout(source, config, inferred.table_stats)
