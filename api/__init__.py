"""The public Python surface: a function for each command, with its flags as keyword arguments.

from widedeep import api

api.train(train="clicks.csv", label="clicked", model_dir="model", export_dir="export")
print(api.evaluate(model="export", data="tomorrow.csv").metrics["auc"])
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from widedeep.api._convert import convert
    from widedeep.api._dataset import dataset
    from widedeep.api._evaluate import evaluate
    from widedeep.api._example import example
    from widedeep.api._export import export
    from widedeep.api._init import init
    from widedeep.api._inspect import inspect
    from widedeep.api._predict import predict
    from widedeep.api._promote import promote
    from widedeep.api._rollback import rollback
    from widedeep.api._score_spark import score_spark
    from widedeep.api._serve import serve
    from widedeep.api._train import train
    from widedeep.data.config import Config
    from widedeep.data.errors import WideDeepError

__all__ = [
    "Config",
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

_CLASS_MODULES = {"Config": "widedeep.data.config", "WideDeepError": "widedeep.data.errors"}


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that a command which needs no TensorFlow does not wait for it.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = _CLASS_MODULES.get(name, f"{__name__}._{name}")
    return getattr(importlib.import_module(module), name)


def __dir__() -> list[str]:
    return __all__
