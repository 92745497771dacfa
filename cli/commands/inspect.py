"""Describe TFRecords or a table, a model directory, or an export.

widedeep inspect shards/train
widedeep inspect export

Data is read to its end, so this also checks it.
"""

import dataclasses
import json
from typing import Any

from absl import flags

from widedeep import api


def define(values: flags.FlagValues) -> None:
    flags.DEFINE_integer("records", 3, "How many of the first records to show.", flag_values=values)
    flags.DEFINE_multi_string("set", [], "A table option, such as data.separator=';'.", values)
    flags.DEFINE_bool("json", False, "Print JSON instead of tables.", values)


def run(values: flags.FlagValues, path: str) -> None:
    from widedeep.cli.descriptions import print_description  # slow to import

    result = api.inspect(path, records=values.records, set=values.set)
    if values.json:
        # JSON has no NaN, so a second reading spells it as text.
        text = json.dumps(dataclasses.asdict(result), default=_plain)
        print(json.dumps(json.loads(text, parse_constant=str), indent=2))
    else:
        print_description(result)


def _plain(value: Any) -> Any:
    return value.model_dump() if hasattr(value, "model_dump") else str(value)
