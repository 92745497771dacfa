"""What the log and the metrics know of one request."""

import time
from dataclasses import dataclass, field

from tensorflow_serving.apis.model_pb2 import ModelSpec


@dataclass(slots=True)
class RequestRecord:
    protocol: str  # gRPC or REST
    call: str
    is_prediction: bool = False
    spec: ModelSpec | None = None  # what the caller asked for, once that has been read
    version: int | None = None  # the loaded version that `spec` led to
    began: float = field(default_factory=time.perf_counter)
