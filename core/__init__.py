"""What a client needs too. No TensorFlow, Arrow or pandas."""

import logging
import os

from widedeep.core.cells import CellRules, Fault
from widedeep.core.errors import WideDeepError, suggest
from widedeep.core.formats import FORMAT_VERSION, parse_stored
from widedeep.core.machine import cpu_count, memory_limit
from widedeep.core.registry import Registry
from widedeep.core.schema import MISSING_INT64, MISSING_VALUE, Field, Kind, Schema
from widedeep.core.tasks import TASKS, Task, default_task

StrPath = str | os.PathLike[str]

logger = logging.getLogger("widedeep")
