"""Finds the columns that never vary within a group, wherever its rows stand in the data."""

from collections.abc import Collection

import google_crc32c
import numpy as np
import pyarrow as pa

from widedeep.core.sampling import mix
from widedeep.data import arrays
from widedeep.data.sources import Batch

# A uniform sample of the groups is remembered, as many as both of these allow: about 100 MB.
MAX_GROUPS, MAX_FINGERPRINTS = 1_000_000, 16_000_000
_FEW_ROWS = 3


class GroupConstants:
    """Compares each row with the first of its group.

    A group that is not remembered is compared within each batch only.
    """

    def __init__(self, group: str, columns: Collection[str]) -> None:
        self._group = group
        # For each column that varies, the first row that shows it.
        self.varying: dict[str, str] = {}
        capacity = min(MAX_GROUPS, MAX_FINGERPRINTS // len(columns))
        # The groups in rising order, and each one's place in the arrays below.
        self._keys, self._places = np.empty(0, np.uint64), np.empty(0, np.int64)
        self._rows = np.zeros(capacity, np.int64)
        # The groups with the lowest draws stay. None with a draw over the limit is remembered.
        self._draws, self._limit = np.empty(capacity, np.uint64), np.uint64(2**64 - 1)
        self._firsts = {name: np.empty(capacity, np.uint32) for name in columns}

    @property
    def repeats(self) -> int:
        """The rows of the remembered groups, beyond the first of each."""
        return int(self._rows[: len(self._keys)].sum()) - len(self._keys)

    def add(self, batch: Batch) -> None:
        keys = _fingerprints(groups := batch.wire(self._group))
        rows = np.flatnonzero(keys)
        keys, first, group = np.unique(keys[rows], return_index=True, return_inverse=True)
        places, fresh = self._remember(keys, _draws(groups.take(rows[first])))
        kept = places >= 0
        self._rows[places[kept]] += np.bincount(group)[kept]
        for name, stored in list(self._firsts.items()):
            values = _fingerprints(batch.wire(name))[rows].astype(np.uint32)
            expected = values[first]
            stored[places[fresh]] = expected[fresh]
            expected[kept] = stored[places[kept]]
            if (differs := values != expected[group]).any():
                self.varying[name] = batch.locate(int(rows[differs.argmax()]))
                del self._firsts[name]

    def is_constant(self, name: str) -> bool:
        """False too where the groups agree only because nearly all rows have one value, or none."""
        if name in self.varying or not self.repeats:
            return False
        groups = len(self._keys)
        values = np.unique(self._firsts[name][:groups], return_inverse=True)[1]
        witnesses = self.repeats - np.bincount(values, self._rows[:groups] - 1).max()
        return bool(witnesses >= min(_FEW_ROWS, self.repeats / 4))

    def _remember(self, keys: np.ndarray, draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each group's place, or -1 if it is not in the sample, and which of them are new."""
        places = self._places_of(keys)
        fresh = np.flatnonzero((places < 0) & (draws <= self._limit))
        if len(self._keys) + len(fresh) > len(self._rows):
            self._make_room(draws[fresh])
            places, fresh = self._places_of(keys), fresh[draws[fresh] <= self._limit]
        if len(fresh):
            at = np.searchsorted(self._keys, keys[fresh])
            places[fresh] = len(self._keys) + np.arange(len(fresh))
            self._rows[places[fresh]], self._draws[places[fresh]] = 0, draws[fresh]
            self._keys = np.insert(self._keys, at, keys[fresh])
            self._places = np.insert(self._places, at, places[fresh])
        return places, fresh

    def _places_of(self, keys: np.ndarray) -> np.ndarray:
        at = np.searchsorted(self._keys, keys)
        known = at < len(self._keys)
        known[known] = self._keys[at[known]] == keys[known]
        places = np.full(len(keys), -1)
        places[known] = self._places[at[known]]
        return places

    def _make_room(self, coming: np.ndarray) -> None:
        """Lowers the limit until the groups fit, with the draws `coming`, and forgets the rest."""
        held = self._draws[: len(self._keys)]
        while (held <= self._limit).sum() + (coming <= self._limit).sum() > len(self._rows):
            self._limit -= self._limit // np.uint64(4)
        stays = held <= self._limit
        columns: list[np.ndarray] = [self._rows, self._draws, *self._firsts.values()]
        for column in columns:
            column[: stays.sum()] = column[: len(stays)][stays]
        kept = stays[self._places]
        self._keys, self._places = self._keys[kept], (np.cumsum(stays) - 1)[self._places[kept]]


def _draws(groups: pa.Array) -> np.ndarray:
    """A random number for each group. Unlike its fingerprint, it is the same in every process."""
    if groups.type == pa.binary():
        return mix(np.fromiter(map(google_crc32c.value, groups.to_pylist()), np.uint64), 4)
    return mix(groups.to_numpy().view(np.uint64), 4)


def _fingerprints(column: pa.Array) -> np.ndarray:
    """64 bits for each cell of a wire column; 0 if it is missing. A list's order counts."""
    if arrays.is_list(column.type):
        sizes = arrays.list_sizes(column)
        offsets = arrays.offsets_of(sizes)
        positions = (np.arange(offsets[-1]) - np.repeat(offsets[:-1], sizes)).astype(np.uint64)
        sums = np.zeros(offsets[-1] + 1, np.uint64)
        np.cumsum(mix(_fingerprints(column.flatten()) + positions, 2), out=sums[1:])
        return np.diff(sums[offsets])
    filled = arrays.present(column)
    if column.type == pa.binary():
        encoded = column.fill_null(b"").dictionary_encode()
        hashes = np.fromiter(map(hash, encoded.dictionary.to_pylist()), np.int64)
        numbers = hashes[encoded.indices.to_numpy()]
        filled = numbers != hash(b"")
    elif column.type == pa.float32():
        numbers = column.fill_null(0).to_numpy().astype(np.float64) + 0.0  # -0.0 becomes 0.0
        filled = filled & ~np.isnan(numbers)
    else:
        numbers = column.fill_null(0).to_numpy()
    return mix(numbers.view(np.uint64), 1) * filled
