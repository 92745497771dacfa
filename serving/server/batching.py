"""Merges concurrent requests into one run of the graph.

There are no batch threads. The caller that opens a batch waits for it to fill and then runs it,
so a request that finds the server idle changes no thread.

Python hands over requests one at a time, more slowly than the graph runs a few rows, so no queue
forms by itself. A small batch therefore waits for as many requests as were last under way at once.
"""

import threading
import time
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

import numpy as np

from widedeep.serving.runtime import Code, SavedModel, StatusError
from widedeep.serving.server.reasons import RequestError

Feeds = dict[str, np.ndarray]
# In a batch of lists, counting each as the longest, to which the graph pads them.
_BATCH_CANDIDATES = 4096
# The wait for more requests ends at this many rows, at a pause between requests, and after this
# long plus one pause in any case. A caller that is alone does not wait.
_ENOUGH_ROWS, _PAUSE_SECONDS, _GATHERING_SECONDS = 32, 0.005, 0.025


@dataclass(frozen=True)
class BatchingParameters:
    request_rows: int  # the most in one request
    batch_rows: int  # the most in one run
    queued_rows: int  # the most that may wait for one model version
    wait_seconds: float
    threads: int
    allowed_sizes: Sequence[int] = ()


@dataclass
class _PendingBatch:
    requests: list[Feeds] = field(default_factory=list)
    rows: int = 0
    candidates: int = 0  # in its longest list
    full: threading.Event = field(default_factory=threading.Event)
    gathered: threading.Event = field(default_factory=threading.Event)
    done: threading.Event = field(default_factory=threading.Event)
    outputs: list[np.ndarray] | None = None  # None after a failure


class Batcher:
    def __init__(self, parameters: BatchingParameters) -> None:
        self._parameters = parameters
        self._slots = threading.Semaphore(parameters.threads)
        self._lock = threading.Lock()
        self._open: dict[Hashable, _PendingBatch] = {}
        self._queued: Counter[SavedModel] = Counter()
        # The requests that wait or run, and how many did when the last batch ended.
        self._under_way: Counter[SavedModel] = Counter()
        self._expected = WeakKeyDictionary[SavedModel, int]()

    @property
    def batch_rows(self) -> int:
        return self._parameters.batch_rows

    def check_rows(self, rows: int) -> None:
        if rows > (limit := self._parameters.request_rows):
            raise RequestError(f"The request has {rows} rows, but max_batch_size is {limit}.")

    def run(
        self, model: SavedModel, feeds: Feeds, fetches: Sequence[str], candidates: int = 0
    ) -> list[np.ndarray]:
        """If the rows are lists, of at most `candidates`, there must be at most `batch_rows`."""
        lengths = {value.shape[:1] for value in feeds.values()}
        if len(lengths) != 1 or lengths == {()}:
            raise RequestError("With batching on, all inputs need the same first dimension.")
        ((rows,),) = lengths
        self.check_rows(rows)
        if rows <= (step := self._parameters.batch_rows):
            return self._submit(model, feeds, fetches, rows, candidates)
        parts = [
            self.run(model, {name: value[at : at + step] for name, value in feeds.items()}, fetches)
            for at in range(0, rows, step)
        ]
        return [np.concatenate(pieces) for pieces in zip(*parts, strict=True)]

    def _submit(
        self, model: SavedModel, feeds: Feeds, fetches: Sequence[str], rows: int, candidates: int
    ) -> list[np.ndarray]:
        # Only requests of one shape and type are merged, so no row is ever padded or cast.
        layout = frozenset((name, value.dtype, value.shape[1:]) for name, value in feeds.items())
        key = (model, layout, tuple(fetches))
        with self._lock:
            if self._queued[model] + rows > self._parameters.queued_rows:
                raise RequestError("The batching queue is full.", Code.UNAVAILABLE)
            self._queued[model] += rows
            self._under_way[model] += 1
            batch = self._open.get(key)
            if batch is None or not self._has_room(batch, rows, candidates):
                if batch is not None:
                    batch.full.set()
                    batch.gathered.set()
                batch = self._open[key] = _PendingBatch()
            leads, start = not batch.requests, batch.rows
            batch.requests.append(feeds)
            batch.rows += rows
            batch.candidates = max(batch.candidates, candidates)
            if not self._has_room(batch, 1, 0):
                batch.full.set()
            is_large = batch.full.is_set() or candidates or batch.rows >= _ENOUGH_ROWS
            if is_large or len(batch.requests) >= self._expected.get(model, 1):
                batch.gathered.set()
        if leads:
            self._lead(key, batch, model, fetches)
        else:
            batch.done.wait()
        if batch.outputs is None:
            # One of the requests was bad, so each runs again on its own.
            return self._execute(model, [feeds], fetches, rows, candidates)
        return [output[start : start + rows] for output in batch.outputs]

    def _has_room(self, batch: _PendingBatch, rows: int, candidates: int) -> bool:
        rows += batch.rows
        padded = rows * max(batch.candidates, candidates)
        return rows <= self._parameters.batch_rows and padded <= _BATCH_CANDIDATES

    def _lead(
        self, key: Hashable, batch: _PendingBatch, model: SavedModel, fetches: Sequence[str]
    ) -> None:
        batch.full.wait(self._parameters.wait_seconds)
        _gather(batch)
        with self._slots:
            with self._lock:
                if self._open.get(key) is batch:
                    del self._open[key]
                self._queued -= Counter({model: batch.rows})
            try:
                batch.outputs = self._execute(
                    model, batch.requests, fetches, batch.rows, batch.candidates
                )
            except StatusError:
                if len(batch.requests) == 1:
                    raise
            finally:
                with self._lock:
                    self._expected[model] = self._under_way[model]
                    self._under_way -= Counter({model: len(batch.requests)})
                batch.done.set()

    def _execute(
        self,
        model: SavedModel,
        requests: list[Feeds],
        fetches: Sequence[str],
        rows: int,
        candidates: int,
    ) -> list[np.ndarray]:
        # Each copy of a list would cost as much as all its candidates.
        allowed = () if candidates else self._parameters.allowed_sizes
        size = next((size for size in allowed if size >= rows > 0), rows)
        merged = {}
        for name in requests[0]:
            value = np.concatenate([request[name] for request in requests])
            merged[name] = np.resize(value, (size, *value.shape[1:])) if size > rows else value
        outputs = model.run_tensors(merged, fetches)
        if any(output.shape[:1] != (size,) for output in outputs):
            message = "With batching on, every output needs the inputs' first dimension."
            raise RequestError(message, Code.FAILED_PRECONDITION)
        return [output[:rows] for output in outputs]


def _gather(batch: _PendingBatch) -> None:
    deadline, seen = time.monotonic() + _GATHERING_SECONDS, 0
    while seen < (seen := len(batch.requests)) and time.monotonic() < deadline:
        if batch.gathered.wait(_PAUSE_SECONDS):
            return
