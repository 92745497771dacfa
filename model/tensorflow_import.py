"""Imports TensorFlow late and quietly: once the arguments are checked, as it takes seconds."""

import functools
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

from widedeep.core.quiet import hiding_startup_notes

# A command puts settings here that a library must leave to its caller.
surrounding: Callable[[], AbstractContextManager] = nullcontext


@functools.cache
def import_tensorflow() -> None:
    """Call it before importing a module that imports TensorFlow."""
    with hiding_startup_notes(), surrounding():
        import tensorflow as tf

        tf.config.list_physical_devices()  # which prints an error where there is no GPU driver
