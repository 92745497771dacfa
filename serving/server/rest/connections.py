"""Closes HTTP connections that are idle or stalled, and those in the way of new ones."""

import asyncio
import ssl
import time
from collections import OrderedDict
from collections.abc import Callable
from typing import Any

from widedeep.serving.server.options import DRAIN_SECONDS, DRAIN_STALL_SECONDS, Limits
from widedeep.serving.server.rest.handshake import shake_hands

_PERIOD, _DRAIN_PERIOD = 0.5, 0.05  # seconds


class Connection(asyncio.Protocol):
    """Stands between a socket and aiohttp's protocol, and notes when the caller last moved."""

    transport: asyncio.Transport  # the socket's own, below any TLS

    def __init__(self, owner: "Connections", http: asyncio.Protocol) -> None:
        self._owner, self._http = owner, http
        self.moved_at = time.monotonic()
        self.is_new = True
        self.has_begun = False  # part of a request has arrived
        self.has_request = False  # its headers are whole, and its reply has not been sent
        self.is_served = False  # the caller is waiting for us
        self.unsent = 0
        self.lacks_certificate = False  # although the server asks for one
        self._handshake: asyncio.Task[None] | None = None  # while it lasts

    def begin_request(self) -> None:
        self.moved_at, self.has_request = time.monotonic(), True
        self._owner.spare.pop(self, None)

    def end_request(self) -> None:
        self.moved_at = time.monotonic()
        self.is_new = self.has_begun = self.has_request = False
        if self in self._owner.open:
            self._owner.spare[self] = None

    def connection_made(self, transport: Any) -> None:
        self.transport = transport
        if self._owner.tls:
            transport.pause_reading()
            self._handshake = asyncio.create_task(self._start_tls(self._owner.tls))
        else:
            self._http.connection_made(transport)
        self._owner.add(self)

    async def _start_tls(self, context: ssl.SSLContext) -> None:
        """Meanwhile the connection counts as one that has sent nothing."""
        try:
            secure, data = await shake_hands(self.transport, context)
        except OSError as error:
            self._owner.close(self)
            if isinstance(error, ssl.SSLError):  # not a probe that only connects
                self._owner.on_failed_handshake(error)
            return
        self._handshake = None
        is_asked = context.verify_mode != ssl.CERT_NONE
        self.lacks_certificate = is_asked and not secure.get_extra_info("peercert")
        secure.set_protocol(self)
        self._http.connection_made(secure)
        if data:
            self.data_received(data)

    def connection_lost(self, error: Exception | None) -> None:
        self._owner.forget(self)
        if not self._handshake:
            self._http.connection_lost(error)

    def data_received(self, data: bytes) -> None:
        if self.has_request or not self.has_begun:  # headers gain no time by trickling in
            self.moved_at, self.has_begun = time.monotonic(), True
        self._http.data_received(data)

    def eof_received(self) -> bool | None:
        return self._http.eof_received()

    def pause_writing(self) -> None:
        self._http.pause_writing()

    def resume_writing(self) -> None:
        self._http.resume_writing()


class Connections:
    def __init__(
        self,
        limits: Limits,
        make_http: Callable[[], asyncio.Protocol],
        tls: ssl.SSLContext | None,
        on_failed_handshake: Callable[[ssl.SSLError], None],
    ) -> None:
        self._limits, self._make_http = limits, make_http
        self.tls, self.on_failed_handshake = tls, on_failed_handshake
        self.open: set[Connection] = set()
        # Those with no request, the least recently used first.
        self.spare: OrderedDict[Connection, None] = OrderedDict()

    def make_protocol(self) -> Connection:
        return Connection(self, self._make_http())

    def add(self, connection: Connection) -> None:
        self.open.add(connection)
        self.spare[connection] = None
        if len(self.open) > self._limits.connections:
            self.close(next(iter(self.spare)))

    def forget(self, connection: Connection) -> None:
        self.open.discard(connection)
        self.spare.pop(connection, None)

    async def watch(self) -> None:
        while True:
            await asyncio.sleep(_PERIOD)
            self._sweep(draining_since=float("inf"))

    async def drain(self) -> None:
        """Returns once no request is under way, or time is up, with every connection closed."""
        start = time.monotonic()
        while True:
            await asyncio.sleep(_DRAIN_PERIOD)  # first, to read what has already arrived
            self._sweep(draining_since=start)
            if not self.open or time.monotonic() - start > DRAIN_SECONDS:
                break
        for connection in list(self.open):
            self.close(connection)

    def _sweep(self, draining_since: float) -> None:
        now, limits = time.monotonic(), self._limits
        for connection in list(self.open):
            unsent = connection.transport.get_write_buffer_size()
            if connection.is_served or unsent != connection.unsent:
                connection.moved_at, connection.unsent = now, unsent
            silence = now - connection.moved_at
            is_midway = connection.has_begun or connection.has_request or unsent > 0
            patience = (
                limits.stall_seconds if is_midway or connection.is_new else limits.idle_seconds
            )
            drain_patience = DRAIN_STALL_SECONDS if is_midway else 0
            if silence > patience or min(silence, now - draining_since) > drain_patience:
                self.close(connection)

    def close(self, connection: Connection) -> None:
        self.forget(connection)
        connection.transport.abort()  # `close` would wait for a reply to be read
