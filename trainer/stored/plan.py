"""All that a run decides from its data before it trains."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from widedeep.config import Config, TargetEncodingConfig, defaults
from widedeep.config.model import CrossConfig
from widedeep.data.events.catalogue import parquet_bytes
from widedeep.data.events.learned import LearnedEvents
from widedeep.data.learned_rows import LearnedRows
from widedeep.data.shards.manifest import LEARNED_FILES
from widedeep.model.feature_counts import FeatureProfile
from widedeep.model.statistics import Statistics, from_npz, to_npz
from widedeep.trainer.stored.encodings import EncodingCounts

PLAN_FILES = (
    "statistics.npz",
    "profile.json",
    "sample.npz",
    "vocabularies.parquet",
    "counts.npz",
    "learned_rows.npz",
    "encodings.npz",
    *LEARNED_FILES,
)
# Not text, as a record may hold any bytes.
VALUE_TYPE = pa.large_binary()


class KeyCounts(NamedTuple):
    # Rising.
    keys: np.ndarray = np.empty(0, np.int64)
    counts: np.ndarray = np.empty(0, np.float32)

    def of(self, keys: np.ndarray) -> np.ndarray:
        """0 for a key that it lacks."""
        if not len(self.keys):
            return np.zeros(len(keys))
        places = np.searchsorted(self.keys, keys).clip(max=len(self.keys) - 1)
        return np.where(self.keys[places] == keys, self.counts[places], 0)

    def plus(self, other: "KeyCounts") -> "KeyCounts":
        if not len(other.keys):
            return self
        keys = np.union1d(self.keys, other.keys)
        return KeyCounts(keys, self.of(keys) + other.of(keys))


@dataclass(frozen=True)
class CarriedCounts:
    """How often each value was seen in `rows` rows. A warm start decays both numbers."""

    rows: float = 0.0
    features: dict[str, KeyCounts] = field(default_factory=dict)

    def decay_factor(self, new_rows: int, decay: float | None) -> float:
        return defaults.kept_counts(self.rows, new_rows, decay)

    def scaled(self, factor: float) -> "CarriedCounts":
        features = {n: KeyCounts(keys, factor * each) for n, (keys, each) in self.features.items()}
        return CarriedCounts(factor * self.rows, features)

    def to_bytes(self) -> bytes:
        keys = [each.keys for each in self.features.values()]
        counts = [each.counts.astype(np.float32) for each in self.features.values()]
        names = json.dumps(list(self.features))
        return to_npz({"rows": self.rows, "names": names, "keys": keys, "counts": counts})

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        arrays = from_npz(content)
        counts = map(KeyCounts, arrays["keys"], arrays["counts"])
        features = dict(zip(json.loads(str(arrays["names"])), counts, strict=True))
        return cls(float(arrays["rows"]), features)


@dataclass(frozen=True)
class Plan:
    """The first two make the network. The rest is kept for its exports and for warm starts."""

    config: Config  # with every default chosen, so that a later release builds the same model
    statistics: Statistics
    profile: list[FeatureProfile]
    # Some validation rows as Examples, on which an export is checked and its scores are counted.
    sample: list[bytes]
    # The vocabularies' values, as `values_file` gives them. The model needs only their keys.
    values: bytes
    counts: CarriedCounts
    # This run's first, and then those of the models that it goes on from.
    learned_rows: list[LearnedRows]
    # The last of the config's crosses, if it goes back to a model for which a search found them.
    found_crosses: list[CrossConfig]
    # The wide side's step sizes that were tried, best first.
    probes: list[dict[str, float]]
    # The last of the config's target encodings, which `model.auto_crosses` found.
    found_encodings: list[TargetEncodingConfig] = field(default_factory=list)
    encodings: EncodingCounts = field(default_factory=EncodingCounts)
    # The fold of each row of `sample`, if the members validate on folds.
    sample_folds: np.ndarray = field(default_factory=lambda: np.empty(0, np.int32))
    # Set for a model of events.
    events: LearnedEvents | None = None

    def with_first_encodings(self, count: int) -> "Plan":
        """Without the other target encodings, and with none marked as found."""
        kept = self.config.target_encodings[:count]
        return replace(
            self,
            config=self.config.model_copy(update={"target_encodings": kept}),
            statistics=replace(self.statistics, encodings=self.statistics.encodings[:count]),
            found_encodings=[],
            encodings=self.encodings.first(count),
        )


def values_file(values: Mapping[str, pa.Array]) -> bytes:
    """Parquet, with a row for each `feature` and `value`, in the keys' order. Null is unknown."""
    owners = np.repeat(np.arange(len(values), dtype=np.int32), [len(v) for v in values.values()])
    features = pa.DictionaryArray.from_arrays(owners, pa.array(list(values), pa.string()))
    table = pa.table({"feature": features, "value": pa.chunked_array(values.values(), VALUE_TYPE)})
    return parquet_bytes(table)


def parse_values(content: bytes) -> dict[str, pa.Array]:
    table = pq.ParquetFile(pa.BufferReader(content)).read().unify_dictionaries()
    lists = table.group_by("feature", use_threads=False).aggregate([("value", "list")])
    return {name.as_py(): items.values for name, items in zip(*lists.columns, strict=True)}
