"""A trained model as it was read, which outlives any change to its directory, and its id."""

import dataclasses
import hashlib
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from pydantic import BaseModel

from widedeep.core import WideDeepError
from widedeep.model.statistics import Statistics
from widedeep.model.tensorflow_import import import_tensorflow
from widedeep.trainer.stored.migrations import first_release_id
from widedeep.trainer.stored.model_dir import ModelDir
from widedeep.trainer.stored.plan import CarriedCounts, Plan
from widedeep.trainer.stored.run import Run, Summary
from widedeep.trainer.stored.weights import DamagedWeights, copy_rows, in_pieces, stored

if TYPE_CHECKING:
    from widedeep.model.network import WideDeep

# Larger weights stay mapped. That takes no memory, but keeps a file open.
_COPIED_BYTES = 16 * 2**20
# These act only through the weights. Any other key counts, so a key that is added later does too.
_TRAINING_KEYS: dict[str, Any] = {
    "train": True,
    "data": {"reshuffle", "seed", "shard_rows", "memory_mb"},
}


@dataclass(frozen=True)
class TrainedModel:
    """Reading one needs no TensorFlow."""

    weights_dir: Path
    run: Run
    plan: Plan
    summary: Summary
    weights: dict[str, np.ndarray]
    absolute_path: str

    @classmethod
    def read(cls, folder: ModelDir, with_counts: bool = False) -> Self:
        """The plan's counts are large, and only a warm start needs them."""
        run, weights_dir = folder.trained()
        plan = folder.read_plan(run)
        if not with_counts:
            plan = replace(plan, counts=CarriedCounts(), encodings=replace(plan.encodings, sums=[]))
            plan = replace(plan, events=plan.events and replace(plan.events, histories=b""))
        weights, path = _read_weights(folder, weights_dir), os.path.abspath(folder.path)
        return cls(weights_dir, run, plan, folder.read_summary(), weights, path)

    @property
    def path(self) -> Path:
        return self.weights_dir.parent.parent

    def model_id(self, table_bits: int = 32) -> str:
        return model_id_of(self.run, self.plan.statistics, self.weights, table_bits)

    def check_layer_is_given(self, layer: object) -> None:
        if self.run.layer and layer is None:
            raise WideDeepError(self.run.layer.needed(self.path))
        if layer is not None and not self.run.layer:
            raise WideDeepError(f"{self.path} was trained without network=, so leave it out.")

    def network(self, layer: Any = None, holds_tables: bool = True) -> "WideDeep":
        """A new network with these weights. It holds a copy of `layer`, if one can be made."""
        self.check_layer_is_given(layer)
        import_tensorflow()
        from widedeep.model.blocks.user_layer import unbuilt_copy
        from widedeep.trainer.step.rows import VariableRows

        try:
            copy = layer if layer is None else unbuilt_copy(layer) or layer
            network = self._untrained(copy, holds_tables)
        except WideDeepError:  # the copy may differ, if the layer's config leaves something out
            network = self._untrained(layer, holds_tables)
        table_shapes = {table.name: table.shape for table in network.tables}
        for name, weight in network.named_weights().items():
            rows, values = VariableRows(weight.value), self.weight(name)
            if values.shape != table_shapes.get(name, rows.shape):
                raise WideDeepError(
                    f"The weights {name} in {self.weights_dir} do not have this model's shape."
                )
            for start, stop in rows.pieces():
                rows.write(start, copy_rows(values, slice(start, stop)))
        return network

    def weight(self, name: str) -> np.ndarray:
        if name not in self.weights:
            raise DamagedWeights(self.weights_dir / f"{name}.npy")
        return self.weights[name]

    def _untrained(self, layer: Any, holds_tables: bool) -> "WideDeep":
        from widedeep.model.network import WideDeep
        from widedeep.model.spec import NetworkSpec

        spec = NetworkSpec(self.run.resolved, self.plan.statistics)
        network = WideDeep(spec, layer, holds_tables=holds_tables)
        then, now = self.run.layer, network.describe_layer()
        if then and now and (difference := now.difference_from(then)):
            raise WideDeepError(f"The weights in {self.path} do not fit: {difference}.")
        return network


def holds_model_id(folder: ModelDir, model_id: str, table_bits: int = 32) -> bool:
    """Whether an export with this id was made from what `folder` holds."""
    model = TrainedModel.read(folder)
    return model_id == model.model_id(table_bits) or model_id == first_release_id(
        model.run, model.weights, table_bits
    )


def _read_weights(folder: ModelDir, weights_dir: Path) -> dict[str, np.ndarray]:
    weights = {}
    for file in folder.checked_weights(weights_dir.name):
        mapped = stored(weights_dir, file.stem)
        weights[file.stem] = mapped if mapped.nbytes > _COPIED_BYTES else np.array(mapped)
    return weights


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
