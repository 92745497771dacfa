"""Whether the gate's rows are some that the candidate learned from."""

import tempfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow as pa

from widedeep.config import Config
from widedeep.core import WideDeepError
from widedeep.data.holdout.choice import Holdout
from widedeep.data.learned_rows import identifying_fields, parse_samples, row_fingerprints
from widedeep.data.shards.prepare import prepare_shards
from widedeep.data.sources import Source
from widedeep.data.storage import locate
from widedeep.evaluation.exported_model import ExportedModel
from widedeep.export.lineage.records import Check
from widedeep.export.metadata import ROWS_FILE
from widedeep.serving.server.versions.checksums import read_checked

# A smaller share of training rows, such as a log's duplicates, moves no metric by its tolerance.
_HARMLESS_SHARE = 0.02


class OverlapFinder:
    """Looks for the candidate's sampled training rows among the Examples that it is given."""

    def __init__(self, candidate: ExportedModel) -> None:
        self._metadata, self._rows = candidate.metadata, 0
        content = read_checked(locate(candidate.folder), ROWS_FILE)
        self._samples = parse_samples(content) if content else []
        self._found = [np.zeros(len(sample.singles), bool) for sample in self._samples]

    def add(self, examples: pa.Array) -> None:
        self._rows += len(examples)
        if self._metadata and self._samples and len(examples):
            keys = row_fingerprints(examples, identifying_fields(self._metadata.schema))
            for sample, found in zip(self._samples, self._found, strict=True):
                found |= np.isin(sample.singles, keys)

    def check(self, source: Source) -> Check:
        """`source` is what the Examples came from."""
        name, fix = "rows are new to it", "Gate on rows that it has not seen"
        for run, (sample, found) in enumerate(zip(self._samples, self._found, strict=True)):
            learned = sample.learned_among(self._rows, int(found.sum()))
            if learned > _HARMLESS_SHARE * self._rows:
                whose = "a model that it was started from" if run else "it"
                share = f"about {learned / self._rows:.0%} of the {self._rows:,} rows"
                return Check(name, False, f"{whose} learned from {share}. {fix}", "overlap")
        if self._is_training_data(source):
            return Check(name, False, f"these are its training rows. {fix}", "overlap")
        if self._samples:
            return Check(
                name, True, "no more equal its training rows than would by chance", "overlap"
            )
        return Check(name, True, "not known, as it holds no sample of its training rows", "overlap")

    def _is_training_data(self, source: Source) -> bool:
        """Compares the whole data's fingerprint, as single rows repeat in a table of few values."""
        metadata = self._metadata
        data = metadata.source.origin.data if metadata and metadata.source else None
        if metadata and data and data.rows == self._rows:
            # Rows that cannot be converted as in training are not those of training.
            with suppress(WideDeepError), tempfile.TemporaryDirectory(prefix="widedeep-") as folder:
                config = Config.from_dict(metadata.config.as_dict())
                holdout = Holdout.model_validate(metadata.training.get("holdout", {}))
                shards = prepare_shards(source, config, Path(folder), holdout)
                return shards.fingerprint == data.fingerprint
        return False
