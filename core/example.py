"""Serializes one tf.train.Example. `data/encoding.py` does the same to whole columns."""

from collections.abc import Iterable
from typing import Any

from widedeep.core.messages import build_classes
from widedeep.core.schema import Kind

# On the wire, a map is a repeated entry.
_Example = build_classes(
    Example={"features": (1, "Features")},
    Features={"feature": (1, ["Entry"])},
    Entry={"key": (1, "string"), "value": (2, "Feature")},
    Feature={"bytes": (1, "Bytes"), "float": (2, "Floats"), "int64": (3, "Integers")},
    Bytes={"value": (1, ["bytes"])},
    Floats={"value": (1, ["float"])},
    Integers={"value": (1, ["int64"])},
)["Example"]


def encode_example(features: Iterable[tuple[str, Kind, Iterable[Any]]]) -> bytes:
    """Takes each feature's name, kind and values."""
    example = _Example()
    for name, kind, values in features:
        try:
            getattr(example.features.feature.add(key=name).value, kind).value.extend(values)
        except (TypeError, ValueError):
            raise ValueError(f"feature {name!r}: {values!r:.200} is not {kind}") from None
    return example.SerializeToString()
