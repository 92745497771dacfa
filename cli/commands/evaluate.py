"""Score an export on labelled data, through the signature that will be served.

widedeep evaluate --model out/export --data test.csv --slice country --report report.html
widedeep evaluate --model out/export --events past.csv --data later.csv

It prints each metric with its 95% interval, and checks the features for drift. With --events, it
measures a recommender beside the most popular items.
"""

from json import dumps
from typing import Any

from widedeep import api
from widedeep.cli.flags import EVALUATION, Flag

FLAGS = EVALUATION | {
    "baseline": Flag("Another export to compare with on the same rows."),
    "importance": Flag(
        "Also measure how much the error rises when each feature is shuffled.", False
    ),
}


def run(*, json: bool, **flags: Any) -> None:
    from widedeep.cli.evaluation_tables import print_details, print_metrics  # slow to import

    result = api.evaluate(**flags)
    if json:
        print(dumps(result.to_dict(), indent=2, allow_nan=False))
    else:
        print_metrics(result)
        print_details(result)
