"""A sample of a column's distinct values, by their hash, so that two columns' samples compare."""

import google_crc32c
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from widedeep.data import arrays
from widedeep.data.inference.column_stats import full_match
from widedeep.data.shards.shuffle import mix

_SIZE = 8192


class ValueSample:
    """The values with the lowest hashes, each counted over all rows. 7, "07" and "7.0" are one."""

    def __init__(self) -> None:
        self.hashes = np.empty(0, np.uint64)
        self.counts: np.ndarray = np.empty(0)
        # Each value as a number; NaN for text.
        self.numbers = np.empty(0)
        # Every value whose hash is at most this is in the sample.
        self.limit = np.uint64(2**64 - 1)

    def add(self, column: pa.Array) -> None:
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
        hashes, first, places = np.unique(np.append(self.hashes, hashes[wanted]), True, True)
        counts = np.bincount(places, np.append(self.counts, counts.to_numpy()[wanted]))
        self.hashes, self.counts = hashes[:_SIZE], counts[:_SIZE]
        self.numbers = numbers[first[:_SIZE]]
        if len(hashes) > _SIZE:
            self.limit = self.hashes[-1]
