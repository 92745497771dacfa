"""Generates Examples that an Estimator accepts, and that reach every part of its columns."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import tensorflow as tf

from widedeep.config import Config, feature_columns as types
from widedeep.core.cells import NUMBER
from widedeep.data.cells import WIRE_TYPE
from widedeep.data.encoding import encode_examples
from widedeep.importer.graph.keys import Key
from widedeep.model.feature_columns.normalizer import normalized

_MOST_ITEMS, _MOST_IDS = 3, 4096
_ODD_SHARE = 0.25
_LARGEST_CAST = 1e6
_USUAL_INPUT, _FEWEST_NUMBERS = 3.0, 20
_ODD_VALUES: dict[str, list[Any]] = {
    "bytes": [b"", b" ", b" a", b"A", b"007", b"-1", b"NA", b"?", b"a|b", b"['a']", b"[\\]"],
    "int64": [-1, 0, -7, 2**31, 2**62, -(2**63)],
}
_ODD_VALUES["bytes"] += ["蓝".encode(), b"\xff\0", b"x" * 300]
_ODD_WEIGHTS = [0, -1, 40]


def generate_examples(config: Config, keys: Mapping[str, Key], rows: int, odd: bool) -> pa.Array:
    """An odd row lacks keys, and has several values, strangers and extreme numbers in others."""
    return _Generator(config, keys, rows, odd).examples()


class _Generator:
    def __init__(self, config: Config, keys: Mapping[str, Key], rows: int, odd: bool) -> None:
        self._config, self._keys, self._rows, self._odd = config, keys, rows, odd
        self._random = np.random.default_rng(int(odd))
        self._readers: dict[str, list[Any]] = {name: [] for name in keys}
        for column in config.feature_columns.values():
            for name in column.features:
                self._readers[name].append(column)
        self._paired = self._paired_sizes()

    def examples(self) -> pa.Array:
        return encode_examples({name: self._lists(key) for name, key in self._keys.items()})

    def _paired_sizes(self) -> dict[str, np.ndarray]:
        """The ids and the weights of a weighted column must be as many in each row."""
        groups: list[tuple[set[str], int]] = []
        for name, column in self._config.feature_columns.items():
            if isinstance(column, types.WeightedColumn):
                own = set(self._config.linked_columns.features_of(name))
                is_free = isinstance(
                    self._config.feature_columns[column.column], types.ValuesColumn
                )
                joined = [group for group in groups if group[0] & own]
                least = max([int(not is_free), *(each for _, each in joined)])
                groups = [group for group in groups if group not in joined]
                groups.append((own.union(*(names for names, _ in joined)), least))
        sizes: dict[str, np.ndarray] = {}
        for names, least in groups:
            most = min(self._keys[name].length or _MOST_ITEMS for name in names)
            sizes |= dict.fromkeys(names, self._sizes().clip(least, least or most))
        return sizes

    def _sizes(self) -> np.ndarray:
        several = self._random.integers(0, _MOST_ITEMS + 1, self._rows)
        return np.where(self._are_odd(self._rows, 2), several, 1)

    def _are_odd(self, count: int, times: int = 1) -> np.ndarray:
        return self._random.random(count) < _ODD_SHARE * times * self._odd

    def _lists(self, key: Key) -> pa.Array:
        paired = self._paired.get(key.name)
        if key.length:
            sizes = np.full(self._rows, key.length)
            absent = self._are_odd(self._rows) & bool(key.default and paired is None)
        else:
            sizes = self._sizes() if paired is None else paired
            # The others are typed empty lists.
            absent = (sizes == 0) & (self._random.random(self._rows) < 0.8)
        usual, odd = (np.array(pool, object) for pool in self._pools(key))
        values = self._random.choice(usual, count := sizes.sum())
        if len(odd):
            values = np.where(self._are_odd(count), self._random.choice(odd, count), values)
        if key.length and paired is not None:
            is_padding = (np.arange(key.length) >= paired[:, None]).ravel()
            is_weight = self._config.features[key.name].type == "numeric"
            values[is_padding] = 0 if is_weight else b"" if key.kind == "bytes" else -1
        offsets = np.append(0, sizes.cumsum()).astype(np.int32)
        lists = pa.ListArray.from_arrays(offsets, pa.array(values, WIRE_TYPE[key.kind]))
        return lists.take(pa.array(np.arange(self._rows), mask=absent))

    def _pools(self, key: Key) -> tuple[list[Any], list[Any]]:
        """A key's usual values, and its odd ones."""
        columns = self._readers[key.name]
        if any(isinstance(column, types.WeightedColumn) for column in columns):
            return [1, 2, 3] + [0.25, 0.7] * (key.kind == "float"), _ODD_WEIGHTS * (not key.length)
        if key.kind == "float" or any(isinstance(each, types.NumbersColumn) for each in columns):
            readers = [each for each in columns if isinstance(each, types.NumbersColumn)]
            usual, odd = _number_pools(key, readers)
            if identities := _strict_identities(columns):
                return list(range(min(*identities, _MOST_IDS))), []
            return usual, odd
        usual, odd = _value_pools(key, columns, self._random)
        if key.length and key.name in self._paired:  # its padding must match that of the weights
            return [value for value in usual if value not in (b"", -1)], []
        return usual, odd


