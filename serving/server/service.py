"""What the gRPC and REST front ends share."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from widedeep.serving.runtime import Code, StatusError
from widedeep.serving.server.failure_log import FailureLog
from widedeep.serving.server.metrics import Metrics
from widedeep.serving.server.pacer import Pacer
from widedeep.serving.server.request_record import RequestRecord
from widedeep.serving.server.version_counts import Key
from widedeep.serving.server.versions.registry import AVAILABLE, ServedModels

_MAX_ERROR_BYTES = 1024  # gRPC sends the text in a header, and callers refuse long ones


@dataclass(frozen=True)
class Service:
    registry: ServedModels
    metrics: Metrics | None
    pacer: Pacer = field(default_factory=Pacer)
    failures: FailureLog = field(default_factory=FailureLog)

    def why_not_ready(self) -> str:
        """Empty if there is a model, and a version of every model answers."""
        if not (configs := self.registry.configs):
            return "No model is configured."
        names = [
            name
            for name in configs
            if all(found.state != AVAILABLE for found in self.registry.states(name).values())
        ]
        return f"No version is available of {names}." if names else ""

    def finish(self, record: RequestRecord, error: StatusError | None) -> None:
        """Logs a request if it failed, and counts a prediction under its version."""
        if error:
            if record.is_prediction and record.spec and record.version is None:
                # It failed before it got to a version, so it counts for the one it was bound for.
                with suppress(StatusError), self.registry.lease(record.spec) as servable:
                    record.version = servable.version
            self.failures.add(record, error)
        if self.metrics and record.is_prediction:
            name = record.spec.name if record.spec else ""
            key = (self._known(name) if record.version is None else name, record.version)
            seconds = time.perf_counter() - record.began
            self.metrics.by_version.add(key, error.code if error else Code.OK, seconds)

    def count(self, model: str, code: Code) -> None:
        """Counts a request as TensorFlow Serving does."""
        if self.metrics:
            self.metrics.count_request(self._known(model), code)

    @contextmanager
    def timed(self, model: str, api: str, entrypoint: str) -> Iterator[None]:
        """Records the time of a request that succeeds."""
        start = time.perf_counter()
        yield
        if self.metrics:
            elapsed = time.perf_counter() - start
            self.metrics.record_request(self._known(model), api, entrypoint, elapsed)

    def _known(self, model: str) -> str:
        """Names that callers make up must not each become a time series."""
        return model if model in self.registry.configs else ""


def loaded_versions(registry: ServedModels) -> set[Key]:
    return {
        (name, number)
        for name in registry.configs
        for number, found in registry.states(name).items()
        if found.state == AVAILABLE
    }


def error_text(error: StatusError) -> str:
    return str(error).encode(errors="backslashreplace")[:_MAX_ERROR_BYTES].decode(errors="ignore")
