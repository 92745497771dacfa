"""Brings the loaded versions' counts up to date within a CPU budget, and names their series."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from prometheus_client import Metric
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from widedeep.serving.server.traffic.monitor import TrafficMonitor

_CPU_SHARE = 0.01  # of one core, for all versions together
_MOST_SAVED = 0.2  # seconds of that share that can be saved up for one scrape
# Seconds that may be borrowed for a sample that has every row, so that light traffic is exact.
_MOST_BORROWED = 0.5


class TrafficCollector(Collector):
    def __init__(self) -> None:
        self._monitors: dict[tuple[str, int], TrafficMonitor] = {}
        self._changing, self._counting = threading.Lock(), threading.Lock()
        self._seconds, self._paid_at = _MOST_SAVED, time.monotonic()

    @contextmanager
    def showing(self, monitor: TrafficMonitor) -> Iterator[None]:
        """The page has a version's series meanwhile, unless another takes its name and number."""
        key = (monitor.name, monitor.version)
        with self._changing:
            self._monitors[key] = monitor
        try:
            yield
        finally:
            monitor.is_closed = True
            with self._changing:
                if self._monitors.get(key) is monitor:
                    del self._monitors[key]

    def collect(self) -> list[Metric]:
        with self._counting:
            with self._changing:
                monitors = list(self._monitors.values())
            self._count(monitors)
            return _series(monitors) if monitors else []

    def _count(self, monitors: list[TrafficMonitor]) -> None:
        now = time.monotonic()
        self._seconds = min(self._seconds + (now - self._paid_at) * _CPU_SHARE, _MOST_SAVED)
        self._paid_at = now
        # The smallest first, as what one leaves of its share goes to the others.
        waiting = sorted(monitors, key=lambda monitor: len(monitor.sample), reverse=True)

        def may_go_on(spent: float, has_every_row: bool) -> bool:
            return spent * (len(waiting) + 1) < self._seconds + has_every_row * _MOST_BORROWED

        while waiting:
            spent = waiting.pop().count(may_go_on)
            self._seconds = max(self._seconds - spent, -_MOST_BORROWED)


def _series(monitors: list[TrafficMonitor]) -> list[Metric]:
    score = Metric(
        "widedeep_score",
        "The positive class's probability, the likeliest class's, or the predicted value.",
        "histogram",
    )
    rows = Metric("widedeep_rows", "Rows that were scored.", "counter")
    sampled = Metric(
        "widedeep_sampled_rows", "Rows that the scores and missing rows come from.", "counter"
    )
    missing = Metric("widedeep_missing_rows", "Rows in which a feature was missing.", "counter")
    rate = Metric(
        "widedeep_missing_rate", "The share of rows without a feature, since loading.", "gauge"
    )
    for monitor in monitors:
        version, counts = (
            {"model_name": monitor.name, "version": str(monitor.version)},
            monitor.counts,
        )
        rows.add_sample(f"{rows.name}_total", version, counts.rows)
        sampled.add_sample(f"{sampled.name}_total", version, counts.sampled_rows)
        for at, label in enumerate(monitor.labels):
            labels = version | {"label": label}
            bounds = [*map(floatToGoString, monitor.bounds[at]), "+Inf"]
            for bound, count in zip(bounds, [*counts.buckets[at], counts.rows], strict=True):
                score.add_sample(f"{score.name}_bucket", labels | {"le": bound}, count)
            score.add_sample(f"{score.name}_count", labels, counts.rows)
            score.add_sample(f"{score.name}_sum", labels, counts.sums[at])
        for feature, count in zip(monitor.features, counts.missing, strict=True):
            labels = version | {"feature": feature}
            missing.add_sample(f"{missing.name}_total", labels, count)
            if counts.rows:
                rate.add_sample(rate.name, labels, count / counts.rows)
    return [score, rows, sampled, missing, rate]
