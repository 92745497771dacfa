"""Finds the columns that name an entity whose rows all have one label.

A model learns such a label by heart, which rows that are held out at random would reward.
"""

import math
from collections.abc import Collection, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from widedeep.core.sampling import mix
from widedeep.data.inference.columns import names
from widedeep.data.inference.columns.integers import sortable
from widedeep.data.inference.table_stats import TableStats

_FEW_ENTITIES = 20
# A column that is not named like an id needs a value for every so many rows.
_ROWS_AN_ENTITY = 50
# The share of the rows that must repeat an entity, and the most that one entity may have.
_REPEATS, _LARGEST_ENTITY = 0.1, 0.2
# How much the labels of one entity may differ, as a share of how much any two rows' do. A good
# feature of a regression also comes below the first, so there the second applies.
_ALIKE, _EQUAL = 0.1, 0.001
# With fewer pairs whose labels would differ by chance, agreement proves nothing.
_FEW_PAIRS = 15
# Near copies agree this many times as often as rows with independent columns would.
_COPY_LIFT = 5
_PROBED_ROWS, _CLOSEST, _COMPARED_CELLS = 100, 10, 400_000


class EntityFinder:
    """Looks at the sample's rows that have the label. `rows` is how many the data has."""

    def __init__(self, sample: TableStats, label: str, has_classes: bool, rows: int) -> None:
        self._sample, self._has_classes, labels = sample, has_classes, sample.sample(label)
        self._labelled, self._rows_a_sampled = labels.is_valid(), max(rows / len(labels), 1)
        self._labels = _ranks(labels.drop_null())
        self._classes = len(np.unique(self._labels)) if has_classes else 0

    def entity(
        self, columns: Sequence[str], categories: Collection[str], is_dated: bool
    ) -> str | None:
        """One of `columns`. In a dated table, an entity's quantity is to be forecast."""
        found = {}
        for name in columns:
            values, is_named = self._values(name), names.is_entity_name(name)
            keys, rows = self._codes(name), np.flatnonzero(values.is_valid())
            if not is_named and keys.max(initial=0) * _ROWS_AN_ENTITY < len(rows):
                continue
            if not self._are_entities(keys[rows]):
                continue
            limit = _ALIKE if self._has_classes or (is_named and not is_dated) else _EQUAL
            first, second = _twins(keys, rows)
            if not self._differ(first, second, first) <= limit:
                continue
            # Where neighbouring numbers have like labels too, the number is a strong feature.
            is_number = not is_named and name not in categories and sortable(values).type == "f8"
            each = rows[np.unique(_ranks(values)[rows], return_index=True)[1]]
            if not is_number or self._differ(each[1:], each[:-1], rows) >= 0.5:
                found[name] = is_named, len(first)
        return max(found, key=found.__getitem__, default=None)

    def near_copies(self, columns: Sequence[str]) -> list[str]:
        """Those of `columns` in which some rows are copies of others, label and all."""
        if len(columns) < 2 or len(self._labels) < _PROBED_ROWS:
            return []
        codes = np.stack(list(map(self._codes, columns)))
        key = np.flatnonzero(_agreement_of_closest_rows(codes) >= 0.9).tolist()
        hashes = {at: mix(codes[at].astype(np.uint64), at + 1) for at in key}
        keys = sum(hashes.values(), np.zeros(codes.shape[1], np.uint64))
        if len(key) < 2 or not self._are_copies(keys, codes[key]):
            return []
        for at in list(key):  # the closest rows also agree by chance, in columns that vary
            wider, rest = keys - hashes[at], [other for other in key if other != at]
            if _pairs(wider) > 1.1 * _pairs(keys) and self._are_copies(wider, codes[rest]):
                keys, key = wider, rest
        return [columns[at] for at in key]

    def _values(self, name: str) -> pa.Array:
        return self._sample.sample(name).filter(self._labelled)

    def _codes(self, name: str) -> np.ndarray:
        return self._values(name).dictionary_encode("encode").indices.to_numpy()

    def _are_copies(self, keys: np.ndarray, codes: np.ndarray) -> bool:
        rows, possible = np.arange(len(keys)), len(keys) * (len(keys) - 1) / 2
        by_chance = possible * np.prod([_pairs(column) / possible for column in codes])
        is_fine = len(np.unique(keys)) * _ROWS_AN_ENTITY >= len(keys)
        if _pairs(keys) < _COPY_LIFT * by_chance or not (is_fine and self._are_entities(keys)):
            return False
        return self._differ(*_twins(keys, rows), rows) <= (_ALIKE if self._has_classes else _EQUAL)

    def _are_entities(self, keys: np.ndarray) -> bool:
        sizes = np.unique(keys, return_counts=True)[1]
        if len(sizes) < max(
            _FEW_ENTITIES, 3 * self._classes
        ) or sizes.max() > _LARGEST_ENTITY * len(keys):
            return False
        # A sample holds few of an entity's rows.
        return (len(keys) - len(sizes)) * self._rows_a_sampled >= _REPEATS * len(self._labels)

    def _differ(self, first: np.ndarray, second: np.ndarray, pool: np.ndarray) -> float:
        """How much the labels of pairs of rows differ, over how much those of `pool` do.

        It is NaN, and so neither small nor large, if the pairs are too few to tell.
        """
        drawn = np.random.default_rng(0).choice(pool, (2, len(first)))
        paired, by_chance = (
            np.subtract(*self._labels[np.array(rows)]) for rows in ((first, second), drawn)
        )
        if np.count_nonzero(by_chance) < _FEW_PAIRS:
            return math.nan
        if self._has_classes:
            return np.count_nonzero(paired) / np.count_nonzero(by_chance)
        return float((paired**2).sum() / (by_chance**2).sum())


def _ranks(text: pa.Array) -> np.ndarray:
    return pc.rank(sortable(text), tiebreaker="min").to_numpy().astype(np.int64)


def _twins(keys: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each of `rows` that repeats a key, and the one before it with that key."""
    rows = rows[np.argsort(keys[rows], kind="stable")]
    same = keys[rows[1:]] == keys[rows[:-1]]
    return rows[1:][same], rows[:-1][same]


def _pairs(keys: np.ndarray) -> float:
    """How many pairs of rows have one key."""
    sizes = np.unique(keys, return_counts=True)[1]
    return float((sizes * (sizes - 1)).sum() / 2)


def _agreement_of_closest_rows(codes: np.ndarray) -> np.ndarray:
    """For each column, the share of the closest pairs of rows that agree in it."""
    probed, rows = np.arange(_PROBED_ROWS), min(codes.shape[1], _COMPARED_CELLS // len(codes))
    surprise = np.zeros((_PROBED_ROWS, max(rows, _PROBED_ROWS)), np.float32)
    for column in codes[:, : surprise.shape[1]]:
        rarity = -np.log(np.bincount(column)[column[probed]] / len(column), dtype=np.float32)
        surprise += rarity[:, None] * (column[probed, None] == column)
    surprise[probed, probed] = -1
    closest = np.argsort(-surprise.max(1), kind="stable")[:_CLOSEST]
    return (codes[:, closest] == codes[:, surprise[closest].argmax(1)]).mean(1)
