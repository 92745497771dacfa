"""How the server is set up. `api.serve` gives the defaults, and `widedeep serve` the meanings."""

from dataclasses import dataclass

from widedeep.core import StrPath, WideDeepError

_INT32 = 2**31 - 1
_RANGES = {
    "port": (0, 65535),
    "rest_api_port": (-1, 65535),
    "file_system_poll_wait_seconds": (0, _INT32),
    "model_config_file_poll_wait_seconds": (0, _INT32),
    "max_num_load_retries": (0, _INT32),
    "rest_api_timeout_in_ms": (1, _INT32),
    "grpc_max_threads": (0, _INT32),
    "rest_api_num_threads": (0, _INT32),
    "tensorflow_intra_op_parallelism": (0, 4096),
    "tensorflow_inter_op_parallelism": (0, 4096),
    "max_request_bytes": (1, _INT32),
    "max_pending_requests": (1, _INT32),
}


@dataclass(frozen=True, kw_only=True)
class ServerOptions:
    model_base_path: StrPath | None
    model_name: str
    host: str
    port: int
    rest_api_port: int
    grpc_socket_path: StrPath | None
    ssl_config_file: StrPath | None
    model_config_file: StrPath | None
    model_config_file_poll_wait_seconds: float
    allow_version_labels_for_unavailable_models: bool
    allow_remote_reload: bool
    file_system_poll_wait_seconds: float
    max_num_load_retries: int
    load_retry_interval_micros: int
    saved_model_tags: str
    enable_model_warmup: bool
    enable_batching: bool
    batching_parameters_file: StrPath | None
    monitoring_config_file: StrPath | None
    enable_grpc_healthcheck_service: bool
    rest_api_timeout_in_ms: int
    grpc_max_threads: int
    rest_api_num_threads: int
    tensorflow_intra_op_parallelism: int
    tensorflow_inter_op_parallelism: int
    max_request_bytes: int
    max_pending_requests: int

    def __post_init__(self) -> None:
        if not self.model_base_path and not self.model_config_file:
            raise WideDeepError(
                "Give --model_base_path, the folder that holds the numbered versions, "
                "or --model_config_file."
            )
        if self.batching_parameters_file and not self.enable_batching:
            raise WideDeepError("--batching_parameters_file needs --enable_batching.")
        if not self.host:
            raise WideDeepError("--host is empty. For every interface, give 0.0.0.0.")
        for name, (lowest, highest) in _RANGES.items():
            if not lowest <= (value := getattr(self, name)) <= highest:
                raise WideDeepError(f"--{name} must be from {lowest} to {highest}, not {value}.")
        if self.port == self.rest_api_port > 0:
            raise WideDeepError(
                f"--port and --rest_api_port must differ, but both are {self.port}."
            )

    def address(self, port: int) -> str:
        return f"[{self.host}]:{port}" if ":" in self.host else f"{self.host}:{port}"
