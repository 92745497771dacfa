"""Write the census tables and their config into a folder.

widedeep example census
"""

import shlex

from absl import flags

from widedeep import api


def define(values: flags.FlagValues) -> None:
    """It has no flags."""


def run(values: flags.FlagValues, directory: str) -> None:
    result = api.example(directory)
    files = ["--train", result.train, "--test", result.test, "--config", result.config]
    print(f"Wrote the census data to {directory}. Train on it with:\n")
    print(f"  widedeep train {shlex.join(map(str, files))} --model_dir model --export_dir export")
