"""The click workload that the benchmarks share: Criteo-shaped rows and the model's config.

python benchmarks/workload.py --rows 1000000    # prints the table's and the config's paths
"""

import argparse
import hashlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import tomlkit

from widedeep.data.encoding import encode_examples
from widedeep.data.storage.local import staged

WORK_DIR = Path(__file__).resolve().parent.parent / "out" / "bench"
LABEL = "label"
NUMBERS = [f"I{n}" for n in range(1, 14)]
IDS = [f"C{n}" for n in range(1, 27)]
SCHEMA = pa.schema(
    [(name, pa.int64()) for name in (LABEL, *NUMBERS)] + [(name, pa.string()) for name in IDS]
)
BUCKETS = 100_000

# Roughly those of Criteo's Display Advertising Challenge.
_CARDINALITIES = [
    *(1_500, 600, 10_000_000, 2_200_000, 300, 24, 12_500, 600, 3, 93_000, 5_700, 8_400_000, 3_200),
    *(27, 15_000, 5_500_000, 10, 5_700, 2_200, 4, 7_000_000, 18, 15, 290_000, 100, 140_000),
]
_MISSING_SHARE = {
    name: share
    for share, names in {
        0.2: "I3 I4 I6 I13 C6",
        0.45: "I1 I10 C19 C20 C25 C26",
        0.8: "I12 C22",
    }.items()
    for name in names.split()
}
_ZIPF_EXPONENT = 1.1
_CHUNK_ROWS = 100_000


def click_table(rows: int, seed: int | tuple[int, ...] = 0) -> pa.Table:
    """Independent random rows. Every seed draws its labels from the same hidden model."""
    random = np.random.default_rng(seed)
    logits = np.full(rows, -1.8)
    columns = {}
    for index, name in enumerate(NUMBERS):
        level = random.standard_normal(rows)
        missing = random.random(rows) < _MISSING_SHARE.get(name, 0)
        counts = np.exp(1 + index % 5 + 1.5 * level).astype(np.int64)
        columns[name] = pa.array(counts, mask=missing)
        logits += np.where(missing, 0, 0.2 * (-1) ** index * level)
    for index, (name, cardinality) in enumerate(zip(IDS, _CARDINALITIES, strict=True)):
        ids = _scramble(_zipf(random, cardinality, rows) + (index << 24))
        missing = random.random(rows) < _MISSING_SHARE.get(name, 0)
        columns[name] = _hex(ids, missing)
        logits += np.where(missing, 0, 0.8 * (ids / 2**32 - 0.5))
    columns[LABEL] = pa.array((random.logistic(size=rows) < logits).astype(np.int64))
    return pa.table(columns, schema=SCHEMA)


def click_file(rows: int = 1_000_000, source: Path | None = None) -> Path:
    """A Parquet file of `rows` generated rows, or of all of `source`. It is made only once."""
    recipe = Path(__file__).read_bytes() + f"{rows}".encode()
    if source:
        recipe = f"{source.resolve()} {source.stat().st_size} {source.stat().st_mtime}".encode()
    name = source.name.partition(".")[0] if source else f"clicks-{rows}"
    path = WORK_DIR / f"{name}-{hashlib.sha256(recipe).hexdigest()[:8]}.parquet"
    if not path.exists():
        with staged(path) as scratch, pq.ParquetWriter(scratch, SCHEMA) as writer:
            for chunk in _read_criteo(source) if source else _generate(rows):
                writer.write(chunk)
    return path


def examples_of(rows: pa.RecordBatch, labelled: bool = False) -> pa.Array:
    numbers = {name: rows[name] for name in [LABEL] * labelled + NUMBERS}
    return encode_examples(numbers | {name: rows[name].cast(pa.binary()) for name in IDS})


def click_config(buckets: int = BUCKETS, cache: bool = True) -> dict[str, Any]:
    """The model that every contender builds, as `api.Config.from_dict` takes it."""
    number = {"type": "numeric", "kind": "int64", "side": "deep", "embedding_dim": 0}
    hashed = {"type": "categorical", "kind": "bytes", "hash_buckets": buckets}
    return {
        "label": {"column": LABEL, "task": "binary", "kind": "int64", "classes": ["0", "1"]},
        "features": {name: dict(number if name in NUMBERS else hashed) for name in NUMBERS + IDS},
        "model": {"hidden_units": [256, 128, 64], "embedding_dim": 16, "members": 1, "dropout": 0},
        "train": {
            "batch_size": 1024,
            "patience": 0,
            "cache": cache,
            "wide": {"optimizer": "ftrl", "learning_rate": 0.05},
            "deep": {"optimizer": "adagrad", "learning_rate": 0.05},
        },
    }


def click_config_file(buckets: int = BUCKETS, cache: bool = True) -> Path:
    """`click_config` as a TOML file."""
    path = WORK_DIR / f"click-{buckets}{'' if cache else '-uncached'}.toml"
    with staged(path) as scratch:
        scratch.write_text(tomlkit.dumps(click_config(buckets, cache)), encoding="utf-8")
    return path


def _generate(rows: int) -> Iterator[pa.Table]:
    for start in range(0, rows, _CHUNK_ROWS):
        yield click_table(min(_CHUNK_ROWS, rows - start), seed=(1, start))


def _read_criteo(path: Path) -> Iterable[pa.RecordBatch]:
    with pa.input_stream(path) as stream:
        start = stream.read(4096)
    return pyarrow.csv.open_csv(
        path,
        pyarrow.csv.ReadOptions(
            column_names=SCHEMA.names, skip_rows=int(not start[:1].isdigit()), block_size=1 << 24
        ),
        pyarrow.csv.ParseOptions(delimiter="\t" if b"\t" in start else ","),
        pyarrow.csv.ConvertOptions(column_types=SCHEMA, null_values=[""], strings_can_be_null=True),
    )


def _zipf(random: np.random.Generator, cardinality: int, rows: int) -> np.ndarray:
    """Ranks from 1 to `cardinality`, by inverting a bounded power law."""
    power = 1 - _ZIPF_EXPONENT
    uniform = random.random(rows)
    return ((1 + uniform * ((cardinality + 1) ** power - 1)) ** (1 / power)).astype(np.uint32)


def _scramble(ids: np.ndarray) -> np.ndarray:
    """A bijection of 32-bit integers, so that an id says nothing about its frequency."""
    for _ in range(2):
        ids = ids * np.uint32(2654435761)
        ids ^= ids >> 15
    return ids


def _hex(ids: np.ndarray, missing: np.ndarray) -> pa.Array:
    digits = np.frombuffer(ids.astype(">u4").tobytes().hex().encode(), "S8")
    return pa.array(digits, mask=missing).cast(pa.string())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Makes the click workload's table and config.")
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--data", type=Path, help="a Criteo-format file to use instead")
    arguments = parser.parse_args()
    print(click_file(arguments.rows, arguments.data), click_config_file(), sep="\n")
