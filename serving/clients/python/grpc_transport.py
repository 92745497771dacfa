"""The client's gRPC transport."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import grpc
import numpy as np

from widedeep.core.messages import unpack_strings
from widedeep.serving.clients.python import protocol
from widedeep.serving.clients.python.protocol import (
    ExampleSignature,
    ModelChoice,
    ServingError,
    Tls,
)

_CHANNEL_OPTIONS = [
    ("grpc.max_receive_message_length", -1),
    # By default a channel waits up to two minutes before it looks for a restarted server.
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
]


class GrpcTransport:
    def __init__(self, target: str, tls: Tls | None, headers: Mapping[str, str]) -> None:
        if tls:
            authority, key, certificate = (
                Path(file).read_bytes() if file else None
                for file in (tls.ca_file, tls.key_file, tls.cert_file)
            )
            credentials = grpc.ssl_channel_credentials(authority, key, certificate)
            self._channel = grpc.secure_channel(target, credentials, _CHANNEL_OPTIONS)
        else:
            self._channel = grpc.insecure_channel(target, _CHANNEL_OPTIONS)
        self._headers = [(name.lower(), value) for name, value in headers.items()]
        self._predict = self._method("Predict", protocol.wire.PredictResponse)
        self._metadata = self._method("GetModelMetadata", protocol.wire.GetModelMetadataResponse)

    def signatures(self, model: ModelChoice, timeout: float) -> tuple[int, Mapping[str, Any]]:
        request = protocol.wire.GetModelMetadataRequest(model_spec=_spec(model))
        request.metadata_field.append("signature_def")
        reply = self._call(self._metadata, request, timeout)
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
        reply = self._call(self._predict, request, timeout)
        outputs = {name: _to_array(name, output) for name, output in reply.outputs.items()}
        return reply.model_spec.version.value, outputs

    def close(self) -> None:
        self._channel.close()

    def _method(self, name: str, reply_type: Any) -> Any:
        path = f"/tensorflow.serving.PredictionService/{name}"
        return self._channel.unary_unary(path, response_deserializer=reply_type.FromString)

    def _call(self, method: Any, request: Any, timeout: float) -> Any:
        try:
            return method(request.SerializeToString(), timeout=timeout, metadata=self._headers)
        except grpc.RpcError as error:
            raise ServingError(error.code().name, error.details() or "") from None


def _spec(model: ModelChoice) -> Any:
    version = None if model.version is None else {"value": model.version}
    return protocol.wire.ModelSpec(name=model.name, version=version, version_label=model.label)


def _to_array(name: str, tensor: Any) -> np.ndarray:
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
