"""A call's id, and whether the call is among those that are logged."""

import hashlib
import random
from uuid import UUID

from widedeep.core.cells import to_builtin
from widedeep.core.schema import LOG_PREFIX
from widedeep.serving.clients.python.forks import PerProcess

RequestId = str | int | bytes | UUID | None

# The module's own generator would repeat ids in a program that seeds it.
_generator = PerProcess(random.Random)


def id_text(given: RequestId) -> str:
    """A new id if none is given, or an empty one."""
    value = to_builtin(given)
    if isinstance(value, bytes):
        value = value.decode(errors="surrogateescape")
    elif isinstance(value, float) and value.is_integer():  # as a frame's row holds an integer
        value = int(value)
    text = "" if value is None else str(value)
    return text or f"{_generator().getrandbits(128):032x}"


def is_sampled(request_id: bytes, rate: float) -> bool:
    """The same in every process. The prefix keeps it apart from a caller's own split by hash."""
    if rate == 1:
        return True
    digest = hashlib.sha256(LOG_PREFIX.encode() + request_id).digest()
    return int.from_bytes(digest[:8], "big") < rate * 2**64
