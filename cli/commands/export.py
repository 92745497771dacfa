"""Publish a trained model as the next numbered SavedModel version.

widedeep export --model_dir out/model --export_dir out/export

A model directory whose run has not finished gives its best weights so far. The version is loaded
and checked against the trained model before it appears. Each call publishes a new version.
"""

from typing import Any

from widedeep import api
from widedeep.cli.flags import DEFAULT_SIGNATURE, Flag

FLAGS = {
    "model_dir": Flag("The folder that `train`, `tune` or `import` wrote.", required=True),
    "export_dir": Flag("The folder or URI that holds the numbered versions.", required=True),
    "table_bits": Flag(
        "Bits for each embedding value: 32, 16 or 8. Fewer bits make the export smaller, at some "
        "cost in precision.",
        32,
    ),
    "items": Flag(
        "For a recommender, a table of the items to offer, in place of those it was trained with."
    ),
    "default_signature": DEFAULT_SIGNATURE,
}


def run(**flags: Any) -> None:
    print(f"Exported to {api.export(**flags).export}")
