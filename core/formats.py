"""The version that every stored or printed JSON document carries."""

import json
from collections.abc import Callable
from typing import Any, TypeVar

from widedeep.core.errors import WideDeepError

FORMAT_VERSION = 1
T = TypeVar("T")


def parse_stored(content: bytes, origin: object, build: Callable[[Any], T], fix: str = "") -> T:
    """Builds an object from a JSON document, unless that is damaged or of a newer format."""
    try:
        values = json.loads(content)
        if values["version"] > FORMAT_VERSION:
            raise WideDeepError(
                f"{origin} has format version {values['version']}, so it was written by a newer "
                "widedeep. Upgrade to read it."
            )
        return build(values)
    except (ValueError, KeyError, TypeError):
        message = f"{origin} is damaged, or widedeep did not write it. {fix}"
        raise WideDeepError(message.rstrip()) from None
