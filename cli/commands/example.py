"""Write the census tables and their config into a folder.

widedeep example census

The folder gets train.csv.gz, test.csv.gz, census.toml, and a README.md with the data's credits. No
file is overwritten.
"""

import shlex

from widedeep import api


def run(directory: str) -> None:
    result = api.example(directory)
    files = ["--train", result.train, "--test", result.test, "--config", result.config]
    folders = "--model_dir out/model --export_dir out/export"
    print(f"Wrote the census data to {directory}. Train on it with:\n")
    print(f"  widedeep train {shlex.join(map(str, files))} {folders}")
