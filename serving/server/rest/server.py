"""The HTTP front end: aiohttp reads requests on a thread of its own, and a pool runs predictions.

The metrics page has a thread too. Every other request is answered on aiohttp's thread at once, so
it never waits behind a prediction or a scrape.
"""

import asyncio
import gzip
import io
import logging
import ssl
import threading
import time
import zlib
from collections.abc import Coroutine, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from aiohttp import web
from aiohttp.http import HttpProcessingError

from widedeep.core import WideDeepError
from widedeep.serving.runtime import Code, StatusError
from widedeep.serving.server.backlog import Backlog
from widedeep.serving.server.metrics import Metrics
from widedeep.serving.server.options import Limits, ServerOptions
from widedeep.serving.server.pacer import LARGE_BYTES
from widedeep.serving.server.reasons import RequestError, internal_error
from widedeep.serving.server.request_record import RequestRecord
from widedeep.serving.server.rest import api, json_values
from widedeep.serving.server.rest.connections import Connection, Connections
from widedeep.serving.server.rest.json_values import Text
from widedeep.serving.server.service import Service, error_text

_HTTP_STATUS = {
    **dict.fromkeys((Code.INVALID_ARGUMENT, Code.FAILED_PRECONDITION, Code.OUT_OF_RANGE), 400),
    Code.UNAUTHENTICATED: 401,
    Code.PERMISSION_DENIED: 403,
    Code.NOT_FOUND: 404,
    Code.ALREADY_EXISTS: 409,
    Code.ABORTED: 409,
    Code.RESOURCE_EXHAUSTED: 429,
    Code.CANCELLED: 499,
    Code.UNIMPLEMENTED: 501,
    Code.UNAVAILABLE: 503,
    Code.DEADLINE_EXCEEDED: 504,
}

_LISTEN_BACKLOG = 4096
_WRITE_BYTES = 2**20
_READS_AT_ONCE = 2  # of large uploads, each time round the loop
# asyncio keeps 256 KiB for each TLS connection. Twice --max_pending_requests counts if it is more.
_TLS_CONNECTIONS = 2048
_PROBES = ("/healthz", "/readyz")


class _BadHttpLog(logging.Handler):
    """aiohttp answers a caller that does not speak HTTP by itself, and tells only its logger."""

    def __init__(self, service: Service) -> None:
        super().__init__()
        self._service = service

    def emit(self, entry: logging.LogRecord) -> None:
        if entry.exc_info and isinstance(error := entry.exc_info[1], HttpProcessingError):
            failure = StatusError(f"The request is not valid HTTP: {type(error).__name__}.")
            self._service.finish(RequestRecord("REST", ""), failure)


@dataclass
class _PendingPost:
    route: api.Route
    zipped: bool
    deadline: float
    chunks: list[bytes] = field(default_factory=list)
    size: int = 0


class _LongReply(web.StreamResponse):
    """Is written a piece at a time, as aiohttp and the transport would each copy a whole body."""

    def __init__(self, text: Text) -> None:
        super().__init__()
        self._text = text
        self.content_type, self.content_length = "application/json", sum(map(len, text))

    def pieces(self) -> Iterator[memoryview]:
        while self._text:
            part = memoryview(self._text.pop(0))
            yield from (part[at : at + _WRITE_BYTES] for at in range(0, len(part), _WRITE_BYTES))


