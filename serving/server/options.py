"""How the server is set up: the arguments of `api.serve`, and each port's limits."""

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
    "max_pending_bytes": (1, 2**63 - 1),
    "idle_timeout_seconds": (0.1, _INT32 // 1000),
}
DRAIN_SECONDS = 25  # Kubernetes allows a pod 30 by default
DRAIN_STALL_SECONDS = 5  # how long a silent caller can delay a shutdown
_STALL_SECONDS = 30  # of silence in a handshake, a request or a reply
_MAX_DESCRIPTORS = 2**20  # stands in for a limit that is higher, or absent


@dataclass(frozen=True, kw_only=True)
class ServerOptions:
    model_base_path: StrPath | None = None
    model_name: str = "default"
    host: str = "127.0.0.1"
    port: int = 8500
    rest_api_port: int = 0
    grpc_socket_path: StrPath | None = None
    ssl_config_file: StrPath | None = None
    model_config_file: StrPath | None = None
    model_config_file_poll_wait_seconds: float = 0
    allow_version_labels_for_unavailable_models: bool = False
    allow_reload: bool = False
    allow_remote_reload: bool = False
    file_system_poll_wait_seconds: float = 1
    max_num_load_retries: int = 5
    load_retry_interval_micros: int = 60_000_000
    saved_model_tags: str = "serve"
    enable_model_warmup: bool = True
    enable_batching: bool = False  # as with batching, a request over max_batch_size is refused
    batching_parameters_file: StrPath | None = None
    monitoring_config_file: StrPath | None = None
    enable_grpc_healthcheck_service: bool = True
    rest_api_timeout_in_ms: int = 30_000
    grpc_max_threads: int = 0
    rest_api_num_threads: int = 0
    tensorflow_intra_op_parallelism: int = 0
    tensorflow_inter_op_parallelism: int = 0
    max_request_bytes: int = 100 * 2**20
    max_pending_requests: int = 1024
    max_pending_bytes: int = 512 * 2**20
    # Above the 60 of AWS's load balancer, which would else send requests down closing connections.
    idle_timeout_seconds: float = 75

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
            both = self.port
            raise WideDeepError(f"--port and --rest_api_port must differ, but both are {both}.")

    def address(self, port: int) -> str:
        return f"[{self.host}]:{port}" if ":" in self.host else f"{self.host}:{port}"


@dataclass(frozen=True)
class Limits:
    request_bytes: int
    pending_requests: int
    pending_bytes: int
    connections: int
    idle_seconds: float
    stall_seconds: float

    @classmethod
    def of(cls, options: ServerOptions) -> "Limits":
        import resource  # here, as Windows lacks it and is told to use WSL before this

        descriptors = min(resource.getrlimit(resource.RLIMIT_NOFILE)[0], _MAX_DESCRIPTORS)
        if descriptors == resource.RLIM_INFINITY:
            descriptors = _MAX_DESCRIPTORS
        ports = 2 if options.rest_api_port else 1
        return cls(
            request_bytes=options.max_request_bytes,
            pending_requests=options.max_pending_requests,
            pending_bytes=max(options.max_pending_bytes, options.max_request_bytes),
            connections=descriptors * 3 // 4 // ports,  # the rest are for loading models
            idle_seconds=options.idle_timeout_seconds,
            stall_seconds=min(options.idle_timeout_seconds, _STALL_SECONDS),
        )

    @property
    def busy_connections(self) -> int:
        """The rest are kept for new callers, so that a health check always gets in."""
        return self.connections * 3 // 4
