"""Hides what TensorFlow's C++ library prints as it starts."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

_STDERR = 2


@contextmanager
def hiding_startup_notes() -> Iterator[None]:
    """Some notes ignore the log level, so stderr is shut meanwhile. A level of 0 shows them all."""
    if os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3") == "0":
        yield
        return
    with open(os.devnull, "wb") as nowhere:
        saved = os.dup(_STDERR)
        os.dup2(nowhere.fileno(), _STDERR)
        try:
            yield
        finally:
            os.dup2(saved, _STDERR)
            os.close(saved)
