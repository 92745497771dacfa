"""Serializes one tf.train.Example, and names the list of them that `rank` takes."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from widedeep.core.fractions import split_fractions
from widedeep.core.messages import build_classes
from widedeep.core.schema import FRACTION_PREFIX, Kind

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
MAX_LISTS = 4096
MAX_LIST_BYTES = 16 * 2**20

# Its Examples are left serialized. The context may come in parts, as any message may.
LIST_FIELDS = {"examples": (1, ["bytes"]), "context": (2, ["bytes"])}
ExampleList = build_classes(List=LIST_FIELDS)["List"]
_Entry = tuple[str, Kind, Sequence[Any]]


def encode_example(features: Iterable[_Entry]) -> bytes:
    """Takes each feature's name, kind and values. An int64 feature may have fractions."""
    example = _Example()
    for name, kind, values in _entries(features):
        try:
            getattr(example.features.feature.add(key=name).value, kind).value.extend(values)
        except (TypeError, ValueError):
            raise ValueError(f"feature {name!r}: {values!r:.200} is not {kind}") from None
    return example.SerializeToString()


def _entries(features: Iterable[_Entry]) -> Iterator[_Entry]:
    for name, kind, values in features:
        if kind != "int64" or float not in map(type, values):
            yield name, kind, values
            continue
        whole, fractions = split_fractions(values)
        yield name, kind, whole.tolist()
        if fractions.any():
            yield FRACTION_PREFIX + name, "float", fractions.tolist()
