"""What the client's two transports, gRPC and REST, have in common."""

from collections.abc import Mapping
from dataclasses import dataclass
from importlib.resources import files
from types import SimpleNamespace
from typing import Any, Protocol

import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from widedeep.core import Schema, StrPath, WideDeepError


def _load_messages() -> SimpleNamespace:
    compiled = (files("widedeep.serving") / "proto" / "widedeep_serving.binpb").read_bytes()
    (file,) = descriptor_pb2.FileDescriptorSet.FromString(compiled).file
    # A pool of its own cannot clash with any other library's messages.
    classes = message_factory.GetMessages([file], descriptor_pool.DescriptorPool())
    return SimpleNamespace(**{message.__name__: message for message in classes.values()})


wire = _load_messages()

# The most calls that an AsyncClient has under way, and the connections that REST keeps open.
MAX_CALLS = 100

DT_STRING = 7
# For each DataType, its NumPy type and its field in a TensorProto.
_DTYPES = {
    1: ("<f4", "float_val"),
    2: ("<f8", "double_val"),
    3: ("<i4", "int_val"),
    DT_STRING: ("O", "string_val"),
    9: ("<i8", "int64_val"),
    10: ("?", "bool_val"),
}


class ServingError(WideDeepError):
    """A call that the server failed, or that did not reach it.

    It is a `WideDeepError`. A value that does not fit its feature raises that base class.

    Attributes:
        code: The name of the gRPC status, such as `NOT_FOUND`, also over REST.
        message: What went wrong.
    """

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"


@dataclass(frozen=True)
class Tls:
    """PEM files. Without `ca_file`, the public certificate authorities are trusted."""

    ca_file: StrPath | None
    cert_file: StrPath | None
    key_file: StrPath | None


@dataclass(frozen=True)
class ModelChoice:
    """A model's version by number, by label or, with neither, the newest."""

    name: str
    version: int | None = None
    label: str | None = None


@dataclass(frozen=True)
class ExampleSignature:
    """A signature whose one input is a batch of serialized Examples."""

    name: str
    input: str
    outputs: Mapping[str, Any]  # of TensorInfo


@dataclass(frozen=True)
class VersionStatus:
    """One version of a model, as `Client.status` lists it."""

    version: int
    """The version's number."""
    state: str
    """`START`, `LOADING`, `AVAILABLE`, `UNLOADING` or `END`."""
    error: str
    """Why the version did not load. Otherwise it is empty."""


class Transport(Protocol):
    """`signatures` and `predict` return the number of the version that answered, and the answer."""

    def signatures(self, model: ModelChoice, timeout: float) -> tuple[int, Mapping[str, Any]]: ...

    def predict(
        self, model: ModelChoice, signature: ExampleSignature, examples: list[bytes], timeout: float
    ) -> tuple[int, dict[str, np.ndarray]]: ...

    def status(self, model: ModelChoice, timeout: float) -> list[VersionStatus]: ...

    def close(self) -> None: ...


def version_statuses(reply: Any) -> list[VersionStatus]:
    """The entries of a GetModelStatusResponse, the newest version first."""
    states = {number: name for name, number in wire.ModelVersionStatus.State.items()}
    return [
        VersionStatus(one.version, states.get(one.state, "UNKNOWN"), one.status.error_message)
        for one in sorted(reply.model_version_status, key=lambda one: -one.version)
    ]


def output_type(name: str, dtype: int) -> tuple[str, str]:
    """Returns the NumPy type of an output and the TensorProto field that holds it."""
    if dtype not in _DTYPES:
        raise WideDeepError(
            f"The output {name!r} has TensorFlow's data type {dtype}. The client reads float32, "
            "float64, int32, int64, bool and string."
        )
    return _DTYPES[dtype]


def is_binary(output_name: str) -> bool:
    """TensorFlow Serving's convention for a string output that is not text."""
    return output_name.endswith("_bytes")


class Prediction(dict[str, np.ndarray]):
    """A signature's outputs, as a dict of NumPy arrays with an entry for each row.

    A classifier has `probabilities` and `classes`, among others, and a regression has
    `predictions`. With several labels, each label's outputs are also named `LABEL/OUTPUT`. A string
    output holds `str`, or `bytes` if its name ends in `_bytes`.
    """

    version: int
    """The number of the version that answered."""
    schema: Schema | None
    """That version's schema. None if widedeep did not export the model."""
    request_id: str
    """The call's id as text: the one that was given, or else a random one."""
