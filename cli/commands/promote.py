"""Publish an export as the next version of a serving folder, if it passes the gate.

widedeep promote --model export --to serving --data today.csv --slice country --min auc=0.75

The candidate must meet the bounds, keep the live version's wire kinds and class order, and not
lose to it both significantly and beyond the tolerance, overall or on a slice. Otherwise the folder
stays as it is, and the exit status is 3.
"""

import json
from dataclasses import asdict

from absl import flags

from widedeep import api
from widedeep.cli.commands import evaluate

GATE_FAILED = 3


def define(values: flags.FlagValues) -> None:
    flags.DEFINE_string("to", None, "The folder that the server watches.", values, required=True)
    evaluate.define_shared(values)
    flags.DEFINE_multi_string(
        "min", [], "A lower bound, such as auc=0.75. May be repeated.", values
    )
    flags.DEFINE_multi_string("max", [], "An upper bound, such as log_loss=0.4.", values)
    flags.DEFINE_multi_string(
        "tolerance",
        [],
        "The loss allowed against the live version, as metric=0.01 or metric=1%. Defaults: "
        "auc=0.005 (binary), accuracy=0.01 (multiclass), log_loss=2%, rmse=2%, mae=2%.",
        values,
    )
    flags.DEFINE_multi_string(
        "slice_tolerance", [], "The same on a slice. By default twice --tolerance.", values
    )
    flags.DEFINE_integer(
        "min_slice_rows", 200, "Smaller slices are not compared.", flag_values=values
    )


def run(values: flags.FlagValues) -> int:
    from widedeep.cli.evaluation_tables import print_checks
    from widedeep.evaluation.results import FORMAT_VERSION

    result = api.promote(**evaluate.arguments(values))
    if values.json:
        print(json.dumps({"version": FORMAT_VERSION, **asdict(result)}, indent=2, default=str))
    else:
        if result.evaluation:
            evaluate.print_metrics(result.evaluation)
            print()
        print_checks(result.checks)
        failed = sum(not check.passed for check in result.checks)
        refusal = f"Refused: {failed} of {len(result.checks)} checks failed. Nothing is published."
        print("\n" + (f"Published {result.export}" if result.passed else refusal))
    return 0 if result.passed else GATE_FAILED
