"""How each feature's values were spread in training, which drift is measured against.

An export may travel, so it holds fingerprints of the commonest values in place of their text.
"""

import hashlib
import re
from typing import Literal

from pydantic import BaseModel

from widedeep.config import Config, KeysConfig
from widedeep.core.names import normalize_spelling
from widedeep.model.sketches import ValueSketch

# A profile keeps so many characters of a value.
MAX_LABEL = 80
# Of a category's cells, those between the missing and unseen values and all the others.
COMMON_CELLS = slice(2, -1)
# A rarer value may be one person's, and it says nothing about drift.
_MIN_COUNT = 5


class ValuePrint(BaseModel):
    """What an export holds of a common value: fingerprints of its text, and of its loose form."""

    exact: int
    loose: int


class RequestCounts(BaseModel):
    """How many of training's requests hold something. A request's rows may all hold it, or one."""

    total: int
    by_cell: list[int]
    with_a_value: int
    # With a value outside the fullest cell.
    with_another_value: int


class FeatureCounts(BaseModel):
    """Training rows by cell: missing values, unseen ones, then bins or common values."""

    name: str
    type: Literal["numeric", "categorical"]
    labels: list[str]
    counts: list[int] = []
    # The rows that were counted, which a list's cells do not tell, as they count its items.
    rows: int | None = None
    independent_rows: float | None = None
    requests: RequestCounts | None = None
    sketch: ValueSketch | None = None
    # The standard deviation of a list's length over its mean, where it is not empty.
    length_spread: float | None = None
    # Of a date: the time, in UTC seconds, before which nine tenths of them lie.
    recent: int | None = None
    # In an export, the common values. Their labels then are numbers, unless the config lists them.
    prints: list[ValuePrint] = []


class FeatureProfile(FeatureCounts):
    """The counts, and what it takes to count other rows in the same cells."""

    # Numbers: their column, and each bin's start, then the end of the range. Categories: keys.
    column: int | None = None
    edges: list[float] = []
    keys: list[int] = []


def exact_print(text: str) -> int:
    digest = hashlib.blake2s(text[:MAX_LABEL].encode(), digest_size=4)
    return int.from_bytes(digest.digest(), "big")


def loose_print(text: str) -> int:
    """The same for texts that differ only in case, Unicode form or leading zeros."""
    return exact_print(re.sub(r"^0+(?=\d+$)", "", normalize_spelling(text[:MAX_LABEL])))


def value_print(text: str) -> ValuePrint:
    return ValuePrint(exact=exact_print(text), loose=loose_print(text))


def common_texts(entry: FeatureCounts) -> list[str]:
    """Those of the commonest values that the export holds as text."""
    pairs = zip(entry.labels[COMMON_CELLS], entry.prints, strict=False)
    return [label for label, known in pairs if exact_print(label) == known.exact]


def without_text(profile: list[FeatureProfile], config: Config) -> list[FeatureProfile]:
    """The only values that it names are those that the config lists."""
    keyed = config.features_of(KeysConfig)
    return [
        _categorical(entry, keyed[entry.name]) if entry.type == "categorical" else entry
        for entry in profile
    ]


def _categorical(entry: FeatureProfile, feature: KeysConfig) -> FeatureProfile:
    listed, least = set(feature.vocabulary or ()), float(_MIN_COUNT)
    if feature.context and entry.rows and entry.independent_rows:
        least *= entry.rows / entry.independent_rows  # each candidate's row repeats the value
    labels, counts, keys, prints = entry.labels[:2], entry.counts[:2], list[int](), []
    kept = [0, 1]
    cells = zip(entry.labels[COMMON_CELLS], entry.counts[COMMON_CELLS], entry.keys, strict=True)
    for rank, (text, count, key) in enumerate(cells, 1):
        if text in listed or count >= least:
            labels.append(text if text in listed else f"common value {rank}")
            counts.append(count)
            keys.append(key)
            kept.append(rank + 1)
            prints.append(value_print(text))
    labels.append(entry.labels[-1])
    counts.append(sum(entry.counts) - sum(counts))
    # The key of an identity id is the id itself.
    sketch = entry.sketch.scrambled() if entry.sketch and feature.identity_buckets else entry.sketch
    cells_now = {"labels": labels, "counts": counts, "keys": keys, "prints": prints}
    if requests := entry.requests:
        by_cell = [requests.by_cell[cell] for cell in (*kept, -1)]
        requests = requests.model_copy(update={"by_cell": by_cell})
    return entry.model_copy(update=cells_now | {"sketch": sketch, "requests": requests})
