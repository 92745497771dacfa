"""Publish an export as the next version of a serving folder, if it passes the gate.

widedeep promote --model out/export --to out/live --data today.csv --slice country --min auc=0.75

The candidate must meet the bounds, break no caller of the live version, and
not lose to it both significantly and beyond the tolerance, overall or on a slice. Otherwise the
folder stays as it is, and the exit status is 3.
"""

from dataclasses import asdict
from json import dumps
from typing import Any

from widedeep import api
from widedeep.cli.flags import EVALUATION, SERVING_FOLDER, Flag
from widedeep.core import FORMAT_VERSION

GATE_FAILED = 3
FLAGS = {
    "to": SERVING_FOLDER,
    **EVALUATION,
    "min": Flag("A lower bound, such as auc=0.75 or LABEL/auc=0.75. May be repeated.", []),
    "max": Flag("An upper bound, such as log_loss=0.4.", []),
    "tolerance": Flag(
        "The loss allowed against the live version, as metric=0.01 or metric=1%. Defaults: "
        "auc=0.005 (binary), accuracy=0.01 (multiclass), log_loss=2%, rmse=2%, mae=2%.",
        [],
    ),
    "slice_tolerance": Flag("The same on a slice. By default twice --tolerance.", []),
    "min_slice_rows": Flag("Smaller slices are not compared.", 200),
    "allow": Flag(
        "A change that would break callers, but is meant: default_signature, signatures, outputs, "
        "labels or context. May be repeated.",
        [],
    ),
}


def run(*, json: bool, **flags: Any) -> int:
    from widedeep.cli.evaluation_tables import print_checks, print_metrics  # slow to import

    result = api.promote(**flags)
    if json:
        print(dumps({"version": FORMAT_VERSION, **asdict(result)}, indent=2, default=str))
    else:
        if result.evaluation:
            print_metrics(result.evaluation)
            print()
        print_checks(result.checks)
        failed = sum(not check.passed for check in result.checks)
        refusal = f"Refused: {failed} of {len(result.checks)} checks failed. Nothing is published."
        print("\n" + (f"Published {result.export}" if result.passed else refusal))
    return 0 if result.passed else GATE_FAILED
