"""What a training run needs of its cluster."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from widedeep.model.tables.layers import Table
    from widedeep.trainer.step.table_store import MakeOptimizer, TableStore


class Cluster:
    """One worker on its own. Subclasses train on several."""

    index = 0
    size = 1

    @property
    def is_chief(self) -> bool:
        return self.index == 0

    def table_store(
        self, tables: Sequence["Table"], make_optimizer: "MakeOptimizer"
    ) -> "TableStore":
        from widedeep.trainer.step.table_store import LocalTableStore  # imports TensorFlow

        return LocalTableStore(tables, make_optimizer)

    def replicated(self, step: Callable) -> Callable:
        """Wraps a graph function so that it may call `all_reduce`."""
        return step

    def all_reduce(self, tensors: Any) -> Any:
        """Sums a nest of float32 tensors over the workers."""
        return tensors

    def sum(self, values: Any) -> np.ndarray:
        """Sums numbers over the workers, outside a graph."""
        return np.asarray(values, float)

    def barrier(self) -> None:
        self.sum([0])

    def any_worker(self, *flags: bool) -> list[bool]:
        """For each flag, whether it is set on any worker."""
        return (self.sum(flags) > 0).tolist()
