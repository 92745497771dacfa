"""Infer a config from every row of the data, and write it, commented, for editing.

widedeep init --data clicks.csv --label clicked --output clicks.toml
"""

import sys

from absl import flags

from widedeep import api
from widedeep.cli.inference_flags import DATA_HELP, define_corrections


def define(values: flags.FlagValues) -> None:
    flags.DEFINE_string("data", None, DATA_HELP, values, required=True)
    flags.DEFINE_string("label", None, "The column to predict.", values, required=True)
    flags.DEFINE_string("output", None, "The file to write. Without it, print the config.", values)
    define_corrections(values)


def run(values: flags.FlagValues) -> None:
    result = api.init(**values.flag_values_dict())
    if values.output is None:
        sys.stdout.write(result.text)
    else:
        print(f"Wrote {len(result.config.features)} features to {values.output}")
