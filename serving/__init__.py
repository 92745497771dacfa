"""Calling and running exported models.

from widedeep.serving import Client

with Client("localhost:8500", "census") as client:
    print(client.predict([{"age": 39, "education": "Bachelors"}])["probabilities"])
"""

import importlib
from typing import TYPE_CHECKING, Any

from widedeep.core import WideDeepError

if TYPE_CHECKING:
    from widedeep.serving.clients.python.async_client import AsyncClient
    from widedeep.serving.clients.python.client import Client
    from widedeep.serving.clients.python.protocol import Prediction, ServingError, VersionStatus
    from widedeep.serving.clients.python.recommending import Recommendation
    from widedeep.serving.clients.python.record_writer import RecordWriter

__all__ = [
    "AsyncClient",
    "Client",
    "Prediction",
    "Recommendation",
    "RecordWriter",
    "ServingError",
    "VersionStatus",
    "WideDeepError",
]
_MODULES = {"AsyncClient": "async_client", "RecordWriter": "record_writer"}


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that the runtime and the server do not pay for the client's imports.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = f"{__name__}.clients.python.{_MODULES.get(name, 'client')}"
    return getattr(importlib.import_module(module), name)
