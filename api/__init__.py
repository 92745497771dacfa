"""A function for each command, with the command's flags as keyword arguments.

from widedeep import api

api.train(train="clicks.csv", label="clicked", model_dir="out/model", export_dir="out/export")
print(api.evaluate(model="out/export", data="tomorrow.csv").metrics["auc"])

An argument that takes data takes the path or URI of a file, a folder or a glob, of tables or of
TFRecords. It also takes data in memory:

- a pandas or Polars frame, an Arrow table, or a dict of arrays;
- an iterable of dicts, named tuples, Spark Rows or `tf.train.Example`s, serialized or not;
- a finite `tf.data.Dataset` of serialized Examples or of dicts of tensors.

`set` takes a dict such as `{"train.epochs": 3}`, or strings such as `["train.epochs=3"]`. A mistake
that you can fix raises `WideDeepError`. Progress is logged to the logger `widedeep`.
"""

import importlib
import os
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from widedeep.api._convert import ConvertResult, convert
    from widedeep.api._dataset import dataset
    from widedeep.api._estimators import WideDeepClassifier, WideDeepRegressor
    from widedeep.api._example import ExampleResult, example
    from widedeep.api._import import ImportResult, import_estimator
    from widedeep.api._init import InitResult, init
    from widedeep.api._model import DriftResult, Evaluation, Model, drift, evaluate, load
    from widedeep.api._promote import Promotion, promote
    from widedeep.api._serve import serve
    from widedeep.api._train import ExportResult, TrainResult, export, train
    from widedeep.api._tune import TuneResult, tune
    from widedeep.config import Config
    from widedeep.core import WideDeepError
    from widedeep.data.description import DataDescription
    from widedeep.evaluation.predictions.run import Predictions, predict
    from widedeep.evaluation.predictions.spark import score_spark
    from widedeep.evaluation.recommendations.batch import Recommendations, recommend
    from widedeep.export.description import ExportDescription, ModelDescription, inspect
    from widedeep.export.lineage.listing import Version, versions
    from widedeep.export.rollback import Rollback, rollback
    from widedeep.serving.server.server import Server

# Here, as the caller may import Keras next, and TensorFlow reads it only once.
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

_NAMES = {
    "api._convert": ("convert", "ConvertResult"),
    "api._dataset": ("dataset",),
    "api._estimators": ("WideDeepClassifier", "WideDeepRegressor"),
    "api._example": ("example", "ExampleResult"),
    "api._import": ("import_estimator", "ImportResult"),
    "api._init": ("init", "InitResult"),
    "api._model": ("load", "Model", "drift", "DriftResult", "evaluate", "Evaluation"),
    "api._promote": ("promote", "Promotion"),
    "api._serve": ("serve",),
    "api._train": ("train", "TrainResult", "export", "ExportResult"),
    "api._tune": ("tune", "TuneResult"),
    "config": ("Config",),
    "core": ("WideDeepError",),
    "data.description": ("DataDescription",),
    "evaluation.predictions.run": ("predict", "Predictions"),
    "evaluation.predictions.spark": ("score_spark",),
    "evaluation.recommendations.batch": ("recommend", "Recommendations"),
    "export.description": ("inspect", "ExportDescription", "ModelDescription"),
    "export.lineage.listing": ("versions", "Version"),
    "export.rollback": ("rollback", "Rollback"),
    "serving.server.server": ("Server",),
}
_MODULES = {name: f"widedeep.{module}" for module, names in _NAMES.items() for name in names}
# Spelled out, as type checkers read only a literal.
__all__ = [
    "Config", "ConvertResult", "DataDescription", "DriftResult", "Evaluation", "ExampleResult",
    "ExportDescription", "ExportResult", "ImportResult", "InitResult", "Model", "ModelDescription",
    "Predictions", "Promotion", "Recommendations", "Rollback", "Server", "TrainResult",
    "TuneResult", "Version", "WideDeepClassifier", "WideDeepError", "WideDeepRegressor",
    "convert", "dataset", "drift", "evaluate", "example", "export", "import_estimator", "init",
    "inspect", "load", "predict", "promote", "recommend", "rollback", "score_spark", "serve",
    "train", "tune", "versions",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that a command which needs no TensorFlow does not wait for it.
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_MODULES[name]), name)


def __dir__() -> list[str]:
    return __all__
