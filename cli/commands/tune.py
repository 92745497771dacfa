"""Search the settings that the config leaves open, and keep the best model in --model_dir.

widedeep tune --train clicks.csv --label clicked --model_dir out/tuned --minutes 10

Give --minutes, --trials or both. The first to run out ends the search. The first trial is what
`widedeep train` gives, and another trial must beat it with two seeds. The same command resumes a
search that was stopped, and a larger budget extends one that has ended.
"""

from json import dumps
from typing import Any

from widedeep import api
from widedeep.cli.commands import train
from widedeep.cli.flags import Flag
from widedeep.core import printable

FLAGS = {
    "minutes": Flag(
        "Stop after this many minutes, counted over all runs in --model_dir.", kind=float
    ),
    "trials": Flag("Stop after this many trials, counted over all runs in --model_dir.", kind=int),
    "output": Flag("Write the best config to this TOML file."),
    **train.FLAGS,
    "eval": Flag("Validation data, on which trials are judged. Without it, rows are held out."),
    "model_dir": Flag("The folder for the trials and the best model.", required=True),
    "export_dir": Flag("Publish the best model as the next version of this folder or URI."),
}


def run(
    *, model_dir: str, export_dir: str | None, output: str | None, json: bool, **flags: Any
) -> None:
    result = api.tune(model_dir=model_dir, export_dir=export_dir, output=output, **flags)
    if json:
        print(dumps(result.to_dict(), indent=2, allow_nan=False))
        return
    counts = result.trials["state"].value_counts()
    print(f"Trials: {', '.join(f'{count} {state}' for state, count in counts.items())}.")
    scored = f"validation {printable(result.metric)} {result.best_score:.5g}"
    if result.best_trial:
        against = f"against {result.default_score:.5g} for the defaults"
        print(f"Trial {result.best_trial} is the best, with {scored} {against}:")
        for key, value in result.changes.items():
            print(f"  {key} = {dumps(value)}")
    else:
        print(f"The defaults are kept, with {scored}.")
    if output:
        print(f"Wrote the config to {output}")
    train.print_test_and_export(result, model_dir, export_dir)
