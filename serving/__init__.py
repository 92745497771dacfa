"""Calling and running exported models.

from widedeep.serving import Client

with Client("localhost:8500", "census") as client:
    print(client.predict([{"age": 39, "education": "Bachelors"}])["probabilities"])
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from widedeep.serving.clients.python.client import Client, Prediction
    from widedeep.serving.clients.python.protocol import ServingError

__all__ = ["Client", "Prediction", "ServingError"]


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that the runtime and the server do not pay for the client's imports.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.clients.python.client"), name)
