"""Train a model, or resume the run in --model_dir.

widedeep train --train clicks.csv --label clicked --model_dir model --export_dir export
"""

import shlex

from absl import flags

from widedeep import api
from widedeep.cli.commands.evaluate import print_metrics
from widedeep.cli.inference_flags import DATA_HELP, define_corrections
from widedeep.cli.startup import import_tensorflow


def define(values: flags.FlagValues) -> None:
    flags.DEFINE_string("train", None, DATA_HELP, values, required=True)
    flags.DEFINE_string(
        "eval", None, "Validation data for early stopping. Without it, rows are held out.", values
    )
    flags.DEFINE_string("test", None, "Data on which to score the export at the end.", values)
    flags.DEFINE_string("config", None, "A TOML file, as `widedeep init` writes.", values)
    flags.DEFINE_string("label", None, "The column to predict; the rest is inferred.", values)
    define_corrections(values)
    flags.DEFINE_string(
        "model_dir", None, "The folder for checkpoints and logs.", values, required=True
    )
    flags.DEFINE_string(
        "export_dir", None, "Publish the model as the next version of this folder.", values
    )
    flags.DEFINE_string("warm_start", None, "An earlier model directory to start from.", values)


def run(values: flags.FlagValues) -> None:
    import_tensorflow()
    result = api.train(**values.flag_values_dict())
    metrics = ", ".join(f"{name} {value:.4g}" for name, value in result.metrics.items())
    print(f"Trained {result.steps:,} steps, and kept the weights of step {result.best_step:,}.")
    print(f"Validation: {metrics}")
    if result.test:
        print_metrics(result.test)
    if result.export:
        print(f"Exported to {result.export}")
        command = ["serve", "--model_name", "model", "--model_base_path", values.export_dir]
    else:
        command = ["export", "--model_dir", values.model_dir, "--export_dir", "export"]
    if result.export or not values.export_dir:
        print(f"Next: widedeep {shlex.join(command)}")
