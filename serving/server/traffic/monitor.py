"""One version's scores and missing values since it was loaded."""

import json
import math
import time
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np

from widedeep.core import logger
from widedeep.serving.runtime import SavedModel, StatusError
from widedeep.serving.runtime.saved_model import METADATA_FILE
from widedeep.serving.server.reasons import graph_error, internal_error
from widedeep.serving.server.traffic.replay import Replay
from widedeep.serving.server.traffic.sample import RowSample, SampledRow, Take

_BATCH_ROWS = 256  # each scrape counts one batch for each version, whatever CPU time is left
_BATCH_BYTES = 2**20  # counting each row as the longest, to which lists may be padded
_STEPS = (1, 1.5, 2, 3, 5, 7)  # round bounds, so that versions of a similar scale share most
_EVEN_STEPS = 20  # on each side of a typical value


class TrafficCounts:
    """Sums over rows. Those that are scaled up from a sample need not be whole."""

    def __init__(self, bounds: list[np.ndarray], features: int) -> None:
        self.rows = self.sampled_rows = 0
        self.missing = np.zeros(features)
        # For each label: the scores up to each bound, and the scores' sum.
        self.buckets = [np.zeros(len(each)) for each in bounds]
        self.sums = np.zeros(len(bounds))

    def add_scaled(self, sample: "TrafficCounts", rows: int) -> None:
        """Adds `rows` rows that are like those of `sample`."""
        self.rows += rows
        self.sampled_rows += sample.rows
        pairs = zip(
            [self.missing, self.sums, *self.buckets],
            [sample.missing, sample.sums, *sample.buckets],
            strict=True,
        )
        for total, part in pairs:
            total += part * rows / sample.rows


class TrafficMonitor:
    """Requests add to it from any thread. One thread at a time may count."""

    def __init__(self, name: str, version: int, model: SavedModel) -> None:
        self.name, self.version, self.is_closed = name, version, False
        metadata = json.loads((model.path / METADATA_FILE).read_bytes())
        self._replay = replay = Replay(model, metadata)
        self.labels, self.features = list(replay.tasks), replay.features
        self.bounds = [
            np.array(
                PROBABILITY_BOUNDS
                if task.has_classes
                else value_bounds(typical, _largest_error(metadata, label))
            )
            for (label, task), typical in zip(replay.tasks.items(), replay.warm_up(), strict=True)
        ]
        self.counts = TrafficCounts(self.bounds, len(self.features))
        self.sample, self._has_warned = RowSample(), False
        # By their inputs, as `serving_default` may stand for any of them.
        self._take_tensors = _signatures_like(model, "features")
        self._take_examples = _signatures_like(model, "predict") - {"schema"}

    def add_inputs(self, signature: str, inputs: Mapping[str, np.ndarray]) -> None:
        """Adds a Predict request that was answered, of any signature but `rank` and `recommend`."""
        if signature in self._take_tensors:
            rows = self._replay.tensor_rows
            count, size = rows.count(inputs), sum([each.nbytes for each in inputs.values()])
            self.add("features", count, size, partial(rows.take, inputs, count))
        elif signature in self._take_examples:
            (examples,) = inputs.values()
            strings = examples.ravel().tolist()
            self.add("predict", len(strings), 0, lambda places: [strings[at] for at in places])

    def add(self, signature: str, count: int, size: int, take: Take) -> None:
        try:
            self.sample.add(signature, count, size, take)
        except Exception as error:  # the request has its answer
            self._warn(error)

    def count(self, may_go_on: Callable[[float, bool], bool]) -> float:
        """Counts the rows that came since the last time, and returns the seconds that it cost.

        After each batch, `may_go_on` is given those seconds, and whether the sample has every row.
        """
        rows, offered = self.sample.drain()
        found, seconds = TrafficCounts(self.bounds, len(self.features)), 0.0
        for batch in _shuffled_batches(rows):
            wall, cpu = time.perf_counter(), time.process_time()
            for signature in {signature for signature, _ in batch}:
                self._count(signature, [row for own, row in batch if own == signature], found)
            # Each is an upper bound. This thread's own clock would miss TensorFlow's threads.
            seconds += min(time.perf_counter() - wall, time.process_time() - cpu)
            if self.is_closed or not may_go_on(seconds, len(rows) == offered):
                break
        if found.rows:
            self.counts.add_scaled(found, offered)
        return seconds

    def _count(self, signature: str, rows: list[bytes], found: TrafficCounts) -> None:
        try:
            scores, missing = self._replay.run(signature, rows)
        except Exception as error:  # the other rows stand for these
            self._warn(error)
            return
        found.rows += len(rows)
        found.missing += missing
        for at, values in enumerate(scores):
            # Rounded as the scores are, or a score of 0.1 would be over the bound 0.1.
            bounds = self.bounds[at].astype(values.dtype)
            found.buckets[at] += np.searchsorted(np.sort(values), bounds, "right")
            found.sums[at] += values[np.isfinite(values)].sum(dtype=float)

    def _warn(self, error: Exception) -> None:
        if not (self._has_warned or self.is_closed):
            self._has_warned = True
            message = (
                "Some rows of version %d of %r are left out of its scores and missing rates: %s"
            )
            if isinstance(error, StatusError):
                failure = graph_error(error, is_widedeep=True)
            else:
                failure = internal_error(error)
            logger.warning(message, self.version, self.name, failure.reason)


