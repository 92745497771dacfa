"""Saves and loads weights as a folder of .npy files, a piece at a time."""

import io
import mmap
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import google_crc32c
import numpy as np

from widedeep.core import WideDeepError

if TYPE_CHECKING:
    from widedeep.trainer.step.rows import VariableRows

_MAPPED_BYTES_AT_ONCE = 16 * 2**20


class ArrayRows:
    """An array, perhaps a mapped one, as `save_weights` takes it."""

    def __init__(self, values: np.ndarray) -> None:
        self._values, self.shape, self.dtype = values, values.shape, values.dtype

    def pieces(self) -> Iterator[tuple[int, int]]:
        size = _rows_at_once(self._values)
        return ((start, start + size) for start in range(0, len(self._values), size))

    def read(self, start: int, stop: int) -> np.ndarray:
        return copy_rows(self._values, slice(start, stop))


def save_weights(weights: Mapping[str, "VariableRows | ArrayRows"], folder: Path) -> dict[str, str]:
    """Writes and syncs a file for each, and returns the files' checksums by their names."""
    folder.mkdir(parents=True)
    checksums = {}
    for name, rows in weights.items():
        with open(path := folder / f"{name}.npy", "wb") as file:
            crc = 0
            for piece in _npy_pieces(name, rows):
                file.write(piece)
                crc = google_crc32c.extend(crc, piece)
            file.flush()
            os.fsync(file.fileno())
        checksums[path.name] = f"{crc:08x}"
    return checksums


def _npy_pieces(name: str, rows: "VariableRows | ArrayRows") -> Iterator[bytes]:
    """Weights that are not finite are refused."""
    header = {"descr": rows.dtype.str, "fortran_order": False, "shape": rows.shape}
    np.lib.format.write_array_header_1_0(buffer := io.BytesIO(), header)
    yield buffer.getvalue()
    for start, stop in rows.pieces():
        if not np.isfinite(values := rows.read(start, stop)).all():
            raise Diverged(f"The weights {name} are no longer finite.")
        yield values.tobytes()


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


class DamagedWeights(WideDeepError):
    """A file of weights is missing, cut short or changed."""

    def __init__(self, file: Path) -> None:
        super().__init__(
            f"{file} is missing or damaged. Run the same train command again, "
            "which goes back to weights that are whole."
        )


class Diverged(WideDeepError):
    """Training has produced something that is not finite."""

    def __init__(self, what: str) -> None:
        super().__init__(
            f"{what} Training stopped, and these weights were not saved. "
            "Lower the learning rates, or look for extreme labels or weights."
        )
