"""A connection from each task to the chief's port, which carries lines of JSON.

TensorFlow's servers never exit, and know nothing of the job. This tells the chief who is there, and
tells the others how training has ended. A connection that closes is a death.
"""

import hashlib
import json
import os
import socket
import threading
import time
from contextlib import suppress
from typing import Any, Self

from widedeep.core import WideDeepError, logger, memory_limit
from widedeep.trainer.cluster.base import deferring_signals
from widedeep.trainer.cluster.tf_config import ClusterConfig

RESTART = "Start all tasks again with the same command, and training resumes from any checkpoint."
_PATIENCE = "WIDEDEEP_CLUSTER_TIMEOUT"
_RETRY_SECONDS = 0.25
_MAX_LINE_BYTES = 1 << 16
# A machine that has gone silent is given up after about half a minute.
_KEEPALIVE = {"TCP_KEEPIDLE": 10, "TCP_KEEPINTVL": 5, "TCP_KEEPCNT": 4}


def patience_seconds() -> float:
    """How long a task waits for another that it cannot do without."""
    try:
        return float(os.environ.get(_PATIENCE) or 900)
    except ValueError:
        raise WideDeepError(f"{_PATIENCE} must be a number of seconds.") from None


class ChiefLink:
    """The chief's end. On leaving it, the other tasks are told of any error."""

    def __init__(self, config: ClusterConfig) -> None:
        self._config, self._patience = config, patience_seconds()
        self._changed = threading.Condition()
        self._present: dict[str, socket.socket] = {}
        self._has_started, self._has_ended = False, False
        # By task, the bytes that it may use.
        self.memory: dict[str, int] = {}
        # Whether a server has had a signal, and waits for a last checkpoint.
        self.is_asked_to_stop = False
        self.lost_server: str | None = None

    def __enter__(self) -> Self:
        host, port = self._config.chief.host_and_port()
        try:
            self._listener = _listen(host, port)
        except OSError as error:
            raise WideDeepError(f"The chief cannot listen on port {port}: {error}") from None
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        reason = (str(error) or type(error).__name__)[: _MAX_LINE_BYTES // 16] if error else None
        with self._changed:
            self._has_ended = True
            for connection in self._present.values():
                _send(connection, error=reason)
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)  # which ends `accept`
        self._listener.close()

    @property
    def missing(self) -> str:
        """The names of the tasks that are not there now."""
        return ", ".join(t.name for t in self._config.tasks[1:] if t.name not in self._present)

    def wait_for_all(self) -> None:
        def is_settled() -> bool:
            return bool(self.lost_server) or not self.missing

        with self._changed:
            if not self._changed.wait_for(is_settled, min(10, self._patience)):
                logger.info("Waiting for %s...", self.missing)
            if not self._changed.wait_for(is_settled, self._patience):
                raise WideDeepError(f"{self.missing} did not join{_waited(self._patience)}")
            self.raise_if_server_died()
            self._has_started = True

    def raise_if_server_died(self, wait_seconds: float = 0) -> None:
        """News of a death may take `wait_seconds`."""
        with self._changed:
            if self._changed.wait_for(lambda: self.lost_server, wait_seconds):
                raise WideDeepError(f"{self.lost_server} has died or cannot be reached. {RESTART}")

    def raise_if_stalled(self, seconds_without_steps: float) -> None:
        if seconds_without_steps > self._patience:
            missing = f" Still missing: {self.missing}." if self.missing else ""
            raise WideDeepError(
                f"No worker took a step{_waited(self._patience)}{missing} {RESTART}"
            )

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                connection, _ = self._listener.accept()
                threading.Thread(target=self._listen_to, args=[connection], daemon=True).start()

    def _listen_to(self, connection: socket.socket) -> None:
        with connection, connection.makefile("rb") as lines:
            _keep_alive(connection)
            hello = _receive(lines)
            if not isinstance(name := hello.get("task"), str):  # such as a probe of the port
                return
            if hello.get("cluster") != _addresses(self._config):
                _send(connection, error=f"Its TF_CONFIG has another cluster than that of {name}.")
                return
            self._arrive(name, connection, hello["memory"])
            while _receive(lines).get("stop"):
                self.is_asked_to_stop = True
            self._leave(name, connection)

    def _arrive(self, name: str, connection: socket.socket, memory: int) -> None:
        with self._changed:
            self._present[name], self.memory[name] = connection, memory
            if self._has_started and name.startswith("worker"):
                # TensorFlow takes workers back only all together.
                when = f" It will train once these are back too: {self.missing}."
                logger.info("%s has joined again.%s", name, when if self.missing else "")
            if self._has_started and name.startswith("ps"):  # without its rows
                self.lost_server = name
            self._changed.notify_all()

    def _leave(self, name: str, connection: socket.socket) -> None:
        with self._changed:
            if self._has_ended or self._present.get(name) is not connection:
                return
            del self._present[name]
            if self._has_started and name.startswith("worker"):
                others = any(other.startswith("worker") for other in self._present)
                then = "The others take its steps" if others else "Training waits for the workers"
                logger.warning("%s has left. %s.", name, then)
            if self._has_started and name.startswith("ps"):
                self.lost_server = name
            self._changed.notify_all()


