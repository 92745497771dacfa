"""What the inference rules are given for a column, and what they answer."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from widedeep.core.cells import NUMBER
from widedeep.data.inference.column_stats import ColumnStats, full_match
from widedeep.data.inference.table_stats import TableStats


@dataclass
class Choice:
    """A feature's config keys, or none if the column is left out, and why."""

    reason: str
    keys: dict[str, Any] = field(default_factory=dict)
    warn: bool = False
    # Set where a person might have chosen otherwise, so that the reason is printed.
    tell: bool = False

    def retype(self, feature_type: str, reason: str) -> None:
        self.keys = self.keys | {"type": feature_type}
        self.reason, self.warn, self.tell = reason, False, False


@dataclass
class SampledColumn:
    name: str
    # Of every row, with any lists in text split.
    stats: ColumnStats
    table_stats: TableStats
    # The sample's labels, as `integers.label_targets` gives them.
    targets: np.ndarray

    @cached_property
    def sample(self) -> pa.Array:
        return self.table_stats.sample(self.name)

    @cached_property
    def numbers(self) -> tuple[np.ndarray, np.ndarray]:
        """The sample's numbers, or those in its lists, as the row of each and its value."""
        if self.stats.is_list:
            rows, text = self.table_stats.sample_items(self.name, self.stats.separator)
        else:
            rows, text = np.arange(len(self.sample)), self.sample
        if self.stats.rules.decimal == ",":
            text = pc.replace_substring(text, ",", ".")
        usable = text.is_valid()
        if self.stats.booleans or not self.stats.only_numbers:
            usable = full_match(text, NUMBER).fill_null(False)
        return rows[usable.to_numpy(False)], text.filter(usable).cast(pa.float64()).to_numpy()

    def keys(self, feature_type: str, kind: str) -> dict[str, Any]:
        keys: dict[str, Any] = {"type": feature_type, "kind": kind}
        keys |= {"list": True} if self.stats.is_list else {}
        return keys | ({"separator": self.stats.separator} if self.stats.separator else {})
