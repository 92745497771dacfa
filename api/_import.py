"""Importing an Estimator. TensorFlow is imported once the arguments are checked."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from widedeep.api._model import Model
from widedeep.config import Config, Overrides, assignments
from widedeep.core import StrPath, WideDeepError, logger
from widedeep.data.inference.partial_config import Labels, label_name, label_names, load_config
from widedeep.data.storage import list_files
from widedeep.export.lineage.listing import ForeignVersion, warm_start_dir
from widedeep.export.versions import is_export, resolve_version
from widedeep.model.tensorflow_import import import_tensorflow
from widedeep.trainer.stored.model_dir import ModelDir
from widedeep.trainer.stored.trained import TrainedModel

_PARENT_FOLDER = "estimator"
# The keys that leave the Estimator's weights and class names as they are.
_OPEN_KEYS = re.compile(
    r"label\.(weight|weight_kind|kind)|(data|train)\..+|model\.dropout"
    r"|features\..+\.(separator|default)"
)


@dataclass(frozen=True)
class ImportResult:
    """What `import_estimator` wrote, and how closely it matches the Estimator."""

    model_dir: Path
    """The new model directory."""
    config: Path
    """The TOML file with the features and the feature columns that were read."""
    default_signature: str
    """The signature that will answer callers who name none, as it did for the Estimator."""
    tensorflow: str
    """The version of TensorFlow that exported the Estimator."""
    generated_difference: float
    """The largest difference from the Estimator's scores on generated Examples."""
    generated_rows: int
    """The number of generated Examples that both models scored."""
    difference: float | None
    """The largest difference from the Estimator's scores on `data`. None without `data`."""
    rows: int
    """The number of rows of `data` that both models scored."""
    failed_rows: int
    """The number of rows of `data` on which the Estimator itself fails."""
    required: list[str]
    """The features without which the Estimator failed a request. The new model does not fail."""

    @property
    def model(self) -> Model:
        """The imported model."""
        return vars(self)["_model"]  # no field, so that `asdict` copies no weights


def import_estimator(
    *,
    estimator: StrPath,
    label: str,
    model_dir: StrPath,
    data: Any = None,
    set: Overrides = (),
    overwrite: bool = False,
) -> ImportResult:
    """Makes a model directory that scores as a canned Estimator's SavedModel does, or refuses.

        api.import_estimator(estimator="old/export", label="clicked", model_dir="out/imported")

    Args:
        estimator: The Estimator's SavedModel: a version folder, or its parent for the live version.
        label: The name that the label's column has in later training data.
        model_dir: The model directory to write.
        data: Some real rows, with or without labels. Both models score them, and the scores are
            compared. Drift and explanations are later measured against these rows.
        set: Config keys that leave the Estimator's weights as they are: the label's `weight`,
            `weight_kind` and `kind`, the keys of `data` and `train`, `model.dropout`, and a
            feature's `separator` or `default`.
        overwrite: Replaces the model that `model_dir` holds.
    """
    folder, name = ModelDir(model_dir), label_name(label)
    if not name:
        raise WideDeepError("Say which column of the training data holds the label, with --label.")
    for key in (overrides := assignments(set)):
        if not _OPEN_KEYS.fullmatch(key):
            raise WideDeepError(
                f"--set {key}: an import takes the label's weight, weight_kind and kind, the keys "
                "of data and train, model.dropout, and a feature's separator or default. Give "
                "others when you train on."
            )
    if not is_export(estimator):
        resolve_version(estimator)  # whose error says what the path is
    if not overwrite and folder.read_run():
        raise WideDeepError(
            f"{folder.path} holds a model already. Give another --model_dir, or replace it with "
            "--overwrite (in Python, overwrite=True)."
        )
    if isinstance(data, str | Path):
        list_files(data)
    import_tensorflow()
    from widedeep.importer import pipeline

    request = pipeline.ImportRequest(estimator, name, data, overrides)
    file = pipeline.import_estimator(request, folder)
    trained = TrainedModel.read(folder)
    proof: dict[str, Any] = {**trained.summary["imported"]}
    result = ImportResult(folder.path, file, trained.run.default_signature or "predict", **proof)
    vars(result)["_model"] = Model(trained)
    return result


def warm_start_keys(
    given: StrPath | None,
    model_dir: StrPath,
    overwrite: bool,
    label: Labels | None,
    config: StrPath | Config | None,
) -> dict[str, Any]:
    """Those of a `TrainingRequest`. An Estimator is imported into a folder inside `model_dir`."""
    source = warm_start_dir(given, model_dir, overwrite)
    if not isinstance(source, ForeignVersion):
        return {"warm_start": source}
    names = label_names(label) or list(getattr(load_config(config), "labels", ()))
    if not names:
        raise WideDeepError(
            f"{source.path} is no export of widedeep, so it does not name its label. Give --label."
        )
    folder = Path(model_dir, _PARENT_FOLDER)

    def import_parent() -> None:
        is_import = ModelDir(folder).read_run() and "imported" in ModelDir(folder).read_summary()
        difference = import_estimator(
            estimator=source.path, label=names[0], model_dir=folder, overwrite=bool(is_import)
        ).generated_difference
        logger.info("Imported %s into %s, to within %.1e.", source.path, folder, difference)

    return {"warm_start": folder, "import_parent": import_parent}
