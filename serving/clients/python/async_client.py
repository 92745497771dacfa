"""`Client` for asyncio."""

import asyncio
import contextvars
import functools
import inspect
import threading
import weakref
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from typing import Any, Self, TypeVar

from widedeep.core import Schema
from widedeep.core.schema import DEFAULT_K
from widedeep.serving.clients.python import cancellation
from widedeep.serving.clients.python.cancellation import Cancellation
from widedeep.serving.clients.python.client import Client
from widedeep.serving.clients.python.forks import PerProcess
from widedeep.serving.clients.python.log.call_log import checked_folder
from widedeep.serving.clients.python.log.request_ids import RequestId
from widedeep.serving.clients.python.protocol import (
    MAX_CALLS,
    Prediction,
    ServingError,
    VersionStatus,
)
from widedeep.serving.clients.python.recommending import Recommendation
from widedeep.serving.clients.python.workers import WorkerThreads

T = TypeVar("T")

_ARGUMENTS = inspect.signature(Client)


class AsyncClient(AbstractAsyncContextManager["AsyncClient"]):
    """`Client` for asyncio. It takes the same arguments, and has the same calls as coroutines.

        async with AsyncClient("localhost:8500", "census") as client:
            (await client.predict({"age": 39, "education": "Bachelors"}))["probabilities"]

    Each call runs on one of the client's own threads, as encoding rows would hold up the loop too.
    Up to 100 calls are under way at once, and others wait their turn. `timeout` does not count that
    wait, but `asyncio.timeout` does. A cancelled call returns at once, and sends no further
    request.

    Args:
        target: `host:port` for gRPC, or an `http://` or `https://` URL for REST.
        model_name: The name under which the model is served.
        options: The other arguments of `Client`. `log_to` and `log_rate` are checked at once. The
            others are checked by `async with`, or else by the first call.
    """

    def __init__(self, target: str, model_name: str, **options: Any) -> None:
        options["log_to"] = checked_folder(options.get("log_to"), options.get("log_rate", 1.0))
        self._arguments = _ARGUMENTS.bind(target, model_name, **options)
        self._client: Client | None = None
        self._closed = False
        self._opening = PerProcess(threading.Lock)
        self._calls = PerProcess(set[Cancellation])
        threads = self._threads = PerProcess(lambda: WorkerThreads(MAX_CALLS))
        weakref.finalize(self, lambda: threads().stop())

    async def predict(self, rows: Any, *, request_id: RequestId = None) -> Prediction:
        """As `Client.predict`. Leave `rows` unchanged until it returns."""
        return await self._run(lambda client: client.predict(rows, request_id=request_id))

    async def rank(
        self, context: Any, candidates: Any, *, request_id: RequestId = None
    ) -> Prediction:
        """As `Client.rank`."""
        return await self._run(
            lambda client: client.rank(context, candidates, request_id=request_id)
        )

    async def recommend(
        self, context: Any, k: int = DEFAULT_K, exclude: Any = ()
    ) -> Recommendation:
        """As `Client.recommend`."""
        return await self._run(lambda client: client.recommend(context, k, exclude))

    async def encode(self, rows: Any) -> list[bytes]:
        """As `Client.encode`."""
        return await self._run(lambda client: client.encode(rows))

    async def status(self) -> list[VersionStatus]:
        """As `Client.status`."""
        return await self._run(lambda client: client.status())

    async def schema(self) -> Schema | None:
        """As `Client.schema`."""
        return await self._run(lambda client: client.schema())

    async def wait_until_ready(self, timeout: float = 60.0) -> None:
        """As `Client.wait_until_ready`."""
        await self._run(lambda client: client.wait_until_ready(timeout))

    async def close(self) -> None:
        """Cancels the calls under way, closes the connection, and finishes the log.

        A call that had more to do raises `ServingError` with `CANCELLED`.
        """
        self._closed = True
        for call in list(self._calls()):
            call.cancel()
        self._threads().stop()
        await asyncio.shield(asyncio.to_thread(self._close_client))

    async def __aenter__(self) -> Self:
        await self._run(lambda client: None)
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def _run(self, call: Callable[[Client], T]) -> T:
        if self._closed:
            raise ServingError("CANCELLED", "The client is closed.")
        this_call, context = Cancellation(), contextvars.copy_context()
        context.run(cancellation.CURRENT.set, this_call)
        self._calls().add(this_call)
        try:
            job = functools.partial(context.run, lambda: call(self._open_client()))
            return await asyncio.wrap_future(self._threads().submit(job))
        except asyncio.CancelledError:
            this_call.cancel()
            raise
        finally:
            self._calls().discard(this_call)

    def _open_client(self) -> Client:
        """Making a client imports its transport and reads its TLS files."""
        with self._opening():
            cancellation.check()
            self._client = self._client or Client(*self._arguments.args, **self._arguments.kwargs)
            return self._client

    def _close_client(self) -> None:
        with self._opening():
            if self._client:
                self._client.close()
