"""Serves SavedModels over gRPC and REST as TensorFlow Serving does, under its flag names.

    widedeep serve --model_name=census --model_base_path=out/export --rest_api_port=8501

It prints a line with `Serving.` and its addresses to stdout once every model has a version loaded.
New versions are picked up as they appear. The log goes to stderr. It has a line for each failed
request, up to 100 a minute for each status, and holds no values from the rows.

SIGTERM or Ctrl-C stops the server once the requests under way are answered, or after 27 seconds at
most. A second signal stops it at once.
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
from datetime import UTC, datetime
from typing import Any

from widedeep import api
from widedeep.cli.exit_status import ExitStatus
from widedeep.cli.flags import Flag
from widedeep.cli.startup import raise_descriptor_limit
from widedeep.cli.timed_log import stamped, timed_log
from widedeep.core import WideDeepError, logger
from widedeep.serving.server.options import DRAIN_SECONDS, ServerOptions

_HELP = {
    "model_base_path": "The folder or URI that holds the numbered versions. The highest one that "
    "loads is served. Give this or --model_config_file.",
    "model_name": "The name that callers give the model.",
    "host": "The address to listen on. 0.0.0.0 admits other machines.",
    "port": "The gRPC port. 0 takes any free one.",
    "rest_api_port": "The port for REST, /healthz, /readyz and metrics; usually 8501. 0, the "
    "default, turns them off, and -1 takes any free port.",
    "grpc_socket_path": "A UNIX socket on which to serve gRPC too.",
    "ssl_config_file": "An SSLConfig in protobuf text, which puts gRPC and REST behind TLS. It is "
    "read once. Its server_key, server_cert and custom_ca hold PEM text, not paths, with \\n for "
    "each line break. With `client_verify: true`, callers need a certificate that custom_ca "
    "signed. Without one, gRPC gives UNAVAILABLE, and REST gives HTTP 401 for all but /healthz and "
    "/readyz.",
    "model_config_file": "A ModelServerConfig in protobuf text: several models, version policies "
    "and labels. It overrides --model_name and --model_base_path.",
    "model_config_file_poll_wait_seconds": "How often to read --model_config_file again. 0, the "
    "default, reads it once.",
    "allow_version_labels_for_unavailable_models": "Let a new label name a version that has not "
    "loaded yet. Otherwise a config with such a label is refused. At start-up, the server loads "
    "the labelled versions before it checks.",
    "allow_reload": "Let callers on this host replace the list of models, with gRPC's "
    "HandleReloadConfigRequest. Others get PERMISSION_DENIED. Such a caller can load any "
    "SavedModel, whose ops can read and write files. A caller that comes through a proxy on this "
    "host counts as on this host.",
    "allow_remote_reload": "Let callers on any host replace the list of models.",
    "file_system_poll_wait_seconds": "How often to look for new versions. 0 looks once.",
    "max_num_load_retries": "How many more times to try a version that fails to load. It is also "
    "tried whenever its files change.",
    "load_retry_interval_micros": "The wait between tries to load a version, in microseconds.",
    "saved_model_tags": "The tags of the graph to load, separated by commas.",
    "enable_model_warmup": "Replay a version's warm-up requests before it takes traffic.",
    "enable_batching": "Merge concurrent requests into one run of the graph. That pays when many "
    "callers send a few rows each.",
    "batching_parameters_file": "BatchingParameters in protobuf text. A request of more rows than "
    "max_batch_size (1000 by default) gets INVALID_ARGUMENT, or HTTP 400. While "
    "max_enqueued_batches (10 by default) full batches wait for a version, a request gets "
    "UNAVAILABLE, or HTTP 503.",
    "monitoring_config_file": "A MonitoringConfig in protobuf text. With `prometheus_config { "
    "enable: true }`, the REST port has Prometheus metrics at /monitoring/prometheus/metrics.",
    "enable_grpc_healthcheck_service": "Serve grpc.health.v1.Health, which says SERVING while "
    "every model has a version loaded and the server is not stopping.",
    "rest_api_timeout_in_ms": "The time allowed for a REST request, its upload included. Past it, "
    "the caller gets HTTP 504. A gRPC caller sets its own deadline.",
    "grpc_max_threads": "How many gRPC predictions run at once. Others wait, up to "
    "--max_pending_requests. 0, the default, means 4 for each CPU, and with batching at least 128.",
    "rest_api_num_threads": "How many REST predictions run at once. Others wait, up to "
    "--max_pending_requests. 0, the default, means 4 for each CPU, and with batching at least 128.",
    "tensorflow_intra_op_parallelism": "Threads that work within one op. 0, the default, means one "
    "for each CPU.",
    "tensorflow_inter_op_parallelism": "Threads that run different ops at once. 0, the default, "
    "means one for each CPU.",
    "max_request_bytes": "The largest request, 100 MiB by default. A larger one gets "
    "RESOURCE_EXHAUSTED, or HTTP 413. The limit also holds for a gzip body once inflated (HTTP "
    "400), for the request's tensors, and for the reply to more than 4,096 rows (both "
    "RESOURCE_EXHAUSTED, or HTTP 429). Whatever its size, a request to a widedeep export may have "
    "1,000,000 rows at most.",
    "max_pending_requests": "How many predictions may run or wait on each port. Further ones get "
    "RESOURCE_EXHAUSTED, or HTTP 429, at once. Health checks, status, metadata and metrics do not "
    "count, and do not wait.",
    "max_pending_bytes": "The bytes that pending requests and unread replies may hold on each "
    "port: 512 MiB by default, and never less than --max_request_bytes. Past it, a request gets "
    "RESOURCE_EXHAUSTED, or HTTP 429; a gRPC upload under way may get CANCELLED.",
    "idle_timeout_seconds": "Close a connection that has been unused for this long; gRPC may take "
    "twice as long. A caller that stalls in a handshake, a request or a reply is cut off after 30 "
    "seconds, or after this time if it is less. Keep it above the idle timeout of a load balancer "
    "in front: by default that is 60 seconds on AWS and 600 on Google Cloud.",
}
FLAGS = {
    name: Flag(_HELP[name], parameter.default, parameter.annotation)
    for name, parameter in inspect.signature(api.serve).parameters.items()
}
# A signal sent to a process group arrives twice if a parent, such as make, passes it on.
_ECHO_SECONDS = 0.2
_GRACE_SECONDS = 2  # after the callers' time is up, for a graph or a load to end
_EMBEDDED_ONLY = {
    "host",
    "allow_reload",
    "allow_remote_reload",
    "max_request_bytes",
    "max_pending_requests",
    "max_pending_bytes",
    "idle_timeout_seconds",
}


@timed_log()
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


@timed_log()
def run(**flags: Any) -> ExitStatus:
    try:
        _serve(flags)
    except (WideDeepError, OSError) as error:
        logger.error("%s", error)
        return ExitStatus.USER_ERROR
    logger.info("Stopped.")
    return ExitStatus.SUCCESS


def _serve(flags: dict[str, Any]) -> None:
    ServerOptions(**flags)  # a mistake is reported before the slow import
    raise_descriptor_limit()
    # gRPC's C++ library would print a line of its own for every failed handshake, with no limit.
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    # An exception in the middle of TensorFlow's import can be swallowed, or become another.
    _on_signal(lambda *_: os._exit(ExitStatus.SUCCESS))
    importlib.import_module("widedeep.serving.server.server")
    with suppress(KeyboardInterrupt):
        _on_signal(_begin_stopping)
        with api.serve(**flags) as server:
            gc.freeze()  # or each full collection walks all of TensorFlow, and stalls every request
            rest = server.rest_url or "off (see --rest_api_port)"
            ready = f"Serving. gRPC: {server.target}  REST: {rest}"
            print(stamped(ready, "INFO", datetime.now(UTC)), flush=True)  # scripts wait for this
            while True:
                time.sleep(3600)


def _on_signal(handler: Callable[[int, Any], None]) -> None:
    signal.signal(signal.SIGTERM, handler)
    signal.signal(signal.SIGINT, handler)


def _begin_stopping(number: int, frame: object) -> None:
    first = time.monotonic()

    def stop_at_once(again: int, frame: object) -> None:
        if again != number or time.monotonic() - first > _ECHO_SECONDS:
            os._exit(128 + again)

    _on_signal(stop_at_once)
    timer = threading.Timer(DRAIN_SECONDS + _GRACE_SECONDS, _give_up)
    timer.daemon = True
    timer.start()
    raise KeyboardInterrupt


def _give_up() -> None:
    """No other thread can end a graph that is running or a load that hangs."""
    logger.warning("Stopped with work still under way after %d s.", DRAIN_SECONDS)
    os._exit(ExitStatus.FAILURE)
