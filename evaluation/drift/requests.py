"""Tells which rows of a stream belong to one request."""

import zlib
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from widedeep.core import MISSING_INT64
from widedeep.core.schema import REQUEST_ID
from widedeep.data import arrays
from widedeep.data.decoding import Examples
from widedeep.data.encoding import encode_examples
from widedeep.data.sources import Batch

# A longer run of one context is more likely a context that has stuck than one request.
_LONGEST_RUN = 1000


class Requests:
    """By the group if there is one, else by runs of rows with one context, else each row alone.

    If the model has no `context`, the features in `ids` whose values come in runs are used.
    """

    def __init__(self, context: Sequence[str], ids: Sequence[str], is_table: bool) -> None:
        self._context, self._ids, self._is_table = context, ids, is_table
        self._rows = self._run_start = 0
        self._last_context = pa.array([None], pa.binary())

    def of(self, batch: Batch, group: pa.Array | None) -> np.ndarray:
        """A number for each row of the next batch, which is equal within a request."""
        rows = np.arange(self._rows, self._rows + len(batch))
        self._rows += len(batch)
        if group is not None:
            keys = value_keys(group)
            return np.where(keys == MISSING_INT64, ~rows, keys)
        if not (self._context or rows[0]):
            self._context = [name for name in self._ids if _comes_in_runs(batch.wire(name))]
        if not self._context:
            return rows
        contexts = pa.concat_arrays([self._last_context, self._contexts(batch)])
        is_first = pc.not_equal(contexts[1:], contexts[:-1]).fill_null(True)
        starts = np.maximum.accumulate(np.where(np.asarray(is_first), rows, self._run_start))
        self._last_context, self._run_start = contexts[-1:], starts[-1]
        return rows - (rows - starts) % _LONGEST_RUN

    def _contexts(self, batch: Batch) -> pa.Array:
        columns = {name: batch.wire(name) for name in self._context}
        if not self._is_table:
            columns[REQUEST_ID] = Examples(batch.examples).column(REQUEST_ID).lists
        return encode_examples(columns)


def _comes_in_runs(values: pa.Array) -> bool:
    """Whether most values stay for several rows. One value that has stuck does not count."""
    keys = value_keys(values[: 2 * _LONGEST_RUN])
    keys = keys[keys != MISSING_INT64]
    lengths = np.diff(np.flatnonzero(np.diff(keys)), prepend=-1, append=len(keys) - 1)
    return bool(len(lengths) > 1 and (lengths > 1).mean() > 0.5)


def value_keys(values: pa.Array) -> np.ndarray:
    """A hash of each value, and MISSING_INT64 for a null or empty one."""
    values = arrays.single_chunk(values)
    if arrays.is_list(values.type):
        items, places = values.to_pylist(), pa.array(np.arange(len(values)))
    else:
        distinct = pc.unique(values)
        items, places = distinct.to_pylist(), pc.index_in(values, distinct)
    keys = [
        MISSING_INT64 if v in (None, "", b"", []) else zlib.crc32(repr(v).encode()) for v in items
    ]
    return np.array(keys, np.int64)[places.to_numpy()]
