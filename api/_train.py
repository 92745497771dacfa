"""Training a model, and exporting it. TensorFlow is imported once the arguments are checked."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from widedeep.api._import import warm_start_keys
from widedeep.api._model import Model, evaluate
from widedeep.config import Config, Overrides, schema_of
from widedeep.config.train import NO_SPLIT
from widedeep.core import StrPath, WideDeepError
from widedeep.data.inference.partial_config import Labels, label_names, names_of, with_flags
from widedeep.data.storage import locate
from widedeep.export.metadata import check_default_signature
from widedeep.export.versions import check_export_dir
from widedeep.model.tables.precision import TABLE_BITS
from widedeep.model.tensorflow_import import import_tensorflow
from widedeep.trainer.monitors.base import Monitor
from widedeep.trainer.pipeline import run_training
from widedeep.trainer.resolve import TrainingRequest
from widedeep.trainer.stored.model_dir import ModelDir
from widedeep.trainer.stored.run import best_metrics
from widedeep.trainer.stored.trained import TrainedModel

if TYPE_CHECKING:
    from widedeep.evaluation.report.notebook import Evaluation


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
    # Which rows those are, and why. Empty if they were given.
    validated_on: str = ""
    # If they are the latest rows, the steps for which the model then trained afresh on all rows.
    refit_steps: int = 0

    @property
    def model(self) -> Model:
        """It stays this model, even if `model_dir` is overwritten or removed."""
        return vars(self)["_model"]  # no field, so that `asdict` copies no weights

    def _repr_html_(self) -> str:
        return self.model._repr_html_()


def train(
    *,
    train: Any,
    model_dir: StrPath,
    eval: Any = None,
    eval_sampled_negatives: float | None = None,
    test: Any = None,
    config: StrPath | Config | None = None,
    label: Labels | None = None,
    group: str | None = None,
    positive: str | int | None = None,
    categorical: Iterable[str] = (),
    ignore: Iterable[str] = (),
    include: Iterable[str] = (),
    split_time: str | None = None,
    split_key: str | None = None,
    set: Overrides = (),
    export_dir: StrPath | None = None,
    warm_start: StrPath | None = None,
    overwrite: bool = False,
    network: Any = None,
    callbacks: Sequence[Any] = (),
) -> TrainResult:
    """Trains a model in `model_dir`, or resumes the run that is there.

        train(train="clicks.csv", label="clicked", model_dir="out/model", export_dir="out/export")

    `train`, `eval` and `test` are paths, DataFrames, dicts of arrays, iterables of rows or
    `tf.data.Dataset`s. `eval` steers early stopping. Without it, the latest rows by `split_time`
    are held out, or whole values of `split_key`, or random rows; both are inferred unless they are
    "none". `test` only scores the export. `include` keeps columns that look like leaks.
    Give a `config` or a `label`, or neither to keep `warm_start`'s config.
    `label` may list several columns. `group` is the column that names each row's request.

    `warm_start` is a model directory, or an export, which stands for the one that it came from.
    An Estimator's export is imported first.
    `overwrite` starts afresh, in place of the run that `model_dir` holds. `network` is a Keras
    layer that takes the place of the dense layers, and `callbacks` are Keras callbacks.
    """
    check_export_flags(export_dir, model_dir, test)
    splits = split_flags(split_time, split_key, eval)
    request = TrainingRequest(
        train=train,
        eval=eval,
        eval_sampled_negatives=eval_sampled_negatives,
        test=test,
        config=config,
        labels=label_names(label),
        categorical=names_of(categorical),
        ignore=names_of(ignore),
        include=names_of(include),
        overrides=with_flags(set, positive, group=group, **splits),
        **warm_start_keys(warm_start, model_dir, overwrite, label, config),
        overwrite=overwrite,
        layer=network,
        monitor=_monitor(callbacks),
    )
    with run_training(request, model_dir) as (folder, is_chief):
        trained = TrainedModel.read(folder)
        version = publish(trained, export_dir, network) if is_chief else None
    summary = trained.summary
    result = TrainResult(
        model_dir=folder.path,
        export=version,
        steps=summary["steps"],
        best_step=summary["best_step"],
        metrics=best_metrics(summary),
        examples_per_second=summary["examples_per_second"],
        test=score_export(version, test),
        validated_on="" if trained.run.holdout.is_given else trained.run.holdout.reason,
        refit_steps=summary.get("refit_steps", 0),
    )
    vars(result)["_model"] = Model(trained, network)
    return result


def split_flags(time: str | None, key: str | None, eval: Any) -> dict[str, str | None]:
    if eval is not None and {time, key} - {None, NO_SPLIT}:
        raise WideDeepError(
            "--eval gives the validation rows, so give no --split_time or --split_key."
        )
    return {"split_time": time, "split_key": key}


def check_export_flags(export_dir: StrPath | None, model_dir: StrPath, test: Any) -> None:
    if test is not None and export_dir is None:
        raise WideDeepError("--test scores the export, so it needs --export_dir.")
    if export_dir is not None:
        check_export_dir(export_dir)
        if (local := locate(export_dir).local) and local.resolve() == Path(model_dir).resolve():
            raise WideDeepError("--export_dir must be another folder than --model_dir.")


def publish(
    trained: TrainedModel, export_dir: StrPath | None, network: Any = None
) -> Path | str | None:
    if export_dir is None:
        return None
    from widedeep.export.exporter import Exporter

    return Exporter(trained, layer=network).publish_once(export_dir)


def score_export(version: Path | str | None, test: Any) -> "Evaluation | None":
    if not version or test is None:
        return None
    return evaluate(model=version, data=test)


def _monitor(callbacks: Any) -> Monitor:
    if not callbacks:
        return Monitor()
    import_tensorflow()
    from widedeep.trainer.monitors.keras_callbacks import KerasCallbacks

    return KerasCallbacks(callbacks if isinstance(callbacks, Sequence) else [callbacks])


@dataclass(frozen=True)
class ExportResult:
    export: Path | str  # the version folder; a string if it is a URI


def export(
    *,
    model_dir: StrPath,
    export_dir: StrPath,
    table_bits: int = 32,
    default_signature: str | None = None,
    network: Any = None,
) -> ExportResult:
    """Publishes a trained model as the next numbered version of `export_dir`.

    `table_bits` of 16 or 8 makes the embedding tables smaller, at some cost in precision.
    `default_signature` answers callers that name none: `predict`; `classification` or `regression`,
    as the Estimator had it; or `features`, for plain JSON. By default it is the last version's, or
    that of the Estimator which the model goes back to, or else `predict`. A model that was trained
    with `network` needs the same layer here.
    """
    check_export_dir(export_dir)
    if table_bits not in TABLE_BITS:
        raise WideDeepError(f"table_bits must be one of {TABLE_BITS}, got {table_bits}.")
    trained = TrainedModel.read(ModelDir(model_dir))
    trained.check_layer_is_given(network)
    if default_signature:
        check_default_signature(default_signature, schema_of(trained.run.config))
    import_tensorflow()
    from widedeep.export.exporter import Exporter

    exporter = Exporter(trained, table_bits, network)
    return ExportResult(exporter.publish(export_dir, default_signature))
