"""The HTTP front end: aiohttp reads requests on a thread of its own, and a pool answers them."""

import asyncio
import gzip
import io
import logging
import threading
import zlib
from collections.abc import Coroutine
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from aiohttp import web

from widedeep.core import WideDeepError, logger
from widedeep.serving.runtime import Code, StatusError
from widedeep.serving.server.options import ServerOptions
from widedeep.serving.server.rest import api, json_values
from widedeep.serving.server.service import DRAIN_SECONDS, Service, error_text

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

# aiohttp logs a traceback for each caller that does not speak HTTP. `_answer` logs our faults.
_QUIET = logging.Logger("widedeep.http", logging.CRITICAL)


class RestServer:
    def __init__(
        self, options: ServerOptions, service: Service, metrics_path: str | None, threads: int
    ) -> None:
        self._options, self._service, self._metrics_path = options, service, metrics_path
        self._timeout = options.rest_api_timeout_in_ms / 1000
        self._pending = 0
        self._pool = ThreadPoolExecutor(threads, "widedeep-rest")
        application = web.Application(client_max_size=options.max_request_bytes)
        application.router.add_route("*", r"/{path:[\s\S]*}", self._handle)
        self._runner = web.AppRunner(
            application,
            access_log=None,
            logger=_QUIET,
            auto_decompress=False,
            shutdown_timeout=DRAIN_SECONDS,
        )
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._run_loop, daemon=True)
        self._thread.start()
        port = max(options.rest_api_port, 0)
        try:
            self.port: int = self._wait_for(self._listen(port))
        except OSError as error:
            self.close()
            message = f"Cannot listen on {options.address(port)}: {error}. See --rest_api_port."
            raise WideDeepError(message) from None

    def close(self) -> None:
        """Refuses new requests, and waits for those under way."""
        self._wait_for(self._runner.cleanup())
        self._pool.shutdown()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()

    def _run_loop(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:  # it ends leftover tasks
            runner.get_loop().run_forever()

    def _wait_for(self, work: Coroutine[Any, Any, Any]) -> Any:
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    async def _listen(self, port: int) -> int:
        await self._runner.setup()
        await web.TCPSite(self._runner, self._options.host, port, backlog=1024).start()
        return self._runner.addresses[0][1]

    async def _handle(self, request: web.Request) -> web.Response:
        if self._service.metrics and request.path == self._metrics_path:
            return web.Response(body=self._service.metrics.render(), content_type="text/plain")
        if not request.raw_path.startswith("/v1/"):
            raise web.HTTPNotFound
        if self._pending >= self._options.max_pending_requests:
            return _failure(429, f"{self._pending} requests are pending, which is the limit.")
        self._pending += 1
        try:
            async with asyncio.timeout(self._timeout):
                return await self._serve(request)
        except StatusError as error:
            return _failure(_HTTP_STATUS.get(error.code, 500), error_text(error))
        except web.HTTPRequestEntityTooLarge:
            limit = self._options.max_request_bytes
            return _failure(413, f"The body is over --max_request_bytes, which is {limit}.")
        except TimeoutError:
            return _failure(504, f"There was no answer within {self._timeout:g} s.")
        finally:
            self._pending -= 1

    async def _serve(self, request: web.Request) -> web.Response:
        limit = self._options.max_request_bytes
        if (size := request.content_length or 0) > limit:
            raise web.HTTPRequestEntityTooLarge(limit, size)
        body = await request.read()
        zipped = "gzip" in request.headers.get("Content-Encoding", "")
        arguments = request.method, request.raw_path, body, zipped
        reply = await self._loop.run_in_executor(self._pool, self._answer, *arguments)
        return web.Response(body=reply, content_type="application/json")

    def _answer(self, verb: str, path: str, body: bytes, zipped: bool) -> bytes:
        try:
            if zipped:
                body = _inflate(body, self._options.max_request_bytes)
            return json_values.dump(api.answer(self._service, verb, path, body, self._timeout))
        except StatusError:
            raise
        except Exception as error:
            logger.exception("%s %s failed.", verb, path)
            raise StatusError(repr(error), Code.INTERNAL) from None


def _inflate(body: bytes, limit: int) -> bytes:
    try:
        inflated = gzip.GzipFile(fileobj=io.BytesIO(body)).read(limit + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise StatusError(f"The body is not gzip data: {error}.") from None
    if len(inflated) > limit:
        raise StatusError(f"The body inflates past --max_request_bytes, which is {limit}.")
    return inflated


def _failure(status: int, message: str) -> web.Response:
    body = json_values.dump({"error": message})
    return web.Response(status=status, body=body, content_type="application/json")
