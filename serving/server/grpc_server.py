"""The gRPC front end: PredictionService, ModelService, health and reflection."""

import os
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any

import grpc
from google.protobuf import message_factory
from google.protobuf.message import DecodeError
from grpc_health.v1 import health_pb2
from grpc_reflection.v1alpha import reflection, reflection_pb2
from tensorflow_serving.apis import model_service_pb2, prediction_service_pb2
from tensorflow_serving.apis.get_model_metadata_pb2 import GetModelMetadataResponse
from tensorflow_serving.apis.model_management_pb2 import ReloadConfigResponse
from tensorflow_serving.apis.model_pb2 import ModelSpec

from widedeep.core import WideDeepError
from widedeep.serving.runtime import Code, StatusError
from widedeep.serving.server import config_files, inference
from widedeep.serving.server.backlog import Backlog
from widedeep.serving.server.options import DRAIN_SECONDS, Limits, ServerOptions
from widedeep.serving.server.reasons import internal_error
from widedeep.serving.server.request_record import RequestRecord
from widedeep.serving.server.rpc.calls import MAX_CONTROL_CALLS, Call, Calls
from widedeep.serving.server.rpc.health import Health
from widedeep.serving.server.rpc.sockets import parse_peer
from widedeep.serving.server.rpc.watchdog import PredictionPool, Watchdog
from widedeep.serving.server.service import Service, error_text
from widedeep.serving.server.versions.manager import Manager
from widedeep.serving.server.wire import peek_model_spec, refuse_too_many_examples

Method = Callable[[Any, grpc.ServicerContext, RequestRecord], Any]

_SERVICES = [
    prediction_service_pb2.DESCRIPTOR.services_by_name["PredictionService"],
    model_service_pb2.DESCRIPTOR.services_by_name["ModelService"],
]
_HEALTH = health_pb2.DESCRIPTOR.services_by_name["Health"]
_SPARE_THREADS = 16  # these refuse or displace calls once the limits are reached
_FLUSH_SECONDS = 1  # for callers to take the last bytes, and hang up
_DEADLINE_SLACK = 0.1  # seconds; a caller hangs up at its deadline, which gRPC rounds up for us
_NO_DEADLINE = 1e6  # seconds; grpcio reports a huge time left for a call without one


