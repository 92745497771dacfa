"""What a client needs too. No TensorFlow, Arrow or pandas."""

import logging
import os

from widedeep.core.cells import CellRules, Fault
from widedeep.core.errors import WideDeepError, listed, printable, suggest
from widedeep.core.formats import FORMAT_VERSION, parse_stored
from widedeep.core.machine import cpu_count, memory_limit
from widedeep.core.names import normalize_name
from widedeep.core.notebook import log_to_notebook
from widedeep.core.registry import Registry
from widedeep.core.schema import (
    MISSING_INT64,
    MISSING_NUMBER,
    MISSING_VALUE,
    Field,
    Kind,
    Label,
    Schema,
)
from widedeep.core.tasks import TASKS, Task, default_task, task_of

StrPath = str | os.PathLike[str]

logger = logging.getLogger("widedeep")


def _escape_controls(record: logging.LogRecord) -> bool:
    """Names and cells come from users' files, and whoever handles the log may print it."""
    if not (message := record.getMessage()).isprintable():
        record.msg, record.args = printable(message), ()
    return True


logger.addFilter(_escape_controls)
log_to_notebook(logger)
