"""Notices one id that stands for several requests: the model's context then varies within it."""

from collections.abc import Sequence

import numpy as np

from widedeep.core import WideDeepError, listed, normalize_name
from widedeep.core.schema import REQUEST_ID
from widedeep.core.tfrecord import footers
from widedeep.data.encoding import encode_examples
from widedeep.data.sources import Batch
from widedeep.evaluation.exported_model import ExportedModel
from widedeep.evaluation.slices import ColumnValues
from widedeep.evaluation.target import trained_groups

# A few mixed groups, or some that hold few of the rows, come from stray cells and not from the ids.
_STRAY_GROUPS, _STRAY_SHARE = 2, 0.01


class GroupContexts:
    """A checksum of each row's context. Other groups than requests, such as users, may vary."""

    def __init__(self, models: Sequence[ExportedModel], group: str | None) -> None:
        schema, requests = models[0].schema, [REQUEST_ID, *trained_groups(models)]
        is_request = normalize_name(group or "") in map(normalize_name, requests)
        self._names = schema.context if schema and is_request else ()
        self._checksums: list[np.ndarray] = []

    def add(self, batch: Batch, rows: np.ndarray) -> None:
        if self._names:
            contexts = encode_examples({name: batch.wire(name) for name in self._names})
            self._checksums.append(footers(contexts.to_pylist())[rows])

    def refuse_reused_ids(self, column: ColumnValues, origin: str) -> None:
        if not self._names:
            return
        codes = column.groups()
        codes, checksums = codes[codes >= 0], np.concatenate(self._checksums)[codes >= 0]
        one_of_each = np.zeros(codes.max(initial=0) + 1, np.uint32)
        one_of_each[codes] = checksums
        mixed = np.unique(codes[checksums != one_of_each[codes]])
        are_few = len(mixed) <= min(_STRAY_GROUPS, len(one_of_each) / 4)
        if not are_few and np.isin(codes, mixed).sum() > _STRAY_SHARE * len(codes):
            raise WideDeepError(
                f"{origin}: {len(mixed):,} of the {len(one_of_each):,} values of {column.name!r}, "
                f"such as {column.text_of(mixed[0])!r}, each stand for several requests, as the "
                f"model's context ({listed(self._names)}) varies within them. Give each request "
                "an id of its own, as by putting the day in front. If the rows do belong together, "
                "copy the column and name the copy with --group."
            )
