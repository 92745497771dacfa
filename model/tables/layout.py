"""Which rows of which fused table each feature uses.

Every category, binned number and cross is a `SparseFeature`, which owns a range of rows. Those with
the same needs (a wide weight or not, the same embedding size) lie one after another in one table,
so that a single gather serves them all.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import tensorflow as tf

from widedeep.config import Config, FeatureConfig
from widedeep.config.crosses import CrossConfig
from widedeep.core import WideDeepError
from widedeep.model.features.reader import FeatureReader, NumberColumn
from widedeep.model.statistics import Statistics

# Every feature starts with these rows. Hash buckets start at UNSEEN_ROW, and have no use for it.
MISSING_ROW, UNSEEN_ROW, FIRST_KNOWN_ROW = 0, 1, 2
Side = Literal["both", "wide", "deep", "crosses"]


@dataclass(frozen=True)
class SparseFeature:
    """Something that picks one row for an example, or several if it `is_list`."""

    kind: Literal["category", "bins", "cross"]
    name: tuple[str, ...]  # a feature; a `NumberColumn`; the features of a cross
    rows: int
    is_list: bool = False
    combiner: str = "mean"


@dataclass(frozen=True)
class Lookup:
    """One gather: all of a table's single-valued features, or one list."""

    name: str
    table: str
    features: tuple[SparseFeature, ...]

    @property
    def is_list(self) -> bool:
        return self.features[0].is_list

    def flat_ids(self, batch: Mapping[str, Any]) -> tf.Tensor:
        return batch[self.name].values if self.is_list else tf.reshape(batch[self.name], [-1])


@dataclass
class TableSpec:
    """Rows that hold a wide weight, an embedding of `dim` values, or both."""

    wide: bool
    dim: int
    rows: int = 0
    offsets: dict[SparseFeature, int] = field(default_factory=dict)

    @property
    def name(self) -> str:
        if not self.dim:
            return "wide"
        return f"wide_deep{self.dim}" if self.wide else f"deep{self.dim}"

    def lookups(self) -> list[Lookup]:
        singles = tuple(sparse for sparse in self.offsets if not sparse.is_list)
        lists = [(sparse,) for sparse in self.offsets if sparse.is_list]
        groups = enumerate([singles, *lists])
        return [Lookup(f"{self.name}_{at}", self.name, group) for at, group in groups if group]


class Layout:
    """The tables, lookups and numeric inputs of a config in which every size is chosen."""

    def __init__(self, config: Config, reader: FeatureReader, statistics: Statistics) -> None:
        self._config = config
        self.tables: dict[str, TableSpec] = {}
        self._shared: dict[str, tuple[SparseFeature, FeatureConfig]] = {}
        # Bins of a number for the wide side; the deep side and crosses have their own.
        self.wide_knots: dict[NumberColumn, np.ndarray] = {}
        self.scaled: list[NumberColumn] = []
        self.embedded: dict[int, list[NumberColumn]] = {}

        for name in [*reader.categories, *reader.lists]:
            self._add_category(name, statistics)
        for number, knots in zip(reader.numbers, statistics.knots, strict=True):
            self._add_number(number, knots)
        for cross in config.crosses:
            self._add_cross(cross)
        self.lookups = [lookup for table in self.tables.values() for lookup in table.lookups()]
        if not self.lookups and not self.scaled:
            setting = f'model.type = "{config.model.type}"'
            raise WideDeepError(f"No feature is on a side that {setting} uses.")

    def deep_inputs(self) -> dict[str, list[tuple[tuple[str, ...], int]]]:
        """The parts of a block's `flat` input, each with its features and their widths."""
        parts = {
            lookup.name: [((sparse.kind, *sparse.name), dim) for sparse in lookup.features]
            for lookup in self.lookups
            if (dim := self.tables[lookup.table].dim)
        }
        for dim, numbers in self.embedded.items():
            parts[f"curves{dim}"] = [(("curve", *number), dim) for number in numbers]
        if self.scaled:
            parts["scaled"] = [(("scaled", *number), 1) for number in self.scaled]
        return parts

    def deep_widths(self) -> dict[str, int]:
        return {part: sum(size for _, size in each) for part, each in self.deep_inputs().items()}

    def _sides(self, side: Side) -> tuple[bool, bool]:
        model = self._config.model.type
        wide, deep = side in ("both", "wide"), side in ("both", "deep")
        return wide and model != "deep", deep and model != "wide"

    def _add_category(self, name: str, statistics: Statistics) -> None:
        feature = self._config.features[name]
        buckets = feature.hash_buckets or feature.identity_buckets
        size = buckets or len(statistics.vocabularies[name])
        rows = size + (UNSEEN_ROW if feature.hash_buckets else FIRST_KNOWN_ROW)
        sparse = SparseFeature("category", (name,), rows, feature.list, feature.combiner or "mean")
        wide, deep = self._sides(feature.side)
        dim = (feature.embedding_dim or 0) if deep else 0
        if not (feature.shared_embedding and dim):
            self._place(sparse, wide, dim)
            return
        self._place(sparse, wide, 0)  # only the embedding is shared
        first, model = self._shared.setdefault(feature.shared_embedding, (sparse, feature))
        for key in ("hash_buckets", "identity_buckets", "vocabulary", "embedding_dim"):
            if getattr(feature, key) != getattr(model, key):
                raise WideDeepError(
                    f"{first.name[0]!r} and {name!r} share an embedding, but differ in {key}."
                )
        self._place(sparse, False, dim, like=first)

    def _add_number(self, number: NumberColumn, knots: np.ndarray) -> None:
        feature = self._config.features[number.feature]
        wide, deep = self._sides(feature.side)
        if wide:
            self.wide_knots[number] = knots = given_knots(feature, knots)
            self._place(SparseFeature("bins", number, len(knots) + 1), True, 0)
        if deep:
            self.scaled.append(number)
            if feature.embedding_dim:
                self.embedded.setdefault(feature.embedding_dim, []).append(number)

    def _add_cross(self, cross: CrossConfig) -> None:
        crossed = [self._config.features[name] for name in cross.features]
        is_list = any(feature.list and feature.gives_keys for feature in crossed)
        wide, deep = self._sides(cross.side)
        sparse = SparseFeature("cross", cross.features, cross.hash_buckets, is_list)
        self._place(sparse, wide, (cross.embedding_dim or 0) if deep else 0)

    def _place(
        self, sparse: SparseFeature, wide: bool, dim: int, like: SparseFeature | None = None
    ) -> None:
        if not wide and not dim:
            return
        fresh = TableSpec(wide, dim)
        table = self.tables.setdefault(fresh.name, fresh)
        if like in table.offsets:
            table.offsets[sparse] = table.offsets[like]
        else:
            table.offsets[sparse] = table.rows
            table.rows += sparse.rows


def given_knots(feature: FeatureConfig, learned: np.ndarray) -> np.ndarray:
    """The knots of a feature's `boundaries`, whose first bucket is open below; else `learned`."""
    if feature.boundaries:
        return np.array([-np.inf, *feature.boundaries], np.float32)
    return learned
