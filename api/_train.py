"""Training a model, and exporting it. TensorFlow is imported once the arguments are checked."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from widedeep.api._events import EventArguments
from widedeep.api._import import warm_start_keys
from widedeep.api._json import json_document
from widedeep.api._model import Model, evaluate
from widedeep.config import Config, Overrides, schema_of
from widedeep.config.train import NO_SPLIT
from widedeep.core import StrPath, WideDeepError, logger
from widedeep.data.events.catalogue import Catalogue
from widedeep.data.events.engine import open_table
from widedeep.data.events.training import EventTables, Together
from widedeep.data.inference.partial_config import Labels, label_names, names_of, with_flags
from widedeep.data.storage import locate
from widedeep.export.metadata import check_default_signature, read_metadata
from widedeep.export.versions import check_export_dir, is_export, resolve_version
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
    """What `train` returns.

    Attributes:
        model_dir: The model directory.
        export: The version folder, or its URI. None without `export_dir`, and on every task of a
            cluster but the chief.
        steps: The steps that the run has taken, over all calls.
        best_step: The step whose weights did best on the validation rows. 0 if a warm start never
            beat its parent.
        metrics: The validation metrics at `best_step`. With several labels, each label's are also
            named `LABEL/METRIC`.
        examples_per_second: The speed of training.
        test: The export's evaluation on `test`, if that was given.
        validated_on: Which rows were held out, and why. Empty if `eval` was given.
        refit_steps: If the latest rows validated, the steps for which the model then trained afresh
            on all rows.
        popular: For a recommender, the validation metrics of recommending the popular items.
        model_id: A digest of the model, as `versions` shows it for the export.
        rows: The number of rows in the training data, with those that were held out.
        stopped_early: Whether validation ended the run before its last step.
        parent: For a warm start, the `model_dir` and `model_id` of the model that it started from.
    """

    model_dir: Path
    export: Path | str | None
    steps: int
    best_step: int
    metrics: dict[str, float]
    examples_per_second: float
    test: "Evaluation | None" = None
    validated_on: str = ""
    refit_steps: int = 0
    popular: dict[str, float] = field(default_factory=dict)
    model_id: str = ""
    rows: int = 0
    stopped_early: bool = False
    parent: dict[str, str] | None = None

    def to_dict(self) -> dict[str, Any]:
        """What `train --json` prints: built-in types, with None for a metric that is undefined."""
        values = {each.name: getattr(self, each.name) for each in fields(self)}
        return json_document(values | {"test": self.test and self.test.to_dict()})

    @property
    def model(self) -> Model:
        """The trained model. It stays the same, even if `model_dir` is overwritten or removed."""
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
    default_signature: str | None = None,
    warm_start: StrPath | None = None,
    overwrite: bool = False,
    network: Any = None,
    callbacks: Sequence[Any] = (),
) -> TrainResult:
    """Trains a model in `model_dir`, or resumes the run that is there.

        train(train="clicks.csv", label="clicked", model_dir="out/model", export_dir="out/export")

    The same call is safe to repeat. If the run has finished, it does not train, and it exports only
    if the live version of `export_dir` is another model or has another `default_signature`.

    Args:
        train: The training rows: a file, folder, glob or URI of tables or TFRecords, a DataFrame, a
            dict of arrays, an iterable of rows or a `tf.data.Dataset`.
        model_dir: The folder for the weights, checkpoints and logs, on a local or mounted disk.
        events: In place of `train`, a table of events from which to learn to recommend. `eval` and
            `test` are then events too.
        user: The column of `events` that names the user.
        item: The column of `events` that names the item.
        time: The column of `events` that has the time.
        users: A table with a row for each user, and the user's features.
        items: A table with a row for each item to recommend, and the item's features.
        eval: Validation data for early stopping, in any form that `train` takes. Without it,
            training rows are held out: by `split_time`, by `split_key`, or at random.
        eval_sampled_negatives: The share of the negative rows that `eval` keeps, or 1 if it keeps
            all. Required with `eval` if a label has `sampled_negatives`.
        test: Labelled data on which to score the export at the end. It needs `export_dir`.
        config: A TOML file or a `Config`. With `train`, give `config` or `label`, or neither to
            keep the config of `warm_start`.
        label: The column to predict, or a list of such columns. The rest is inferred.
        group: The column that names each row's request, for ranking. It is no feature.
        positive: The class whose probability is the first label's score. By default it is inferred.
        categorical: Columns to treat as categories.
        ignore: Columns to leave out.
        include: Columns to keep although they look like leaks.
        split_time: Validate on the latest rows by this column. By default it is inferred, and
            "none" turns that off.
        split_key: Validate on all rows of some values of this column, such as whole users. By
            default it is inferred, and "none" turns that off.
        set: Config keys, such as `{"train.epochs": 3}`. They take precedence over `config`.
        export_dir: Publish the model as the next version of this folder or URI.
        default_signature: The signature that answers callers who name none, as for `export`. It
            needs `export_dir`.
        warm_start: The model whose weights to start from: a model directory, a version, a serving
            folder (for its live version), or an Estimator's export, which is imported first.
        overwrite: Start afresh, in place of the run that `model_dir` holds.
        network: A Keras layer that takes the place of the dense layers.
        callbacks: Keras callbacks.

    Returns:
        The steps, the metrics, the export's path and the model.

    Raises:
        WideDeepError: An argument, the config or the data is wrong, or `model_dir` holds another
            run or is in use.
    """
    check_export_flags(export_dir, model_dir, test, default_signature)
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
        **parent_keys(warm_start, model_dir, overwrite, label, config),
        check_export=signature_check(default_signature),
        overwrite=overwrite,
        layer=network,
        monitor=_monitor(callbacks),
    )
    with run_training(request, model_dir) as (folder, is_chief):
        trained = TrainedModel.read(folder)
        version = publish(trained, export_dir, default_signature, network) if is_chief else None
    summary, origin = trained.summary, trained.run.origin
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
        model_id=trained.model_id(),
        rows=origin.data.rows if origin.data else summary["rows"],
        stopped_early=summary["stopped_early"],
        parent=origin.parent.model_dump() if origin.parent else None,
    )
    vars(result)["_model"] = Model(trained, network)
    return result


def split_flags(time: str | None, key: str | None, eval: Any) -> dict[str, str | None]:
    if eval is not None and {time, key} - {None, NO_SPLIT}:
        raise WideDeepError(
            "--eval gives the validation rows, so give no --split_time or --split_key."
        )
    return {"split_time": time, "split_key": key}


def parent_keys(
    given: StrPath | None,
    model_dir: StrPath,
    overwrite: bool,
    label: Labels | None,
    config: StrPath | Config | None,
) -> dict[str, Any]:
    """`warm_start_keys`, and a version's default signature, which its model directory lacks."""
    metadata = None
    is_version = given is not None and not ModelDir.is_at(given) and is_export(given)
    if given and is_version and (overwrite or not ModelDir(model_dir).read_run()):
        metadata = read_metadata(given := resolve_version(given))
    keys = warm_start_keys(given, model_dir, overwrite, label, config)
    return keys | {"parent_signature": metadata and metadata.default_signature}


