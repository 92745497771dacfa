"""A sign of life while many rows are scored."""

import logging
import time
from collections.abc import Iterable, Iterator

from widedeep.data.sources import Batch

SECONDS_BETWEEN_NOTES = 10.0


def with_progress(batches: Iterable[Batch]) -> Iterator[Batch]:
    rows, noted = 0, time.monotonic()
    for batch in batches:
        yield batch
        rows += len(batch)
        if time.monotonic() - noted > SECONDS_BETWEEN_NOTES:
            logging.getLogger("widedeep").info("%s rows so far...", f"{rows:,}")
            noted = time.monotonic()