def _signatures_like(model: SavedModel, name: str) -> set[str]:
    fed = {key: set(signature.inputs.values()) for key, signature in model.signatures.items()}
    return {key for key, tensors in fed.items() if tensors == fed[name]}


def _shuffled_batches(rows: list[SampledRow]) -> Iterator[list[SampledRow]]:
    """In random order, so that the first few batches are a fair sample too."""
    batch: list[SampledRow] = []
    longest = 0
    for at in np.random.default_rng().permutation(len(rows)).tolist():
        longest = max(longest, size := len(rows[at][1]))
        if len(batch) == _BATCH_ROWS or (batch and (len(batch) + 1) * longest > _BATCH_BYTES):
            yield batch
            batch, longest = [], size
        batch.append(rows[at])
    if batch:
        yield batch


def _largest_error(metadata: dict[str, Any], label: str) -> float:
    """A regression's highest validation RMSE, which is the nearest to the label's own spread."""
    key = f"validation_{label}/rmse" if metadata["schema"].get("labels") else "validation_rmse"
    errors = [point.get(key) or 0 for point in metadata["training"].get("curve", ())]
    return max(filter(math.isfinite, errors), default=0)


def _decades(first: int, last: int) -> list[float]:
    return [float(f"{step}e{power}") for power in range(first, last + 1) for step in _STEPS]


# The same for every model, so that versions can be compared. Click rates need the low decades.
PROBABILITY_BOUNDS = [
    *(1e-5, 2e-5, 5e-5),
    *_decades(-4, -2),
    *(step / 20 for step in range(2, 20)),
    *(0.98, 0.99, 0.999),
]


def value_bounds(typical: float, spread: float) -> list[float]:
    """For a regression whose values lie around `typical`. `spread` is 0 if it is not known."""
    top = math.ceil(math.log10(max(abs(typical), spread) or 1))
    positive = _decades(top - 4, top)
    bounds = {0.0, *positive, *(-bound for bound in positive)}
    if 0 < 4 * spread < abs(typical):
        # Values such as 1,000 give or take 10 would all fall in two of those buckets.
        power = math.floor(math.log10(spread))
        step = max(each for each in (1, 2, 5) if each <= max(spread / 10**power, 1))
        middle = round(typical / (step * 10**power))
        places = range(middle - _EVEN_STEPS, middle + _EVEN_STEPS + 1)
        bounds |= {float(f"{place * step}e{power}") for place in places}
    return sorted(bounds)
