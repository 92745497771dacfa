"""What a client needs too. No TensorFlow, Arrow or pandas."""

import logging

from widedeep.core.errors import WideDeepError, suggest
from widedeep.core.paths import StrPath
from widedeep.core.schema import Field, Kind, Schema
from widedeep.core.tasks import TASKS, Task

__all__ = [
    "TASKS",
    "Field",
    "Kind",
    "Schema",
    "StrPath",
    "Task",
    "WideDeepError",
    "logger",
    "suggest",
]

logger = logging.getLogger("widedeep")