class RestServer:
    def __init__(
        self,
        options: ServerOptions,
        limits: Limits,
        service: Service,
        metrics_path: str | None,
        tls: ssl.SSLContext | None,
        threads: int,
    ) -> None:
        if tls:
            most = max(_TLS_CONNECTIONS, 2 * limits.pending_requests)
            limits = replace(limits, connections=min(limits.connections, most))
        self._limits, self._service, self._metrics_path = limits, service, metrics_path
        self._timeout = options.rest_api_timeout_in_ms / 1000
        most_requests = min(limits.pending_requests, limits.busy_connections)
        self._backlog = Backlog(most_requests, limits.pending_bytes)
        self._pool = ThreadPoolExecutor(threads, "widedeep-rest")
        self._scrapes = ThreadPoolExecutor(1, "widedeep-metrics")
        self._entrance, self._is_stopping = asyncio.Lock(), False
        self._readers = asyncio.Semaphore(_READS_AT_ONCE)
        application = web.Application()
        application.router.add_route("*", r"/{path:[\s\S]*}", self._handle)
        http_log = logging.Logger("widedeep.http")  # it has no parent, so it prints nothing
        http_log.addHandler(_BadHttpLog(service))
        self._runner = web.AppRunner(
            application,
            access_log=None,
            logger=http_log,
            auto_decompress=False,
            lingering_time=0,  # `_discard_body` does this, in turn with other uploads
            handler_cancellation=True,  # so that nothing is run for a caller that has gone
            keepalive_timeout=2 * limits.idle_seconds,  # `Connections` closes them before this
        )
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._run_loop, daemon=True)
        self._thread.start()
        port = max(options.rest_api_port, 0)
        try:
            self.port: int = self._wait_for(self._listen(options.host, port, tls))
        except OSError as error:
            self._release()
            message = f"Cannot listen on {options.address(port)}: {error}. See --rest_api_port."
            raise WideDeepError(message) from None

    def close(self) -> None:
        """Refuses new connections, and waits for the requests under way."""
        self._wait_for(self._drain())
        self._release()

    def _release(self) -> None:
        self._wait_for(self._runner.cleanup())
        self._pool.shutdown()
        self._scrapes.shutdown()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()

    def _run_loop(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:  # it ends leftover tasks
            runner.get_loop().run_forever()

    def _wait_for(self, work: Coroutine[Any, Any, Any]) -> Any:
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    async def _listen(self, host: str, port: int, tls: ssl.SSLContext | None) -> int:
        await self._runner.setup()
        assert self._runner.server
        self._connections = Connections(self._limits, self._runner.server, tls, self._log_handshake)
        # asyncio accepts `backlog` connections at a time, before any old one can make way. So that
        # number is kept small beside the descriptors to spare, and the kernel's queue set apart.
        at_once = min(max(self._limits.connections // 16, 1), 256)
        factory = self._connections.make_protocol
        self._listener = await self._loop.create_server(factory, host, port, backlog=at_once)
        for listening in self._listener.sockets:
            with listening.dup() as copy:
                copy.listen(_LISTEN_BACKLOG)
        self._watcher = asyncio.create_task(self._connections.watch())
        return self._listener.sockets[0].getsockname()[1]

    def _log_handshake(self, error: ssl.SSLError) -> None:
        cause = getattr(error, "verify_message", error.reason)
        if cause == "HTTP_REQUEST":
            cause = "the caller used http:// in place of https://"
        failure = StatusError(f"The TLS handshake failed: {cause}.", Code.UNAUTHENTICATED)
        self._service.finish(RequestRecord("REST", ""), failure)

    async def _drain(self) -> None:
        self._is_stopping = True
        self._listener.close()
        await self._connections.drain()

    async def _handle(self, request: web.Request) -> web.StreamResponse:
        connection = request.transport and request.transport.get_protocol()
        if not isinstance(connection, Connection):
            raise ConnectionResetError
        connection.begin_request()
        self._backlog.open(connection)
        try:
            response = await self._respond(request, connection)
            if self._is_stopping or not request.content.is_eof():
                response.force_close()
            await response.prepare(request)
            for piece in response.pieces() if isinstance(response, _LongReply) else ():
                await response.write(piece)
                connection.moved_at = time.monotonic()
            await response.write_eof()  # here, so that a reply counts until it has been read
        finally:
            self._backlog.close(connection)
            connection.end_request()
        if not request.content.is_eof():
            await self._discard_body(request)
        return response

    async def _read(self, request: web.Request) -> bytes:
        """Large uploads take turns. Read all at once, they would hold a health check up."""
        chunk = await request.content.readany()
        if len(chunk) >= LARGE_BYTES and not request.content.is_eof():
            async with self._readers:
                await asyncio.sleep(0)
        return chunk

    async def _discard_body(self, request: web.Request) -> None:
        """Many callers read no reply until they have sent all, and would miss their refusal."""
        with suppress(TimeoutError):
            async with asyncio.timeout(self._timeout):
                while await self._read(request):
                    pass

    async def _respond(self, request: web.Request, connection: Connection) -> web.StreamResponse:
        if request.path in _PROBES:
            return self._probe(request.path, connection)
        if connection.lacks_certificate:
            error = StatusError("The server needs a client certificate.", Code.UNAUTHENTICATED)
            self._service.finish(api.unrouted(request.method, request.raw_path), error)
            return _failure(error)
        if self._service.metrics and request.path == self._metrics_path:
            return await self._scrape(self._service.metrics, connection)
        if not request.raw_path.startswith("/v1/"):
            error = StatusError("There is no such page.", Code.NOT_FOUND)
            self._service.finish(api.unrouted(request.method, request.raw_path), error)
            return web.Response(status=404, text="404: Not Found")
        return await self._call_model(request, connection)

    async def _call_model(self, request: web.Request, connection: Connection) -> web.StreamResponse:
        route = api.read_route(request.method, request.raw_path)
        try:
            if request.method == "POST":
                async with asyncio.timeout(self._timeout):
                    reply = await self._predict(request, route, connection)
            else:
                reply = self._answer(route, b"", self._timeout)
        except StatusError as error:
            return _failure(self._note_failure(route, error))
        except web.HTTPRequestEntityTooLarge:
            message = (
                f"The body is over --max_request_bytes, which is {self._limits.request_bytes}."
            )
            return _failure(
                self._note_failure(route, StatusError(message, Code.RESOURCE_EXHAUSTED)), 413
            )
        except TimeoutError:
            message = f"There was no answer within {self._timeout:g} s."
            return _failure(self._note_failure(route, StatusError(message, Code.DEADLINE_EXCEEDED)))
        except BaseException:  # aiohttp cancels the handler, or fails its read
            message = "The caller gave up or stalled, or its upload broke off."
            self._note_failure(route, StatusError(message, Code.CANCELLED))
            raise
        self._service.count(route.model_name, Code.OK)
        self._service.finish(route.record, None)
        if sum(map(len, reply)) > _WRITE_BYTES:
            return _LongReply(reply)
        return web.Response(body=b"".join(reply), content_type="application/json")

    def _note_failure(self, route: api.Route, error: StatusError) -> StatusError:
        self._service.count(route.model_name, error.code)
        self._service.finish(route.record, error)
        return error

    async def _scrape(self, metrics: Metrics, connection: Connection) -> web.Response:
        connection.is_served = True
        try:
            page = await self._loop.run_in_executor(self._scrapes, metrics.render)
        except Exception as fault:
            self._service.finish(RequestRecord("REST", "metrics"), error := internal_error(fault))
            return _failure(error)
        finally:
            connection.is_served = False
        return web.Response(body=page, content_type="text/plain", charset="utf-8")

    def _probe(self, path: str, connection: Connection) -> web.Response:
        """A 503 here is an answer, so it is not logged as a failure."""
        if path == "/readyz":
            if self._is_stopping:
                return web.Response(status=503, text="The server is stopping.\n")
            if reason := self._service.why_not_ready():
                reason = "Not ready." if connection.lacks_certificate else reason  # it names models
                return web.Response(status=503, text=f"{reason}\n")
        return web.Response(text="ok\n")

    async def _predict(
        self, request: web.Request, route: api.Route, connection: Connection
    ) -> Text:
        limit = self._limits.request_bytes
        if (size := request.content_length or 0) > limit:
            raise web.HTTPRequestEntityTooLarge(limit, size)
        self._backlog.admit(connection, size)
        zipped = "gzip" in request.headers.get("Content-Encoding", "")
        job = _PendingPost(route, zipped, time.monotonic() + self._timeout)
        try:
            while chunk := await self._read(request):
                job.size += len(chunk)
                if job.size > limit:
                    raise web.HTTPRequestEntityTooLarge(limit, job.size)
                self._backlog.hold_body(connection, job.size)
                job.chunks.append(chunk)
            connection.is_served = True
            if job.size >= LARGE_BYTES:
                # One each time round the loop, as starting a thread is slow while others are busy.
                async with self._entrance:
                    await asyncio.sleep(0)
            reply = await self._loop.run_in_executor(self._pool, self._run, job)
        finally:
            connection.is_served = False
            job.deadline, job.chunks = 0, []  # the pool may still hold an abandoned job
        self._backlog.hold(connection, sum(map(len, reply)))
        return reply

    def _run(self, job: _PendingPost) -> Text:
        limit = self._limits.request_bytes
        with self._service.pacer.pace(limit if job.zipped else job.size):
            body, job.chunks = b"".join(job.chunks), []
            if (left := job.deadline - time.monotonic()) <= 0:
                raise TimeoutError
            return self._answer(job.route, _inflate(body, limit) if job.zipped else body, left)

    def _answer(self, route: api.Route, body: bytes, timeout: float) -> Text:
        try:
            return api.answer(self._service, route, body, timeout)
        except StatusError:
            raise
        except Exception as error:
            raise internal_error(error) from None


def _inflate(body: bytes, limit: int) -> bytes:
    try:
        inflated = gzip.GzipFile(fileobj=io.BytesIO(body)).read(limit + 1)
    except (OSError, EOFError, zlib.error) as error:
        reason = "The body is not gzip data"  # the error quotes its first bytes
        raise RequestError(f"{reason}: {error}.", reason=f"{reason}.") from None
    if len(inflated) > limit:
        raise StatusError(f"The body inflates past --max_request_bytes, which is {limit}.")
    return inflated


def _failure(error: StatusError, status: int | None = None) -> web.Response:
    body = json_values.dump({"error": error_text(error)})
    status = status or _HTTP_STATUS.get(error.code, 500)
    return web.Response(status=status, body=body, content_type="application/json")
