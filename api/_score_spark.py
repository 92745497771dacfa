"""`score_spark`: adds an export's predictions to a Spark DataFrame."""

from collections.abc import Sequence

from pyspark.sql import DataFrame

from widedeep.core import StrPath
from widedeep.evaluation.predictions.spark import with_predictions


def score_spark(
    *, model: StrPath, data: DataFrame, keep: str | Sequence[str] | None = None
) -> DataFrame:
    """Returns the kept columns of `data`, then the columns that `predict` writes.

        scored = api.score_spark(model="s3://models/clicks", data=df, keep=["id"])

    Args:
        model: A version folder, or its parent for the newest version, which is chosen now. Every
            executor must be able to read it.
        data: A DataFrame with a column for each feature. Cells are read as a table's are.
        keep: The columns to copy from `data`. By default, all.
    """
    return with_predictions(model, data, keep)
