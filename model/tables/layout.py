"""Which rows of which fused table each feature uses.

Every category, binned number and cross is a `SparseFeature`, which owns a range of rows. Those with
the same needs (a wide weight or not, the same embedding size) lie one after another in one table,
so that a single gather serves them all. The context's features are gathered apart from the
candidate's, so that a request can compute them once.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress
from typing import Literal, NamedTuple

import numpy as np
import tensorflow as tf

from widedeep.config import CategoricalConfig, Config, FeatureConfig, KeysConfig, NumericConfig
from widedeep.config.feature_columns import EmbeddingColumn, FeatureColumn, VocabularyColumn
from widedeep.config.features import Side
from widedeep.config.model import CrossConfig
from widedeep.core import WideDeepError
from widedeep.core.fractions import as_received
from widedeep.model.attention import attention_width
from widedeep.model.features.base import fingerprint
from widedeep.model.features.reader import FeatureReader, NumberColumn
from widedeep.model.layers import stable_name
from widedeep.model.statistics import Statistics

# Every feature starts with these rows. Hash buckets start at UNSEEN_ROW, and have no use for it.
MISSING_ROW, UNSEEN_ROW, FIRST_KNOWN_ROW = 0, 1, 2
# The part of the deep side's input that feature columns give without an embedding.
COLUMN_INPUTS = "columns"
_CONTEXT = "_context"
# Stored means depend on this number.
_CROSS_MEANS = 8192


@dataclass(frozen=True)
class SparseFeature:
    """Something that picks one row for an example, or several if it `is_list`."""

    kind: Literal["category", "bins", "cross", "column"]
    name: tuple[str, ...]  # a feature; a `NumberColumn`; the features of a cross; a feature column
    rows: int
    is_list: bool = False
    combiner: str = "mean"
    context: bool = False


@dataclass(frozen=True)
class Lookup:
    """One gather: a list, the feature columns, or the others of the candidate or of the context."""

    name: str
    table: str
    features: tuple[SparseFeature, ...]

    @property
    def is_list(self) -> bool:
        return self.features[0].is_list

    @property
    def is_joined(self) -> bool:
        """Whether it is one list that holds the items of all its features."""
        return self.features[0].kind == "column"

    @property
    def context(self) -> bool:
        return self.features[0].context

    def flat_ids(self, batch: Mapping[str, tf.Tensor | tf.RaggedTensor]) -> tf.Tensor:
        return batch[self.name].values if self.is_list else tf.reshape(batch[self.name], [-1])


class MeanSpec(NamedTuple):
    """A feature's places among its table's means, and the rows that those means replace.

    A cross has many: the bucket that it hashes to, with a part absent, picks the mean for the parts
    that are present. A history has a second, which is the mean of one item.
    """

    start: int
    size: int
    rows: range


@dataclass
class TableSpec:
    """Rows that hold a wide weight, an embedding of `dim` values, or both."""

    wide: bool
    dim: int
    rows: int = 0
    offsets: dict[SparseFeature, int] = field(default_factory=dict)
    means: dict[SparseFeature, MeanSpec] = field(default_factory=dict)

    @property
    def mean_count(self) -> int:
        return next((last.start + last.size for last in reversed(self.means.values())), 0)

    def has_means(self, lookup: Lookup) -> bool:
        return any(sparse in self.means for sparse in lookup.features)

    @cached_property
    def storable_means(self) -> dict[SparseFeature, MeanSpec]:
        """Those that can be written into rows, as no other feature reads the same rows."""
        users = Counter(self.offsets.values())
        return {s: m for s, m in self.means.items() if m.rows and users[self.offsets[s]] == 1}

    @property
    def name(self) -> str:
        if not self.dim:
            return "wide"
        return f"wide_deep{self.dim}" if self.wide else f"deep{self.dim}"

    def lookups(self) -> list[Lookup]:
        own, context = (
            tuple(s for s in self.offsets if not s.is_list and s.context == is_context)
            for is_context in (False, True)
        )
        lists = [(s,) for s in self.offsets if s.is_list and s.kind != "column"]
        columns = tuple(sparse for sparse in self.offsets if sparse.kind == "column")
        groups = enumerate([own, *lists, context, columns])
        return [Lookup(f"{self.name}_{at}", self.name, group) for at, group in groups if group]


@dataclass
class CurveSpec:
    """Numbers that are embedded at one size. They are among those of the part `scaled`."""

    dim: int
    scaled: str
    numbers: list[NumberColumn] = field(default_factory=list)


@dataclass
class EncodingsSpec:
    """Target encodings of one label on the same sides, with `width` inputs each."""

    width: int
    wide: bool
    deep: bool
    # Their places in the config, and their names among the deep side's inputs.
    numbers: list[int] = field(default_factory=list)
    names: list[tuple[str, ...]] = field(default_factory=list)


@dataclass(frozen=True)
class AttentionSpec:
    """A list's lookup, and the lookup whose embedding number `place` attends to it."""

    feature: str
    items: Lookup
    query: Lookup
    place: int
    dim: int
    length: int


