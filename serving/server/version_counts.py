"""Predictions by model, version and status, with their latency, so that versions can be compared.

These are series of their own, as a `version` label on TensorFlow Serving's would change the results
of existing queries.
"""

import itertools
import threading
import time
from bisect import bisect_left
from collections.abc import Callable

from prometheus_client import Metric
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from widedeep.serving.runtime import Code

# A model's name and a version's number. Only those that the server has had, never made-up ones.
Key = tuple[str, int | None]

# An unloaded version's series outlast its last request by this, so that its last counts are read.
KEPT_SECONDS = 600
_BOUNDS = [float(f"{step}e{power}") for power in range(-3, 1) for step in (1, 1.5, 2, 3, 5, 7)]
_BOUNDS = [0.0005, *_BOUNDS, 10.0, 30.0]  # seconds


class _Counts:
    def __init__(self) -> None:
        # Every status starts at 0, as Prometheus's `rate` misses the first value of a new series.
        self.requests = dict.fromkeys(Code, 0)
        self.buckets, self.seconds = [0] * (len(_BOUNDS) + 1), 0.0
        self.used_at = time.monotonic()


class VersionCounts(Collector):
    def __init__(self, loaded: Callable[[], set[Key]]) -> None:
        self._loaded, self._lock = loaded, threading.Lock()
        self._counts: dict[Key, _Counts] = {}

    def add(self, key: Key, code: Code, seconds: float) -> None:
        with self._lock:
            if (counts := self._counts.get(key)) is None:
                self._follow_versions()  # here too, as the page may never be read
                counts = self._counts.setdefault(key, _Counts())
            counts.used_at = time.monotonic()
            counts.requests[code] += 1
            if code is Code.OK:
                counts.buckets[bisect_left(_BOUNDS, seconds)] += 1
                counts.seconds += seconds

    def collect(self) -> list[Metric]:
        requests = Metric("widedeep_requests", "Prediction requests.", "counter")
        latency = Metric(
            "widedeep_request_seconds", "The time that successful predictions took.", "histogram"
        )
        bounds = [*map(floatToGoString, _BOUNDS), "+Inf"]
        with self._lock:
            self._follow_versions()
            copies = [
                (key, dict(counts.requests), list(counts.buckets), counts.seconds)
                for key, counts in self._counts.items()
            ]
        for (name, version), by_code, buckets, seconds in copies:
            labels = {"model_name": name, "version": "" if version is None else str(version)}
            for code, count in by_code.items():
                requests.add_sample(f"{requests.name}_total", labels | {"status": code.name}, count)
            if version is not None:
                for bound, count in zip(bounds, itertools.accumulate(buckets), strict=True):
                    latency.add_sample(f"{latency.name}_bucket", labels | {"le": bound}, count)
                latency.add_sample(f"{latency.name}_count", labels, sum(buckets))
                latency.add_sample(f"{latency.name}_sum", labels, seconds)
        return [requests, latency]

    def _follow_versions(self) -> None:
        loaded, cutoff = self._loaded(), time.monotonic() - KEPT_SECONDS
        for key in loaded - self._counts.keys():
            self._counts[key] = _Counts()
        # The counts of requests that reached no version stay while their model has one.
        kept = loaded | {(name, None) for name, _ in loaded} | {("", None)}
        for key in self._counts.keys() - kept:
            if self._counts[key].used_at < cutoff:
                del self._counts[key]
