"""The client's gRPC transport."""

import functools
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import grpc
import numpy as np
from google.protobuf.message import DecodeError

from widedeep.core.messages import unpack_strings
from widedeep.serving.clients.python import protocol
from widedeep.serving.clients.python.forks import PerProcess
from widedeep.serving.clients.python.protocol import ExampleSignature, ModelChoice, Tls
from widedeep.serving.clients.python.transports.grpc_channel import Channel


class GrpcTransport:
    def __init__(self, target: str, tls: Tls | None, headers: Mapping[str, str]) -> None:
        credentials = None
        if tls:
            authority, key, certificate = (
                Path(file).read_bytes() if file else None
                for file in (tls.ca_file, tls.key_file, tls.cert_file)
            )
            credentials = functools.partial(
                grpc.ssl_channel_credentials, authority, key, certificate
            )
        self._channel = PerProcess(lambda: Channel(target, credentials))
        self._headers = [(name.lower(), value) for name, value in headers.items()]

    def signatures(self, model: ModelChoice, timeout: float) -> tuple[int, Mapping[str, Any]]:
        request = protocol.wire.GetModelMetadataRequest(model_spec=_spec(model))
        request.metadata_field.append("signature_def")
        reply = self._call("GetModelMetadata", request, timeout)
        signatures = protocol.wire.SignatureDefMap.FromString(reply.metadata["signature_def"].value)
        return reply.model_spec.version.value, signatures.signature_def

    def predict(
        self, model: ModelChoice, signature: ExampleSignature, examples: list[bytes], timeout: float
    ) -> tuple[int, dict[str, np.ndarray]]:
        request = protocol.wire.PredictRequest(model_spec=_spec(model))
        request.model_spec.signature_name = signature.name
        tensor = request.inputs[signature.input]
        tensor.dtype = protocol.DT_STRING
        tensor.tensor_shape.dim.add(size=len(examples))
        tensor.string_val.extend(examples)
        reply = self._call("Predict", request, timeout)
        outputs = {name: _to_array(name, output) for name, output in reply.outputs.items()}
        return reply.model_spec.version.value, outputs

    def status(self, model: ModelChoice, timeout: float) -> list[protocol.VersionStatus]:
        request = protocol.wire.GetModelStatusRequest(model_spec=_spec(model))
        return protocol.version_statuses(self._call("GetModelStatus", request, timeout))

    def close(self) -> None:
        self._channel().close()

    def _call(self, method: str, request: Any, timeout: float) -> Any:
        service = "ModelService" if method == "GetModelStatus" else "PredictionService"
        path = f"/tensorflow.serving.{service}/{method}"
        reply = self._channel().call(path, request.SerializeToString(), self._headers, timeout)
        try:
            return getattr(protocol.wire, f"{method}Response").FromString(reply)
        except DecodeError:
            raise protocol.ServingError("INTERNAL", "The server's reply is unreadable.") from None


def _spec(model: ModelChoice) -> Any:
    version = None if model.version is None else {"value": model.version}
    return protocol.wire.ModelSpec(name=model.name, version=version, version_label=model.label)


def _to_array(name: str, tensor: Any) -> np.ndarray:
    try:
        return _read_tensor(name, tensor)
    except ValueError as error:
        raise protocol.ServingError("INTERNAL", f"The output {name!r}: {error}") from None


def _read_tensor(name: str, tensor: Any) -> np.ndarray:
    dtype, field = protocol.output_type(name, tensor.dtype)
    shape = [dim.size for dim in tensor.tensor_shape.dim]
    content = tensor.tensor_content
    if tensor.dtype == protocol.DT_STRING:
        strings: Any = unpack_strings(content, math.prod(shape)) if content else tensor.string_val
        if not protocol.is_binary(name):
            strings = [string.decode(errors="surrogateescape") for string in strings]
        return np.array(strings[:], dtype).reshape(shape)
    if content:
        return np.frombuffer(bytearray(content), dtype).reshape(shape)
    return np.array(getattr(tensor, field)[:], dtype).reshape(shape)
