"""Puts TLS on a connection that has been accepted.

asyncio's TLS listener would hide a connection until its handshake is over. Stalled handshakes would
then be beyond the limit on connections, and could take every file descriptor.
"""

import asyncio
import ssl
from typing import Any


class _EarlyData(asyncio.Protocol):
    """Keeps what arrives with the end of the handshake, before `start_tls` returns."""

    def __init__(self) -> None:
        self.chunks: list[bytes] = []

    def data_received(self, data: bytes) -> None:
        self.chunks.append(data)


async def shake_hands(socket: asyncio.Transport, context: ssl.SSLContext) -> tuple[Any, bytes]:
    """Returns the transport that encrypts, and the bytes that it has already decrypted."""
    secure, early = None, _EarlyData()
    if not socket.is_closing():
        loop = asyncio.get_running_loop()
        secure = await loop.start_tls(socket, early, context, server_side=True)
    if secure is None or secure.is_closing():
        raise ConnectionResetError
    return secure, b"".join(early.chunks)
