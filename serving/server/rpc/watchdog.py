"""The threads that run gRPC calls, and the one that ends stalled calls to keep room for new.

The watchdog learns of connections by asking Linux several times a second. Between two looks, a
burst of connections can be refused, and uploads can pass --max_pending_bytes by what arrives and by
what gRPC buffers of calls not yet read. On other systems and on a UNIX socket it learns nothing: a
stalled call lasts for the idle timeout, an upload counts once whole, and no connection makes way.
"""

import threading
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any

from widedeep.serving.server.options import DRAIN_STALL_SECONDS, Limits
from widedeep.serving.server.rpc import sockets
from widedeep.serving.server.rpc.calls import Call, Calls
from widedeep.serving.server.rpc.health import Health
from widedeep.serving.server.rpc.sockets import Peer, TcpConnection

_MAX_WAIT_SECONDS = 0.25
_PERIOD = 0.1  # seconds
_CONGESTION_BYTES = 2**20  # for one upload, between inspections
_CPU_SHARE = 0.02  # with very many connections, inspections are spaced out towards this


class PredictionPool(ThreadPoolExecutor):
    """A few threads, which cost less CPU than one a call for as long as they keep up.

    A call in the queue has not been read, counted or timed. So once it has waited, or slow uploads
    hold these threads, it moves to a thread of its own in `overflow`.
    """

    def __init__(self, threads: int, overflow: Executor) -> None:
        super().__init__(threads, "widedeep-grpc")
        self._overflow, self._is_bypassed = overflow, False
        self._jobs: dict[Future[Any], tuple[float, Callable[[], Any]]] = {}

    @property
    def has_work(self) -> bool:
        return bool(self._jobs)

    def submit(self, function: Callable[..., Any], /, *arguments: Any, **named: Any) -> Future[Any]:
        job = partial(function, *arguments, **named)
        return self._start(self._overflow if self._is_bypassed else super(), job)

    def relieve(self, has_slow_uploads: bool) -> None:
        self._is_bypassed = has_slow_uploads
        cutoff = time.monotonic() - (0 if has_slow_uploads else _MAX_WAIT_SECONDS)
        for future, (submitted, job) in self._jobs.copy().items():
            if submitted < cutoff and future.cancel():
                self._start(self._overflow, job)

    def _start(self, pool: Any, job: Callable[[], Any]) -> Future[Any]:
        future = pool.submit(job)
        self._jobs[future] = (float("inf") if pool is self._overflow else time.monotonic()), job
        future.add_done_callback(self._jobs.pop)
        return future


class Watchdog:
    def __init__(
        self, calls: Calls, pool: PredictionPool, health: Health, port: int, limits: Limits
    ) -> None:
        self._health = health
        self._calls, self._pool, self._port, self._limits = calls, pool, port, limits
        self._connections: dict[Peer, TcpConnection] = {}
        self._draining_since = float("inf")
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._loop, name="widedeep-watchdog", daemon=True)
        self._thread.start()

    def drain(self) -> None:
        self._draining_since = time.monotonic()

    def close(self) -> None:
        self._closed.set()
        self._thread.join()

    def _loop(self) -> None:
        next_inspection = 0.0
        while not self._closed.wait(_PERIOD):
            now, cpu_time = time.monotonic(), time.thread_time()
            if now >= next_inspection:
                with suppress(OSError):  # no descriptor is free to list the others with
                    self._inspect()
                next_inspection = now + min((time.thread_time() - cpu_time) / _CPU_SHARE, 0.5)
            calls = [call for call in self._calls.snapshot() if call.is_prediction]
            uploads = [call.waiting_since or now for call in calls if call.is_uploading]
            self._pool.relieve(has_slow_uploads=min(uploads, default=now) < now - _PERIOD)
            self._health.tell_watchers()

    def _inspect(self) -> None:
        previous, self._connections = self._connections, sockets.connections_to(self._port)
        by_peer: dict[Peer | None, list[Call]] = defaultdict(list)
        for call in self._calls.snapshot():
            by_peer[sockets.parse_peer(call.context.peer())].append(call)
        for peer, calls in by_peer.items():
            connection = self._connections.get(peer) if peer else None
            self._cancel_stalled(calls, connection.silence if connection else 0)
            if connection:
                last = previous.get(connection.peer)
                self._charge(calls, connection.received - (last.received if last else 0))
        self._shed_uploads()
        self._shed_connections(by_peer)

    def _cancel_stalled(self, calls: list[Call], silence: float) -> None:
        now = time.monotonic()
        for call in calls:
            if (since := call.waiting_since) is None:
                continue
            stalled = min(now - since, silence)
            if (
                stalled > self._limits.stall_seconds
                or min(stalled, now - self._draining_since) > DRAIN_STALL_SECONDS
                or now - since > self._limits.idle_seconds  # other calls may hide its silence
            ):
                call.cancel("The caller stalled.")

    def _charge(self, calls: list[Call], received: int) -> None:
        """A message's size is known only once it is whole, so uploads share what has come in."""
        uploads = [call for call in calls if call.is_uploading]
        share = max(received, 0) // len(uploads) if uploads else 0
        if share > _CONGESTION_BYTES:
            self._calls.note_congestion()
        for call in uploads:
            call.uploaded = min(call.uploaded + share, self._limits.request_bytes)
            if call.is_uploading:
                self._calls.backlog.hold(call, call.uploaded)

    def _shed_uploads(self) -> None:
        backlog = self._calls.backlog
        if backlog.excess <= 0:
            return
        # A call that has only just begun may be a health check, with nothing to give back.
        old = time.monotonic() - 1
        uploads = [
            call
            for call in self._calls.snapshot()
            if call.is_uploading and call.uploaded
            if call.is_prediction or (call.waiting_since or old) < old
        ]
        for call in sorted(uploads, key=lambda call: call.uploaded):  # so that some get through
            if backlog.excess > 0:
                call.cancel("Uploads under way fill --max_pending_bytes.")
                backlog.close(call)

    def _shed_connections(self, by_peer: dict[Peer | None, list[Call]]) -> None:
        """grpcio refuses connections past its limit, so the quietest make way before that."""
        surplus = len(self._connections) - self._limits.busy_connections
        if surplus <= 0:
            return
        candidates = [
            connection
            for peer, connection in self._connections.items()
            if all(call.waiting_since for call in by_peer.get(peer, ()))
        ]
        candidates.sort(key=lambda connection: connection.silence, reverse=True)
        spared = self._limits.connections // 8  # the newest may be about to call
        for connection in candidates[: max(min(surplus, len(candidates) - spared), 0)]:
            connection.close()
