"""A chief that keeps the weights on parameter servers, and gives workers their steps."""

import logging
import math
import os
import re
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from typing import Any

import tensorflow as tf

from widedeep.core import WideDeepError
from widedeep.model.tables.layers import Table
from widedeep.trainer.cluster.base import Cluster
from widedeep.trainer.cluster.link import RESTART, ChiefLink, free_address
from widedeep.trainer.cluster.sharded_tables import ShardedTableStore
from widedeep.trainer.cluster.tf_config import ClusterConfig
from widedeep.trainer.step.average import AVERAGE_EVERY
from widedeep.trainer.step.table_store import MakeOptimizer, TableStore

_POLL_SECONDS = 0.01
_PROGRESS_SECONDS = 1
# After a signal, so long without a step means that no worker is left to finish the turns.
_DESERTED_SECONDS = 5
# TensorFlow's servers hang up on a caller that pings more often than every five minutes.
_GRPC_OPTIONS = (
    "grpc.keepalive_time_ms=310000,grpc.keepalive_timeout_ms=60000,"
    "grpc.http2.max_pings_without_data=0"
)
# All workers wait for the slowest at a check. So checks come only after this many turns each.
_TURNS_BETWEEN_CHECKS = 16
_servers: list[tf.distribute.Server] = []  # they cannot be stopped


def start_server(config: ClusterConfig) -> None:
    """Starts TensorFlow's server for a `ps` or a worker. The chief sends it all else."""
    job, tasks = (
        ("ps", config.servers) if config.own in config.servers else ("worker", config.workers)
    )
    _start_server(job, tasks.index(config.own), config.own.address)


def _start_server(job: str, index: int, address: str) -> None:
    _fail_fast()
    try:
        _servers.append(tf.distribute.Server({job: {index: address}}, job, index, "grpc"))
    except tf.errors.OpError as error:
        raise WideDeepError(f"This task cannot listen at {address}: {error.message}") from None


def _fail_fast() -> None:
    """Makes a call to a dead or silent task fail, instead of waiting for it."""
    os.environ["GRPC_FAIL_FAST"] = "use_caller"
    os.environ.setdefault("TF_GRPC_DEFAULT_OPTIONS", _GRPC_OPTIONS)


def _connect(resolver: Any, link: ChiefLink) -> tf.distribute.ParameterServerStrategy:
    """On a thread, as TensorFlow waits without end for a task that has died since it joined."""
    strategy: Future = Future()

    def connect() -> None:
        try:
            strategy.set_result(tf.distribute.ParameterServerStrategy(resolver))
        except Exception as error:
            strategy.set_exception(error)

    threading.Thread(target=connect, daemon=True).start()
    started = time.monotonic()
    while not wait([strategy], _PROGRESS_SECONDS).done:
        link.wait_for_all()
        link.raise_if_stalled(time.monotonic() - started)
    return strategy.result()


class ParameterServers(Cluster):
    """To the training loop this is one worker, as only the chief runs it."""

    def __init__(self, config: ClusterConfig, link: ChiefLink) -> None:
        self._link, (host, _) = link, config.chief.host_and_port()
        self.server_memory = [link.memory[server.name] for server in config.servers]
        if not (workers := [worker.address for worker in config.workers]):
            workers = [free_address(host)]
            _start_server("worker", 0, workers[0])
        self.workers = len(workers)
        self.steps_between_checks = _TURNS_BETWEEN_CHECKS * AVERAGE_EVERY * self.workers
        self.devices = [
            f"/job:ps/replica:0/task:{n}/device:CPU:0" for n in range(len(config.servers))
        ]
        self._dense_values = dict.fromkeys(self.devices, 0)
        _fail_fast()
        if os.environ.get("TF_CPP_MIN_LOG_LEVEL") != "0":
            tf.get_logger().setLevel(logging.CRITICAL)  # it logs a trace for each call that fails
        # The link has the chief's own port.
        jobs = {"chief": [free_address(host)], "worker": workers}
        jobs["ps"] = [server.address for server in config.servers]
        resolver = tf.distribute.cluster_resolver.SimpleClusterResolver(
            tf.train.ClusterSpec(jobs), task_type="chief", task_id=0, rpc_layer="grpc"
        )
        self.coordinator = tf.distribute.coordinator.ClusterCoordinator(_connect(resolver, link))

    def table_store(self, tables: Sequence[Table], make_optimizer: MakeOptimizer) -> TableStore:
        return ShardedTableStore(tables, make_optimizer, self.devices)

    def place(self, variable: tf.Variable) -> tf.Variable:
        device = min(self.devices, key=self._dense_values.__getitem__)
        self._dense_values[device] += math.prod(variable.shape)
        with tf.device(device):
            return tf.Variable(variable.numpy())

    def is_interrupted(self) -> bool:
        return super().is_interrupted() or self._link.is_asked_to_stop

    def raise_if_task_failed(self, error: tf.errors.OpError) -> None:
        self._link.raise_if_server_died(wait_seconds=2)
        if isinstance(error, tf.errors.UnavailableError):
            named = re.search(r"/job:ps/replica:0/task:(\d+)", error.message)
            task = f"ps {named[1]}" if named else "A task"
            raise WideDeepError(f"{task} does not answer. {RESTART}") from error
        if unseen := re.search(r"NOT_FOUND: *(.+); No such file", error.message):
            raise WideDeepError(
                f"A worker cannot find {unseen[1]}. The shards and --model_dir must have the same "
                "path in every task."
            ) from error

    def run_on_workers(
        self, function: Callable, calls: Sequence[tuple[Any, ...]], step: tf.Variable
    ) -> bool:
        """Each call goes to a free worker, and advances `step`.

        False if a signal came, and left no worker to finish.
        """
        for arguments in calls:
            self.coordinator.schedule(function, arguments)
        seen, read_at, moved_at = None, time.monotonic(), time.monotonic()
        while not self.coordinator.done():
            self._link.raise_if_server_died()
            if time.monotonic() - read_at > _PROGRESS_SECONDS:
                before, seen, read_at = seen, step.numpy(), time.monotonic()
                moved_at = moved_at if seen == before else read_at
            stalled = read_at - moved_at
            if self.is_interrupted() and self._link.missing and stalled > _DESERTED_SECONDS:
                return False
            self._link.raise_if_stalled(stalled)
            time.sleep(_POLL_SECONDS)
        return True
