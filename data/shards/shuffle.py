"""Shuffles any number of records in bounded memory.

Each record gets a key, a hash of its position, and the records are sorted by key: in memory if
they fit, else as sorted runs on disk that are merged a range of keys at a time. So the order
depends on the seed alone, not on the memory or on how the input was cut into files.
"""

import hashlib
import mmap
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import IO

import numpy as np
import pyarrow as pa

from widedeep.core.sampling import mix, row_keys
from widedeep.data import arrays

_RANGE_BITS = 14
_RANGE_STARTS = np.arange(1 << _RANGE_BITS, dtype=np.uint64) << np.uint64(64 - _RANGE_BITS)
_PIECE_BYTES = 2 << 20
_PAIR_BYTES = 16
# A record's key and size, and the indices that sorting takes.
_OVERHEAD = 48


def group_keys(groups: pa.Array, seed: int, otherwise: np.ndarray) -> np.ndarray:
    """A key for each row's group. A row that names none keeps its key in `otherwise`."""
    text = groups.cast(pa.string()) if groups.type == pa.int64() else groups
    encoded = text.cast(pa.binary()).fill_null(b"").dictionary_encode()
    names, rows = encoded.dictionary.to_pylist(), encoded.indices.to_numpy()
    # 32 bits would let two of a million groups share a key.
    digests = b"".join(hashlib.blake2b(name, digest_size=8).digest() for name in names)
    keys = mix(np.frombuffer(digests, "<u8"), seed)
    return np.where(np.array(list(map(bool, names)), bool)[rows], keys[rows], otherwise)


