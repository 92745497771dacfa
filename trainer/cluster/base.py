"""What a training run needs of its cluster."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from widedeep.trainer.cluster.signals import deferring_signals

if TYPE_CHECKING:
    import tensorflow as tf

    from widedeep.model.network import WideDeep
    from widedeep.model.tables.layers import Table
    from widedeep.trainer.step.learner import Learner
    from widedeep.trainer.step.table_store import MakeOptimizer, TableStore


class Cluster:
    """One worker on its own. Subclasses train on several."""

    # Of the processes that each run the training loop.
    index = 0
    size = 1
    steps_between_checks = 16
    # The bytes that each parameter server may use.
    server_memory: Sequence[int] = ()
    _signals: Sequence[int] = ()

    @property
    def is_chief(self) -> bool:
        return self.index == 0

    @property
    def holds_tables(self) -> bool:
        return not self.server_memory

    def learner(self, network: "WideDeep") -> "Learner":
        from widedeep.trainer.step.learner import Learner  # imports TensorFlow

        return Learner(network, self)

    def place(self, variable: "tf.Variable") -> "tf.Variable":
        """A dense variable, or a copy of it, where the steps can update it."""
        return variable

    @contextmanager
    def deferring_signals(self) -> Iterator[Sequence[int]]:
        with deferring_signals() as self._signals:
            yield self._signals

    def is_interrupted(self) -> bool:
        """Whether a deferred signal asks for a last checkpoint."""
        return bool(self._signals)

    def raise_if_task_failed(self, error: "tf.errors.OpError") -> None:
        """Called when an op has failed, before the data is blamed."""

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
