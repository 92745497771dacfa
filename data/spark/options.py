"""The options of a read or a write, under the names that the two connectors gave them."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from widedeep.core import WideDeepError, suggest

# Set by `save_modes`, not by users.
ONLY_IF_EMPTY = "widedeep.onlyIfEmpty"

_GZIP = ("org.apache.hadoop.io.compress.GzipCodec", "gzip")
# The first of each is the default.
_CHOICES = {
    "recordType": ("Example", "SequenceExample", "ByteArray"),
    "codec": ("none", "uncompressed", "", *_GZIP),
    "compression": ("none", "uncompressed", "", *_GZIP),
    "writeLocality": ("distributed",),
    "recursiveFileLookup": ("true",),
}


@dataclass(frozen=True)
class SparkOptions:
    paths: list[str]
    record_type: str
    gzip: bool
    only_if_empty: bool

    @classmethod
    def parse(cls, options: Mapping[str, str]) -> Self:
        given = {name.lower(): value for name, value in options.items()}
        paths = json.loads(given.pop("paths", "[]"))
        paths += [given.pop("path")] if "path" in given else []
        if not paths:
            raise WideDeepError("TFRecords need a path: give one to save() or load().")
        only_if_empty = given.pop(ONLY_IF_EMPTY.lower(), None) == "true"
        chosen = {name: _choose(name, given.pop(name.lower(), None)) for name in _CHOICES}
        for name in given:
            raise WideDeepError(f"The option {name!r} is not supported. {suggest(name, _CHOICES)}")
        # Hadoop writes file:///data as file:/data.
        paths = [re.sub(r"^(\w{2,}):/(?!/)", r"\1:///", path) for path in paths]
        gzip = chosen["codec"] in _GZIP or chosen["compression"] in _GZIP
        return cls(paths, chosen["recordType"], gzip, only_if_empty)


def _choose(name: str, value: str | None) -> str:
    for choice in _CHOICES[name]:
        if value is None or value.lower() == choice.lower():
            return choice
    known = ", ".join(filter(None, _CHOICES[name]))
    raise WideDeepError(f"{name} {value!r} is not supported. Choose from {known}.")