class GrpcServer:
    def __init__(
        self,
        options: ServerOptions,
        limits: Limits,
        service: Service,
        manager: Manager,
        credentials: grpc.ServerCredentials | None,
        threads: int,
    ) -> None:
        self._options, self._service, self._manager = options, service, manager
        backlog = Backlog(limits.pending_requests, limits.pending_bytes)
        readers = min(limits.pending_bytes // limits.request_bytes, threads)
        self._calls = Calls(backlog, service.pacer, threads, readers)
        most_calls = limits.pending_requests + threads + MAX_CONTROL_CALLS + _SPARE_THREADS
        self._pool = ThreadPoolExecutor(most_calls, "widedeep-grpc")
        self._prediction_pool = PredictionPool(threads, self._pool)
        settings = [
            ("grpc.max_receive_message_length", limits.request_bytes),
            ("grpc.so_reuseport", 0),  # or a second server would quietly share the port
            ("grpc.max_allowed_incoming_connections", limits.connections),
            ("grpc.server_handshake_timeout_ms", int(limits.stall_seconds * 1000)),
            # gRPC checks once in each such period, so a connection may idle for twice as long.
            ("grpc.max_connection_idle_ms", int(limits.idle_seconds * 1000)),
            # A ping finds the dead caller behind a stream that may last, such as a health watch.
            ("grpc.keepalive_time_ms", int(limits.idle_seconds * 1000)),
            ("grpc.http2.ping_timeout_ms", int(limits.stall_seconds * 1000)),
        ]
        self._server = grpc.server(self._pool, options=settings)
        names = [name for known in _SERVICES for name in (known.name, known.full_name)]
        self._health = Health(names, service.why_not_ready, self._calls, self._pool)
        self._add_services()
        self.port = self._listen(options.address(options.port), credentials)
        if options.grpc_socket_path:
            self._listen(f"unix:{os.fspath(options.grpc_socket_path)}", credentials)
        self._server.start()
        self._watchdog = Watchdog(
            self._calls, self._prediction_pool, self._health, self.port, limits
        )
        self._stopped: threading.Event | None = None

    def drain(self) -> threading.Event:
        """Refuses new calls. The event is set once every connection has ended."""
        if self._stopped is None:
            self._health.stop()
            self._watchdog.drain()
            self._stopped = self._server.stop(DRAIN_SECONDS)
        return self._stopped

    def close(self) -> None:
        """Waits for the calls under way. grpcio would wait for idle connections too."""
        stopped = self.drain()
        while self._prediction_pool.has_work or any(
            call.delays_shutdown for call in self._calls.snapshot()
        ):
            time.sleep(0.02)
        stopped.wait(_FLUSH_SECONDS)
        self._server.stop(None).wait()
        self._watchdog.close()
        self._prediction_pool.shutdown()
        self._pool.shutdown()

    def _listen(self, address: str, credentials: grpc.ServerCredentials | None) -> int:
        try:
            if credentials:
                return self._server.add_secure_port(address, credentials)
            return self._server.add_insecure_port(address)
        except RuntimeError:
            keys = ", or gRPC does not take this kind of server_key" if credentials else ""
            raise WideDeepError(
                f"Cannot listen on {address}: it is in use or not this machine's{keys}. "
                "See --port and --host."
            ) from None

    def _add_services(self) -> None:
        predictions: dict[str, Method] = {
            "Predict": self._inference("Predict", inference.predict),
            "Classify": self._inference("Classify", inference.classify),
            "Regress": self._inference("Regress", inference.regress),
            "MultiInference": self._multi_inference,
        }
        methods = predictions | {
            "GetModelMetadata": self._get_metadata,
            "GetModelStatus": self._get_status,
            "HandleReloadConfigRequest": self._reload,
            "Check": lambda request, context, _: self._health.check(request, context),
        }
        pools = dict.fromkeys(predictions, self._prediction_pool)
        services = _SERVICES + [_HEALTH] * self._options.enable_grpc_healthcheck_service
        handlers = {
            service.full_name: {
                m.name: self._handler(m, methods[m.name], pools.get(m.name))
                for m in service.methods
                if m.name in methods
            }
            for service in services
        }
        if _HEALTH in services:
            handlers[_HEALTH.full_name]["Watch"] = self._health.watch_handler()
        reflect = _reflection_handler(self._calls, [*handlers, reflection.SERVICE_NAME])
        handlers[reflection.SERVICE_NAME] = {"ServerReflectionInfo": reflect}
        # Each registered method has a queue of its own for the calls that grpcio has yet to take.
        for name, offered in handlers.items():
            self._server.add_registered_method_handlers(name, offered)
        self._server.add_generic_rpc_handlers([_UnknownMethods(self._service)])

    def _handler(
        self, descriptor: Any, method: Method, pool: PredictionPool | None
    ) -> grpc.RpcMethodHandler:
        request_class = message_factory.GetMessageClass(descriptor.input_type)
        name, request_name = descriptor.name, descriptor.input_type.name
        calls, backlog, is_prediction = self._calls, self._calls.backlog, pool is not None

        # Requests are parsed here, as grpcio would log a traceback for every bad message.
        def answer(data: bytes, context: grpc.ServicerContext, record: RequestRecord) -> bytes:
            refuse_too_many_examples(request_name, data)
            try:
                return method(request_class.FromString(data), context, record).SerializeToString()
            except DecodeError:
                raise StatusError(f"The request is not a {request_name}.", Code.INTERNAL) from None

        def handle(messages: Iterator[bytes], context: grpc.ServicerContext) -> bytes:
            record = RequestRecord("gRPC", name, is_prediction)
            call, data, reply = calls.begin(context, is_prediction), None, b""
            try:
                if is_prediction:
                    backlog.admit(call)
                with suppress(grpc.RpcError):  # the call has been cancelled
                    data = (
                        calls.read_in_turn(call, messages) if is_prediction else call.read(messages)
                    )
                if data is None:
                    context.set_code(grpc.StatusCode.UNIMPLEMENTED)
                    context.set_details("The call has no request message.")
                    self._service.finish(record, self._never_arrived(call))
                    return reply
                if is_prediction:
                    backlog.hold_body(call, len(data))
                    work = partial(answer, data, context, record)
                    reply = calls.run_in_turn(call, len(data), work)
                else:
                    reply = answer(data, context, record)
                self._service.finish(record, None if context.is_active() else _too_late(context))
            except Exception as error:
                if is_prediction and data and record.spec is None:
                    record.spec = peek_model_spec(request_name, data)
                self._fail(context, record, error)
            finally:
                backlog.hold_reply(call, len(reply))
                call.await_reader()
            return reply

        handle.experimental_thread_pool = pool  # type: ignore[attr-defined]
        # The same on the wire as a unary call, but the handler starts before the message is read.
        return grpc.stream_unary_rpc_method_handler(handle)

    def _fail(self, context: grpc.ServicerContext, record: RequestRecord, error: Exception) -> None:
        failure = error if isinstance(error, StatusError) else internal_error(error)
        context.set_code(grpc.StatusCode[failure.code.name])
        context.set_details(error_text(failure))
        self._service.finish(record, failure)

    def _never_arrived(self, call: Call) -> StatusError:
        if call.why_cancelled:
            return StatusError(call.why_cancelled, Code.CANCELLED)
        if call.context.time_remaining() < _DEADLINE_SLACK:
            message = "The deadline passed before the request was read."
            return StatusError(message, Code.DEADLINE_EXCEEDED)
        # grpcio refuses a large message by itself, and shows that to us as a cancellation.
        return StatusError(
            f"The request is over --max_request_bytes, which is {self._options.max_request_bytes}, "
            "and its caller got RESOURCE_EXHAUSTED; or its caller gave up sending it.",
            Code.CANCELLED,
        )

    def _inference(self, api: str, function: Callable[..., Any]) -> Method:
        def method(request: Any, context: grpc.ServicerContext, record: RequestRecord) -> Any:
            service, spec, code = self._service, request.model_spec, Code.INTERNAL
            record.spec = spec
            try:
                with service.timed(spec.name, api, "GRPC"), service.registry.lease(spec) as found:
                    record.version = found.version
                    reply = function(found, request, _time_left(context))
                code = Code.OK
                return reply
            except StatusError as error:
                code = error.code
                raise
            finally:
                service.count(spec.name, code)

        return method

    def _multi_inference(
        self, request: Any, context: grpc.ServicerContext, record: RequestRecord
    ) -> Any:
        """TensorFlow Serving neither counts nor times this call."""
        record.spec = spec = request.tasks[0].model_spec if request.tasks else ModelSpec()
        with self._service.registry.lease(spec) as servable:
            record.version = servable.version
            return inference.multi_inference(servable, request, _time_left(context))

    def _get_metadata(
        self, request: Any, context: grpc.ServicerContext, record: RequestRecord
    ) -> Any:
        record.spec = request.model_spec
        if set(request.metadata_field) != {"signature_def"}:
            raise StatusError("metadata_field must hold 'signature_def', and nothing else.")
        response = GetModelMetadataResponse()
        with self._service.registry.lease(request.model_spec) as servable:
            servable.describe(response.model_spec)
            response.metadata["signature_def"].Pack(servable.signature_defs)
        return response

    def _get_status(
        self, request: Any, context: grpc.ServicerContext, record: RequestRecord
    ) -> Any:
        record.spec = request.model_spec
        if not request.HasField("model_spec"):
            raise StatusError("The request has no model_spec.")
        return self._service.registry.status(request.model_spec)

    def _reload(self, request: Any, context: grpc.ServicerContext, record: RequestRecord) -> Any:
        # Whoever can name a SavedModel can run its ops, and those read and write files.
        options = self._options
        if not (options.allow_remote_reload or (options.allow_reload and is_local(context.peer()))):
            raise StatusError(
                "The server reloads its config for its own host only if it was started with "
                "--allow_reload, and for any host only with --allow_remote_reload.",
                Code.PERMISSION_DENIED,
            )
        self._manager.reload(config_files.check_models(request.config), context.is_active)
        return ReloadConfigResponse(status={})


def is_local(peer: str) -> bool:
    """Whether a gRPC peer, such as `ipv4:127.0.0.1:4000` or `ipv6:%5B::1%5D:4000`, is this host."""
    parsed = parse_peer(peer)
    return parsed[0].is_loopback if parsed else peer.startswith("unix:")


def _time_left(context: grpc.ServicerContext) -> float | None:
    left = context.time_remaining()
    return left if left < _NO_DEADLINE else None


def _too_late(context: grpc.ServicerContext) -> StatusError:
    """For a reply whose caller has gone. The graph does not stop for a short request."""
    if context.time_remaining() < _DEADLINE_SLACK:
        return StatusError(
            "The deadline passed before the reply was ready.", Code.DEADLINE_EXCEEDED
        )
    return StatusError("The caller gave up before the reply was ready.", Code.CANCELLED)


class _UnknownMethods(grpc.GenericRpcHandler):
    """Logs each call that no method is registered for. grpcio then answers it."""

    def __init__(self, service: Service) -> None:
        self._service = service

    def service(self, details: Any) -> None:
        error = StatusError("The server has no such method.", Code.UNIMPLEMENTED)
        self._service.finish(RequestRecord("gRPC", details.method), error)


def _reflection_handler(calls: Calls, services: list[str]) -> grpc.RpcMethodHandler:
    servicer = reflection.ReflectionServicer(services)

    def handle(messages: Iterator[Any], context: grpc.ServicerContext) -> Iterator[Any]:
        call = calls.begin(context)
        call.delays_shutdown = False  # tools leave this stream open
        requests = iter(lambda: call.read(messages), None)
        for reply in servicer.ServerReflectionInfo(requests, context):
            call.await_reader()
            yield reply

    return grpc.stream_stream_rpc_method_handler(
        handle,
        reflection_pb2.ServerReflectionRequest.FromString,
        reflection_pb2.ServerReflectionResponse.SerializeToString,
    )
