"""`api.serve`: the embedded server."""

from typing import TYPE_CHECKING

from widedeep.core import StrPath
from widedeep.serving.server.options import ServerOptions

if TYPE_CHECKING:
    from widedeep.serving.server.server import Server


def serve(
    *,
    model_base_path: StrPath | None = None,
    model_name: str = "default",
    host: str = "127.0.0.1",
    port: int = 8500,
    rest_api_port: int = 0,
    grpc_socket_path: StrPath | None = None,
    ssl_config_file: StrPath | None = None,
    model_config_file: StrPath | None = None,
    model_config_file_poll_wait_seconds: float = 0,
    allow_version_labels_for_unavailable_models: bool = False,
    allow_remote_reload: bool = False,
    file_system_poll_wait_seconds: float = 1,
    max_num_load_retries: int = 5,
    load_retry_interval_micros: int = 60_000_000,
    saved_model_tags: str = "serve",
    enable_model_warmup: bool = True,
    enable_batching: bool = False,
    batching_parameters_file: StrPath | None = None,
    monitoring_config_file: StrPath | None = None,
    enable_grpc_healthcheck_service: bool = True,
    rest_api_timeout_in_ms: int = 30_000,
    grpc_max_threads: int = 0,
    rest_api_num_threads: int = 0,
    tensorflow_intra_op_parallelism: int = 0,
    tensorflow_inter_op_parallelism: int = 0,
    max_request_bytes: int = 100 * 2**20,
    max_pending_requests: int = 1024,
) -> "Server":
    """Starts the embedded server on threads of its own, and returns it once it answers.

        with api.serve(model_base_path="out/export", model_name="census", port=0) as server:
            Client(server.target, "census").predict(rows)

    The arguments are the flags of `widedeep serve`. `port=0` and `rest_api_port=-1` take any free
    port. The result has `target` (HOST:PORT for gRPC), `rest_url` and `stop()`.
    """
    options = ServerOptions(**locals())
    from widedeep.serving.server.server import Server  # slow: its protos import TensorFlow

    return Server(options)
