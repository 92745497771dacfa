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
    path: str
    rows: int
    shards: int


@dataclass(frozen=True)
class ConvertResult:
    """The complete config, and the folder that was written, or one for each part of a split."""

    config: Config
    folders: tuple[ConvertedFolder, ...]

    @property
    def rows(self) -> int:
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
    """Writes data as shuffled TFRecord shards with a manifest.

    api.convert(input="train.csv", label="clicked", output="shards/train")
    api.convert(input="test.csv", config="shards/train", output="shards/test")
    api.convert(input="all.csv", label="clicked", output="parts", split="train=0.9,test=0.1")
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
