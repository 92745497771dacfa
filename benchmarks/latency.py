"""Times the `predict` signature of several exports, all through TensorFlow Serving's loader."""

import statistics
import time
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import workload

from widedeep.serving.runtime import SavedModel

# Rows in a request, and how many such requests make one repeat.
REQUESTS = {1: 600, 100: 200, 500: 100}
TURN = 20


def predict_milliseconds(
    exports: Mapping[str, Path], table: Path, repeats: int
) -> dict[str, list[dict[str, float]]]:
    """For each export and repeat, the median at each size. Every output is fetched."""
    examples = workload.examples_of(next(pq.ParquetFile(table).iter_batches(50_000)))
    results: dict[str, list[dict[str, float]]] = {n: [{} for _ in range(repeats)] for n in exports}
    with ExitStack() as stack:
        models = {
            name: stack.enter_context(SavedModel(path, always_optimize=True))
            for name, path in exports.items()
        }
        for size, count in REQUESTS.items():
            starts = (index * size % (len(examples) - size + 1) for index in range(count))
            requests = [examples[start : start + size] for start in starts]
            _take_turns(models, requests[:TURN])  # the first calls optimize the graph
            for repeat in range(repeats):
                for name, times in _take_turns(models, requests).items():
                    results[name][repeat][f"ms_at_{size}"] = 1000 * statistics.median(times)
    return results


def _take_turns(
    models: Mapping[str, SavedModel], requests: list[pa.Array]
) -> dict[str, list[float]]:
    times: dict[str, list[float]] = {name: [] for name in models}
    for first in range(0, len(requests), TURN):
        for name, model in models.items():
            for request in requests[first : first + TURN]:
                started = time.perf_counter()
                model.run("predict", {"examples": request})
                times[name].append(time.perf_counter() - started)
    return times
