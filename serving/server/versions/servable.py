"""One loaded version of a model."""

import math
import time
from collections.abc import Sequence

import numpy as np
from tensorflow_serving.apis.get_model_metadata_pb2 import SignatureDefMap
from tensorflow_serving.apis.model_pb2 import ModelSpec

from widedeep.core import logger, suggest
from widedeep.serving.runtime import Code, SavedModel, Signature, StatusError
from widedeep.serving.server import tensor_protos
from widedeep.serving.server.batching import Batcher, Feeds
from widedeep.serving.server.metrics import Metrics
from widedeep.serving.server.traffic.monitor import TrafficMonitor

DEFAULT_SIGNATURE = "serving_default"


class Servable:
    def __init__(self, name: str, version: int, model: SavedModel, max_request_bytes: int) -> None:
        self.name, self.version, self.model = name, version, model
        self._max_request_bytes = max_request_bytes
        # Set after the warm-up, which neither waits for batches nor counts as traffic.
        self.batcher: Batcher | None = None
        self.metrics: Metrics | None = None
        self.traffic: TrafficMonitor | None = None
        self.is_widedeep = {"predict", "features", "schema"} <= model.signatures.keys()
        outputs = [info for each in model.signatures.values() for info in each.outputs.values()]
        # The most values in a row of one output.
        self.widest_output = max([1, *(math.prod((info.shape or ())[1:]) for info in outputs)])
        self._warned: set[str] = set()
        self.signature_defs = SignatureDefMap()
        self.defaults: dict[str, Feeds] = {}
        for key, signature in model.signatures.items():
            definition = self.signature_defs.signature_def[key]
            definition.ParseFromString(signature.serialized)
            self.defaults[key] = {
                alias: tensor_protos.decode(proto) for alias, proto in definition.defaults.items()
            }

    def signature(self, name: str, code: Code = Code.INVALID_ARGUMENT) -> Signature:
        name = name or DEFAULT_SIGNATURE
        if (signature := self.model.signatures.get(name)) is None:
            hint = suggest(name[:200], self.model.signatures)
            raise StatusError(f"Model {self.name!r} has no signature {name!r}. {hint}", code)
        return signature

    def describe(self, spec: ModelSpec, signature_name: str | None = None) -> None:
        """Says in a reply's `spec` what answered."""
        spec.name, spec.version.value = self.name, self.version
        if signature_name is not None:
            spec.signature_name = signature_name or DEFAULT_SIGNATURE

    def check_size(self, size: int, what: str = "The request's inputs expand to") -> None:
        if size > self._max_request_bytes:
            raise StatusError(
                f"{what} {size} bytes, but --max_request_bytes is {self._max_request_bytes}.",
                Code.RESOURCE_EXHAUSTED,
            )

    def warn_if_unbatchable(self, signature: Signature, inputs: Feeds) -> None:
        """Says once what this server batches and TensorFlow Serving does not."""
        if not self.batcher:
            return
        faults = set()
        if any(value.shape[:1] == (0,) for value in inputs.values()):
            faults.add("never answers a request of no rows")
        if lists := [key for key, info in signature.inputs.items() if -1 in (info.shape or ())[1:]]:
            faults.add(
                f"fails requests that differ in the length of {', '.join(lists)}, or with "
                "pad_variable_length_inputs pads each with its own first value"
            )
        for fault in faults - self._warned:
            self._warned.add(fault)
            logger.warning("%s: with batching on, TensorFlow Serving %s.", self.name, fault)

    def run(
        self,
        api: str,
        feeds: Feeds,
        fetches: Sequence[str],
        timeout: float | None,
        candidates: int = 0,
    ) -> list[np.ndarray]:
        """`candidates` is the length of the longest list, for `rank` and `recommend`."""
        start = time.perf_counter()
        if self.batcher:
            outputs = self.batcher.run(self.model, feeds, fetches, candidates)
        else:
            outputs = self.model.run_tensors(feeds, fetches, timeout)
        if self.metrics:
            self.metrics.record_run(self.name, api, time.perf_counter() - start)
        return outputs
