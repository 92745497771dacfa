"""Labels and example weights, from the wire to what a loss or a metric takes."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from widedeep.core import Schema, WideDeepError, suggest, task_of
from widedeep.core.cells import class_values
from widedeep.data import arrays
from widedeep.data.locations import cell_error
from widedeep.data.sources import Batch


def labelled(batch: Batch, schema: Schema) -> np.ndarray:
    """Which rows have a label."""
    values = batch.wire(schema.label.name)
    if schema.label.kind == "bytes":
        return pc.binary_length(values).fill_null(0).to_numpy() > 0
    return arrays.present(values) & ~np.isnan(values.to_numpy(zero_copy_only=False))


def targets(batch: Batch, schema: Schema, rows: np.ndarray | None = None) -> np.ndarray:
    """Each row's class index (int64), or its value (float64). `rows` masks those to read."""
    name, has_label = schema.label.name, labelled(batch, schema)
    rows = np.ones(len(batch), bool) if rows is None else rows
    values = batch.wire(name)
    if (row := _first(rows & ~has_label)) is not None:
        raise WideDeepError(
            f"{batch.locate(row)}, column {name!r}: the label is empty or marked as missing. Fill "
            "it in, or give --set data.skip_unlabelled=true. If a class is named like a "
            "marker, such as None, take that out of data.missing."
        )
    if not schema.classes:
        numbers = values.to_numpy(zero_copy_only=False).astype(np.float64)
        if (row := _first(rows & np.isinf(numbers))) is not None:
            raise cell_error(batch.locate(row), name, values[row].as_py(), "is not a finite label")
        loss = task_of(schema).loss
        if (row := _first(rows & (numbers < loss.lowest_label))) is not None:
            reason = f"is below {loss.lowest_label:g}"
            raise cell_error(batch.locate(row), name, values[row].as_py(), reason, loss.advice)
        return numbers[rows]
    classes = pa.array(class_values(schema), values.type)
    indices = pc.index_in(values, classes).fill_null(-1).to_numpy()
    if (row := _first(rows & (indices < 0))) is not None:
        value = values[row].as_py()
        text = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
        fix = suggest(text, schema.classes)
        raise cell_error(batch.locate(row), name, value, "is not one of the label's classes", fix)
    return indices[rows].astype(np.int64)


def example_weights(batch: Batch, schema: Schema, rows: np.ndarray | None = None) -> np.ndarray:
    """Each row's weight, which is 1 if the schema has none. `rows` masks those to read."""
    rows = np.ones(len(batch), bool) if rows is None else rows
    if not schema.weight:
        return np.ones(rows.sum())
    values = batch.wire(schema.weight.name)
    weights = values.to_numpy(zero_copy_only=False).astype(np.float64)
    if (row := _first(rows & ~(np.isfinite(weights) & (weights >= 0)))) is not None:
        value, fix = values[row].as_py(), "Give every row a finite weight of 0 or more."
        raise cell_error(batch.locate(row), schema.weight.name, value, "is not a weight", fix)
    return weights[rows]


def _first(faulty: np.ndarray) -> int | None:
    return int(faulty.argmax()) if faulty.any() else None
