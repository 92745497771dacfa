"""Finds the text of a feature's commonest values, which an export lacks, in the given rows."""

import numpy as np
import pyarrow.compute as pc

from widedeep.data import arrays
from widedeep.data.sources import Batch
from widedeep.model.feature_counts import (
    COMMON_CELLS,
    MAX_LABEL,
    FeatureCounts,
    common_texts,
    exact_print,
    loose_print,
)


class CellNames:
    """`labels` are the entry's, with each value that has come by in place of its number."""

    def __init__(self, entry: FeatureCounts, is_normalized: bool) -> None:
        self._name, self._is_normalized = entry.name, is_normalized
        self.labels, named = list(entry.labels), common_texts(entry)
        cells = enumerate(entry.prints, COMMON_CELLS.start)
        self._sought = {cell: known for cell, known in cells if self.labels[cell] not in named}

    def add(self, batch: Batch, counts: np.ndarray) -> None:
        """`counts` are the batch's by cell, so a value is sought once, where it is known to be."""
        if not (present := [cell for cell in self._sought if counts[cell]]):
            return
        values = batch.wire(self._name)
        values = (values.flatten() if arrays.is_list(values.type) else values).drop_null()
        texts = [_text(value) for value in pc.unique(values).to_pylist()]
        exact = {exact_print(text): text for text in texts}
        loose = {loose_print(text): text for text in texts} if self._is_normalized else {}
        for cell in present:
            known = self._sought.pop(cell)
            self.labels[cell] = exact.get(known.exact) or loose.get(known.loose, self.labels[cell])


def _text(value: object) -> str:
    return (value.decode(errors="replace") if isinstance(value, bytes) else str(value))[:MAX_LABEL]
