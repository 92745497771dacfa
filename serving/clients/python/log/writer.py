"""One process's queue of calls to log, and the thread that writes them."""

import atexit
import math
import multiprocessing.util
import threading
import time
import weakref
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from widedeep.core import logger
from widedeep.serving.clients.python.forks import PerProcess
from widedeep.serving.clients.python.log.files import RotatingFiles, day_of, recover
from widedeep.serving.clients.python.log.logged_call import LoggedCall

_QUEUE_BYTES = 64 * 2**20
_WRITE_BYTES = 2**20
# Calls gather for this long, which costs them less than waking the thread for each.
_GATHER_SECONDS = 0.1
_FLUSH_SECONDS = 5.0
_RECOVER_SECONDS = 30.0
# Longer than a file stays open, and than a warning is held back.
_IDLE_SECONDS = 90.0
# Python would let the thread keep the GIL from a call for 5 ms. It lets go much sooner, unless
# it is so far behind that it needs its full turn.
_TURN_SECONDS, _BEHIND_SECONDS = 0.0002, 0.5
_INTERVAL_SECONDS = 60.0


@dataclass
class _Flush:
    deadline: float
    done: threading.Event = field(default_factory=threading.Event)


class LogWriter:
    """Only its thread touches the disk. That starts on demand, and does not keep a client alive."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._files = folder, RotatingFiles(folder)
        # Reentrant, as a signal handler may close the client in the middle of a call.
        self._lock = threading.RLock()
        self._queue = deque[tuple[LoggedCall, int]]()
        self._queued_bytes = 0
        self._running = False
        self._wake = threading.Event()
        self._flush: _Flush | None = None
        self._turn_ends = 0.0
        # A Pool kills its workers as soon as it has their results.
        self._gathers = not multiprocessing.current_process().daemon
        self.dropped = RareWarning(
            "Dropped %(count)d call(s) from the log in %(folder)s: %(reason)s.", folder=folder
        )
        self._unpublished = RareWarning(
            "Could not finish %(count)d file(s) of the log in %(folder)s: %(reason)s.",
            folder=folder,
        )
        self._bad_labels = RareWarning(
            "Left a label, weight or group out of %(count)d logged call(s): %(reason)s."
        )
        _writers().add(self)

    def has_room(self) -> bool:
        """For one more call, of any size. If not, that call counts as dropped."""
        if self._queued_bytes < _QUEUE_BYTES:
            return True
        self.dropped.add("they come faster than the disk takes them")
        return False

    def put(self, call: LoggedCall) -> None:
        size = call.memory()
        with self._lock:
            self._start()
            self._queued_bytes += size
            self._queue.append((call, size))
        if not self._gathers:
            self._wake.set()

    def flush(self) -> None:
        """Waits until the queued calls can be read, but not again for a disk that still hangs."""
        flush = self.begin_flush()
        left = flush.deadline - time.monotonic()
        if left > 0 and not flush.done.wait(left):
            message = "The log in %s was not written within %g s. Its last calls may be lost."
            logger.warning(message, self._folder, _FLUSH_SECONDS)
        self._warn(at_once=True)

    def begin_flush(self) -> _Flush:
        with self._lock:
            flush = self._flush = self._flush or _Flush(time.monotonic() + _FLUSH_SECONDS)
            try:
                self._start()
            except RuntimeError:  # no thread can start, and without one nothing was queued
                self._flush = None
                flush.done.set()
        self._wake.set()
        return flush

    def _start(self) -> None:
        if self._running:
            return
        self._running = True
        try:
            threading.Thread(target=self._run, name="widedeep-log", daemon=True).start()
        except RuntimeError:
            self._running = False
            raise

    def _run(self) -> None:
        used_at = recover_at = time.monotonic()
        while True:
            self._wake.wait(_GATHER_SECONDS)
            self._wake.clear()
            flush, now = self._flush, time.monotonic()
            used_at = now if self._queue else used_at
            self._write_queued()
            if flush or self._files.is_due(time.time()):
                self._publish()
            if flush or now >= recover_at:
                recover(self._folder)
                recover_at = now + _RECOVER_SECONDS
            self._warn()
            with self._lock:
                if flush:
                    self._flush = None
                    flush.done.set()
                if (flush or now - used_at > _IDLE_SECONDS) and not (self._queue or self._flush):
                    self._running = False
                    return

    def _write_queued(self) -> None:
        """Several calls share a write, as each write gives up the GIL."""
        left = len(self._queue)
        self._turn_ends = time.monotonic() + _TURN_SECONDS
        while left:
            moment, pieces, calls, taken = self._queue[0][0].time, list[bytes](), 0, 0
            while (
                left and taken < _WRITE_BYTES and day_of(self._queue[0][0].time) == day_of(moment)
            ):
                call, size = self._queue.popleft()
                left, taken = left - 1, taken + size
                if encoded := self._encode(call):
                    pieces += encoded
                    calls += 1
            if self._files.is_due(moment):
                self._publish()
            try:
                if pieces:
                    self._files.append(pieces, moment)
            except Exception as error:
                self.dropped.add(str(error), calls)
            with self._lock:
                self._queued_bytes -= taken

    def _encode(self, call: LoggedCall) -> list[bytes]:
        """Nothing if the call cannot be logged, as when what it sent were no Examples."""
        pieces = []
        try:
            for piece in call.records():
                pieces.append(piece)
                self._let_calls_run(call)
        except Exception as error:
            self.dropped.add(repr(error))
            return []
        if call.labels and call.labels.fault:
            self._bad_labels.add(call.labels.fault)
        return pieces

    def _let_calls_run(self, current: LoggedCall) -> None:
        if time.monotonic() < self._turn_ends or self._flush or not self._gathers:
            return
        if time.time() - current.time < _BEHIND_SECONDS:
            time.sleep(0)
        self._turn_ends = time.monotonic() + _TURN_SECONDS

    def _publish(self) -> None:
        try:
            self._files.publish()
        except OSError as error:
            self._unpublished.add(str(error))

    def _warn(self, at_once: bool = False) -> None:
        for warning in (self.dropped, self._unpublished, self._bad_labels):
            warning.give(at_once)


_writers = PerProcess(weakref.WeakSet[LogWriter])


def _flush_all() -> None:
    writers = list(_writers())
    for writer in writers:  # so that their waits overlap
        writer.begin_flush()
    for writer in writers:
        writer.flush()


def _flush_at_worker_exit(_: object = None) -> None:
    """A multiprocessing child skips atexit, and starts by forgetting its parent's finalizers."""
    multiprocessing.util.Finalize(None, _flush_all, exitpriority=-1)


atexit.register(_flush_all)
_flush_at_worker_exit()
multiprocessing.util.register_after_fork(_writers, _flush_at_worker_exit)


class RareWarning:
    """Is given at most once a minute. `message` may use the keys `count` and `reason`."""

    def __init__(self, message: str, **values: object) -> None:
        self._message, self._values = message, values
        self._lock = threading.RLock()
        self._count, self._reason = 0, ""
        self._given_at = -math.inf

    def add(self, reason: str, count: int = 1) -> None:
        with self._lock:
            self._count, self._reason = self._count + count, reason
        self.give()

    def give(self, at_once: bool = False) -> None:
        """Reports what was added since the last warning, if anything."""
        with self._lock:
            now = time.monotonic()
            if not self._count or not (at_once or now - self._given_at >= _INTERVAL_SECONDS):
                return
            values = self._values | {"count": self._count, "reason": self._reason}
            self._count, self._given_at = 0, now
        with suppress(Exception):  # a handler may write to the same full disk
            logger.warning(self._message, values)
