"""Tells whether records are mixed well enough to be trained on as they lie."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from widedeep.core import Field
from widedeep.data import arrays
from widedeep.data.decoding import decode_examples

_ROW_STRIDE, _MAX_BATCHES = 32, 64
# The share of a column's variance that may lie between batches. A daily swing of a click rate
# between 20% and 30% makes under 1%.
_MAX_SHARE = 0.02


class LabelOrder:
    """Compares the labels of neighbouring rows with those of any two rows."""

    def __init__(self) -> None:
        self._sums = np.zeros(4)

    def add(self, labels: np.ndarray) -> None:
        self._sums += (len(labels), labels.sum(), (labels**2).sum(), (np.diff(labels) ** 2).sum())

    @property
    def is_sorted(self) -> bool:
        _, mean, mean_square, mean_step = self._sums / max(self._sums[0], 1)
        # In a random order, the mean squared step is twice the variance.
        return bool(mean_step < 0.5 * (mean_square - mean**2))


class ColumnOrder:
    """Compares evenly spaced batches of records, by a sample of each."""

    def __init__(self) -> None:
        self._samples: list[pa.Array] = []
        self._seen, self._stride = 0, 1

    def add(self, examples: pa.Array) -> None:
        if self._seen % self._stride == 0:
            self._samples.append(examples.take(np.arange(0, len(examples), _ROW_STRIDE)))
        if len(self._samples) > _MAX_BATCHES:
            self._samples, self._stride = self._samples[::2], 2 * self._stride
        self._seen += 1

    def ordered_column(self, fields: Sequence[Field]) -> str | None:
        """The field that differs most between batches, if any differs enough to matter."""
        sizes = np.array([len(sample) for sample in self._samples])
        columns = decode_examples(pa.concat_arrays(self._samples), fields)
        shares = {name: _share_between(_ranks(column), sizes) for name, column in columns.items()}
        worst = max(shares, key=shares.__getitem__)
        return worst if shares[worst] > _MAX_SHARE else None


def _ranks(column: pa.Array) -> np.ndarray:
    """Of values of any kind, with missing ones last; or of the lengths of lists."""
    values = pa.array(arrays.list_sizes(column)) if arrays.is_list(column.type) else column
    return pc.rank(values, tiebreaker="min").to_numpy().astype(float)


def _share_between(values: np.ndarray, sizes: np.ndarray) -> float:
    """The share of the variance that lies between runs of `sizes` values, beyond chance's."""
    centred = values - values.mean()
    if not (total := (centred**2).sum()):
        return 0.0
    sums = np.add.reduceat(centred, arrays.offsets_of(sizes)[:-1])
    return float((sums**2 / sizes).sum() / total - (len(sizes) - 1) / (len(values) - 1))
