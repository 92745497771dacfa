"""Make a model directory that scores as a trained Estimator does.

widedeep import --estimator old/export --label clicked --model_dir out/imported --data rows/

It reads the features and the weights from the Estimator's SavedModel, and then compares the two
models' scores. It refuses an Estimator that it cannot match.
"""

import shlex
from typing import Any

from widedeep import api
from widedeep.cli.flags import Flag
from widedeep.core import listed, printable

FLAGS = {
    "estimator": Flag(
        "The Estimator's SavedModel: a version folder, or its parent for the live version.",
        required=True,
    ),
    "label": Flag("The column of later training data that holds the label.", required=True),
    "model_dir": Flag("The model directory to write.", required=True),
    "data": Flag(
        "Real rows, as tables or TFRecords, on which to compare the two models. Drift is later "
        "measured against them."
    ),
    "set": Flag("A config key, as in label.weight=COLUMN. May be repeated.", []),
    "overwrite": Flag("Replace the model that --model_dir holds.", False),
}


def run(*, model_dir: str, **flags: Any) -> None:
    result = api.import_estimator(model_dir=model_dir, **flags)
    print(f"Imported into {result.model_dir}. Its features and columns are in {result.config}.")
    print("Largest difference from the Estimator's scores:")
    print(f"  {result.generated_difference:.1e} on {result.generated_rows:,} generated Examples")
    if result.difference is not None:
        failed = f" (the Estimator fails on {result.failed_rows:,} more)" * bool(result.failed_rows)
        print(f"  {result.difference:.1e} on {result.rows:,} of your rows{failed}")
    if result.required:
        usual = "0" if result.difference is None else "its mean in your rows"
        names = printable(listed(result.required))
        print(
            f"The Estimator failed a request without {names}. Such a number now counts as {usual}."
        )
    print(f"Next: widedeep export --model_dir {shlex.quote(model_dir)} --export_dir out/candidate")
