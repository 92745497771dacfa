"""Compare rows with those that a model was trained on. It needs no labels.

widedeep drift --model out/live --data today.csv --report drift.html

It names the features that have moved, worst first. If any has, the exit status is 3.
It is 4 if there are too few rows to judge any feature. The model's scores are compared too, but
they do not decide the exit status.
"""

from json import dumps
from typing import Any

from widedeep import api
from widedeep.cli.exit_status import ExitStatus
from widedeep.cli.flags import DATA, EVALUATION, Flag

FLAGS = {
    "model": EVALUATION["model"],
    "data": DATA,
    "group": Flag(
        "A column such as the request id. Rows with the same value count as one draw. By default, "
        "the group column of training."
    ),
    "ignore": Flag("Features to leave out of the check, as in a,b. May be repeated.", []),
    **{name: EVALUATION[name] for name in ("set", "report", "json")},
}


def run(*, json: bool, **flags: Any) -> ExitStatus:
    from widedeep.cli.evaluation_tables import print_drift  # slow to import
    from widedeep.evaluation.drift.levels import TOO_FEW_ROWS

    result = api.drift(**flags)
    if json:
        print(dumps(result.to_dict(), indent=2, allow_nan=False))
    else:
        print_drift(result)
    if {drift.level for drift in result.features} == {TOO_FEW_ROWS}:
        return ExitStatus.TOO_FEW_ROWS
    return ExitStatus.CHECK_FAILED if result.drifted else ExitStatus.SUCCESS
