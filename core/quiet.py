"""Hides what TensorFlow's C++ library prints as it starts."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_STDERR = 2
_lock = threading.RLock()  # or a second thread would put back the shut stream


@contextmanager
def hiding_startup_notes() -> Iterator[None]:
    """Some notes ignore the log level, so stderr is shut meanwhile. A level of 0 shows them all."""
    level, one_dnn = map(os.environ.get, ("TF_CPP_MIN_LOG_LEVEL", "TF_ENABLE_ONEDNN_OPTS"))
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    # The commands' settings leave nothing to hide, and a server's own log must not be lost.
    if level == "0" or (level, one_dnn) == ("3", "0"):
        yield
        return
    with _lock, open(os.devnull, "wb") as nowhere:
        saved = os.dup(_STDERR)
        os.dup2(nowhere.fileno(), _STDERR)
        try:
            yield
        finally:
            os.dup2(saved, _STDERR)
            os.close(saved)
