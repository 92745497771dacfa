"""Compare rows with those that a model was trained on. It needs no labels.

widedeep drift --model out/live --data today.csv --report drift.html

It names the features that have moved, worst first. If any has, the exit status is 3.
It is 4 if there are too few rows to judge any feature.
"""

from json import dumps
from typing import Any

from widedeep import api
from widedeep.cli.flags import DATA, EVALUATION, Flag

DRIFTED, UNDECIDED = 3, 4
FLAGS = {
    "model": EVALUATION["model"],
    "data": DATA,
    "group": Flag("A column whose rows are alike, such as the request. By default, training's."),
    "ignore": Flag("Features that are expected to move, as in a,b. May be repeated.", []),
    **{name: EVALUATION[name] for name in ("set", "report", "json")},
}


def run(*, json: bool, **flags: Any) -> int:
    from widedeep.cli.evaluation_tables import print_drift  # slow to import
    from widedeep.evaluation.drift.levels import TOO_FEW_ROWS

    result = api.drift(**flags)
    if json:
        print(dumps(result.to_dict(), indent=2, allow_nan=False))
    else:
        print_drift(result)
    if {drift.level for drift in result.features} == {TOO_FEW_ROWS}:
        return UNDECIDED
    return DRIFTED if result.drifted else 0
