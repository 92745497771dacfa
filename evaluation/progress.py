"""A sign of life while many rows are scored."""

import time
from collections.abc import Iterable, Iterator

from widedeep.core import logger
from widedeep.data.sources.base import Batch

SECONDS_BETWEEN_NOTES = 10.0


def with_progress(batches: Iterable[Batch]) -> Iterator[Batch]:
    rows, noted = 0, time.monotonic()
    for batch in batches:
        yield batch
        rows += len(batch)
        if time.monotonic() - noted > SECONDS_BETWEEN_NOTES:
            logger.info("%s rows so far...", f"{rows:,}")
            noted = time.monotonic()
