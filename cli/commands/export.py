"""Publish a trained model as the next numbered SavedModel version.

widedeep export --model_dir out/model --export_dir out/export
"""

from typing import Any

from widedeep import api
from widedeep.cli.flags import Flag

FLAGS = {
    "model_dir": Flag("What `widedeep train` wrote.", required=True),
    "export_dir": Flag("The folder or URI that holds the versions.", required=True),
    "table_bits": Flag("Bits for each embedding value: 32, 16 or 8.", 32),
    "items": Flag("A table of the items that a recommender is to offer from now on."),
    "default_signature": Flag(
        "What answers callers that name no signature: predict; classification or regression, as "
        "the Estimator had it; or features, for plain JSON. By default, the last version's, "
        "or else the imported Estimator's.",
    ),
}


def run(**flags: Any) -> None:
    print(f"Exported to {api.export(**flags).export}")
