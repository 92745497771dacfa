"""The gRPC calls that are open, and whose turn it is to run.

grpcio waits for a call's message on a thread, so there can be a thread for every call: one that
stalls then keeps no other waiting. Predictions take turns once their messages have arrived.
"""

import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Iterator
from typing import Any

import grpc

from widedeep.serving.runtime import Code, StatusError
from widedeep.serving.server.backlog import Backlog
from widedeep.serving.server.pacer import Pacer

# Calls other than predictions are never refused. Past this many, the oldest is cancelled.
MAX_CONTROL_CALLS = 256
_CONGESTION_SECONDS = 1


class Call:
    def __init__(self, context: grpc.ServicerContext, is_prediction: bool) -> None:
        self.context, self.is_prediction = context, is_prediction
        # Set while it is the caller's move: to send a message, or to read a reply.
        self.waiting_since: float | None = time.monotonic()
        self.is_uploading = True
        self.uploaded = 0  # an estimate, in bytes
        self.delays_shutdown = True
        self.why_cancelled = ""  # if the server cancelled it

    def cancel(self, reason: str) -> None:
        self.why_cancelled = reason
        self.context.cancel()

    def read(self, messages: Iterator[Any]) -> Any:
        """The next message, or None if the caller sends no more."""
        self.waiting_since, self.is_uploading, self.uploaded = time.monotonic(), True, 0
        try:
            return next(messages, None)
        finally:
            self.waiting_since, self.is_uploading = None, False

    def await_reader(self) -> None:
        self.waiting_since, self.is_uploading = time.monotonic(), False


class Calls:
    def __init__(self, backlog: Backlog, pacer: Pacer, turns: int, readers: int) -> None:
        self.backlog, self._pacer, self._free_turns = backlog, pacer, turns
        self._lock = threading.Lock()
        self._open: set[Call] = set()
        self._control: OrderedDict[Call, None] = OrderedDict()
        self._queue: OrderedDict[Call, threading.Lock] = OrderedDict()
        self._running: set[Call] = set()
        self._free_readers, self._congested_until = readers, 0.0
        self._reader_left = threading.Condition(threading.Lock())

    def snapshot(self) -> list[Call]:
        with self._lock:
            return list(self._open)

    def begin(self, context: grpc.ServicerContext, is_prediction: bool = False) -> Call:
        """Tracks a call until its reply has been sent or it is cancelled."""
        call = Call(context, is_prediction)
        self.backlog.open(call)
        with self._lock:
            self._open.add(call)
            if not is_prediction:
                self._control[call] = None
                if len(self._control) > MAX_CONTROL_CALLS:
                    oldest, _ = self._control.popitem(last=False)
                    oldest.cancel(f"Over {MAX_CONTROL_CALLS} calls waited for their callers.")
        if not context.add_callback(lambda: self.end(call)):
            self.end(call)
        return call

    def end(self, call: Call) -> None:
        self.backlog.close(call)
        with self._lock:
            self._open.discard(call)
            self._control.pop(call, None)
            if woken := self._queue.pop(call, None):
                woken.release()

    def note_congestion(self) -> None:
        self._congested_until = time.monotonic() + _CONGESTION_SECONDS

    def read_in_turn(self, call: Call, messages: Iterator[bytes]) -> bytes | None:
        """While large uploads pour in, only a few are read at once, and the rest wait unsent.

        At other times there is no limit, or stalled uploads would take every place.
        """
        with self._reader_left:
            while (
                self._free_readers <= 0 and (left := self._congested_until - time.monotonic()) > 0
            ):
                if not call.context.is_active():
                    return None
                call.waiting_since, call.is_uploading = None, False
                self._reader_left.wait(left)
            self._free_readers -= 1
        try:
            return call.read(messages)
        finally:
            with self._reader_left:
                self._free_readers += 1
                self._reader_left.notify()

    def run_in_turn(self, call: Call, size: int, work: Callable[[], bytes]) -> bytes:
        """First come, first served. Nothing is run for a caller that has gone."""
        woken = None
        with self._lock:
            if self._free_turns:
                self._free_turns -= 1
                self._running.add(call)
            elif call in self._open:
                woken = self._queue[call] = threading.Lock()  # far cheaper than an Event
                woken.acquire()
        if woken:
            woken.acquire()
        try:
            with self._pacer.pace(size if call in self._open else 0):
                if call not in self._open or not call.context.time_remaining():
                    raise StatusError("The deadline passed in the queue.", Code.DEADLINE_EXCEEDED)
                return work()
        finally:
            self._pass_turn(call)

    def _pass_turn(self, call: Call) -> None:
        with self._lock:
            if call not in self._running:
                return
            self._running.remove(call)
            if self._queue:
                following, woken = self._queue.popitem(last=False)
                self._running.add(following)
                woken.release()
            else:
                self._free_turns += 1
