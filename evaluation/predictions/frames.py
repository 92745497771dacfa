"""Predictions and explanations as DataFrames, with the index of the rows that were given."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from widedeep.config import Overrides
from widedeep.core import Schema
from widedeep.core.cells import class_values
from widedeep.data.sources import with_progress
from widedeep.evaluation.explanations.explainer import Explainer
from widedeep.evaluation.exported_model import ExportedModel
from widedeep.evaluation.inputs import Names, batches_to_score
from widedeep.evaluation.predictions.tables import local_predictions


def prediction_frame(
    model: ExportedModel, data: Any, keep: Names, overrides: Overrides
) -> pd.DataFrame:
    """The columns of `predict`'s files, but with classes of the label's own type."""
    tables = local_predictions(batches_to_score(data, model, keep, overrides), model)
    frame = pa.concat_tables(tables, promote_options="permissive").to_pandas()
    for at, (label, schema) in enumerate(model.schema.by_label().items() if model.schema else ()):
        names = [f"{label}/prediction"] * (len(model.labels) > 1) + ["prediction"] * (at == 0)
        for name in names if schema.classes else ():
            frame[name] = frame[name].map(_typed_classes(schema))
    return _indexed(frame, data)


def explanation_frame(
    model: ExportedModel, data: Any, label: str | None, class_name: Any, overrides: Overrides
) -> pd.DataFrame:
    """A column for each input, and then `baseline`."""
    explainer = Explainer(model, label, None if class_name is None else str(class_name))
    batches = with_progress(batches_to_score(data, model, (), overrides))
    found = [explainer.explain(batch.examples) for batch in batches]
    baseline = "baseline"
    while baseline in explainer.columns:
        baseline += "_"
    values = np.concatenate([np.column_stack([each.by_column, each.baseline]) for each in found])
    return _indexed(pd.DataFrame(values, columns=[*explainer.columns, baseline]), data)


def _typed_classes(schema: Schema) -> dict[str, Any]:
    if {name.lower() for name in schema.classes} == {"false", "true"}:
        return {name: name.lower() == "true" for name in schema.classes}
    values = schema.classes if schema.label.kind == "bytes" else class_values(schema)
    return dict(zip(schema.classes, values, strict=True))


def _indexed(frame: pd.DataFrame, data: Any) -> pd.DataFrame:
    return frame.set_axis(data.index) if isinstance(data, pd.DataFrame) else frame
