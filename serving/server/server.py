"""Starts and stops the parts of the server together."""

from contextlib import AbstractContextManager, ExitStack
from functools import partial

from widedeep.core import cpu_count
from widedeep.serving.server import config_files
from widedeep.serving.server.batching import Batcher
from widedeep.serving.server.grpc_server import GrpcServer
from widedeep.serving.server.metrics import Metrics
from widedeep.serving.server.options import Limits, ServerOptions
from widedeep.serving.server.rest.server import RestServer
from widedeep.serving.server.service import Service, loaded_versions
from widedeep.serving.server.versions.loader import Loader
from widedeep.serving.server.versions.manager import Manager
from widedeep.serving.server.versions.registry import ServedModels

_BATCHING_THREADS = 128  # a request holds its thread while its batch fills


class Server(AbstractContextManager["Server"]):
    """A running server. `target` is its gRPC address, and `rest_url` is None if REST is off."""

    def __init__(self, options: ServerOptions) -> None:
        batcher = metrics_path = tls = None
        if options.enable_batching:
            batcher = Batcher(config_files.read_batching(options.batching_parameters_file))
        if options.monitoring_config_file:
            metrics_path = config_files.read_metrics_path(options.monitoring_config_file)
        if options.ssl_config_file:
            tls = config_files.read_tls(options.ssl_config_file)
        threads = max(4 * cpu_count(), _BATCHING_THREADS if batcher else 0)
        registry = ServedModels(options.allow_version_labels_for_unavailable_models)
        metrics = Metrics(partial(loaded_versions, registry)) if metrics_path else None
        service = Service(registry, metrics)
        manager = Manager(options, registry, Loader(options, batcher, service.metrics))

        with ExitStack() as parts:  # stopped last to first
            parts.callback(manager.close)
            service.failures.start()
            parts.callback(service.failures.close)
            manager.start()
            limits, grpc_threads = Limits.of(options), options.grpc_max_threads or threads
            credentials, context = tls or (None, None)
            grpc = GrpcServer(options, limits, service, manager, credentials, grpc_threads)
            parts.callback(grpc.close)
            self.target = options.address(grpc.port)
            self.rest_url: str | None = None
            if options.rest_api_port:
                threads = options.rest_api_num_threads or threads
                rest = RestServer(options, limits, service, metrics_path, context, threads)
                parts.callback(rest.close)
                self.rest_url = f"{'https' if tls else 'http'}://{options.address(rest.port)}"
            parts.callback(grpc.drain)  # so that both ports drain at once
            parts.callback(manager.stop_loading)
            self._parts = parts.pop_all()

    def stop(self) -> None:
        """Refuses new requests, answers those under way, and unloads the models."""
        self._parts.close()

    def __exit__(self, *exception: object) -> None:
        self.stop()
