"""`_manifest.json`: what a folder of shards holds, so that a reader can tell it is all there."""

import json
import posixpath
from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, NonNegativeInt, StringConstraints

from widedeep.core import Field, StrPath, WideDeepError
from widedeep.data.storage.location import filesystem, reaching

MANIFEST_NAME = "_manifest.json"
_VERSION = 1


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
    # The settled config that every row was checked against, if there was a label.
    config: dict[str, Any] | None = None
    # False if a scalar column may be a typed empty list.
    plain: bool = True
    # Which part of a split conversion this is.
    split: str | None = None

    @property
    def rows(self) -> int:
        return sum(shard.rows for shard in self.shards)

    @classmethod
    def load(cls, folder: StrPath) -> Self | None:
        """Reads the manifest of a local folder or a URI, if it has one."""
        fs, inner = filesystem(folder)
        path, name = posixpath.join(inner, MANIFEST_NAME), posixpath.join(folder, MANIFEST_NAME)
        with reaching(folder):
            if not fs.isfile(path):
                return None
            text = fs.cat_file(path)
        try:
            values = json.loads(text)
            if values["version"] > _VERSION:
                raise WideDeepError(
                    f"{name} has format version {values['version']}, and this widedeep reads "
                    f"version {_VERSION}. Upgrade widedeep."
                )
            return cls.model_validate(values)
        except (ValueError, KeyError, TypeError):
            raise WideDeepError(
                f"{name} is damaged, or not widedeep's. Convert the data again, or remove the "
                "manifest to read the files unchecked."
            ) from None

    def save(self, folder: StrPath) -> None:
        """Writes the manifest into a local folder or a URI."""
        fs, inner = filesystem(folder)
        with reaching(folder):
            text = self.model_dump_json(indent=1, exclude_none=True)
            fs.pipe_file(posixpath.join(inner, MANIFEST_NAME), f"{text}\n".encode())
