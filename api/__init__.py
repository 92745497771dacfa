"""The public Python surface: a function for each command, with its flags as keyword arguments.

from widedeep import api

api.train(train="clicks.csv", label="clicked", model_dir="out/model", export_dir="out/export")
print(api.evaluate(model="out/export", data="tomorrow.csv").metrics["auc"])
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from widedeep.api._convert import ConvertResult, convert
    from widedeep.api._dataset import dataset
    from widedeep.api._evaluate import Evaluation, evaluate
    from widedeep.api._example import ExampleResult, example
    from widedeep.api._export import ExportResult, export
    from widedeep.api._init import InitResult, init
    from widedeep.api._inspect import DataDescription, ExportDescription, ModelDescription, inspect
    from widedeep.api._predict import Predictions, predict
    from widedeep.api._promote import Promotion, promote
    from widedeep.api._rollback import Rollback, rollback
    from widedeep.api._score_spark import score_spark
    from widedeep.api._serve import serve
    from widedeep.api._train import TrainResult, train
    from widedeep.config import Config
    from widedeep.core import WideDeepError
    from widedeep.serving.server.server import Server

# A function `name` lives in the module `_name`, with the class of its result.
_CLASS_MODULES = {
    "ConvertResult": "widedeep.api._convert",
    "Evaluation": "widedeep.api._evaluate",
    "ExampleResult": "widedeep.api._example",
    "ExportResult": "widedeep.api._export",
    "InitResult": "widedeep.api._init",
    "DataDescription": "widedeep.api._inspect",
    "ExportDescription": "widedeep.api._inspect",
    "ModelDescription": "widedeep.api._inspect",
    "Predictions": "widedeep.api._predict",
    "Promotion": "widedeep.api._promote",
    "Rollback": "widedeep.api._rollback",
    "TrainResult": "widedeep.api._train",
    "Config": "widedeep.config",
    "WideDeepError": "widedeep.core",
    "Server": "widedeep.serving.server.server",
}
__all__ = [
    "Config",
    "ConvertResult",
    "DataDescription",
    "Evaluation",
    "ExampleResult",
    "ExportDescription",
    "ExportResult",
    "InitResult",
    "ModelDescription",
    "Predictions",
    "Promotion",
    "Rollback",
    "Server",
    "TrainResult",
    "WideDeepError",
    "convert",
    "dataset",
    "evaluate",
    "example",
    "export",
    "init",
    "inspect",
    "predict",
    "promote",
    "rollback",
    "score_spark",
    "serve",
    "train",
]


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that a command which needs no TensorFlow does not wait for it.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = _CLASS_MODULES.get(name, f"{__name__}._{name}")
    return getattr(importlib.import_module(module), name)


def __dir__() -> list[str]:
    return __all__
