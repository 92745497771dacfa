"""Describe TFRecords or a table, a model directory, or an export.

widedeep inspect shards/train
widedeep inspect out/export

For data, it prints the columns and the first rows. It reads the data to its end, so it also finds a
damaged file. For a model directory or an export, it prints the features and how training went, and
for an export, its signatures.
"""

from dataclasses import asdict
from json import dumps, loads
from typing import Any

from widedeep import api
from widedeep.cli.flags import JSON, TABLE_OPTIONS, Flag

FLAGS = {
    "records": Flag("How many of the first rows of the data to show.", 3),
    "set": TABLE_OPTIONS,
    "json": JSON,
}


def run(path: str, *, json: bool, **flags: Any) -> None:
    from widedeep.cli.descriptions import print_description  # slow to import

    result = api.inspect(path, **flags)
    if json:
        # JSON has no NaN, so a second reading spells it as text.
        print(dumps(loads(dumps(asdict(result), default=_plain), parse_constant=str), indent=2))
    else:
        print_description(result)


def _plain(value: Any) -> Any:
    return value.model_dump() if hasattr(value, "model_dump") else str(value)
