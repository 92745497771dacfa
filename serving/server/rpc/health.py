"""grpc.health.v1. grpcio's own servicer lets one watcher that does not read block every check.

grpcio copies every message on one thread, so dozens of uploads of 10 MB or more can hold a check up
for a second or two. REST reads large uploads in turn, so /readyz is the better probe.
"""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor
from typing import Any

import grpc
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse

from widedeep.serving.runtime import Code, StatusError
from widedeep.serving.server.rpc.calls import Call, Calls

Send = Callable[[HealthCheckResponse | None], None]  # None ends the stream
_UNKNOWN = HealthCheckResponse.SERVICE_UNKNOWN


class Health:
    def __init__(
        self,
        services: Iterable[str],
        why_not_ready: Callable[[], str],
        calls: Calls,
        pool: Executor,
    ) -> None:
        self._services, self._calls, self._pool = {"", *services}, calls, pool
        self._why_not_ready, self._is_stopping = why_not_ready, False
        # Each watcher's call, and the status that it was last sent. One being sent to is left out.
        self._watchers: dict[Send, tuple[grpc.ServicerContext, int]] = {}

    def check(self, request: Any, context: grpc.ServicerContext) -> HealthCheckResponse:
        if request.service not in self._services:
            raise StatusError(f"There is no service {request.service!r}.", Code.NOT_FOUND)
        return HealthCheckResponse(status=self._status())

    def watch_handler(self) -> grpc.RpcMethodHandler:
        def watch(requests: Iterator[Any], context: grpc.ServicerContext, send: Send) -> None:
            call = self._calls.begin(context)
            if (request := call.read(requests)) is None:
                return send(None)
            known = request.service in self._services
            return self._tell(call, send, self._status() if known else _UNKNOWN)

        watch.experimental_non_blocking = True  # type: ignore[attr-defined]
        return grpc.stream_stream_rpc_method_handler(
            watch, HealthCheckRequest.FromString, HealthCheckResponse.SerializeToString
        )

    def tell_watchers(self) -> None:
        """Sends a status that has changed. Once the server is stopping, ends the streams too."""
        status = self._status()
        for send, (context, told) in self._watchers.copy().items():
            is_active = context.is_active()
            if is_active and not self._is_stopping and told in (status, _UNKNOWN):
                continue
            if self._watchers.pop(send, None) and is_active:
                self._pool.submit(self._update, context, send)

    def stop(self) -> None:
        self._is_stopping = True
        self.tell_watchers()

    def _status(self) -> int:
        is_ready = not (self._is_stopping or self._why_not_ready())
        return HealthCheckResponse.SERVING if is_ready else HealthCheckResponse.NOT_SERVING

    def _update(self, context: grpc.ServicerContext, send: Send) -> None:
        if self._is_stopping:
            send(HealthCheckResponse(status=self._status()))
            send(None)
        else:
            self._tell(self._calls.begin(context), send, self._status())

    def _tell(self, call: Call, send: Send, status: int) -> None:
        call.await_reader()
        send(HealthCheckResponse(status=status))
        self._calls.end(call)  # from here on it holds no thread, and may last
        self._watchers[send] = call.context, status
