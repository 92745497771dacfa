"""Sums the labels of each of an encoding's keys, in bounded memory."""

import numpy as np
import pandas as pd

from widedeep.config import TargetEncodingConfig
from widedeep.model.statistics import EncodingTable
from widedeep.trainer.encodings.rates import is_known, network_inputs
from widedeep.trainer.stored.encodings import EncodingSums, Target

# A rare key whose decayed count is below this is forgotten.
_REMEMBERED_ROWS = 0.3
# Below this share of the rows, training cannot learn what an unseen value means.
_RARE_SHARE = 0.01


class SumCounter:
    """Exact up to twice `max_size` distinct keys. Past that it forgets the rarest.

    What it forgets depends on the counts of rows alone, and so says nothing of their labels.
    """

    def __init__(self, encoding: TargetEncodingConfig, target: Target, folds: int) -> None:
        self._min_count, self._max_size = encoding.min_count or 1, encoding.max_size or 1
        self._target, self._keys, self._rows = target, np.empty(0, np.int64), 0.0
        self._sums = np.zeros((0, folds + 1, 2 + len(target.centre)), np.float32)

    def carry(self, table: EncodingTable, sums: EncodingSums, decay: float) -> None:
        """Begins with a parent's sums, which go into the last fold."""
        keys = np.append(table.keys, sums.rare_keys)
        carried = decay * np.concatenate([sums.by_fold.sum(1), sums.rare_sums])
        self.add(keys, np.full(len(keys), self._sums.shape[1] - 1), carried)
        self._rows = decay * float(sums.rows)

    def add(self, keys: np.ndarray, folds: np.ndarray, sums: np.ndarray) -> None:
        """`sums` is [N, channels]."""
        distinct, places = distinct_values(np.append(self._keys, keys))
        rows = np.bincount(places, np.append(self._sums[:, :, 0].sum(1), sums[:, 0]))
        kept = np.argsort(distinct)
        if len(kept) > 2 * self._max_size:
            kept = kept[np.sort(np.argsort(-rows[kept], kind="stable")[: 2 * self._max_size])]
        # The forgotten keys share a last row, which is dropped.
        numbers = np.full(len(distinct), len(kept))
        numbers[kept] = np.arange(len(kept))
        old, new = np.split(numbers[places], [len(self._keys)])
        merged = np.zeros((len(kept) + 1, *self._sums.shape[1:]), np.float32)
        merged[old] = self._sums
        by_cell, of_row = merged.reshape(-1, sums.shape[1]), new * merged.shape[1] + folds
        cells: np.ndarray | slice = slice(of_row.max(initial=-1) + 1)
        if len(by_cell) > 2 * len(keys):  # most cells get no row
            cells, of_row = distinct_values(of_row)
        for channel, values in enumerate(sums.T):
            by_cell[cells, channel] += np.bincount(of_row, values)
        self._keys, self._sums = distinct[kept], merged[:-1]
        self._rows += sums[:, 0].sum(dtype=float)

    def finish(self, edges: np.ndarray) -> tuple[EncodingTable, EncodingSums]:
        """It then holds nothing."""
        by_fold, self._sums = self._sums, self._sums[:0].copy()
        whole = by_fold.sum(1)
        order = np.argsort(-whole[:, 0], kind="stable")
        known = min(int(is_known(whole[:, 0], self._min_count).sum()), self._max_size)
        served, rare = np.sort(order[:known]), np.sort(order[known:])
        rare = rare[whole[rare, 0] >= _REMEMBERED_ROWS]
        table = EncodingTable(edges, self._keys[served], self._inputs(whole[served]))
        rows = np.array(self._rows)
        return table, EncodingSums(by_fold[served], rows, self._keys[rare], whole[rare])

    def _inputs(self, sums: np.ndarray) -> np.ndarray:
        """An absent value reads the mean over the rows. So does an unseen one, if that is rare."""
        counts = sums[:, 0].astype(float)
        inputs = network_inputs(self._target, np.pad(sums, [(1, 0), (0, 0)]), self._min_count)
        weights = np.append(max(self._rows - counts.sum(), 1e-9), counts)
        mean = np.average(inputs, 0, weights)
        # A row does not count for itself, so it is unseen in training unless the others are enough.
        learned = (
            counts[is_known(counts - 1, self._min_count)].sum() < (1 - _RARE_SHARE) * self._rows
        )
        return np.vstack([mean, inputs[0] if learned else mean, inputs[1:]], dtype=np.float32)


def distinct_values(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As `np.unique` with its inverse, but unsorted, which is several times as fast."""
    places, distinct = pd.factorize(values)
    return distinct, places
