"""The gRPC front end: PredictionService, ModelService, health and reflection."""

import ipaddress
import os
import threading
import urllib.parse
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import grpc
from google.protobuf import message_factory
from google.protobuf.message import DecodeError
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection
from tensorflow_serving.apis import model_service_pb2, prediction_service_pb2
from tensorflow_serving.apis.get_model_metadata_pb2 import GetModelMetadataResponse
from tensorflow_serving.apis.model_management_pb2 import ReloadConfigResponse
from tensorflow_serving.apis.model_pb2 import ModelSpec

from widedeep.core import WideDeepError
from widedeep.serving.runtime import Code, StatusError
from widedeep.serving.server import config_files, inference
from widedeep.serving.server.options import ServerOptions
from widedeep.serving.server.service import DRAIN_SECONDS, Service, error_text
from widedeep.serving.server.versions.manager import Manager

Method = Callable[[Any, grpc.ServicerContext], Any]

_SERVICES = [
    prediction_service_pb2.DESCRIPTOR.services_by_name["PredictionService"],
    model_service_pb2.DESCRIPTOR.services_by_name["ModelService"],
]
_NO_DEADLINE = 1e6  # seconds; grpcio reports a huge time left for a call without one


class GrpcServer:
    def __init__(
        self,
        options: ServerOptions,
        service: Service,
        manager: Manager,
        credentials: grpc.ServerCredentials | None,
        threads: int,
    ) -> None:
        self._options, self._service, self._manager = options, service, manager
        self._pool = ThreadPoolExecutor(threads, "widedeep-grpc")
        settings = [
            ("grpc.max_receive_message_length", options.max_request_bytes),
            ("grpc.so_reuseport", 0),  # or a second server would quietly share the port
        ]
        limit = options.max_pending_requests
        self._server = grpc.server(self._pool, options=settings, maximum_concurrent_rpcs=limit)
        self._health = health.HealthServicer()
        self._add_services()
        self.port = self._listen(options.address(options.port), credentials)
        if options.grpc_socket_path:
            self._listen(f"unix:{os.fspath(options.grpc_socket_path)}", credentials)
        self._server.start()

    def drain(self) -> threading.Event:
        """Refuses new calls. The event is set once those under way have ended."""
        self._health.enter_graceful_shutdown()
        return self._server.stop(DRAIN_SECONDS)

    def close(self) -> None:
        self._server.stop(None).wait()
        self._pool.shutdown()

    def _listen(self, address: str, credentials: grpc.ServerCredentials | None) -> int:
        try:
            if credentials:
                return self._server.add_secure_port(address, credentials)
            return self._server.add_insecure_port(address)
        except RuntimeError:
            keys = ", or the keys in --ssl_config_file are invalid" if credentials else ""
            raise WideDeepError(
                f"Cannot listen on {address}: it is in use or not this machine's{keys}. "
                "See --port and --host."
            ) from None

    def _add_services(self) -> None:
        methods: dict[str, Method] = {
            "Predict": self._inference("Predict", inference.predict),
            "Classify": self._inference("Classify", inference.classify),
            "Regress": self._inference("Regress", inference.regress),
            "MultiInference": self._inference("MultiInference", inference.multi_inference),
            "GetModelMetadata": self._get_metadata,
            "GetModelStatus": self._get_status,
            "HandleReloadConfigRequest": self._reload,
        }
        for service in _SERVICES:
            offered = [method for method in service.methods if method.name in methods]
            handlers = {m.name: _handler(methods[m.name], m.input_type) for m in offered}
            generic = grpc.method_handlers_generic_handler(service.full_name, handlers)
            self._server.add_generic_rpc_handlers([generic])
        names = [service.full_name for service in _SERVICES]
        if self._options.enable_grpc_healthcheck_service:
            for name in [*names, *(service.name for service in _SERVICES)]:
                self._health.set(name, health_pb2.HealthCheckResponse.SERVING)
            health_pb2_grpc.add_HealthServicer_to_server(self._health, self._server)
            names.append(health.SERVICE_NAME)
        reflection.enable_server_reflection([*names, reflection.SERVICE_NAME], self._server)

    def _inference(self, api: str, function: Callable[..., Any]) -> Method:
        def method(request: Any, context: grpc.ServicerContext) -> Any:
            if api == "MultiInference":
                spec = request.tasks[0].model_spec if request.tasks else ModelSpec()
            else:
                spec = request.model_spec
            left = context.time_remaining()
            service = self._service
            with service.measure(spec, api, "GRPC"), service.registry.lease(spec) as servable:
                return function(servable, request, left if left < _NO_DEADLINE else None)

        return method

    def _get_metadata(self, request: Any, context: grpc.ServicerContext) -> Any:
        if set(request.metadata_field) != {"signature_def"}:
            raise StatusError("metadata_field must hold 'signature_def', and nothing else.")
        response = GetModelMetadataResponse()
        with self._service.registry.lease(request.model_spec) as servable:
            servable.describe(response.model_spec)
            response.metadata["signature_def"].Pack(servable.signature_defs)
        return response

    def _get_status(self, request: Any, context: grpc.ServicerContext) -> Any:
        if not request.HasField("model_spec"):
            raise StatusError("The request has no model_spec.")
        return self._service.registry.status(request.model_spec)

    def _reload(self, request: Any, context: grpc.ServicerContext) -> Any:
        # Whoever can name a SavedModel can run its ops, and those read and write files.
        if not (self._options.allow_remote_reload or is_local(context.peer())):
            raise StatusError(
                "Only the server's own host may reload its config, unless it was started with "
                "--allow_remote_reload.",
                Code.PERMISSION_DENIED,
            )
        self._manager.reload(config_files.check_models(request.config), context.is_active)
        return ReloadConfigResponse(status={})


def is_local(peer: str) -> bool:
    """Whether a gRPC peer, such as `ipv4:127.0.0.1:4000` or `ipv6:%5B::1%5D:4000`, is this host."""
    scheme, _, location = urllib.parse.unquote(peer).partition(":")
    if scheme not in {"ipv4", "ipv6"}:
        return scheme == "unix"
    address = ipaddress.ip_address(location.rpartition(":")[0].strip("[]"))
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


def _handler(method: Method, input_type: Any) -> grpc.RpcMethodHandler:
    request_class = message_factory.GetMessageClass(input_type)

    # Requests are parsed here, as grpcio would log a traceback for every bad message.
    def handle(data: bytes, context: grpc.ServicerContext) -> bytes:
        try:
            return method(request_class.FromString(data), context).SerializeToString()
        except DecodeError:
            failure = StatusError(f"The request is not a {input_type.name}.", Code.INTERNAL)
        except StatusError as error:
            failure = StatusError(error_text(error), error.code)
        context.set_code(grpc.StatusCode[failure.code.name])
        context.set_details(str(failure))
        return b""

    return grpc.unary_unary_rpc_method_handler(handle)
