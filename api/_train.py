"""Training a model, and exporting it. TensorFlow is imported once the arguments are checked."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from widedeep.config import Config, Overrides
from widedeep.core import StrPath, WideDeepError
from widedeep.data.inference.partial_config import Labels, label_names, with_flags
from widedeep.export.versions import check_export_dir

if TYPE_CHECKING:
    from widedeep.evaluation.results import Evaluation


@dataclass(frozen=True)
class TrainResult:
    model_dir: Path
    # The version folder, or its URI. None without `export_dir`, and on workers but the chief.
    export: Path | str | None
    steps: int
    best_step: int
    # On the validation rows, at `best_step`.
    metrics: dict[str, float]
    examples_per_second: float
    test: "Evaluation | None" = None


def train(
    *,
    train: Any,
    model_dir: StrPath,
    eval: Any = None,
    test: Any = None,
    config: StrPath | Config | None = None,
    label: Labels | None = None,
    group: str | None = None,
    positive: str | int | None = None,
    categorical: Iterable[str] = (),
    ignore: Iterable[str] = (),
    set: Overrides = (),
    export_dir: StrPath | None = None,
    warm_start: StrPath | None = None,
) -> TrainResult:
    """Trains a model in `model_dir`, or resumes the run that is there.

        train(train="clicks.csv", label="clicked", model_dir="out/model", export_dir="out/export")

    `train`, `eval` and `test` are paths, DataFrames, dicts of arrays, iterables of rows or
    `tf.data.Dataset`s. `eval` steers early stopping; without it, rows are held out. `test` only
    scores the export. Give a `config` or a `label`, or neither to keep `warm_start`'s config.
    `label` may list several columns. `group` is the column that names each row's request.
    """
    if test is not None and export_dir is None:
        raise WideDeepError("--test scores the export, so it needs --export_dir.")
    if export_dir is not None:
        check_export_dir(export_dir)
    from widedeep.evaluation.metrics.single import SingleMetric
    from widedeep.trainer.run.launch import TrainingRequest, run_training

    request = TrainingRequest(
        train,
        eval,
        test,
        config,
        label_names(label),
        categorical,
        ignore,
        with_flags(set, positive, group),
        warm_start,
        SingleMetric,
    )
    with run_training(request, model_dir) as (folder, is_chief):
        summary, version, tested = folder.read_summary(), None, None
        if export_dir is not None and is_chief:
            from widedeep.export.exporter import Exporter

            version = Exporter(folder).publish_once(export_dir)
    if version and test is not None:
        from widedeep.api._evaluate import evaluate

        tested = evaluate(model=version, data=test)
    best = [point for point in summary["curve"] if point["step"] == summary["best_step"]][-1]
    prefix = "validation_"
    return TrainResult(
        model_dir=folder.path,
        export=version,
        steps=summary["steps"],
        best_step=summary["best_step"],
        metrics={k.removeprefix(prefix): v for k, v in best.items() if k.startswith(prefix)},
        examples_per_second=summary["examples_per_second"],
        test=tested,
    )


@dataclass(frozen=True)
class ExportResult:
    export: Path | str  # the version folder; a string if it is a URI


def export(
    *,
    model_dir: StrPath,
    export_dir: StrPath,
    table_bits: int = 32,
    default_signature: str = "predict",
) -> ExportResult:
    """Publishes a trained model as the next numbered version of `export_dir`.

    `table_bits` of 16 or 8 makes the embedding tables smaller, at some cost in precision.
    `default_signature` answers callers that name none: `predict`; `classification` or `regression`,
    as the Estimator had it; or `features`, for plain JSON.
    """
    check_export_dir(export_dir)
    from widedeep.export.exporter import Exporter
    from widedeep.trainer.run.model_dir import ModelDir

    exporter = Exporter(ModelDir(model_dir), table_bits)
    return ExportResult(exporter.publish(export_dir, default_signature))
