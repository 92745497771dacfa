"""The options of a read or a write, under the names that the two connectors gave them."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Self

from widedeep.core import WideDeepError, suggest

# Set by `save_modes`, not by users.
ONLY_IF_EMPTY = "widedeep.onlyIfEmpty"
PARTITION_BY = "widedeep.partitionBy"
SESSION_OVERWRITE_MODE = "widedeep.partitionOverwriteMode"

_GZIP = ("org.apache.hadoop.io.compress.GzipCodec", "gzip")
# The first of each is the default.
_CHOICES = {
    "recordType": ("Example", "SequenceExample", "ByteArray"),
    "codec": ("none", "uncompressed", "", *_GZIP),
    "compression": ("none", "uncompressed", "", *_GZIP),
    "writeLocality": ("distributed",),
    "recursiveFileLookup": ("true",),
    "partitionOverwriteMode": ("static", "dynamic"),
}


@dataclass(frozen=True)
class SparkOptions:
    paths: list[str]
    record_type: str
    gzip: bool
    only_if_empty: bool
    partition_by: list[str]
    dynamic_overwrite: bool
    # A glob that the name of a file to read must match.
    name_filter: str | None

    @classmethod
    def parse(cls, options: Mapping[str, str]) -> Self:
        given = {name.lower(): value for name, value in options.items()}
        paths = json.loads(given.pop("paths", "[]"))
        paths += [given.pop("path")] if "path" in given else []
        if not paths:
            raise WideDeepError("TFRecords need a path: give one to save() or load().")
        only_if_empty = given.pop(ONLY_IF_EMPTY.lower(), None) == "true"
        partition_by = json.loads(given.pop(PARTITION_BY.lower(), "[]"))
        given.setdefault(
            "partitionoverwritemode", given.pop(SESSION_OVERWRITE_MODE.lower(), "static")
        )
        name_filter = given.pop("pathglobfilter", None)
        chosen = {name: _choose(name, given.pop(name.lower(), None)) for name in _CHOICES}
        for name in given:
            hint = suggest(name, [*_CHOICES, "pathGlobFilter"])
            raise WideDeepError(f"The option {name!r} is not supported. {hint}")
        # Hadoop writes file:///data as file:/data.
        paths = [re.sub(r"^(\w{2,}):/(?!/)", r"\1:///", path) for path in paths]
        gzip = chosen["codec"] in _GZIP or chosen["compression"] in _GZIP
        dynamic = chosen["partitionOverwriteMode"] == "dynamic"
        return cls(
            paths, chosen["recordType"], gzip, only_if_empty, partition_by, dynamic, name_filter
        )

    def wants(self, path: str) -> bool:
        name = path.rpartition("/")[2]
        return any(fnmatchcase(name, glob) for glob in _alternatives(self.name_filter or "*"))


def _alternatives(glob: str) -> list[str]:
    """Hadoop's glob as those of `fnmatch`, which knows neither {a,b} nor [^a]."""
    if not (braces := re.search(r"\{([^{}]*)\}", glob)):
        return [glob.replace("[^", "[!")]
    before, after = glob[: braces.start()], glob[braces.end() :]
    return [each for part in braces[1].split(",") for each in _alternatives(before + part + after)]


def _choose(name: str, value: str | None) -> str:
    for choice in _CHOICES[name]:
        if value is None or value.lower() == choice.lower():
            return choice
    known = ", ".join(filter(None, _CHOICES[name]))
    raise WideDeepError(f"{name} {value!r} is not supported. Choose from {known}.")
