"""A trained model as it was read, which outlives any change to its directory."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from widedeep.core import WideDeepError
from widedeep.model.tensorflow_import import import_tensorflow
from widedeep.trainer.stored.counts import CarriedCounts
from widedeep.trainer.stored.migrations import first_release_id
from widedeep.trainer.stored.model_dir import ModelDir
from widedeep.trainer.stored.model_id import model_id_of
from widedeep.trainer.stored.plan import Plan
from widedeep.trainer.stored.run import Run
from widedeep.trainer.stored.summary import Summary
from widedeep.trainer.stored.weights import DamagedWeights, copy_rows, stored

if TYPE_CHECKING:
    from widedeep.model.network import WideDeep

# Larger weights stay mapped. That takes no memory, but keeps a file open.
_COPIED_BYTES = 16 * 2**20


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
        plan = plan if with_counts else replace(plan, counts=CarriedCounts())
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