def _value_pools(key: Key, columns: list[Any], random: np.random.Generator) -> tuple[list, list]:
    strangers: list[Any] = random.integers(0, 10**6, _MOST_IDS).tolist()
    if key.kind == "bytes":
        strangers = [b"%x" % number for number in strangers]
    identities = [each for each in columns if isinstance(each, types.IdentityColumn)]
    if strict := _strict_identities(columns):
        return random.integers(0, min(strict), _MOST_IDS).tolist(), []
    usual = [random.integers(0, each.buckets or 1, _MOST_IDS).tolist() for each in identities]
    usual += [each.vocabulary for each in columns if isinstance(each, types.VocabularyColumn)]
    values = [v.encode() if isinstance(v, str) else v for pool in usual for v in pool]
    return values or strangers, [*_ODD_VALUES[key.kind], *strangers[:10]]


def _strict_identities(columns: list[Any]) -> list[int]:
    """The sizes of those that fail on an id out of range. A crossed one may not show its size."""
    identities = [each for each in columns if isinstance(each, types.IdentityColumn)]
    return [each.buckets or 2 for each in identities if each.default_id is None]


def _number_pools(key: Key, columns: list[Any]) -> tuple[list, list]:
    """Usual numbers give inputs of a usual size, or lie at either end of a bucket."""
    extremes = [np.nan, np.inf, -np.inf] if key.kind == "float" else [2**40]
    candidates = np.append(_candidates(key, columns), extremes)
    x = tf.constant(candidates[:, None].repeat(key.length or 1, 1))
    x = tf.cast(x, tf.float32 if key.kind == "float" else tf.float64)
    is_usual, is_edge, is_undefined = np.zeros((3, len(candidates)), bool)
    for column in columns:
        results = normalized(column.normalizer or "x", x).numpy()
        if "trunc" in (column.normalizer or ""):  # a cast to an integer that cannot hold it
            is_undefined |= ~(np.abs(candidates) < _LARGEST_CAST)
        if isinstance(column, types.BucketizedColumn):
            buckets = np.searchsorted(np.array(column.boundaries, np.float32), results, "right")
            changes = (buckets[1:] != buckets[:-1]).any(1)
            is_edge |= np.append(changes, False) | np.append(False, changes)
        else:
            sizes = np.nan_to_num(np.abs(results).max(1), nan=np.inf)
            is_usual |= sizes <= max(_USUAL_INPUT, np.sort(sizes)[_FEWEST_NUMBERS])
            is_undefined |= ~np.isfinite(results).all(1)
    is_odd = np.arange(len(candidates))[::-1] < len(extremes)
    usual, edges = (candidates[m & ~is_odd & ~is_undefined].tolist() for m in (is_usual, is_edge))
    usual += edges * max(1, len(usual) // max(1, len(edges)))
    is_odd[:: len(candidates) // _FEWEST_NUMBERS] = True
    return usual or [0], candidates[is_odd & ~is_undefined].tolist()


def _candidates(key: Key, columns: list[Any]) -> np.ndarray:
    """Rising numbers of every size, and many near each boundary and each normalizer's constants."""
    sizes = np.concatenate([np.arange(200), np.arange(200) / 100, 10 ** np.arange(-4, 12, 0.25)])
    found: list[Any] = [sizes, -sizes, key.default]
    for column in columns:
        boundaries = np.array(getattr(column, "boundaries", ()), np.float32)
        found += [boundaries, np.nextafter(boundaries, np.float32(-(2**53))), boundaries - 1]
        constants = np.array([*map(float, re.findall(NUMBER, column.normalizer or "")[:20])])
        nearby = 10.0 ** np.arange(-6, 0.1, 0.5)
        found += [np.outer(constants[np.isfinite(constants)], 1 + np.append(nearby, -nearby))]
    numbers = np.concatenate([np.ravel(each) for each in found])
    # Whether a subnormal number counts as 0 depends on the thread that computes with it.
    numbers = numbers[(np.abs(numbers) < 2**53) & ((np.abs(numbers) > 1e-30) | (numbers == 0))]
    return np.unique(numbers.astype(np.float32 if key.kind == "float" else np.int64))
