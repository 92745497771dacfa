"""Fingerprints of a sample of the training rows, by which the gate knows such rows again.

A fingerprint is of a row's features alone, so it cannot give away a label.
"""

import hashlib
import io
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from widedeep.core import Field, Schema
from widedeep.data.decoding import decode_examples
from widedeep.data.encoding import encode_examples

# Of a chain of warm starts.
MAX_RUNS = 7
# How many standard deviations a count may lie above what chance gives.
_DEVIATIONS = 4


def identifying_fields(schema: Schema) -> list[Field]:
    """The features, but for those that follow from an item's id, which a row need not hold."""
    return [field for field in schema.features if field.name not in schema.item_features]


def row_fingerprints(examples: pa.Array, features: Sequence[Field]) -> np.ndarray:
    """Equal for equal features, in whatever order and among whatever keys they were written."""
    fields = sorted(features, key=lambda field: field.name)
    rows = encode_examples(decode_examples(examples, fields)).to_pylist()
    digests = b"".join(hashlib.blake2b(row, digest_size=8).digest() for row in rows)
    return np.frombuffer(digests, "<i8")


@dataclass(frozen=True)
class LearnedRows:
    """A uniform sample of `size` of a run's `rows` training rows."""

    rows: int
    size: int
    # The sorted fingerprints that it holds once. A row that it repeats is common, and so no sign
    # that other data holds training rows.
    singles: np.ndarray
    # How many it holds twice.
    doubles: int

    @classmethod
    def of(cls, fingerprints: np.ndarray, rows: int) -> Self:
        distinct, counts = np.unique(fingerprints, return_counts=True)
        return cls(rows, len(fingerprints), distinct[counts == 1], int((counts == 2).sum()))

    def learned_among(self, rows: int, found: int) -> int:
        """Estimates how many of some `rows` are training rows, if they hold `found` of `singles`.

        It is 0 if as many could repeat by chance. A new row equals one of `singles` with a
        probability of 2 * `doubles` / `size` (Good and Turing's estimate).
        """
        if not (count := len(self.singles)):
            return 0

        def by_chance(doubles: float) -> float:
            return -count * math.expm1(-rows * 2 * doubles / self.size / count)

        if found <= _with_margin(by_chance(_with_margin(self.doubles))):
            return 0
        expected = by_chance(self.doubles)
        return min(rows, round(self.rows * (found - expected) / (count - expected)))


def _with_margin(count: float) -> float:
    """For a Poisson count."""
    return count + _DEVIATIONS * math.sqrt(count) + 2


def samples_file(samples: Sequence[LearnedRows]) -> bytes:
    counts = [(each.rows, each.size, each.doubles) for each in samples]
    np.savez(file := io.BytesIO(), *(each.singles for each in samples), counts=counts)
    return file.getvalue()


def parse_samples(content: bytes) -> list[LearnedRows]:
    """The latest run's first."""
    with np.load(io.BytesIO(content)) as arrays:
        runs = enumerate(arrays["counts"].tolist())
        return [
            LearnedRows(rows, size, arrays[f"arr_{at}"], twice) for at, (rows, size, twice) in runs
        ]
