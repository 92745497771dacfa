"""All that a run decides from its data before it trains."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from widedeep.config import Config
from widedeep.config.crosses import CrossConfig
from widedeep.data.learned_rows import LearnedRows
from widedeep.model.feature_counts import FeatureProfile
from widedeep.model.statistics import Statistics
from widedeep.trainer.stored.counts import CarriedCounts

PLAN_FILES = (
    "statistics.npz",
    "profile.json",
    "sample.npz",
    "vocabularies.parquet",
    "counts.npz",
    "learned_rows.npz",
)
# Not text, as a record may hold any bytes.
VALUE_TYPE = pa.large_binary()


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
    # Those of the config's crosses that `model.auto_crosses` found.
    found_crosses: list[CrossConfig]
    # The wide side's step sizes that were tried, best first.
    probes: list[dict[str, float]]


def values_file(values: Mapping[str, pa.Array]) -> bytes:
    """Parquet, with a row for each `feature` and `value`, in the keys' order. Null is unknown."""
    owners = np.repeat(np.arange(len(values), dtype=np.int32), [len(v) for v in values.values()])
    features = pa.DictionaryArray.from_arrays(owners, pa.array(list(values), pa.string()))
    table = pa.table({"feature": features, "value": pa.chunked_array(values.values(), VALUE_TYPE)})
    pq.write_table(table, file := pa.BufferOutputStream(), compression="zstd")
    return file.getvalue().to_pybytes()


def parse_values(content: bytes) -> dict[str, pa.Array]:
    table = pq.ParquetFile(pa.BufferReader(content)).read().unify_dictionaries()
    lists = table.group_by("feature", use_threads=False).aggregate([("value", "list")])
    return {name.as_py(): items.values for name, items in zip(*lists.columns, strict=True)}
