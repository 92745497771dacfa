"""Serves SavedModels over gRPC and REST as TensorFlow Serving does, under its flag names.

    widedeep serve --model_name=census --model_base_path=out/export --rest_api_port=8501

New versions are picked up as they appear. SIGTERM or Ctrl-C stops it, once the requests under way
are answered. A second one stops it at once.
"""

import gc
import importlib
import inspect
import os
import re
import signal
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from widedeep import api
from widedeep.cli.flags import Flag
from widedeep.cli.startup import raise_descriptor_limit
from widedeep.core import logger
from widedeep.serving.server.options import DRAIN_SECONDS, ServerOptions

_HELP = {
    "model_base_path": "The folder or URI that holds the numbered versions.",
    "model_name": "The name that callers give the model.",
    "host": "The address to listen on. 0.0.0.0 admits other machines.",
    "port": "The gRPC port. 0 takes any free one.",
    "rest_api_port": "The REST port, usually 8501. 0 turns REST off, and -1 takes any free one.",
    "grpc_socket_path": "A UNIX socket on which to serve gRPC too.",
    "ssl_config_file": "An SSLConfig in protobuf text, which puts gRPC behind TLS.",
    "model_config_file": "A ModelServerConfig in protobuf text: several models, version policies "
    "and labels. It overrides --model_name and --model_base_path.",
    "model_config_file_poll_wait_seconds": "How often to read that file again. 0 reads it once.",
    "allow_version_labels_for_unavailable_models": "Let a new label name a version that has not "
    "loaded yet, as any label in the first config does.",
    "allow_reload": "Let callers on this host replace the model config over gRPC. A caller that "
    "comes through a proxy on this host counts as one.",
    "allow_remote_reload": "Let callers on any host do so.",
    "file_system_poll_wait_seconds": "How often to look for new versions. 0 looks once.",
    "max_num_load_retries": "How many more times to try a version that fails to load.",
    "load_retry_interval_micros": "The wait between those tries.",
    "saved_model_tags": "The tags of the graph to load, separated by commas.",
    "enable_model_warmup": "Replay a version's warm-up requests before it takes traffic.",
    "enable_batching": "Merge concurrent requests into one run of the graph.",
    "batching_parameters_file": "BatchingParameters in protobuf text.",
    "monitoring_config_file": "A MonitoringConfig in protobuf text, which turns on Prometheus "
    "metrics at the REST port.",
    "enable_grpc_healthcheck_service": "Serve grpc.health.v1.Health.",
    "rest_api_timeout_in_ms": "The deadline of a REST request.",
    "grpc_max_threads": "gRPC calls worked on at once. 0 means 4 a CPU, and with batching at "
    "least 128.",
    "rest_api_num_threads": "The same for REST.",
    "tensorflow_intra_op_parallelism": "Threads within one op. 0 means one a CPU.",
    "tensorflow_inter_op_parallelism": "Threads across ops. 0 means one a CPU.",
    "max_request_bytes": "The largest request, whether as sent, inflated or as tensors; and the "
    "largest reply to more than 4,096 rows.",
    "max_pending_requests": "Requests under way or waiting on each port. More are refused at once.",
    "max_pending_bytes": "What those requests and their unread replies may hold, on each port. "
    "It is never less than --max_request_bytes.",
    "idle_timeout_seconds": "When to close an unused connection. Keep it above the idle timeout "
    "of a load balancer in front.",
}
FLAGS = {
    name: Flag(_HELP[name], parameter.default, parameter.annotation)
    for name, parameter in inspect.signature(api.serve).parameters.items()
}
# A signal sent to a process group arrives twice if a parent, such as make, passes it on.
_ECHO_SECONDS = 0.2
_EMBEDDED_ONLY = {
    "host",
    "allow_reload",
    "allow_remote_reload",
    "max_request_bytes",
    "max_pending_requests",
    "max_pending_bytes",
    "idle_timeout_seconds",
}


def check_spelling(argv: Sequence[str]) -> None:
    """Warns of flags that TensorFlow Serving has too, but would not read as they are written."""
    advice = []
    for argument in argv:
        if not (match := re.fullmatch(r"--?(no)?(\w+)(?:=(.*))?", argument, re.DOTALL)):
            continue
        negated, name, value = match.groups()
        if name not in FLAGS.keys() - _EMBEDDED_ONLY:
            continue
        if FLAGS[name].kind is bool:
            is_read = (value or "1").lower() in {"true", "false", "1", "0"} and not negated
            spelling = "false" if negated else "true|false"
        else:
            is_read, spelling = value is not None, "VALUE"
        if not (is_read and argument.startswith("--")):
            advice.append(f"--{name}={spelling}")
    if advice:
        logger.warning("TensorFlow Serving reads these flags only as %s.", " ".join(advice))


def run(**flags: Any) -> None:
    ServerOptions(**flags)  # a mistake is reported before the slow import
    raise_descriptor_limit()
    # An exception in the middle of TensorFlow's import can be swallowed, or become another.
    _on_signal(lambda *_: os._exit(0))
    importlib.import_module("widedeep.serving.server.server")
    with suppress(KeyboardInterrupt):
        _on_signal(_begin_stopping)
        with api.serve(**flags) as server:
            gc.freeze()  # or each full collection walks all of TensorFlow, and stalls every request
            rest = server.rest_url or "off (see --rest_api_port)"
            print(f"Serving. gRPC: {server.target}  REST: {rest}", flush=True)
            while True:
                time.sleep(3600)
    logger.info("Stopped.")


def _on_signal(handler: Callable[[int, Any], None]) -> None:
    signal.signal(signal.SIGTERM, handler)
    signal.signal(signal.SIGINT, handler)


def _begin_stopping(number: int, frame: object) -> None:
    first = time.monotonic()

    def stop_at_once(again: int, frame: object) -> None:
        if again != number or time.monotonic() - first > _ECHO_SECONDS:
            os._exit(128 + again)

    _on_signal(stop_at_once)
    timer = threading.Timer(DRAIN_SECONDS + 2, _give_up)
    timer.daemon = True
    timer.start()
    raise KeyboardInterrupt


def _give_up() -> None:
    """No other thread can end a graph that is running or a load that hangs."""
    logger.warning("Stopped with work still under way after %d s.", DRAIN_SECONDS)
    os._exit(1)
