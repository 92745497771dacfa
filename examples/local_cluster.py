"""Runs a command as each task of a cluster on this machine, and exits with the chief's status.

python examples/local_cluster.py --servers 2 --workers 2 -- widedeep train --train ...

Ctrl-C stops the cluster with a checkpoint. To see it outlive a worker, kill one of the printed ids.
"""

import argparse
import json
import os
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Self


def reserved_address() -> str:
    """A closed connection lingers for a minute, in which the system gives its port to no other."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        with socket.create_connection(listener.getsockname()):
            listener.accept()[0].close()
        return f"127.0.0.1:{listener.getsockname()[1]}"


class LocalCluster:
    """`roles` counts the tasks of each role. A task is named like "worker 1"."""

    def __init__(
        self,
        command: Sequence[str],
        roles: Mapping[str, int],
        show: Callable[[str], None] = lambda line: None,
    ) -> None:
        self._command, self._show = command, show
        self.addresses = {role: [reserved_address() for _ in range(n)] for role, n in roles.items()}
        self.names = [f"{role} {index}" for role, count in roles.items() for index in range(count)]
        self.processes: dict[str, subprocess.Popen] = {}
        self.logs = dict.fromkeys(self.names, "")
        self._readers: list[threading.Thread] = []

    def __enter__(self) -> Self:
        for name in self.names:
            self.start(name)
        return self

    def __exit__(self, *exception: object) -> None:
        for process in self.processes.values():
            process.kill()
        self.wait()

    def start(self, name: str) -> None:
        role, index = name.split()
        config = {"cluster": self.addresses, "task": {"type": role, "index": int(index)}}
        self.processes[name] = process = subprocess.Popen(
            self._command,
            env=os.environ | {"TF_CONFIG": json.dumps(config)},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        self._readers.append(threading.Thread(target=self._read, args=(name, process)))
        self._readers[-1].start()

    def wait(self, timeout: float | None = None) -> dict[str, int]:
        """Each task's exit status."""
        statuses = {name: process.wait(timeout) for name, process in self.processes.items()}
        for reader in self._readers:
            reader.join()
        return statuses

    def _read(self, name: str, process: subprocess.Popen) -> None:
        assert process.stdout
        with process.stdout as lines:
            for line in lines:
                self.logs[name] += line
                self._show(f"[{name}] {line}")


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--servers", type=int, default=2, help="0 mirrors the tables")
    parser.add_argument("--workers", type=int, default=2, help="beside the chief")
    parser.add_argument("command", nargs="+")
    arguments = parser.parse_args()
    roles = {"chief": 1, "ps": arguments.servers, "worker": arguments.workers}
    with LocalCluster(
        arguments.command, roles, lambda line: print(line, end="", flush=True)
    ) as cluster:
        chief = cluster.processes["chief 0"]
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # the terminal sends it to each task too
        signal.signal(signal.SIGTERM, lambda *_: chief.terminate())
        ids = ", ".join(f"{name}: {task.pid}" for name, task in cluster.processes.items())
        print(f"Process ids: {ids}", flush=True)
        chief.wait()
        with suppress(subprocess.TimeoutExpired):  # a chief that never started has told nobody
            cluster.wait(timeout=15)
    return chief.returncode if chief.returncode >= 0 else 128 - chief.returncode


if __name__ == "__main__":
    sys.exit(main())
