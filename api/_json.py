"""Results as strict JSON."""

import json
import os
from typing import Any

from widedeep.core import FORMAT_VERSION


def json_document(values: dict[str, Any]) -> dict[str, Any]:
    """Built-in types, with the format's version. A number that is not finite becomes None."""
    text = json.dumps({"version": FORMAT_VERSION, **values}, default=os.fspath)
    return json.loads(text, parse_constant=lambda _: None)
