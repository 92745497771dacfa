"""Train a model, or resume the run in --model_dir.

widedeep train --train clicks.csv --label clicked --model_dir out/model --export_dir out/export
widedeep train --events views.csv --user user --item film --time at --model_dir out/model

Give the data as --train or --events. With --train, give --label or --config, unless --warm_start
supplies the config. Whatever they leave open is inferred from the data.

The same command is safe to run again. It resumes a run that was stopped or killed. If the run has
finished, it does not train, and it exports only if the live version of --export_dir is another
model or has another --default_signature.
"""

import os
import shlex
from json import dumps
from typing import Any

from widedeep import api
from widedeep.cli.flags import DEFAULT_SIGNATURE, EVENTS, INFERENCE, JSON, LABEL, Flag
from widedeep.config.events import RANKER_WEIGHT
from widedeep.core import printable

FLAGS = {
    "train": Flag("The training rows, as tables or TFRecords: a file, folder, glob or URI."),
    **EVENTS,
    "eval": Flag("Validation data for early stopping. Without it, training rows are held out."),
    "eval_sampled_negatives": Flag(
        "The share of the negative rows that --eval keeps, or 1 if it keeps all. Required with "
        "--eval if a label has sampled_negatives.",
        kind=float,
    ),
    "split_time": Flag(
        "Validate on the latest rows by this column. By default it is inferred; `none` turns that "
        "off."
    ),
    "split_key": Flag(
        "Validate on all rows of some values of this column, such as whole users. By default it is "
        "inferred; `none` turns that off."
    ),
    "test": Flag("Labelled data on which to score the export at the end. Needs --export_dir."),
    "config": Flag("A TOML config file, such as `widedeep init` writes."),
    "label": LABEL,
    **INFERENCE,
    "model_dir": Flag(
        "The folder for the weights, checkpoints and logs, on a local or mounted disk.",
        required=True,
    ),
    "export_dir": Flag("Publish the model as the next version of this folder or URI."),
    "default_signature": DEFAULT_SIGNATURE._replace(
        help=f"{DEFAULT_SIGNATURE.help} Needs --export_dir."
    ),
    "warm_start": Flag(
        "Start from the weights of another model: a model directory, a version, a serving folder "
        "(for its live version), or an Estimator's export."
    ),
    "overwrite": Flag("Start afresh, in place of the run that --model_dir holds.", False),
    "json": JSON,
}


def run(*, model_dir: str, export_dir: str | None, json: bool, **flags: Any) -> None:
    result = api.train(model_dir=model_dir, export_dir=export_dir, **flags)
    if json:
        print(dumps(result.to_dict(), indent=2, allow_nan=False))
        return
    kept = f"and kept the weights of step {result.best_step:,}"
    if result.refit_steps:
        kept = (
            f"of which step {result.best_step:,} did best on the latest rows. The model then "
            f"trained afresh on all rows for {result.refit_steps:,} steps"
        )
    print(f"Trained {result.steps:,} steps, {kept}.")
    _print_validation({n: v for n, v in result.metrics.items() if n != RANKER_WEIGHT})
    if result.popular:
        print(f"Popular items: {', '.join(f'{n} {v:.4g}' for n, v in result.popular.items())}")
        weight = result.metrics[RANKER_WEIGHT]
        print(
            f"The ranker orders the shortlist, with a weight of {weight:g}."
            if weight
            else "The towers alone order the items, as the ranker did not clearly help."
        )
    print_test_and_export(result, model_dir, export_dir)


def print_test_and_export(
    result: "api.TrainResult | api.TuneResult", model_dir: str, export_dir: str | None
) -> None:
    if result.test:
        from widedeep.cli.evaluation_tables import print_metrics  # slow to import

        print_metrics(result.test)
    if not export_dir:
        print(f"Next: widedeep export --model_dir {shlex.quote(model_dir)} --export_dir out/export")
    elif result.export:
        print(f"Exported to {result.export}")
        # Make sets this variable, which TensorFlow Serving's image reads too.
        name, base_path = map(shlex.quote, (os.environ.get("MODEL_NAME") or "model", export_dir))
        print(f"Next: widedeep serve --model_name={name} --model_base_path={base_path}")


def _print_validation(metrics: dict[str, float]) -> None:
    """A line for each label's metrics, which are named like `liked/auc`."""
    by_label: dict[str, dict[str, float]] = {"": {}}
    for name, value in metrics.items():
        label, _, metric = name.rpartition("/")
        by_label.setdefault(label, {})[metric] = value
    # The first label's metrics also appear without its name.
    first = next((values for label, values in by_label.items() if label), {})
    by_label[""] = {name: v for name, v in by_label[""].items() if v != first.get(name)}
    for label, values in by_label.items():
        title = f"  {printable(label)}" if label else "Validation"
        print(f"{title}: {', '.join(f'{name} {v:.4g}' for name, v in values.items())}".rstrip())
