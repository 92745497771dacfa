"""Saves and loads weights as a folder of .npy files, a piece at a time."""

import mmap
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from widedeep.core import WideDeepError

if TYPE_CHECKING:
    from widedeep.trainer.step.rows import VariableRows

_MAPPED_BYTES_AT_ONCE = 16 * 2**20


def save_weights(weights: Mapping[str, "VariableRows"], folder: Path) -> None:
    """Writes and syncs a file for each. Weights that are not finite are refused."""
    folder.mkdir(parents=True)
    for name, rows in weights.items():
        with open(folder / f"{name}.npy", "wb") as file:
            header = {"descr": rows.dtype.str, "fortran_order": False, "shape": rows.shape}
            np.lib.format.write_array_header_1_0(file, header)
            for start, stop in rows.pieces():
                if not np.isfinite(values := rows.read(start, stop)).all():
                    raise Diverged(f"The weights {name} are no longer finite.")
                file.write(values.data)
            file.flush()
            os.fsync(file.fileno())


def load_weights(weights: Mapping[str, "VariableRows"], folder: Path) -> None:
    for name, rows in weights.items():
        if (values := stored(folder, name)).shape != rows.shape:
            raise WideDeepError(f"The weights {name} in {folder} do not have this model's shape.")
        for start, stop in rows.pieces():
            rows.write(start, copy_rows(values, slice(start, stop)))


def stored(folder: Path, name: str) -> np.ndarray:
    """One saved variable, mapped into memory."""
    try:
        return np.load(folder / f"{name}.npy", mmap_mode="r")
    except (FileNotFoundError, ValueError, EOFError):
        raise DamagedWeights(folder / f"{name}.npy") from None


def copy_rows(values: np.ndarray, rows: slice | np.ndarray) -> np.ndarray:
    """`values[rows]`. If they are mapped, the pages that it read do not pile up in memory."""
    if isinstance(rows, slice):
        return _copied(values, rows)
    copy, order = np.empty((len(rows), *values.shape[1:]), values.dtype), np.argsort(rows)
    regions = rows[order] // _rows_at_once(values)
    for near in np.split(order, np.flatnonzero(np.diff(regions)) + 1):
        copy[near] = _copied(values, rows[near])
    return copy


def in_pieces(values: np.ndarray) -> Iterator[np.ndarray]:
    size = _rows_at_once(values)
    return (_copied(values, slice(start, start + size)) for start in range(0, len(values), size))


def _rows_at_once(values: np.ndarray) -> int:
    return max(1, _MAPPED_BYTES_AT_ONCE // max(1, values[:1].nbytes))


def _copied(values: np.ndarray, rows: slice | np.ndarray) -> np.ndarray:
    copy = np.array(values[rows])
    if isinstance(values.base, mmap.mmap):
        values.base.madvise(mmap.MADV_DONTNEED)
    return copy


def are_whole(folder: Path, names: Iterable[str]) -> bool:
    """Whether each named variable opens. Their values are not read."""
    try:
        for name in names:
            stored(folder, name)
    except DamagedWeights:
        return False
    return True


class DamagedWeights(WideDeepError):
    """A file of weights is missing or cut short."""

    def __init__(self, file: Path) -> None:
        super().__init__(
            f"{file} is missing or cut short. Run the same train command again, "
            "which goes back to weights that are whole."
        )


class Diverged(WideDeepError):
    """Training has produced something that is not finite."""

    def __init__(self, what: str) -> None:
        super().__init__(
            f"{what} Training stopped, and these weights were not saved. "
            "Lower the learning rates, or look for extreme labels or weights."
        )