def follow_chief(config: ClusterConfig) -> None:
    """Returns when the chief has finished, and raises if it fails or dies."""
    with _connect(config) as connection, connection.makefile("rb") as lines:
        _keep_alive(connection)
        _send(connection, task=config.own.name, cluster=_addresses(config), memory=memory_limit())
        logger.info("%s has joined the chief, whose log shows the progress.", config.own.name)
        if config.own in config.servers:
            # Its rows must stay until the chief has saved them.
            with deferring_signals(lambda: _send(connection, stop=True)):
                outcome = _receive(lines)
        else:
            outcome = _receive(lines)
    if "error" not in outcome:
        raise WideDeepError(f"The chief has died or cannot be reached. {RESTART}")
    if outcome["error"] is not None:
        raise WideDeepError(f"The chief has stopped: {outcome['error']}")


def free_address(host: str) -> str:
    with _listen(host, 0) as listener:
        return f"{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"


def _listen(host: str, port: int) -> socket.socket:
    if host in ("localhost", "127.0.0.1"):
        return socket.create_server((host, port))
    if socket.has_dualstack_ipv6():
        return socket.create_server(("", port), family=socket.AF_INET6, dualstack_ipv6=True)
    return socket.create_server(("", port))


def _connect(config: ClusterConfig) -> socket.socket:
    address, deadline = config.chief.host_and_port(), time.monotonic() + patience_seconds()
    while True:
        try:
            connection = socket.create_connection(address, timeout=10)
        except OSError as error:  # its name may not even resolve before it has started
            if time.monotonic() > deadline:
                raise WideDeepError(
                    f"The chief at {config.chief.address} did not answer ({error})"
                    f"{_waited(patience_seconds())}"
                ) from None
            time.sleep(_RETRY_SECONDS)
        else:
            connection.settimeout(None)
            return connection


def _keep_alive(connection: socket.socket) -> None:
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for option, value in _KEEPALIVE.items():
        if hasattr(socket, option):
            connection.setsockopt(socket.IPPROTO_TCP, getattr(socket, option), value)


def _addresses(config: ClusterConfig) -> str:
    """Short, however large the cluster."""
    return hashlib.sha256(repr(config.tasks).encode()).hexdigest()


def _waited(seconds: float) -> str:
    return f" within {seconds:g} seconds. {_PATIENCE} sets that limit."


def _send(connection: socket.socket, **message: Any) -> None:
    with suppress(OSError):  # the reader of this connection notices that it is closed
        connection.sendall(json.dumps(message).encode() + b"\n")


def _receive(lines: Any) -> dict[str, Any]:
    """Empty if the connection has closed, or is not from widedeep."""
    with suppress(OSError, ValueError):
        if isinstance(message := json.loads(lines.readline(_MAX_LINE_BYTES)), dict):
            return message
    return {}