class Shuffler:
    """Takes records with `add`, and gives them back once from `drain`."""

    def __init__(self, seed: int, buffer_bytes: int, spill_dir: Path) -> None:
        self._seed, self._limit, self._spill_dir = seed, buffer_bytes // 2, spill_dir
        self.rows = self.size = 0
        # One is filled while the other is spilled. They take memory only as they are filled.
        self._buffer, self._spare = (np.empty(self._limit, np.uint8) for _ in range(2))
        self._spiller = ThreadPoolExecutor(1)
        self._spilled: Future[None] | None = None
        self._used = self._held = 0
        self._has_ties = False
        self._index: list[np.ndarray] = []  # rows of (key, size)
        self._file: IO[bytes] | None = None
        # Where each run's directory lies in the spill file. For each range of keys, it says where
        # the range starts in the run's records and in its index.
        self._runs: list[int] = []
        self._range_bytes = np.zeros(len(_RANGE_STARTS), np.int64)

    def add(self, records: pa.Array, groups: pa.Array | None = None) -> None:
        """Records with equal `groups` come back side by side."""
        data, offsets = arrays.buffers_of(records)
        if self._held and self._used + len(data) + _OVERHEAD * self._held > self._limit:
            self._spill()
        self._room(len(data))[:] = data
        keys = row_keys(self.rows, len(records), self._seed)
        if groups is not None:
            keys, self._has_ties = group_keys(groups, self._seed, keys), True
        self._index.append(np.column_stack([keys, np.diff(offsets).astype(np.uint64)]))
        self._held += len(records)
        self.rows += len(records)
        self.size += len(data)

    def drain(self) -> Iterator[pa.Array]:
        if not self._spilled:
            yield from self._sorted()[1]
            return
        self._spill().result()
        totals, start = arrays.offsets_of(self._range_bytes), 0
        while start < len(_RANGE_STARTS):
            end = max(start + 1, int(np.searchsorted(totals, totals[start] + self._limit)) - 1)
            # Of several terabytes, even one range exceeds the limit, and is taken in parts.
            parts = max(1, -(-int(totals[end] - totals[start]) // self._limit))
            for part in range(parts):
                for run in self._runs:
                    self._load(run, start, end, part, parts)
                yield from self._sorted()[1]
            start = end

    def close(self) -> None:
        self._spiller.shutdown()
        if self._file:
            self._file.close()

    def _room(self, size: int) -> np.ndarray:
        if self._used + size > len(self._buffer):  # for records or a part larger than the limit
            self._buffer = np.concatenate([self._buffer[: self._used], np.empty(size, np.uint8)])
        self._used += size
        return self._buffer[self._used - size : self._used]

    def _sorted(self) -> tuple[np.ndarray, Iterator[pa.Array]]:
        """Empties the buffer: its index in key order, and its records, to be read before reuse."""
        index = np.concatenate([np.empty((0, 2), np.uint64), *self._index])
        records = arrays.binary_of(self._buffer, arrays.offsets_of(index[:, 1].astype(np.int64)))
        order = np.argsort(index[:, 0], stable=self._has_ties)
        step = max(1, _PIECE_BYTES * len(order) // max(self._used, 1))
        self._index, self._used, self._held = [], 0, 0
        return index[order], (records.take(order[i : i + step]) for i in range(0, len(order), step))

    def _spill(self) -> Future[None]:
        if self._spilled:
            self._spilled.result()  # which frees the spare buffer, or raises
        self._spilled = self._spiller.submit(self._write_run, *self._sorted())
        self._buffer, self._spare = self._spare, self._buffer
        return self._spilled

    def _write_run(self, index: np.ndarray, pieces: Iterator[pa.Array]) -> None:
        file = self._file = self._file or tempfile.TemporaryFile(dir=self._spill_dir)  # noqa: SIM115
        first_rows = np.append(np.searchsorted(index[:, 0], _RANGE_STARTS), len(index))
        data_at = file.tell() + arrays.offsets_of(index[:, 1].astype(np.int64))[first_rows]
        for piece in pieces:
            file.write(arrays.buffers_of(piece)[0].data)
        index_at = file.tell() + _PAIR_BYTES * first_rows
        file.write(index.tobytes())
        self._runs.append(file.tell())
        file.write(np.column_stack([data_at, index_at]).tobytes())
        self._range_bytes += np.diff(data_at) + np.diff(first_rows) * _OVERHEAD

    def _load(self, run: int, start: int, end: int, part: int, parts: int) -> None:
        """Adds a run's ranges from `start` up to `end` to the buffer, or a part of one range."""
        data_at, index_at = self._read(run + _PAIR_BYTES * start, np.empty(2, np.int64))
        index_end = self._read(run + _PAIR_BYTES * end, np.empty(2, np.int64))[1]
        index = self._read(index_at, np.empty(index_end - index_at, np.uint8))
        index = index.view(np.uint64).reshape(-1, 2)
        within = index[:, 0] << np.uint64(_RANGE_BITS) >> np.uint64(32)  # as a share of 2**32
        low, high = np.searchsorted(within * np.uint64(parts) >> np.uint64(32), [part, part + 1])
        skipped, size = int(index[:low, 1].sum()), int(index[low:high, 1].sum())
        self._read(data_at + skipped, self._room(size))
        self._index.append(index[low:high].copy())
        self._release(int(data_at) + skipped, size)

    def _release(self, start: int, size: int) -> None:
        """Punches a hole in the spill file, so that the output can take its disk and its cache."""
        assert self._file
        first, last = -(-start // mmap.PAGESIZE), (start + size) // mmap.PAGESIZE
        if first < last and sys.platform == "linux":
            pages = {"length": (last - first) * mmap.PAGESIZE, "offset": first * mmap.PAGESIZE}
            # Not every file system has holes.
            with suppress(OSError), mmap.mmap(self._file.fileno(), **pages) as mapped:
                mapped.madvise(mmap.MADV_REMOVE)

    def _read(self, position: int, into: np.ndarray) -> np.ndarray:
        assert self._file
        self._file.seek(position)
        self._file.readinto(into.data)  # type: ignore[attr-defined]
        return into
