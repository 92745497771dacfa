"""A sample's features as small integers, split into cells as the model's crosses split them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from widedeep.core import MISSING_INT64
from widedeep.model.features import FeatureValues
from widedeep.model.features.reader import FeatureReader
from widedeep.model.statistics import Statistics, usual_keys
from widedeep.model.tables.layout import given_knots

_MIXER = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True, eq=False)
class Cells:
    """Each row's cell, from 0 to below `size`. Training rows come first."""

    of_row: np.ndarray
    size: int

    @classmethod
    def of(cls, values: np.ndarray) -> "Cells":
        distinct, places = np.unique(values, return_inverse=True)
        return cls(places, len(distinct))

    def cross(self, other: "Cells") -> "Cells":
        return Cells.of(self.of_row * other.size + other.of_row)

    def hashed_cross(self, other: "Cells") -> "Cells":
        """As `cross`, without its sort. Some cells stay empty, and a few are merged."""
        pairs, size = self.of_row * other.size + other.of_row, self.size * other.size
        bits = len(pairs).bit_length() + 1
        if size <= 1 << bits:
            return Cells(pairs, size)
        return Cells((pairs.view(np.uint64) * _MIXER >> np.uint64(64 - bits)).view(int), 1 << bits)


@dataclass(frozen=True)
class SampledColumns:
    """`crossable` is by feature. `others` is the rest of what the wide side has a weight for."""

    crossable: dict[str, Cells]
    others: list[Cells]


def read_columns(
    reader: FeatureReader,
    statistics: Statistics,
    samples: Sequence[FeatureValues],
    rows: Sequence[np.ndarray],
) -> SampledColumns:
    """The cells of the given `rows` of each sample, one sample after another."""

    def joined(field: str) -> np.ndarray:
        matrices = [np.asarray(getattr(sample, field)) for sample in samples]
        return np.concatenate([matrix[kept] for matrix, kept in zip(matrices, rows, strict=True)]).T

    features, crossable, others = reader.config.features, {}, []
    for name, keys in zip(
        reader.categories, joined("keys") if reader.categories else (), strict=True
    ):
        missing = np.isin(keys, reader.missing_keys(name))
        usual = usual_keys(keys, statistics.spellings.get(name))
        crossable[name] = Cells.of(np.where(missing, MISSING_INT64, usual))
    for at, values in enumerate(joined("numbers") if reader.numbers else ()):
        name, part = reader.numbers[at]
        coarse = _bins(values, given_knots(features[name], statistics.cross_knots[at]))
        # A cross of a date sees only its time, in which all later rows share one bin.
        if part or features[name].is_list:
            others.append(coarse)
        else:
            crossable[name] = coarse
        if len(statistics.knots[at]) > len(statistics.cross_knots[at]):
            others.append(_bins(values, statistics.knots[at]))
    for cross in reader.config.crosses:
        if set(cross.features) <= crossable.keys():
            others.append(reduce(Cells.cross, (crossable[name] for name in cross.features)))
    return SampledColumns(crossable, others)


def _bins(values: np.ndarray, knots: np.ndarray) -> Cells:
    bins = np.searchsorted(knots[1:], values, side="right")
    return Cells.of(np.where(np.isnan(values), len(knots), bins))
