"""The part of logging that runs within a call: it samples, copies and queues."""

import os
import time
from numbers import Real
from pathlib import Path

from widedeep.core import Schema, StrPath, WideDeepError
from widedeep.serving.clients.python.forks import PerProcess
from widedeep.serving.clients.python.log.labels import LabelCopier
from widedeep.serving.clients.python.log.logged_call import LoggedCall, copy_scores
from widedeep.serving.clients.python.log.request_ids import is_sampled
from widedeep.serving.clients.python.log.writer import LogWriter
from widedeep.serving.clients.python.protocol import Prediction
from widedeep.serving.clients.python.rows import Rows

# A call's context if it goes to `rank`, and its Examples.
Sent = tuple[bytes | None, list[bytes]]


def checked_folder(log_to: StrPath | None, log_rate: float) -> Path | None:
    """It does not look at the disk, which may hang, or be mounted later."""
    if not (isinstance(log_rate, Real) and 0 <= log_rate <= 1):
        raise WideDeepError(f"log_rate must be a number from 0 to 1. Received {log_rate!r}.")
    if log_to is None:
        return None
    name = os.fspath(log_to) if isinstance(log_to, os.PathLike) else log_to
    if not isinstance(name, str) or not name or "://" in name or "\0" in name:
        raise WideDeepError(
            f"log_to must be a folder on a local or mounted disk. Received {log_to!r}."
        )
    return Path(name).expanduser().absolute()


class CallLog:
    def __init__(self, folder: Path, rate: float) -> None:
        self._rate = rate
        self._last_copier: LabelCopier | None = None
        self._writer = PerProcess(lambda: LogWriter(folder))
        self._writer()  # at its exit, a parent that only forks recovers its children's files

    def add(self, result: Prediction, sent: Sent, rows: Rows, context: Rows | None) -> None:
        """Never raises, and keeps nothing that the caller can change."""
        (shared, examples), schema, writer = sent, result.schema, self._writer()
        try:
            request_id = result.request_id.encode(errors="surrogateescape")
            if not (examples and is_sampled(request_id, self._rate) and writer.has_room()):
                return
            copier = self._copier(schema) if schema else None
            was_serialized = isinstance(rows, list) or isinstance(context, list)
            call = LoggedCall(
                request_id=request_id,
                time=time.time(),
                version=result.version,
                context=shared or b"",
                examples=examples,
                is_plain=bool(copier and not copier.model_reads_log_key and not was_serialized),
                scores=copy_scores(result, schema, len(examples)),
                labels=copier.copy(rows, context, len(examples)) if copier else None,
            )
            writer.put(call)
        except Exception as error:
            writer.dropped.add(repr(error))

    def flush(self) -> None:
        self._writer().flush()

    def _copier(self, schema: Schema) -> LabelCopier:
        copier = self._last_copier
        if not copier or copier.schema is not schema:
            copier = self._last_copier = LabelCopier(schema)
        return copier
