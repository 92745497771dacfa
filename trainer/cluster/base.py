"""What a training run needs of its cluster."""

import re
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from widedeep.core import WideDeepError

if TYPE_CHECKING:
    import tensorflow as tf

    from widedeep.model.tables.layers import Table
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

    def concatenate(self, rows: np.ndarray) -> np.ndarray:
        """The workers' rows, one worker's after another. A row's size is a multiple of 4 bytes."""
        return rows

    @contextmanager
    def chief_first(self) -> Iterator[None]:
        """The other workers run the block once the chief has, and raise if the chief failed."""
        if not self.is_chief:
            if not self.any_worker(False)[0]:
                raise WideDeepError("The chief worker could not start training. See its message.")
            yield
            return
        is_done = False
        try:
            yield
            is_done = True
        finally:
            self.any_worker(is_done)

    def barrier(self) -> None:
        self.sum([0])

    def any_worker(self, *flags: bool) -> list[bool]:
        """For each flag, whether it is set on any worker."""
        return (self.sum(flags) > 0).tolist()


@contextmanager
def explaining_failures(cluster: Cluster) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        tf = sys.modules.get("tensorflow")
        if not (tf and isinstance(error, tf.errors.OpError)):
            raise
        cluster.raise_if_task_failed(error)
        if isinstance(error, tf.errors.DataLossError | tf.errors.InvalidArgumentError):
            # The reason stands after the stack trace and the iterators' names, and before `[[node`.
            line = error.message.partition("[[")[0].strip().rpartition("\n")[2]
            reason = re.sub(r".*Iterator::\S+ ", "", line)
            raise WideDeepError(f"A training record is damaged or invalid: {reason}") from None
        if cluster.size > 1:
            raise WideDeepError(
                "Another worker has died or cannot be reached. Start all workers again with the "
                "same command, and training resumes from the last checkpoint."
            ) from error
        raise


@contextmanager
def deferring_signals(on_signal: Callable[[], None] = lambda: None) -> Iterator[list[int]]:
    """Notes Ctrl-C and SIGTERM instead of stopping. A second signal acts as usual."""
    noted: list[int] = []
    previous: dict[int, Any] = {}

    def restore() -> None:
        for number, handler in previous.items():
            signal.signal(number, handler)

    def note(number: int, _frame: object) -> None:
        noted.append(number)
        restore()
        on_signal()

    if threading.current_thread() is threading.main_thread():
        previous.update({n: signal.signal(n, note) for n in (signal.SIGINT, signal.SIGTERM)})
    try:
        yield noted
    finally:
        restore()
