"""A model's id: a digest of everything that decides its scores or its schema."""

import dataclasses
import hashlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from pydantic import BaseModel

from widedeep.model.statistics import Statistics
from widedeep.trainer.stored.run import Run
from widedeep.trainer.stored.weights import in_pieces

# These act only through the weights. Any other key counts, so a key that is added later does too.
_TRAINING_KEYS: dict[str, Any] = {
    "train": True,
    "data": {"reshuffle", "seed", "shard_rows", "memory_mb"},
}


def model_id_of(
    run: Run, statistics: Statistics, weights: Mapping[str, np.ndarray], table_bits: int
) -> str:
    """Keys and fields at their defaults are left out, so that adding one changes no id."""
    config = run.resolved
    model = {
        "config": config.model_dump(mode="json", exclude=_TRAINING_KEYS, exclude_defaults=True),
        # The order of the features and of the labels places their weights.
        "order": [list(config.features), list(config.labels)],
        "layer": run.layer,
        "statistics": statistics,
        "weights": weights,
        "table_bits": table_bits,
    }
    digest = hashlib.sha256()
    for part in _encoded(model):
        digest.update(part)
    return digest.hexdigest()[:32]


def _encoded(value: Any) -> Iterator[bytes]:
    """Each part begins with its kind and its size, so that no two values give the same bytes."""
    if isinstance(value, BaseModel):
        yield from _encoded(value.model_dump(exclude_defaults=True))
    elif dataclasses.is_dataclass(value):
        yield from _encoded(dict(_set_fields(value)))
    elif isinstance(value, Mapping):
        items = [item for item in value.items() if not _is_empty_mapping(item[1])]
        yield b"map"
        yield from _encoded(sorted(items, key=lambda item: item[0]))
    elif isinstance(value, list | tuple):
        yield f"list {len(value)}\n".encode()
        for item in value:
            yield from _encoded(item)
    elif isinstance(value, np.ndarray | np.generic):
        yield f"array {value.dtype.str} {value.shape}\n".encode()
        yield from (piece.tobytes() for piece in in_pieces(np.atleast_1d(value)))
    else:
        yield f"{value!a}\n".encode()


def _set_fields(instance: Any) -> Iterator[tuple[str, Any]]:
    for field in dataclasses.fields(instance):
        value, factory = getattr(instance, field.name), field.default_factory
        default = field.default if factory is dataclasses.MISSING else factory()
        if default is dataclasses.MISSING or list(_encoded(value)) != list(_encoded(default)):
            yield field.name, value


def _is_empty_mapping(value: Any) -> bool:
    """A section whose other keys are left out is as one that was not given."""
    return isinstance(value, Mapping) and not value
