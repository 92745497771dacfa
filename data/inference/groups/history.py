"""Whether a list holds the values of an id column, as a user's history holds items.

Text that two columns share is proof, and so are numbers with wide gaps between them. Any two
numberings from 1 overlap, so those need more: frequencies that agree, names, or one range.
"""

from typing import NamedTuple

import google_crc32c
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from widedeep.core.sampling import Reservoir, mix
from widedeep.data import arrays
from widedeep.data.inference.column_stats import full_match
from widedeep.data.inference.columns import names

_SIZE = 8192
# With fewer values, two ranges are equal by chance; the first is for a list named as a history.
_FEW_VALUES = {True: 8, False: 20}
_MANY_VALUES = 50
_WIDE_GAP = 4
# In standard errors.
_SURE = 4.5


class ValueSample(Reservoir):
    """The values with the lowest hashes, each counted over all rows. 7, "07" and "7.0" are one."""

    def __init__(self) -> None:
        super().__init__(_SIZE)
        # Each value as a number; NaN for text.
        self.numbers = np.empty(0)

    def add_column(self, column: pa.Array) -> None:
        """Takes a wire column of int64 or bytes, or of lists of those."""
        values = column.flatten() if arrays.is_list(column.type) else column
        text, counts = pc.value_counts(values.drop_null()).flatten()
        if text.type == pa.int64():
            text = text.cast(pa.string()).view(pa.binary())
        else:
            text = pc.replace_substring_regex(text, r"^0*([0-9]+)(\.0*)?$", r"\1")
        hashes = mix(np.fromiter(map(google_crc32c.value, text.to_pylist()), np.uint64), 3)
        wanted = hashes <= self.limit
        text = text.filter(pa.array(wanted))
        digits = pc.if_else(full_match(text, "-?[0-9]{1,15}"), text, None).view(pa.string())
        numbers = np.append(self.numbers, digits.cast(pa.float64()).to_numpy(False))
        self.numbers = numbers[self.add(hashes[wanted], counts.to_numpy()[wanted])]


class IdColumn(NamedTuple):
    name: str
    values: ValueSample
    # Inferred as numeric, for want of better knowledge.
    is_numeric: bool
    is_context: bool


def match(items: IdColumn, ids: IdColumn) -> float:
    """How well the list `items` matches the scalar `ids`; 0 if it does not hold its values."""
    overlap = _Overlap(items.values, ids.values)
    less, more = sorted(overlap.shares)
    # Most values of a large catalogue are seen once, so in one column only.
    has_long_tail = overlap.shared >= _MANY_VALUES and less >= max(0.03, more / 5)
    if not (has_long_tail or (overlap.shared >= 3 and less >= 0.1 and more >= 0.4)):
        return 0
    items = items._replace(name=names.without_period(items.name))
    relation = names.relation(items.name, ids.name)
    is_proven = overlap.is_text or overlap.is_sparse or overlap.frequencies_agree
    if not (is_proven or _is_likely(items, ids, overlap, relation)):
        return 0
    return overlap.similarity + 0.5 * is_proven + 0.25 * (relation == "same")


def _is_likely(items: IdColumn, ids: IdColumn, overlap: "_Overlap", relation: str) -> bool:
    is_quantity = names.is_quantity_name(items.name) or names.is_time_name(items.name)
    if ids.is_context or relation == "different" or is_quantity:
        return False
    if relation == "same":
        return overlap.same_range or (min(overlap.shares) >= 0.25 and not items.is_numeric)
    is_history = names.is_history_name(items.name)
    if items.is_numeric and ids.is_numeric and not is_history:
        return False
    return overlap.shared >= _FEW_VALUES[is_history] and overlap.same_range


class _Overlap:
    """The values of a list and of a scalar, in rising order, with the count of each in both."""

    def __init__(self, *samples: ValueSample) -> None:
        limit = min(sample.limit for sample in samples)
        hashes = np.union1d(*(sample.keys[sample.keys <= limit] for sample in samples))
        counts, numbers = np.zeros((2, len(hashes))), np.zeros(len(hashes))
        for row, sample in zip(counts, samples, strict=True):
            wanted = sample.keys <= limit
            places = np.searchsorted(hashes, sample.keys[wanted])
            row[places], numbers[places] = sample.weights[wanted], sample.numbers[wanted]
        is_padding = np.isin(numbers, (0, -1)) & (counts[1] == 0)
        order = np.flatnonzero(~is_padding)[np.argsort(numbers[~is_padding], kind="stable")]
        self._counts, self._numbers, self._rate = counts[:, order], numbers[order], limit / 2.0**64
        self._both = self._counts.min(axis=0) > 0
        self.shared = int(self._both.sum())

    @property
    def shares(self) -> list[float]:
        """How much of each column the other has too. Roots keep one common value from deciding."""
        return [roots[self._both].sum() / max(roots.sum(), 1) for roots in np.sqrt(self._counts)]

    @property
    def similarity(self) -> float:
        """The Bhattacharyya coefficient: 1 for equal frequencies."""
        return float(np.sqrt(self._counts.prod(axis=0) / self._counts.sum(axis=1).prod()).sum())

    @property
    def is_text(self) -> bool:
        return bool(np.isnan(self._numbers[self._both]).mean() > 0.5)

    @property
    def is_sparse(self) -> bool:
        """Whether the shared numbers lie far from all others, and not as multiples of ten do."""
        is_number = ~np.isnan(self._numbers)
        gaps = np.diff(self._numbers[is_number]).astype(np.int64)
        beside_shared = gaps[self._both[is_number][1:]]
        if len(beside_shared) < _FEW_VALUES[True]:
            return False
        return bool(np.median(beside_shared) * self._rate >= _WIDE_GAP * np.gcd.reduce(gaps))

    @property
    def frequencies_agree(self) -> bool:
        """Whether the counts rise and fall together from one value to the next.

        Counts themselves would agree for any two things that are numbered by popularity.
        """
        steps = np.sign(np.diff(self._counts[:, self._both]))
        if not np.ptp(steps, axis=1).all():
            return False
        return bool(np.corrcoef(steps)[0, 1] > max(0.2, _SURE / np.sqrt(self.shared)))

    @property
    def same_range(self) -> bool:
        columns = [self._numbers[(row > 0) & ~np.isnan(self._numbers)] for row in self._counts]
        lows, highs = [numbers[0] for numbers in columns], [numbers[-1] for numbers in columns]
        return bool(min(highs) - max(lows) >= 0.93 * (max(highs) - min(lows)))
