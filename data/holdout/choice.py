"""The choice of the rows to hold out, as a run stores it."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel, ConfigDict

from widedeep.core.cells import CellRules
from widedeep.core.schema import LOG_PREFIX, Field
from widedeep.data import arrays
from widedeep.data.cells import category_text, decoded, to_wire
from widedeep.data.shards.shuffle import group_keys
from widedeep.data.sources import Batch

# The shards hold a column under this prefix if only the split needs it, so it is never a feature.
CARRIED_PREFIX = f"{LOG_PREFIX}split/"


class Holdout(BaseModel):
    """The rows from `since` on by `time`, or whole entities by `key`, or else random rows."""

    model_config = ConfigDict(frozen=True)

    time: Field | None = None
    since: float = 0.0
    # Set if the user gave the rows that validate. `time` then only orders the training rows.
    is_given: bool = False
    # The times that cut the earlier rows into slices of about equal size, for target encodings.
    cuts: tuple[float, ...] = ()
    key: tuple[Field, ...] = ()
    # Whether its one column is a table's that is no feature, and so is added to the shards.
    carried: bool = False
    # For the user: which rows, and why.
    reason: str = ""

    @property
    def source_fields(self) -> Sequence[Field]:
        return [self.time] if self.time else self.key

    @property
    def fields(self) -> Sequence[Field]:
        """Its columns in the shards."""
        if not self.carried:
            return self.source_fields
        [field] = self.source_fields
        kind = field.kind if self.time else "int64"
        return [Field(name=CARRIED_PREFIX + field.name, kind=kind, date=field.date)]

    def lacking(self, written: Sequence[Field]) -> list[Field]:
        """Those of `fields` that must be written besides."""
        return [field for field in self.fields if field.name not in {f.name for f in written}]

    def carried_values(self, batch: Batch, rules: CellRules) -> pa.Array:
        """A key is hashed, as the user may have left it out for being private."""
        [field] = self.source_fields
        values = kept_values(batch, field, rules)
        if self.time:
            return values
        hashes = group_keys(values, 0, np.zeros(len(values), np.uint64))
        return pa.array(hashes.view(np.int64), mask=~arrays.present(values))


def kept_values(batch: Batch, field: Field, rules: CellRules) -> pa.Array:
    """The wire values of a column that the batch was asked to keep."""
    column = decoded(batch.kept[field.name])
    if pa.types.is_decimal(column.type) and field.kind == "bytes":
        # A fraction is no category, but is a key. Whole numbers are spelled as categories are.
        column = pc.replace_substring_regex(column.cast(pa.string()), r"\.0+$|^(0)E.*", r"\1")
    with batch.locations.locating_errors(field.name):
        return to_wire(category_text(column, field), field, rules)
