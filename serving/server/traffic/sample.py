"""A bounded random sample of rows, in which every row has the same chance."""

import random
import threading
from collections.abc import Callable, Sequence

# What one version keeps in memory between scrapes. A row over MAX_BYTES is never kept.
MAX_ROWS = 8192
MAX_BYTES = 16 * 2**20
# Of a full sample. With more, requests would copy many more rows that are then dropped.
_KEPT = 0.25

# A signature's name, and one row of its input.
SampledRow = tuple[str, bytes]
# Gives a request's rows at some rising positions.
Take = Callable[[Sequence[int]], list[bytes]]


class RowSample:
    """Keeps every row until it is full. Then it drops most, and cuts later rows' chance alike."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._random = random.Random().random  # the process may have seeded the shared one
        self._clear()

    def add(self, signature: str, count: int, size: int, take: Take) -> None:
        """Offers a request's `count` rows. `size` is the bytes that `take` would copy for all."""
        with self._lock:
            self._offered += count
            while count * self._chance > MAX_ROWS or size * self._chance > MAX_BYTES:
                self._thin()
            positions: Sequence[int] = range(count)
            if (chance := self._chance) < 1:
                draw = self._random
                positions = [position for position in positions if draw() < chance]
            if not positions:
                return
            rows = take(positions)
            self._rows.setdefault(signature, []).extend(rows)
            self._count += len(rows)
            self._size += sum(map(len, rows))
            while self._count > MAX_ROWS or self._size > MAX_BYTES:
                self._thin()

    def __len__(self) -> int:
        return self._count

    def drain(self) -> tuple[list[SampledRow], int]:
        """Starts anew. Returns the sample, and the number of rows that it was drawn from."""
        with self._lock:
            kept, offered = self._rows, self._offered
            self._clear()
        return [(signature, row) for signature, rows in kept.items() for row in rows], offered

    def _clear(self) -> None:
        self._rows: dict[str, list[bytes]] = {}
        self._offered = self._count = self._size = 0
        self._chance = 1.0

    def _thin(self) -> None:
        self._chance *= _KEPT
        draw = self._random
        for rows in self._rows.values():
            rows[:] = [row for row in rows if draw() < _KEPT]
        self._count = sum(map(len, self._rows.values()))
        self._size = sum(sum(map(len, rows)) for rows in self._rows.values())
