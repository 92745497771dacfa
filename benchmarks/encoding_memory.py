"""What planning target encodings takes on many generated rows: seconds, peak memory and size.

Each of four ids has a long tail, so that every encoding has more values than it may keep.
"""

import argparse
import resource
import tempfile
import time
from itertools import combinations
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from widedeep.config import Config
from widedeep.data.shards.prepare import prepare_shards
from widedeep.trainer.input.split import split_rows
from widedeep.trainer.plan import planner

IDS = "abcd"
ROWS_AT_ONCE = 500_000


def write_rows(folder: Path, rows: int) -> None:
    for part in range(rows // ROWS_AT_ONCE):
        random = np.random.default_rng(part)
        columns = {name: (1e6 ** random.random(ROWS_AT_ONCE)).astype(int) for name in IDS}
        labels = random.random(ROWS_AT_ONCE) < 0.2 + 0.1 * ((columns["a"] + columns["b"]) % 2)
        pq.write_table(pa.table(columns | {"y": labels.astype(int)}), folder / f"{part}.parquet")


def peak_mib() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    rows = parser.parse_args().rows
    groups = [each for size in (1, 2, 3, 4) for each in combinations(IDS, size)]
    config = Config.from_dict(
        {
            "label": {"column": "y", "task": "binary", "classes": ["0", "1"], "kind": "int64"},
            "features": {
                n: {"type": "categorical", "kind": "int64", "hash_buckets": 1000} for n in IDS
            },
            "target_encodings": [{"features": each} for each in groups],
            "data": {"memory_mb": 512},  # so that the shuffle is not the peak
        }
    )
    with tempfile.TemporaryDirectory() as name:
        (tables := Path(name) / "tables").mkdir()
        write_rows(tables, rows)
        split = split_rows(config, prepare_shards(tables, config, Path(name) / "shards"))
        before, started = peak_mib(), time.monotonic()
        plan = planner.make_plan(config, split)
        seconds = time.monotonic() - started
    values = sum(len(table.keys) for table in plan.statistics.encodings)
    print(f"{rows:,} rows, {len(groups)} encodings, {values:,} values kept: {seconds:.0f} s")
    print(f"Peak memory: {before:,.0f} MiB before planning, and {peak_mib():,.0f} MiB after")


if __name__ == "__main__":
    main()
