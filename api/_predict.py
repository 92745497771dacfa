"""`predict`: writes a prediction for each row."""

from typing import Any

from widedeep.config import Overrides
from widedeep.core import StrPath
from widedeep.evaluation.inputs import Names
from widedeep.evaluation.predictions.run import Predictions, write_predictions


def predict(
    *,
    data: Any,
    output: StrPath,
    model: StrPath | None = None,
    target: str | None = None,
    model_name: str | None = None,
    keep: Names = (),
    raw: bool = False,
    set: Overrides = (),
) -> Predictions:
    """Writes one row for each row of `data`, in order: the kept columns, then the prediction.

        api.predict(model="export", data="new.csv", keep="id", output="scores.parquet")

    Args:
        data: A file, folder or glob of tables or TFRecords, or data in memory. It needs no label.
        output: A `.csv`, `.jsonl` (either perhaps with `.gz`) or `.parquet` file.
        model: A version folder, or its parent for the newest version.
        target: Instead of `model`, a server: `host:port` for gRPC, or a URL for REST.
        model_name: The model's name on that server.
        keep: Columns to copy from `data`.
        raw: Leaves text in a CSV file as it is, even if a spreadsheet would run it as a formula.
        set: Table options for this data, such as `{"data.decimal": ","}`.
    """
    return write_predictions(data, output, model, target, model_name, keep, raw, set)
