"""Prometheus metrics. Requests have TensorFlow Serving's names, so one dashboard fits both."""

import functools
from collections.abc import Callable

import prometheus_client as prometheus

from widedeep.serving.runtime import Code
from widedeep.serving.server.traffic.collector import TrafficCollector
from widedeep.serving.server.version_counts import Key, VersionCounts

_PREFIX = ":tensorflow:serving:"
_BUCKETS = [10 * 1.8**step for step in range(33)]  # microseconds


class Metrics:
    def __init__(self, loaded_versions: Callable[[], set[Key]]) -> None:
        self._registry = registry = prometheus.CollectorRegistry()
        prometheus.ProcessCollector(registry=registry)
        self.traffic = TrafficCollector()
        registry.register(self.traffic)
        self.by_version = VersionCounts(loaded_versions)
        registry.register(self.by_version)
        counter = functools.partial(prometheus.Counter, registry=registry)
        histogram = functools.partial(prometheus.Histogram, buckets=_BUCKETS, registry=registry)
        requests = counter(f"{_PREFIX}request_count", "Requests.", ["model_name", "status"])
        request_latency = histogram(
            f"{_PREFIX}request_latency",
            "Microseconds that successful requests took.",
            ["model_name", "API", "entrypoint"],
        )
        runtime_latency = histogram(
            f"{_PREFIX}runtime_latency",
            "Microseconds that requests spent in the graph and the batching queue.",
            ["model_name", "API", "runtime"],
        )
        # Looking a series up by its labels costs more than updating it.
        self._requests = functools.cache(requests.labels)
        self._request_latency = functools.cache(request_latency.labels)
        self._runtime_latency = functools.cache(runtime_latency.labels)

    def count_request(self, model: str, code: Code) -> None:
        self._requests(model, code.name).inc()

    def record_request(self, model: str, api: str, entrypoint: str, seconds: float) -> None:
        self._request_latency(model, api, entrypoint).observe(seconds * 1e6)

    def record_run(self, model: str, api: str, seconds: float) -> None:
        # TensorFlow Serving calls the session runtime TF1, whatever wrote the model.
        self._runtime_latency(model, api, "TF1").observe(seconds * 1e6)

    def render(self) -> bytes:
        """The page. This runs the graphs of the versions that had traffic, so it may take long."""
        counter = f"{_PREFIX}request_count".encode()  # the library appends _total
        return prometheus.generate_latest(self._registry).replace(counter + b"_total", counter)