def signature_check(name: str | None) -> Callable[[Config], None] | None:
    """The signatures depend on the task, which is known once the config has been inferred."""
    return (lambda config: check_default_signature(name, schema_of(config))) if name else None


def check_export_flags(
    export_dir: StrPath | None, model_dir: StrPath, test: Any, default_signature: str | None
) -> None:
    if default_signature and export_dir is None:
        raise WideDeepError("--default_signature is the export's, so it needs --export_dir.")
    if test is not None and export_dir is None:
        raise WideDeepError("--test scores the export, so it needs --export_dir.")
    if export_dir is not None:
        check_export_dir(export_dir)
        if (local := locate(export_dir).local) and local.resolve() == Path(model_dir).resolve():
            raise WideDeepError("--export_dir must be another folder than --model_dir.")


def publish(
    trained: TrainedModel, export_dir: StrPath | None, signature: str | None, network: Any = None
) -> Path | str | None:
    if export_dir is None:
        return None
    from widedeep.export.exporter import Exporter

    return Exporter(trained, layer=network).publish_once(export_dir, signature)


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
    """What `export` returns.

    Attributes:
        export: The version folder. It is a string if it is a URI.
    """

    export: Path | str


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

        export(model_dir="out/model", export_dir="out/export")

    The version is loaded and checked against the trained model before it appears. Each call
    publishes a new version.

    Args:
        model_dir: The folder that `train`, `tune` or `import_estimator` wrote. If its run has not
            finished, the best weights so far are exported.
        export_dir: The folder or URI that holds the numbered versions.
        table_bits: Bits for each embedding value: 32, 16 or 8. Fewer bits make the export smaller,
            at some cost in precision.
        default_signature: The signature that answers callers who name none: "predict";
            "classification" or "regression", for callers of an Estimator; or "features", for plain
            JSON. By default it is that of the last version in `export_dir`. In a new folder it is
            that of the version or the Estimator which the model was started from, or else
            "predict".
        items: For a recommender, a table of the items to offer, in place of those that it was
            trained with.
        network: The Keras layer that the model was trained with, if it had one.

    Returns:
        The new version's path.

    Raises:
        WideDeepError: An argument is wrong, or `model_dir` holds no whole model.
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
