"""Write each user's best items, from a recommender and the events so far.

widedeep recommend --model out/export --events views.csv --k 10 --output top.csv

The output's columns are the user, `rank` from 1, the item and `score`. A user without a history
gets the popular items.
"""

from typing import Any

from widedeep import api
from widedeep.cli.flags import MODEL_HELP, OUTPUT, RAW, TABLE_OPTIONS, USERS, Flag
from widedeep.core.schema import DEFAULT_K

FLAGS = {
    "model": Flag(MODEL_HELP, required=True),
    "events": Flag("The table of events that gives the users' histories.", required=True),
    "users": USERS,
    "k": Flag("How many items each user gets, at most 1,000.", DEFAULT_K),
    "output": OUTPUT,
    "raw": RAW,
    "set": TABLE_OPTIONS,
}


def run(**flags: Any) -> None:
    result = api.recommend(**flags)
    print(f"Wrote {result.rows:,} recommendations for {result.users:,} users to {result.output}")
    if result.new_users:
        print(f"Users without a history, who got the popular items: {result.new_users:,}")
