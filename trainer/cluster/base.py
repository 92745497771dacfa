"""The workers that train together under `TF_CONFIG`. One worker alone needs none of it."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf


class Cluster:
    """One worker on its own."""

    index = 0
    size = 1

    @property
    def is_chief(self) -> bool:
        return self.index == 0

    def replicated(self, step: Callable) -> Callable:
        """Wraps a graph function so that it may call `all_reduce` and `join`."""
        return step

    def all_reduce(self, tensors: Any) -> Any:
        """Sums a nest of float32 tensors over the workers."""
        return tensors

    def join(self, tensor: tf.Tensor, axis: int) -> tf.Tensor:
        """Concatenates the workers' tensors, in the same order for each."""
        return tensor

    def sum(self, values: Any) -> np.ndarray:
        """Sums numbers over the workers, outside a graph."""
        return np.asarray(values, float)

    def barrier(self) -> None:
        self.sum([0])

    def any_worker(self, *wishes: bool) -> list[bool]:
        """For each wish, whether any worker has it."""
        return (self.sum(wishes) > 0).tolist()
