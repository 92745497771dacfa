"""Training a model, and exporting it. TensorFlow is imported once the arguments are checked."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from widedeep.api._events import EventArguments
from widedeep.api._import import warm_start_keys
from widedeep.api._model import Model, evaluate
from widedeep.config import Config, Overrides, schema_of
from widedeep.config.train import NO_SPLIT
from widedeep.core import StrPath, WideDeepError, logger
from widedeep.data.events.catalogue import Catalogue
from widedeep.data.events.engine import open_table
from widedeep.data.events.training import EventTables, Together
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
    # For a recommender, the validation metrics of recommending the popular items.
    popular: dict[str, float] = field(default_factory=dict)

    @property
    def model(self) -> Model:
        """It stays this model, even if `model_dir` is overwritten or removed."""
        return vars(self)["_model"]  # no field, so that `asdict` copies no weights

    def _repr_html_(self) -> str:
        return self.model._repr_html_()


def train(
    *,
    train: Any = None,
    model_dir: StrPath,
    events: Any = None,
    user: str | None = None,
    item: str | None = None,
    time: str | None = None,
    users: Any = None,
    items: Any = None,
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
    In place of `train`, `events` with the columns `user`, `item` and `time` trains a recommender,
    and `users` and `items` are tables of their features. `eval` and `test` are then events too.
    Give a `config` or a `label`, or neither to keep `warm_start`'s config.
    `label` may list several columns. `group` is the column that names each row's request.

    `warm_start` is a model directory, or an export, which stands for the one that it came from.
    An Estimator's export is imported first.
    `overwrite` starts afresh, in place of the run that `model_dir` holds. `network` is a Keras
    layer that takes the place of the dense layers, and `callbacks` are Keras callbacks.
    """
    check_export_flags(export_dir, model_dir, test)
    splits = split_flags(split_time, split_key, eval)
    log = EventArguments(events, user, item, time, users, items)
    request = TrainingRequest(
        train=log.or_rows("train", train, **splits),
        eval=eval,
        eval_sampled_negatives=eval_sampled_negatives,
        test=test,
        config=config,
        labels=label_names(label),
        categorical=names_of(categorical),
        ignore=names_of(ignore),
        include=names_of(include),
        overrides=with_flags(set, positive, group=group, **splits, **log.columns),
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
        test=score_export(version, request),
        validated_on="" if trained.run.holdout.is_given else trained.run.holdout.reason,
        refit_steps=summary.get("refit_steps", 0),
        popular=summary.get("popular", {}),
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


def score_export(version: Path | str | None, request: TrainingRequest) -> Any:
    if not version or request.test is None:
        return None
    if not isinstance(tables := request.train, EventTables):
        return evaluate(model=version, data=request.test)
    past = tables.events if request.eval is None else Together((tables.events, request.eval))
    return evaluate(model=version, data=request.test, events=past, users=tables.users)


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
    items: Any = None,
    network: Any = None,
) -> ExportResult:
    """Publishes a trained model as the next numbered version of `export_dir`.

    `table_bits` of 16 or 8 makes the embedding tables smaller, at some cost in precision.
    `default_signature` answers callers that name none: `predict`; `classification` or `regression`,
    as the Estimator had it; or `features`, for plain JSON. By default it is the last version's, or
    that of the Estimator which the model goes back to, or else `predict`. A model that was trained
    with `network` needs the same layer here. `items` is a table of the items that a recommender is
    to offer, in place of those that it was trained with.
    """
    check_export_dir(export_dir)
    if table_bits not in TABLE_BITS:
        raise WideDeepError(f"table_bits must be one of {TABLE_BITS}, got {table_bits}.")
    trained = TrainedModel.read(ModelDir(model_dir))
    trained.check_layer_is_given(network)
    if default_signature:
        check_default_signature(default_signature, schema_of(trained.run.config))
    catalogue = None if items is None else _new_catalogue(trained, items)
    import_tensorflow()
    from widedeep.export.exporter import Exporter

    exporter = Exporter(trained, table_bits, network, catalogue)
    return ExportResult(exporter.publish(export_dir, default_signature))


def _new_catalogue(trained: TrainedModel, items: Any) -> Catalogue:
    config, schema = trained.run.config, schema_of(trained.run.config)
    if not (trained.plan.events and schema.recommender):
        raise WideDeepError(f"--items is for a model of events, and {trained.path} is none.")
    catalogue = Catalogue.read(source := open_table(items, config.data), schema, config.data)
    known = trained.plan.events.catalogue
    new = int((np.append(known.counts, 0)[known.places(catalogue.ids)] == 0).sum())
    logger.info(
        "%s has %s items, of which %s have had no events.",
        source.name,
        f"{len(catalogue):,}",
        f"{new:,}",
    )
    if new and not schema.recommender.item_features:
        logger.warning(
            "The model reads no features of items, so it cannot tell the new ones apart."
        )
    return catalogue
