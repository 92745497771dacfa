"""Measures `widedeep convert` on the click workload, against building an Example for each row.

python benchmarks/convert.py --rows 1000000    # also converts a tenth, to show the scaling
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pyarrow.parquet as pq
import workload

from widedeep.config import DataConfig

_MEASURED_CONVERT = """
import re, sys, time
from widedeep.api import convert
start = time.perf_counter()
convert(input=sys.argv[1], output=sys.argv[2], label=sys.argv[3], set=sys.argv[4:])
seconds = time.perf_counter() - start
# getrusage would count the parent's peak too.
print(seconds, re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


def convert(table: Path, memory_mb: int) -> tuple[float, float]:
    """The seconds and the peak MB of a process that infers, checks, shuffles and writes."""
    with tempfile.TemporaryDirectory(dir=workload.WORK_DIR) as folder:
        arguments = [table, f"{folder}/shards", workload.LABEL, f"data.memory_mb={memory_mb}"]
        output = subprocess.check_output([sys.executable, "-c", _MEASURED_CONVERT, *arguments])
    seconds, kilobytes = output.split()
    return float(seconds), int(kilobytes) / 1024


def example_per_row(table: Path) -> float:
    """The seconds that the usual loop takes, which neither infers, checks nor shuffles."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    import tensorflow as tf

    def feature(value: int | str) -> tf.train.Feature:
        if isinstance(value, str):
            return tf.train.Feature(bytes_list=tf.train.BytesList(value=[value.encode()]))
        return tf.train.Feature(int64_list=tf.train.Int64List(value=[value]))

    with tempfile.TemporaryDirectory(dir=workload.WORK_DIR) as folder:
        start = time.perf_counter()
        with tf.io.TFRecordWriter(f"{folder}/rows.tfrecord") as writer:
            for batch in pq.ParquetFile(table).iter_batches(8192):
                for row in batch.to_pylist():
                    values = {
                        key: feature(value) for key, value in row.items() if value is not None
                    }
                    example = tf.train.Example(features=tf.train.Features(feature=values))
                    writer.write(example.SerializeToString())
        return time.perf_counter() - start


def spread(values: list[float], digits: int = 1) -> str:
    low, middle, high = min(values), statistics.median(values), max(values)
    return f"{middle:,.{digits}f} ({low:,.{digits}f} to {high:,.{digits}f})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=1_000_000, help="rows that both ways convert")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--memory_mb", type=int, default=DataConfig().memory_mb)
    flags = parser.parse_args()
    rows, table, tenth = flags.rows, *map(workload.click_file, (flags.rows, flags.rows // 10))
    loop, ours, small, peaks = [], [], [], []
    for _ in range(flags.repeats):
        loop.append(example_per_row(table))
        small.append(convert(tenth, flags.memory_mb)[0])
        seconds, peak = convert(table, flags.memory_mb)
        ours.append(seconds)
        peaks.append(peak)
    print(f"{rows:,} rows from Parquet; median (range) of {flags.repeats} interleaved repeats")
    print("an Example a row, rows/s:", spread([rows / seconds for seconds in loop], 0))
    print("convert --label, rows/s: ", spread([rows / seconds for seconds in ours], 0))
    print("times as fast:           ", spread([a / b for a, b in zip(loop, ours, strict=True)]))
    print("time against a tenth:    ", spread([a / b for a, b in zip(ours, small, strict=True)]))
    print(f"peak MB, cap {flags.memory_mb:>5}:      ", spread(peaks, 0))


if __name__ == "__main__":
    main()
