"""Times `evaluate` against bare scoring of the same rows by the same export.

python benchmarks/evaluate.py --model EXPORT --data "$(python benchmarks/workload.py | head -1)"

Bare scoring runs the `predict` signature on Examples that are encoded and in memory already, in
whichever of a few ways is fastest. `evaluate` is timed whole: loading the model, reading and
encoding the data, scoring, drift, and the metrics with their intervals.
"""

import argparse
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pyarrow as pa

from widedeep import api
from widedeep.data.sources.opening import open_source
from widedeep.export.metadata import read_metadata
from widedeep.export.versions import local_version
from widedeep.serving.runtime import SavedModel

# Rows in a batch, and batches at once.
WAYS = [(1024, 1), (1024, 2), (8192, 1), (8192, 2)]


def seconds(work: Callable[[], object], repeats: int) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def score(model: SavedModel, examples: pa.Array, batch_rows: int, threads: int) -> None:
    output = "probabilities" if "classification" in model.signatures else "predictions"

    def run(start: int) -> None:
        model.run("predict", {"examples": examples[start : start + batch_rows]}, [output])

    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(run, range(0, len(examples), batch_rows)))


def bare_scoring(path: str, data: str, repeats: int) -> tuple[int, float]:
    with local_version(path) as folder, SavedModel(folder) as model:
        metadata = read_metadata(folder)
        assert metadata, f"{path} is not a widedeep export"
        batches = open_source(data).batches(metadata.schema.features, metadata.schema)
        examples = pa.concat_arrays([batch.examples.cast(pa.large_binary()) for batch in batches])
        score(model, examples[:1024], 1024, 1)
        trial = examples[:100_000]
        way = min(WAYS, key=lambda way: seconds(partial(score, model, trial, *way), 1))
        print(f"bare scoring is fastest with {way[0]} rows a batch on {way[1]} thread(s)")
        return len(examples), seconds(partial(score, model, examples, *way), repeats)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--model", required=True, help="a widedeep export")
    parser.add_argument("--data", required=True, help="labelled tables or TFRecords")
    parser.add_argument("--repeats", type=int, default=2, help="the fastest run counts")
    arguments = parser.parse_args()

    rows, bare = bare_scoring(arguments.model, arguments.data, arguments.repeats)
    whole = seconds(
        partial(api.evaluate, model=arguments.model, data=arguments.data), arguments.repeats
    )
    print(f"rows          {rows:>12,}")
    print(f"bare scoring  {rows / bare:>12,.0f} rows/s")
    print(f"evaluate      {rows / whole:>12,.0f} rows/s, {bare / whole:.2f} of bare scoring")


if __name__ == "__main__":
    main()
