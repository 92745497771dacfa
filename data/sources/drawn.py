"""A uniform sample of a source's Examples, drawn before any is decoded, as decoding is slow."""

from collections.abc import Iterator
from itertools import chain

import numpy as np
import pyarrow as pa

from widedeep.core.sampling import Reservoir, row_keys
from widedeep.data.locations import RowLocations
from widedeep.data.progress import with_progress
from widedeep.data.sources.tfrecords import ExampleSource, Read

# Long Examples make a smaller sample, which holds about so many bytes.
_BYTES, _FEWEST_ROWS = 64 << 20, 1000
_ROWS_AT_ONCE = 5000
# Of many TFRecords, a sample decodes at most so many.
DRAWN_ROWS = 50_000


class _Drawn(ExampleSource):
    def __init__(self, source: ExampleSource, examples: np.ndarray) -> None:
        super().__init__(source.name, ())
        self._examples, self.sequence_names = examples, source.sequence_names

    def _read(self) -> Iterator[Read]:
        for first in range(0, len(self._examples), _ROWS_AT_ONCE):
            records = pa.array(self._examples[first:][:_ROWS_AT_ONCE], pa.binary())
            yield records, RowLocations(self.name, first, "sampled record"), None


def draw_examples(source: ExampleSource) -> tuple[ExampleSource, int]:
    """Some of its rows, or `source` itself if it has no more; and how many it has."""
    source.drawn = source.drawn or _draw(source)
    return source.drawn


def _draw(source: ExampleSource) -> tuple[ExampleSource, int]:
    batches = (records for records, _ in source.records())
    first = next(batches)
    size = min(DRAWN_ROWS, max(_BYTES * len(first) // first.nbytes, _FEWEST_ROWS))
    reservoir, rows = Reservoir(size), 0
    # The rows that may enter wait until they are many, as each `add` sorts the whole sample.
    examples, waiting = [np.empty(0, object)], list[np.ndarray]()

    def add_waiting() -> None:
        examples[:] = [np.concatenate(examples)[reservoir.add(np.concatenate(waiting))]]
        waiting.clear()

    for records in with_progress(chain([first], batches)):
        if sum(map(len, waiting)) > size // 2:
            add_waiting()
        keys, rows = row_keys(rows, len(records), seed=0), rows + len(records)
        entering = keys <= reservoir.limit
        examples.append(records.filter(entering).to_numpy(False))
        waiting.append(keys[entering])
    add_waiting()
    return source if len(examples[0]) == rows else _Drawn(source, examples[0]), rows
