"""Moves variables to and from .npy files in pieces, so that a large table is never held twice."""

import os
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path

import numpy as np
import tensorflow as tf

from widedeep.data.errors import WideDeepError

_PIECE_VALUES = 1 << 20


def fill_rows(
    table: tf.Variable, piece: Callable[[int, list[int]], tf.Tensor | np.ndarray]
) -> None:
    """Overwrites a variable with `piece(first row, shape)`."""
    for start, stop in _pieces(table):
        values = piece(start, [stop - start, *table.shape[1:]])
        if stop - start == table.shape[0]:
            table.assign(values)
        else:
            table.scatter_update(tf.IndexedSlices(values, tf.range(start, stop)))


def fill_with(variable: tf.Variable, value: float) -> None:
    fill_rows(variable, lambda _, shape: tf.fill(shape, value))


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


def copy_rows(variable: tf.Variable, values: Callable[[], np.ndarray]) -> None:
    fill_rows(variable, lambda start, shape: np.array(values()[start : start + shape[0]]))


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


def _pieces(variable: tf.Variable) -> Iterator[tuple[int, int]]:
    rows = variable.shape[0]
    size = max(1, _PIECE_VALUES // variable.shape[1:].num_elements())
    return ((start, min(start + size, rows)) for start in range(0, rows, size))
