"""Process-wide settings that suit a command, but that a library must leave to its caller."""

import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from widedeep.core import cpu_count
from widedeep.model import tensorflow_import

# TensorFlow and Keras import these if they find them, for parts that no command uses.
_OPTIONAL_IMPORTS = (
    *("h5py", "IPython", "matplotlib", "pandas", "PIL", "sklearn", "tensorboard"),
    *("scipy", "scipy.ndimage", "scipy.signal", "scipy.sparse"),
)


def set_up_tensorflow() -> None:
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    # Where oneDNN's rewriting is on, it says so whatever the log level.
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
    tensorflow_import.surrounding = _lean_import


def raise_descriptor_limit() -> None:
    """The usual soft limit, 1024, is meant for programs that use `select`."""
    with suppress(ImportError, ValueError):  # Windows has none, and macOS refuses its own
        import resource

        _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))


@contextmanager
def _lean_import() -> Iterator[None]:
    """Saves a third of the import's time, and leaves cores for parsing and for parallel ops."""
    if "tensorflow" in sys.modules:
        yield
        return
    os.environ.setdefault("TF_NUM_INTRAOP_THREADS", str(max(1, cpu_count() // 2)))
    hidden = [name for name in _OPTIONAL_IMPORTS if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    gc.disable()  # it would walk the growing heap again and again
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
        for name in hidden:
            del sys.modules[name]
