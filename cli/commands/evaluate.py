"""Score an export on labelled data, through the signature that will be served.

widedeep evaluate --model export --data test.csv --slice country --report report.html
"""

import json
from typing import TYPE_CHECKING, Any

from absl import flags

from widedeep import api

if TYPE_CHECKING:
    from widedeep.evaluation.results import Evaluation

MODEL_HELP = "A version folder, or its parent for the newest version."
SET_HELP = "A table option for this data, such as data.separator=';'. May be repeated."


def define(values: flags.FlagValues) -> None:
    define_shared(values)
    flags.DEFINE_string(
        "baseline", None, "Another export to compare with on the same rows.", values
    )
    flags.DEFINE_bool("importance", False, "Also measure permutation importance.", values)


def define_shared(values: flags.FlagValues) -> None:
    """The flags that `promote` takes too."""
    flags.DEFINE_string("model", None, MODEL_HELP, values, required=True)
    flags.DEFINE_string(
        "data", None, "Labelled tables or TFRecords: a file, folder or glob.", values, required=True
    )
    flags.DEFINE_multi_string(
        "slice", [], "A column to split the rows by. May be repeated.", values
    )
    flags.DEFINE_string("group", None, "A column such as the user, for GAUC and NDCG.", values)
    flags.DEFINE_integer("k", 10, "The rank at which NDCG stops.", flag_values=values)
    flags.DEFINE_float("threshold", 0.5, "A score above this is positive.", flag_values=values)
    flags.DEFINE_string("label", None, "The label's column, if not that of training.", values)
    flags.DEFINE_string(
        "weight", None, "The weights' column, if not that of training. Empty for none.", values
    )
    flags.DEFINE_multi_string("set", [], SET_HELP, values)
    flags.DEFINE_string("report", None, "Write a self-contained HTML report to this file.", values)
    flags.DEFINE_bool("json", False, "Print JSON instead of tables.", values)


def arguments(values: flags.FlagValues) -> dict[str, Any]:
    return {name: values[name].value for name in values if name != "json"}


def run(values: flags.FlagValues) -> None:
    result = api.evaluate(**arguments(values))
    if values.json:
        print(json.dumps(result.to_dict(), indent=2, allow_nan=False))
        return
    from widedeep.cli import evaluation_tables

    print_metrics(result)
    evaluation_tables.print_details(result)


def print_metrics(result: "Evaluation") -> None:
    from widedeep.cli import evaluation_tables  # slow to import

    evaluation_tables.print_metrics(result)
