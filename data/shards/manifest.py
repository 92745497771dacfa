"""`_manifest.json`: what a folder of shards holds, so that a reader can tell it is all there."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, NonNegativeInt, StringConstraints

from widedeep.core import Field, StrPath, parse_stored
from widedeep.data.storage import Location, locate

MANIFEST_NAME = "_manifest.json"
# Beside the shards of events: the catalogue, and each user's last events.
LEARNED_FILES = "_catalogue.parquet", "_histories.parquet"


class Shard(BaseModel):
    """One TFRecord file, beside the manifest."""

    model_config = ConfigDict(frozen=True)

    name: Annotated[str, StringConstraints(pattern=r"^[^/\\.][^/\\]*$")]
    rows: NonNegativeInt
    # The number of bytes as stored, and their CRC-32C in hexadecimal.
    size: NonNegativeInt
    checksum: str
    compression: Literal["none", "gzip"] = "none"


class Manifest(BaseModel):
    """A folder's columns and shards."""

    model_config = ConfigDict(frozen=True)

    version: Literal[1] = 1
    columns: Sequence[Field]
    shards: Sequence[Shard]
    # Whether the rows were shuffled across all shards.
    shuffled: bool = False
    # The complete config that every row was checked against, if there was a label.
    config: dict[str, Any] | None = None
    # With several labels, how many rows have each.
    labelled: dict[str, NonNegativeInt] | None = None
    # False if a scalar column may be a typed empty list.
    plain: bool = True
    # Which part of a split conversion this is.
    split: str | None = None
    # Set in each `column=value` folder of a DataFrame that was saved in partitions.
    partitioned: bool | None = None

    @property
    def rows(self) -> int:
        return sum(shard.rows for shard in self.shards)

    @classmethod
    def load(cls, folder: StrPath | Location) -> Self | None:
        file = locate(folder) / MANIFEST_NAME
        fix = "Convert the data again, or remove the manifest to read the files unchecked."
        return parse_stored(file.read(), file, cls.model_validate, fix) if file.is_file() else None

    def save(self, folder: StrPath | Location) -> None:
        text = self.model_dump_json(indent=1, exclude_none=True)
        (locate(folder) / MANIFEST_NAME).write(f"{text}\n".encode())
