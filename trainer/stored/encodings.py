"""The sums behind a plan's target encodings. They stay in the model directory."""

from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from widedeep.model.statistics import from_npz, numbered_arrays, take_numbered, to_npz


class Target(NamedTuple):
    """What is averaged of a label: whether it is each of `classes`, or else its standard score."""

    classes: np.ndarray
    # Each class's share of the rows, or the label's mean.
    centre: np.ndarray
    spread: np.ndarray
    # The mean weight of a row.
    unit: np.ndarray


class EncodingSums(NamedTuple):
    """The last axis holds a count of rows, their weight, and a weighted sum for each target."""

    # For each key of the `EncodingTable` and each fold. The last fold is a warm start's parent.
    by_fold: np.ndarray
    # How many rows were counted, whatever their key.
    rows: np.ndarray
    # The keys that are too rare for the table. A warm start may add enough rows to them.
    rare_keys: np.ndarray
    rare_sums: np.ndarray


@dataclass(frozen=True)
class EncodingCounts:
    # Both have one for each of the config's `target_encodings`.
    targets: list[Target] = field(default_factory=list)
    sums: list[EncodingSums] = field(default_factory=list)
    # [2, N]: the rising keys of the groups that span slices of time, and the first slice of each.
    long_groups: np.ndarray = field(default_factory=lambda: np.empty((2, 0), np.int64))
    # For each encoding, the inputs of `Plan.sample` without those rows' own labels. Empty if the
    # tables have not counted those rows.
    sample_inputs: list[np.ndarray] = field(default_factory=list)

    def first(self, count: int) -> "EncodingCounts":
        targets, sums, inputs = self.targets[:count], self.sums[:count], self.sample_inputs[:count]
        return EncodingCounts(targets, sums, self.long_groups, inputs)

    def to_bytes(self) -> bytes:
        arrays = numbered_arrays("target", self.targets) | numbered_arrays("sums", self.sums)
        arrays |= {f"sample{at}": inputs for at, inputs in enumerate(self.sample_inputs)}
        return to_npz(arrays | {"long_groups": self.long_groups})

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        arrays = from_npz(content)
        targets = take_numbered(arrays, "target", Target)
        sums, groups = take_numbered(arrays, "sums", EncodingSums), arrays.pop("long_groups")
        return cls(targets, sums, groups, [arrays[f"sample{at}"] for at in range(len(arrays))])
