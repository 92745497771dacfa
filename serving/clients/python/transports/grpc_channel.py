"""A gRPC channel that can be inherited through a fork.

grpcio prepares for a fork only if no thread is inside a call. Otherwise the child may crash or
hang, and with GRPC_ENABLE_FORK_SUPPORT=1 the parent may hang too. So a fork waits for the calls.
"""

import os
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any

import grpc

from widedeep.core import WideDeepError
from widedeep.serving.clients.python import cancellation
from widedeep.serving.clients.python.forks import PerProcess
from widedeep.serving.clients.python.protocol import ServingError

_OPTIONS = [
    ("grpc.max_receive_message_length", -1),
    # By default a channel waits up to two minutes before it looks for a restarted server.
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
    # Else a child's new channel is handed its parent's connection to the same target.
    ("grpc.use_local_subchannel_pool", 1),
]
# How long a fork waits for calls to end, before it cancels them and they are sent again.
_FORK_WAIT_SECONDS = 1.0
# For this process and each ancestor that has used gRPC, a channel that never connects. Once its
# last channel is closed gRPC shuts down in the background, and a fork at that moment can hang.
_started_in: dict[int, grpc.Channel] = {}


class Channel:
    """One process's channel. It is opened on first use, which is when gRPC starts its threads."""

    def __init__(self, target: str, credentials: Callable[[], grpc.ChannelCredentials] | None):
        self._target = target
        self._credentials = credentials
        self._open: grpc.Channel | None = None
        self._closed = False
        self._barrier = _barrier()

    def call(
        self, path: str, request: bytes, headers: Sequence[tuple[str, str]], timeout: float
    ) -> bytes:
        deadline, barrier = time.monotonic() + timeout, self._barrier
        while True:
            with barrier.changed:
                barrier.changed.wait_for(lambda: not barrier.forks)
                if self._closed:
                    raise ServingError("CANCELLED", "The client is closed.")
                channel = self._open = self._open or self._connect()
                barrier.busy.append(self)
            try:
                left = max(deadline - time.monotonic(), 0.001)
                return _invoke(channel.unary_unary(path), request, timeout=left, metadata=headers)
            except grpc.RpcError as error:
                if channel is self._open:
                    raise ServingError(error.code().name, error.details() or "") from None
            except ValueError:  # which is how grpcio refuses a call on a closed channel
                if channel is self._open:
                    raise
            finally:
                with barrier.changed:
                    barrier.busy.remove(self)
                    barrier.changed.notify_all()

    def close(self) -> None:
        with self._barrier.changed:
            self._closed = True
            self.disconnect()

    def disconnect(self) -> None:
        """Cancels the calls in flight, which then start again on a new connection."""
        channel, self._open = self._open, None
        if channel:
            channel.close()

    def _connect(self) -> grpc.Channel:
        setting = os.environ.get("GRPC_ENABLE_FORK_SUPPORT", "")
        if _started_in.keys() - {os.getpid()} and setting.lower() in ("0", "f", "false", "n", "no"):
            raise WideDeepError(
                "This process was forked from one that had used gRPC, and with "
                f"GRPC_ENABLE_FORK_SUPPORT={setting} its calls would hang. Unset that variable, "
                "make the first call after the fork, or use the server's http:// URL."
            )
        if os.getpid() not in _started_in:
            _started_in[os.getpid()] = grpc.insecure_channel(self._target)
        if self._credentials:
            return grpc.secure_channel(self._target, self._credentials(), _OPTIONS)
        return grpc.insecure_channel(self._target, _OPTIONS)


def _invoke(method: grpc.UnaryUnaryMultiCallable, request: bytes, **options: Any) -> bytes:
    if not (current := cancellation.CURRENT.get()):
        return method(request, **options)  # which is cheaper, but cannot be cancelled
    cancellation.check()
    call = method.future(request, **options)
    with current.interrupting(call.cancel):
        try:
            return call.result()
        except grpc.FutureCancelledError:
            raise cancellation.cancelled() from None


class _ForkBarrier:
    """Keeps one process's calls and its forks apart."""

    def __init__(self) -> None:
        self.changed = threading.Condition()
        self.busy: list[Channel] = []  # an entry for each call in flight
        self.forks = 0

    def before_fork(self) -> None:
        with self.changed:
            self.forks += 1
            if not self.changed.wait_for(lambda: not self.busy, _FORK_WAIT_SECONDS):
                for channel in self.busy:
                    channel.disconnect()
                self.changed.wait_for(lambda: not self.busy)

    def after_fork(self) -> None:
        with self.changed:
            self.forks = max(self.forks - 1, 0)  # the hooks may have been added during a fork
            self.changed.notify_all()


_barrier = PerProcess(_ForkBarrier)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=lambda: _barrier().before_fork(), after_in_parent=lambda: _barrier().after_fork()
    )
