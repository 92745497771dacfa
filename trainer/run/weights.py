"""Moves variables to and from .npy files in pieces, so that a large table is never held twice."""

import os
from collections.abc import Mapping
from functools import partial
from pathlib import Path

import numpy as np
import tensorflow as tf

from widedeep.core import WideDeepError
from widedeep.model.tables.rows import _pieces, copy_rows


def save_weights(variables: Mapping[str, tf.Variable], folder: Path) -> None:
    """Writes and syncs a file a variable. Weights that are not finite are refused."""
    folder.mkdir(parents=True)
    for name, variable in variables.items():
        with open(folder / f"{name}.npy", "wb") as file:
            header = {"descr": "<f4", "fortran_order": False, "shape": tuple(variable.shape)}
            np.lib.format.write_array_header_1_0(file, header)
            for start, stop in _pieces(variable):
                whole = stop - start == variable.shape[0]
                values = (variable if whole else tf.gather(variable, tf.range(start, stop))).numpy()
                if not np.isfinite(values).all():
                    raise Diverged(f"The weights {name} are no longer finite.")
                file.write(values.data)
            file.flush()
            os.fsync(file.fileno())


def load_weights(variables: Mapping[str, tf.Variable], folder: Path) -> None:
    for name, variable in variables.items():
        # Mapping the file anew for each piece keeps its pages from piling up in memory.
        copy_rows(variable, partial(stored, folder, name))


def stored(folder: Path, name: str) -> np.ndarray:
    """One saved variable, mapped into memory."""
    try:
        return np.load(folder / f"{name}.npy", mmap_mode="r")
    except (OSError, ValueError, EOFError) as error:
        raise WideDeepError(f"The weights in {folder} are damaged: {error}") from None


class Diverged(WideDeepError):
    """Training has produced something that is not finite."""

    def __init__(self, what: str) -> None:
        super().__init__(
            f"{what} Training stopped, and these weights were not saved. "
            "Lower the learning rates, or look for extreme labels or weights."
        )
