"""Events as a folder of shards, which `train` takes as it does the events themselves."""

import posixpath
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from widedeep.config import Config
from widedeep.core import WideDeepError
from widedeep.data.events.learned import LearnedEvents
from widedeep.data.events.training import TrainingEvents, latest_events
from widedeep.data.holdout.choice import Holdout
from widedeep.data.shards.conversion import write_shards
from widedeep.data.shards.manifest import Manifest
from widedeep.data.sources import RecordSource, Source
from widedeep.data.storage import Location, locate


def write_events(
    events: TrainingEvents, config: Config, folder: Path, gzip: bool
) -> list[Manifest]:
    source, holdout = events.source(), events.holdout
    manifests = write_shards(
        source, config, {None: folder}, gzip, holdout=holdout, traced=source.traced
    )
    for name, content in events.learned().files().items():
        (folder / name).write_bytes(content)
    return manifests


@dataclass(frozen=True)
class ConvertedEvents:
    """What training takes from a folder that `write_events` has filled."""

    folder: Location

    @classmethod
    def of(cls, source: Source, config: Config) -> "ConvertedEvents":
        values = source.manifest and source.manifest.config
        if not (isinstance(source, RecordSource) and values and "events" in values):
            raise WideDeepError(f"This is a model of events, so give {source.name} as --events.")
        stored = Config.from_dict(values)
        is_longer = config.history_length > stored.history_length
        if is_longer or config.train.validation_fraction != stored.train.validation_fraction:
            key = "features.history.max_length" if is_longer else "train.validation_fraction"
            raise WideDeepError(
                f"{key} was fixed when {source.name} was written. Give it to convert."
            )
        return cls(locate(posixpath.dirname(source.files[0].file.name) or "."))

    @property
    def holdout(self) -> Holdout:
        return latest_events("the latest events, as convert has marked them")

    def inputs(self) -> dict[str, str]:
        return {
            "catalogue": f"those of the shards, with checksum {self.learned().catalogue.checksum()}"
        }

    def learned(self) -> LearnedEvents:
        def parsed(name: str, parse: Any) -> Any:
            try:
                return parse((self.folder / name).read())
            except (OSError, ValueError):
                message = f"{self.folder / name} is missing or damaged. Convert the events again."
                raise WideDeepError(message) from None

        return LearnedEvents.read(parsed)