class Layout:
    """The tables, lookups and numeric inputs of a config in which every size is chosen."""

    def __init__(self, config: Config, reader: FeatureReader, statistics: Statistics) -> None:
        self._config, self._reader = config, reader
        self.tables: dict[str, TableSpec] = {}
        self._shared: dict[str, tuple[SparseFeature, KeysConfig]] = {}
        # Bins of a number for the wide side; the deep side and crosses have their own.
        self.wide_knots: dict[NumberColumn, np.ndarray] = {}
        # These four are by the name of their part of the deep side's input.
        self.scaled: dict[str, list[NumberColumn]] = {}
        self.curves: dict[str, CurveSpec] = {}
        self.attention: dict[str, AttentionSpec] = {}
        self.encodings: dict[str, EncodingsSpec] = {}
        # Where each feature column's inputs start in COLUMN_INPUTS, and its vocabulary's keys.
        self.column_inputs: dict[SparseFeature, int] = {}
        self.column_vocabularies: dict[str, np.ndarray] = {}
        self._shared_columns: dict[str, SparseFeature] = {}
        self.rarely_missing = set(compress(reader.columns, statistics.rarely_missing))
        self._rarely_unseen = set(compress(reader.categories, statistics.rarely_unseen))
        # The column by which each feature is crossed.
        self._first_columns = {column[0]: column for column in reversed(reader.columns)}

        for name in [*reader.categories, *reader.lists]:
            self._add_category(name, statistics)
        for number, knots in zip(reader.numbers, statistics.knots, strict=True):
            self._add_number(number, knots)
        for cross in config.crosses:
            self._add_cross(cross)
        for name, column in config.feature_columns.items():
            self._add_column(name, column)
        for place, table in enumerate(statistics.encodings):
            self._add_encoding(place, table.inputs.shape[1])
        self.lookups = [lookup for table in self.tables.values() for lookup in table.lookups()]
        for name, feature in config.features_of(CategoricalConfig).items():
            if feature.attend_to and config.model.type != "wide":
                self._add_attention(name, feature.attend_to, feature.kept_items or 0)
        if not (self.lookups or self.wide_encodings or self.deep_inputs()):
            setting = f'model.type = "{config.model.type}"'
            raise WideDeepError(f"No feature is on a side that {setting} uses.")

    @property
    def deep_encodings(self) -> dict[str, EncodingsSpec]:
        return {name: each for name, each in self.encodings.items() if each.deep}

    @property
    def wide_encodings(self) -> dict[str, EncodingsSpec]:
        return {name: each for name, each in self.encodings.items() if each.wide}

    def deep_inputs(self) -> dict[str, list[tuple[tuple[str, ...], int]]]:
        """The parts of a block's `flat` input, each with its features and their widths."""
        parts = {
            lookup.name: [((sparse.kind, *sparse.name), dim) for sparse in lookup.features]
            for lookup in self.lookups
            if (dim := self.tables[lookup.table].dim)
        }
        for name, curves in self.curves.items():
            parts[name] = [(("curve", *number), curves.dim) for number in curves.numbers]
        for name, numbers in self.scaled.items():
            parts[name] = [(("scaled", *number), 1) for number in numbers]
        for name, attention in self.attention.items():
            parts[name] = [(("attention", attention.feature), attention_width(attention.dim))]
        for name, each in self.deep_encodings.items():
            parts[name] = [(own, each.width) for own in each.names]
        if self.column_inputs:
            parts[COLUMN_INPUTS] = [(("column input", *s.name), s.rows) for s in self.column_inputs]
        return parts

    def context_parts(self) -> set[str]:
        """The parts of `deep_inputs` that are the same for all candidates of a request."""
        parts = {lookup.name for lookup in self.lookups if lookup.context}
        parts |= {n for n in (*self.scaled, *self.curves, *self.encodings) if n.endswith(_CONTEXT)}
        parts |= {n for n, a in self.attention.items() if a.items.context and a.query.context}
        return parts & self.deep_inputs().keys()

    def deep_widths(self) -> dict[str, int]:
        return {part: sum(size for _, size in each) for part, each in self.deep_inputs().items()}

    def rarely_missing_parts(self, cross: SparseFeature) -> tuple[str, ...]:
        return self.rarely_missing_among(cross.name)

    def rarely_missing_among(self, features: Sequence[str]) -> tuple[str, ...]:
        return tuple(n for n in features if self._first_columns[n] in self.rarely_missing)

    def features_of(self, deep_input: tuple[str, ...]) -> Sequence[str]:
        """The features on which one of `deep_inputs` depends."""
        kind, *names = deep_input
        if kind == "attention":
            return names[0], self._config.histories[names[0]]
        if kind in ("column", "column input"):
            return self._config.linked_columns.features_of(names[0])
        return {"cross": names, "encoding": names[2:]}.get(kind, names[:1])

    def _sides(self, side: Side) -> tuple[bool, bool]:
        model = self._config.model.type
        wide, deep = side in ("both", "wide"), side in ("both", "deep")
        return wide and model != "deep", deep and model != "wide"

    def _add_category(self, name: str, statistics: Statistics) -> None:
        feature = self._reader.keyed[name]
        size = feature.buckets or len(statistics.vocabularies[name])
        rows = size + (UNSEEN_ROW if feature.hash_buckets else FIRST_KNOWN_ROW)
        combiner = feature.combiner or "mean"
        sparse = SparseFeature(
            "category", (name,), rows, feature.gives_list, combiner, feature.context
        )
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
            sparse = SparseFeature("bins", number, len(knots) + 1, context=feature.context)
            self._place(sparse, True, 0)
        if deep:
            suffix = _CONTEXT if feature.context else ""
            self.scaled.setdefault(f"scaled{suffix}", []).append(number)
            if dim := feature.embedding_dim:
                fresh = CurveSpec(dim, f"scaled{suffix}")
                self.curves.setdefault(f"curves{dim}{suffix}", fresh).numbers.append(number)

    def _add_cross(self, cross: CrossConfig) -> None:
        crossed = [self._config.features[name] for name in cross.features]
        is_list = any(name in self._reader.lists for name in cross.features)
        wide, deep = self._sides(cross.side)
        context = all(feature.context for feature in crossed)
        sparse = SparseFeature(
            "cross", cross.features, cross.hash_buckets, is_list, context=context
        )
        self._place(sparse, wide, (cross.embedding_dim or 0) if deep else 0)

    def _add_column(self, name: str, column: FeatureColumn) -> None:
        if isinstance(column, VocabularyColumn):
            self.column_vocabularies[name] = fingerprint([*map(str, column.vocabulary)]).numpy()
        wide, deep = self._sides(column.side or "feature_columns")
        size = self._config.linked_columns.size(name) or 0
        # `ColumnLookup` applies the column's own combiner.
        sparse = SparseFeature("column", (name,), size, is_list=True, combiner="sum")
        self._place(sparse, wide, 0)
        if deep and isinstance(column, EmbeddingColumn):
            first = column.shared and self._shared_columns.setdefault(column.shared, sparse)
            self._place(sparse, False, column.dimension, like=first or None)
        elif deep:
            self.column_inputs[sparse] = sum(each.rows for each in self.column_inputs)

    def _add_encoding(self, number: int, width: int) -> None:
        encoding = self._config.target_encodings[number]
        own, (wide, deep) = self._config.encoding_id(encoding), self._sides(encoding.side)
        # Another block may rely on the widths of its inputs.
        deep = deep and self._config.model.block in (None, "dense")
        is_context = all(self._config.features[name].context for name in own.features)
        name = stable_name(f"encodings_{encoding.side}", own.label) + _CONTEXT * is_context
        spec = self.encodings.setdefault(name, EncodingsSpec(width, wide, deep))
        spec.numbers.append(number)
        spec.names.append(own.input_name)

    def _add_attention(self, name: str, target: str, length: int) -> None:
        embedded = {
            sparse.name[0]: (lookup, place, self.tables[lookup.table].dim)
            for lookup in self.lookups
            for place, sparse in enumerate(lookup.features)
            if sparse.kind == "category" and self.tables[lookup.table].dim
        }
        (items, _, dim), (query, place, query_dim) = embedded[name], embedded[target]
        if dim != query_dim:
            raise WideDeepError(
                f"{name!r} attends to {target!r}, but they differ in embedding_dim."
            )
        spec = AttentionSpec(name, items, query, place, dim, length)
        self.attention[stable_name("attention", name)] = spec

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
        if sparse.kind != "column":
            self._add_means(table, sparse)

    def _add_means(self, table: TableSpec, sparse: SparseFeature) -> None:
        first, size, rows = table.offsets[sparse], 0, range(0)
        name, is_rare = sparse.name[0], sparse.name in self.rarely_missing
        if sparse.kind == "cross":
            if self.rarely_missing_parts(sparse):
                size = 1 if sparse.is_list else min(sparse.rows, _CROSS_MEANS)
        elif sparse.is_list:
            size = is_rare * (2 if name in self._config.histories and table.dim else 1)
        elif sparse.kind == "bins":
            size, rows = int(is_rare), range(first + sparse.rows - 1, first + sparse.rows)
        else:
            unseen = name in self._rarely_unseen and not self._reader.keyed[name].hash_buckets
            low = MISSING_ROW if is_rare else UNSEEN_ROW
            rows = range(first + low, first + (FIRST_KNOWN_ROW if unseen else UNSEEN_ROW))
            size = int(bool(rows))
        if size:
            table.means[sparse] = MeanSpec(table.mean_count, size, rows)


def given_knots(feature: FeatureConfig, learned: np.ndarray) -> np.ndarray:
    """The knots of a feature's `boundaries`, whose first bucket is open below; else `learned`."""
    if isinstance(feature, NumericConfig) and feature.boundaries:
        offset = feature.offset
        knots = as_received(feature.boundaries) - offset if offset else feature.boundaries
        return np.array([-np.inf, *knots], np.float32)
    return learned
