"""Splits the evaluated users by the length of their history, or by a column of their table."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from widedeep.data.events.engine import is_spark, open_table
from widedeep.data.events.log import EventLog, Table
from widedeep.evaluation.exported_model import ExportedModel
from widedeep.evaluation.scoring import column_type
from widedeep.evaluation.slices import ColumnValues

# Each range's name and its shortest history.
_HISTORIES = {"0 (new users)": 0, "1 to 4": 1, "5 to 19": 5, "20 to 99": 20, "100 or more": 100}


def history_slices(sizes: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    ranges = np.searchsorted(list(_HISTORIES.values()), sizes, "right") - 1
    for at, name in enumerate(_HISTORIES):
        if len(users := np.flatnonzero(ranges == at)):
            yield name, users


def user_columns(
    names: Sequence[str], table: Table, ids: pa.ChunkedArray, log: EventLog, model: ExportedModel
) -> list[ColumnValues]:
    """The columns `names` for the users `ids`. A user whom the table lacks has missing values."""
    source, key = table.source, log.user_field
    if is_spark(table.data):  # its source may be a sample
        source = open_table(table.data, log.options)
    keys, kept = [], []
    for batch in source.batches([key], log.options, names):
        keys.append(batch.wire(key.name))
        kept.append(batch.kept)
    rows = pc.index_in(ids, pa.concat_arrays(keys))
    cells = pa.concat_tables(kept, promote_options="permissive").take(rows)
    columns = [ColumnValues(name, log.options, column_type(name, model)) for name in names]
    for column in columns:
        column.add(cells[column.name])
    return columns
