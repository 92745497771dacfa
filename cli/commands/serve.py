"""Serves SavedModels over gRPC and REST as TensorFlow Serving does, under its flag names.

    widedeep serve --model_name census --model_base_path out/export --rest_api_port 8501

New versions are picked up as they appear. SIGTERM or Ctrl-C stops it, once the requests under way
are answered.
"""

import gc
import inspect
import signal
import time
from contextlib import suppress
from typing import Any

from widedeep import api
from widedeep.cli.flags import Flag
from widedeep.core import logger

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
    "allow_remote_reload": "Let other hosts replace the model config over gRPC.",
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
    "max_request_bytes": "The largest request, whether as sent, inflated or as tensors.",
    "max_pending_requests": "Requests under way or waiting on each port. More are refused at once.",
}
FLAGS = {
    name: Flag(_HELP[name], parameter.default, parameter.annotation)
    for name, parameter in inspect.signature(api.serve).parameters.items()
}


def run(**flags: Any) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with api.serve(**flags) as server, suppress(KeyboardInterrupt):
        gc.freeze()  # or each full collection walks all of TensorFlow, and stalls every request
        rest = server.rest_url or "off (see --rest_api_port)"
        print(f"Serving. gRPC: {server.target}  REST: {rest}", flush=True)
        while True:
            time.sleep(3600)
    logger.info("Stopped.")
